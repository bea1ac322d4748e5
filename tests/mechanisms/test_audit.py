"""A statistical audit through the wire: how well can an analyst tell two neighbouring databases apart?

DP4SQL_AUDIT_RUNS sets the answers drawn on each side. A hundred catch a gross fault, and thousands a
finer one. `pytest -s` shows each lower bound on ε.
"""

import math
import os
import sys

import numpy as np

from tests.support import proxy
from tests.support.postgres import create_database

RUNS = int(os.environ.get("DP4SQL_AUDIT_RUNS", "80"))
EPSILON = 1
FALSE_ALARM = 1e-4  # of each bound on a probability

SCRIPT = """
CREATE TABLE users (id int PRIMARY KEY);
CREATE TABLE orders (user_id int NOT NULL REFERENCES users ON DELETE CASCADE, amount int NOT NULL, shop int);
INSERT INTO users SELECT generate_series(1, 300);
INSERT INTO orders SELECT 1 + i % 300, 40 + i % 20, i % 2 FROM generate_series(1, 600) i;
"""
# The worst entity that the policy allows, and far heavier than any other.
TARGET = "INSERT INTO users VALUES (0); INSERT INTO orders SELECT 0, 100, i FROM generate_series(1, 500) i"
POLICY = """
version: 1
tables:
  users: {columns: {id: {}}}
  orders:
    columns: {user_id: {}, amount: {range: [0, 100]}, shop: {}}
    max_frequency: {user_id: 500}
protect:
  people: {entity: users, budget: {epsilon: 1.0e+9, delta: 0.5}, labels: {users: DEL, orders: DEL}}
"""
INFERRED = ("inferred", "SELECT count(*) FROM orders")
CAPPED = ("auto", "SELECT sum(amount) FROM orders")
OTHERS = [
    ("auto", "SELECT avg(amount) FROM orders"),
    ("auto", "SELECT count(DISTINCT shop) FROM orders"),
    ("auto", "SELECT percentile_cont(0.75) WITHIN GROUP (ORDER BY amount) FROM orders"),
    ("auto", "SELECT sum(n) FROM (SELECT count(*) n FROM orders GROUP BY shop ORDER BY n LIMIT 1000) t"),
]
# The proxy, with a twentieth of the noise that it needs on counts and with caps that cut nothing.
BROKEN = f"""#!{sys.executable}
from dataclasses import replace
from fractions import Fraction
from dp4sql_proxy.cli.main import main
from dp4sql_proxy.mechanisms import ladder, noise

perturb = noise.perturb
noise.perturb = lambda d: perturb(replace(d, scale=d.scale / 20) if d.name == "count(*)" else d)
ladder.weight = lambda norm, cap: Fraction(1)
main()
"""


def audit(queries):
    """For each query, an ε that the proxy's answers exceed, with high confidence."""
    database = create_database(SCRIPT)
    with proxy.Proxy(database.url, POLICY) as server, server.connect() as connection:
        connection.execute(f"SET dp4sql.epsilon = {EPSILON}; SET dp4sql.replay = off")

        def answers(route, sql):
            connection.execute(f"SET dp4sql.route = {route}")
            return np.array([float(connection.execute(sql).fetchone()[0] or 0) for _ in range(RUNS)])

        without = [answers(*query) for query in queries]
        database.execute(TARGET)
        bounds = [
            least_epsilon(before, answers(*query)) for before, query in zip(without, queries, strict=True)
        ]
    print(*(f"\nε ≥ {bound:.2f}: {sql}" for bound, (_, sql) in zip(bounds, queries, strict=True)))
    return bounds


def least_epsilon(a, b):
    """Picks the most telling event, `answer > t` or its opposite, on some runs, and tests it on the rest."""
    pilot = len(a) // 5

    def bound(runs, threshold, above, swapped, alarm):
        hits = [np.mean((side[runs] > threshold) == above) for side in ((b, a) if swapped else (a, b))]
        count = len(a[runs])
        return math.log(max(1 - at_most(1 - hits[0], count, alarm), 1e-9) / at_most(hits[1], count, alarm))

    pooled = np.sort(np.append(a[:pilot], b[:pilot]))
    thresholds = ((pooled[:-1] + pooled[1:]) / 2)[:: max(pilot // 50, 1)]
    events = [(t, above, swapped) for t in thresholds for above in (True, False) for swapped in (True, False)]
    best = max(events, key=lambda event: bound(slice(pilot), *event, 0.05))
    return max(bound(slice(pilot, None), *best, FALSE_ALARM), 0)


def at_most(share, runs, alarm):
    """Chernoff's upper bound on the probability of an event that this share of the runs showed."""
    low, high = share, 1.0
    for _ in range(30):
        p = min((low + high) / 2, 1 - 1e-12)
        divergence = sum(x * math.log(x / y) for x, y in ((share, p), (1 - share, 1 - p)) if x > 0)
        low, high = (p, high) if runs * divergence < -math.log(alarm) else (low, p)
    return high


def test_the_audit_finds_no_epsilon_above_the_one_charged():
    long_run = "DP4SQL_AUDIT_RUNS" in os.environ
    assert max(audit([INFERRED, CAPPED, *(OTHERS if long_run else [])])) <= EPSILON


def test_the_audit_catches_mechanisms_broken_on_purpose(tmp_path, monkeypatch):
    (script := tmp_path / "dp4sql").write_text(BROKEN)
    script.chmod(0o700)
    monkeypatch.setattr(proxy, "DP4SQL", str(script))
    assert min(audit([INFERRED, CAPPED])) > EPSILON
