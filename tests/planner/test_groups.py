from contextlib import closing
from random import Random

import psycopg
import pytest

from dp4sql_proxy.algebra.build import as_columns, predicate
from dp4sql_proxy.algebra.ir import Column, Given, Join, Limit, Scan, Select
from dp4sql_proxy.algebra.walk import nodes
from dp4sql_proxy.planner.groups import MAX_GROUPS, assembly
from dp4sql_proxy.planner.hardening import harden
from dp4sql_proxy.policy.types import INT4
from tests.support.domains import CASES, ZONES, Shop, generate, random_source

BOTH = "users u JOIN orders o ON o.user_id = u.id"
FIRSTS = "SELECT user_id, min(placed)::date first FROM orders GROUP BY 1"
WAITS = (
    "SELECT DISTINCT user_id, CASE WHEN delta > 0 THEN interval '36 hours' ELSE '1 hour' END w FROM orders"
)
WORLD = "users u JOIN country c ON c.id = u.country_id JOIN region r ON r.id = c.region_id"

# Each set is given by its size, or by its rows: keys joined by "/", and "-" for NULL.
SETS = [
    # Declarations and types
    ("segment FROM users", "retail trade -"),
    ("plan FROM users", "free plus pro"),
    ("active FROM users", "false true"),
    ("age FROM users", 74),
    ("discount FROM orders", 12),
    ("born FROM users", 21915),
    ("plan, active FROM users", 6),
    ("1, 'x'::text FROM users", "1/x"),
    # The query's own conditions
    ("segment FROM users WHERE segment <> 'trade'", "retail"),
    ("segment FROM users WHERE segment IN ('trade', 'undeclared')", "trade"),
    ("age FROM users WHERE age IN (20, 30, 95)", "20 30"),
    ("age FROM users WHERE age > 80 AND age % 5 = 0", "85 90"),
    ("age FROM users WHERE age > 100", ""),
    ("city FROM users WHERE city IN ('c1', 'c2')", "c1 c2"),
    ("city FROM users WHERE city = 'c1' OR city IS NULL", "c1 -"),
    ("code FROM users WHERE code IN ('1x', '2x')", "1x 2x"),
    ("substring(code FROM 1 FOR 1) FROM users WHERE substring(code FROM 1 FOR 1) IN ('1', '3')", "1 3"),
    ("upper(city) FROM users WHERE city IN ('c1', 'C1')", "C1"),
    ("id FROM users WHERE id IN (2, 2.5, 10000000000)", "2"),
    ("id FROM users WHERE id BETWEEN 3 AND 5", "3 4 5"),
    ("plan, active FROM users WHERE (plan = 'pro' AND city = 'c1') OR (active AND id > 3)", 4),
    ("quantity, delta FROM orders WHERE quantity = delta", 7),
    ("quantity, delta FROM orders WHERE quantity < delta", 21),
    # Expressions
    ("age / 10 * 10 FROM users", "10 20 30 40 50 60 70 80 90 -"),
    ("age / 50, age >= 50 FROM users", "0/false 1/true -/-"),
    ("floor(amount / 20000) * 20000 FROM orders", "0 20000 40000"),
    ("round(score::numeric, 1) FROM users WHERE score < 0.3", "0 0.1 0.2 0.3"),
    ("width_bucket(free, 0, 100, 2) FROM orders", "0 1 2 3 -"),
    ("id % 2 FROM users WHERE id > 0", "0 1"),
    ("free > 0 FROM orders", "false true -"),
    ("city IS NULL FROM users", "false true"),
    ("CASE WHEN free > 0 THEN 'up' ELSE 'down' END FROM orders", "up down"),
    ("CASE WHEN amount < 10 THEN 'low' WHEN amount >= 10 THEN 'high' END FROM orders", "low high"),
    ("CASE WHEN city IN ('c1', 'c2') THEN city ELSE 'other' END FROM users", "c1 c2 other"),
    ("CASE WHEN id > 5 THEN segment END FROM users", "retail trade -"),
    ("coalesce(segment, 'none') FROM users", "retail trade none"),
    ("least(greatest(id, 1), 3) FROM users", "1 2 3"),
    (
        "round(discount, 1) || '/' || plan FROM users u, orders WHERE discount < 0.03 AND plan = 'pro'",
        "0.0/pro",
    ),
    ("plan || '-' || segment FROM users", 7),
    ("substring(plan::text FROM 'p.*') FROM users", "plus pro -"),
    ("substr('ab', 1, delta) FROM orders WHERE delta <> 0", "a ab -"),
    # Public tables
    ("country_id FROM users", "1 2 3 4"),
    ("product_id, country_id FROM orders", "1/1 1/2 2/2 3/3 4/3"),
    ("staff_id FROM orders", "1 2 3 -"),
    ("s.office FROM orders o JOIN staff s ON s.id = o.staff_id", "east west"),
    ("s.office FROM orders o JOIN staff s ON s.id = o.staff_id WHERE s.salary < 15", "east west"),
    (f"r.name, c.name FROM {WORLD}", "north/Norway north/Canada south/Chile south/Peru"),
    (f"c.name FROM {WORLD} WHERE r.name = 'south'", "Chile Peru"),
    (f"u.country_id FROM {WORLD} WHERE r.name = 'south'", "3 4"),
    (f"c.name, u.active FROM {WORLD} WHERE c.name LIKE 'C%'", 4),
    (f"c.name FROM {WORLD} WHERE (r.name = 'south' AND u.age > 50) OR c.id = 1", "Norway Chile Peru"),
    ("p.brand FROM orders o JOIN product p ON p.id = o.product_id WHERE p.size < 15", "b1"),
    ("u.city FROM users u JOIN country c ON c.name = u.city", 4),
    ("country_id FROM users WHERE country_id IN (SELECT id FROM country ORDER BY name LIMIT 2)", "2 3"),
    (
        "p.name, c.name FROM product p, country c, stock s, orders o"
        " WHERE p.id = o.product_id AND c.id = o.country_id AND (s.product_id, s.country_id) = (p.id, c.id)",
        "p1/Norway p1/Canada p2/Canada p3/Chile p4/Chile",
    ),
    (
        f"a.name, b.name FROM {BOTH} JOIN country a ON a.id = u.country_id"
        " JOIN country b ON b.id = o.country_id"
        " WHERE (a.name, b.name) IN (('Chile', 'Canada'), ('Canada', 'Chile'))",
        "Chile/Canada Canada/Chile",
    ),
    # Outer joins, unions and inner aggregates
    ("s.office FROM orders o LEFT JOIN staff s ON s.id = o.staff_id", "east west -"),
    ("c.name FROM users u LEFT JOIN country c ON c.id = u.country_id", "Norway Canada Chile Peru"),
    ("c.name FROM users u LEFT JOIN country c ON c.id = u.country_id AND c.id < 2", "Norway -"),
    ("c.name FROM country c LEFT JOIN users u ON c.id = u.country_id AND c.id < 2", 4),
    ("coalesce(s.office, c.name) FROM orders, staff s, country c WHERE s.id = staff_id", "east west"),
    ("10 / coalesce(o.quantity, 0) FROM users u LEFT JOIN orders o ON o.user_id = u.id", "10 5 3 2 1 -"),
    ("10 / k FROM (SELECT 0 k FROM users UNION ALL SELECT 5 FROM orders) t", "2 -"),
    ("u.active, u.plan FROM orders o LEFT JOIN users u ON o.user_id = u.id", 7),
    ("u.active, o.delta > 0 FROM users u FULL JOIN orders o ON o.user_id = u.id", 8),
    ("EXISTS (SELECT FROM orders WHERE user_id = u.id) FROM users u", "false true"),
    ("* FROM (SELECT 'a', active FROM users UNION ALL SELECT 'b', NULL FROM orders) t", "a/true a/false b/-"),
    ("n FROM (SELECT count(o.id) n FROM users u LEFT JOIN orders o ON user_id = u.id GROUP BY u.id) t", 5),
    ("top FROM (SELECT max(plan) top FROM users GROUP BY city) t", "free plus pro"),
    ("segment FROM (SELECT DISTINCT segment, city FROM users) t", "retail trade -"),
    ("d::text FROM (SELECT DISTINCT round(discount, 1) d, user_id FROM orders) t", "0 0.1 -"),
    ("m::text FROM (SELECT min(round(discount, 1)) m FROM orders GROUP BY user_id) t", "0 0.1 -"),
    ("(max(round(discount, 1)) OVER (PARTITION BY user_id))::text FROM orders", "0 0.1 -"),
    ("m::text FROM (SELECT max(discount) m FROM orders GROUP BY user_id) t WHERE m > 0.08", "0.09 0.10"),
    (f"w::text FROM ({WAITS}) t", 2),
    (f"extract(hour FROM w) FROM ({WAITS}) t", "1 12"),
    (
        "floor(extract(day FROM w) / 200)"
        " FROM (SELECT DISTINCT user_id, placed - '2024-01-01' w FROM orders) t",
        "0 1",
    ),
    ("lag(plan) OVER (PARTITION BY city ORDER BY id) FROM users", "free plus pro -"),
    # Dates and times
    ("extract(year FROM born) FROM users", 60),
    ("date_trunc('decade', born) FROM users", 6),
    ("to_char(born, 'YYYY-MM') FROM users WHERE born >= '2009-11-15'", "2009-11 2009-12"),
    ("date_trunc('month', born) FROM users WHERE born < date '1950-01-01' + interval '1 year'", 12),
    ("shipped::date FROM orders", 367),
    ("date_trunc('month', placed) FROM orders", 12),
    ("date_trunc('hour', placed) FROM orders", 8784),
    ("extract(year FROM joined), extract(month FROM joined) FROM users", "2023/10 2023/11 2023/12"),
    ("extract(dow FROM logged), to_char(logged, 'Dy') FROM orders", 8),  # and NULL, for infinity
    ("extract(dow FROM placed), extract(hour FROM placed) FROM orders", 168),
    ("to_char(logged, 'MM-DD') FROM orders", 367),
    ("logged::date FROM orders WHERE logged >= '2022-01-01' AND logged < '2022-02-01'", 31),
    ("logged::date FROM orders WHERE logged::date BETWEEN '2022-01-01' AND '2022-01-03'", 3),
    ("date_trunc('month', logged) FROM orders WHERE extract(year FROM logged) = 2022", 12),
    ("logged::date FROM orders WHERE logged BETWEEN now() - interval '30 days' AND now()", 31),
    ("placed::date FROM orders WHERE extract(dow FROM placed) = 0", 52),
    ("(joined AT TIME ZONE 'Asia/Tokyo')::date FROM users", 93),
    ("date_bin('10 days', placed, '2024-01-01') FROM orders", 37),
    (
        "date_trunc('day', logged) FROM orders WHERE logged >= to_timestamp('2022-01-01 00:00:00.000000',"
        " 'YYYY-MM-DD HH24:MI:SS.US') AND logged < to_date('2022-01-08', 'YYYY-MM-DD')",
        7,
    ),
    (
        "floor(extract(epoch FROM logged) / 300) * 300 FROM orders"
        " WHERE logged BETWEEN '2022-01-01T10:02:00Z' AND '2022-01-01T11:02:00Z'",
        13,
    ),
    (
        "date_trunc('month', first) FROM"
        " (SELECT min(logged) first FROM orders"
        " WHERE logged >= date '2022-01-01' AND logged < date '2022-04-01'"
        " GROUP BY user_id) t",
        3,
    ),
    (
        "date_trunc('month', first),"
        " extract(month FROM age(date_trunc('month', placed), date_trunc('month', first)))"
        " FROM orders JOIN (SELECT user_id, min(placed) first FROM orders GROUP BY 1) f USING (user_id)"
        " WHERE placed >= first",
        78,
    ),
    (f"(placed::date - first) / 100 FROM orders JOIN ({FIRSTS}) f USING (user_id)", "0 1 2 3"),
    (f"(placed::date - first) / 100 FROM orders JOIN ({FIRSTS}) f ON f.user_id = id", 7),
    (
        "(placed::date - first) / 100 FROM orders JOIN"
        " (SELECT user_id, min(placed)::date first FROM orders WHERE delta > 0 GROUP BY 1) f USING (user_id)",
        7,
    ),
    ("(placed::date - (min(placed) OVER (PARTITION BY user_id))::date) / 100 FROM orders", "0 1 2 3"),
    ("(max(placed)::date - min(placed)::date) / 100 FROM orders GROUP BY user_id", "0 1 2 3"),
]


@pytest.fixture(scope="module")
def shop():
    with closing(Shop()) as opened:
        yield opened


def checked_set(shop, sql, zone="UTC"):
    """The set for the query's columns, which must be public, distinct and complete. None if it has none."""
    select = shop.select(sql, zone)
    groups = shop.group_set(select)
    if groups is None:
        return None
    assert shop.is_public(groups.relation, groups.columns)
    assert [column.type for column in groups.columns] == [column.type for column in select.columns]
    rows = shop.run(groups, zone)
    assert len(rows) == len(set(rows)), (sql, zone)
    missing = shop.rows(f"({shop.sql(select)}) EXCEPT ({shop.sql(groups)}) LIMIT 5", zone)
    assert missing == [], (sql, zone)
    return rows


@pytest.mark.parametrize(("sql", "expected"), SETS, ids=[case[0] for case in SETS])
def test_a_set_holds_every_group_and_no_needless_one(shop, sql, expected):
    rows = checked_set(shop, f"SELECT {sql}")
    if isinstance(expected, int):
        assert len(rows) == expected
    else:
        assert sorted("/".join(key or "-" for key in row) for row in rows) == sorted(expected.split())


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize(
    ("key", "first", "last"),
    [
        ("date_trunc('hour', {})", "2024-03-09 22:10", "2024-04-08 03:00"),
        ("date_trunc('hour', {})", "2024-09-07 23:59", "2024-11-04 00:00"),
        ("to_char({}, 'MM-DD HH24')", "2024-09-28 12:00", "2024-10-07 00:00"),
        ("date_trunc('day', {})", "2024-04-06 23:30", "2024-04-09 00:00"),
        ("{0}::date, date_trunc('week', {0})", "2024-09-07 23:59", "2024-11-04 00:00"),
        ("date_trunc('month', {} + interval '5 hours')", "2024-01-31 18:59", "2024-03-31 19:00"),
    ],
)
def test_a_set_of_times_is_exactly_what_the_sessions_clock_can_show(shop, key, first, last, zone):
    rows = checked_set(
        shop, f"SELECT {key.format('logged')} FROM orders WHERE logged BETWEEN '{first}' AND '{last}'", zone
    )
    every_minute = f"generate_series(timestamptz '{first}', '{last}', '1 minute') t"
    columns = ", ".join(f"k{i}::text" for i in range(len(rows[0])))
    shown = f"(SELECT DISTINCT {key.format('t')} FROM {every_minute}) s ({columns.replace('::text', '')})"
    assert set(rows) == set(shop.rows(f"SELECT {columns} FROM {shown}", zone))


def test_sets_do_not_change_with_private_data(shop):
    sets = [shop.group_set(shop.select(f"SELECT {sql}")) for sql, _ in SETS]
    sets = [groups for groups in sets if any(isinstance(node, Scan) for node in nodes(groups.relation))]
    before = [sorted(shop.run(groups), key=str) for groups in sets]
    with shop.connection.transaction(force_rollback=True):
        shop.connection.execute("DELETE FROM orders; DELETE FROM users; UPDATE staff SET salary = 99")
        assert [sorted(shop.run(groups), key=str) for groups in sets] == before
    assert len(sets) > 10


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ("city FROM users", "declare `values` for users.city"),
        ("plan, lower(city) FROM users", "The values of users.city are not public"),
        ("city FROM users WHERE city = 'c1' OR active", "IN (...)"),
        ("CASE WHEN id > 3 THEN city END FROM users", "users.city"),
        ("user_id FROM orders", "No range is known for orders.user_id"),
        ("s.salary FROM orders o JOIN staff s ON s.id = o.staff_id", "declare a `range` for staff.salary"),
        # Nobody has said that a hidden table, or a hidden column of a public one, is public.
        ("campaign_id FROM users", "users.campaign_id"),
        ("team_id FROM users", "users.team_id"),
        ("logged::date FROM orders WHERE logged > '2024-01-01'", "No upper bound is known for orders.logged"),
        ("placed FROM orders", "date_trunc"),
        ("free::text FROM orders WHERE free IN (1.5, 2)", "orders.free"),  # 1.50 would pass, too
        ("extract(day FROM wait) FROM orders WHERE wait = '2 days'", "orders.wait"),  # so would 48 hours
        ("score FROM users", "floor or width_bucket"),
        ("amount FROM orders", "more than 1,000,000 groups"),
        ("date_trunc('second', placed) FROM orders", "more than 1,000,000 groups"),
        ("born, age FROM users", "more than 1,000,000 groups"),
    ],
)
def test_keys_with_no_public_set_get_a_hint(shop, sql, hint):
    select = shop.select(f"SELECT {sql}")
    assert shop.group_set(select) is None
    assert hint in shop.hint(select)


def test_the_keys_of_an_earlier_release_are_a_set(shop):
    users = shop.select("SELECT id FROM users")
    top = Given("top", (Column("id", INT4),))
    source = Join("inner", users.relation, top, predicate("=", users.columns[0], top.columns[0]))
    groups = shop.group_set(Select(*as_columns(source, users.columns)))
    assert sorted(map(tuple, shop.harness.fetch(harden(groups), {"top": [("7",), ("9",), (None,)]}))) == [
        (7,),
        (9,),
    ]


def test_a_join_that_is_cut_short_overflows_the_set_instead_of_losing_groups(shop, monkeypatch):
    sql = "SELECT p.name || c.name FROM orders, product p, country c WHERE p.id = product_id"
    assert len(checked_set(shop, sql)) == 16
    monkeypatch.setattr(assembly, "MAX_CANDIDATES", 15)
    groups = shop.group_set(shop.select(sql))
    limited = Select(Limit(groups.relation, (), MAX_GROUPS + 1), groups.columns)
    assert shop.rows(f"SELECT count(*) FROM ({shop.sql(limited)}) t") == [(MAX_GROUPS + 1,)]


def test_a_long_or_deeply_nested_case_has_a_set(shop):
    long = "CASE city " + " ".join(f"WHEN 'c{i}' THEN {i}" for i in range(500)) + " END"
    deep = "".join(f"CASE WHEN free < {i} THEN 'b{i}' ELSE " for i in range(40)) + "'z'" + " END" * 40
    assert len(checked_set(shop, f"SELECT {long} FROM users")) == 501
    assert len(checked_set(shop, f"SELECT {deep} FROM orders")) == 41


def test_keys_from_too_many_outer_joins_are_given_up(shop):
    keys = ", ".join(f"s{i}.office" for i in range(12))
    joins = " ".join(f"LEFT JOIN staff s{i} ON s{i}.id = delta + {i}" for i in range(12))
    assert "too complex" in shop.hint(shop.select(f"SELECT {keys} FROM orders {joins}"))


@pytest.mark.parametrize("seed", range(4))
def test_random_keys_lose_no_group(shop, seed):
    random, found = Random(seed), 0
    for _ in range(CASES // 4):
        keys = ", ".join(generate(random, "key") for _ in range(random.choice([1, 1, 2])))
        sql, zone = f"SELECT {keys} {random_source(random)}", random.choice(ZONES)
        try:
            shop.rows(sql, zone)
        except psycopg.DataError:  # an overflow, for which PostgreSQL itself has no group
            continue
        found += checked_set(shop, sql, zone) is not None
    assert found > CASES // 8
