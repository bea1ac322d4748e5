"""What the proxy adds to a query, against plain PostgreSQL: `python -m benchmarks.server.overhead`."""

import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

import psycopg
import typer

from tests.server.town import BY_FEEL, POLICY, SCHEMA
from tests.support.postgres import create_database
from tests.support.proxy import Proxy


def main(rounds: int = 2000, rows: int = 1_000_000) -> None:
    database = create_database(
        f"""{SCHEMA} TRUNCATE reading;
        INSERT INTO reading
        SELECT n, timestamptz '2024-01-01 00:00+00' + n * interval '1 s', n / 7.0, md5(n::text)
        FROM generate_series(1, {rows}) n"""
    )
    database.execute("VACUUM ANALYZE")
    older = "SELECT count(*) FROM person WHERE age > %s"
    with Proxy(database.url, POLICY) as proxy, proxy.connect() as through, database.connect() as direct:
        compare(
            rounds,
            {
                "SELECT 1, direct": lambda: direct.execute("SELECT 1", prepare=False).fetchall(),
                "SELECT 1, relayed": lambda: through.execute("SELECT 1", prepare=False).fetchall(),
                "replayed count": lambda: through.execute(older % 30, prepare=False).fetchall(),
                "replayed groups": lambda: through.execute(BY_FEEL, prepare=False).fetchall(),
                "replayed, prepared": lambda: through.execute(older, [30], prepare=True).fetchall(),
            },
        )
        resting = memory(proxy, "VmRSS")
        for form, read in {"text": read_text, "binary": read_binary, "COPY": read_copy}.items():
            sides = {"direct": database.url, "proxied": proxy.url()}
            compare(3, {f"{rows:,} rows, {form}, {side}": partial(read, url) for side, url in sides.items()})
        print(
            f"The proxy's memory: {resting:.0f} MB before streaming, {memory(proxy, 'VmHWM'):.0f} MB at most"
        )


def compare(rounds, actions):
    """Medians of interleaved runs, each as a multiple of the first."""
    times = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            started = time.perf_counter()
            action()
            times[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, median in medians.items():
        print(f"{name:36}{median * 1000:10.3f} ms{median / next(iter(medians.values())):7.1f}×", flush=True)


def read_text(url, sql="SELECT * FROM reading"):
    subprocess.run(["psql", "-XAtq", "-o", "/dev/null", "-c", sql, url], check=True)


def read_copy(url):
    read_text(url, "COPY reading TO STDOUT")


def read_binary(url):
    with psycopg.connect(url) as connection:
        connection.execute("SELECT * FROM reading", binary=True).fetchall()


def memory(proxy, field):
    """In MB. Linux only."""
    status = Path(f"/proc/{proxy.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


if __name__ == "__main__":
    typer.run(main)
