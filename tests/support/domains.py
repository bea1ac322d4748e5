"""A small shop with rows at the ends of their declared ranges, for the tests of ranges and group sets."""

import os
from dataclasses import replace

from dp4sql_proxy.algebra.lowering import lower
from dp4sql_proxy.algebra.printing import print_select
from dp4sql_proxy.inference.rules import is_public
from dp4sql_proxy.planner.groups import public_groups, why_no_groups
from dp4sql_proxy.planner.hardening import harden
from dp4sql_proxy.planner.pushdown import push_down
from dp4sql_proxy.policy.types import quote_text
from tests.support.harness import Harness
from tests.support.postgres import create_database

# DP4SQL_TEST_DOMAIN_CASES=5000 gives the property tests a long run.
CASES = int(os.environ.get("DP4SQL_TEST_DOMAIN_CASES", "120"))
# With daylight saving of an hour and of half an hour, changes at midnight, and odd offsets.
ZONES = [
    "UTC",
    "America/New_York",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",
    "Pacific/Chatham",
    "America/Santiago",
    "Pacific/Kiritimati",
]

SCRIPT = """
CREATE TYPE tier AS ENUM ('free', 'plus', 'pro');
CREATE TABLE region (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE country (id int PRIMARY KEY, name text NOT NULL, region_id int NOT NULL REFERENCES region);
CREATE TABLE product (id int PRIMARY KEY, name text NOT NULL, brand text NOT NULL, size int NOT NULL);
CREATE TABLE stock (product_id int REFERENCES product, country_id int REFERENCES country,
                    PRIMARY KEY (product_id, country_id));
CREATE TABLE campaign (id int PRIMARY KEY);
CREATE TABLE team (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE staff (id int PRIMARY KEY, office text NOT NULL, salary int NOT NULL);
CREATE TABLE users (
    id int PRIMARY KEY, age int, plan tier NOT NULL, active bool NOT NULL, segment varchar(8), city text,
    code char(4) NOT NULL, country_id int NOT NULL REFERENCES country, campaign_id int REFERENCES campaign,
    team_id int REFERENCES team, born date NOT NULL, joined timestamptz NOT NULL, score float8, weight real);
CREATE TABLE orders (
    id int PRIMARY KEY, user_id int REFERENCES users, product_id int NOT NULL, country_id int NOT NULL,
    staff_id int REFERENCES staff, quantity smallint NOT NULL, amount numeric(8,2) NOT NULL,
    discount numeric(3,2), delta int NOT NULL, free numeric, placed timestamptz NOT NULL,
    shipped timestamp, logged timestamptz NOT NULL, wait interval,
    FOREIGN KEY (product_id, country_id) REFERENCES stock);

INSERT INTO region VALUES (1, 'north'), (2, 'south');
INSERT INTO country VALUES (1, 'Norway', 1), (2, 'Canada', 1), (3, 'Chile', 2), (4, 'Peru', 2);
INSERT INTO product SELECT i, 'p' || i, 'b' || i % 2, i * 10 FROM generate_series(1, 4) i;
INSERT INTO stock VALUES (1, 1), (1, 2), (2, 2), (3, 3), (4, 3);
INSERT INTO campaign VALUES (70), (71);
INSERT INTO team VALUES (1, 'red'), (2, 'blue');
INSERT INTO staff VALUES (1, 'east', 10), (2, 'west', 20), (3, 'west', 30);

SELECT setseed(0.5);
CREATE FUNCTION pg_temp.share() RETURNS float8 LANGUAGE sql
    RETURN CASE WHEN random() < 0.4 THEN round(random()) ELSE random() END;
CREATE FUNCTION pg_temp.maybe(x anyelement) RETURNS anyelement LANGUAGE sql
    AS 'SELECT CASE WHEN random() < 0.85 THEN x END';
INSERT INTO users SELECT i,
    pg_temp.maybe(18 + round(pg_temp.share() * 72)), (enum_range(NULL::tier))[1 + i % 3],
    i % 2 = 0, pg_temp.maybe((ARRAY['retail', 'trade'])[1 + i / 7 % 2]), pg_temp.maybe('c' || i % 9),
    i % 5 || 'x', 1 + i % 4, pg_temp.maybe(70 + i % 2), pg_temp.maybe(1 + i % 2),
    date '1950-01-01' + round(pg_temp.share() * 21914)::int,
    timestamptz '2023-10-01 00:00+00' + pg_temp.share() * interval '7948799 seconds',
    pg_temp.maybe(pg_temp.share() * 4.35), pg_temp.maybe(pg_temp.share() * 0.7)
FROM generate_series(1, 400) i;
INSERT INTO orders SELECT i, CASE WHEN i > 40 THEN 1 + i % 350 END,
    (ARRAY[1, 1, 2, 3, 4])[1 + i % 5], (ARRAY[1, 2, 2, 3, 3])[1 + i % 5], pg_temp.maybe(1 + i % 3),
    1 + round(pg_temp.share() * 9), pg_temp.share() * 50000, pg_temp.maybe(pg_temp.share() / 10),
    round(pg_temp.share() * 12) - 5, pg_temp.maybe((random() - 0.5) * 1000),
    timestamptz '2024-01-01 00:00+00' + pg_temp.share() * interval '31622399 seconds',
    pg_temp.maybe(timestamp '2024-01-01' + pg_temp.share() * interval '31622399 seconds'),
    timestamptz '2020-01-01 00:00+00' + random() * interval '2000 days',
    pg_temp.maybe(pg_temp.share() * interval '48 hours')
FROM generate_series(1, 1400) i;
"""

POLICY = """
version: 1
tables:
  region: {columns: {id: {}, name: {}}}
  country: {columns: {id: {}, name: {}, region_id: {}}}
  product: {columns: {id: {}, name: {}, brand: {}, size: {}}}
  stock: {columns: {product_id: {}, country_id: {}}}
  team: {columns: {name: {}}}
  staff: {columns: {id: {}, office: {}, salary: {}}}
  users:
    columns:
      id: {}
      age: {range: [18, 90]}
      plan: {}
      active: {}
      segment: {values: [retail, trade]}
      city: {}
      code: {}
      country_id: {}
      campaign_id: {}
      team_id: {}
      born: {range: [1950-01-01, 2009-12-31]}
      joined: {range: [2023-10-01, 2023-12-31 23:59:59]}
      score: {range: [0, 4.35]}
      weight: {range: [0, 0.7]}
  orders:
    columns:
      id: {}
      user_id: {}
      product_id: {}
      country_id: {}
      staff_id: {}
      quantity: {range: [1, 10]}
      amount: {range: [0, 50000]}
      discount: {range: [0, 0.1]}
      delta: {range: [-5, 7]}
      free: {}
      placed: {range: [2024-01-01, 2024-12-31 23:59:59]}
      shipped: {range: [2024-01-01, 2024-12-31]}
      logged: {}
      wait: {range: [0, 2 days]}
    max_frequency: {user_id: 4}
public: [region, country, product, stock, team]
protect:
  customers:
    entity: users
    budget: {epsilon: 1000000}
    labels: {users: DEL, orders: DEL}
  pay:
    entity: staff
    budget: {epsilon: 1000000}
    labels: {staff: {REP: [salary]}, orders: PUB}
"""


class Shop:
    def __init__(self):
        self.database = create_database(SCRIPT)
        self.harness = Harness(self.database, POLICY)
        self.policy = self.harness.policy
        self.connection = self.database.connect(prepare_threshold=None)  # preparing would fix the zone
        self.connection.execute("SET jit = off")

    def select(self, sql, zone="UTC"):
        """The IR, whose columns serve as the values or the keys under test."""
        select = lower(self.harness.query(sql, time_zone=zone), self.policy)
        return replace(select, relation=push_down(select.relation, self.policy))

    def rows(self, sql, zone="UTC"):
        self.connection.execute(f"SET TIME ZONE {quote_text(zone)}")
        return self.connection.execute(sql).fetchall()

    def run(self, select, zone="UTC"):
        """As text, so that equal values of different spelling or offset stay apart."""
        columns = ", ".join(f"o{i}::text" for i in range(len(select.columns)))
        return self.rows(f"SELECT {columns} FROM ({self.sql(select)}) t", zone)

    def sql(self, select):
        return print_select(harden(select)).sql

    def group_set(self, select):
        return public_groups(select.relation, select.columns, self.policy, self.is_public)

    def hint(self, select):
        return why_no_groups(select.relation, select.columns, self.policy, self.is_public)

    def is_public(self, relation, columns):
        return is_public(relation, columns, self.policy)

    def close(self):
        self.connection.close()
        self.harness.close()


# Random expressions over `users u` and `orders o`.

SOURCES = [
    "users u JOIN orders o ON o.user_id = u.id",
    "users u LEFT JOIN orders o ON o.user_id = u.id AND {0}",
    "orders o LEFT JOIN users u ON o.user_id = u.id AND {0}",
    "users u FULL JOIN (SELECT * FROM orders WHERE delta > 0) o ON o.user_id = u.id",
    "orders o JOIN users u ON o.user_id = u.id JOIN country c ON c.id = u.country_id AND (c.id < 3 OR {0})",
    "users u JOIN orders o ON u.age = o.quantity * 9 AND u.country_id = o.product_id AND u.id < 60",
    "users u JOIN (SELECT * FROM orders WHERE delta < 0 UNION ALL SELECT * FROM orders WHERE quantity = 3) o"
    " ON o.user_id = u.id",
    "users u LEFT JOIN (SELECT user_id, count(discount) quantity, sum(delta) delta, max(discount) discount,"
    " min(amount) amount, avg(free) free, min(placed) placed, max(placed) logged, min(product_id) product_id,"
    " max(shipped) FILTER (WHERE delta > 0) shipped FROM orders GROUP BY 1) o ON o.user_id = u.id",
    "users u JOIN (SELECT user_id, rank() OVER w quantity, lag(delta) OVER w delta, discount, amount, free,"
    " placed, lead(placed) OVER w logged, min(shipped) OVER w shipped, first_value(product_id) OVER w"
    " product_id FROM orders WINDOW w AS (PARTITION BY user_id ORDER BY placed, id)) o ON o.user_id = u.id",
]
_NUMBERS = ["u.age", "o.quantity::int", "o.delta", "o.discount", "o.amount", "u.score", "u.weight", "o.free"]
_CONSTANTS = ["0", "1", "2", "-3", "7", "10", "30", "0.05", "2.5", "100"]
_MOMENTS = ["o.placed", "o.shipped", "u.joined", "u.born", "o.logged"]
_LIMITS = [
    "'2024-03-10'",
    "'2023-11-05 01:30'",
    "'2024-10-06 02:15'",
    "'2024-06-30 23:59:59'",
    "'2000-02-29'",
]
_OF_NUMBERS = [
    *("({n} + {n})", "({n} - {n})", "({n} * {n})", "({n} / nullif({n}, 0))", "(- ({n}))", "abs({n})"),
    *("({n}::bigint % 7)", "({n}::bigint / 4)", "floor({n})", "ceil({n} / 3)", "round({n}::numeric, 1)"),
    *("round({n})", "trunc({n})", "sign({n})", "{n}::bigint", "{n}::float8", "{n}::numeric", "{n}::real"),
    *("coalesce({n}, {n})", "least({n}, {n})", "greatest({n}, {n})", "nullif({n}, {k})", "sqrt(abs({n}))"),
    *("ln(1 + abs({n}))", "power({n}, 2)", "width_bucket({n}::numeric, -2, 40, 6)", "({c})::int"),
    *("CASE WHEN {c} THEN {n} END", "CASE WHEN {c} THEN {n} WHEN {c} THEN {n} ELSE {n} END"),
    *("extract({field} FROM {t})", "date_part('{field}', {t})", "({t}::date - {t}::date)"),
    *("extract(day FROM {t}::timestamp - {t}::timestamp)", "floor(extract(epoch FROM {t}) / 604800)"),
    *("extract(year FROM age({t}, {t}))", "extract(month FROM age({t}, {t}))"),
]
_OF_MOMENTS = [
    *("date_trunc('{unit}', {t})", "{t}::date", "{t}::timestamp", "{t}::timestamptz", "coalesce({t}, {t})"),
    *("({t} + interval '1 month')", "({t} - interval '3 days 05:10')", "({t} AT TIME ZONE 'Asia/Kolkata')"),
]
_CONDITIONS = [
    *("{n} {op} {k}", "{n} {op} {k}", "{n} {op} {n}", "{n} IN ({k}, {k}, {k})", "{n} BETWEEN {k} AND 30"),
    *("{n} IS NULL", "NOT ({c})", "({c} OR {c})", "({c} AND {c})", "({c}) IS NOT TRUE", "{t} {op} {limit}"),
    *("{t} {op} {t}", "{t} {op} timestamptz {limit}", "u.active", "u.segment = 'trade'", "u.plan <> 'pro'"),
]
_KEYS = [
    *("{n}", "floor({n})", "{n}::bigint / 10 * 10", "{t}::date", "date_trunc('{unit}', {t})", "({c})"),
    *("to_char({t}, '{format}')", "u.plan", "u.segment", "coalesce(u.segment, 'none')", "o.product_id"),
    *("CASE WHEN {c} THEN 'a' WHEN {c} THEN u.segment END", "u.country_id", "extract({field} FROM {t})"),
    *(
        "ceil({n})::text",
        "round({n}::numeric, 1) || '/' || u.plan",
        "extract(hour FROM {t}::timestamp)",
        "{t}::date - 7",
    ),
]
_WORDS = {
    "k": _CONSTANTS,
    "limit": _LIMITS,
    "op": ["<", "<=", "=", "<>", ">=", ">"],
    "unit": ["day", "week", "month", "quarter", "year"],
    "field": ["year", "quarter", "month", "week", "day", "dow", "doy", "isoyear"],
    "format": ["YYYY-MM", "Dy", "FMMonth", "IYYY-IW", "HH24", 'YYYY"Q"Q', "DD Mon"],
}


def generate(random, kind, depth=2):
    """Random SQL for a number `n`, a moment `t`, a condition `c` or a grouping `key`."""

    class Holes(dict):
        def __missing__(self, hole):
            return random.choice(_WORDS[hole]) if hole in _WORDS else generate(random, hole, depth - 1)

    is_leaf = depth <= 0 or random.random() < 0.25
    choices = {
        "n": _NUMBERS + ["({k})"] * 2 if is_leaf else _OF_NUMBERS,
        "t": _MOMENTS if is_leaf else _OF_MOMENTS,
        "c": _CONDITIONS[:6] if depth <= 0 else _CONDITIONS,
        "key": _KEYS,
    }
    return random.choice(choices[kind]).format_map(Holes())


def random_source(random):
    source = random.choice(SOURCES).format(generate(random, "c", 1))
    conditions = [generate(random, "c") for _ in range(random.randrange(3))]
    return f"FROM {source} WHERE {' AND '.join(conditions) or 'true'}"
