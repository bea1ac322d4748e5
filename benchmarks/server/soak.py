"""Many connections for a long time: `python -m benchmarks.server.soak --connections 200 --seconds 600`.

Fails on any error or wrong answer, and if the proxy's memory passes 300 MB or keeps growing.
"""

import asyncio
import random
import time
from collections import Counter

import asyncpg
import typer
import uvloop

from benchmarks.server.overhead import memory
from tests.server.town import BY_FEEL, POLICY, database
from tests.support.proxy import Proxy

MAX_MEGABYTES = 300
MAX_GROWTH = 1.1  # over the second half of the run
SAMPLES = 10


def main(connections: int = 200, seconds: int = 600, pause: float = 0.5) -> None:
    """Each connection rests for `pause` seconds, on average, between statements."""
    with Proxy(database().url, POLICY) as proxy:
        outcomes, sizes = uvloop.run(soak(proxy, connections, seconds, pause))
        peak = memory(proxy, "VmHWM")
    growth = sizes[-1] / sizes[SAMPLES // 2 - 1]
    print(f"{dict(outcomes)}\nPeak memory {peak:.0f} MB; growth in the second half {growth - 1:+.1%}")
    raise typer.Exit(int({*outcomes} != {"ok"} or peak > MAX_MEGABYTES or growth > MAX_GROWTH))


async def soak(proxy, connections, seconds, pause):
    outcomes, sizes, end = Counter(), [], time.monotonic() + seconds

    async def analyst(rng):
        while time.monotonic() < end:
            try:
                connection = await asyncpg.connect(proxy.url())
                while time.monotonic() < end and rng.random() > 0.005:
                    await asyncio.sleep(rng.uniform(0, 2 * pause))
                    action = rng.choices([*ACTIONS], [*ACTIONS.values()])[0]
                    outcomes["ok" if await action(connection, rng) else f"wrong: {action.__name__}"] += 1
                await connection.close()
            except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
                outcomes[repr(error)] += 1

    running = asyncio.gather(*(analyst(random.Random(seed)) for seed in range(connections)))
    for _ in range(SAMPLES):
        await asyncio.sleep(seconds / SAMPLES)
        sizes.append(memory(proxy, "VmRSS"))
        print(f"{outcomes.total():9,} statements {sizes[-1]:6.0f} MB", flush=True)
    await running
    return outcomes, sizes


async def replayed(connection, _):
    return [row["n"] for row in await connection.fetch(BY_FEEL)] == [200] * 3


async def fresh(connection, rng):
    sql = "SELECT count(*) FROM person WHERE id < $1"
    return await connection.fetchval(sql, rng.randrange(1000, 10**9)) == 600


async def public(connection, rng):
    return len(await connection.fetch("SELECT * FROM reading WHERE id <= $1", n := rng.randrange(200))) == n


async def catalog(connection, _):
    return await connection.fetchval("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == 3


async def cursor(connection, _):
    async with connection.transaction():
        await connection.execute(f"DECLARE c CURSOR FOR {BY_FEEL}")
        return await connection.execute("MOVE ALL c") == "MOVE 3"


async def refused(connection, _):
    try:
        await connection.execute("SELECT * FROM person")
    except asyncpg.InsufficientPrivilegeError:
        return True
    return False


ACTIONS = {replayed: 10, fresh: 1, public: 3, catalog: 3, cursor: 2, refused: 1}

if __name__ == "__main__":
    typer.run(main)
