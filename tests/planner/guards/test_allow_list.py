"""Every row of the allow-list's tables, and random compositions of them, run over stored values."""

import os
import random
import re
from dataclasses import replace
from decimal import Decimal

import pytest

from dp4sql_proxy.algebra.ir import Cast, Column, Constant
from dp4sql_proxy.algebra.scalar_printing import print_type
from dp4sql_proxy.algebra.signatures import COMPARISONS, SIGNATURES, call, kind, result_type
from dp4sql_proxy.algebra.walk import reads
from dp4sql_proxy.planner.guards import casts, guard, is_allowed
from dp4sql_proxy.planner.guards.comparisons import FAMILIES
from dp4sql_proxy.planner.guards.expressions import RULES, guarded
from dp4sql_proxy.planner.guards.times import FIELDS
from dp4sql_proxy.planner.guards.values import UNBOUNDED, any_value
from dp4sql_proxy.policy.types import NUMERIC, SqlType
from tests.support.extremes import VALUES, column, connection, differences, rows_for, sql, type_of

COMPOSITIONS = int(os.environ.get("DP4SQL_TEST_COMPOSITIONS", "400"))
SEED = int(os.environ.get("DP4SQL_TEST_SEED", "1"))

ZONES = ["Asia/Kathmandu", "UTC+167"]
REGEXES = ["^[a-z]+$", "(l+)o", r"\d{2,4}"]
UNITS = ["millennium", "decade", "year", "quarter", "month", "day", "hour", "second", "microseconds"]
DATE_FORMATS = ["YYYY-MM-DD", "YYYY-MM-DD HH24:MI:SS"]
MODIFIED = [("numeric", 5, 2), ("numeric", 3), ("numeric", 1000, 999), ("varchar", 2), ("bpchar", 9)]
MODIFIED += [("timestamp", 0), ("timestamptz", 0), ("time", 0), ("interval", 0)]


def constants_for(name, kinds):
    """For the arguments that must be constants: their positions, and lists of values to try."""
    last = kinds[-1] if kinds else None
    match name, len(kinds):
        case "extract" | "date_part", _:
            return {0: sorted(FIELDS[last])}
        case "date_trunc", 2:
            return {0: UNITS + ["week"] * (last != "interval")}
        case "date_trunc", 3:
            return {0: UNITS, 2: ZONES}
        case "timezone", _:
            return {0: ZONES if kinds[0] == "text" else ["-05:30:00"]}
        case "date_bin", _:
            return {0: ["00:15:00", "1000000 days", "00:00:00.000001"]}
        case "to_char", _ if kinds[0] == "interval":
            return {1: ["YYYY MM DD HH24:MI:SS.US", "FMHH12"]}
        case "to_char", _ if kinds[0].startswith("timestamp"):
            return {1: ["YYYY-MM", 'IYYY "W"IW Q Day TMMonth J RM CC Y,YYY DDDth HH12 am TZ OF SSSS BC']}
        case "to_char", _:
            return {1: ["FM999,990.00", "LS9G999D9%", "0" * 100]}
        case "to_date" | "to_timestamp", 2:
            return {1: DATE_FORMATS}
        case "~" | "!~" | "~*" | "!~*" | "substring", 2 if last == "text":
            return {1: REGEXES}
        case "regexp_replace", count:
            return {1: [*REGEXES, ""], 2: ["", r"<\&\1>"]} | ({3: ["g", "gi"]} if count == 4 else {})
        case "similar_to_escape", _:
            return {0: ["%(a|b)_"]}
        case "array_to_string", _:
            return {1: ["", ", ", "🙂"]}
        case "like_escape", _:
            return {1: ["!", ""]}
        case "@>" | "<@" | "&&", _:
            return {1: ['{"a": 1}' if last == "jsonb" else "{a}"]}
    return {}


def calls_of(name, kinds):
    if name == "width_bucket" and len(kinds) == 2:
        threshold = Constant(VALUES[kinds[0]][0][0], type_of(kinds[0]))
        return [call(name, column(kinds[0]), call("array", threshold))]
    fixed = constants_for(name, kinds)

    def argument(place, turn):
        if place not in fixed:
            return column(kinds[place])
        return Constant(fixed[place][turn % len(fixed[place])], type_of(kinds[place]))

    turns = range(max(map(len, fixed.values()), default=1))
    return [call(name, *(argument(place, turn) for place in range(len(kinds)))) for turn in turns]


def expressions_of(name):
    if name == "::":
        pairs = [kinds for _, kinds in casts.RULES]
        return [Cast(column(a), SqlType("_varchar") if b == "array" else type_of(b)) for a, b in pairs] + [
            Cast(column(source), SqlType(source, tuple(modifiers))) for source, *modifiers in MODIFIED
        ]
    if name in (*COMPARISONS, "is not distinct from", "in"):
        families = [[kind for kind in family.split() if kind in VALUES] for family in FAMILIES] + [["array"]]
        return [call(name, column(a), column(b)) for family in families for a in family for b in family]
    if name in ("least", "greatest", "nullif", "coalesce"):
        return [
            call(name, column(kind), column(kind)) for kind in ("int4", "numeric", "float8", "date", "text")
        ]
    if name in ("concat", "concat_ws"):
        sources = [a for _, (a, b) in casts.RULES if b == "text"]
        return [call(name, column("text"), column(kind)) for kind in sources]
    return [expr for rule, kinds in RULES if rule == name for expr in calls_of(name, kinds)]


SYNTAX = (
    "::",
    "=",
    "<",
    "is not distinct from",
    "in",
    "least",
    "greatest",
    "nullif",
    "coalesce",
    "concat",
    "concat_ws",
)
NAMES = sorted({name for name, _ in RULES}) + list(SYNTAX)


def as_stored(expr):
    return guarded(expr, {c: replace(any_value(c), stored=True) for c in reads(expr)})


def outside_bounds(value):
    """A condition that holds where a value breaks what the guards claim to know of it."""
    name = kind(value.type)
    if value.type.is_text:
        return f"octet_length(x) > {min(value.high, 2**31)}"
    if name in ("date", "timestamp", "timestamptz"):
        days = "(x::date - date '0001-01-01' + 1)"
        bounds = (
            f"{days} NOT BETWEEN {max(int(value.low) - 1, -(2**31))} AND {min(int(value.high) + 1, 2**31)}"
        )
        return f"CASE WHEN isfinite(x) THEN {bounds} ELSE {not value.special} AND x IS NOT NULL END"
    if name == "interval" and value.high < UNBOUNDED:
        days = " + ".join(
            f"abs(date_part('{f}', x)) * {n}" for f, n in (("year", 372), ("day", 1), ("hour", 1 / 24))
        )
        return f"{days} > {int(value.high) + 1}"
    if not value.type.is_number:
        return "false"
    x = "x::text::numeric"
    tests = [f"{x} < {int(value.low) - 1}"] * (value.low > -UNBOUNDED) + [f"{x} > {int(value.high) + 1}"] * (
        value.high < UNBOUNDED
    )
    tests.append(
        f"x <> 0 AND abs({x}) < 1e-{value.scale}"
        if value.type.is_float
        else f"min_scale({x}) > {value.scale}"
    )
    return f"CASE WHEN x::text ~ '[NI]' THEN {value.special is False} ELSE {' OR '.join(tests)} END"


def run_over_extremes(expr, most=1500):
    """Fails if any row raises, or gives a value that later guards would not expect."""
    value = as_stored(expr)
    rows = f"SELECT {sql(value.expr)} AS x FROM {rows_for(expr, most=most)} OFFSET 0"
    try:
        found = (
            connection()
            .execute(
                f"SELECT count(x), min(left(x::text, 60)) FILTER (WHERE {outside_bounds(value)})"
                f" FROM ({rows}) r"
            )
            .fetchone()[1]
        )
    except Exception as error:
        pytest.fail(f"{sql(expr)[:1000]}: {str(error)[:200]}", pytrace=False)
    assert found is None, sql(expr)[:1000]


def test_every_signature_has_a_guard_and_every_guard_a_signature():
    assert RULES.keys() == SIGNATURES.keys()


@pytest.mark.parametrize("name", NAMES)
def test_no_stored_value_makes_a_guarded_call_raise(name):
    for expr in expressions_of(name):
        run_over_extremes(expr)


@pytest.mark.parametrize("name", NAMES)
def test_guards_change_neither_type_nor_value_of_ordinary_rows(name):
    for expr in expressions_of(name):
        safe = guard(expr)
        types = [f"pg_typeof((SELECT {sql(e)} FROM {rows_for(expr)} LIMIT 0))" for e in (expr, safe)]
        found = (
            connection().execute(f"SELECT {', '.join(types)}, '{print_type(expr.type)}'::regtype").fetchone()
        )
        assert len(set(found)) == 1, sql(expr)
        assert [row for row in differences(expr, safe) if not is_documented(expr, row)] == [], sql(expr)


def is_documented(expr, row):
    """The differences that docs/functions.md owns up to."""
    *operands, expected, got = row
    match getattr(expr, "name", "::"):
        case "make_date" | "make_timestamp" if operands[0].startswith("-"):
            return got is None  # a year BC
        case "round" | "trunc" if operands[-1] == "400":
            return got is None
        case "to_date" | "to_timestamp" if not re.match(r"\d{4}-", operands[0]):
            return got is None  # PostgreSQL makes the year 1 BC out of an empty string
    # Trailing zeros, and the sign of a float's zero.
    return expr.type.is_number and None not in (expected, got) and Decimal(expected) == Decimal(got)


def test_the_extreme_values_do_make_unguarded_calls_raise():
    for expr in (call("+", column("int4"), column("int4")), Cast(column("text"), NUMERIC)):
        with pytest.raises(Exception, match=r"out of range|invalid input|overflow"):
            connection().execute(f"SELECT {sql(expr)} FROM {rows_for(expr)}")


def test_compositions_never_raise():
    chance = random.Random(SEED)
    makers = {}
    for name, kinds in RULES:
        makers.setdefault(kind(result_type(name, [type_of(k) for k in kinds])), {}).setdefault(
            name, []
        ).append(kinds)
    for _, (source, target) in casts.RULES:
        if target != "array":
            makers.setdefault(target, {}).setdefault("::", []).append((source,))

    def compose(wanted, depth, columns):
        if depth == 0 or wanted not in makers:
            if chance.random() < 0.3:
                text = chance.choice([v for values in VALUES[wanted] for v in values if len(v) < 500])
                return Constant(text, type_of(wanted))
            return columns.setdefault((wanted, chance.randrange(2)), column(wanted))
        if chance.random() < 0.1 and wanted not in ("json", "array"):
            parts = (compose(wanted, depth - 1, columns) for _ in range(2))
            return call(chance.choice(["least", "greatest", "coalesce", "nullif"]), *parts)
        name = chance.choice(sorted(makers[wanted]) + ["::"] * 3 * ("::" in makers[wanted]))
        kinds = chance.choice(makers[wanted][name])
        if name == "::":
            return Cast(compose(kinds[0], depth - 1, columns), type_of(wanted))
        shape = chance.choice(calls_of(name, kinds))
        args = [
            compose(kind(a.type), chance.randrange(depth), columns) if reads(a) else a for a in shape.args
        ]
        return call(name, *args)

    ran = 0
    for _ in range(COMPOSITIONS):
        wanted = chance.choice(
            [
                "int4",
                "int8",
                "numeric",
                "float8",
                "float4",
                "text",
                "interval",
                "date",
                "timestamp",
                "timestamptz",
            ]
        )
        expr = compose(wanted, chance.randrange(2, 5), {})
        if is_allowed(expr):
            run_over_extremes(expr, most=400)
            ran += 1
    assert ran > COMPOSITIONS // 2


def test_no_constant_operand_removes_a_guard_that_is_needed():
    cases = [
        (expr, place, text)
        for name, kinds in RULES
        for expr in calls_of(name, kinds)[:1]
        for place, arg in enumerate(expr.args)
        if isinstance(arg, Column)
        for values in VALUES[arg.name]
        for text in values
    ]
    for expr, place, text in random.Random(SEED).sample(cases, min(len(cases), 3 * COMPOSITIONS)):
        args = [Constant(text, arg.type) if i == place else arg for i, arg in enumerate(expr.args)]
        if is_allowed(expr := call(expr.name, *args)):
            run_over_extremes(expr, most=400)
