"""Stops the proxy's own work on a statement, as a cancel request or statement_timeout stops the mirror's."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from dp4sql_proxy.errors import TimedOut

T = TypeVar("T")


class Interrupt:
    def __init__(self) -> None:
        self._requested = False
        self._deadline: float | None = None
        self._running: asyncio.Timeout | None = None

    def request(self) -> None:
        self._requested = True
        if self._running and not self._running.expired():
            self._running.reschedule(0)

    def clear(self) -> None:
        """A cancel request that finds nothing to cancel must not hit a later statement."""
        self._requested = False

    def limit(self, seconds: float | None) -> None:
        self._deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        if not self._requested:
            timeout = asyncio.timeout_at(self._deadline)
            try:
                async with timeout as self._running:
                    return await work()
            except TimeoutError:
                if not timeout.expired():
                    raise
            finally:
                self._running = None
        cause = "user request" if self._requested else "statement timeout"
        self._requested = False
        raise TimedOut(f"canceling statement due to {cause}")
