import asyncio

import pytest

from dp4sql_proxy.errors import Refusal
from dp4sql_proxy.policy.schema import TableName


def flat(resolved):
    return " ".join(resolved.sql.split())


def test_names_ordinals_and_casts_come_back_explicit(mirrored):
    resolved = mirrored.resolve("select age / 2.0, count(*) from users where plan = $1 group by 1 -- why")
    assert flat(resolved) == (
        "SELECT ((users.age)::numeric / 2.0), count(*) AS count FROM public.users"
        " WHERE (users.plan = $1) GROUP BY ((users.age)::numeric / 2.0)"
    )
    assert resolved.parameter_types == ("public.plan",)
    assert resolved.tables == {TableName("public", "users")}


def test_text_is_read_under_the_sessions_settings_and_printed_under_fixed_ones(mirrored):
    sql = r"SELECT '01/02/2020 10:00'::timestamptz, interval '-1 2:00', 'a\tb' FROM orders"
    resolved = mirrored.resolve(
        sql,
        search_path='"Sales"',
        TimeZone="Asia/Tokyo",
        DateStyle="SQL, DMY",
        IntervalStyle="sql_standard",
        standard_conforming_strings="off",
    )
    for part in ("'2020-02-01 01:00:00+00'", "'-1 days -02:00:00'", "'a\tb'", '"Sales".orders'):
        assert part in resolved.sql
    assert "'2020-01-02 10:00:00+00'" in mirrored.resolve(sql, search_path='"Sales"').sql


def test_user_in_the_search_path_is_the_analyst(mirrored):
    resolved = mirrored.run(mirrored.mirror.resolve("TABLE orders", user="Sales"))
    assert resolved.tables == {TableName("Sales", "orders")}


def test_tables_are_found_at_any_depth_and_not_in_names(mirrored):
    resolved = mirrored.resolve(
        """WITH users AS (SELECT 1 AS ":relid 1259") SELECT (SELECT max(id) FROM "Sales".orders), 'pg_type'
           FROM users, pg_roles"""
    )
    assert resolved.tables == {TableName("Sales", "orders"), TableName("pg_catalog", "pg_roles")}


def test_parameters_go_past_the_hundred_that_a_function_takes(mirrored):
    listed = ", ".join(f"${n}" for n in range(1, 301))
    resolved = mirrored.resolve(f"SELECT '$200', $$ $200 $$ /* /* ' */ */ FROM users WHERE id IN ({listed})")
    assert f"ARRAY[{listed}]" in resolved.sql
    assert "'$200'::text, ' $200 '::text" in flat(resolved).replace(" AS text", "")
    assert not resolved.impure


@pytest.mark.parametrize(
    ("sql", "culprit"),
    [
        ("SELECT random() FROM users", "random()"),
        ("SELECT clock_timestamp()", "clock_timestamp()"),
        ("SELECT current_setting('port')", "current_setting()"),
        ("SELECT version()", "version()"),
        ("SELECT pg_relation_size(1259)", "pg_relation_size()"),
        ("SELECT pg_partition_root(NULL)", "pg_partition_root()"),
        ("SELECT table_to_xml(NULL, true, true, '')", "table_to_xml()"),
        ("SELECT * FROM ts_stat('SELECT 1')", "ts_stat()"),
        ("SELECT 'a'::text @@ 'a'::text", "ts_match_tt()"),
        ("SELECT current_user", "current_user"),
        ("SELECT current_schema", "current_schema"),
        ("SELECT id::regclass FROM users", "type regclass"),
        ("SELECT ARRAY[id]::text::regrole[] FROM users", "type regrole[]"),
        ("SELECT * FROM json_to_record('{}') AS r (a regclass)", "type regclass"),
        ("SELECT makeaclitem(10, 10, 'SELECT', false)", "type aclitem"),
        ("SELECT to_json(NULL::users)", "type public.users"),
        ("SELECT * FROM json_to_record('{}') AS r (a users[])", "type public.users[]"),
        ("SELECT tableoid FROM users", "system columns"),
        ("SELECT 1 FROM users TABLESAMPLE SYSTEM (1)", "TABLESAMPLE"),
        ("SELECT 1 FROM (SELECT 1 FROM users FOR SHARE) u", "row locks"),
        ("WITH d AS (DELETE FROM users RETURNING id) TABLE d", "data-modifying WITH"),
        ("SELECT 1 FROM ONLY users", "ONLY"),
    ],
)
def test_what_depends_on_the_server_is_impure(mirrored, sql, culprit):
    assert culprit in mirrored.resolve(sql).impure


def test_everyday_stable_functions_are_pure(mirrored):
    resolved = mirrored.resolve(
        """SELECT date_trunc('day', placed), placed::date, extract(year FROM placed), to_char(placed, 'YYYY'),
                  placed + interval '1 day', placed > date '2020-01-01', placed AT TIME ZONE 'UTC', id || 'x',
                  concat(id, 'a'), to_jsonb(o), o, dp4sql.margin(id), to_timestamp('1', 'DD'),
                  age(placed, placed)
           FROM "Sales".orders o FETCH FIRST 1 ROW ONLY"""
    )
    assert (resolved.impure, resolved.reads_clock, resolved.groups_by_key) == (frozenset(), False, False)


@pytest.mark.parametrize("clock", ["now()", "current_date", "localtime(2)", "age(date '2000-01-01')"])
def test_the_transactions_clock_is_noted_and_pure(mirrored, clock):
    resolved = mirrored.resolve(f"SELECT {clock}")
    assert (resolved.reads_clock, resolved.impure) == (True, frozenset())


def test_too_many_joins_are_refused_but_the_word_in_a_string_is_not_one(mirrored):
    with pytest.raises(Refusal, match="more than 500 joins"):
        mirrored.resolve("SELECT FROM users" + "".join(f" CROSS JOIN users u{n}" for n in range(501)))
    assert mirrored.resolve(f"SELECT '{'join ' * 501}' FROM users").tables


def test_grouping_by_a_primary_key_is_noted(mirrored):
    assert mirrored.resolve("SELECT age FROM users GROUP BY id").groups_by_key


@pytest.mark.parametrize("literal", ["'now'", r"E'n\x6fw'", "$$NOW$$", "'n'\n'ow'"])
def test_a_frozen_clock_is_not_cached(mirrored, literal):
    sql = f"SELECT {literal}::timestamptz"
    assert mirrored.resolve(sql).sql != mirrored.resolve(sql).sql


def test_other_statements_are_cached(mirrored):
    sql = "SELECT now() - interval '1 day' > '2020-01-01'"
    assert mirrored.resolve(sql) is mirrored.resolve(sql)


@pytest.mark.parametrize(
    ("sql", "sqlstate", "message"),
    [
        ("SELECT hidden_key FROM users", "42703", 'column "hidden_key" does not exist'),
        ("SELECT * FROM hidden_table", "42P01", 'relation "hidden_table" does not exist'),
        ("SELEC 1", "42601", "syntax error"),
        ("DELETE FROM users", "25006", "read-only"),
        ("CREATE TABLE t ()", "25006", "read-only"),
        ("SELECT 1; SELECT 2", "0A000", "exactly one SELECT"),
        ("RETURN 1", "0A000", "exactly one SELECT"),
        ("", "0A000", "exactly one SELECT"),
        ("SELECT 1; END; COMMIT; BEGIN", "42601", "multiple commands"),
    ],
)
def test_errors_are_refusals_in_postgresqls_words(mirrored, sql, sqlstate, message):
    with pytest.raises(Refusal, match=message) as caught:
        mirrored.resolve(sql)
    assert caught.value.sqlstate == sqlstate


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM users WHERE email = 'A'",
        "SELECT count(*) FROM users WHERE email LIKE 'A%'",
        "SELECT count(*) FROM (SELECT email AS e FROM users) u GROUP BY e",
        "SELECT count(DISTINCT email) FROM users",
        "SELECT min(email) FROM users",
        "SELECT 1 FROM users JOIN users v USING (email)",
        "SELECT email FROM users UNION SELECT email FROM users",
        "SELECT 'a' IN (SELECT email FROM users)",
        "SELECT 'a' = (SELECT email FROM users)",
    ],
)
def test_citext_is_not_silently_compared_as_text(mirrored, sql):
    with pytest.raises(Refusal, match="cannot be compared") as caught:
        mirrored.resolve(sql)
    assert "lower(column)" in caught.value.hint


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM users JOIN users v USING (id)",
        "SELECT count(email) FROM users WHERE email IS NOT NULL AND email ILIKE 'a' AND email NOT ILIKE 'b'",
        "SELECT lower(email), length(email), count(*) FROM users WHERE email::text = 'A' GROUP BY 1, 2",
    ],
)
def test_citext_may_be_shown_or_used_as_explicit_text(mirrored, sql):
    assert "as_text" not in mirrored.resolve(sql).sql


def test_many_statements_resolve_at_once_and_leave_nothing_behind(mirrored):
    async def resolve_all():
        return await asyncio.gather(*(mirrored.mirror.resolve(f"SELECT {n} AS n") for n in range(40)))

    assert [r.sql for r in mirrored.run(resolve_all())] == [f"SELECT {n} AS n" for n in range(40)]
    left = mirrored.session.execute("SELECT count(*) FROM pg_proc WHERE proname ~ 'dp4sql_statement'")
    assert left.fetchone() == (0,)
