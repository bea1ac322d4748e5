"""Which foreign keys a draft follows, leaves out, or suggests."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from dp4sql_proxy.policy.ownership import Ownership, owned_tables
from dp4sql_proxy.policy.schema import ForeignKey, Schema, Table, TableName
from dp4sql_proxy.policy.soundness import ownership_cycle
from dp4sql_proxy.policy.tables import comparable

# For each table, the columns of the foreign keys to leave out, and why.
Ignored = Mapping[TableName, Mapping[tuple[str, ...], str]]


def untangle(schema: Schema, entity: TableName) -> tuple[Schema, Ignored]:
    """The schema without the keys that ownership cannot follow."""
    tables = dict(schema)
    ignored: dict[TableName, dict[tuple[str, ...], str]] = {}

    def ignore(name: TableName, key: ForeignKey, reason: str) -> None:
        ignored.setdefault(name, {})[key.columns] = reason
        kept = tuple(each for each in tables[name].foreign_keys if set(each.columns) != set(key.columns))
        tables[name] = replace(tables[name], foreign_keys=kept)

    owned = owned_tables(schema, entity)
    for table in schema.values():
        for key in table.foreign_keys:
            ends = [table.columns[name] for name in key.columns]
            if key.parent in owned:
                ends += [schema[key.parent].columns[name] for name in key.parent_columns]
                if any(column.as_text for column in ends):
                    ignore(table.name, key, "its type is not supported")
    while cycle := ownership_cycle(tables, owned_tables(tables, entity)):
        # Some key of a cycle leads no nearer to the entity, so every table keeps its shortest path.
        depth = _depths(tables, entity)
        name, key = max(cycle, key=lambda step: depth[step[1].parent] - depth[step[0]])
        ignore(name, key, "ownership would run in a cycle")
    return tables, ignored


def rival_keys(ownership: Ownership, table: TableName) -> tuple[ForeignKey, ...]:
    """The table's owning keys, if they may lead to different entities."""
    return ownership.keys(table) if len(ownership.owners(table)) > 1 else ()


def guess_key(table: Table) -> str | None:
    """The column that is probably the table's primary key, going by names alone."""
    if table.keys:
        first = min(table.keys, key=lambda key: not key.primary)
        return first.columns[0] if len(first.columns) == 1 else None
    likely = {"id", *_key_names(table.name)}
    return next((name for name in table.columns if _plain(name) in likely), None)


class KeyGuesser:
    """Foreign keys that the database does not declare, going by names and types alone."""

    def __init__(self, schema: Schema) -> None:
        self._targets: dict[str, list[tuple[Table, str]]] = {}
        for table in schema.values():
            if key := guess_key(table):
                for name in _key_names(table.name):
                    self._targets.setdefault(name, []).append((table, key))

    def guesses(self, table: Table) -> Iterator[tuple[str, TableName]]:
        linked = {name for key in table.foreign_keys for name in key.columns}
        for column in table.columns.values():
            parents = [
                parent.name
                for parent, key in self._targets.get(_plain(column.name), ())
                if parent.name != table.name and comparable(column.type, parent.columns[key].type)
            ]
            if parents and column.name not in linked:
                yield column.name, min(parents, key=lambda name: name.schema != table.name.schema)


def _depths(tables: Schema, entity: TableName) -> dict[TableName, float]:
    depth: dict[TableName, float] = dict.fromkeys(tables, math.inf)
    level, steps = {entity}, 0
    while level:
        depth |= dict.fromkeys(level, steps)
        steps += 1
        unseen = (table for table in tables.values() if depth[table.name] == math.inf)
        level = {table.name for table in unseen if any(key.parent in level for key in table.foreign_keys)}
    return depth


def _plain(name: str) -> str:
    return name.casefold().replace("_", "")


def _key_names(table: TableName) -> set[str]:
    """What a column that holds the table's key may be called, as `_plain` spells it."""
    name = _plain(table.name)
    stems = (name, name.removesuffix("s"), name.removesuffix("es"), name.removesuffix("ies") + "y")
    return {stem + end for stem in stems for end in ("id", "key")}
