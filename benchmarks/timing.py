"""Does the reply time tell whether one customer is in the data? `python -m benchmarks.timing [--db URL]`.

Each probe singles out a customer by key. It is asked about one who is there, with many orders, and about a
key that nobody has, in turns and through the wire. The same is then done with the defence taken out, which
only this benchmark can do: it patches the proxy's code as it starts it.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

import psycopg

from benchmarks.speed.rig import POLICY, Rig, interleaved, seconds
from benchmarks.tpch.load import queries
from tests.support import proxy
from tests.support.copies import introspect, with_declared_keys

# `+ 0` keeps a condition from an index, and from the statistics.
PROBES = {
    "join": """SELECT count(*) FROM customer JOIN orders ON o_custkey = c_custkey
        WHERE c_custkey + 0 = {key} AND o_totalprice + 0 > 0""",
    "join, on a private value": """SELECT sum(o_totalprice) FROM customer JOIN orders ON o_custkey = c_custkey
        WHERE c_name = 'Customer#{key:09}' AND c_acctbal > -1000 AND o_comment LIKE '%e%'""",
    "two joins": """SELECT count(*) FROM customer JOIN orders ON o_custkey = c_custkey
        JOIN lineitem ON l_orderkey = o_orderkey WHERE c_custkey % 1000000 = {key}""",
    "join to a public table": """SELECT count(*) FROM orders JOIN part ON p_partkey + 0 = o_custkey + 0
        AND p_name LIKE '%e%e%' WHERE o_custkey = {key}""",
    "join that looks empty": """SELECT count(*) FROM orders JOIN part ON p_partkey + 0 = o_orderkey % 1000
        WHERE o_custkey = {key} AND p_size + 0 = p_size AND p_size + 1 = p_size + 1
        AND p_size + 2 = p_size + 2""",
    "left join to a total": """SELECT sum(n) FROM customer LEFT JOIN (SELECT o_custkey, count(*) n FROM orders
        GROUP BY 1) o ON o_custkey = c_custkey WHERE c_custkey + 0 = {key}""",
    "IN": """SELECT count(*) FROM orders WHERE o_comment LIKE '%e%'
        AND o_custkey IN (SELECT c_custkey FROM customer WHERE c_name LIKE '%{key:09}')""",
    "NOT EXISTS": """SELECT count(*) FROM customer WHERE c_custkey + 0 = {key} AND NOT EXISTS
        (SELECT FROM orders GROUP BY o_custkey HAVING count(*) > 99 AND o_custkey = c_custkey)""",
    "first match": """SELECT count(*) FROM (SELECT o_orderkey FROM orders WHERE o_custkey + 0 = {key}
        OR o_totalprice + 0 < 0 ORDER BY o_orderkey LIMIT 1) first""",
    "costly pattern": """SELECT count(*) FROM orders WHERE CASE WHEN o_custkey = {key} THEN
        regexp_replace(rpad('', 600, left(o_clerk, 1)), '(C*)*x|C', 'y', 'g') > '' END
        AND o_custkey = {key}""",
    "many groups": "SELECT o_orderdate, count(*) FROM orders WHERE o_custkey = {key} GROUP BY 1",
    "index": "SELECT count(*) FROM customer WHERE c_custkey = {key}",
    "indexes, to line items": """SELECT sum(l_quantity) FROM orders JOIN lineitem ON l_orderkey = o_orderkey
        WHERE o_custkey = {key}""",
}
_UNDEFENDED = f"""#!{sys.executable}
from contextlib import nullcontext
from dp4sql_proxy.cli.main import main
from dp4sql_proxy.engines.postgres import engine
from dp4sql_proxy.planner import hardening
from dp4sql_proxy.release import run

hardening.with_ballast = lambda select, policy: select
engine.remedies = lambda plan: {{}}
engine._BEGIN = engine._BEGIN.replace("enable_mergejoin = off", "enable_mergejoin = on")
run.paced = lambda *work: nullcontext()
main()
"""


def undefended(rig, url, policy):
    program = Path(rig.enter_context(tempfile.TemporaryDirectory())) / "dp4sql"
    program.write_text(_UNDEFENDED)
    program.chmod(0o700)
    with mock.patch.object(proxy, "DP4SQL", str(program)):
        return rig.enter_context(proxy.Proxy(url, policy))


def probes(rig, connections, budget):
    busiest = "SELECT o_custkey FROM orders GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1"
    (present,) = rig.direct(rig.url(1)).execute(busiest).fetchone()
    (absent,) = rig.direct(rig.url(1)).execute("SELECT max(c_custkey) + 1 FROM customer").fetchone()
    print(f"{'median ms with, without, and the difference':44}", *(f"{name:>26}" for name in connections))
    for title, sql in PROBES.items():
        cells = []
        for name, connection in connections.items():
            runs = {key: partial(seconds, connection, sql.format(key=key)) for key in (present, absent)}
            try:
                there, gone = interleaved(runs, 5, budget if name == "defended" else budget / 4).values()
            except psycopg.errors.FeatureNotSupported:
                cells.append(f"{'refused':>26}")
                continue
            cells.append(f"{1000 * there:8.1f} {1000 * gone:8.1f} {there / gone - 1:+8.1%}")
        print(f"{title:44}", *cells, flush=True)


def cost(connections):
    ratios = []
    for name, sql in queries().items():
        if name not in ("q03", "q10", "q18"):
            times = interleaved({kind: partial(seconds, c, sql) for kind, c in connections.items()}, 1, 1)
            ratios.append(times["defended"] / times["undefended"])
            print(f"{name}: the defence costs {ratios[-1]:.2f}×", flush=True)
    print(f"geometric mean: {geometric_mean(ratios):.2f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", help="TPC-H in PostgreSQL; by default scale 1, in a cluster of our own")
    parser.add_argument("--on", metavar="URL", help="serve from DuckDB or Trino, with the same data as --db")
    parser.add_argument("--seconds", type=float, default=8, help="for each probe")
    parser.add_argument("--cost", action="store_true", help="time TPC-H with and without the defence instead")
    arguments = parser.parse_args()
    with Rig({1: arguments.db} if arguments.db else {}, None) as rig:
        url, policy = rig.url(1), POLICY
        if arguments.on:
            url, policy = arguments.on, with_declared_keys(POLICY, introspect(url))
        defended = rig.enter_context(proxy.Proxy(url, policy))
        both = {"defended": rig.through(defended), "undefended": rig.through(undefended(rig, url, policy))}
        cost(both) if arguments.cost else probes(rig, both, arguments.seconds)
