from contextlib import closing
from datetime import date
from fractions import Fraction
from random import Random

import psycopg
import pytest

from dp4sql_proxy.inference.ranges import value_bounds, value_range
from tests.support.domains import CASES, ZONES, Shop, generate, random_source

PER_USER = "(SELECT user_id, {} AS x FROM orders GROUP BY 1) s JOIN users u ON u.id = s.user_id"


def days(text):
    return (date.fromisoformat(text) - date(1970, 1, 1)).days


RANGES = [
    # Declarations and constants
    ("age FROM users", 18, 90),
    ("id FROM users", None, None),
    ("3.5 FROM users", "3.5", "3.5"),
    ("NULL::int FROM users", 0, 0),
    ("active::int FROM users", 0, 1),
    ("length(segment) FROM users", 0, 8),
    # Arithmetic
    ("amount * (1 - discount) FROM orders", 0, 50000),
    ("delta * quantity FROM orders", -50, 70),
    ("delta * delta FROM orders", 0, 49),
    ("-delta FROM orders", -7, 5),
    ("abs(delta) FROM orders", 0, 7),
    ("amount / quantity FROM orders", 0, 50000),
    ("100 / nullif(delta, 0) FROM orders", -100, 100),
    ("1 / nullif(free, 0) FROM orders", None, None),
    ("age / 10 * 10 FROM users", 10, 90),
    ("id % 10 FROM users", -9, 9),
    ("age % 10 FROM users", 0, 9),
    ("round(discount * 15) FROM orders", 0, 2),
    ("floor(score * 100) FROM users", 0, 434),
    ("sqrt(quantity * 10 - 10 + 0.0 + 10) FROM orders WHERE quantity = 10", 10, 10),
    ("power(delta, 2) FROM orders", 0, 49),
    ("log(quantity) FROM orders", 0, 1),
    ("width_bucket(free, 0, 100, 5) FROM orders", 0, 6),
    ("width_bucket(age, 0, 100, 10) FROM users", 2, 10),
    # NULL is passed over
    ("coalesce(age, 0) FROM users", 0, 90),
    ("coalesce(quantity, 0) FROM orders", 1, 10),
    ("least(free, 100) FROM orders", None, 100),
    ("greatest(least(free, 100), 0) FROM orders", 0, 100),
    ("least(age, 200) FROM users", 18, 200),
    # Conditions
    ("age FROM users WHERE age > 30 AND age < 40", 31, 39),
    ("free FROM orders WHERE free BETWEEN -1 AND 2.5", -1, "2.5"),
    ("free FROM orders WHERE free > 0", 0, None),
    ("amount FROM orders WHERE amount < 24", 0, "23.99"),
    ("age FROM users WHERE NOT (age < 30 OR age > 40)", 30, 40),
    ("age FROM users WHERE (age = 20 AND active) OR (age = 25 AND city = 'c1')", 20, 25),
    ("age FROM users WHERE age = 20 OR active", 18, 90),
    ("id FROM users WHERE id IN (3, 9, 4)", 3, 9),
    ("age FROM users WHERE age NOT IN (20, 30)", 18, 90),
    ("age FROM users WHERE age < 30.5", 18, 30),
    ("free FROM orders WHERE abs(free) <= 3", -3, 3),
    ("free FROM orders WHERE free::int BETWEEN 1 AND 3", "0.5", "3.5"),
    ("free FROM orders WHERE free <= quantity AND free >= delta", -5, 10),
    ("quantity - delta FROM orders WHERE quantity > delta", 0, 15),
    ("age FROM users WHERE (age > 30) IS NOT TRUE", 18, 30),
    ("age FROM users WHERE age > 100", 0, 0),
    # CASE
    ("CASE WHEN id = 7 THEN 1e9 ELSE 0 END FROM users", 0, 10**9),
    ("CASE WHEN free > 5 THEN 5 WHEN free < 0 THEN 0 ELSE free END FROM orders", 0, 5),
    ("CASE WHEN age > 100 THEN 1000 ELSE 1 END FROM users", 1, 1),
    (
        "CASE WHEN quantity > discount * 100 THEN 0 ELSE quantity END FROM orders WHERE discount IS NULL",
        1,
        10,
    ),
    # Joins and unions
    ("u.id FROM users u JOIN orders o ON u.id = o.quantity", 1, 10),
    ("u.id FROM users u LEFT JOIN orders o ON u.id = o.quantity", None, None),
    ("o.delta FROM users u LEFT JOIN orders o ON u.id = o.user_id AND o.delta > 2", 3, 7),
    ("u.age FROM users u LEFT JOIN orders o ON u.id = o.user_id AND u.age > 50", 18, 90),
    ("coalesce(o.quantity, 0) FROM users u LEFT JOIN orders o ON u.id = o.user_id", 0, 10),
    ("id FROM users WHERE id IN (SELECT quantity FROM orders)", 1, 10),
    ("id FROM users u WHERE NOT EXISTS (SELECT FROM orders WHERE quantity = u.id)", None, None),
    ("x FROM (SELECT age x FROM users UNION ALL SELECT delta FROM orders) t", -5, 90),
    # Inner aggregates and windows
    ("x FROM " + PER_USER.format("count(*)"), 1, 4),
    ("x FROM " + PER_USER.format("count(discount)"), 0, 4),
    ("x FROM " + PER_USER.format("count(*) FILTER (WHERE delta > 0)"), 0, 4),
    ("x FROM " + PER_USER.format("sum(quantity)"), 1, 40),
    ("x FROM " + PER_USER.format("sum(delta)"), -20, 28),
    ("x FROM " + PER_USER.format("avg(delta)"), -5, 7),
    ("x FROM " + PER_USER.format("max(delta) FILTER (WHERE delta < 0)"), -5, -1),
    ("x FROM " + PER_USER.format("max(delta) - min(delta)"), 0, 12),
    ("n FROM (SELECT count(DISTINCT segment) n FROM users GROUP BY city) t", 0, 2),
    ("n FROM (SELECT count(DISTINCT plan) n FROM users GROUP BY city) t", 1, 3),
    ("delta - lag(delta) OVER (PARTITION BY user_id ORDER BY delta) FROM orders", 0, 12),
    ("delta - lag(delta) OVER (PARTITION BY user_id ORDER BY delta DESC) FROM orders", -12, 0),
    ("delta - lag(delta) OVER (PARTITION BY user_id ORDER BY id) FROM orders", -12, 12),
    ("delta - min(delta) OVER (PARTITION BY user_id) FROM orders", 0, 12),
    ("delta - min(delta) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM orders", -12, 12),
    ("n FROM (SELECT count(*) n FROM orders GROUP BY user_id) guests_share_null", 1, None),
    ("n FROM (SELECT count(DISTINCT quantity) n FROM orders GROUP BY delta) t", 1, 10),
    ("n FROM (SELECT count(*) n FROM orders WHERE delta > 100) t", 0, 0),
    ("(SELECT count(*) FROM orders WHERE user_id = u.id) FROM users u", 0, 4),
    ("row_number() OVER (PARTITION BY user_id ORDER BY id) FROM orders WHERE user_id IS NOT NULL", 1, 4),
    ("lag(quantity, 1, 0::int2) OVER (PARTITION BY user_id ORDER BY id) FROM orders", 0, 10),
    ("ntile(5) OVER (ORDER BY id) FROM orders", 1, 5),
    # Dates and times
    ("born FROM users", days("1950-01-01"), days("2009-12-31")),
    ("shipped FROM orders", days("2024-01-01") * 86400, days("2025-01-01") * 86400 - Fraction(1, 10**6)),
    (
        "born FROM users WHERE born < date '1960-01-31' + interval '1 year'",
        days("1950-01-01"),
        days("1961-01-31"),
    ),
    ("born FROM users WHERE extract(year FROM born) = 1980", days("1980-01-01"), days("1980-12-31")),
    ("extract(year FROM born) FROM users", 1950, 2009),
    ("extract(year FROM placed) FROM orders", 2023, 2025),
    ("extract(day FROM placed - interval '3 days') FROM orders", 1, 31),
    ("extract(hour FROM logged) FROM orders", 0, 23),
    ("date '2010-01-01' - born FROM users", 1, 21915),
    ("extract(epoch FROM make_interval(days => quantity)) FROM orders", 86400, 864000),
    ("joined AT TIME ZONE 'UTC+100' FROM users", None, None),
    ("extract(epoch FROM wait) / 3600 FROM orders", 0, 48),
    ("extract(day FROM placed - joined) FROM users u JOIN orders ON user_id = u.id", 0, 457),
    ("extract(year FROM age(timestamp '2020-06-01', born)) FROM users", 10, 70),
]


@pytest.fixture(scope="module")
def shop():
    with closing(Shop()) as opened:
        yield opened


def outside(shop, select, zone="UTC"):
    """The values that PostgreSQL gives, and that break the inferred bounds."""
    (column,) = select.columns
    bounds = value_bounds(column, select.relation, shop.policy)
    seconds = "extract(epoch FROM o0)" + (" / 86400" if column.type.name == "date" else "")
    value = "o0::float8" if column.type.is_float else "o0" if column.type.is_number else seconds
    values = [row[0] for row in shop.rows(f"SELECT DISTINCT {value} FROM ({shop.sql(select)}) t", zone)]

    def obeys(value):
        if value is None:
            return bounds.nullable
        return bounds.holds(Fraction(value)) and Fraction(value) % (bounds.step or Fraction(value) or 1) == 0

    return [value for value in values if not obeys(value)], bounds


@pytest.mark.parametrize(("sql", "low", "high"), RANGES, ids=[case[0] for case in RANGES])
def test_a_range_is_tight_and_holds(shop, sql, low, high):
    select = shop.select(f"SELECT {sql}")
    expected = tuple(None if end is None else Fraction(end) for end in (low, high))
    assert value_range(select.columns[0], select.relation, shop.policy) == expected
    assert outside(shop, select)[0] == []


@pytest.mark.parametrize(
    "value",
    [
        "timestamp '2023-01-01' + CASE WHEN active THEN interval '2 mons 2 days' ELSE '4 mons 2 days' END",
        "extract(epoch FROM CASE WHEN active THEN interval '1 year 1 day' ELSE interval '1 day' END)",
        "extract(epoch FROM interval '1 month 1 day' * 12)",
    ],
)
def test_months_put_a_value_on_no_grid(shop, value):
    assert outside(shop, shop.select(f"SELECT {value} FROM users"))[0] == []


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_stay_within_their_bounds(shop, seed):
    random, bounded = Random(seed), 0
    for _ in range(CASES // 2):
        sql = f"SELECT {generate(random, random.choice('nnnt'), 3)} {random_source(random)}"
        zone = random.choice(ZONES)
        try:
            shop.rows(f"SELECT count(x) FROM ({sql}) t (x)", zone)
        except psycopg.DataError:  # an overflow, for which PostgreSQL itself has no value
            continue
        values, bounds = outside(shop, shop.select(sql, zone), zone)
        assert values == [], (sql, zone, bounds)
        bounded += bounds.is_finite
    assert bounded > CASES // 6


@pytest.mark.parametrize(
    "layer",
    ["CASE WHEN {} > 5 THEN 1 ELSE 0 END", "({} * 1.0000001e-90)", "nullif({}, 3)", "power({}, 16)"],
)
def test_deep_nesting_is_analysed_without_blowing_up(shop, layer):
    sql = "amount"
    for _ in range(30):
        sql = layer.format(sql)
    select = shop.select(f"SELECT {sql} FROM orders")
    assert value_range(select.columns[0], select.relation, shop.policy)[0] == 0
