"""The only way from a query to its answer: plan, replay, premises, charge, measure, noise."""

import asyncio
import hashlib
import json
import math
from collections import OrderedDict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import lru_cache
from typing import Any

from dp4sql_proxy.algebra.ir import Column, Given, Select
from dp4sql_proxy.algebra.printing import Printed, print_select
from dp4sql_proxy.algebra.query import Query, Settings
from dp4sql_proxy.algebra.walk import nodes
from dp4sql_proxy.errors import LimitExceeded, Refusal
from dp4sql_proxy.planner.ballast import with_ballast
from dp4sql_proxy.planner.explain import Explanation, explain
from dp4sql_proxy.planner.fan_out import check_fan_out
from dp4sql_proxy.planner.groups import MAX_GROUPS
from dp4sql_proxy.planner.hardening import harden
from dp4sql_proxy.planner.plan import Plan, plan_query, total_cost
from dp4sql_proxy.planner.steps import Step
from dp4sql_proxy.planner.ties import reads_private_table
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import INT4
from dp4sql_proxy.release.answer import Answer, PostProcessing, Stream, TextRow
from dp4sql_proxy.release.notice import notice, remarks
from dp4sql_proxy.release.pacing import paced
from dp4sql_proxy.release.ports import Accounts, Balance, Engine, GivenRows, Snapshot
from dp4sql_proxy.release.premises import Premises

_CACHED_PLANS = 512


class Releaser:
    def __init__(self, policy: Policy, engine: Engine, accounts: Accounts) -> None:
        self._policy = policy
        self._engine = engine
        self._accounts = accounts
        self._premises = Premises(policy)
        self._plans: OrderedDict[tuple[Query, Settings], Plan] = OrderedDict()
        # A frequency of 1 is a key, and even an exact or capped answer may rest on a key.
        self._declares_key = any(1 in table.max_frequency.values() for table in policy.tables.values())

    async def explain(self, query: Query, settings: Settings) -> Explanation:
        return await asyncio.to_thread(explain, query, await self._plan(query, settings), self._policy)

    async def answer(self, query: Query, settings: Settings, analyst: str, statement: str) -> Answer:
        try:
            plan = await self._plan(query, settings)
            if plan.streamed is not None:
                await self._accounts.record(analyst, statement, "exact")
                return Stream(self._stream(plan.streamed, settings), None)
            return await self._release(plan, settings, analyst, statement)
        except Refusal as refusal:
            await self._accounts.record(analyst, statement, "refused", refusal.message)
            raise

    async def _plan(self, query: Query, settings: Settings) -> Plan:
        key = (query, settings)
        plan = self._plans.pop(key, None) or await asyncio.to_thread(
            plan_query, query, self._policy, settings
        )
        self._plans[key] = plan
        if len(self._plans) > _CACHED_PLANS:
            self._plans.popitem(last=False)
        return plan

    async def _stream(
        self, select: Select | Query, settings: Settings
    ) -> AsyncGenerator[Sequence[TextRow], None]:
        async with self._engine.snapshot(self._policy, settings.time_zone) as snapshot:
            if isinstance(select, Select):
                if reads_private_table(select.relation, self._policy):
                    await self._premises.check(snapshot, self._declares_key)
                select = _runnable(select, self._policy)
            async with aclosing(snapshot.stream(select, {})) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def _release(self, plan: Plan, settings: Settings, analyst: str, statement: str) -> PostProcessing:
        run = _Run(self._policy, settings)
        oldest = await run.replay(plan.steps, self._accounts) if settings.replay else None
        unpaid = [step for step in plan.steps if step.name not in run.given]
        costs = total_cost(unpaid, self._policy)
        balances: Sequence[Balance] = ()
        if unpaid or plan.lookups:
            async with self._engine.snapshot(self._policy, settings.time_zone) as snapshot:
                if unpaid or any(
                    reads_private_table(part.relation, self._policy) for _, part in plan.lookups
                ):
                    frequencies = self._declares_key or any(
                        step.estimator.uses_frequencies for step in unpaid
                    )
                    await self._premises.check(snapshot, frequencies)
                # Public rows come first where they can, so that a refusal for their number is free.
                await run.look_up(unpaid, plan.lookups, snapshot)
                if unpaid:
                    balances = await self._accounts.charge(analyst, costs, statement)
                for step in unpaid:
                    await run.measure(step, snapshot, self._accounts)
                    await run.look_up(unpaid, plan.lookups, snapshot)
        if not unpaid:
            await self._accounts.record(analyst, statement, "replayed" if plan.steps else "exact")
            balances = await self._accounts.balances(analyst) if plan.steps else ()

        assert plan.post_processing is not None
        printed = _printed(plan.post_processing)
        felt = {
            name: costs[name] for name, cost in total_cost(plan.steps, self._policy).items() if cost.epsilon
        }
        text = notice(felt, balances, run.remarks, oldest) if plan.steps else None
        return PostProcessing(printed.sql, printed.parameters(run.given), text)


class _Run:
    """The public and released rows of one query, as they become known."""

    def __init__(self, policy: Policy, settings: Settings) -> None:
        self.given: dict[str, Sequence[TextRow]] = {}
        self.remarks: list[str] = []
        self._payloads: dict[str, str] = {}
        self._policy = policy
        self._settings = settings

    async def replay(self, steps: Sequence[Step], accounts: Accounts) -> float | None:
        """Takes what has been released before, and gives the age of the oldest."""
        ages = []
        for step in steps:
            if all(name in self.given for name in step.inputs) and (
                found := await accounts.recall(self._replay_key(step), self._policy.queries.replay_seconds)
            ):
                self._take(step, found.payload, *json.loads(found.payload))
                ages.append(found.age_seconds)
        return max(ages, default=None)

    async def look_up(
        self, steps: Sequence[Step], lookups: Sequence[tuple[str, Select]], snapshot: Snapshot
    ) -> None:
        """Fetches each public part whose released inputs are all known, and refuses what is too large."""
        groups = [(_groups_of(step), step.measurement.groups) for step in steps if step.measurement.groups]
        for name, part in [*groups, *(probe for step in steps for probe in _probes_of(step)), *lookups]:
            givens = (node.name for node in nodes(part.relation) if isinstance(node, Given))
            if name not in self.given and all(given in self.given for given in givens):
                self.given[name] = await self._public_rows(part, snapshot)
        for step in steps:
            check_fan_out(self._fan_out(step))

    async def _public_rows(self, select: Select, snapshot: Snapshot) -> Sequence[TextRow]:
        rows: list[TextRow] = []
        async with aclosing(snapshot.stream(_runnable(select, self._policy), self.given)) as chunks:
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

    async def measure(self, step: Step, snapshot: Snapshot, accounts: Accounts) -> None:
        """Reads private data, so the step must have been paid for."""
        known, groups = dict(self.given), self.given.get(_groups_of(step))
        numbered = None
        if groups is not None:
            keys = tuple(Column(key.name, key.type) for key in step.measurement.keys)
            numbered = Given("groups", (Column("number", INT4), *keys), keys)
            known["groups"] = [(str(number), *group) for number, group in enumerate(groups)]

        async def fetch(select: Select, own: GivenRows) -> Sequence[Sequence[Any]]:
            return await snapshot.fetch(_runnable(select, self._policy), {**known, **own})

        async with paced(step.work.rows, self._fan_out(step)):
            released = await step.estimator.run(fetch, numbered, 1 if groups is None else len(groups))
        rows = [
            [
                *(row.keys if groups is None else groups[row.number]),
                *(cell for i in step.layout for cell in (row.values[i], _text(row.margins[i]))),
            ]
            for row in released.rows
        ]
        sentences = remarks(step, released)
        payload = json.dumps([rows, sentences])
        await accounts.remember(self._replay_key(step), payload)
        self._take(step, payload, rows, sentences)

    def _take(self, step: Step, payload: str, rows: Sequence[TextRow], sentences: list[str]) -> None:
        self.given[step.name], self._payloads[step.name] = rows, payload
        self.remarks += sentences

    def _replay_key(self, step: Step) -> str:
        costs = sorted((name, str(c.epsilon), str(c.delta)) for name, c in step.estimator.cost.items())
        inputs = [self._payloads[name] for name in step.inputs]
        parts = [step.signature, step.estimator.route, costs, self._settings.time_zone, inputs]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _groups_of(step: Step) -> str:
    return f"groups of {step.name}"


def _probes_of(step: Step) -> list[tuple[str, Select]]:
    return [(f"fan-out {i} of {step.name}", probe) for i, probe in enumerate(step.work.probes)]


def _text(margin: float | None) -> str | None:
    return None if margin is None else repr(float(margin))


@lru_cache(maxsize=_CACHED_PLANS)
def _runnable(select: Select, policy: Policy) -> Select:
    return with_ballast(harden(select), policy)


@lru_cache(maxsize=_CACHED_PLANS)
def _printed(select: Select) -> Printed:
    return print_select(select)
