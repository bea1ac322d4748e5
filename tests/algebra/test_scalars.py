"""An analyst's expression, deparsed by PostgreSQL, lowered and printed, means what it meant."""

import functools

import pytest
from sqlglot import exp
from sqlglot.dialects.postgres import Postgres

from dp4sql_proxy.algebra.casts import parse_type
from dp4sql_proxy.algebra.dialect import parse
from dp4sql_proxy.algebra.ir import Call, Column, Constant
from dp4sql_proxy.algebra.nulls import never_null, rejects_null
from dp4sql_proxy.algebra.scalar_printing import print_expr, print_type
from dp4sql_proxy.algebra.scalars import Context, lower_scalar
from dp4sql_proxy.algebra.signatures import WINDOW_FUNCTIONS, is_aggregate
from dp4sql_proxy.errors import LimitExceeded, Unsupported
from dp4sql_proxy.planner.guards import guard
from dp4sql_proxy.policy.types import DATE, INTERVAL, NUMERIC, TEXT, UNKNOWN, SqlType, quote_name
from tests.support.postgres import create_database

MOOD = SqlType("Mood", schema="public", labels=("sad", "ok"))
SCHEMA = r"""
CREATE TYPE "Mood" AS ENUM ('sad', 'ok');
CREATE TABLE t (i int, b bigint, h smallint, n numeric(15,2), f float8, s text, v varchar(20), c char(4),
  d date, ts timestamp, tz timestamptz, iv interval, j jsonb, a int[], ok bool, m "Mood",
  "we""ird -- /* name" text);
INSERT INTO t VALUES
  (1, 2, 1, 3.50, 0.25, 'it''s a\b', 'Hello', 'ab', '2024-02-29', '2021-03-14 02:30', '2020-12-31 23:30+00',
   '1 mon 2 days 03:04:05.678', '{"a": {"b": [7]}, "n": 1.5}', '{1,2,3}', true, 'ok', 'x'),
  (2, 2, 2, -1.00, 9, '12', 'a%', 'abcd', '1995-01-01', '1999-12-31 23:59:59.9', '2021-06-01 12:00+00',
   '-36 hours', '[1]', '{5,NULL}', false, 'sad', '--');
INSERT INTO t (i) VALUES (1), (NULL);
"""
ALLOWED = r"""
-i + 1 - (-2) * b / 3 % 4
1.0 + 1e10 + 10000000000 - 1.5::numeric(10,2) + 1.555::numeric(10,2)
n * (1 - n) / 7 + f ^ 2 + |/ f + @ i
i::numeric(10,2)::float8::int + 2.5::int + 2.5::float8::int
c = 'ab' AND v <> 'x' OR NOT ok
v IN ('Hello', 'b') AND i NOT IN (3, 4) AND i IN (1, b)
i NOT IN (2, NULL)
i = ANY ('{1,NULL}') OR i = ANY ('{}') OR i = ANY ('[0:0][1:2]={{7,8}}')
i > ALL (ARRAY[0, h]) AND i <> ALL ('{}'::int[])
i = ANY (NULL::int[])
s = ANY ('{"it''s a\\b","NULL",NULL,"a,b"}')
i = ANY (a) OR i < ALL (a)
s LIKE ANY (ARRAY['1%', 'z%'])
i BETWEEN SYMMETRIC 5 AND 2
v LIKE 'a!%' ESCAPE '!' OR v NOT ILIKE 'h%' OR c LIKE 'ab'
v SIMILAR TO '(H|J)%' AND v !~* '^x'
(i, b) < (1, 3)
(i, b, h) >= (2, 2, 2)
(i, b) IN ((1, 2), (3, 4))
ROW(i, b) IS NULL
ROW(i, b) IS NOT NULL
(i, b) IS DISTINCT FROM (1, 2)
ARRAY[ok IS TRUE, ok IS NOT TRUE, ok IS FALSE, ok IS NOT FALSE, ok IS UNKNOWN, ok IS NOT UNKNOWN]
CASE v WHEN 'Hello' THEN 1 WHEN 'a%' THEN 2.5 END
CASE n WHEN 3.5::float8 THEN 'x' WHEN -1 THEN 'y' ELSE s END
CASE WHEN ok THEN n ELSE 0 END
COALESCE(i, b, 0) + NULLIF(i, b) + GREATEST(i, n) + LEAST(h, 1)
tz AT TIME ZONE 'Asia/Tokyo'
d AT TIME ZONE 'UTC'
ts AT TIME ZONE INTERVAL '-5 hours'
EXTRACT(YEAR FROM d) + EXTRACT('EPOCH' FROM iv) + date_part('DOW', d)
floor(extract(epoch FROM tz) / 300) * 300
date_trunc('Month', d)
d + INTERVAL '3' MONTH - INTERVAL '1 day 02:00'
iv::interval day
iv::interval year to month + iv::interval hour to minute + iv::interval day to second(1)
'1 day 02:00'::interval::interval day
ts::timestamp(0)
date(ts) - d
age(ts)
(d, d) OVERLAPS (d, iv)
(ts, iv) OVERLAPS (d, ts)
ARRAY[tz <@ tstzrange('2021-01-01', '2022-01-01'), int4range(1, 2, '(]') @> i, i <@ int4range(1, 2)]
ROW(i, v)
make_interval(days => i, secs => f) + make_interval(1, 2)
tz > now() - interval '100 years' AND d < current_date AND ts < localtimestamp(0)
current_timestamp(2)
to_char(d, 'YYYY "Q"Q') || to_char(n, 'FM990.00')
ts >= TO_TIMESTAMP('2020-01-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US')
SUBSTRING(v FROM h FOR 2) || SUBSTRING(c FOR 3) || substring(s FROM '[a-z]+') || substr(v, 2)
TRIM(c) || TRIM(LEADING 'H' FROM v) || TRIM(TRAILING 'o' FROM v) || POSITION('l' IN v)
s || i || ok || d || m || c || n
concat(s, 1, 'a', NULL, ok, c) || concat_ws('-', i, d)
v COLLATE "C" < 'a'
j -> 'a' -> 'b' ->> 0
(j ->> 'n')::numeric + (j -> 'n')::float8
j ? 'a' AND j @> '{"n": 1.5}' AND j ?| ARRAY['n']
jsonb_extract_path_text(j, 'a', 'b', '0') || (j #>> '{n}')
j['a']['b'][0]
a[2] + cardinality(a)
m > 'sad' AND m IN ('ok') AND m::text = 'ok'
width_bucket(n, 0, 10, 5) + width_bucket(i, ARRAY[0, 2, 5])
'a\b''c -- /* $1 */ ::int' || E'\n' || '"' || "we""ird -- /* name"
'ab'::char(3) || 'abcdef'::varchar(3) || '2020-01-02'::text::date
'NaN'::numeric > n AND f < 'Infinity'
""".strip().splitlines()
OTHERS = r"""
repeat(s, i) || format('%s', i)
a[1:2] || a[:1] || a[2:]
(a || a)[4]
OVERLAY(s PLACING 'a' FROM 1 FOR 2)
SUBSTRING(s SIMILAR '%#"a#"%' ESCAPE '#')
concat(VARIADIC a)
s IS NFD NORMALIZED AND normalize(s, NFKC) = s
ARRAY[[i, 1], [2, 3]]
ARRAY[]::int[]
B'101' || i::bit(4)
s::"char"
jsonb_build_object('k', i) ->> 'k'
jsonb_set(j, '{0}', '1', create_if_missing => false)
CASE WHEN ok THEN gcd(i, 4) ELSE 0 END + 1
current_user = session_user
""".strip().splitlines()


@functools.cache
def session():
    """In one transaction, so that the clock stands still."""
    connection = create_database(SCHEMA).connect(prepare_threshold=None)
    connection.execute("BEGIN; SET TIME ZONE 'Asia/Kathmandu'")
    return connection


@functools.cache
def columns():
    types = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
    types += " WHERE attrelid = 'public.t'::regclass"
    with session().transaction(force_rollback=True):
        session().execute("SET LOCAL search_path = ''")
        return {name: Column(name, parse_type(type, [MOOD])) for name, type in session().execute(types)}


def deparsed(query):
    with session().transaction(force_rollback=True):
        session().execute(
            f"CREATE FUNCTION f() RETURNS void BEGIN ATOMIC {query}; END; SET LOCAL search_path = ''"
        )
        body = session().execute("SELECT pg_get_function_sqlbody('public.f'::regproc)").fetchone()[0]
    return body.removeprefix("BEGIN ATOMIC").removesuffix(";\nEND")


def lowered(text):
    node = parse(deparsed(f"SELECT {text} AS x FROM t")).expressions[0].this
    context = Context((MOOD,), session().execute("SELECT now()::text").fetchone()[0])
    return lower_scalar(node, lambda n: columns()[n.name] if isinstance(n, exp.Column) else None, context)


def results(sql):
    with session().transaction():
        return session().execute(f"SELECT ({sql})::text, pg_typeof({sql}) FROM t ORDER BY ctid").fetchall()


def printed(expr):
    return print_expr(expr, lambda column: quote_name(column.name))


@pytest.mark.parametrize("text", ALLOWED + OTHERS)
def test_an_expression_keeps_its_value_and_type(text):
    expr, expected = lowered(text), results(text)
    assert results(printed(expr)) == expected
    if expr.type != UNKNOWN:
        assert results(f"NULL::{print_type(expr.type)}")[0][1] == expected[0][1]
    if text in ALLOWED:
        assert results(printed(guard(expr))) == expected


@pytest.mark.parametrize("text", ALLOWED)
def test_what_is_claimed_about_nulls_holds(text):
    expr = lowered(text)
    full, _, only_i, _ = (value for value, _ in results(printed(guard(expr))))
    unset = {column for name, column in columns().items() if name != "i"}
    assert not (rejects_null(expr, unset) and only_i == "true")
    assert not (never_null(expr, {columns()["i"]}) and only_i is None)
    assert not (never_null(expr, set(columns().values())) and full is None)


@pytest.mark.parametrize(
    ("text", "rejects"),
    [
        ("b + 1 > 0 AND i = 1", True),
        ("b IS NOT NULL", True),
        ("b IN (1, 2) OR b::text LIKE 'a'", True),
        ("(b > 0) IS TRUE", True),
        ("b > 0 OR i = 1", False),
        ("b IS NULL", False),
        ("(b > 0) IS NOT TRUE", False),
        ("COALESCE(b, 0) = 0", False),
        ("i IN (1, b)", False),
        ("b <> ALL (a)", False),
        ("concat(b) = ''", False),
    ],
)
def test_conditions_that_reject_null_are_told_from_those_that_may_not(text, rejects):
    assert rejects_null(lowered(text), {columns()["b"]}) == rejects


@pytest.mark.parametrize(
    ("text", "expected"),
    [("i::bigint = 1", True), ("COALESCE(b, 0)", True), ("i + 1", False), ("i::smallint", False)],
)
def test_an_expression_that_a_guard_may_make_null_is_not_called_never_null(text, expected):
    assert never_null(lowered(text), {columns()["i"]}) == expected


@pytest.mark.parametrize(
    ("text", "constant"),
    [
        ("1::numeric", Constant("1", NUMERIC)),
        ("1.5::numeric(4,2)", Constant("1.50", SqlType("numeric", (4, 2)))),
        ("'a'::varchar::text || '%'", Constant("a%", TEXT)),
        ("INTERVAL '3' MONTH", Constant("3 mons", INTERVAL)),
        ("'2020-01-02'::text::date", Constant("2020-01-02", DATE)),
    ],
)
def test_exact_casts_of_constants_are_folded(text, constant):
    assert lowered(text) == constant


def test_a_long_list_is_one_flat_call():
    assert len(lowered(" OR ".join(f"i = {n}" for n in range(3000))).args) == 3000
    among = lowered(f"v IN ({', '.join(repr(str(n)) for n in range(3000))})")
    assert isinstance(among, Call) and among.name == "in" and len(among.args) == 3001


def test_nesting_that_repeats_an_operand_is_refused_before_it_explodes():
    text = "i"
    for _ in range(30):
        text = f"CASE {text} WHEN 1 THEN 2 WHEN 2 THEN 1 END"
    with pytest.raises(LimitExceeded):
        lowered(text)


@pytest.mark.parametrize(
    "text",
    [
        "s::xml IS DOCUMENT",
        "xmlelement(name a)",
        "ARRAY(SELECT 1)",
        "information_schema._pg_index_position(1, h)",
    ],
)
def test_syntax_that_we_do_not_read_is_refused(text):
    with pytest.raises(Unsupported):
        lowered(text)


def test_no_word_that_sqlglot_knows_is_taken_for_a_keyword_when_it_is_a_name():
    words = sorted(
        {word.lower() for word in Postgres.Tokenizer.KEYWORDS if word.isidentifier()} | {"auto", "totals"}
    )
    for word in words:
        name = quote_name(word)
        query = f"SELECT {name}.{name} FROM (SELECT 1 AS {name}) {name} JOIN t ON true GROUP BY 1 ORDER BY 1"
        select = parse(deparsed(query))
        assert select.args["from_"].this.this.alias == word
        assert select.expressions[0].unalias().name == word
        assert not select.find(exp.Join).args.get("kind")


def test_calls_keep_their_names_and_arguments():
    select = parse(
        deparsed("SELECT log(2, n), date_trunc('day', ts), count(DISTINCT i) FROM t GROUP BY 1, 2")
    )
    calls = {call.name: call.expressions for call in select.find_all(exp.Anonymous)}
    assert calls["log"][1].name == "n" and calls["date_trunc"][1].name == "ts"
    assert isinstance(calls["count"][0], exp.Distinct)


def test_a_subquery_may_start_with_a_parenthesised_branch():
    select = parse(deparsed("SELECT i IN ((SELECT 1 LIMIT 1) UNION SELECT 2 ORDER BY 1 LIMIT 1) FROM t"))
    union = select.find(exp.In).args["query"].this
    assert isinstance(union, exp.Union) and union.args["limit"] and union.this.this.args["limit"]


@pytest.mark.parametrize(
    "sql", ["", "VACUUM", "SELECT 'open", "SELECT (1 + 2 * 3)", "SELECT 1; SELECT 2", "SELECT f("]
)
def test_text_that_the_deparser_would_not_write_is_refused(sql):
    with pytest.raises(Unsupported):
        parse(sql)


def test_deep_nesting_gets_a_clear_refusal():
    with pytest.raises(LimitExceeded):
        parse("SELECT " + "(" * 100_000 + "1" + ")" * 100_000)


def test_every_aggregate_of_postgres_is_known_as_one():
    built_in = "SELECT DISTINCT proname FROM pg_proc WHERE prokind IN ('a', 'w') AND oid < 16384"
    names = {name for (name,) in session().execute(built_in)}
    assert {name for name in names if not is_aggregate(name)} == WINDOW_FUNCTIONS
