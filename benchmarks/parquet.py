"""Private answers from DuckDB over Parquet, against plain PostgreSQL: `python -m benchmarks.parquet SCALE`.

Both get the same TPC-H data and the 19 queries that list no individual. Runs are interleaved, and private
ones go through the wire at ε = 1 with replay off.

With `--memory` there is no comparison. It gives each query's time, and the most memory that Python holds for
it, which leaves out DuckDB's own.
"""

import argparse
import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

import psycopg

from benchmarks.tpch.load import generate, queries
from tests.differential.backends import POLICIES, create_tpch, unrationed
from tests.support.copies import introspect, with_declared_keys
from tests.support.harness import Harness
from tests.support.proxy import Proxy

POLICY = POLICIES / "tpch-customers.yaml"
LIST_INDIVIDUALS = ("q03", "q10", "q18")


def compare(postgres: str, folder: Path, runs: int) -> None:
    policy = with_declared_keys(unrationed(POLICY), introspect(postgres))
    with (
        Proxy(f"duckdb:{folder}", policy) as proxy,
        proxy.connect(options="-c dp4sql.epsilon=1 -c dp4sql.replay=off") as private,
        psycopg.connect(postgres, autocommit=True) as plain,
    ):
        print("| Query | Plain PostgreSQL, s | Private DuckDB, s | Speed-up |\n|---|---|---|---|")
        ratios = []
        for name, sql in queries().items():
            if name not in LIST_INDIVIDUALS:
                # The first run fills the caches and checks the premises.
                times = [[_seconds(side, sql) for side in (plain, private)] for _ in range(runs + 1)][1:]
                theirs, ours = map(statistics.median, zip(*times, strict=True))
                ratios.append(theirs / ours)
                print(f"| {name} | {theirs:.2f} | {ours:.2f} | {ratios[-1]:.1f} |", flush=True)
        print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.1f} |")


def memory(folder: Path) -> None:
    policy = with_declared_keys(unrationed(POLICY), introspect(create_tpch(0.01).url))
    # At larger scales, a few customers have more orders than any has at scale 1.
    with Harness(f"duckdb:{folder}", policy.replace("o_custkey: 41", "o_custkey: 50")) as harness:
        print("| Query | Private DuckDB, s | Python's peak, MB |\n|---|---|---|")
        harness.ask("SELECT count(*) FROM lineitem")  # checks the premises
        for name, sql in queries().items():
            if name not in LIST_INDIVIDUALS:
                start = time.perf_counter()
                harness.ask(sql)
                seconds = time.perf_counter() - start
                tracemalloc.start()
                harness.ask(sql)
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                print(f"| {name} | {seconds:.2f} | {peak / 1e6:.1f} |", flush=True)


def _seconds(connection: psycopg.Connection, sql: str) -> float:
    start = time.perf_counter()
    connection.execute(sql.encode(), prepare=False).fetchall()
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scale", type=float)
    parser.add_argument("--postgres", help="a database that holds TPC-H at this scale; by default a new one")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--memory", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        generate(arguments.scale, Path(scratch), "parquet")
        if arguments.memory:
            memory(Path(scratch))
        else:
            compare(arguments.postgres or create_tpch(arguments.scale).url, Path(scratch), arguments.runs)
