"""Guards for casts."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from dp4sql_proxy.algebra.casts import fold_cast
from dp4sql_proxy.algebra.ir import Cast, Constant
from dp4sql_proxy.algebra.signatures import (
    FLOAT,
    INTEGER,
    MOMENT,
    NUMBER,
    STAMP,
    call,
    element_of,
    kind,
    plain,
    table,
)
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards.documents import convertible, holding
from dp4sql_proxy.planner.guards.formats import FOUR_DIGIT_YEARS, INPUTS, SPACE, matching
from dp4sql_proxy.planner.guards.numbers import to_float, to_integer
from dp4sql_proxy.planner.guards.texts import LONGEST_PART
from dp4sql_proxy.planner.guards.times import movable, span
from dp4sql_proxy.planner.guards.values import (
    Value,
    any_value,
    constant_value,
    provided,
    reject_constant,
    within,
)
from dp4sql_proxy.policy.types import NUMERIC, TEXT, SqlType

CastRule = Callable[[Value, SqlType], Value]

STRING = "text|varchar|bpchar"
_LONGEST_NUMERIC = 150_000
_LONGEST_SCALAR = 100


def guard_cast(x: Value, type: SqlType) -> Value:
    if plain(x.type) != plain(type):
        rule = RULES.get(("::", (x.kind, kind(type))))
        if rule is None:
            raise _refusal(x.type, type)
        x = replace(rule(x, plain(type)), stored=x.stored)
    if type.modifiers:
        x = _modify(x, type)
    elif x.type != type:
        x = _keep(x, type)
    return constant_value(x.expr) if isinstance(x.expr, Constant) and not type.modifiers else x


def printable(x: Value) -> Value:
    """A value that has a text form, with that form's length in place of its bounds."""
    if x.type.is_text:
        return x
    if ("::", (x.kind, "text")) not in RULES:
        raise _refusal(x.type, TEXT)
    if x.kind in ("json", "jsonb", "array", "bytea"):
        return Value(x.expr, stored=x.stored)
    is_long = x.kind == "numeric" and (x.size > 10**40 or x.scale > 40)
    x = span(x) if x.kind == "interval" else x
    return replace(x, low=0, high=_LONGEST_NUMERIC if is_long else _LONGEST_SCALAR)


def _refusal(source: SqlType, target: SqlType) -> Unsupported:
    return Unsupported(
        f"the cast from {source.name} to {target.name} is not supported in a query on protected data",
        "See docs/functions.md for the casts that are.",
    )


def _modify(x: Value, type: SqlType) -> Value:
    """Applies a length or a precision."""
    match kind(type):
        case "numeric":
            precision, scale = (*type.modifiers, 0)[:2]
            limit = Fraction(2 * 10**precision - 1, 2) / Fraction(10) ** scale
            x = within(x, -limit, limit, finite=True)
            return replace(any_value(Cast(x.expr, type)), special=False)
        case "varchar" | "bpchar" if type.name == "varchar" or type.modifiers[0] <= LONGEST_PART:
            return any_value(Cast(x.expr, type))
        case "timestamp" | "timestamptz":
            return _keep(movable(x), type)
        case "interval":
            x = span(x)
            return _keep(replace(x, high=x.high + 1), type)
        case "time":
            return _keep(x, type)
    raise _refusal(x.type, type)


def _keep(x: Value, type: SqlType) -> Value:
    return replace(x, expr=fold_cast(x.expr, type))


def _total(x: Value, type: SqlType) -> Value:
    return any_value(fold_cast(x.expr, type))


def _float_to_numeric(x: Value, type: SqlType) -> Value:
    # The cast keeps 15 digits, or 6 of a float4.
    return replace(_keep(x, type), low=-2 * x.size, high=2 * x.size, scale=x.scale + 16)


def _to_text(x: Value, type: SqlType) -> Value:
    return _keep(printable(x), type)


def _as_text(x: Value) -> Value:
    return _keep(x, TEXT)


def _read(x: Value, type: SqlType) -> Value:
    space = "" if type.name == "uuid" else SPACE
    valid = matching(_as_text(x), INPUTS[type.name], f"a {type.name}", space)
    value = any_value(fold_cast(valid.expr, type))
    if kind(type) in ("date", "timestamp", "timestamptz"):
        return replace(value, low=FOUR_DIGIT_YEARS[0], high=FOUR_DIGIT_YEARS[1])
    return value


def _read_integer(x: Value, type: SqlType) -> Value:
    digits = fold_cast(matching(_as_text(x), INPUTS["integer"], "an integer").expr, NUMERIC)
    return to_integer(_read_constant(Value(digits, special=False, scale=0)), type)


def _read_constant(number: Value) -> Value:
    match number.expr:
        case Cast(Constant(str(text))):
            return constant_value(Constant(text.strip(), NUMERIC))
    return number


def _read_label(x: Value, type: SqlType) -> Value:
    labels = [Constant(label, TEXT) for label in type.labels or ()]
    x = _as_text(x)
    if x.text is not None and x.expr not in labels:
        reject_constant(x, f"is not a value of {type.name}")
    return _total(provided(x, lambda text: call("in", text, *labels)), type)


def _json_number(x: Value, type: SqlType) -> Value:
    number = replace(_total(holding(x, "number"), NUMERIC), special=False)
    return guard_cast(number, type)


def _array(x: Value, type: SqlType) -> Value:
    source, target = element_of(x.type), element_of(type)
    assert source is not None and target is not None
    widenings = {("int2", "int4"), ("int2", "int8"), ("int4", "int8")}
    if not ((source.is_text and target.is_text) or (kind(source), kind(target)) in widenings):
        raise _refusal(x.type, type)
    return _total(x, type)


RULES: dict[tuple[str, tuple[str, ...]], CastRule] = table(
    ("::", f"{NUMBER} {INTEGER}", to_integer),
    ("::", f"{NUMBER} {FLOAT}", to_float),
    ("::", f"{INTEGER} numeric", _keep),
    ("::", f"{FLOAT} numeric", _float_to_numeric),
    ("::", "money numeric", _total),
    ("::", "int4 bool", _total),
    ("::", "bool int4", lambda x, type: replace(_total(x, type), low=0, high=1)),
    ("::", f"{MOMENT} {STAMP}", lambda x, type: _keep(movable(x), type)),
    ("::", f"{STAMP} date", lambda x, type: _keep(replace(x, low=x.low - 8, high=x.high + 8), type)),
    ("::", f"{STAMP}|timetz time", _total),
    ("::", "time interval", lambda x, type: replace(_total(x, type), low=0, high=1, special=False)),
    ("::", "interval time", lambda x, type: _total(span(x), type)),
    ("::", f"{STRING} {STRING}", _keep),
    ("::", f"{NUMBER}|{MOMENT}|time|timetz|interval|bool|uuid|enum|name|char {STRING}", _to_text),
    ("::", f"json|jsonb|inet|cidr|macaddr|money|oid {STRING}", _to_text),
    ("::", f"{STRING} {INTEGER}", _read_integer),
    ("::", f"{STRING} {FLOAT}", lambda x, type: to_float(_read_constant(_read(x, NUMERIC)), type)),
    ("::", f"{STRING} numeric|bool|uuid|{MOMENT}|time|interval", _read),
    ("::", f"{STRING} enum", _read_label),
    ("::", f"jsonb {NUMBER}", _json_number),
    ("::", "jsonb bool", lambda x, type: _total(holding(x, "boolean"), type)),
    ("::", "jsonb json", _total),
    ("::", "json jsonb", lambda x, type: _total(convertible(x), type)),
    ("::", "cidr inet", _total),
    ("::", "array array", _array),
)
