"""Running a blocking driver so that a cancelled task, or the policy's time limit, stops its query."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dp4sql_proxy.engines.base import POOL_SIZE, timed_out
from dp4sql_proxy.policy.model import Policy

T = TypeVar("T")


class Workers:
    """Threads of their own, so that long queries cannot starve planning of the event loop's."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(POOL_SIZE, "engine")

    async def run(self, work: Callable[[], T], interrupt: Callable[[], object], policy: Policy) -> T:
        submitted = self._threads.submit(work)
        running = asyncio.wrap_future(submitted)
        try:
            async with asyncio.timeout(policy.queries.timeout_seconds):
                return await asyncio.shield(running)
        except TimeoutError:
            raise timed_out(policy) from None
        finally:
            if not submitted.cancel():
                # An interrupt that comes before the statement has begun is lost, so it is repeated.
                while not running.done():
                    await asyncio.to_thread(interrupt)
                    await asyncio.wait([running], timeout=0.05)
                running.exception()

    def close(self) -> None:
        self._threads.shutdown()
