"""A small shop, under policies that take every route."""

from tests.support.harness import Harness
from tests.support.postgres import create_database

SCRIPT = """
SELECT setseed(0.25);
CREATE TABLE users (id int PRIMARY KEY, age int NOT NULL, city text, tier text NOT NULL);
CREATE TABLE orders (
    id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, amount numeric(10, 2), weight float8 NOT NULL,
    items int NOT NULL, product int, status text NOT NULL, paid bool, day date NOT NULL,
    placed_at timestamptz NOT NULL, took interval
);
INSERT INTO users
SELECT i, 18 + (random() * 60)::int, (ARRAY['Oslo', 'Lima', 'Pune', NULL])[1 + i % 4],
       (ARRAY['a', 'b'])[1 + i % 2]
FROM generate_series(1, 60) i;
INSERT INTO orders
SELECT row_number() OVER (), u, CASE WHEN random() < 0.9 THEN random() * 600 - 100 END, random() * 3,
       1 + (random() * 8)::int, nullif((random() * 30)::int, 0),
       (ARRAY['new', 'sent', 'lost'])[1 + (u + k) % 3],
       CASE WHEN random() < 0.9 THEN random() < 0.6 END, date '2024-01-01' + (random() * 300)::int,
       timestamptz '2024-01-01 00:00+00' + random() * interval '300 days', random() * interval '50 hours'
FROM generate_series(1, 60) u, generate_series(1, 1 + u % 9) k;
"""

_POLICY = """
version: 1
tables:
  users:
    columns: {id: {}, age: {%(age)s}, city: {}, tier: {values: [a, b]}}
  orders:
    columns:
      id: {}
      user_id: {}
      amount: {%(amount)s}
      weight: {%(weight)s}
      items: {%(items)s}
      product: {}
      status: {values: [new, sent, lost]}
      paid: {}
      day: {%(day)s}
      placed_at: {%(placed_at)s}
      took: {%(took)s}
    %(frequency)s
protect:
  customers:
    entity: users
    budget: {epsilon: 1.0e+18, delta: 0.5}
    labels: %(labels)s
queries: {max_epsilon: 1.0e+12, max_delta: 1.0e-6}
"""
_BOUNDS = {
    "age": "range: [0, 120]",
    "amount": "range: [-100, 1000]",
    "weight": "range: [0, 5]",
    "items": "range: [1, 10]",
    "day": "range: [2020-01-01, 2025-12-31]",
    "placed_at": "range: [2020-01-01 00:00+00, 2026-01-01 00:00+00]",
    "took": "range: [0 hours, 72 hours]",
    "frequency": "max_frequency: {user_id: 12}",
}
DELETED = "{users: DEL, orders: DEL}"
REPLACED = (
    "{users: {REP: [age, city, tier]},"
    " orders: {REP: [amount, weight, items, product, status, paid, day, placed_at, took]}}"
)


def policy(labels=DELETED, bounded=True):
    return _POLICY % {**(_BOUNDS if bounded else dict.fromkeys(_BOUNDS, "")), "labels": labels}


def shop(labels=DELETED, bounded=True, changes=""):
    """`changes` is SQL to run on the data first."""
    return Harness(create_database(SCRIPT + changes), policy(labels, bounded))
