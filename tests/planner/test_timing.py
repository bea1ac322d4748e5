"""The timing defence, judged by the work that PostgreSQL reports and never by the clock."""

import json
from types import SimpleNamespace

import pytest

from dp4sql_proxy.engines.postgres import engine
from dp4sql_proxy.engines.postgres.plans import remedies
from dp4sql_proxy.errors import LimitExceeded, Unsupported
from dp4sql_proxy.planner import hardening
from dp4sql_proxy.release import pacing
from tests.support.harness import Harness
from tests.support.postgres import create_database

DATA = """
CREATE TABLE users (id int PRIMARY KEY, age int);
CREATE TABLE orders (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, amount int);
CREATE TABLE days (n int, kind int);
INSERT INTO users SELECT i, 40 FROM generate_series(1, 500) i;
INSERT INTO orders SELECT i, 1 + i % 500, i % 7 FROM generate_series(1, 5000) i;
INSERT INTO days SELECT i, i % 50 FROM generate_series(1, 30000) i;
ANALYZE;
"""
POLICY = """
version: 1
tables:
  users: {columns: [id, age]}
  orders: {columns: [id, user_id, amount], max_frequency: {user_id: 10}}
  days: {columns: [n, kind]}
public: [days]
protect:
  users: {entity: users, budget: {epsilon: 1000}, labels: {users: DEL, orders: DEL}}
"""
SEVEN = "u.id + 0 = 7 AND u.age = {age}"
PROBES = {
    "join": f"SELECT count(*) FROM users u JOIN orders o ON o.user_id = u.id WHERE {SEVEN} AND o.amount > 0",
    "public join": f"SELECT count(*) FROM users u JOIN days d ON d.n = u.id WHERE {SEVEN}",
    "left join": f"SELECT count(o.id) FROM users u LEFT JOIN orders o ON o.user_id = u.id WHERE {SEVEN}",
    "semi join": f"SELECT count(*) FROM orders WHERE user_id IN (SELECT id FROM users u WHERE {SEVEN})",
    "anti join": f"""SELECT count(*) FROM users u WHERE {SEVEN}
        AND NOT EXISTS (SELECT FROM orders o WHERE o.user_id = u.id AND o.amount > 99)""",
}


@pytest.fixture(scope="module")
def harness():
    with Harness(create_database(DATA), POLICY) as harness:
        yield harness


@pytest.fixture
def rows_scanned(harness, monkeypatch):
    """Asks a query, and gives the number of rows that its tally reads from tables."""
    fetch, plans = engine.PostgresSnapshot._fetch, []

    async def analysed(self, statement, arrays):
        rows = await fetch(self, statement, arrays)
        for settings in statement.settings.values():
            for name, value in settings.items():
                await self.connection.execute(f"SET LOCAL {name} = {value}")
        explain = f"EXPLAIN (ANALYZE, FORMAT JSON) {statement.printed.sql}"
        plans.append(json.loads(await self.connection.fetchval(explain, *arrays))[0]["Plan"])
        return rows

    def scanned(plan):
        own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
        return own * ("Relation Name" in plan) + sum(map(scanned, plan.get("Plans", [])))

    def ask(sql):
        harness.ask(sql)
        return scanned(plans[-1])  # any statement before it checks a premise

    monkeypatch.setattr(engine.PostgresSnapshot, "_fetch", analysed)
    return ask


@pytest.mark.parametrize("probe", PROBES.values(), ids=PROBES)
def test_a_match_costs_no_more_than_the_entitys_own_rows(rows_scanned, probe):
    assert abs(rows_scanned(probe.format(age=40)) - rows_scanned(probe.format(age=41))) <= 11


JOINED = "FROM users u JOIN days d ON d.n = u.id WHERE u.id + 0 = 7 AND u.age # 0 = {age} AND d.kind >= 0"
MEDIAN = "percentile_disc(0.5) WITHIN GROUP (ORDER BY d.kind)"
MOVABLE_TESTS = {
    "one group": f"SELECT count(*) {JOINED} AND u.id = 7 GROUP BY u.id",
    "one group of a quantile": f"SELECT {MEDIAN} {JOINED} AND u.id = 7 GROUP BY u.id",
    "a filtered quantile": f"SELECT {MEDIAN} FILTER (WHERE u.age > 3) {JOINED}",
    "a computed column": f"SELECT count(*) FROM (SELECT u.age + 1 AS a {JOINED}) x WHERE a > 3",
    "a constant row": f"SELECT count(*) FROM (SELECT u.age {JOINED}) x JOIN (VALUES (40)) v (a) ON a = age",
    "a public key that is fixed through another": """SELECT count(*) FROM users u JOIN (
        SELECT a.n FROM days a JOIN days b ON a.n = b.n WHERE b.n = 7) d ON d.n = u.id
        WHERE u.id + 0 = 7 AND u.age # 0 = {age}""",
    "a fixed public key": f"SELECT count(*) {JOINED} AND d.n = 7",
}


@pytest.mark.parametrize("probe", MOVABLE_TESTS.values(), ids=MOVABLE_TESTS)
def test_no_test_from_elsewhere_removes_the_dummy_row(rows_scanned, probe):
    assert abs(rows_scanned(probe.format(age=40)) - rows_scanned(probe.format(age=41))) <= 11


ONE_SIDED = {
    "alternatives": "d.n = u.id AND (u.age = 40 AND d.kind = 7 OR u.age = 41 AND d.kind = 8)",
    "an alternative that folds away": "d.n = u.id AND (u.age > 3 OR d.kind > 0 AND 1.0 = 2.0)",
    "a key that folds": "u.id = coalesce(7, d.n) AND d.n < 9000",
    "a bound that folds": "d.n = u.id AND u.age > coalesce(3, d.kind)",
    "an operand of both sides": "d.n = u.id AND u.age = CASE WHEN 1.0 = 1.0 THEN 40 ELSE d.kind + u.age END",
}


@pytest.mark.parametrize("on", ONE_SIDED.values(), ids=ONE_SIDED)
def test_no_part_of_the_joins_own_condition_removes_the_dummy_row(rows_scanned, on):
    probe = f"""SELECT count(*) FROM users u JOIN days d ON {on}
        WHERE u.id + 0 = 7 AND u.age # 0 = {{age}} AND d.kind >= 0"""
    assert abs(rows_scanned(probe.format(age=40)) - rows_scanned(probe.format(age=41))) <= 11


@pytest.mark.parametrize(
    "test",
    [
        "u.id + 0 = 7 AND u.age # 0 = {age} AND d.kind = 7 OR u.age = 99 AND d.kind = 8",
        "u.age = d.kind AND d.kind = {age}",
    ],
)
def test_the_joins_condition_cannot_empty_a_whole_table(rows_scanned, test):
    probe = f"SELECT count(*) FROM users u JOIN days d ON d.n = u.id AND ({test}) WHERE d.kind >= 0"
    assert abs(rows_scanned(probe.format(age=40)) - rows_scanned(probe.format(age=41))) <= 11


def test_two_keys_that_must_be_equal_cannot_empty_a_whole_table(rows_scanned):
    probe = "SELECT count(*) FROM orders o JOIN days d ON d.n = o.id {} WHERE d.kind >= 0"
    assert abs(rows_scanned(probe.format("AND d.n = o.user_id")) - rows_scanned(probe.format(""))) <= 11


@pytest.mark.parametrize(
    "source",
    [
        "users u JOIN orders o ON o.user_id = u.id AND o.id = {key}",
        "(SELECT id, {key} AS k FROM users u) u JOIN orders o ON o.user_id = u.id AND o.id = u.k",
    ],
)
def test_null_keys_cannot_empty_a_whole_table(rows_scanned, source):
    probe = "SELECT count(*) FROM " + source.format(key="CASE WHEN u.id = 7 AND u.age = {age} THEN 7 END")
    assert abs(rows_scanned(probe.format(age=40)) - rows_scanned(probe.format(age=41))) <= 11


def test_a_range_can_be_the_dummy_rows_key():
    data = DATA + "".join(f"ALTER TABLE {table} ADD span int4range;" for table in ("users", "days"))
    policy = POLICY.replace("age]", "age, span]").replace("kind]", "kind, span]")
    with Harness(create_database(data), policy) as harness:
        harness.ask("SELECT count(*) FROM users u JOIN days d ON d.span = u.span WHERE u.age > 3")


def test_without_ballast_a_miss_skips_a_whole_table(rows_scanned, monkeypatch):
    monkeypatch.setattr(hardening, "with_ballast", lambda select, policy: select)
    probe = PROBES["public join"] + " AND d.kind >= 0"
    assert rows_scanned(probe.format(age=40)) - rows_scanned(probe.format(age=41)) > 29000


def test_a_loop_that_could_have_hashed_is_spotted(harness):
    def plan(sql):
        with harness.database.connect(options="-c enable_hashjoin=off -c enable_mergejoin=off") as connection:
            return connection.execute(f"EXPLAIN (FORMAT JSON) {sql}").fetchone()[0][0]["Plan"]

    assert remedies(plan("SELECT * FROM orders o JOIN days d ON d.n = o.amount")) == {
        "enable_nestloop": "off"
    }
    assert not remedies(plan("SELECT * FROM orders o JOIN users u ON u.id = o.user_id AND u.age = o.amount"))


def test_a_large_hash_table_in_each_worker_is_spotted(harness):
    free = "-c parallel_setup_cost=0 -c parallel_tuple_cost=0 -c min_parallel_table_scan_size=0"
    sql = "EXPLAIN (FORMAT JSON) SELECT count(*) FROM days a JOIN days b ON a.n = b.n"
    found = {}
    for shared in ("on", "off"):
        options = f"{free} -c enable_mergejoin=off -c enable_parallel_hash={shared}"
        with harness.database.connect(options=options) as connection:
            found[shared] = remedies(connection.execute(sql).fetchone()[0][0]["Plan"])
    assert found == {"on": {}, "off": {"max_parallel_workers_per_gather": "0"}}


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM users, days",
        "SELECT count(*) FROM users, generate_series(1, 300) a, generate_series(1, 300) b",
        "SELECT count(*) FROM orders o0"
        + "".join(f" JOIN orders o{i} ON o{i}.user_id = o0.user_id" for i in range(1, 6)),
    ],
)
def test_a_huge_fan_out_is_refused_before_the_charge(harness, sql):
    before = harness.run(harness.ledger.balances("ann"))
    with pytest.raises(LimitExceeded, match="one private row"):
        harness.ask(sql)
    assert harness.run(harness.ledger.balances("ann")) == before


def test_private_rows_may_not_multiply_under_a_free_result(harness):
    slow = "SELECT count(*) n FROM users, generate_series(1, 3000) a WHERE id = 7 AND age + a > 0"
    with pytest.raises(Unsupported, match="multiplies private rows"):
        harness.ask(f"SELECT count(*) FROM days d LEFT JOIN ({slow}) x ON x.n > d.n")


LONG_TEXT = "replace(rpad(age::text, 1000, 'a'), 'a', 'aaaaaaaaaaaaaaaaaaaa')"
COSTLY = {
    "a search of long text": f"{LONG_TEXT} LIKE '%{'a' * 200}b%'",
    "a large regular expression": f"{LONG_TEXT} ~ '(a|b)*a(a|b){{40}}c'",
    "many powers": " AND ".join(f"power(age + 0.5, 1.{i}) > 0" for i in range(1, 400)),
}


@pytest.mark.parametrize("condition", COSTLY.values(), ids=COSTLY)
def test_costly_expressions_are_refused_before_the_charge(harness, condition):
    before = harness.run(harness.ledger.balances("ann"))
    with pytest.raises(LimitExceeded, match="could take so long"):
        harness.ask(f"SELECT count(*) FROM users WHERE CASE WHEN id = 7 THEN {condition} END")
    assert harness.run(harness.ledger.balances("ann")) == before


def test_long_text_is_followed_through_public_rows_and_computed_columns(harness):
    with pytest.raises(LimitExceeded, match="could take so long"):
        harness.ask(
            f"""SELECT count(*) FILTER (WHERE t LIKE '%{"a" * 200}b%') FROM (
                SELECT CASE WHEN id = 7 THEN v.t END AS t
                FROM users, (VALUES ('{"a" * 20000}'), ('b')) v (t)) x"""
        )


@pytest.mark.parametrize("test", ["> ALL (a)", "= ANY (CASE WHEN age > 0 THEN a END)"])
def test_an_array_that_cannot_be_hashed_costs_its_length(harness, test):
    tests = " AND ".join(f"age + {i} {test}" for i in range(200))
    source = f"SELECT *, '{{{','.join('1' * 20000)}}}'::int[] AS a FROM users"
    with pytest.raises(LimitExceeded, match="could take so long"):
        harness.ask(f"SELECT count(*) FROM ({source}) u WHERE CASE WHEN id = 7 THEN {tests} END")


def test_nested_replacements_of_one_match_each_are_allowed(harness):
    text = "age::text"
    for name in ("Chrome", "Firefox", "Safari", "Opera", "Edge"):
        text = f"regexp_replace({text}, '{name}.*', '{name}')"
    harness.ask(f"SELECT count(*) FROM users WHERE {text} = 'Edge'")


def test_a_hundred_everyday_patterns_are_allowed_and_paced(harness, monkeypatch):
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(pacing, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: 0.0))
    patterns = " OR ".join(f"amount::text ~* 'mozilla.*(android|iphone) {i}'" for i in range(100))
    harness.ask(f"SELECT count(*) FROM orders WHERE {patterns}")
    assert slept[0] > 10 * 100 * 2e-6  # the entity's rows, the patterns, and what one really takes


def test_costly_expressions_may_not_read_private_rows_under_a_free_result(harness):
    slow = "SELECT id FROM users WHERE CASE WHEN id = 7 THEN power(age + 0.5, 1.1) > 0 END"
    with pytest.raises(Unsupported, match="costly expression"):
        harness.ask(
            f"SELECT count(*) FROM (SELECT DISTINCT n FROM days) d LEFT JOIN ({slow}) x ON x.id = d.n"
        )
