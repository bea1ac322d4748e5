"""What a type, a constant or a curator's declaration says about a value."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_HALF_EVEN, Decimal
from fractions import Fraction
from functools import lru_cache

from dp4sql_proxy.algebra.ir import Constant
from dp4sql_proxy.algebra.literals import SECONDS_PER_DAY, Interval, read_interval
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.inference.ranges.bounds import (
    NULL,
    Bounds,
    End,
    between,
    exactly,
    hull,
    round_half_away,
    significant,
)
from dp4sql_proxy.policy.schema import TableColumn, Value
from dp4sql_proxy.policy.types import SqlType

HOUR = 3600
DAY = SECONDS_PER_DAY
MICROSECOND = Fraction(1, 10**6)
EPOCH = datetime(1970, 1, 1)
# No time zone on Earth has ever been further from UTC.
ANY_ZONE = between(-16 * HOUR, 16 * HOUR, 1)


@lru_cache(maxsize=256)
def of_type(type: SqlType) -> Bounds:
    """What holds for every value of a type. Its limits of storage are no range, and are left out."""
    if type.is_integer:
        return Bounds(step=1, nullable=True)
    match type.name if type.labels is None else "enum":
        case "bool":
            return Bounds(0, 1, 1, nullable=True)
        case "date":
            return Bounds(step=1, nullable=True)
        case "numeric" if type.modifiers:
            return Bounds(step=Fraction(10) ** -(*type.modifiers, 0)[1], nullable=True)
        case "time":
            return Bounds(0, DAY, MICROSECOND, nullable=True)
        case "timestamp" | "timestamptz" | "interval":
            return Bounds(step=MICROSECOND, nullable=True)
    return Bounds(nullable=True)


def is_ordered(type: SqlType) -> bool:
    """Whether the type's values lie on the number line."""
    return type.is_number or of_type(type).step is not None


def of_column(column: TableColumn) -> Bounds:
    bounds = of_type(column.type).with_null(column.nullable)
    if column.range is not None:
        low, high = map(position, column.range)
        bounds &= stored(between(low, high, nullable=True), column.type)
    if column.values is not None and is_ordered(column.type):
        bounds &= stored(hull([NULL, *(exactly(position(value)) for value in column.values)]), column.type)
    return bounds


@memoised(4096)
def of_constant(constant: Constant) -> Bounds:
    if constant.text is None:
        return NULL
    try:
        return _parse(constant.text, constant.type)
    except (ValueError, ArithmeticError):  # NaN, infinity, or a year that Python cannot hold
        return of_type(constant.type).with_null(False)


def stored(bounds: Bounds, type: SqlType) -> Bounds:
    """After rounding to the type's precision. Rounding never reverses an order, so ends map to ends."""
    if type.is_float:
        bits = 24 if type.name == "float4" else 53
        rounded = bounds.map(lambda value: _nearest_float(value, bits), 1 if _is_whole(bounds) else None)
        is_exact = _is_whole(bounds) and bounds.magnitude <= 2**bits
        return bounds if is_exact else rounded
    step = of_type(type).step
    if type.name in ("time", "timestamp", "timestamptz") and type.modifiers:
        step = Fraction(1, 10 ** type.modifiers[0])
    if step is None or (bounds.step and bounds.step % step == 0):
        return bounds
    return bounds.map(lambda value: round_half_away(value / step) * step, step)


def as_decimal(bounds: Bounds, type: SqlType) -> Bounds:
    """A float becomes a numeric by way of its first 6 or 15 digits."""
    digits = 6 if type.name == "float4" else 15
    return bounds.map(lambda v: significant(v, digits, ROUND_HALF_EVEN), 1 if _is_whole(bounds) else None)


def position(value: Value) -> Fraction:
    """Where a value lies on the number line."""
    match value:
        case datetime():
            return position(value - (EPOCH.replace(tzinfo=UTC) if value.tzinfo else EPOCH))
        case date():
            return Fraction((value - EPOCH.date()).days)
        case time():
            return position(datetime.combine(EPOCH, value))
        case timedelta():
            return value // timedelta(microseconds=1) * MICROSECOND
    return Fraction(value)


def moment(seconds: End) -> datetime:
    """The inverse of `position`. Raises OverflowError outside the years 1 to 9999."""
    return EPOCH + timedelta(microseconds=int(seconds * 10**6))


def of_interval(interval: Interval) -> Bounds:
    """A month has 28 to 31 days, by the date that it is added to.

    Months lie on no grid: each of several has its own length, and `epoch` gives twelve of them 365.25 days.
    """
    months = exactly(interval.months) * between(28 * DAY, 31 * DAY, DAY)
    length = months + exactly(interval.days * DAY + interval.seconds)
    return between(length.low, length.high) if interval.months else length


def _parse(text: str, type: SqlType) -> Bounds:
    if type.is_integer:
        return exactly(int(text))
    if type.is_number:
        number = Decimal(text)
        return stored(exactly(Fraction(number)), type) if abs(number.adjusted()) < 400 else Bounds()
    match type.name if type.labels is None else "enum":
        case "bool":
            return exactly(int(text in ("true", "t")))
        case "date":
            return exactly(position(date.fromisoformat(text)))
        case "time":
            return stored(exactly(position(time.fromisoformat(text))), type)
        case "timestamp" | "timestamptz":
            value = datetime.fromisoformat(text)
            bounds = stored(exactly(position(value)), type)
            return bounds + ANY_ZONE if type.name == "timestamptz" and not value.tzinfo else bounds
        case "interval" if interval := read_interval(text):
            return of_interval(interval)
    return of_type(type).with_null(False)


def _is_whole(bounds: Bounds) -> bool:
    return bounds.step is not None and bounds.step.denominator == 1


def _nearest_float(value: Fraction, bits: int) -> End:
    if not value:
        return value
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent += abs(value) >= Fraction(2) ** exponent
    unit = Fraction(2) ** (exponent - bits)
    return round(value / unit) * unit
