"""A PostgreSQL test database, copied into a DuckDB file."""

import asyncio
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb
import yaml

from dp4sql_proxy import engines
from dp4sql_proxy.algebra.scalar_printing import print_type
from dp4sql_proxy.policy.types import quote_name, quote_text
from tests.support.postgres import create_database

_TYPES = {"bpchar": "text", "varchar": "text", "jsonb": "json"}


def introspect(url):
    async def run():
        engine = await engines.connect(url)
        try:
            return await engine.introspect()
        finally:
            await engine.close()

    return asyncio.run(run())


def likeness(database, schema, retyped=_TYPES):
    """A copy whose columns have the types that another engine can hold, to give the true answers."""
    copy = create_database(options=f"TEMPLATE {database.rows('SELECT current_database()')[0][0]}")
    for table in schema.values():
        changes = [
            # Text is ordered by code point, and changes case by Unicode's rules.
            f'ALTER {quote_name(column.name)} TYPE text COLLATE "C.utf8"'
            for column in table.columns.values()
            if retyped.get(column.type.name, column.type.name) == "text"
            or (retyped.get("enum")
            and column.type.labels)
        ]
        if changes:
            copy.execute(f"ALTER TABLE {table.name.sql} {', '.join(changes)}; ANALYZE {table.name.sql}")
    return copy


def with_declared_keys(policy_text, schema):
    """The policy, declaring the keys that the copy lacks."""
    policy = yaml.safe_load(policy_text)
    for table in schema.values():
        if entry := policy["tables"].get(str(table.name)):
            entry["foreign_keys"] = {", ".join(key.columns): str(key.parent) for key in table.foreign_keys}
            entry |= {"primary_key": list(key.columns) for key in table.keys if key.primary}
    return yaml.safe_dump(policy, sort_keys=False)


@contextmanager
def in_duckdb(database, policy_text):
    """Yields the database with the true answers, and the `--db` and the policy for the copy."""
    schema = introspect(database.url)
    reference = likeness(database, schema)
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder, "copy.duckdb"), Path(folder, "rows.csv")
        with duckdb.connect(path) as target, reference.connect() as source:
            for table in schema.values():
                # DuckDB reads a list as JSON writes it.
                fields = (
                    f"to_json({quote_name(c.name)})" if c.type.name[0] == "_" else quote_name(c.name)
                    for c in table.columns.values()
                )
                select = f"SELECT {', '.join(fields)} FROM {table.name.sql}"
                with source.cursor().copy(f"COPY ({select}) TO STDOUT (FORMAT csv)") as copy:
                    rows.write_bytes(b"".join(copy))
                columns = ", ".join(_column(target, column) for column in table.columns.values())
                name = f"{_schema(target, table.name.schema)}.{quote_name(table.name.name)}"
                target.execute(f"CREATE TABLE {name} ({columns})")
                target.execute(
                    f"COPY {name} FROM '{rows}' (AUTO_DETECT false, HEADER false, ALLOW_QUOTED_NULLS false)"
                )
        yield reference, f"duckdb:{path}", with_declared_keys(policy_text, schema)


def _schema(target, name):
    name = "main" if name == "public" else quote_name(name)
    target.execute(f"CREATE SCHEMA IF NOT EXISTS {name}")
    return name


def _column(target, column):
    type = _TYPES.get(column.type.name, print_type(column.type))
    if column.type.labels:
        type = f"{_schema(target, column.type.schema)}.{quote_name(column.type.name)}"
        target.execute(
            f"CREATE TYPE IF NOT EXISTS {type} AS ENUM ({', '.join(map(quote_text, column.type.labels))})"
        )
    return f"{quote_name(column.name)} {type}{'' if column.nullable else ' NOT NULL'}"
