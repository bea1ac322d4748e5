"""The public and released rows of one query, as they become known."""

import hashlib
import json
import math
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from dp4sql_proxy.algebra.ir import Scan, Select
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.algebra.query import Settings
from dp4sql_proxy.algebra.walk import given_names, nodes
from dp4sql_proxy.errors import LimitExceeded
from dp4sql_proxy.planner.fan_out import check_work
from dp4sql_proxy.planner.groups import MAX_GROUPS
from dp4sql_proxy.planner.hardening import Dialect, runnable
from dp4sql_proxy.planner.steps import Step
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.release.answer import TextRow
from dp4sql_proxy.release.notice import remarks
from dp4sql_proxy.release.pacing import paced
from dp4sql_proxy.release.ports import Accounts, GivenRows, Snapshot

_MOST_REMEMBERED_ROWS = 1000


@dataclass(frozen=True, slots=True)
class _Release:
    """All that a step made public. This is what the ledger keeps for a replay."""

    keys: Sequence[TextRow]  # for each group
    calls: dict[str, Sequence[TextRow]]  # for each call and group, the value and its margin
    remarks: list[str]


class Run:
    def __init__(self, policy: Policy, settings: Settings, dialect: Dialect, accounts: Accounts) -> None:
        self.given: dict[str, Sequence[TextRow]] = {}
        self.remarks: list[str] = []
        self._policy = policy
        self._settings = settings
        self._dialect = dialect
        self._accounts = accounts

    async def replay(self, steps: Sequence[Step]) -> float | None:
        """Takes what has been released before, and gives the age of the oldest."""
        ages = []
        for step in steps:
            if all(name in self.given for name in step.subject.inputs) and (
                found := await self._accounts.recall(self._key(step), self._policy.queries.replay_seconds)
            ):
                self._take(step, _Release(*json.loads(found.payload)))
                ages.append(found.age_seconds)
        return max(ages, default=None)

    async def look_up(
        self, steps: Sequence[Step], lookups: Sequence[tuple[str, Select]], snapshot: Snapshot
    ) -> None:
        """Fetches each public part whose released inputs are all known, and refuses what is too large."""
        groups = [(_groups_of(step), step.measurement.groups) for step in steps if step.measurement.groups]
        for name, part in [*groups, *(probe for step in steps for probe in _probes_of(step)), *lookups]:
            if name not in self.given and all(given in self.given for given in given_names(part.relation)):
                self.given[name] = await self._remembered_rows(part, snapshot)
        for step in steps:
            check_work(self._fan_out(step), step.work.effort)
            listed = self.given.get(_groups_of(step), ())
            if len(set(map(tuple, listed))) < len(listed):
                raise AssertionError("a group that is listed twice would be measured twice")

    async def measure(self, step: Step, snapshot: Snapshot) -> None:
        """Reads private data, so the step must have been paid for."""
        groups = self.given.get(_groups_of(step))

        async def fetch(select: Select, own: GivenRows) -> Sequence[Sequence[Any]]:
            statement = self._dialect.sendable(runnable(select, self._policy, self._dialect))
            return await snapshot.fetch(statement, {**self.given, **own})

        async with paced(step.work.rows, self._fan_out(step), step.work.effort):
            released = await step.estimator.run(fetch, groups)
        release = _Release(
            [row.keys if groups is None else groups[row.number] for row in released.rows],
            {
                call: [(r.values[i], _text(r.margins[i])) for r in released.rows]
                for i, call in enumerate(step.calls)
            },
            remarks(step, released),
        )
        payload = json.dumps([release.keys, release.calls, release.remarks])
        await self._accounts.remember(self._key(step), payload)
        self._take(step, release)

    async def _remembered_rows(self, select: Select, snapshot: Snapshot) -> Sequence[TextRow]:
        """A few public rows are kept for as long as they provably stay the same."""
        last = _last_rows(select, self._settings.time_zone)
        version = snapshot.version if last.reads_table else "always"
        if last.version is not None and last.version == version:
            return last.rows
        rows = await self._public_rows(select, snapshot)
        if len(rows) <= _MOST_REMEMBERED_ROWS and not given_names(select.relation):
            last.version, last.rows = version, rows
        return rows

    async def _public_rows(self, select: Select, snapshot: Snapshot) -> Sequence[TextRow]:
        rows: list[TextRow] = []
        async with aclosing(
            snapshot.stream(runnable(select, self._policy, self._dialect), self.given)
        ) as chunks:
            async for chunk in chunks:
                rows += chunk
                if len(rows) > MAX_GROUPS:
                    raise LimitExceeded(
                        f"the query needs more than {MAX_GROUPS:,} groups or public rows",
                        "Filter it, or group more coarsely.",
                    )
        return rows

    def _fan_out(self, step: Step) -> int:
        known = (self.given[name][0][0] for name, _ in _probes_of(step) if name in self.given)
        return step.work.fan_out * math.prod(int(most or 1) for most in known)

    def _take(self, step: Step, release: _Release) -> None:
        for name, calls in step.outputs.items():
            parts = zip(release.keys, *(release.calls[call] for call in calls), strict=True)
            self.given[name] = [[cell for part in row for cell in part] for row in parts]
        self.remarks += release.remarks

    def _key(self, step: Step) -> str:
        """Equal for two steps whose answers have the same distribution, on the same data."""
        costs = sorted((name, str(c.epsilon), str(c.delta)) for name, c in step.estimator.cost.items())
        inputs = [self.given[name] for name in step.subject.inputs]
        what = [step.subject.rows_and_keys, sorted(step.calls), inputs, self._settings.time_zone]
        # The ledger may have adopted another policy since this query was planned.
        how = [self._policy.fingerprint, step.estimator.route, costs]
        return hashlib.sha256(json.dumps([what, how]).encode()).hexdigest()


@dataclass(slots=True)
class _LastRows:
    reads_table: bool
    version: str | None = None
    rows: Sequence[TextRow] = ()


@memoised(256)
def _last_rows(select: Select, time_zone: str) -> _LastRows:
    return _LastRows(any(isinstance(node, Scan) for node in nodes(select.relation)))


def _groups_of(step: Step) -> str:
    return f"groups of {step.name}"


def _probes_of(step: Step) -> list[tuple[str, Select]]:
    return [(f"fan-out {i} of {step.name}", probe) for i, probe in enumerate(step.work.probes)]


def _text(margin: float | None) -> str | None:
    return None if margin is None else repr(float(margin))
