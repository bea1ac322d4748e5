"""Trino's tables, described in PostgreSQL's types. It has no keys: the policy declares them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from dp4sql_proxy.engines.translation.printing import Source
from dp4sql_proxy.engines.trino.vocabulary import FINITE, between
from dp4sql_proxy.policy.schema import Table, TableColumn, TableName
from dp4sql_proxy.policy.types import TEXT, SqlType, quote_name

COLUMNS_QUERY = """
    SELECT table_schema, table_name, column_name, data_type, is_nullable FROM information_schema.columns
    WHERE {} ORDER BY table_schema, table_name, ordinal_position
"""

_TYPES = {
    "boolean": ("bool", "{0}"),
    "tinyint": ("int2", "CAST({0} AS SMALLINT)"),
    "smallint": ("int2", "{0}"),
    "integer": ("int4", "{0}"),
    "bigint": ("int8", "{0}"),
    "real": ("float4", between("{0}", "REAL '-Infinity'", "REAL 'Infinity'")),
    "double": ("float8", FINITE),
    "varchar": ("text", "CAST({0} AS VARCHAR)"),
    "char": ("text", "trim(TRAILING ' ' FROM CAST({0} AS VARCHAR))"),
    "uuid": ("uuid", "{0}"),
    "date": ("date", "{0}"),
    "time": ("time", "CAST({0} AS TIME(6))"),
    "timestamp": ("timestamp", "CAST({0} AS TIMESTAMP(6))"),
    "timestamp with time zone": ("timestamptz", "CAST(at_timezone({0}, 'UTC') AS TIMESTAMP(6))"),
}
_AS_JSON = "json_format(TRY_CAST({0} AS JSON))"
_AS_TEXT = {"varbinary": "to_hex({0})", **dict.fromkeys(("json", "array", "map", "row"), _AS_JSON)}


def read_columns(
    rows: Iterable[Sequence[str]], home: str | None
) -> tuple[dict[TableName, Table], dict[TableName, Source]]:
    """From the result of COLUMNS_QUERY. The schema `home` appears as `public`."""
    columns: dict[TableName, dict[str, TableColumn]] = defaultdict(dict)
    conversions: dict[TableName, dict[str, str]] = defaultdict(dict)
    for schema, table, column, stored, is_nullable in rows:
        type, template = _type(stored)
        nullable = is_nullable != "NO" or type is None or type.is_float
        name = TableName(schema, table)
        columns[name][column] = TableColumn(column, type or TEXT, nullable, as_text=type is None)
        conversions[name][column] = template.replace("{0}", quote_name(column))
    shown = {name: TableName("public", name.name) if name.schema == home else name for name in columns}
    return (
        {shown[name]: Table(shown[name], columns[name]) for name in columns},
        {shown[name]: Source(name.sql, conversions[name]) for name in columns},
    )


def _type(stored: str) -> tuple[SqlType | None, str]:
    if found := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", stored):
        return SqlType("numeric", (int(found[1]), int(found[2]))), "{0}"
    if known := _TYPES.get(re.sub(r"\(\d+\)", "", stored)):
        return SqlType(known[0]), known[1]
    return None, _AS_TEXT.get(stored.partition("(")[0], "TRY_CAST({0} AS VARCHAR)")
