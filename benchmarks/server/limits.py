"""Each stated limit, under a cap on memory and time: `python -m benchmarks.server.limits [WORD]`.

A limit is tried at ten times the usual size, which must work; at the limit, which must work or be refused;
and at ten times the limit, which must be refused. Meanwhile a bystander times `SELECT 1`. Linux only.
"""

import os
import resource
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, NamedTuple

import psycopg
import typer

from benchmarks.server.overhead import memory
from dp4sql_proxy.algebra.group_by import MAX_GROUPING_SETS
from dp4sql_proxy.planner.groups.listing import MAX_GROUPS
from dp4sql_proxy.planner.guards.expressions import MAX_DEPTH
from dp4sql_proxy.planner.pushdown import MAX_JOINED
from dp4sql_proxy.planner.steps import MAX_STEPS
from dp4sql_proxy.server import limits
from tests.server.town import POLICY, database
from tests.support.proxy import Proxy

# The last two are how the mirror refuses what is too deep to parse, or too large for its memory.
REFUSALS = ("54000", "54001", "53300", "42501", "42601", "53200")
COUNT = "SELECT count(*) FROM person"
HOLD = "DECLARE c{} CURSOR WITH HOLD FOR "
WITH_RANGE = POLICY.replace("{id: {}, name: {}, age", "{id: {range: [1, 100000000]}, name: {}, age")


class Limit(NamedTuple):
    usual: int
    stated: int
    attempt: Callable  # takes a function that connects, and a size


def query(text):
    return lambda connect, n: connect().execute(text(n))


def repeated(template, each_connection=float("inf")):
    def attempt(connect, n):
        for at in range(n):
            if at % each_connection == 0:
                connection = connect()
            connection.execute(template.format(at))

    return attempt


def joined(separator, template, n):
    return separator.join(map(template.format, range(n)))


LIMITS = {
    "query bytes": Limit(
        10_000,
        limits.QUERY_BYTES,
        query(lambda n: f"{COUNT} WHERE name IN ({joined(',', repr('{:0100}'), n // 103 - 1)})"),
    ),
    "query tokens": Limit(
        2000, limits.QUERY_TOKENS, query(lambda n: f"{COUNT} WHERE id IN ({joined(',', '{}', n // 2 - 6)})")
    ),
    "message bytes": Limit(
        100_000,
        limits.MESSAGE_BYTES,
        lambda connect, n: connect().execute(f"{COUNT} WHERE name = ANY(%s)", [["x" * 100] * (n // 101 - 1)]),
    ),
    "row bytes": Limit(100_000, limits.ROW_BYTES, query(lambda n: f"SELECT repeat('x', {n - 20})")),
    "public row bytes": Limit(
        100_000, limits.ROW_BYTES, query(lambda n: f"SELECT repeat('x', {n - 20}) FROM district LIMIT 1")
    ),
    "expression depth": Limit(
        3, MAX_DEPTH, query(lambda n: f"{COUNT} WHERE {'lower(' * n}name{')' * n} = 'x'")
    ),
    "subquery depth": Limit(
        3, MAX_DEPTH, query(lambda n: f"SELECT count(*) FROM {'(SELECT id FROM ' * n}person{') s' * n}")
    ),
    "joined tables": Limit(
        5, MAX_JOINED, query(lambda n: f"{COUNT} {joined(' ', 'JOIN person p{} USING (id)', n - 1)}")
    ),
    "releases": Limit(
        3, MAX_STEPS, query(lambda n: "SELECT " + joined(",", f"({COUNT} WHERE age > {{}})", n))
    ),
    "grouping sets": Limit(
        3,
        MAX_GROUPING_SETS,
        query(lambda n: f"{COUNT} GROUP BY GROUPING SETS ({joined(',', '(age > {})', n)})"),
    ),
    "groups": Limit(1000, MAX_GROUPS, query(lambda n: f"{COUNT} WHERE id <= {n} GROUP BY id")),
    "prepared statements": Limit(250, limits.PREPARED_STATEMENTS, repeated(f"PREPARE p{{}} AS {COUNT}")),
    "cursors": Limit(10, limits.PORTALS, repeated(HOLD + "SELECT 1")),
    "open results": Limit(0, limits.ANALYST_OPEN_RESULTS, repeated(HOLD + "SELECT * FROM reading, district")),
    "analyst's MiB": Limit(
        1, limits.ANALYST_BYTES // limits.MIB, repeated(f"PREPARE p{{}} AS SELECT '{'x' * 512_000}'", 20)
    ),
    "connections": Limit(20, limits.ANALYST_CONNECTIONS, repeated("SELECT {}", 1)),
}


def main(word: Annotated[str, typer.Argument()] = "", megabytes: int = 2048, seconds: int = 60) -> None:
    """Tries the limits whose names hold WORD. The proxy may take `megabytes` of data, and a try `seconds`."""
    faults = 0
    with Proxy(database().url, WITH_RANGE, analysts=("ann", "bystander")) as proxy:
        resource.prlimit(proxy.process.pid, resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))
        print(
            f"{'limit':20}{'size':>12}  {'outcome':8}{'seconds':>8}{'CPU, s':>8}{'peak MB':>8}{'stall, s':>9}"
        )
        for name, limit in LIMITS.items():
            sizes = {
                10 * limit.usual: {"ok"},
                limit.stated: {"ok", *REFUSALS},
                10 * limit.stated: {*REFUSALS},
            }
            for size, allowed in sizes.items():
                if word in name and size:
                    Path(f"/proc/{proxy.process.pid}/clear_refs").write_text("5")  # resets the peak
                    before = processor_seconds(proxy)
                    with bystander(proxy) as waits:
                        outcome, detail, took = attempt(proxy, limit, size, seconds)
                    used = processor_seconds(proxy) - before
                    figures = f"{took:8.2f}{used:8.2f}{memory(proxy, 'VmHWM'):8.0f}{max(waits):9.2f}"
                    faults += (wrong := outcome not in allowed or took > seconds)
                    print(
                        f"{name:20}{size:12,}  {outcome:8}{figures}  {'FAULT ' * wrong}{detail}", flush=True
                    )
    raise typer.Exit(int(bool(faults)))


def attempt(proxy, limit, size, seconds):
    with ExitStack() as stack:

        def connect():
            return stack.enter_context(proxy.connect(options=f"-c statement_timeout={seconds}s"))

        started = time.monotonic()
        try:
            limit.attempt(connect, size)
            outcome, detail = "ok", ""
        except psycopg.Error as error:
            # libpq gives no SQLSTATE for a refused login.
            outcome = "53300" if "too many connections" in str(error) else error.sqlstate or "lost"
            detail = (error.diag.message_primary or str(error))[:80]
        return outcome, detail, time.monotonic() - started


def processor_seconds(proxy):
    user, system = Path(f"/proc/{proxy.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def bystander(proxy):
    waits, done = [], threading.Event()

    def ask():
        while not waits or not done.wait(0.02):
            started = time.monotonic()
            connection.execute("SELECT 1")
            waits.append(time.monotonic() - started)

    with proxy.connect("bystander") as connection:
        thread = threading.Thread(target=ask)
        thread.start()
        try:
            yield waits
        finally:
            done.set()
            thread.join()


if __name__ == "__main__":
    typer.run(main)
