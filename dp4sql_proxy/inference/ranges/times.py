"""Bounds on the functions of dates and times, from bounds on operands that are not NULL.

The bounds hold in every session, so they allow for any time zone.
"""

import calendar
import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from fractions import Fraction

from dp4sql_proxy.algebra.ir import Call, Cast, Constant, Expr
from dp4sql_proxy.algebra.literals import Interval, read_interval
from dp4sql_proxy.inference.ranges.bounds import ANYTHING, INFINITY, Bounds, End, between, exactly, hull
from dp4sql_proxy.inference.ranges.literals import (
    ANY_ZONE,
    DAY,
    HOUR,
    MICROSECOND,
    moment,
    of_interval,
    position,
    stored,
)
from dp4sql_proxy.policy.types import DATE, TIMESTAMP, TIMESTAMPTZ, SqlType

_YEAR = 366 * DAY
# The longest that each unit lasts on a clock.
UNITS = {
    "second": 1,
    "minute": 60,
    "hour": HOUR,
    "day": DAY,
    "week": 7 * DAY,
    "month": 31 * DAY,
    "quarter": 92 * DAY,
    "year": _YEAR,
    "decade": 10 * _YEAR,
    "century": 100 * _YEAR,
    "millennium": 1000 * _YEAR,
}
_CYCLES = {
    "quarter": between(1, 4, 1),
    "month": between(1, 12, 1),
    "week": between(1, 53, 1),
    "day": between(1, 31, 1),
    "doy": between(1, 366, 1),
    "dow": between(0, 6, 1),
    "isodow": between(1, 7, 1),
    "hour": between(0, 23, 1),
    "minute": between(0, 59, 1),
    "second": between(0, 60 - MICROSECOND, MICROSECOND),
}
_ERAS: dict[str, Callable[[datetime], int]] = {
    "year": lambda when: when.year,
    "isoyear": lambda when: when.isocalendar().year,
    "decade": lambda when: when.year // 10,
    "century": lambda when: (when.year + 99) // 100,
    "millennium": lambda when: (when.year + 999) // 1000,
}
_SHORT_NAMES = {
    "yr": "year",
    "qtr": "quarter",
    "mon": "month",
    "hr": "hour",
    "min": "minute",
    "sec": "second",
}
# Adding days moves the local clock, which may be set to another offset by then.
_CLOCK_CHANGE = between(-2 * HOUR, 2 * HOUR, 1)
_ISO_FORMAT = re.compile(r'YYYY-MM-DD((?: |"T")HH24:MI(:SS(\.(US|MS|FF6))?)?)?', re.IGNORECASE)


def is_moment(type: SqlType) -> bool:
    return type.labels is None and type.name in ("date", "timestamp", "timestamptz")


def text_of(expr: Expr) -> str | None:
    match expr:
        case Constant(text):
            return text
        case Cast(operand, type) if type.is_text and not type.modifiers and operand.type.is_text:
            return text_of(operand)
    return None


def interval_of(expr: Expr) -> Interval | None:
    text = text_of(expr) if expr.type.name == "interval" else None
    return read_interval(text) if text else None


def field_of(expr: Expr) -> str:
    """The usual name of a constant field, such as `month` for 'Months'."""
    name = (text_of(expr) or "").lower().removesuffix("s")
    return _SHORT_NAMES.get(name, name)


def convert(bounds: Bounds, source: SqlType, target: SqlType) -> Bounds:
    """A cast between dates and timestamps."""
    if source.name == target.name:
        return stored(bounds, target)
    if bounds.is_empty:
        return bounds
    seconds = bounds * exactly(DAY) if source.name == "date" else bounds
    if "timestamptz" in (source.name, target.name):
        seconds += ANY_ZONE
    return seconds.map(lambda s: s // DAY, 1) if target.name == "date" else stored(seconds, target)


def of_call(call: Call, operands: Sequence[Bounds]) -> Bounds | None:
    """None if the call is no function of dates and times."""
    args = call.args
    match call.name, operands:
        case "extract" | "date_part", [_, x]:
            return _field(field_of(args[0]), x, args[1].type)
        case "date_trunc", [_, x, *_] if is_moment(call.type) and field_of(args[0]) in UNITS:
            return _truncated(field_of(args[0]), convert(x, args[1].type, call.type), call.type)
        case "date_bin", [stride, x, _]:
            return convert(x, args[1].type, call.type) - between(0, max(stride.high, 0))
        case "timezone", [_, x] if is_moment(call.type):
            return x + _offsets(args[0])
        case "+" | "-", [x, y] if call.type.name in ("timestamp", "timestamptz"):
            if is_moment(args[0].type):
                return _moved(call, convert(x, args[0].type, call.type), args[1], y)
            return _moved(call, convert(y, args[1].type, call.type), args[0], x)
        case "+" | "-", [_, _] if call.type.name == "time":
            return Bounds()  # it wraps round midnight
        case "age", [x, y]:
            return _age(on_local_clock(x - y, args[0].type))
        case "make_interval", _:
            lengths = (12 * 28 * DAY, 28 * DAY, 7 * DAY, DAY, HOUR, 60, 1)
            parts = [part * exactly(length) for part, length in zip(operands, lengths, strict=True)]
            return sum(parts[2:], (parts[0] + parts[1]) * between(1, Fraction(31, 28)))
        case "to_timestamp", [seconds]:
            return stored(seconds, TIMESTAMPTZ)
        case "to_timestamp" | "to_date", [_, _]:
            return _parsed(text_of(args[0]) or "", text_of(args[1]) or "", call.type)
        case "make_date", [year, month, day] if year.low >= 1:
            return _made_date(year, month & _CYCLES["month"], day & _CYCLES["day"])
    return None


def origin(call: Call, result: Bounds) -> tuple[Expr, Bounds] | None:
    """An operand of the call, and where it must lie for the result to lie within these bounds."""
    match call:
        case Call("extract" | "date_part", (field, operand)) if is_moment(operand.type):
            if field_of(field) == "epoch" and operand.type != DATE:
                return operand, between(result.low - MICROSECOND, result.high + MICROSECOND)
            if field_of(field) == "year":
                first = _new_year(math.ceil(result.low)) if 1 <= result.low <= 9999 else -INFINITY
                last = (
                    _new_year(math.floor(result.high) + 1) - MICROSECOND
                    if 1 <= result.high <= 9998
                    else INFINITY
                )
                return operand, convert(between(first, last), TIMESTAMP, operand.type)
        case Call("date_trunc", (field, operand, *_)) if is_moment(call.type) and field_of(field) in UNITS:
            unit = between(0, UNITS[field_of(field)] - MICROSECOND)
            later = result + unit + (_CLOCK_CHANGE if call.type.name == "timestamptz" else exactly(0))
            return operand, convert(later, call.type, operand.type)
        case Call("timezone", (zone, operand)) if is_moment(operand.type):
            return operand, result + _offsets(zone)
    return None


def before_conversion(result: Bounds, source: SqlType, target: SqlType) -> Bounds:
    """Where a date or timestamp must lie for its cast to lie within these bounds."""
    if target.name == "date":
        result, target = result * exactly(DAY) + between(0, DAY - MICROSECOND), TIMESTAMP
    elif target.modifiers:
        result += between(-1, 1)
    if (source.name == "timestamptz") != (target.name == "timestamptz"):
        result += ANY_ZONE
    return result / exactly(DAY) if source.name == "date" else between(result.low, result.high)


def _offsets(zone: Expr) -> Bounds:
    """How far, either way, AT TIME ZONE can move a clock. A zone given by number can be any."""
    name, interval = text_of(zone), interval_of(zone)
    if interval:
        return hull([of_interval(interval), -of_interval(interval)])
    if name is None or any(int(hours) > 15 for hours in re.findall(r"(?<![:\d])\d{1,4}", name)):
        return Bounds()
    return exactly(0) if name.upper() == "UTC" else ANY_ZONE


def _field(field: str, x: Bounds, type: SqlType) -> Bounds:
    if field == "epoch":
        return x * exactly(DAY) if type == DATE else x
    if type.name == "time":
        return x.map(lambda s: s // HOUR, 1) if field == "hour" else _CYCLES.get(field, ANYTHING)
    if type.name == "interval":
        return _interval_field(field, x)
    if field in _ERAS:
        return _on_calendar(convert(x, type, TIMESTAMP), _ERAS[field]) & Bounds(step=1)
    # An infinite date has no month or hour.
    return _CYCLES.get(field, ANYTHING).with_null(not x.is_finite or field not in _CYCLES)


def _interval_field(field: str, x: Bounds) -> Bounds:
    """The parts of an interval may differ in sign, so its length bounds none of them."""
    if largest := {"month": 11, "minute": 59}.get(field):
        return between(-largest, largest, 1)
    return Bounds(step=1) if field in UNITS and field != "second" else ANYTHING


def of_elapsed_field(field: str, elapsed: Bounds, in_months: bool) -> Bounds:
    """A field of `a - b`, or if `in_months` of `age(a, b)`. All the parts of these have one sign."""
    largest = {"hour": 23, "minute": 59} | ({"month": 11, "day": 30} if in_months else {})
    if field in largest:
        return between(
            -largest[field] if elapsed.low < 0 else 0, largest[field] if elapsed.high > 0 else 0, 1
        )
    if field == "day":
        return elapsed.map(lambda seconds: math.trunc(seconds / DAY), 1)
    if field == "year" and in_months:
        return (elapsed / between(365 * DAY, _YEAR)).map(math.trunc, 1)
    return ANYTHING


def _age(elapsed: Bounds) -> Bounds:
    """Its months count as 30 days or more, whatever their real length."""
    return elapsed * between(Fraction(28, 31), Fraction(31, 28))


def _truncated(field: str, x: Bounds, type: SqlType) -> Bounds:
    if type.name == "timestamptz":
        earliest = x - between(0, UNITS[field]) + _CLOCK_CHANGE
        return between(earliest.low, x.high + _CLOCK_CHANGE.high, 1)
    months = {"month": 1, "quarter": 3, "year": 12}.get(field)
    if months:
        starts = _on_calendar(x, lambda t: position(datetime(t.year, t.month - (t.month - 1) % months, 1)))
        return starts & Bounds(step=DAY)
    unit = UNITS[field]
    return x.map(lambda s: s // unit * unit, unit) if unit <= DAY else x - between(0, unit)


def _moved(call: Call, start: Bounds, by: Expr, distance: Bounds) -> Bounds:
    sign = -1 if call.name == "-" else 1
    interval = interval_of(by)
    if interval and interval.months:
        # The last days of a long month all land on the last day of a short one, each at its own time of day.
        low = _on_calendar(start, lambda t: _add_months(t, sign * interval.months, time.min)).low
        high = _on_calendar(start, lambda t: _add_months(t, sign * interval.months, time.max)).high
        slack = 3 * DAY if call.type.name == "timestamptz" else 0  # the local date may differ from UTC's
        start, distance = between(low - slack, high + slack), of_interval(interval._replace(months=0))
    moved = start + distance * exactly(sign)
    is_exact = call.type.name == "timestamp" or (interval and not interval.days)
    return moved if is_exact else moved + _CLOCK_CHANGE


def _add_months(start: datetime, months: int, time_at_month_end: time) -> Fraction:
    year, month = divmod(start.year * 12 + start.month - 1 + months, 12)
    last = calendar.monthrange(year, month + 1)[1]
    day = date(year, month + 1, min(start.day, last))
    return position(datetime.combine(day, time_at_month_end if day.day == last else start.time()))


def _on_calendar(seconds: Bounds, rising: Callable[[datetime], Fraction | int]) -> Bounds:
    """An end beyond the years 1 to 9999 is left open."""

    def at(end: End, beyond: float) -> End:
        try:
            return rising(moment(end))
        except (OverflowError, ValueError):
            return beyond

    return between(at(seconds.low, -INFINITY), at(seconds.high, INFINITY))


def _new_year(year: int) -> Fraction:
    return position(datetime(year, 1, 1))


def _parsed(text: str, format: str, type: SqlType) -> Bounds:
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        return ANYTHING
    if not _ISO_FORMAT.fullmatch(format) or text[4] != "-" or text[7] != "-":
        return ANYTHING
    day = exactly(position(when.date()))
    return day if type == DATE else before_conversion(day, TIMESTAMPTZ, DATE)


def _made_date(year: Bounds, month: Bounds, day: Bounds) -> Bounds:
    if year.high > 9999 or month.is_empty or day.is_empty:
        return ANYTHING
    first = position(date(int(year.low), int(month.low), 1)) + day.low - 1
    last = position(date(int(year.high), int(month.high), 1)) + day.high - 1
    return between(first, last, 1, nullable=True)


def on_local_clock(elapsed: Bounds, type: SqlType) -> Bounds:
    return elapsed + _CLOCK_CHANGE if type.name == "timestamptz" else elapsed
