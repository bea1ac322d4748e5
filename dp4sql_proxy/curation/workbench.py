"""The proxy's own path from SQL to an answer, with no wire and no budget. For the curator's eyes only."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

import asyncpg

from dp4sql_proxy.algebra.ir import Select
from dp4sql_proxy.algebra.printing import print_select
from dp4sql_proxy.algebra.query import Query, Settings
from dp4sql_proxy.engines.base import Backend, SqlError
from dp4sql_proxy.errors import LimitExceeded, Unsupported
from dp4sql_proxy.mirror.mirror import Mirror
from dp4sql_proxy.planner.explain import Explanation
from dp4sql_proxy.planner.hardening import Dialect
from dp4sql_proxy.planner.plan import Plan, plan_query
from dp4sql_proxy.policy.model import Cost, Policy
from dp4sql_proxy.policy.schema import Schema
from dp4sql_proxy.release.answer import PostProcessing, TextRow
from dp4sql_proxy.release.ports import Balance, Engine, GivenRows, Outcome, Replay, Snapshot
from dp4sql_proxy.release.releaser import Releaser

MAX_ROWS = 1_000_000
_CURATOR = "curator"
_REMEMBERED_FETCHES = 32


@dataclass(frozen=True, slots=True)
class Statement:
    sql: str
    query: Query
    names: tuple[str, ...]  # of its result's columns
    types: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Result:
    rows: Sequence[tuple[Any, ...]]
    notice: str | None


class Workbench:
    def __init__(self, engine: Engine, policy: Policy, mirror: Mirror, session: asyncpg.Connection) -> None:
        self._policy = policy
        self._dialect = engine.dialect
        self._mirror = mirror
        self._session = session
        self._private = Releaser(policy, _Remembering(engine), _Unlimited(policy))
        unprotected = replace(policy, protections=())
        self._exact = Releaser(unprotected, engine, _Unlimited(unprotected))

    @classmethod
    @asynccontextmanager
    async def open(cls, engine: Backend, policy: Policy) -> AsyncIterator[Self]:
        """The data must not change meanwhile: each measurement is read once, however often it is released."""
        async with AsyncExitStack() as stack:
            mirror = await Mirror.start(policy, engine.collation, connections=10)
            stack.push_async_callback(mirror.close)
            login = await mirror.admit(_CURATOR)
            host, port = str(login.socket.parent), int(login.socket.suffix[1:])
            session = await asyncpg.connect(host=host, port=port, user=login.user, database=login.database)
            stack.callback(session.terminate)
            yield cls(engine, policy, mirror, session)

    async def prepare(self, sql: str) -> Statement:
        with _as_refusal():
            prepared = await self._session.prepare(sql)
            if prepared.get_parameters():
                raise Unsupported("the query has parameters", "Write a value in place of each.")
            columns = prepared.get_attributes()
            now, types = await self._session.fetchval(
                "SELECT (now()::text, ARRAY(SELECT format_type(t, -1) FROM unnest($1::oid[]) t))",
                [column.type.oid for column in columns],
            )
        resolved = await self._mirror.resolve(sql)
        query = Query(resolved, (), now if resolved.reads_clock else None)
        return Statement(sql, query, tuple(column.name for column in columns), tuple(types))

    def plan(self, statement: Statement, settings: Settings) -> Plan:
        return plan_query(statement.query, self._policy, settings, self._dialect)

    async def explain(self, statement: Statement, settings: Settings) -> Explanation:
        return await self._private.explain(statement.query, settings)

    async def ask(self, statement: Statement, settings: Settings) -> Result:
        """What an analyst would get, with fresh noise."""
        return await self._answer(self._private, statement, settings)

    async def truth(self, statement: Statement) -> Result:
        return await self._answer(self._exact, statement, Settings(Fraction(1)))

    async def _answer(self, releaser: Releaser, statement: Statement, settings: Settings) -> Result:
        answer = await releaser.answer(statement.query, settings, _CURATOR, statement.sql)
        positions = range(len(statement.types))
        if isinstance(answer, PostProcessing):
            source, arrays = f"({answer.sql})", answer.parameters
        else:
            rows = await _collect(answer.chunks)
            source = f"unnest({', '.join(f'${i + 1}::text[]' for i in positions)})"
            arrays = [[row[i] for row in rows] for i in positions]
        casts = ", ".join(f"CAST(c{i} AS {type})" for i, type in enumerate(statement.types))
        with _as_refusal():
            sql = f"SELECT {casts} FROM {source} answer ({', '.join(f'c{i}' for i in positions)})"
            return Result(list(map(tuple, await self._session.fetch(sql, *arrays))), answer.notice)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except asyncpg.PostgresError as error:
        raise SqlError(error.sqlstate, error.args[0], error.hint) from None


async def _collect(chunks: AsyncGenerator[Sequence[TextRow], None]) -> list[TextRow]:
    rows: list[TextRow] = []
    async with aclosing(chunks):
        async for chunk in chunks:
            rows += chunk
            if len(rows) > MAX_ROWS:
                raise LimitExceeded(f"a result of more than {MAX_ROWS:,} rows cannot be evaluated")
    return rows


class _Unlimited:
    """Accounts that take every charge, keep nothing, and so never replay."""

    def __init__(self, policy: Policy) -> None:
        self._balances = [
            Balance(each.name, Cost(), each.budget, Fraction(0), None) for each in policy.protections
        ]

    async def charge(self, analyst: str, costs: Mapping[str, Cost], statement: str) -> Sequence[Balance]:
        return self._balances

    async def balances(self, analyst: str) -> Sequence[Balance]:
        return self._balances

    async def record(self, analyst: str, statement: str, outcome: Outcome, detail: str = "") -> None:
        pass

    async def recall(self, key: str, max_age_seconds: int) -> Replay | None:
        return None

    async def remember(self, key: str, payload: str) -> None:
        pass


class _Remembering:
    """An engine that runs each recent statement once. Noise is added later, so trials stay independent."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._fetched: dict[object, Sequence[Sequence[Any]]] = {}

    @property
    def dialect(self) -> Dialect:
        return self._engine.dialect

    async def introspect(self) -> Schema:
        return await self._engine.introspect()

    @asynccontextmanager
    async def snapshot(self, policy: Policy, time_zone: str) -> AsyncIterator[Snapshot]:
        async with self._engine.snapshot(policy, time_zone) as snapshot:
            yield _RememberingSnapshot(snapshot, time_zone, self._fetched)

    async def close(self) -> None:
        await self._engine.close()


@dataclass(frozen=True, slots=True)
class _RememberingSnapshot:
    snapshot: Snapshot
    time_zone: str
    fetched: dict[object, Sequence[Sequence[Any]]]  # the least recently used first
    version: str = "as first read"

    async def fetch(self, select: Select, given: GivenRows) -> Sequence[Sequence[Any]]:
        printed = print_select(select)
        key = (printed.sql, self.time_zone, *(tuple(map(tuple, given[each.name])) for each in printed.given))
        rows = self.fetched.pop(key) if key in self.fetched else await self.snapshot.fetch(select, given)
        self.fetched[key] = rows
        if len(self.fetched) > _REMEMBERED_FETCHES:
            del self.fetched[next(iter(self.fetched))]
        return rows

    def stream(self, select: Select | Query, given: GivenRows) -> AsyncGenerator[Sequence[TextRow], None]:
        return self.snapshot.stream(select, given)
