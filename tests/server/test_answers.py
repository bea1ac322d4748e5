"""What the proxy adds to PostgreSQL: settings, notices, EXPLAIN, the budget, and refusals."""

import logging

import psycopg
import pytest

from dp4sql_proxy.release.releaser import Releaser
from tests.server.town import BY_FEEL, EPSILON

COUNT = "SELECT count(*) FROM person"
ROWS = "SELECT name FROM person"


def refusal(connection, sql, parameters=None):
    with pytest.raises(psycopg.Error) as caught:
        if sql.startswith("COPY"):
            with connection.cursor().copy(sql) as copy:
                list(copy)
        else:
            connection.execute(sql, parameters)
    return caught.value


@pytest.fixture
def fresh(town):
    """A connection that pays for every answer."""
    with town.connect(options="-c dp4sql.replay=off") as connection:
        yield connection


def cost(town, connection, sql):
    before = town.spent()
    connection.execute(sql)
    return town.spent() - before


def test_a_noisy_answer_has_one_notice_and_a_public_one_has_none(connection):
    notices = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    connection.execute("SELECT * FROM district")
    assert notices == []
    connection.execute(BY_FEEL)
    assert len(notices) == 1


def test_epsilon_follows_every_way_of_setting_it(town, fresh):
    assert cost(town, fresh, COUNT) == EPSILON
    assert cost(town, fresh, f"SET dp4sql.epsilon = 2; {COUNT}; SET LOCAL dp4sql.epsilon = 3; {COUNT}") == 5
    assert cost(town, fresh, COUNT) == 2
    assert cost(town, fresh, f"BEGIN; SELECT set_config('dp4sql.epsilon', '4', false); {COUNT}") == 4
    assert cost(town, fresh, f"ROLLBACK; {COUNT}") == 2
    with fresh.pipeline():
        fresh.execute("SELECT set_config('dp4sql.epsilon', '7', true)")
        fresh.execute(COUNT)
    assert cost(town, fresh, COUNT) == 2
    assert cost(town, fresh, f"RESET dp4sql.epsilon; {COUNT}") == EPSILON
    with town.connect(options="-c dp4sql.replay=off -c dp4sql.epsilon=0.25") as other:
        assert cost(town, other, COUNT) == 0.25


@pytest.mark.parametrize(
    ("name", "value", "allowed"),
    [
        *(
            ("epsilon", bad, "0.001 to 2000000")
            for bad in ("0", "-1", "2000001", "NaN", "1e999999999", "1/2", "")
        ),
        ("route", "exact", "auto, inferred or capped"),
        ("replay", "maybe", "on or off"),
    ],
)
def test_a_setting_out_of_range_is_refused_with_its_range(connection, name, value, allowed):
    connection.execute(f"SET dp4sql.{name} = '{value}'")
    error = refusal(connection, COUNT)
    assert error.sqlstate == "22023"
    assert allowed in str(error)


def test_a_time_zone_must_be_as_near_to_utc_as_a_real_one(connection):
    for zone in ("'Etc/GMT-14'", "5.75", "'CET-1CEST,M3.5.0/23,J300'"):
        assert connection.execute(f"SET TIME ZONE {zone}; {COUNT}")
    for zone in ("100", "'UTC+100'", "'AAA0BBB-99,J1,J2'"):
        assert refusal(connection, f"SET TIME ZONE {zone}; {COUNT}").sqlstate == "22023"


def test_a_misspelt_setting_is_not_silently_accepted(connection):
    assert refusal(connection, "SET dp4sql.epsilom = 1").sqlstate == "42704"


def test_explain_is_free_in_text_and_json(town, fresh):
    before = town.spent()
    text = fresh.execute(f"EXPLAIN {COUNT} WHERE age > %s", [30])
    assert (text.description[0].name, text.statusmessage) == ("QUERY PLAN", "EXPLAIN")
    assert "person" in str(text.fetchall())
    fresh.execute(f"PREPARE p AS {COUNT} WHERE age > $1")
    for body in (COUNT, "EXECUTE p(30)", f"DECLARE c CURSOR FOR {COUNT}"):
        ((document,),) = fresh.execute(f"EXPLAIN (VERBOSE, FORMAT JSON) {body}", binary=True)
        assert document["sensitivity"] == {"people": [1]}
    assert town.spent() == before


def test_the_budget_view_shows_the_ledger_and_the_analysts_own_allowance(town):
    town.add_analyst("bea", allowance=3)
    with town.connect("bea", options="-c dp4sql.replay=off -c dp4sql.epsilon=2") as connection:
        connection.execute(COUNT)
        sql = "SELECT protection, epsilon_spent, allowance_left FROM dp4sql.budget"
        assert connection.execute(sql).fetchall() == [("people", town.spent(), 1)]
        assert connection.execute(f"{sql} WHERE protection = %s", ["people"]).fetchone()[2] == 1
        assert refusal(connection, COUNT).sqlstate == "53400"


@pytest.mark.parametrize(
    ("sql", "sqlstate"),
    [
        (ROWS, "42501"),
        ("TABLE person", "42501"),
        (f"(({ROWS}))", "42501"),
        (f"VALUES (({ROWS} LIMIT 1))", "0A000"),
        (f"SELECT 1; {ROWS}", "42501"),
        (f"BEGIN; DECLARE c CURSOR FOR {ROWS}; FETCH ALL c", "42501"),
        (f"DECLARE c CURSOR WITH HOLD FOR {ROWS}", "42501"),
        (f"COPY ({ROWS}) TO STDOUT", "42501"),
        ("COPY person TO STDOUT", "42501"),
        (f"PREPARE p AS {ROWS}; EXECUTE p", "42501"),
        (f"EXPLAIN ANALYZE {COUNT}", "0A000"),
        (f"EXPLAIN (ANALYSE true, FORMAT JSON) {COUNT}", "0A000"),
        (f"PREPARE p AS {COUNT}; EXPLAIN ANALYZE EXECUTE p", "0A000"),
        (f"EXPLAIN (FORMAT YAML) {COUNT}", "0A000"),
        (f"EXPLAIN ANALYZE CREATE TABLE t AS {ROWS}", "25006"),
        (f"SELECT query_to_xml('{COUNT}', true, true, '')", "0A000"),
        ("SELECT table_to_xml('person', true, true, '')", "0A000"),
        ("SELECT * FROM ts_stat('SELECT to_tsvector(name) FROM person')", "0A000"),
        (f"DO $$BEGIN RAISE NOTICE '%', ({COUNT}); END$$", "0A000"),
        ("COPY person FROM STDIN", "25006"),
        ("LOCK person", "0A000"),
        ("NOTIFY everyone", "0A000"),
        ("BEGIN; PREPARE TRANSACTION 'x'", "0A000"),
        ("BEGIN READ WRITE; ALTER ROLE ann SET work_mem = 1000", "25006"),
        ("SELECT hidden FROM person", "42703"),
        ("SELECT count(*) FROM unlisted", "42P01"),
        (f"DECLARE c CURSOR FOR {COUNT}", "25P01"),
        (f"COPY ({COUNT}) TO STDOUT (FORMAT yaml)", "22023"),
        (f"{COUNT}; SELEC", "42601"),
    ],
)
def test_no_wrapper_gets_a_private_row_or_an_empty_tables_answer(town, fresh, sql, sqlstate):
    before = town.spent()
    error = refusal(fresh, sql)
    assert error.sqlstate == sqlstate
    assert "SECRET" not in str(error)
    assert town.spent() == before
    fresh.execute("ROLLBACK")
    assert fresh.execute(COUNT).fetchone() == (600,)


def test_execute_cannot_run_what_parse_would_not(connection):
    connection.pgconn.prepare(b"s", b"NOTIFY everyone")
    assert refusal(connection, "EXECUTE s").sqlstate == "0A000"
    assert connection.execute("SELECT statement FROM pg_prepared_statements").fetchall() == [("",)]


def test_a_refusal_aborts_the_transaction_and_nothing_is_charged_in_it(town, fresh):
    before = town.spent()
    fresh.execute("BEGIN")
    assert refusal(fresh, ROWS).diag.message_hint
    assert refusal(fresh, COUNT).sqlstate == "25P02"
    assert town.spent() == before


def test_an_error_earlier_in_a_pipeline_stops_the_charge(town, fresh):
    before = town.spent()
    with pytest.raises(psycopg.errors.DivisionByZero), fresh.pipeline():
        fresh.execute("SELECT 1 / 0")
        fresh.execute(COUNT)
    assert town.spent() == before


def test_a_query_may_have_more_parameters_than_a_row_has_columns(connection):
    marks = ", ".join(["%s"] * 1700)
    sql = f"SELECT id FROM district WHERE id IN ({marks}) ORDER BY id"
    assert connection.execute(sql, range(1701, 1, -1)).fetchall() == [(2,), (3,)]


def test_a_large_cursor_refuses_to_scroll_rather_than_lose_its_place(connection):
    connection.execute("BEGIN; DECLARE c SCROLL CURSOR FOR SELECT * FROM reading")
    assert refusal(connection, "FETCH PRIOR c").sqlstate == "0A000"


def test_a_row_value_is_never_sent_as_text_in_the_guise_of_binary(connection):
    sql = "SELECT (id, name) FROM district"
    assert refusal(connection, f"COPY ({sql}) TO STDOUT BINARY").sqlstate == "0A000"
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        connection.execute(sql, binary=True)
    connection.execute(f"BEGIN; DECLARE c CURSOR FOR {sql} ORDER BY id")
    assert connection.execute("FETCH c").fetchone() == (("1", "Altstadt"),)
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        connection.execute("FETCH c", binary=True)


def test_a_large_cursor_follows_a_change_of_time_zone(connection):
    connection.execute("BEGIN; DECLARE c CURSOR FOR SELECT taken FROM reading ORDER BY id; SET TIME ZONE 2")
    assert connection.execute("FETCH c").pgresult.get_value(0, 0) == b"2024-01-01 02:01:00+02"


def test_a_value_that_the_clients_encoding_lacks_is_an_error(connection):
    connection.execute("SET client_encoding = KOI8R")
    assert refusal(connection, "SELECT name FROM district").sqlstate == "22P05"


def test_a_bug_is_logged_and_the_client_learns_nothing_of_it(connection, monkeypatch, caplog):
    async def broken(*_):
        raise KeyError("SECRET 7")

    with monkeypatch.context() as patch, caplog.at_level(logging.ERROR):
        patch.setattr(Releaser, "answer", broken)
        error = refusal(connection, COUNT)
    assert (error.sqlstate, error.diag.message_primary) == ("XX000", "internal error in dp4sql")
    assert "KeyError" in caplog.text
    assert connection.execute(COUNT).fetchone() == (600,)
