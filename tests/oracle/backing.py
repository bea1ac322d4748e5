"""Where the oracle's databases live. Each engine has a class with the same four methods, and an `engine`."""

import tempfile
from dataclasses import replace
from pathlib import Path

import duckdb

from dp4sql_proxy import engines
from dp4sql_proxy.engines.trino.vocabulary import TYPES
from tests.support.elsewhere import chosen_engines
from tests.support.postgres import create_database
from tests.support.trino import memory_catalog, run, trino_port


class PostgresBacking:
    @staticmethod
    def adapted(world):
        """The nearest world that this engine can store, if there is one."""
        return world

    async def open(self, worlds):
        """Creates the worlds' tables, and gives the schema as the engine reports it."""
        database = create_database("\n".join(world.ddl() for world in worlds))
        # Foreign keys are not checked on loading, since a key in `not_owned_through` may dangle.
        self._writer = database.connect(
            options="-c session_replication_role=replica -c synchronous_commit=off"
        )
        for name in (world.qualified(table.name) for world in worlds for table in world.tables):
            self._writer.execute(f"ALTER TABLE {name} SET (autovacuum_enabled = off)")
        self._held = {}
        self.engine = await engines.connect(database.url)
        return await self.engine.introspect()

    async def hold(self, world, database):
        """Afterwards `engine` finds these rows in the world's tables, stored in this order."""
        # A query on public tables runs as written, so what LIMIT keeps follows its plan. That must not change
        # between neighbours merely because we have rewritten those tables.
        held = self._held.setdefault(world.name, {})
        self._writer.execute(
            world.fill({name: rows for name, rows in database.items() if rows != held.get(name)})
        )
        held.update(database)

    async def close(self):
        self._writer.close()
        await self.engine.close()


class DuckDBBacking:
    """The engine opens its file read-only, so each database is a new file and a new engine."""

    @staticmethod
    def adapted(world):
        """DuckDB's decimals have a fixed scale and no NaN, and its foreign keys cannot dangle."""

        def stored(column):
            if not column.type.startswith("numeric"):
                return column
            type = "numeric(24, 9)" if column.type == "numeric" else column.type
            return replace(column, type=type, domain=tuple(v for v in column.domain if v != "NaN"))

        tables = [
            replace(table, columns=list(map(stored, table.columns)), references=table.owning_references)
            for table in world.tables
        ]
        return replace(world, tables=tables)

    async def open(self, worlds):
        await self._start("\n".join(world.ddl() for world in worlds))
        return await self.engine.introspect()

    async def hold(self, world, database):
        await self.close()
        await self._start(world.ddl() + world.fill(database))

    async def close(self):
        await self.engine.close()
        self._folder.cleanup()

    async def _start(self, script):
        self._folder = tempfile.TemporaryDirectory()
        path = Path(self._folder.name) / "oracle.duckdb"
        with duckdb.connect(path) as writer:
            writer.execute(f"BEGIN; {script} COMMIT")
        self.engine = await engines.connect(f"duckdb:{path}")


class TrinoBacking:
    """In its `memory` connector, which has no keys and cannot delete a row."""

    @staticmethod
    def adapted(world):
        return None if world.enforced else DuckDBBacking.adapted(world)

    async def open(self, worlds):
        self._catalog, self._held = memory_catalog(), {}
        for world in worlds:
            self._run(f"CREATE SCHEMA IF NOT EXISTS {self._catalog}.{world.name}")
            await self.hold(world, {table.name: [] for table in world.tables})
        self.engine = await engines.connect(f"trino://tests@127.0.0.1:{trino_port()}/{self._catalog}")
        return await self.engine.introspect()

    async def hold(self, world, database):
        for table in world.tables:
            name, rows = f"{self._catalog}.{world.qualified(table.name)}", database[table.name]
            if self._held.get(name) != rows:
                self._held[name] = rows
                self._run(f"DROP TABLE IF EXISTS {name}")
                self._run(f"CREATE TABLE {name} AS {self._select(table, rows)}")

    async def close(self):
        await self.engine.close()

    @staticmethod
    def _select(table, rows):
        def cell(row, column):
            text = "NULL" if row.get(column.name) is None else f"'{row[column.name]}'"
            return f"CAST({text} AS {TYPES.get(column.type, column.type.replace('numeric', 'decimal'))})"

        values = ", ".join(f"ROW({', '.join(cell(row, c) for c in table.columns)})" for row in rows or [{}])
        names = ", ".join(column.name for column in table.columns)
        return f"SELECT * FROM (VALUES {values}) t ({names}) WHERE {bool(rows)}"

    @staticmethod
    def _run(sql):
        run(trino_port(), sql)


_ELSEWHERE = {"duckdb": DuckDBBacking, "trino": TrinoBacking}
BACKINGS = {"postgres": PostgresBacking} | {name: _ELSEWHERE[name] for name in chosen_engines()}
