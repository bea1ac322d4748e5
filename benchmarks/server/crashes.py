"""kill -9 under load: `python -m benchmarks.server.crashes --rounds 200`.

Fails unless every answer that a client received has its charge in the ledger, and no mirror is left running.
"""

import asyncio
import itertools
import random
import time
from contextlib import suppress
from pathlib import Path

import asyncpg
import typer

from dp4sql_proxy.ledger.ledger import Ledger
from tests.server.town import EPSILON, POLICY, database, eventually
from tests.support.proxy import Proxy


def main(rounds: int = 200, connections: int = 8, seconds: float = float("inf")) -> None:
    """After `seconds`, no further round begins."""
    kills, end = 0, time.monotonic() + seconds
    received, numbers, rng = set(), itertools.count(), random.Random(0)
    with Proxy(database().url, POLICY) as proxy:
        while kills < rounds and time.monotonic() < end:
            children = descendants(proxy.process.pid)
            asyncio.run(load_and_kill(proxy, connections, rng.uniform(0, 0.5), numbers, received))
            assert children, "the mirror was not found"
            eventually(lambda children=children: not any(map(is_running, children)))
            kills += 1
            proxy.start()
        proxy.stop()
        charged, spent = asyncio.run(read_ledger(proxy.state))
    unpaid = received - {*charged}
    print(f"{kills} kills: {len(received)} answers, {len(charged)} charges, {len(unpaid)} unpaid")
    raise typer.Exit(int(bool(unpaid) or not received or spent != EPSILON * len(charged)))


async def load_and_kill(proxy, connections, delay, numbers, received):
    flowing = asyncio.Event()

    async def analyst():
        with suppress(asyncpg.PostgresConnectionError, asyncpg.InterfaceError, OSError):
            connection = await asyncpg.connect(proxy.url(), server_settings={"dp4sql.replay": "off"})
            while True:
                # The alias tells this statement from all others in the audit trail.
                sql = f"SELECT count(*) AS n{next(numbers)} FROM person"
                await connection.execute(sql)
                received.add(sql)
                flowing.set()

    analysts = asyncio.gather(*(analyst() for _ in range(connections)))
    await asyncio.wait_for(flowing.wait(), 60)
    await asyncio.sleep(delay)
    proxy.kill()
    await analysts


async def read_ledger(state):
    async with await Ledger.open(state) as ledger:
        charged = [entry.statement async for entry in ledger.audit() if entry.outcome == "charged"]
        return charged, (await ledger.accounts())[0].spent.epsilon


def descendants(pid):
    """Linux only."""
    parents = {int(path.name): status(path.name)[1] for path in Path("/proc").glob("[0-9]*")}
    found = [pid]
    for ancestor in found:
        found += [child for child, parent in parents.items() if parent == str(ancestor)]
    return found[1:]


def is_running(pid):
    return status(pid)[0] not in "XZ"


def status(pid):
    """A process's state and its parent."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "X", ""


if __name__ == "__main__":
    typer.run(main)
