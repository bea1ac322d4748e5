"""Speed beside plain PostgreSQL and two peers: `python -m benchmarks.speed [PART ...]`.

Everything goes through the wire with default settings: the timing defence, premise checks and durable
charges are on. Replay is off, and ε is 1. Runs are interleaved, and each figure is a median.
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path
from statistics import geometric_mean

import asyncpg

from benchmarks import accuracy
from benchmarks.speed.rig import PEERS, POLICY, Rig, cpu_seconds, interleaved, megabytes, seconds
from benchmarks.tpch.load import queries
from tests.support.proxy import DP4SQL, Proxy

# The peers want each aggregate to have a name.
EIGHT = {
    name: f"SELECT {keys}{', ' * bool(keys)}{call} AS x FROM {' '.join(source.split())}"
    + f" GROUP BY {keys}" * bool(keys)
    for name, (keys, call, source, _) in accuracy.PEERS.items()
}
EIGHT["g"] = EIGHT["g"].replace("BETWEEN 0.05 AND", ">= 0.05 AND l_discount <=")
LISTS_INDIVIDUALS = ("q03", "q10", "q18")
ONE_TABLE = """
version: 1
tables: {people: {columns: {id: {}, kind: {range: [0, 99999]}}}}
protect: {people: {entity: people, budget: {epsilon: 1.0e+9}, labels: {people: DEL}}}
"""


def eight(rig):
    """The eight queries of the accuracy benchmark, as multiples of plain PostgreSQL's time."""
    for scale in (0.1, 1):
        lines = []
        for name, sql in EIGHT.items():
            peers = {peer: partial(_clock, rig.peer(peer, scale), sql) for peer in PEERS}
            times = interleaved({**_both(rig, scale, sql), **peers})
            lines.append({"query": f"{name} at {scale}", **_ratios(times)})
            lines[-1]["peer ÷ ours"] = min(times[peer] for peer in PEERS) / times["ours"]
            yield lines[-1]
        yield _mean(f"geometric mean at {scale}", lines)


def tpch(rig):
    """TPC-H at scale 1."""
    lines = []
    for name, sql in queries().items():
        if name not in LISTS_INDIVIDUALS:
            lines.append({"query": name, **_ratios(interleaved(_both(rig, 1, sql), budget=0))})
            yield lines[-1]
    yield _mean("geometric mean", lines)


def aggregates(rig):
    """The other aggregates, by order priority, at scale 0.1."""
    for call in accuracy.AGGREGATES:
        sql = f"SELECT o_orderpriority, {call} FROM orders GROUP BY 1"
        yield {"query": call, **_ratios(interleaved(_both(rig, 0.1, sql), budget=0))}


def overhead(rig):
    """The proxy's own CPU time and Qrlew's, in ms a query, on the eight queries at scale 0.01."""
    proxy, qrlew = rig.proxy(0.01), rig.peer("qrlew", 0.01)
    ours, variants = rig.through(proxy), count()

    def cpu(sql):
        before = cpu_seconds(proxy.process.pid)
        seconds(ours, sql)
        return cpu_seconds(proxy.process.pid) - before

    def new_shape(sql):
        column = "c_custkey" if "customer" in sql else "o_orderkey" if "orders" in sql else "l_orderkey"
        head, by, keys = sql.partition(" GROUP BY")
        return f"{head} {'AND' if 'WHERE' in head else 'WHERE'} {column} > -{next(variants)}{by}{keys}"

    lines = []
    for name, sql in EIGHT.items():
        runs = {"seen": partial(cpu, sql), "new": lambda sql=sql: cpu(new_shape(sql))}
        times = interleaved({**runs, "qrlew": lambda sql=sql: qrlew(sql)[1]}, budget=1)
        lines.append({"query": name, **{what: 1000 * value for what, value in times.items()}})
        yield lines[-1]
    yield _mean("geometric mean", lines)


def throughput(rig, duration=4):
    """Fresh answers a second on 1,500 customers: 16 connections, beside one Qrlew process."""
    sql, qrlew, url = EIGHT["h"], rig.peer("qrlew", 0.01), rig.proxy(0.01).url()

    async def client():
        connection = await asyncpg.connect(url, server_settings={"dp4sql.replay": "off"})
        answers, deadline = 0, time.monotonic() + duration
        while time.monotonic() < deadline:
            answers += bool(await connection.fetch(sql))
        await connection.close()
        return answers

    async def clients():
        return sum(await asyncio.gather(*(client() for _ in range(16)))) / duration

    rates = interleaved(
        {"ours": lambda: asyncio.run(clients()), "qrlew": lambda: 50 / sum(qrlew(sql)[0] for _ in range(50))},
        2,
        0,
    )
    yield {"query": "h", **rates, "ours ÷ qrlew": rates["ours"] / rates["qrlew"]}


def growth(rig):
    """Seconds for more groups, and the proxy's memory for larger tables."""
    rows = "CREATE TABLE people AS SELECT i AS id, i % 100000 AS kind FROM generate_series(1, 300000) i"
    url = rig.database("groups", f"{rows}; ALTER TABLE people ADD PRIMARY KEY (id); ANALYZE people")
    connection = rig.through(rig.enter_context(Proxy(url, ONE_TABLE)))
    for groups in (1000, 10_000, 100_000):
        sql = f"SELECT kind, count(*) FROM people WHERE kind < {groups} GROUP BY 1"
        yield {
            "query": f"{groups} groups",
            **interleaved({"seconds": partial(seconds, connection, sql)}, budget=0),
        }
    for scale in (0.1, 1):
        with Proxy(rig.url(scale), POLICY) as proxy:
            total = sum(seconds(rig.through(proxy), sql) for sql in EIGHT.values() if "lineitem" not in sql)
            yield {
                "query": f"orders and customers at {scale}",
                "seconds": total,
                "MB": megabytes(proxy.process.pid),
            }


def parameters(rig):
    """A prepared query with a new parameter each time, at scale 0.1."""
    sql, days = "SELECT count(*) FROM orders WHERE o_orderdate > date '1992-01-01' + {}::int", count()
    for name, prepare in (("asyncpg", rig.through_asyncpg), ("JDBC", rig.through_jdbc)):
        runs = {"plain": prepare(rig.url(0.1), sql), "ours": prepare(rig.proxy(0.1).url(), sql)}
        times = interleaved({side: lambda run=run: run(next(days)) for side, run in runs.items()})
        yield {"query": name, **_ratios(times)}


def commands(rig):
    """Seconds for each command on a schema of 200 tables."""
    child = (
        "CREATE TABLE t{} (id int PRIMARY KEY, person int NOT NULL REFERENCES people, x numeric, at date);"
    )
    url = rig.database(
        "wide", "CREATE TABLE people (id int PRIMARY KEY);" + "".join(map(child.format, range(199)))
    )
    policy = Path(rig.enter_context(tempfile.TemporaryDirectory())) / "policy.yaml"
    runs = {
        "init": ["--entity", "people"],
        "check": ["--policy", policy],
        "explain": ["--policy", policy, "SELECT sum(x) FROM t7"],
    }
    for name, words in runs.items():
        start = time.perf_counter()
        done = subprocess.run([DP4SQL, name, "--db", url, *words], check=True, capture_output=True, text=True)
        yield {"query": name, "seconds": time.perf_counter() - start}
        if name == "init":
            policy.write_text(done.stdout)
    with Proxy(url, policy.read_text()) as proxy:
        proxy.stop()
        start = time.perf_counter()
        proxy.start()
        rig.through(proxy)
        yield {"query": "serve, to the first login", "seconds": time.perf_counter() - start}


def plot(results, file):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(2, figsize=(9, 6), layout="constrained")
    for axis, part, series in zip(axes, ("eight", "tpch"), (("ours", *PEERS), ("ours",)), strict=True):
        lines = [line for line in results[part] if "mean" not in line["query"]]
        for i, name in enumerate(series):
            places = [x + (i - (len(series) - 1) / 2) * 0.27 for x in range(len(lines))]
            axis.bar(places, [line[name] for line in lines], 0.27, label=name.replace("ours", "dp4sql"))
        axis.set_xticks(range(len(lines)), [line["query"].replace(" at ", "\n") for line in lines])
        axis.set(ylabel="time ÷ plain PostgreSQL", title=PARTS[part].__doc__.split(",")[0].rstrip("."))
        axis.axhline(1, color="black", linewidth=0.6)
    axes[0].legend()
    figure.savefig(file, dpi=90)


def _clock(peer, sql):
    return peer(sql)[0]


def _both(rig, scale, sql):
    plain, ours = rig.direct(rig.url(scale)), rig.through(rig.proxy(scale))
    return {"plain": partial(seconds, plain, sql), "ours": partial(seconds, ours, sql)}


def _ratios(times):
    return {
        "plain ms": 1000 * times["plain"],
        **{name: t / times["plain"] for name, t in times.items() if name != "plain"},
    }


def _mean(title, lines):
    return {
        "query": title,
        **{key: geometric_mean(line[key] for line in lines) for key in lines[0] if key != "query"},
    }


PARTS = {f.__name__: f for f in (eight, tpch, aggregates, overhead, throughput, growth, parameters, commands)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--db", nargs=2, action="append", default=[], metavar=("SCALE", "URL"), help="TPC-H data"
    )
    parser.add_argument("--peers", type=Path, default=Path("build/peers"), help="for their environments")
    parser.add_argument("--plot", type=Path, help="a PNG of the parts eight and tpch")
    arguments, results = parser.parse_args(), {}
    with Rig({float(scale): url for scale, url in arguments.db}, arguments.peers) as rig:
        for part in arguments.parts or PARTS:
            print(PARTS[part].__doc__)
            for line in PARTS[part](rig):
                results.setdefault(part, []).append(line)
                print(
                    json.dumps(
                        {k: round(v, 2) if isinstance(v, float) else v for k, v in line.items()},
                        ensure_ascii=False,
                    ),
                    flush=True,
                )
    if arguments.plot:
        plot(results, arguments.plot)
