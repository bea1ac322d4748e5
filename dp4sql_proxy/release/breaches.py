"""Each premise of a policy, as a query for whatever breaks it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from dp4sql_proxy.algebra.build import all_equal, any_of, constant, not_, not_null, predicate, scan, where
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Filter,
    Join,
    Relation,
    Scan,
    Select,
    Union,
)
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.ownership import Ownership
from dp4sql_proxy.policy.schema import ForeignKey, Table, TableName
from dp4sql_proxy.policy.types import INT8

_COUNT = AggregateCall("count", (), INT8)


@dataclass(frozen=True, eq=False)
class Premise:
    table: TableName
    claim: str
    breaches: Relation  # a row for each thing that breaks the claim
    size: Column | None = None  # where that thing is a value, how many rows share it
    parts: tuple["Premise", ...] = ()  # checked if it fails, to tell the curator more exactly what is false

    @cached_property
    def summary(self) -> Select:
        largest = [AggregateCall("max", (self.size,), INT8)] if self.size else []
        return _summary(self.breaches, _COUNT, *largest)


def premises_of_keys(policy: Policy) -> Iterator[Premise]:
    """All but the frequencies: keys, columns that are never NULL, foreign keys and `same_owner`."""
    for table in policy.tables.values():
        for key in table.keys:
            if not key.enforced:
                yield Premise(
                    table.name, f"{_spell(key.columns)} is unique", *_crowded(table, key.columns, 1)
                )
        yield from premises_of_nulls(table)
        for foreign in table.foreign_keys:
            if not foreign.enforced:
                claim = f"{_spell(foreign.columns)} names a row of {foreign.parent}"
                yield Premise(table.name, claim, _orphans(table, foreign, policy.tables[foreign.parent]))
    for entity in dict.fromkeys(protection.entity for protection in policy.protections):
        yield from _of_same_owner(Ownership(policy.tables, entity))


def premises_of_nulls(table: Table) -> Iterator[Premise]:
    """One scan serves all the table's columns."""

    def premise(names: Sequence[str]) -> Premise:
        parts = tuple(premise([name]) for name in names if len(names) > 1)
        return Premise(table.name, f"{_spell(names)} is never NULL", _with_null(table, names), parts=parts)

    if names := [
        name for name, column in table.columns.items() if column.nullable and table.never_null(name)
    ]:
        yield premise(names)


def premises_of_frequencies(policy: Policy) -> Iterator[Premise]:
    for table in policy.tables.values():
        for columns, rows in table.max_frequency.items():
            implied = any(columns.issuperset(key.columns) for key in table.keys) or any(
                fewer < columns and limit <= rows for fewer, limit in table.max_frequency.items()
            )
            if not implied:
                names = sorted(columns)
                claim = f"at most {rows:,} rows share one {_spell(names)}"
                yield Premise(table.name, claim, *_crowded(table, names, rows))


def count_breaches(premises: Iterable[Premise]) -> Select:
    """One row, with the number of breaches of them all."""
    return _summary(Union((), tuple((premise.breaches, ()) for premise in premises)), _COUNT)


def _of_same_owner(ownership: Ownership) -> Iterator[Premise]:
    for table in ownership.schema.values():
        paths = [path for key in table.same_owner if (path := _path(ownership, key))]
        for a, b in combinations(paths, 2):
            claim = f"{_spell(a[0].columns)} and {_spell(b[0].columns)} lead to the same {ownership.entity}"
            yield Premise(table.name, claim, _disagreements(ownership, table, a, b))


def _crowded(table: Table, names: Sequence[str], limit: int) -> tuple[Relation, Column]:
    """The values that too many rows share, and how many. Neither a key nor a frequency bounds NULL."""
    rows, size = scan(table), Column("rows", INT8)
    columns = _columns(rows, names)
    groups = Aggregate(where(rows, map(not_null, columns)), columns, ((size, _COUNT),))
    return Filter(groups, predicate(">", size, constant(limit, INT8))), size


def _with_null(table: Table, names: Sequence[str]) -> Relation:
    rows = scan(table)
    return Filter(rows, any_of(predicate("is null", column) for column in _columns(rows, names)))


def _orphans(table: Table, key: ForeignKey, parent: Table) -> Relation:
    rows, parents = scan(table), scan(parent)
    columns = _columns(rows, key.columns)
    matches = all_equal(columns, _columns(parents, key.parent_columns))
    return Join("anti", where(rows, map(not_null, columns)), parents, matches)


def _path(ownership: Ownership, key: ForeignKey | None) -> list[ForeignKey]:
    """The keys from this one to the entity. Empty if there is no one way, and then no bound assumes one."""
    path = []
    while key is not None and key.parent in ownership.tables:
        path.append(key)
        if key.parent == ownership.entity:
            return path
        key = ownership.step(key.parent)
    return []


def _disagreements(ownership: Ownership, table: Table, *paths: Sequence[ForeignKey]) -> Relation:
    rows = scan(table)
    identity = paths[0][-1].parent_columns
    joined: Relation = rows
    owners = []
    for path in paths:
        child = rows
        # A last key that holds the entity's identity spares the join to the entity's table.
        direct = path[-1].parent_columns == identity
        for key in path[:-1] if direct else path:
            parent = scan(ownership.schema[key.parent])
            matches = all_equal(_columns(child, key.columns), _columns(parent, key.parent_columns))
            joined, child = Join("inner", joined, parent, matches), parent
        owners.append(_columns(child, path[-1].columns if direct else identity))
        if direct:
            joined = where(joined, map(not_null, owners[-1]))
    return Filter(joined, not_(all_equal(owners[0], owners[1], "is not distinct from")))


def _summary(relation: Relation, *calls: AggregateCall) -> Select:
    columns = tuple(Column(call.name, call.type) for call in calls)
    return Select(Aggregate(relation, (), tuple(zip(columns, calls, strict=True))), columns)


def _columns(rows: Scan, names: Iterable[str]) -> tuple[Column, ...]:
    return tuple(map(rows.column, names))


def _spell(columns: Sequence[str]) -> str:
    return columns[0] if len(columns) == 1 else f"({', '.join(columns)})"
