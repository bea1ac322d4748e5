"""Each analyst's share of what all of them need: the backing database's connections, and our memory."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar

from dp4sql_proxy.engines.base import POOL_SIZE
from dp4sql_proxy.errors import LimitExceeded, TimedOut
from dp4sql_proxy.planner.hardening import Dialect
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import Schema
from dp4sql_proxy.release.ports import Engine, Snapshot
from dp4sql_proxy.server import limits

# Whom the current task works for. A release needs a snapshot only at times, and so asks for it itself.
ANALYST: ContextVar[str] = ContextVar("analyst")


class SharedEngine:
    """Makes a query wait while its analyst has had their share. The wait comes before any charge."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._running: Counter[str] = Counter()
        self._waiting: dict[asyncio.Event, str] = {}

    @property
    def dialect(self) -> Dialect:
        return self._engine.dialect

    async def introspect(self) -> Schema:
        return await self._engine.introspect()

    async def close(self) -> None:
        await self._engine.close()

    @asynccontextmanager
    async def snapshot(self, policy: Policy, time_zone: str) -> AsyncIterator[Snapshot]:
        analyst, turn = ANALYST.get(), asyncio.Event()
        self._waiting[turn] = analyst
        try:
            self._admit()
            if not turn.is_set():
                await _wait(turn, policy.queries.timeout_seconds)
            async with self._engine.snapshot(policy, time_zone) as snapshot:
                yield snapshot
        finally:
            self._waiting.pop(turn, None)
            self._running[analyst] -= turn.is_set()
            self._admit()

    def _admit(self) -> None:
        """Whoever runs least goes first, and among those, whoever came first."""
        while self._waiting:
            turn, analyst = min(self._waiting.items(), key=lambda waiter: self._running[waiter[1]])
            running, free = self._running[analyst], POOL_SIZE - self._running.total()
            if running >= limits.ANALYST_QUERIES or free <= (limits.RESERVED_QUERIES if running else 0):
                return
            del self._waiting[turn]
            self._running[analyst] += 1
            turn.set()


async def _wait(turn: asyncio.Event, seconds: int) -> None:
    try:
        async with asyncio.timeout(seconds):
            await turn.wait()
    except TimeoutError:
        raise TimedOut(
            f"the query waited {seconds} seconds for its turn in the backing database",
            "Run fewer queries at once, and close cursors that are no longer needed.",
        ) from None


class Quota:
    """The memory that one analyst's connections hold.

    Nothing is given back, so nothing can be forgotten: when the sum of all that was taken reaches the
    limit, the holders are asked what they still have.
    """

    def __init__(self) -> None:
        self.holders: set[Callable[[], int]] = set()
        self._at_most = 0

    def claim(self, size: int) -> None:
        if self._at_most + size > limits.ANALYST_BYTES:
            self._at_most = sum(held() for held in self.holders)
            if self._at_most + size > limits.ANALYST_BYTES:
                raise LimitExceeded(
                    f"an analyst's connections may hold at most {limits.ANALYST_BYTES} bytes in the proxy",
                    "Close cursors, prepared statements or connections that are no longer needed.",
                )
        self.take(size)

    def claim_if_large(self, size: int) -> None:
        if size > limits.FREE_BYTES:
            self.claim(size)

    def take(self, size: int) -> None:
        """For what it is too late to refuse. The next claim pays for it."""
        self._at_most += size
