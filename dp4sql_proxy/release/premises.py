"""Premises: what a policy says of the data, and the database does not enforce. Every bound rests on them."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, Protocol, runtime_checkable

from dp4sql_proxy.algebra.build import (
    TRUE,
    all_equal,
    any_of,
    constant,
    not_,
    not_null,
    predicate,
    scan,
    where,
)
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Extend,
    Filter,
    Join,
    Relation,
    Scan,
    Select,
    Union,
)
from dp4sql_proxy.errors import PremiseBroken
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.ownership import Ownership
from dp4sql_proxy.policy.schema import ForeignKey, Table, TableName
from dp4sql_proxy.policy.types import BOOL, INT8
from dp4sql_proxy.release.ports import Snapshot

log = logging.getLogger(__name__)

_REMEMBERED = 256  # verdicts; queries in flight can be reading several states of the database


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


@dataclass(frozen=True, slots=True)
class Violation:
    """For the curator alone. It holds counts, and no value from any row."""

    premise: Premise
    count: int
    most_rows: int | None = None

    def __str__(self) -> str:
        plural = "" if self.count == 1 else "s"
        if self.most_rows is None:
            found = f"{self.count:,} row{plural}"
        else:
            found = f"{self.count:,} value{plural}, with up to {self.most_rows:,} rows"
        return f'{self.premise.table}: "{self.premise.claim}" is false for {found}'


@dataclass(frozen=True, slots=True)
class Proviso:
    """Premises that a statement checks as it runs, for an engine whose statements share no snapshot."""

    premises: Sequence[Premise]
    on_breach: Callable[[], None]

    def attach(self, select: Select) -> Select:
        """Each row gets the number of breaches, and there is a row even where the statement has none."""
        verdict = _summary(Union((), tuple((premise.breaches, ()) for premise in self.premises)), _COUNT)
        is_row = Column("is row", BOOL)
        both = Join("left", verdict.relation, Extend(select.relation, ((is_row, TRUE),)), TRUE)
        return Select(both, (*select.columns, is_row, *verdict.columns), select.order)

    def detach(self, rows: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
        if any(int(row[-1]) for row in rows):
            log.error("The data broke a premise of the policy while it was being read.")
            self.on_breach()
            raise PremiseBroken
        return [tuple(row[:-2]) for row in rows if row[-2] is not None]


@runtime_checkable
class Shifting(Protocol):
    """A Snapshot in name only: each of its statements may read another state of the data."""

    def provided(self, proviso: Proviso) -> None:
        """From now on, every statement that reads a private table must carry the proviso."""


_Group = tuple[Premise, ...]  # these are checked together, and have one verdict


@dataclass(slots=True)
class _Verdict:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    holds: bool | None = None


class Premises:
    def __init__(self, policy: Policy) -> None:
        self._keys, self._frequencies = tuple(_of_keys(policy)), tuple(_of_frequencies(policy))
        self._nulls = {name: tuple(_of_nulls(table)) for name, table in policy.tables.items()}
        self._verdicts: OrderedDict[tuple[str, _Group], _Verdict] = OrderedDict()
        self._held: set[_Group] = set()  # when they were last checked

    async def check(self, snapshot: Snapshot, frequencies: bool) -> None:
        """Whole tables and whole groups of premises, so that a refusal cannot be aimed at anyone."""
        groups = [group for group in (self._keys, self._frequencies if frequencies else ()) if group]
        # Where each statement checks for itself, a check ahead only makes a refusal free, and says why.
        ahead = [g for g in groups if g not in self._held] if isinstance(snapshot, Shifting) else groups
        for group in ahead:
            await self._require(snapshot, group)
            self._held.add(group)
        if groups and isinstance(snapshot, Shifting):
            snapshot.provided(Proviso([premise for group in groups for premise in group], self._held.clear))

    async def check_public(self, snapshot: Snapshot, tables: Iterable[TableName]) -> None:
        """No bound is at stake, but a rewritten query can be wrong if it meets a NULL that was ruled out."""
        for table in tables:
            if self._nulls[table]:
                await self._require(snapshot, self._nulls[table])

    async def violations(self, snapshot: Snapshot) -> list[Violation]:
        return await _violations(snapshot, self._keys + self._frequencies)

    async def _require(self, snapshot: Snapshot, group: _Group) -> None:
        verdict = _Verdict()
        if snapshot.version is not None:
            verdict = self._verdicts.setdefault((snapshot.version, group), verdict)
            if len(self._verdicts) > _REMEMBERED:
                self._verdicts.popitem(last=False)
        # Queries on the same data wait for the first. If that one is cancelled, the next takes over.
        async with verdict.lock:
            if verdict.holds is None:
                violations = await _violations(snapshot, group)
                for violation in violations:
                    log.error("The data breaks a premise of the policy. %s", violation)
                verdict.holds = not violations
        if not verdict.holds:
            raise PremiseBroken


async def _violations(snapshot: Snapshot, premises: Iterable[Premise]) -> list[Violation]:
    found = []
    for premise in premises:
        violation = Violation(premise, *(await snapshot.fetch(premise.summary, {}))[0])
        if violation.count:
            found += await _violations(snapshot, premise.parts) or [violation]
    return found


def _of_keys(policy: Policy) -> Iterator[Premise]:
    for table in policy.tables.values():
        for key in table.keys:
            if not key.enforced:
                yield Premise(
                    table.name, f"{_spell(key.columns)} is unique", *_crowded(table, key.columns, 1)
                )
        yield from _of_nulls(table)
        for foreign in table.foreign_keys:
            if not foreign.enforced:
                claim = f"{_spell(foreign.columns)} names a row of {foreign.parent}"
                yield Premise(table.name, claim, _orphans(table, foreign, policy.tables[foreign.parent]))
    for entity in dict.fromkeys(protection.entity for protection in policy.protections):
        yield from _of_same_owner(Ownership(policy.tables, entity))


def _of_nulls(table: Table) -> Iterator[Premise]:
    """One scan serves all the table's columns."""

    def premise(names: Sequence[str]) -> Premise:
        parts = tuple(premise([name]) for name in names if len(names) > 1)
        return Premise(table.name, f"{_spell(names)} is never NULL", _with_null(table, names), parts=parts)

    if names := [
        name for name, column in table.columns.items() if column.nullable and table.never_null(name)
    ]:
        yield premise(names)


def _of_same_owner(ownership: Ownership) -> Iterator[Premise]:
    for table in ownership.schema.values():
        paths = [path for key in table.same_owner if (path := _path(ownership, key))]
        for a, b in combinations(paths, 2):
            claim = f"{_spell(a[0].columns)} and {_spell(b[0].columns)} lead to the same {ownership.entity}"
            yield Premise(table.name, claim, _disagreements(ownership, table, a, b))


def _of_frequencies(policy: Policy) -> Iterator[Premise]:
    for table in policy.tables.values():
        for columns, rows in table.max_frequency.items():
            implied = any(columns.issuperset(key.columns) for key in table.keys) or any(
                fewer < columns and limit <= rows for fewer, limit in table.max_frequency.items()
            )
            if not implied:
                names = sorted(columns)
                claim = f"at most {rows:,} rows share one {_spell(names)}"
                yield Premise(table.name, claim, *_crowded(table, names, rows))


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


_COUNT = AggregateCall("count", (), INT8)


def _summary(relation: Relation, *calls: AggregateCall) -> Select:
    columns = tuple(Column(call.name, call.type) for call in calls)
    return Select(Aggregate(relation, (), tuple(zip(columns, calls, strict=True))), columns)


def _columns(rows: Scan, names: Iterable[str]) -> tuple[Column, ...]:
    return tuple(map(rows.column, names))


def _spell(columns: Sequence[str]) -> str:
    return columns[0] if len(columns) == 1 else f"({', '.join(columns)})"
