"""The only way from a query to its answer: plan, replay, premises, charge, measure, noise."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing

from dp4sql_proxy.algebra.ir import Select
from dp4sql_proxy.algebra.memo import forget_all, memoised
from dp4sql_proxy.algebra.printing import Printed, print_select
from dp4sql_proxy.algebra.query import Query, Settings
from dp4sql_proxy.algebra.walk import scans, selected
from dp4sql_proxy.errors import Refusal
from dp4sql_proxy.inference.rules import is_public
from dp4sql_proxy.planner.explain import Explanation, explain
from dp4sql_proxy.planner.hardening import runnable
from dp4sql_proxy.planner.plan import Plan, plan_query, total_cost
from dp4sql_proxy.planner.steps import Step
from dp4sql_proxy.planner.ties import reads_private_table
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.release.answer import Answer, PostProcessing, Stream, TextRow
from dp4sql_proxy.release.notice import notice
from dp4sql_proxy.release.ports import Accounts, Balance, Engine, Snapshot
from dp4sql_proxy.release.premises import Premises
from dp4sql_proxy.release.run import Run

_CACHED_PLANS = 512
_CACHED_CHARACTERS = 2 << 20  # of the queries planned; the IR of a character takes some 20 bytes


class Releaser:
    def __init__(self, policy: Policy, engine: Engine, accounts: Accounts) -> None:
        self._policy = policy
        self._engine = engine
        self._accounts = accounts
        self._premises = Premises(policy)
        self._plans: OrderedDict[tuple[Query, Settings], Plan] = OrderedDict()
        self._cached_characters = 0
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
        if key not in self._plans:
            self._make_room(query)
        plan = self._plans.pop(key, None) or await asyncio.to_thread(self._checked_plan, query, settings)
        self._plans[key] = plan
        if len(self._plans) > _CACHED_PLANS:
            self._plans.popitem(last=False)
        return plan

    def _make_room(self, query: Query) -> None:
        characters = len(query.resolved.sql) + sum(len(value or "") for value in query.parameters)
        if self._cached_characters + characters > _CACHED_CHARACTERS:
            self._plans.clear()
            forget_all()
            self._cached_characters = 0
        self._cached_characters += characters

    def _checked_plan(self, query: Query, settings: Settings) -> Plan:
        """However the planner has rewritten the query, all that is read without noise must be public."""
        plan = plan_query(query, self._policy, settings, self._engine.dialect)
        for select in _read_exactly(plan):
            if not is_public(select.relation, selected(select), self._policy):
                raise AssertionError("the plan would read private rows without noise")
        return plan

    async def _stream(
        self, select: Select | Query, settings: Settings
    ) -> AsyncGenerator[Sequence[TextRow], None]:
        async with self._engine.snapshot(self._policy, settings.time_zone) as snapshot:
            if isinstance(select, Select):
                await self._check_premises(snapshot, (), [select])
                select = runnable(select, self._policy, self._engine.dialect)
            async with aclosing(snapshot.stream(select, {})) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def _release(self, plan: Plan, settings: Settings, analyst: str, statement: str) -> PostProcessing:
        run = Run(self._policy, settings, self._engine.dialect, self._accounts)
        oldest = await run.replay(plan.steps) if settings.replay else None
        unpaid = [step for step in plan.steps if step.name not in run.given]
        costs = total_cost(unpaid, self._policy)
        balances: Sequence[Balance] = ()
        if unpaid or plan.lookups:
            async with self._engine.snapshot(self._policy, settings.time_zone) as snapshot:
                await self._check_premises(snapshot, unpaid, [part for _, part in plan.lookups])
                # Public rows come first where they can, so that a refusal for their number is free.
                await run.look_up(unpaid, plan.lookups, snapshot)
                if unpaid:
                    balances = await self._accounts.charge(analyst, costs, statement)
                for step in unpaid:
                    await run.measure(step, snapshot)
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

    async def _check_premises(
        self, snapshot: Snapshot, steps: Sequence[Step], exact: Sequence[Select]
    ) -> None:
        if steps or any(reads_private_table(select.relation, self._policy) for select in exact):
            frequencies = self._declares_key or any(step.estimator.uses_frequencies for step in steps)
            await self._premises.check(snapshot, frequencies)
        else:
            tables = {scan.table for select in exact for scan in scans(select.relation)}
            await self._premises.check_public(snapshot, sorted(tables))


def _read_exactly(plan: Plan) -> Iterator[Select]:
    if isinstance(plan.streamed, Select):
        yield plan.streamed
    yield from (part for _, part in plan.lookups)
    for step in plan.steps:
        yield from filter(None, [step.measurement.groups, *step.work.probes])


@memoised(_CACHED_PLANS)
def _printed(select: Select) -> Printed:
    return print_select(select)
