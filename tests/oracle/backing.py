"""Where the oracle's databases live. Each engine has a class with the same four methods, and an `engine`."""

import tempfile
from dataclasses import replace
from pathlib import Path

import duckdb

from dp4sql_proxy import engines
from tests.support.postgres import create_database


class PostgresBacking:
    @staticmethod
    def adapted(world):
        """The nearest world that this engine can store."""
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
        # A query on public tables runs as written, so its order follows its plan. That must not change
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


BACKINGS = {"postgres": PostgresBacking, "duckdb": DuckDBBacking}
