"""Ways round the noise that no check of sensitivities can see. User 7 is the one singled out."""

import asyncio
from fractions import Fraction

import psycopg
import pytest

from dp4sql_proxy.algebra.query import Settings
from dp4sql_proxy.errors import SetupError, TimedOut, Unavailable, Unsupported, WouldReveal
from dp4sql_proxy.planner import plan
from dp4sql_proxy.policy.load import parse_policy
from dp4sql_proxy.release.releaser import Releaser
from tests.support.harness import ANALYST, Harness
from tests.support.postgres import create_database

SCHEMA = """
    CREATE TABLE sites (code text PRIMARY KEY);
    CREATE TABLE staff (id int PRIMARY KEY, salary int NOT NULL, nick bpchar);
    CREATE TABLE users (
        id int PRIMARY KEY, age int NOT NULL, price numeric(10, 2), joined timestamp,
        site text REFERENCES sites, staff_id int NOT NULL REFERENCES staff
    );
    CREATE TABLE person (id int PRIMARY KEY, pay int, bonus int GENERATED ALWAYS AS (pay / 10) STORED);
    CREATE TABLE patient (PRIMARY KEY (id)) INHERITS (person);
    CREATE TABLE agents (name text, status text);
    CREATE VIEW listed AS SELECT name FROM agents WHERE lower(upper(lower(upper(status)))) = 'listed';

    INSERT INTO sites VALUES ('open'), ('secret');
    INSERT INTO staff SELECT n, n * 1000, 'a' || repeat(' ', n % 3) FROM generate_series(1, 10) n;
    INSERT INTO users SELECT n, 40, 1, '2024-02-01', 'open', 1 + n % 10 FROM generate_series(1, 100) n;
    INSERT INTO agents VALUES ('undercover', 'hidden'), ('1', 'listed');
"""
POLICY = """
version: 1
tables:
  users:
    columns: {id: {}, age: {range: [0, 90]}, price: {}, joined: {}, site: {}, staff_id: {}}
    max_frequency: {staff_id: 10}
  staff: {columns: [id, salary, nick]}
  listed: {columns: [name]}
public: [listed]
protect:
  users: {entity: users, budget: {epsilon: 1.0e+12, delta: 0.1}, labels: {users: DEL}}
  pay: {entity: staff, budget: {epsilon: 1.0e+12}, labels: {staff: {REP: [salary]}, users: PUB}}
"""
NO_NOISE = 10**6


def one_protection(table, columns, entity, label):
    return f"""
version: 1
tables: {{{table}: {{columns: [{columns}]}}}}
protect:
  p: {{entity: {entity}, budget: {{epsilon: 1.0e+12, delta: 0.1}}, labels: {{{entity}: {label}}}}}
"""


@pytest.fixture(scope="module")
def harness():
    with Harness(create_database(SCHEMA), POLICY) as harness:
        yield harness


def test_noise_survives_when_one_protection_feels_far_less_than_another(harness):
    sql = """SELECT age, sum(CASE WHEN salary > 5000 THEN 4000000000000000001 ELSE 4000000000000000000 END)
             FROM users u JOIN staff s ON s.id = u.staff_id GROUP BY age"""
    positive = [total for _, total in harness.ask(sql, 0.001, route="inferred").rows if total]
    assert len(set(positive)) == len(positive) > 10
    assert max(positive) < 30 * 4e18 / 0.001


def test_a_replay_tells_apart_steps_that_read_different_values_of_one_release(harness):
    above = "(SELECT count(*) FROM users WHERE age > (SELECT avg(age {} 1) FROM users))"
    sql = f"SELECT {above.format('+')}, {above.format('-')}"
    first, again = (harness.ask(sql, NO_NOISE, replay=True) for _ in range(2))
    assert "Replayed" in again.notice
    assert first.rows == again.rows == [(0, 100)]


def test_an_answer_planned_before_a_reload_is_not_replayed_after_it(harness):
    sql = "SELECT sum(age) FROM users"
    old = parse_policy(POLICY.replace("[0, 90]", "[0, 1]"), harness.schema)
    settings = Settings(Fraction(NO_NOISE), "inferred")
    harness.run(
        Releaser(old, harness.engine, harness.ledger).answer(harness.query(sql), settings, ANALYST, sql)
    )
    assert harness.ask(sql, NO_NOISE, route="inferred", replay=True).rows == [(4000,)]


def test_trailing_spaces_do_not_show_the_order_of_storage(harness):
    before = harness.ask("SELECT nick FROM staff").rows
    harness.database.execute("UPDATE staff SET salary = salary + 1 WHERE id = 1")
    assert harness.ask("SELECT nick FROM staff").rows == before
    assert len(set(before)) == 3


def test_an_error_cannot_show_a_row_that_a_public_view_leaves_out(harness):
    sql = "SELECT name FROM listed WHERE name::int > 0"
    with pytest.raises(psycopg.DataError, match="undercover"):
        harness.database.rows(sql)
    assert harness.ask(sql).rows == [("1",)]


def test_a_hidden_table_lists_no_groups(harness):
    assert harness.ask("SELECT site, count(*) FROM users GROUP BY 1", NO_NOISE).rows == [("open", 100)]


def test_values_that_round_to_one_key_give_it_one_draw(harness):
    sql = "SELECT price, count(*) FROM users WHERE price IN (1, 1.001, 1.002) GROUP BY 1"
    assert harness.ask(sql, NO_NOISE, route="inferred").rows == [(1, 100)]


def test_equal_spans_of_days_have_one_spelling_and_gain_no_months(harness):
    sql = """SELECT gap::text FROM (
                 SELECT CASE WHEN id = {} THEN interval '9504 hours' ELSE joined - '2023-01-01' END AS gap
                 FROM users GROUP BY 1) t"""
    assert harness.ask(sql.format(1), NO_NOISE).rows == [("396 days",)]
    assert harness.ask(sql.format(-1), NO_NOISE).rows == [("396 days",)]


def test_one_huge_interval_does_not_take_the_place_of_the_null_group(harness):
    for sign in "+-":
        sql = f"""SELECT count(*) FROM users GROUP BY CASE
                  WHEN id = 7 THEN interval '{sign}1 mon {sign}36400000 days' + (id - id) * interval '1 day'
                  WHEN id < 0 THEN interval '1 mon' * id + interval '30000000 days' END"""
        assert harness.ask(sql, NO_NOISE).rows == [(100,)]


def test_an_interval_that_grouping_has_respelt_cannot_overflow_a_timestamp(harness):
    sql = """SELECT count(timestamp '8560-01-01' - k - k - k - k) FROM (
                 SELECT id, CASE WHEN id = 7 THEN interval '1 mon 1200000 days' ELSE '0' END AS k
                 FROM users GROUP BY 1, 2) t"""
    assert harness.ask(sql, NO_NOISE).rows == [(99,)]


@pytest.mark.parametrize("age", [40, 41])
@pytest.mark.parametrize("join", ["LEFT JOIN {} ON {}", "WHERE NOT EXISTS (SELECT FROM {} WHERE {})"])
def test_the_dummy_row_of_the_timing_defence_is_no_divisor(harness, join, age):
    a = "(SELECT CASE WHEN age > 5 THEN 1 ELSE 2 END AS k FROM users WHERE id = 1) a"
    b = f"(SELECT CASE WHEN age = {age} THEN 0 END AS z FROM users WHERE id = 7) b"
    sql = f"SELECT count(*) FROM {a} {join.format(b, 'a.k = b.z AND b.z / a.k > 0')}"
    assert harness.ask(sql, NO_NOISE).rows == [(1,)]


def test_a_negative_zero_does_not_spell_its_group(harness):
    sql = """SELECT k::text FROM (
                 SELECT CASE WHEN id = 1 THEN '-0' ELSE age - 40::float8 END AS k FROM users GROUP BY 1) t"""
    assert harness.ask(sql, NO_NOISE).rows == [("0",)]


def test_a_plan_that_would_read_private_rows_exactly_is_never_run(harness, monkeypatch):
    monkeypatch.setattr(plan, "split", lambda select, *_: select.relation)
    with pytest.raises(AssertionError, match="without noise"):
        harness.ask("SELECT max(age) FROM users")


def test_a_time_out_and_a_cancel_are_charged():
    database = create_database("CREATE VIEW slow AS SELECT pg_sleep(60)::text AS x")
    policy = one_protection("slow", "x", "slow", "DEL") + "queries: {timeout_seconds: 1}"
    with Harness(database, policy) as harness:
        releaser, query = harness.releaser, harness.query("SELECT count(*) FROM slow")

        async def spent():
            return (await harness.ledger.balances(ANALYST))[0].spent.epsilon

        async def cancelled_once_charged():
            asking = asyncio.create_task(releaser.answer(query, Settings(Fraction(2)), ANALYST, ""))
            while not asking.done() and await spent() == 1:
                await asyncio.sleep(0.01)
            asking.cancel()
            await asyncio.gather(asking, return_exceptions=True)

        with pytest.raises(TimedOut):
            harness.ask("SELECT count(*) FROM slow", 1)
        assert harness.run(spent()) == 1
        harness.run(cancelled_once_charged())
        assert harness.run(spent()) == 3


@pytest.fixture(scope="module")
def sql_ascii():
    database = create_database(
        r"""CREATE TABLE users (id int PRIMARY KEY, city text, profile json);
            INSERT INTO users SELECT n, 'York', CASE WHEN n = 7 THEN '["\u0100"]' ELSE '["a"]' END::json
            FROM generate_series(1, 10) n""",
        "ENCODING SQL_ASCII TEMPLATE template0 LOCALE 'C'",
    )
    with Harness(database, one_protection("users", "id, city, profile", "users", "DEL")) as harness:
        yield harness


def test_half_a_character_in_one_key_raises_nothing(sql_ascii):
    key = "substr('é€😀' || city, 1, CASE WHEN id = 7 THEN 1 ELSE 10 END)"
    assert sql_ascii.ask(f"SELECT {key}, count(*) FROM users GROUP BY 1", NO_NOISE).rows == [("é€😀Y", 9)]


@pytest.mark.parametrize("condition", ["profile ->> 0 = 'a'", "ascii(city) = 1"])
def test_what_needs_unicode_is_refused_whoever_is_asked_about(sql_ascii, condition):
    with pytest.raises(Unsupported, match="UTF8"):
        sql_ascii.ask(f"SELECT count(*) FROM users WHERE id = 1 AND {condition}")


def test_a_column_generated_from_a_private_one_cannot_stay_public(harness):
    def load(columns, private):
        return parse_policy(
            one_protection("person", columns, "person", f"{{REP: [{private}]}}"), harness.schema
        )

    with pytest.raises(SetupError, match="bonus is generated from it"):
        load("id, bonus", "pay")
    assert load("id, bonus", "pay, bonus").protections
    assert load("id, pay", "pay").protections


@pytest.mark.parametrize(("public", "private"), [("person", "patient"), ("patient", "person")])
def test_private_rows_cannot_be_public_through_inheritance(harness, public, private):
    def load(columns, label):
        text = one_protection(public, columns, private, label) + f"public: [{public}]"
        return parse_policy(text, harness.schema)

    for label in ("DEL", "{REP: [pay]}"):
        with pytest.raises(SetupError, match="shares rows with"):
            load("id, pay", label)
    assert load("id", "{REP: [pay]}").protections


def test_a_public_view_does_not_show_a_timestamp_to_one_time_zone_after_another():
    database = create_database("""
        CREATE TABLE people (id int PRIMARY KEY, born_at timestamptz);
        INSERT INTO people VALUES (7, '2000-01-01 22:30+00');
        CREATE VIEW loose AS SELECT born_at::date AS day FROM people;
        CREATE VIEW fixed AS SELECT (born_at AT TIME ZONE 'UTC')::date AS day FROM people;
    """)
    policy = """
        version: 1
        tables: {people: {columns: [id]}, loose: {columns: [day]}, fixed: {columns: [day]}}
        public: [loose, fixed]
        protect: {people: {entity: people, budget: {epsilon: 1}, labels: {people: DEL}}}
    """
    with Harness(database, policy) as harness:
        in_utc = harness.ask("SELECT day FROM loose").rows
        assert harness.ask("SELECT day FROM fixed", time_zone="Asia/Tokyo").rows == in_utc
        with pytest.raises(WouldReveal, match="time zone"):
            harness.ask("SELECT day FROM loose", time_zone="Asia/Tokyo")


def test_a_premise_cannot_be_tried_in_one_time_zone_after_another():
    """From UTC+2:30 on, user 7's two visits fall on one day. A refusal would give the time of the first."""
    database = create_database("""
        CREATE TABLE users (id int PRIMARY KEY);
        CREATE TABLE log (user_id int, at timestamptz);
        CREATE VIEW visits AS SELECT user_id, at::date AS day FROM log;
        INSERT INTO users VALUES (7);
        INSERT INTO log VALUES (7, '2020-01-01 21:30+00'), (7, '2020-01-02 20:00+00');
    """)
    policy = """
        version: 1
        tables:
          users: {columns: [id]}
          visits: {columns: [user_id, day], foreign_keys: {user_id: users}, unique: ["user_id, day"]}
        protect: {people: {entity: users, budget: {epsilon: 1.0e+12}, labels: {users: DEL, visits: DEL}}}
    """
    with Harness(database, policy) as harness:
        for zone in ("UTC-2:29", "UTC-2:30"):
            assert harness.ask("SELECT count(*) FROM users", NO_NOISE, time_zone=zone).rows == [(1,)]
            with pytest.raises(WouldReveal, match="time zone"):
                harness.ask("SELECT count(*) FROM visits", time_zone=zone)


def test_a_zoned_view_is_not_read_in_another_zone_on_the_way_to_an_owner_or_after_it_changes():
    database = create_database("""
        CREATE TABLE users (id int PRIMARY KEY);
        CREATE TABLE log (id int, user_id int, at timestamptz);
        CREATE VIEW orders AS SELECT id, user_id, at FROM log;
        CREATE TABLE items (order_id int NOT NULL, at timestamptz);
        INSERT INTO users SELECT generate_series(1, 50);
        INSERT INTO log SELECT id, id FROM users;
        INSERT INTO items SELECT id, '2020-01-01 20:00+00' FROM users;
    """)
    policy = """
        version: 1
        tables:
          users: {columns: [id]}
          orders: {columns: [id], primary_key: id, not_null: user_id, foreign_keys: {user_id: users}}
          items: {columns: [at], foreign_keys: {order_id: orders}}
        protect:
          people: {entity: users, budget: {epsilon: 1.0e+12}, labels: {users: DEL, orders: DEL, items: DEL}}
    """
    sql = "SELECT count(*) FROM items WHERE at::date = '2020-01-02'"
    with Harness(database, policy) as harness:
        assert harness.ask(sql, NO_NOISE, time_zone="Asia/Tokyo").rows == [(50,)]
        database.execute("CREATE OR REPLACE VIEW orders AS SELECT id, user_id, at, at::date AS day FROM log")
        with pytest.raises(Unavailable, match="schema no longer matches"):
            harness.ask(sql, time_zone="Asia/Tokyo")
    with Harness(database, policy) as harness, pytest.raises(WouldReveal, match="time zone"):
        harness.ask(sql, time_zone="Asia/Tokyo")
