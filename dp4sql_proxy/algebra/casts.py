"""Type names, and casts with their constants folded."""

import re
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal

from dp4sql_proxy.algebra.dialect import NAME, unquote
from dp4sql_proxy.algebra.ir import Call, Cast, Constant, Expr
from dp4sql_proxy.algebra.literals import read_day, read_interval, read_number, scale_of
from dp4sql_proxy.algebra.signatures import array_of, call, element_of, plain
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.policy.types import DATE, INTERVAL, TEXT, TIMESTAMP, SqlType

INTEGER_BITS = {"int2": 15, "int4": 31, "int8": 63}  # without the sign

_STANDARD_NAMES = {
    "boolean": "bool",
    "smallint": "int2",
    "integer": "int4",
    "bigint": "int8",
    "real": "float4",
    "double precision": "float8",
    "character": "bpchar",
    "character varying": "varchar",
    "bit varying": "varbit",
    "time without time zone": "time",
    "time with time zone": "timetz",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
}
_TYPE = re.compile(
    rf"(?:(?P<schema>{NAME})\.)?(?P<name>{NAME})(?P<words>[a-z ]*)"
    r"(?:\((?P<modifiers>[-0-9,]+)\))?(?P<more_words>[a-z ]*)(?P<array>(?:\[\])*)"
)
_LAST_INTERVAL_FIELD = re.compile(r"interval (?:[a-z]+ to )?(year|month|day|hour|minute)")


def parse_type(sql_name: str, enums: Iterable[SqlType] = ()) -> SqlType:
    """The type that PostgreSQL's format_type calls this."""
    found = _TYPE.fullmatch(sql_name)
    if found is None:
        raise _unknown_type(sql_name)
    name, schema = unquote(found["name"]), unquote(found["schema"] or "pg_catalog")
    if schema == "pg_catalog":
        name = _STANDARD_NAMES.get(name + found["words"] + found["more_words"], name)
        type = SqlType(name, tuple(map(int, found["modifiers"].split(","))) if found["modifiers"] else ())
    else:
        known = next((enum for enum in enums if (enum.schema, enum.name) == (schema, name)), None)
        type = known or SqlType(name, schema=schema)
    return array_of(type) if found["array"] else type


def cast_to_name(operand: Expr, sql_name: str, enums: Iterable[SqlType]) -> Expr:
    """Like `fold_cast`, and also right for `interval day` and its like, which SqlType cannot express."""
    result = fold_cast(operand, parse_type(sql_name, enums))
    field = _LAST_INTERVAL_FIELD.fullmatch(sql_name)
    if field is None or _is_whole(result, field[1]):
        return result
    return call("date_trunc", Constant(field[1], TEXT), result)


def fold_cast(operand: Expr, type: SqlType) -> Expr:
    """A Constant if the cast is sure to succeed and to give just that value."""
    if operand.type == type:
        return operand
    match operand:
        case Constant(None):
            return Constant(None, type)
        case Constant(str(text), source) if (folded := _fold(text, source, type)) is not None:
            return Constant(folded, type)
        case Call("array", elements) if element := element_of(type):
            parts = (fold_cast(part, type if element_of(part.type) else element) for part in elements)
            return replace(operand, args=tuple(parts), type=type)
    return Cast(operand, type)


def _fold(text: str, source: SqlType, target: SqlType) -> str | None:
    if source.is_number and not source.is_float and (number := read_number(text)) is not None:
        return _fold_number(number, target)
    if source.is_text and target.is_text:
        text = text.rstrip(" ") if source.name == "bpchar" != target.name else text
        if not target.modifiers:
            return text
        return text if target.name == "varchar" and len(text) <= target.modifiers[0] else None
    if (source.is_text or source == DATE) and (day := read_day(text)) and text == day.isoformat():
        return {DATE: text, TIMESTAMP: f"{text} 00:00:00"}.get(plain(target))
    if source.is_text and target.labels is not None and not element_of(target) and text in target.labels:
        return text
    return None


def _fold_number(number: Decimal, target: SqlType) -> str | None:
    text, scale = format(number, "f"), scale_of(number)
    if target.is_integer:
        limit = 2 ** INTEGER_BITS[target.name]
        return str(int(number)) if -limit <= number < limit and number == int(number) else None
    if target.is_float:
        return text if len(text) < 30 else None
    if not target.is_number:
        return None
    if not target.modifiers:
        return text
    precision, places = (*target.modifiers, 0)[:2]
    fits = scale <= places and number.adjusted() < precision - places
    return format(number, f".{places}f") if fits else None


def _is_whole(expr: Expr, field: str) -> bool:
    """Whether this is an interval constant with nothing smaller than the field."""
    value = read_interval(expr.text or "") if isinstance(expr, Constant) and expr.type == INTERVAL else None
    if value is None:
        return False
    months, days, seconds = value
    remainders = {
        "year": (months % 12, days, seconds),
        "month": (days, seconds),
        "day": (seconds,),
        "hour": (seconds % 3600,),
        "minute": (seconds % 60,),
    }
    return not any(remainders[field])


def _unknown_type(sql_name: str) -> Unsupported:
    return Unsupported(f"the type {sql_name} is not supported", "Use a built-in type.")
