"""Premises: what a policy says of the data, and the database does not enforce. Every bound rests on them."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from dp4sql_proxy.algebra.build import TRUE
from dp4sql_proxy.algebra.ir import Column, Extend, Join, Select
from dp4sql_proxy.errors import PremiseBroken
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import BOOL
from dp4sql_proxy.release.breaches import (
    Premise,
    count_breaches,
    premises_of_frequencies,
    premises_of_keys,
    premises_of_nulls,
)
from dp4sql_proxy.release.ports import Snapshot

log = logging.getLogger(__name__)

_REMEMBERED = 256  # verdicts; queries in flight can be reading several states of the database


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
        verdict = count_breaches(self.premises)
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
        self._keys = tuple(premises_of_keys(policy))
        self._frequencies = tuple(premises_of_frequencies(policy))
        self._nulls = {name: tuple(premises_of_nulls(table)) for name, table in policy.tables.items()}
        self._verdicts: OrderedDict[tuple[str, _Group], _Verdict] = OrderedDict()
        self._held: set[_Group] = set()  # the groups that held when they were last checked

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
