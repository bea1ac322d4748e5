"""The tables of a DuckDB file or a Parquet folder, described in PostgreSQL's types."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from duckdb import DuckDBPyConnection

from dp4sql_proxy.engines.translation.printing import Source
from dp4sql_proxy.engines.translation.terms import literal
from dp4sql_proxy.policy.schema import ForeignKey, Key, Table, TableColumn, TableName
from dp4sql_proxy.policy.types import TEXT, SqlType, quote_name

_SAME = {
    "BOOLEAN": "bool",
    "SMALLINT": "int2",
    "INTEGER": "int4",
    "BIGINT": "int8",
    "FLOAT": "float4",
    "DOUBLE": "float8",
    "VARCHAR": "text",
    "UUID": "uuid",
    "JSON": "jsonb",
    "DATE": "date",
    "TIME": "time",
    "TIMESTAMP": "timestamp",
    "INTERVAL": "interval",
}
_CONVERTED = {
    **dict.fromkeys(("TINYINT", "UTINYINT"), (SqlType("int2"), "CAST({0} AS SMALLINT)")),
    "USMALLINT": (SqlType("int4"), "CAST({0} AS INTEGER)"),
    "UINTEGER": (SqlType("int8"), "CAST({0} AS BIGINT)"),
    "UBIGINT": (SqlType("numeric", (20, 0)), "CAST({0} AS DECIMAL(20, 0))"),
    **dict.fromkeys(
        ("HUGEINT", "UHUGEINT"), (SqlType("numeric", (38, 0)), "TRY_CAST({0} AS DECIMAL(38, 0))")
    ),
    **dict.fromkeys(
        ("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), (SqlType("timestamp"), "TRY(CAST({0} AS TIMESTAMP))")
    ),
    # The cast would do, but goes through a calendar.
    "TIMESTAMP WITH TIME ZONE": (
        SqlType("timestamptz"),
        "CASE WHEN isfinite({0}) THEN make_timestamp(epoch_us({0})) ELSE CAST({0} AS TIMESTAMP) END",
    ),
}
_LABEL = re.compile(r"'((?:[^']|'')*)'")

Files = dict[TableName, list[Path]]


@dataclass(frozen=True, slots=True)
class Catalog:
    schema: dict[TableName, Table]
    sources: dict[TableName, Source]
    views: frozenset[TableName] = frozenset()


@dataclass(frozen=True, slots=True)
class _Stored:
    name: str
    type: str
    nullable: bool
    comment: str | None = None


def parquet_files(folder: Path) -> Files:
    """NAME.parquet is a table, and so is a folder NAME with Parquet files anywhere in it."""
    found = defaultdict(list)
    for path in sorted(folder.rglob("*.parquet")):
        top = path.relative_to(folder).parts[0]
        if path.is_file() and not top.startswith((".", "_")):
            found[TableName("public", top.removesuffix(".parquet"))].append(path)
    return dict(found)


def read_folder(connection: DuckDBPyConnection, files: Files) -> Catalog:
    catalog = Catalog({}, {})
    for name, paths in files.items():
        listed = f"[{', '.join(literal(glob.escape(str(path))) for path in paths)}]"
        source = f"read_parquet({listed}, union_by_name = true)"
        described = connection.execute(f"DESCRIBE FROM {source}").fetchall()
        # A writer may mark a column as required just because no row holds NULL, which is a private fact.
        columns = [_Stored(column, type, nullable=True) for column, type, *_ in described]
        catalog.schema[name], catalog.sources[name] = _table(name, source, columns, {}, collated=False)
    return catalog


def read_database(connection: DuckDBPyConnection) -> Catalog:
    def rows(columns: str, function: str) -> list[tuple[str, ...]]:
        return connection.execute(
            f"SELECT {columns} FROM {function}() WHERE database_name = current_database()"
        ).fetchall()

    tables = rows("schema_name, table_name, comment, sql", "duckdb_tables")
    views = rows("schema_name, view_name, comment, sql, internal", "duckdb_views")
    views = [view[:-1] for view in views if not view[-1]]
    # A collation would make equal texts differ in spelling. Views inherit one, and no catalog shows where.
    collated = any("COLLATE" in sql.upper() for *_, sql in (*tables, *views))
    enums = {
        tuple(labels): SqlType(name, schema=_schema(schema), labels=tuple(labels))
        for schema, name, labels in rows("schema_name, type_name, labels", "duckdb_types")
        if labels
    }
    columns = defaultdict(list)
    listed = "schema_name, table_name, column_name, data_type, is_nullable, comment"
    for schema, table, column, type, nullable, comment in rows(listed, "duckdb_columns"):
        columns[schema, table].append(_Stored(column, type, bool(nullable), comment))

    catalog = Catalog({}, {}, frozenset(TableName(_schema(schema), name) for schema, name, *_ in views))
    for schema, table, comment, _ in (*tables, *views):
        name = TableName(_schema(schema), table)
        found, source = _table(name, TableName(schema, table).sql, columns[schema, table], enums, collated)
        catalog.schema[name], catalog.sources[name] = replace(found, comment=comment), source
    listed = "schema_name, table_name, constraint_type, constraint_column_names, referenced_table"
    for schema, table, *constraint in rows(f"{listed}, referenced_column_names", "duckdb_constraints"):
        name = TableName(_schema(schema), table)
        catalog.schema[name] = _constrained(catalog, name, collated, *constraint)
    return catalog


def _schema(name: str) -> str:
    return "public" if name == "main" else name


def _constrained(
    catalog: Catalog,
    name: TableName,
    collated: bool,
    kind: str,
    columns: Sequence[str],
    parent: str,
    parent_columns: Sequence[str],
) -> Table:
    table = catalog.schema[name]
    # Values that we convert, such as nanoseconds, can become equal.
    enforced = not collated and catalog.sources[name].conversions.keys().isdisjoint(columns)
    if kind in ("PRIMARY KEY", "UNIQUE"):
        # DuckDB keeps both a primary key and a unique constraint on the same columns.
        others = [key for key in table.keys if set(key.columns) != set(columns)]
        if any(key.primary for key in table.keys if key not in others):
            return table
        return replace(table, keys=(*others, Key(tuple(columns), kind == "PRIMARY KEY", enforced)))
    target = catalog.schema.get(TableName(name.schema, parent))
    if kind == "FOREIGN KEY" and target and target.columns.keys() >= set(parent_columns):
        key = ForeignKey(tuple(columns), target.name, tuple(parent_columns), enforced)
        return replace(table, foreign_keys=(*table.foreign_keys, key))
    return table


def _table(
    name: TableName,
    sql: str,
    stored: Iterable[_Stored],
    enums: dict[tuple[str, ...], SqlType],
    collated: bool,
) -> tuple[Table, Source]:
    columns, conversions = {}, {}
    for column in stored:
        type, template = _type(column.type, enums, f"{name.name}_{column.name}")
        if collated and type in (TEXT, None):
            template = f"decode(encode({template}))"
        elif collated and column.type == "VARCHAR[]":
            template = "[decode(encode(e)) FOR e IN {0}]"
        nullable = column.nullable or "TRY" in template
        columns[column.name] = TableColumn(column.name, type or TEXT, nullable, type is None, column.comment)
        if template != "{0}":
            conversions[column.name] = template.replace("{0}", quote_name(column.name))
    return Table(name, columns), Source(sql, conversions)


def _type(stored: str, enums: dict[tuple[str, ...], SqlType], enum_name: str) -> tuple[SqlType | None, str]:
    if stored in _SAME:
        return SqlType(_SAME[stored]), "{0}"
    if stored in ("VARCHAR[]", "SMALLINT[]", "INTEGER[]", "BIGINT[]"):
        return SqlType("_" + _SAME[stored[:-2]]), "{0}"
    if found := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", stored):
        precision, scale = int(found[1]), int(found[2])
        # With no digit before the point, DuckDB would print none.
        widened = f"CAST({{0}} AS DECIMAL({scale + 1}, {scale}))" if precision == scale < 38 else "{0}"
        return SqlType("numeric", (precision, scale)), widened
    if stored.startswith("ENUM(") and stored.endswith(")"):
        labels = tuple(label.replace("''", "'") for label in _LABEL.findall(stored))
        return enums.setdefault(labels, SqlType(enum_name, schema="public", labels=labels)), "{0}"
    return _CONVERTED.get(stored, (None, "TRY(CAST({0} AS VARCHAR))"))
