"""The error that analysts see at ε = 1: `python -m benchmarks.accuracy PART [--db URL]`.

Errors are against the true answer, so they include the bias of any cap. Each trial is a whole release with
fresh noise, but a tally that has been read once is not read again. `--results FILE` keeps each part's
figures, and the part `plot` draws them.
"""

import argparse
import asyncio
import json
import math
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager
from fractions import Fraction
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
import psycopg

from benchmarks.tpch.load import load, queries
from dp4sql_proxy import engines
from dp4sql_proxy.algebra.query import Settings
from dp4sql_proxy.curation.evaluate import evaluate
from dp4sql_proxy.curation.workbench import Workbench
from dp4sql_proxy.errors import Refusal
from dp4sql_proxy.mirror.cluster import Cluster
from dp4sql_proxy.policy.load import parse_policy

TPCH_POLICY = (Path(__file__).parent.parent / "policies/tpch-customers.yaml").read_text()
AUTO, INFERRED, CAPPED = (Settings(Fraction(1), route) for route in ("auto", "inferred", "capped"))
Line = dict[str, Any]

_LATE_IN_QUARTER = """o_orderdate >= date '1993-07-01' AND o_orderdate < date '1993-10-01'
                      AND l_commitdate < l_receiptdate"""
_Q6 = """lineitem WHERE l_shipdate >= date '1994-01-01' AND l_shipdate < date '1995-01-01'
         AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24"""
# Keys, call and source; then the least median error among SmartNoise SQL 1.0.10, Qrlew 0.9.27,
# Tumult Analytics 0.21.0 and OpenDP 0.16.0, at scale 0.1 and under the same bounds.
PEERS = {
    "a": ("", "count(*)", "orders", 28),
    "b": ("o_orderpriority", "count(*)", "orders", 28),
    "c": ("", "sum(o_totalprice)", "orders", 17.1e6),
    "d": ("o_orderstatus", "avg(o_totalprice)", "orders", 759),
    "e": ("l_returnflag, l_linestatus", "count(*)", "lineitem WHERE l_shipdate <= date '1998-10-02'", 199),
    "f": (
        "o_orderpriority",
        "count(*)",
        f"orders JOIN lineitem ON l_orderkey = o_orderkey WHERE {_LATE_IN_QUARTER}",
        199,
    ),
    "g": ("", "sum(l_extendedprice * l_discount)", _Q6, 2.09e6),
    "h": ("c_mktsegment", "count(*)", "customer", 1),
}
AGGREGATES = [
    "count(DISTINCT o_clerk)",
    "avg(o_totalprice)",
    "stddev(o_totalprice)",
    "corr(o_totalprice, o_orderdate - date '1992-01-01')",
    "percentile_cont(0.5) WITHIN GROUP (ORDER BY o_totalprice)",
    "percentile_disc(0.9) WITHIN GROUP (ORDER BY o_totalprice)",
    "max(o_totalprice)",
]
SIZES = (100, 1000, 10_000, 100_000, 1_000_000)
SHAPES: dict[str, Callable[[np.random.Generator, int], Any]] = {
    "Zipf 1.7": lambda random, n: random.zipf(1.7, n).clip(max=10**5),
    "Zipf 2.2": lambda random, n: random.zipf(2.2, n).clip(max=10**5),
    "Zipf 3": lambda random, n: random.zipf(3, n),
    "log-normal 0.8": lambda random, n: np.ceil(random.lognormal(3, 0.8, n)),
    "log-normal 1.7": lambda random, n: np.ceil(random.lognormal(3, 1.7, n)),
    "one giant": lambda random, n: np.append(random.integers(1, 6, n - 1), 20_000),
}
_SKEW_POLICY = """
version: 1
tables: {{{table}: {{columns: {{id: {{}}, part: {{range: [0, 9]}}, size: {{range: [0, {bound}]}}}}}}}}
protect: {{people: {{entity: {table}, budget: {{epsilon: 1}}, labels: {{{table}: DEL}}}}}}
"""


async def peers(url: str, trials: int) -> AsyncIterator[Line]:
    """The median error on eight queries, beside the best peer's. TPC-H scale 0.1."""
    ratios = []
    async with _bench(url, TPCH_POLICY) as bench:
        for name, (keys, call, source, best) in PEERS.items():
            (error,) = (await evaluate(bench, _select(keys, call, source), AUTO, trials)).errors
            ratios.append(error.median / best)
            yield {"query": name, "ours": error.median, "best peer": best, "ratio": ratios[-1]}
    yield {"query": "geometric mean", "ratio": geometric_mean(ratios)}


async def routes(url: str, trials: int) -> AsyncIterator[Line]:
    """The mean error of each TPC-H query under `auto` and `inferred`. TPC-H scale 1."""
    gains = []
    async with _bench(url, TPCH_POLICY) as bench:
        for name, sql in queries().items():
            line: Line = {"query": name}
            for settings in (AUTO, INFERRED):
                try:
                    # A survey or an inner release makes each trial read the data anew.
                    rereads = name in ("q01", "q15", "q17", "q20", "q22")
                    found = await evaluate(
                        bench, sql, settings, math.ceil(trials / 40) if rereads else trials
                    )
                except Refusal:
                    line[settings.route] = "refused"
                    continue
                line.setdefault("route", found.route)
                if errors := [error for error in found.errors if error.mean]:
                    line[settings.route] = geometric_mean(error.mean for error in errors)
                    relative = [error.relative for error in errors if error.relative]
                    line[f"{settings.route} relative"] = geometric_mean(relative) if relative else 0.0
            if all(isinstance(line.get(route), float) for route in ("auto", "inferred")):
                gains.append(line.setdefault("gain", line["inferred"] / line["auto"]))
            yield line
    yield {"query": "geometric mean", "gain": geometric_mean(gains)}


async def margins(url: str, trials: int) -> AsyncIterator[Line]:
    """How often the 95% margin covers the truth. TPC-H scale 1."""
    cases = {name: _select(keys, call, source) for name, (keys, call, source, _) in PEERS.items()}
    async with _bench(url, TPCH_POLICY) as bench:
        for name, (_, call, _, _) in PEERS.items():
            count = math.ceil(trials / 10) if call.startswith("avg") else trials
            yield {"query": name, **await _coverage(bench, cases[name], call, AUTO, count)}
        for name, call in (("q04", "count(*)"), ("q05", "sum(l_extendedprice * (1 - l_discount))")):
            yield {"query": name, **await _coverage(bench, queries()[name], call, AUTO, trials)}


async def aggregates(url: str, trials: int) -> AsyncIterator[Line]:
    """The other aggregates, of orders by priority. TPC-H scale 0.1."""
    async with _bench(url, TPCH_POLICY) as bench:
        for call in AGGREGATES:
            sql, count = _select("o_orderpriority", call, "orders"), math.ceil(trials / 10)
            ours, inferred = [await _coverage(bench, sql, call, route, count) for route in (AUTO, INFERRED)]
            yield {"call": call, **ours, "inferred": inferred["error"]}


async def skew(url: str, trials: int) -> AsyncIterator[Line]:
    """Sums of a skewed size for each entity, under the tightest true bound: the hardest case for a cap."""
    random = np.random.default_rng(20270102)
    for shape, draw in SHAPES.items():
        for entities in SIZES:
            table, sizes = f"skew_{random.integers(10**9)}", draw(random, entities).astype(int)
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, part int NOT NULL, size int)")
                with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                    copy.write("".join(f"{i}\t{i % 10}\t{size}\n" for i, size in enumerate(sizes.tolist())))
            async with _bench(url, _SKEW_POLICY.format(table=table, bound=sizes.max())) as bench:
                line: Line = {"data": shape, "entities": entities}
                for name, keys in (("total", ""), ("10 groups", "part")):
                    found = await _coverage(
                        bench, _select(keys, "sum(size)", table), "sum(size)", CAPPED, trials
                    )
                    # The inferred route's mean error is its scale, bound ÷ ε.
                    line |= {
                        f"{name} ratio": found["error"] / sizes.max(),
                        f"{name} covered": found["covered"],
                    }
                yield line


def plot(results: dict[str, list[Line]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.8), layout="constrained")
    versus, gains, skewed = figure.subplots(1, 3)
    for axes, part, column, title in (
        (versus, "peers", "ratio", "Median error ÷ the best peer's"),
        (gains, "routes", "gain", "TPC-H: mean error ÷ inferred"),
    ):
        shown = [line for line in results[part][:-1] if column in line]
        ratios = [line[column] ** (-1 if column == "gain" else 1) for line in shown]
        axes.bar([line["query"] for line in shown], [ratio - 1 for ratio in ratios], bottom=1)
        axes.set(title=title)
    gains.tick_params(axis="x", rotation=90)
    for shape in SHAPES:
        skewed.plot(SIZES, [line["total ratio"] for line in results["skew"] if line["data"] == shape], "o-")
    skewed.legend(list(SHAPES), fontsize="small", ncols=2)
    skewed.set(title="Skewed: mean error ÷ inferred", xlabel="entities", xscale="log", ylim=(0, 2.5))
    for axes in (versus, gains, skewed):
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_yscale("linear" if axes is skewed else "log")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _select(keys: str, call: str, source: str) -> str:
    return f"SELECT {keys}, {call} FROM {source} GROUP BY {keys}" if keys else f"SELECT {call} FROM {source}"


async def _coverage(bench: Workbench, sql: str, call: str, settings: Settings, trials: int) -> Line:
    """`call` is the query's last column, and those before it name the rows."""
    truth = {repr(row[:-1]): float(row[-1]) for row in (await bench.truth(await bench.prepare(sql))).rows}
    with_margin = re.sub(r"\sfrom\s", f", dp4sql.margin({call}) FROM ", sql, count=1, flags=re.IGNORECASE)
    statement, pairs = await bench.prepare(with_margin), []
    for _ in range(trials):
        for *keys, value, margin in (await bench.ask(statement, settings)).rows:
            if (true := truth.get(repr(tuple(keys)))) is not None:
                pairs.append((abs(float(value or 0) - true), margin or 0))
    return {
        "truth": fmean(truth.values()),
        "error": fmean(error for error, _ in pairs),
        "margin": float(np.median([margin for _, margin in pairs])),
        "covered": fmean(error <= margin for error, margin in pairs),
    }


@asynccontextmanager
async def _bench(url: str, policy: str) -> AsyncIterator[Workbench]:
    engine = await engines.connect(url)
    try:
        async with Workbench.open(engine, parse_policy(policy, await engine.introspect())) as bench:
            yield bench
    finally:
        await engine.close()


async def _report(lines: AsyncIterator[Line]) -> list[Line]:
    def cells(line: Line) -> Iterator[str]:
        return (
            f"{key}: {value:.4g}" if isinstance(value, float) else f"{key}: {value}"
            for key, value in line.items()
        )

    found = []
    async for line in lines:
        found.append(line)
        print(*cells(line), sep="   ", flush=True)
    return found


PARTS = {
    "peers": (peers, 0.1),
    "routes": (routes, 1),
    "margins": (margins, 1),
    "aggregates": (aggregates, 0.1),
    "skew": (skew, 0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*PARTS, "plot"])
    parser.add_argument("--db", help="a database with TPC-H at the part's scale; by default, one is made")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--results", type=Path, help="a JSON file")
    arguments = parser.parse_args()

    def results() -> dict[str, list[Line]]:
        return (
            json.loads(arguments.results.read_text())
            if arguments.results and arguments.results.exists()
            else {}
        )

    if arguments.part == "plot":
        if not results().keys() >= {"peers", "routes", "skew"}:
            parser.error("plot needs the --results of peers, routes and skew")
        plot(results(), Path(__file__).parent.parent / "docs/accuracy.png")
        return
    part, scale = PARTS[arguments.part]
    with ExitStack() as stack:
        url = arguments.db or stack.enter_context(Cluster.start({})).url("postgres")
        if scale and not arguments.db:
            load(url, scale)
        lines = asyncio.run(_report(part(url, arguments.trials)))
    if arguments.results:
        arguments.results.write_text(json.dumps(results() | {arguments.part: lines}, indent=1) + "\n")


if __name__ == "__main__":
    main()
