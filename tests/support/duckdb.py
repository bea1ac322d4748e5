"""A PostgreSQL test database, copied into a DuckDB file. Like Parquet, the copy has no constraints."""

import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb

from dp4sql_proxy.algebra.scalar_printing import print_type
from dp4sql_proxy.algebra.signatures import kind
from dp4sql_proxy.policy.types import quote_name, quote_text
from tests.support.copies import duplicate, introspect, retype, with_declared_keys

_ERA = re.compile(rb"(\d{4}-\d\d-\d\d)([ 0-9:+]*) BC")
_FIELDS = {
    "array": "to_json({0})",
    "bpchar": "{0}::text",
    "interval": "extract(year FROM {0}) * 12 + extract(month FROM {0}) || ' months ' || extract(day FROM {0})"
    " || ' days ' || trunc(extract(epoch FROM {0} - date_trunc('day', {0})) * 1000000) || ' microseconds'",
}
_TYPES = {"bpchar": "text", "varchar": "text", "jsonb": "json"}


@contextmanager
def in_duckdb(database, policy_text):
    """Yields the database with the true answers, and the `--db` and the policy for the copy."""
    schema = introspect(database.url)
    reference = duplicate(database)
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder, "copy.duckdb"), Path(folder, "rows.csv")
        with duckdb.connect(path) as target, reference.connect() as source:
            for table in schema.values():
                fields = (
                    _FIELDS.get(kind(c.type), "{0}").format(quote_name(c.name))
                    for c in table.columns.values()
                )
                select = f"SELECT {', '.join(fields)} FROM {table.name.sql}"
                with source.cursor().copy(f"COPY ({select}) TO STDOUT (FORMAT csv)") as copy:
                    rows.write_bytes(_ERA.sub(rb"\1 (BC)\2", b"".join(copy)))
                columns = ", ".join(_column(target, column) for column in table.columns.values())
                name = f"{_schema(target, table.name.schema)}.{quote_name(table.name.name)}"
                target.execute(f"CREATE TABLE {name} ({columns})")
                target.execute(
                    f"COPY {name} FROM '{rows}' (AUTO_DETECT false, HEADER false, ALLOW_QUOTED_NULLS false)"
                )
        retype(reference, f"duckdb:{path}")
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
    return f"{quote_name(column.name)} {type}"
