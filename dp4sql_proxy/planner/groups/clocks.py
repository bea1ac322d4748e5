"""Listing what can be read off a timestamp.

A timestamp has too many values to list, but a *reading* of it, such as its month or `to_char(ts, 'Dy')`,
stays the same over long stretches. So it is enough to read one sample from each stretch.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction

from dp4sql_proxy.algebra.build import as_columns, cast, constant, predicate, where
from dp4sql_proxy.algebra.ir import Call, Cast, Column, Constant, Expr, Series
from dp4sql_proxy.algebra.walk import reads, substitute
from dp4sql_proxy.inference.actions import Count
from dp4sql_proxy.inference.ranges.bounds import Bounds
from dp4sql_proxy.inference.ranges.literals import DAY, HOUR, moment, of_interval, position
from dp4sql_proxy.inference.ranges.scope import MIRRORED, Scope
from dp4sql_proxy.inference.ranges.times import field_of, interval_of, is_moment, text_of
from dp4sql_proxy.planner.groups.listing import Listing, distinct, of_values, product, union
from dp4sql_proxy.planner.groups.scenarios import Scenario
from dp4sql_proxy.policy.types import DATE, INTERVAL, TIMESTAMP, SqlType

_MONTH = 28 * DAY
# Past this many samples, one turn of a cycle is sampled in place of the whole range.
_FEW = 4000
# For each field, its shortest stretch and the cycles that it follows. One that never repeats follows "era".
_FIELDS = {
    "second": (1, "day"),
    "minute": (60, "day"),
    "hour": (HOUR, "day"),
    "dow": (DAY, "week"),
    "isodow": (DAY, "week"),
    "day": (DAY, "year"),
    "doy": (DAY, "year"),
    "isodoy": (DAY, "week year"),
    "week": (7 * DAY, "week year"),
    "month": (_MONTH, "year"),
    "quarter": (3 * _MONTH, "year"),
    "julian": (DAY, "era"),
    "isoyear": (7 * DAY, "era"),
} | dict.fromkeys(("year", "decade", "century", "millennium"), (365 * DAY, "era"))
# The field that each pattern of to_char shows. Fractions of a second and time zones have no stretches.
_PATTERNS = {
    pattern: field
    for field, patterns in {
        "": "MS US FF1 FF2 FF3 FF4 FF5 FF6 TZ OF",
        "second": "SS SSSS SSSSS",
        "minute": "MI",
        "hour": "HH HH12 HH24 AM PM A.M. P.M.",
        "dow": "D ID DY Dy DAY Day",
        "day": "DD DDD W WW",
        "isodoy": "IDDD",
        "week": "IW",
        "month": "MM MON Mon MONTH Month RM Q",
        "julian": "J",
        "isoyear": "I IY IYY IYYY",
        "year": "Y YY YYY YYYY Y,YYY CC AD BC A.D. B.C.",
    }.items()
    for upper in patterns.split()
    for pattern in (upper, upper.lower())
}
_FORMAT = re.compile(
    r'\\"|"(?:\\.|[^"\\])*"?|(?:FM|fm|TM|tm)?({})(?:TH|th|SP)?|FM|fm|TM|tm'.format(
        "|".join(map(re.escape, sorted(_PATTERNS, key=len, reverse=True)))
    ),
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class Reading:
    expr: Expr
    operand: Expr
    stretch: int  # in seconds
    cycles: frozenset[str] = frozenset(["era"])
    # Whether it changes only when the operand's own clock and calendar do. Such readings can share samples.
    is_aligned: bool = True


def reading(expr: Expr) -> Reading | None:
    match expr:
        case Cast(operand, SqlType("date")) if is_moment(operand.type):
            return Reading(expr, operand, DAY)
        case Call("date_trunc", (field, operand, *zone)) if is_moment(operand.type) and not reads(*zone):
            if field_of(field) in _FIELDS:
                return Reading(expr, operand, _FIELDS[field_of(field)][0], is_aligned=not zone)
        case Call("date_bin", (stride, operand, start)) if not reads(start):
            interval = interval_of(stride)
            if interval and of_interval(interval).low >= 1:
                return Reading(expr, operand, int(of_interval(interval).low), is_aligned=False)
        case Call("extract" | "date_part", (field, operand)) if is_moment(operand.type):
            if field_of(field) not in ("second", "julian"):  # these two have fractions
                return _of_fields(expr, operand, [field_of(field)])
        case Call("to_char", (operand, format)) if is_moment(operand.type) and text_of(format) is not None:
            patterns = filter(None, _FORMAT.findall(text_of(format) or ""))
            return _of_fields(expr, operand, [_PATTERNS[pattern] for pattern in patterns])
    return None


def stretches(reading: Reading, scope: Scope) -> Count:
    """About how many values a reading has."""
    span = _seconds(_base(reading.operand, scope), scope)
    length = min(max(span.high - span.low, 0), _turn(reading.cycles))
    return math.inf if length == math.inf else int(length // reading.stretch) + 2


def sampled(readings: Sequence[Reading], scenario: Scenario, most: int) -> Listing | None:
    """The readings, all of one operand, side by side. None if that takes more than `most` samples."""
    operand, scope = readings[0].operand, scenario.scope
    base = _base(operand, scope)
    span, stretch = _seconds(base, scope), min(reading.stretch for reading in readings)
    step, turn = _step(stretch), _turn(frozenset().union(*(reading.cycles for reading in readings)))
    if span.is_empty:
        samples = of_values(base.type, [])
    elif span.high - span.low > max(turn, _FEW * step):
        # Only a clock with no time zone shows every hour of every day.
        base, step, start = operand, min(stretch, DAY), position(datetime(2000, 1, 1))
        samples = _series(TIMESTAMP, start, start + int(turn) - step, step)
        span = Bounds(0, turn, nullable=scope.bounds(operand).nullable or not span.is_finite)
    elif span.low - step >= _FIRST and span.high + step <= _LAST:
        samples = _within(base, span, step, scenario)
    else:
        return None
    if samples.size > most:
        return None
    if span.nullable:
        # Every reading of NULL is NULL, and so is every cyclic reading of an infinite timestamp.
        type = samples.columns[0].type
        samples = union([samples, of_values(type, [Constant(None, type)])])
    values = [substitute(reading.expr, {base: samples.columns[0]}) for reading in readings]
    relation, columns = as_columns(samples.relation, values)
    size = min(samples.size, product(stretches(reading, scope) for reading in readings))
    return Listing(distinct(relation, columns), columns, min(size, samples.size * step // stretch + 3))


_FIRST, _LAST = position(datetime.min), position(datetime.max)


def _of_fields(expr: Expr, operand: Expr, fields: Sequence[str]) -> Reading | None:
    if not fields or not all(field in _FIELDS for field in fields):
        return None
    cycles = frozenset(cycle for field in fields for cycle in _FIELDS[field][1].split())
    return Reading(expr, operand, min(_FIELDS[field][0] for field in fields), cycles)


def _turn(cycles: frozenset[str]) -> int | float:
    """The time, from the start of 2000, in which these cycles go through all their combinations."""
    if "era" in cycles:
        return math.inf
    if "year" in cycles:
        return (28 * 365 + 7 if "week" in cycles else 366 + 365) * DAY
    return 7 * DAY if "week" in cycles else DAY


def _step(stretch: int) -> int:
    """A change of the clocks cuts a day short by an hour or two, and an hour to as little as a quarter."""
    if stretch >= _MONTH:
        return 7 * DAY
    return DAY // 2 if stretch >= DAY else min(stretch, HOUR // 4)


def _base(operand: Expr, scope: Scope) -> Expr:
    """What to sample: the operand, or a better bounded timestamp of which it is a mere shift."""

    def unshifted(expr: Expr) -> Iterator[Expr]:
        match expr:
            case Cast(inner) | Call("timezone", (Constant(), inner)) | Call("+" | "-", (inner, Constant())):
                if is_moment(inner.type):
                    yield from unshifted(inner)
        yield expr

    def length(expr: Expr) -> Fraction | float:
        span = _seconds(expr, scope)
        return span.high - span.low

    return min(unshifted(operand), key=length)


def _seconds(expr: Expr, scope: Scope) -> Bounds:
    bounds = scope.bounds(expr)
    return bounds.map(lambda days: days * DAY) if expr.type == DATE else bounds


def _within(base: Expr, span: Bounds, step: int, scenario: Scenario) -> Listing:
    """Samples on a grid that covers the span, each drawn in to the exact ends, so both ends are samples."""
    type = TIMESTAMP if base.type == DATE else SqlType(base.type.name)
    lows, highs = [_at(span.low, type)], [_at(span.high, type)]
    for condition in scenario.conditions if base.type != DATE else ():
        match condition:
            case Call(operator, (left, right)) if operator in MIRRORED and base in (left, right):
                operator, limit = (operator, right) if left == base else (MIRRORED[operator], left)
                if not reads(limit):
                    lows += [] if "<" in operator else [_end(limit, type, "+", operator == ">")]
                    highs += [] if ">" in operator else [_end(limit, type, "-", operator == "<")]
    grid = _series(type, span.low // step * step, -(-span.high // step) * step, step)
    low, high = Call("greatest", tuple(lows), type), Call("least", tuple(highs), type)
    sample = Call("least", (Call("greatest", (grid.columns[0], low), type), high), type)
    relation = where(grid.relation, [predicate("<=", low, high)])
    return Listing(*as_columns(relation, [cast(sample, DATE) if base.type == DATE else sample]), grid.size)


def _end(limit: Expr, type: SqlType, inward: str, is_strict: bool) -> Expr:
    """The first or last value of the type that passes a comparison with the limit."""

    def moved(expr: Expr, sign: str, by: str) -> Expr:
        return Call(sign, (expr, Constant(by, INTERVAL)), SqlType(expr.type.name))

    end = cast(limit, type)
    if (type.name, limit.type.name) == ("timestamp", "timestamptz"):
        # Near a change of the clocks, local times pass under the offset before it or the one after it.
        nearby = (moved(cast(moved(limit, a, "02:00:00"), type), b, "02:00:00") for a, b in ("+-", "-+"))
        end = Call("least" if inward == "+" else "greatest", (end, *nearby), type)
    return moved(end, inward, "00:00:00.000001") if is_strict else end


def _series(type: SqlType, start: Fraction | float, stop: Fraction | float, step: int) -> Listing:
    column = Column("sample", type)
    series = Series(column, _at(start, type), _at(stop, type), Constant(f"{step} seconds", INTERVAL))
    return Listing(series, (column,), int((stop - start) // step) + 1)


def _at(seconds: Fraction | float, type: SqlType) -> Expr:
    return constant(moment(seconds).replace(tzinfo=UTC if type.name == "timestamptz" else None), type)
