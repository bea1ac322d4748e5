"""Masks the time that one entity's own rows take, which no rewriting of the query can even out."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# Several times what the database needs to fetch a cached row through an index, and to join one more row.
_SECONDS_PER_ROW = 10e-6
_SECONDS_PER_JOINED_ROW = 0.5e-6
_TIMER_RESOLUTION = 0.001


@asynccontextmanager
async def paced(rows: int, fan_out: int, effort: float) -> AsyncIterator[None]:
    """Lasts at least as long as an entity of `rows` rows could take, each joined to `fan_out` others, with
    `effort` seconds of expressions on each result.

    That floor hides nothing in a query that is slow anyway, so the last two also earn a random delay.
    """
    chosen = rows * ((fan_out - 1) * _SECONDS_PER_JOINED_ROW + fan_out * effort)
    deadline = time.monotonic() + rows * _SECONDS_PER_ROW + chosen
    yield
    delay = max(0.0, deadline - time.monotonic()) + random.SystemRandom().uniform(0, chosen)
    if delay >= _TIMER_RESOLUTION / 2:
        await asyncio.sleep(delay)
