"""Reading PostgreSQL's catalogs into a Schema, and how each table is read so as to match it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from dp4sql_proxy.policy.schema import ForeignKey, Key, Schema, Table, TableColumn, TableName
from dp4sql_proxy.policy.types import TEXT, SqlType, quote_name

CATALOG_QUERY = files(__package__).joinpath("catalog.sql").read_text()
STAMP_QUERY = files(__package__).joinpath("stamp.sql").read_text()

_WITH_MODIFIERS = {
    "numeric",
    "varchar",
    "bpchar",
    "bit",
    "varbit",
    "time",
    "timetz",
    "timestamp",
    "timestamptz",
}
# Types whose values mean the same in any cluster, and so in the mirror. So do arrays of them.
_PORTABLE = _WITH_MODIFIERS | {
    *("bool", "int2", "int4", "int8", "float4", "float8", "money", "oid"),
    *("text", "char", "name", "bytea", "uuid", "json", "jsonb", "tsvector", "tsquery", "date", "interval"),
    *("inet", "cidr", "macaddr", "macaddr8", "point", "line", "lseg", "box", "path", "polygon", "circle"),
    *(
        kind + shape
        for kind in ("int4", "int8", "num", "date", "ts", "tstz")
        for shape in ("range", "multirange")
    ),
}

_Json = dict[str, Any]


@dataclass(frozen=True, slots=True, eq=False)
class Catalog:
    schema: Schema
    # For each stored column that is not what `schema` says it is, the SQL that makes it so.
    conversions: Mapping[TableName, Mapping[str, str]]
    lockable: tuple[TableName, ...]
    # Views with no security barrier. A query's condition could run, and raise, on rows that they leave out.
    porous: frozenset[TableName]
    sources: tuple[int, ...]  # the OIDs of the tables, and of all that they read
    steady: bool  # equal snapshots hold equal rows

    def select(self, table: TableName, columns: list[str]) -> str:
        """A subquery with these columns of the table, and no others."""
        conversions = self.conversions[table]
        outputs = (
            f"{conversions[name]} AS {quote_name(name)}" if name in conversions else quote_name(name)
            for name in columns
        )
        return f"(SELECT {', '.join(outputs)} FROM {table.sql}{' OFFSET 0' if table in self.porous else ''})"


def read_catalog(document: str) -> Catalog:
    """From the result of CATALOG_QUERY."""
    found = {TableName(table["schema"], table["name"]): table for table in json.loads(document)}
    columns = {name: {c["name"]: _column(c) for c in table["columns"]} for name, table in found.items()}
    schema = {
        name: Table(
            name,
            columns[name],
            _keys(table),
            _foreign_keys(name, found),
            table["comment"],
            descendants=frozenset(TableName(*child) for child in table["descendants"]),
            zoned=table["zoned"],
        )
        for name, table in found.items()
    }
    # Comparing columns of two collations, neither the default, raises on the first row that gets that far.
    collations = Counter(c["collation"] for t in found.values() for c in t["columns"] if c["deterministic"])
    kept = next((collation for collation, _ in collations.most_common() if collation), None)
    return Catalog(
        schema,
        {name: dict(_conversions(table, kept)) for name, table in found.items()},
        lockable=tuple(name for name, table in found.items() if table["lockable"]),
        porous=frozenset(name for name, table in found.items() if table["porous"]),
        sources=tuple({oid for table in found.values() for oid in table["sources"]}),
        steady=all(table["steady"] for table in found.values()),
    )


def _column(column: _Json) -> TableColumn:
    type = _type(column)
    return TableColumn(
        column["name"],
        type or TEXT,
        column["nullable"],
        type is None,
        column["comment"],
        computed_from=frozenset(column["computed_from"]),
    )


def _type(column: _Json) -> SqlType | None:
    name, schema = column["type"], column["type_schema"]
    if column["labels"] is not None:
        return SqlType(name, schema=schema, labels=tuple(column["labels"]))
    if schema != "pg_catalog" or name.removeprefix("_") not in _PORTABLE or not column["deterministic"]:
        return None
    modifiers = re.findall(r"-?\d+", column["declared"]) if name in _WITH_MODIFIERS else []
    return SqlType(name, tuple(map(int, modifiers)))


def _conversions(table: _Json, kept_collation: object) -> Iterator[tuple[str, str]]:
    for column in table["columns"]:
        stored, type = quote_name(column["name"]), _type(column)
        sql = stored if type and not column["domain"] else f"CAST({stored} AS {(type or TEXT).sql})"
        if column["collation"] and (column["collation"] != kept_collation or type is None):
            sql += ' COLLATE "default"'
        if sql != stored:
            yield column["name"], sql


def _keys(table: _Json) -> tuple[Key, ...]:
    keys: dict[frozenset[str], Key] = {}
    for key in table["keys"]:
        # An index does not cover the rows of inheritance children.
        found = Key(tuple(key["columns"]), key["primary"], enforced=not table["inherited"])
        keys.setdefault(frozenset(found.columns), found)
    return tuple(keys.values())


def _foreign_keys(name: TableName, tables: Mapping[TableName, _Json]) -> tuple[ForeignKey, ...]:
    table = tables[name]
    own = {column["name"]: column for column in table["columns"]}
    keys: dict[object, ForeignKey] = {}
    for key in table["foreign_keys"]:
        parent = TableName(*key["parent"])
        columns, parent_columns = zip(*key["pairs"], strict=True)
        if parent not in tables or not own.keys() >= set(columns):
            continue
        if not any(set(unique["columns"]) <= set(parent_columns) for unique in tables[parent]["keys"]):
            continue  # a temporal key, which can name several rows
        other = {column["name"]: column for column in tables[parent]["columns"]}
        enforced = key["enforced"] and not table["inherited"]
        enforced = enforced and all(_same_equality(_type(own[a]), _type(other[b])) for a, b in key["pairs"])
        identity = (parent, frozenset(zip(columns, parent_columns, strict=True)))
        if identity not in keys or enforced:
            keys[identity] = ForeignKey(columns, parent, parent_columns, enforced)
    return tuple(keys.values())


def _same_equality(a: SqlType | None, b: SqlType | None) -> bool:
    """Whether our `=` matches the rows that the constraint's does. Read as text, citext's does not."""
    if a is None or b is None:
        return False
    return a.name == b.name or (a.is_integer and b.is_integer) or {a.name, b.name} == {"text", "varchar"}
