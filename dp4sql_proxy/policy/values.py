"""Declared values and ranges, read as their column's type. A bad one raises ValueError with the reason."""

import re
import struct
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Any
from uuid import UUID

from dp4sql_proxy.policy.document import nearest
from dp4sql_proxy.policy.format import exact_number
from dp4sql_proxy.policy.schema import Value
from dp4sql_proxy.policy.types import SqlType


def read_value(text: str, type: SqlType) -> Value:
    """A value that the column holds unchanged: one that a cast rounded or cut could equal another."""
    value = _parse(text, type)
    if type.is_number and value != _clip(value, type):
        raise ValueError(f"{text} is too large for {type.sql}")
    return value


def distinct(values: Iterable[Value], type: SqlType) -> tuple[Value, ...]:
    """Without those that the database holds equal, since a group listed twice would be released twice."""
    kept: dict[object, Value] = {}
    for value in values:
        stored: object = value
        if type.is_float and isinstance(value, Decimal):
            stored = struct.pack("f" if type.name == "float4" else "d", float(value) + 0.0)
        kept.setdefault(stored, value)
    return tuple(kept.values())


def read_range(low: str, high: str, type: SqlType) -> tuple[Value, Value]:
    if not has_range(type):
        raise ValueError(f"a range needs a number, date, time or interval, not {type.sql}")
    ends: list[Any] = [_parse(low, type), _parse(high, type)]
    if isinstance(ends[1], datetime) and len(high) <= len("2024-12-31"):  # a bare date takes in its whole day
        tick = timedelta(microseconds=10 ** (6 - type.modifiers[0]) if type.modifiers else 1)
        ends[1] += timedelta(days=1) - tick
    if ends[0] > ends[1]:
        raise ValueError(f"the range starts at {low}, after its end at {high}")
    # A range wider than the type says no more than the type does, and its ends could not be cast.
    return (_clip(ends[0], type), _clip(ends[1], type)) if type.is_number else (ends[0], ends[1])


def has_range(type: SqlType) -> bool:
    temporal = ("date", "time", "timestamp", "timestamptz", "interval")
    return type.is_number or (type.labels is None and type.name in temporal)


def _parse(text: str, type: SqlType) -> Value:
    if type.labels is not None:
        if text not in type.labels:
            raise ValueError(f'"{text}" is not in the enum {type.name}. {nearest(text, type.labels)}')
        return text
    if type.is_number:
        return _number(text, type)
    if type.is_text:
        return _text(text, type)
    try:
        match type.name:
            case "bool":
                return _BOOLEANS[text.lower()]
            case "uuid":
                return str(UUID(text))
            case "date":
                return date.fromisoformat(text)
            case "time" | "timestamp" | "timestamptz":
                return _moment(text, type)
            case "interval":
                return _interval(text)
    except (KeyError, ValueError, OverflowError):
        raise ValueError(f'"{text}" is not a {type.sql} such as {_EXAMPLES[type.name]}') from None
    raise ValueError(f"values of type {type.sql} cannot be declared")


def _number(text: str, type: SqlType) -> int | Decimal:
    number = exact_number(text)
    if type.is_float or (type.name == "numeric" and not type.modifiers):
        if type.name == "float4" and 0 < abs(number) < 1e-37:
            raise ValueError(f"{text} is too small for {type.sql}")
    elif (number * Fraction(10) ** _scale(type)).denominator != 1:
        raise ValueError(f"{text} has more decimal places than {type.sql} holds")
    return int(number) if type.is_integer else Decimal(text)


def _scale(type: SqlType) -> int:
    return type.modifiers[1] if len(type.modifiers) > 1 else 0


def _clip(number: Any, type: SqlType) -> Value:
    greatest: int | Decimal
    with localcontext(prec=2000):
        if type.is_integer:
            greatest = 2 ** (8 * int(type.name[-1]) - 1) - 1
            return int(max(-greatest - 1, min(greatest, number)))
        if type.name == "float4":
            greatest = Decimal("3.4e38")
        elif type.name == "numeric" and type.modifiers:
            greatest = Decimal(10 ** type.modifiers[0] - 1).scaleb(-_scale(type))
        else:
            return Decimal(number)
        return Decimal(max(-greatest, min(greatest, number)))


def _text(text: str, type: SqlType) -> str:
    if "\0" in text:
        raise ValueError("text cannot hold the NUL character")
    text = text.rstrip(" ") if type.name == "bpchar" else text
    if type.modifiers and len(text) > type.modifiers[0]:
        raise ValueError(f'"{text}" is too long for {type.sql}')
    return text


def _moment(text: str, type: SqlType) -> time | datetime:
    moment = time.fromisoformat(text) if type.name == "time" else datetime.fromisoformat(text)
    if type.modifiers and moment.microsecond % 10 ** (6 - type.modifiers[0]):
        raise ValueError(text)
    if isinstance(moment, datetime) and type.name == "timestamptz":
        # The policy must mean the same in every session, so a time with no zone is in UTC.
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    if moment.tzinfo:
        raise ValueError(text)
    return moment


def _interval(text: str) -> timedelta:
    if text == "0":
        return timedelta()
    match = _INTERVAL.fullmatch(text.lower())
    if not text.strip() or match is None:
        raise ValueError(text)
    parts = {unit: float(amount) for unit, amount in match.groupdict().items() if amount}
    clock = timedelta(hours=parts.pop("h", 0), minutes=parts.pop("m", 0), seconds=parts.pop("s", 0))
    return timedelta(**parts) + clock


_INTERVAL = re.compile(
    "".join(
        rf"(?:(?P<{unit}s>-?\d+(?:\.\d+)?) ?{unit}s? ?)?"
        for unit in ("week", "day", "hour", "minute", "second")
    )
    + r"(?:(?P<h>\d+):(?P<m>\d\d)(?::(?P<s>\d\d(?:\.\d+)?))?)?"
)
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
_EXAMPLES = {
    "bool": "true",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
    "date": "2024-12-31",
    "time": "23:59:59",
    "timestamp": "2024-12-31 23:59:59",
    "timestamptz": "2024-12-31 23:59:59+01",
    "interval": "2 days 12 hours",
}
