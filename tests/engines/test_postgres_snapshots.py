import asyncio
from contextlib import aclosing
from dataclasses import replace
from decimal import Decimal

import pytest

from dp4sql_proxy.algebra.build import predicate, scan
from dp4sql_proxy.algebra.ir import Column, Filter, Given, Select, SortKey
from dp4sql_proxy.algebra.query import Query, Resolved
from dp4sql_proxy.errors import Refusal, TimedOut, Unavailable, Unsupported, WouldReveal
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import TEXT
from tests.support.harness import Harness

SCHEMA = r"""
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN feeling AS mood;
CREATE TABLE users (id int PRIMARY KEY, age int NOT NULL, spare int);
CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users);
CREATE TABLE city (
    secret text, id int PRIMARY KEY, name char(4), mood feeling, founded timestamptz, area numeric, big bool,
    a text COLLATE "C", b text COLLATE "POSIX");
CREATE VIEW broken AS SELECT id, secret::int AS n FROM city;
INSERT INTO users VALUES (1, 40);
INSERT INTO city VALUES
    ('SECRET', 1, 'Ur', 'glad', '2020-01-01 00:00Z', 1.50, true, 'x', 'x'),
    ('SECRET', 2, E'\\N\t\n', NULL, NULL, NULL, NULL, '', 'y');
"""
POLICY = """
version: 1
tables:
  users: {columns: {id: {}, age: {}}}
  orders: {columns: {id: {}, user_id: {}}}
  city: {columns: {id: {}, name: {}, mood: {}, founded: {}, area: {}, big: {}, a: {}, b: {}}}
public: [city]
protect:
  people: {entity: users, budget: {epsilon: 1}, labels: {users: DEL, orders: DEL}}
"""
# The same table with only its exposed columns, for PostgreSQL's own answers.
REFERENCE = (
    SCHEMA + "DROP VIEW broken; ALTER TABLE city DROP secret, ALTER mood TYPE mood, ALTER b TYPE text;"
)
SLEEP = Query(Resolved("SELECT pg_sleep(60)"))


@pytest.fixture(scope="module")
def harness(postgres):
    with Harness(postgres.create_database(SCHEMA), POLICY) as harness:
        yield harness


@pytest.fixture(scope="module")
def reference(postgres):
    with postgres.create_database(REFERENCE).connect() as connection:
        yield connection


@pytest.fixture
def fresh(postgres):
    with Harness(postgres.create_database(SCHEMA), POLICY) as harness:
        yield harness


def select(harness, table, *names):
    rows = scan(harness.policy.tables[TableName("public", table)])
    return Select(rows, tuple(map(rows.column, names)), (SortKey(rows.column("id")),))


def version(harness):
    async def read():
        async with harness.engine.snapshot(harness.policy, "UTC") as snapshot:
            return snapshot.version

    return harness.run(read())


def busy(harness):
    return harness.database.rows(
        "SELECT count(*) FROM pg_stat_activity"
        " WHERE application_name = 'dp4sql' AND datname = current_database() AND state <> 'idle'"
    )[0][0]


def test_fetch_gives_numbers_booleans_and_iso_text_whatever_the_databases_defaults(fresh):
    (name,) = fresh.database.rows("SELECT current_database()")[0]
    fresh.database.execute(f"ALTER DATABASE {name} SET DateStyle = German")
    with Harness(fresh.database, POLICY) as harness:
        rows = harness.fetch(
            select(harness, "city", "id", "mood", "founded", "area", "big"), {}, "Asia/Tokyo"
        )
    assert rows == [(1, "glad", "2020-01-01 09:00:00+09", Decimal("1.50"), True), (2, None, None, None, None)]


def test_given_rows_stay_text_whether_fetched_or_streamed(harness):
    value = Column("value", TEXT)
    rows = [(text,) for text in ("", "NULL", None, '"\\', "'); --", "$1", "{a,b}", "é\r\n", "\\.")]
    statement = Select(Given("g", (value,)), (value,))
    assert harness.fetch(statement, {"g": rows}) == harness.stream(statement, {"g": rows}) == rows


def test_columns_of_two_collations_compare_without_raising(harness):
    both = select(harness, "city", "a", "b")
    assert harness.fetch(replace(both, relation=Filter(both.relation, predicate("=", *both.columns)))) == [
        ("x", "x")
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM city ORDER BY id",
        "SELECT c, to_jsonb(c), ARRAY[c], c IS NULL FROM city c ORDER BY id",
        "SELECT json_agg(city ORDER BY id) FROM city",
        "SELECT x, y FROM city c (x, y) ORDER BY 1",
        "SELECT j FROM (city NATURAL JOIN (VALUES (1)) v (id)) j",
        "SELECT public.city, extract(year FROM public.founded) FROM city public (city) ORDER BY 1",
        "SELECT 'FROM public.city', 1 AS \"public.city\" FROM city, city d, LATERAL (SELECT d.id) l",
        "SELECT n, to_json(c) FROM unnest(ARRAY[5]) WITH ORDINALITY u (v, n), city c WHERE id = n",
        "WITH RECURSIVE city AS (SELECT id FROM public.city UNION SELECT id + 1 FROM city WHERE id < 4)"
        " SELECT * FROM city ORDER BY 1",
        "(SELECT id FROM city WHERE mood = 'glad') UNION ALL (SELECT max(id) FROM city) ORDER BY 1",
        "SELECT id IS DISTINCT FROM (SELECT min(id) FROM city), rank() OVER w"
        " FROM city WINDOW w AS (ORDER BY id)",
    ],
)
def test_a_public_query_gives_what_postgresql_would_with_no_hidden_column(harness, reference, sql):
    with reference.cursor().copy(f"COPY ({sql}) TO STDOUT") as copy:
        assert harness.stream(harness.query(sql)) == list(copy.rows())


def test_a_public_query_takes_parameters_and_the_clients_clock(harness):
    sql = "SELECT $1::bpchar, $2::int, now(), current_date, localtime(0), dp4sql.margin(count(*)) FROM city"
    query = Query(harness.resolve(sql), ("it's $2\\", None), now="2001-02-03 23:00:00.4+00")
    assert harness.stream(query, time_zone="Asia/Tokyo") == [
        ("it's $2\\", None, "2001-02-04 08:00:00.4+09", "2001-02-04", "08:00:00", "0")
    ]


@pytest.mark.parametrize(
    ("sql", "refusal"),
    [
        ("SELECT age FROM city, users", WouldReveal),
        ("SELECT reltuples FROM city, pg_class", WouldReveal),
        ("SELECT pg_relation_size('users') FROM city", Unsupported),
    ],
)
def test_the_engine_itself_refuses_a_query_that_is_not_public(harness, sql, refusal):
    with pytest.raises(refusal):
        harness.stream(harness.query(sql))


def test_only_a_public_querys_data_exception_passes(harness):
    with pytest.raises(Refusal, match="division by zero") as caught:
        harness.stream(harness.query("SELECT 1 / (id - 2) FROM city"))
    assert caught.value.sqlstate == "22012"

    policy = POLICY.replace("public: [city]", "  broken: {columns: {id: {}, n: {}}}\npublic: [city, broken]")
    with Harness(harness.database, policy) as other:
        for run in (other.fetch, other.stream):
            with pytest.raises(Unavailable) as caught:
                run(select(other, "broken", "n"))
            assert "SECRET" not in f"{caught.value} {caught.value.hint}"


def test_a_snapshot_is_read_only_and_does_not_see_later_commits(fresh):
    async def scenario():
        async with fresh.engine.snapshot(fresh.policy, "UTC") as snapshot:
            fresh.database.execute("INSERT INTO users VALUES (2, 50)")
            assert await snapshot.fetch(select(fresh, "users", "id"), {}) == [(1,)]
            with pytest.raises(Unavailable):
                await anext(snapshot.stream(Query(Resolved("DELETE FROM pg_description RETURNING 1")), {}))

    fresh.run(scenario())


def test_the_version_changes_when_an_older_transaction_commits(fresh):
    with fresh.database.connect() as slow:
        with slow.transaction():
            slow.execute("INSERT INTO users VALUES (2, 50)")
            fresh.database.execute("INSERT INTO users VALUES (3, 50)")
            before = version(fresh)
            assert before is not None
            assert version(fresh) == before
        assert version(fresh) != before


@pytest.mark.parametrize(("condition", "steady"), [("id + 1 > 0", True), ("founded < now()", False)])
def test_a_view_has_a_version_only_if_its_rows_follow_from_the_snapshot(fresh, condition, steady):
    fresh.database.execute(
        f"CREATE VIEW inner_view AS SELECT id FROM city WHERE {condition}; CREATE VIEW v AS TABLE inner_view"
    )
    policy = POLICY.replace("public: [city]", "  v: {columns: {id: {}}}\npublic: [city, v]")
    with Harness(fresh.database, policy) as harness:
        assert (version(harness) is not None) == steady


def test_a_table_that_is_being_reloaded_never_looks_empty(fresh):
    async def read():
        async with fresh.engine.snapshot(fresh.policy, "UTC") as snapshot:
            return await snapshot.fetch(select(fresh, "city", "id"), {})

    async def scenario():
        await read()
        with fresh.database.connect() as loader, loader.transaction():
            loader.execute("TRUNCATE city; INSERT INTO city (id) VALUES (9)")
            reading = asyncio.create_task(read())
            while not fresh.database.rows("SELECT 1 FROM pg_locks WHERE NOT granted"):
                await asyncio.sleep(0.01)
        return await reading

    assert fresh.run(scenario()) == [(9,)]


@pytest.mark.parametrize(
    ("change", "repair", "logged"),
    [
        (
            "ALTER TABLE users ALTER age TYPE int8",
            "ALTER TABLE users ALTER age TYPE int",
            "type of column age",
        ),
        (
            "ALTER TABLE users ALTER age DROP NOT NULL",
            "ALTER TABLE users ALTER age SET NOT NULL",
            "allows NULL",
        ),
        ("ALTER TABLE users RENAME age TO x", "ALTER TABLE users RENAME x TO age", "age is gone"),
        ("ALTER TABLE orders RENAME TO x", "ALTER TABLE x RENAME TO orders", "table is gone"),
        ("CREATE TABLE heir () INHERITS (users)", "DROP TABLE heir", "the key (id)"),
        (
            "ALTER TABLE orders DROP CONSTRAINT orders_user_id_fkey",
            "ALTER TABLE orders ADD FOREIGN KEY (user_id) REFERENCES users",
            "the foreign key (user_id)",
        ),
    ],
)
def test_a_schema_that_moves_is_refused_until_it_is_restored(harness, caplog, change, repair, logged):
    ids = select(harness, "city", "id")
    assert harness.fetch(ids) == [(1,), (2,)]
    harness.database.execute(change)
    with pytest.raises(Unavailable, match="schema no longer matches"):
        harness.fetch(ids)
    assert logged in caplog.text
    harness.database.execute(repair)
    assert harness.fetch(ids) == [(1,), (2,)]


def test_a_new_column_stays_hidden_and_an_unused_one_may_go(harness):
    query = harness.query("SELECT c FROM city c ORDER BY id")
    before = harness.stream(query)
    harness.database.execute("ALTER TABLE city ADD fresh text DEFAULT 'SECRET'; ALTER TABLE users DROP spare")
    assert harness.stream(query) == before


def test_dead_connections_are_replaced(harness):
    ids = select(harness, "city", "id")
    harness.fetch(ids)
    harness.database.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE application_name = 'dp4sql' AND datname = current_database()"
    )
    assert harness.fetch(ids) == [(1,), (2,)]


def test_cancelling_a_task_stops_the_backing_query(harness):
    async def sleep():
        async with harness.engine.snapshot(harness.policy, "UTC") as snapshot:
            await anext(snapshot.stream(SLEEP, {}))

    async def scenario():
        task = asyncio.create_task(sleep())
        while not harness.database.rows("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"):
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    harness.run(scenario())
    assert busy(harness) == 0


def test_an_endless_stream_waits_for_its_reader_and_stops_when_closed(harness):
    endless = Query(Resolved("SELECT generate_series(1, 1000000000000), repeat('x', 100)"))
    stalled = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"

    async def scenario():
        async with (
            harness.engine.snapshot(harness.policy, "UTC") as snapshot,
            aclosing(snapshot.stream(endless, {})) as chunks,
        ):
            rows = [row for _ in range(20) for row in await anext(chunks)]
            assert [int(n) for n, _ in rows] == list(range(1, len(rows) + 1))
            while not harness.database.rows(stalled):
                await asyncio.sleep(0.01)

    harness.run(scenario())
    assert busy(harness) == 0


def test_the_policys_time_limit_holds(harness):
    with (
        Harness(harness.database, POLICY + "queries: {timeout_seconds: 1}") as hasty,
        pytest.raises(TimedOut),
    ):
        hasty.stream(SLEEP)
