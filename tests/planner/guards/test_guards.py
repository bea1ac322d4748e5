"""What the guards cost, what they refuse, and how they treat constants and text in a format."""

import itertools
import os
import random

import psycopg
import pytest

from dp4sql_proxy.algebra.ir import Case, Cast, Column, Constant
from dp4sql_proxy.algebra.signatures import call
from dp4sql_proxy.algebra.walk import subexpressions
from dp4sql_proxy.errors import LimitExceeded, Unsupported
from dp4sql_proxy.planner.guards import canonical, guard, is_allowed
from dp4sql_proxy.planner.guards.values import BadConstant
from dp4sql_proxy.policy.types import (
    DATE,
    INT4,
    INT8,
    INTERVAL,
    NUMERIC,
    TEXT,
    TIMESTAMP,
    SqlType,
)
from tests.support.extremes import column, connection, differences, rows_for, sql

PRICE = Column("numeric", SqlType("numeric", (15, 2)))
NAME = Column("varchar", SqlType("varchar", (55,)))
DAY, STAMP, WORD, COUNT = map(column, ("date", "timestamp", "text", "int4"))


def text(value):
    return Constant(value, TEXT)


def integer(value):
    return Constant(str(value), INT4)


def on_texts(expr, texts):
    """The expression's results where WORD takes each of the texts."""
    rows = f"unnest(%s::text[]) WITH ORDINALITY t{WORD.id} (v, n) ORDER BY n"
    query = f"SELECT ({sql(expr).replace('%', '%%')})::text FROM {rows}"
    return [result for (result,) in connection().execute(query, [texts])]


@pytest.mark.parametrize(
    "expr",
    [
        call("*", PRICE, call("-", Constant("1", NUMERIC), PRICE)),
        call("/", call("*", PRICE, PRICE), Constant("7.0", NUMERIC)),
        call("<", DAY, call("+", Constant("1995-01-01", DATE), Constant("3 mons", INTERVAL))),
        call("extract", text("year"), DAY),
        Cast(call("extract", text("month"), DAY), INT4),
        call("date_trunc", text("day"), STAMP),
        Cast(STAMP, DATE),
        call("*", call("/", COUNT, integer(10)), integer(10)),
        call("*", Cast(COUNT, INT8), COUNT),
        call("~~", WORD, text("%green%")),
        call("substring", WORD, integer(1), integer(2)),
        call("||", call("lower", Cast(NAME, TEXT)), text("!")),
        Cast(
            call(
                "least", call("greatest", column("numeric"), Constant("0", NUMERIC)), Constant("9", NUMERIC)
            ),
            INT4,
        ),
    ],
    ids=sql,
)
def test_what_types_and_constants_make_safe_gets_no_guard(expr):
    assert guard(expr) == expr


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        ("int4", lambda x: call("*", x, COUNT)),
        ("float8", lambda x: call("/", column("float8"), x)),
        ("float8", lambda x: call("power", x, column("float8"))),
        ("numeric", lambda x: call("*", x, column("numeric"))),
        ("timestamp", lambda x: call("+", x, column("interval"))),
        ("interval", lambda x: call("*", x, column("float8"))),
        ("text", lambda x: call("replace", x, text("a"), text("aaaa"))),
        ("json", lambda x: Cast(Cast(x, SqlType("jsonb")), SqlType("json"))),
    ],
)
def test_nested_guards_grow_in_proportion(kind, step):
    def size(depth):
        expr = column(kind)
        for _ in range(depth):
            expr = step(expr)
        return sum(1 for _ in itertools.islice(subexpressions(guard(expr)), 100_000))

    assert size(16) < 3 * size(8)


@pytest.mark.parametrize(
    ("expr", "named"),
    [
        (call("repeat", WORD, COUNT), r"repeat\(text, int4\)"),
        (call("pg_sleep", column("float8")), "pg_sleep"),
        (call("~", WORD, WORD), "must be a constant"),
        (call("~", WORD, text(r"(a*)*\1")), "too long"),
        (call("~", WORD, text(r"[\]](a*)\1")), "too long"),
        (call("~", WORD, text(r"(a*)\c\\1")), "too long"),
        (call("~", WORD, text("[[.].][](?=a)[x]")), "regular expression"),
        (call("~", WORD, text("(?=a)b")), "too long"),
        (call("~", WORD, text("(?x) a")), "too long"),
        (call("~", WORD, text("((a{200}){200})")), "too long"),
        (call("timezone", WORD, STAMP), "time zone must be a constant"),
        (call("to_char", COUNT, text("9.9.9")), "format"),
        (call("to_char", column("interval"), text("Day")), "format"),
        (call("to_date", WORD, text("IYYY-MM")), "format"),
        (Cast(WORD, SqlType("jsonb")), "cast from text to jsonb"),
        (Cast(WORD, SqlType("bpchar", (10_000_000,))), "cast"),
        (call("=", *[Column("a", SqlType("_json"))] * 2), "_json"),
        (call("array", column("array"), column("array")), "ARRAY"),
        (call("array_to_string", column("array"), WORD), "must be a constant"),
        (call("array_to_string", column("array"), text("12345")), "longer than 4 bytes"),
        (call("array_to_string", Column("a", SqlType("_numeric")), text(",")), "array of numeric"),
        (call("row", WORD, call("row", WORD)), "row"),
        (call("row", WORD, column("json")), "row"),
        (call("collate", WORD, text("C")), "collate"),
    ],
)
def test_what_could_fail_or_run_long_is_refused_by_name(expr, named):
    with pytest.raises(Unsupported, match=named) as refusal:
        guard(expr)
    assert refusal.value.hint
    assert not is_allowed(expr)


@pytest.mark.parametrize(
    "expr",
    [
        call("/", COUNT, integer(0)),
        call("+", integer(2**31 - 1), integer(1)),
        call("substring", WORD, integer(1), integer(-1)),
        call("split_part", WORD, text(","), integer(0)),
        call("ln", Constant("0", NUMERIC)),
        call("~~", WORD, text("a\\")),
        call("~", WORD, text("(a")),
        call("date_trunc", text("fortnight"), STAMP),
        call("extract", text("hour"), DAY),
        call("date_bin", Constant("1 mon", INTERVAL), STAMP, STAMP),
        call("to_date", text("2023-02-29"), text("YYYY-MM-DD")),
        call("make_date", COUNT, integer(13), integer(1)),
        Cast(text("soon"), TIMESTAMP),
        Cast(text("3000000000"), INT4),
    ],
    ids=sql,
)
def test_a_wrong_constant_is_an_error_and_not_a_null(expr):
    with pytest.raises(BadConstant):
        guard(expr)


def test_an_arm_that_a_constant_test_rules_out_may_hold_a_wrong_constant():
    zero = integer(0)
    expr = Case(((call("<>", zero, zero), call("/", COUNT, zero)),), integer(5), INT4)
    assert connection().execute(f"SELECT DISTINCT {sql(guard(expr))} FROM {rows_for(COUNT)}").fetchall() == [
        (5,)
    ]


@pytest.mark.parametrize(
    "expr", [call("timezone", text("Mars/Olympus"), STAMP), call("~", WORD, text("[z-a]"))]
)
def test_a_constant_that_only_postgres_can_vet_fails_even_when_no_row_reaches_it(expr):
    no_rows = f"FROM {rows_for(expr)} WHERE g::text = 'none'"
    assert connection().execute(f"SELECT {sql(expr)} {no_rows}").fetchall() == []
    with pytest.raises(psycopg.DataError):
        connection().execute(f"SELECT {sql(guard(expr))} {no_rows}")


def test_a_long_sum_of_integers_is_narrowed_once():
    expr = COUNT
    for _ in range(100):
        expr = call("+", expr, COUNT)
    assert sql(guard(expr)).count("LEAST") == 1
    assert differences(expr, guard(expr), ordinary=False) == []


def test_an_expression_too_deep_to_print_is_refused_while_planning():
    expr = column("float8")
    for _ in range(120):
        expr = call("*", expr, column("float8"))
    with pytest.raises(LimitExceeded, match="nested"):
        guard(expr)


def test_infinite_dates_survive_arithmetic():
    expr = guard(call("+", Cast(Cast(WORD, DATE), TIMESTAMP), Cast(text("1 day"), INTERVAL)))
    assert on_texts(expr, ["infinity", "-infinity"]) == ["infinity", "-infinity"]


@pytest.mark.parametrize(("elements", "length"), [(10_000, "19999"), (10_001, None)])
def test_an_array_of_too_many_numbers_is_joined_to_null(elements, length):
    numbers = Constant("{" + ",".join("1" * elements) + "}", SqlType("_int4"))
    assert on_texts(guard(call("length", call("array_to_string", numbers, text(",")))), [""]) == [length]


def test_doubling_text_again_and_again_ends_in_null():
    expr = WORD
    for _ in range(20):
        expr = call("replace", expr, text("a"), text("aaaa"))
    assert on_texts(guard(call("length", expr)), ["a", "b"]) == [None, "1"]


@pytest.mark.parametrize(
    "layout",
    ["YYYY-MM-DD", "DD/MM/YYYY", "YYYYMMDD", "Mon DD, YYYY", "DD Month YYYY", "YYYY-MM", "yyyymmddhh24miss",
     'YYYY-MM-DD"T"HH24:MI:SS.US', "HH24:MI DD.MM.YYYY", "YYYY-MM-DD HH24:MI:SS.MS"],
)  # fmt: skip
def test_text_in_a_format_is_read_as_postgres_reads_it_and_mangled_text_never_raises(layout):
    stamps = "generate_series(timestamp '1999-12-25', '2001-03-05', '19:07:11.5')"
    good = [
        t
        for (t,) in connection().execute(
            f"SELECT to_char(t, %s) FROM {stamps} t", [layout.replace("Month", "FMMonth")]
        )
    ]
    expr = call("to_timestamp", WORD, text(layout))
    assert on_texts(guard(expr), good) == on_texts(expr, good)
    check_mangled(expr, good)


@pytest.mark.parametrize(
    ("kind", "good"),
    [
        (
            "date",
            ["2024-02-29", "2000/2/9", "19991231", "Jan 5, 2020", "31 December 1999", "2020-01-31T10:00:00Z"],
        ),
        ("timestamptz", ["2024-02-29 23:59:59.5+05:30", "2020-01-31T10:00-08", "Feb 28 2021 1:05 UTC"]),
        ("time", ["23:59:59.999", "1:05"]),
        (
            "interval",
            ["1 year 2 mons 3 days 04:05:06", "-1.5 days", "3 hours 20 minutes 5 seconds", "2 weeks"],
        ),
        ("int2", ["32767", " -32768", "+0"]),
        ("float4", ["1.5e38", "-.5", "1e-30"]),
        ("numeric", ["12.50", "1e100", "5."]),
        ("bool", ["TRUE", "off", "0"]),
        ("uuid", ["A0EEBC999C0B4EF8BB6D6BB9BD380A11"]),
    ],
)
def test_casts_read_the_usual_forms_and_mangled_text_never_raises(kind, good):
    expr = Cast(WORD, SqlType(kind))
    assert on_texts(guard(expr), good) == on_texts(expr, good)
    check_mangled(expr, good)


@pytest.mark.parametrize(
    ("kind", "pieces"),
    [
        (
            "timestamptz",
            'YYYY Y,YYY IYYY CC Q MM Mon RM DD DDD J W IW HH AM BC SSSS FF3 TZ OF th FM TM FX \\ " é',
        ),
        ("interval", 'YYYY MM DD HH HH24 MI SS MS US FM : "a"'),
        ("numeric", "9 0 9 0 , . G D S L FM %"),
        ("float8", "9 0 9 0 , . G D S L FM %"),
        ("int8", "9 0 9 0 , . G D S L FM %"),
    ],
)
def test_no_format_that_to_char_is_allowed_can_raise(kind, pieces):
    chance, value = random.Random(0), column(kind)
    formats = {"".join(chance.choices(pieces.split(), k=chance.randrange(1, 6))) for _ in range(600)}
    calls = [call("to_char", value, text(format)) for format in sorted(formats)]
    allowed = [sql(guard(expr)) for expr in calls if is_allowed(expr)]
    assert len(allowed) > 20
    connection().execute(f"SELECT {', '.join(allowed)} FROM {rows_for(value)}")


def test_no_format_that_to_timestamp_is_allowed_can_raise():
    chance = random.Random(0)
    stamps = "generate_series(timestamp '1999-12-25', '2000-03-05', '49:07:11.5')"
    for _ in range(int(os.environ.get("DP4SQL_TEST_COMPOSITIONS", "400")) // 10):
        fields = [
            "YYYY",
            chance.choice(["MM", "Mon", "Month"]),
            "DD",
            "HH24",
            "MI",
            "SS",
            chance.choice(["MS", "US"]),
        ]
        fields = fields[: chance.randrange(1, 8)]
        if chance.random() < 0.5:
            chance.shuffle(fields)
        layout = "".join(field + chance.choice(["", "", "-", " ", ".", ", ", '"T"']) for field in fields)
        if is_allowed(expr := call("to_timestamp", WORD, text(layout))):
            written = connection().execute(
                f"SELECT to_char(t, %s) FROM {stamps} t", [layout.replace("Month", "FMMonth")]
            )
            check_mangled(expr, [word for (word,) in written], count=500)


def check_mangled(expr, good, count=4000):
    chance = random.Random(0)

    def mangle(word):
        for _ in range(chance.randrange(1, 4)):
            at = chance.randrange(len(word) + 1)
            word = (
                word[:at]
                + chance.choice(["", "", *"0123456789-+:., /TeZ"])
                + word[at + chance.randrange(2) :]
            )
        return word

    texts = [mangle(chance.choice(good)) for _ in range(count)]
    results = on_texts(guard(expr), texts)
    accepted = {word: result for word, result in zip(texts, results, strict=True) if result is not None}
    assert 0 < len(accepted) < len(set(texts))
    if not expr.type.is_float:  # which loses -0 and the smallest values
        assert on_texts(expr, list(accepted)) == list(accepted.values())


@pytest.mark.parametrize(
    ("kind", "spellings"),
    [
        ("numeric", ["1", "1.0", "1.00"]),
        ("float8", ["0", "-0"]),
        ("float4", ["0", "-0"]),
        ("bpchar", ["a", "a  "]),
        ("interval", ["1 mon", "30 days", "720 hours", "2 mons -30 days", "31 days -24 hours"]),
    ],
)
def test_equal_keys_get_one_spelling(kind, spellings):
    key = Cast(WORD, SqlType(kind))
    assert len(set(on_texts(call("concat", canonical(key)), spellings))) == 1
    assert set(on_texts(call("=", canonical(key), key), spellings)) == {"true"}
    stored = column(kind)
    assert (
        connection().execute(f"SELECT count({sql(canonical(stored))}) FROM {rows_for(stored)}").fetchone()[0]
    )


def test_keys_with_no_one_spelling_are_refused():
    for name in ("jsonb", "_numeric"):
        with pytest.raises(Unsupported, match="key"):
            canonical(Column("key", SqlType(name)))
