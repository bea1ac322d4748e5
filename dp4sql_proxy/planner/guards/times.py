"""Guards for dates, times and intervals. Sizes are in days, and dates count from the year 1."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import reduce

from dp4sql_proxy.algebra.build import all_of, any_of, not_, when
from dp4sql_proxy.algebra.casts import fold_cast
from dp4sql_proxy.algebra.ir import Call, Constant, Expr
from dp4sql_proxy.algebra.literals import SECONDS_PER_DAY, read_interval
from dp4sql_proxy.algebra.signatures import MOMENT, STAMP, call, plain, table
from dp4sql_proxy.planner.guards.numbers import coarse, tame
from dp4sql_proxy.planner.guards.values import (
    LONGEST_MONTH,
    BadConstant,
    Bound,
    Rule,
    Value,
    apply,
    between,
    excluding,
    literal,
    provided,
    rehearsed,
    reject_constant,
    required_constant,
    shared,
    total,
    within,
)
from dp4sql_proxy.policy.types import FLOAT8, INT4, INTERVAL, TEXT, TIMESTAMP

YEAR = 12 * LONGEST_MONTH
ZONE_SHIFT = 10  # an offset from UTC may be up to a week
LONGEST_STEP = 3400 * YEAR  # what may be added to a date
LONGEST_SPAN = 100_000 * YEAR  # two of them fit each field of an interval

# Timestamps run from 4714 BC to AD 294276. A guard lets through a window that leaves room for one step.
_SAFE = (-4650 * 365, 290_000 * 365)
_WINDOW = (-1001 * 366, 20_000 * 366)
_WINDOW_TEXT = ("1000-01-01 BC", "20000-01-01")

_DAYS_IN = {"year": YEAR, "month": LONGEST_MONTH, "day": 1}
_PER_DAY = {"hour": 24, "minute": 24 * 60, "second": SECONDS_PER_DAY}

_CLOCK_UNITS = {"hour", "minute", "second", "milliseconds", "microseconds"}
_CALENDAR_UNITS = {"millennium", "century", "decade", "year", "quarter", "month", "day"}
_DATE_FIELDS = _CALENDAR_UNITS | {"week", "dow", "isodow", "doy", "isoyear", "julian", "epoch"}
FIELDS = {
    "date": _DATE_FIELDS,
    "timestamp": _DATE_FIELDS | _CLOCK_UNITS,
    "timestamptz": _DATE_FIELDS | _CLOCK_UNITS | {"timezone", "timezone_hour", "timezone_minute"},
    "time": _CLOCK_UNITS | {"epoch"},
    "interval": _CALENDAR_UNITS | _CLOCK_UNITS | {"epoch"},
}
# Of an infinite date these are infinite, and the other fields are NULL.
_RISING_FIELDS = {"millennium", "century", "decade", "year", "isoyear", "julian", "epoch"}
_DECIMALS = {"second": 6, "milliseconds": 3, "epoch": 6, "julian": 40}
_UNIT_SPELLINGS = {
    spelling: unit
    for unit, spellings in {
        "millennium": "millennia mil mils",
        "century": "centuries c cent",
        "decade": "decades dec decs",
        "year": "years y yr yrs",
        "quarter": "qtr",
        "month": "months mon mons",
        "week": "weeks w",
        "day": "days d",
        "hour": "hours h hr hrs",
        "minute": "minutes m min mins",
        "second": "seconds s sec secs",
        "milliseconds": "millisecond ms msec msecs",
        "microseconds": "microsecond us usec usecs",
    }.items()
    for spelling in spellings.split()
}


def movable(x: Value, days: Bound = ZONE_SHIFT) -> Value:
    """A date or timestamp that can be moved that far either way. The infinities pass, and stay put."""
    if not (_SAFE[0] < x.low - days and x.high + days < _SAFE[1]):
        first, last = _window(x)
        x = provided(
            x,
            lambda t: any_of([all_of([call(">", t, first), call("<", t, last)]), not_(call("isfinite", t))]),
            low=_WINDOW[0],
            high=_WINDOW[1],
        )
    return replace(x, low=x.low - days, high=x.high + days)


def span(x: Value, limit: Bound = LONGEST_SPAN) -> Value:
    """A finite interval whose fields add up to at most the limit in size."""
    if x.high <= limit and not x.special:
        return x
    if x.text is not None and read_interval(x.text):
        reject_constant(x, "is too long an interval")
    return provided(
        x, lambda i: call("<", _size(i), literal(limit, FLOAT8)), low=0, high=limit + 1, special=False
    )


def justified_size(size: Bound) -> Bound:
    """Justifying turns 30 days into a month, which we count as 31, and may borrow a month."""
    return 2 * (size + YEAR)


def _window(x: Value) -> tuple[Constant, Constant]:
    return Constant(_WINDOW_TEXT[0], plain(x.type)), Constant(_WINDOW_TEXT[1], plain(x.type))


def finite(x: Value) -> Value:
    if not x.special and _WINDOW[0] <= x.low and x.high <= _WINDOW[1]:
        return x
    return replace(x, expr=between(x.expr, *_window(x)), low=_WINDOW[0], high=_WINDOW[1], special=False)


def _size(interval: Expr) -> Expr:
    """Field by field, since in a comparison a huge number of months can cancel a huge number of days."""
    # PostgreSQL 14 cannot take apart an interval of more than 2^31 hours.
    ends = (Constant(f"{sign}200000 years", INTERVAL) for sign in "-+")
    interval = between(interval, *ends)

    def part(field: str, operator: str, factor: int) -> Expr:
        size = call("abs", call("date_part", Constant(field, TEXT), interval))
        return call(operator, size, literal(factor, FLOAT8))

    parts = [part(field, "*", days) for field, days in _DAYS_IN.items()]
    parts += [part(field, "/", count) for field, count in _PER_DAY.items()]
    return reduce(lambda a, b: call("+", a, b), parts)


def _shift(original: Call, *operands: Value) -> Value:
    """A date or timestamp, plus or minus days, an interval or a time of day."""
    place = 0 if operands[0].kind in ("date", "timestamp", "timestamptz") else 1
    start, step = operands[place], operands[1 - place]
    if step.kind == "time":
        days: Bound = 1
    else:
        step = (
            span(step, LONGEST_STEP) if step.kind == "interval" else within(step, -LONGEST_STEP, LONGEST_STEP)
        )
        days = step.high if step.kind == "interval" else step.size
    start = movable(start, math.ceil(days) + ZONE_SHIFT)
    ordered = (step, start) if place else (start, step)
    return apply(original, *ordered, low=start.low, high=start.high, special=start.special)


def _difference(original: Call, a: Value, b: Value) -> Value:
    a, b = finite(a), finite(b)
    days = max(a.high - b.low, b.high - a.low)
    size = days if original.name == "-" else 2 * days + YEAR
    return apply(original, a, b, low=-size, high=size + 1, special=False)


def _of_spans(original: Call, *operands: Value) -> Value:
    guarded = [span(x) if x.kind == "interval" else x for x in operands]
    size = sum(x.high if x.kind == "interval" else 1 for x in guarded)
    high = justified_size(size) if original.name.startswith("justify") else size
    return apply(original, *guarded, low=0, high=high, special=False)


def _scale_span(original: Call, *operands: Value) -> Value:
    place = 0 if operands[0].kind == "interval" else 1
    interval, factor = operands[place], tame(operands[1 - place], finite=True)
    limit = LONGEST_STEP * 9 // 10

    def scaled(i: Expr, f: Expr) -> Expr:
        return replace(original, args=(f, i) if place else (i, f))

    def checked(i: Expr, f: Expr) -> Expr:
        size = call(original.name, _size(i), call("abs", f))
        return scaled(when(call("<", size, literal(limit, FLOAT8)), i), f)

    if original.name == "/":
        factor = excluding(factor, 0)
    if interval.special or interval.high > LONGEST_SPAN or not (original.name == "*" or factor.low >= 1):
        expr, size = shared([interval, factor], checked), Fraction(limit)
    elif original.name == "/":
        expr, size = scaled(interval.expr, factor.expr), Fraction(interval.high)
    elif interval.text is not None or interval.high * factor.size <= limit:
        most = math.floor(limit / max(interval.high, Fraction(1, 10**12)))
        factor = within(factor, -most - 1, most + 1)
        expr, size = scaled(interval.expr, factor.expr), Fraction(interval.high * factor.size)
    else:
        expr, size = shared([interval, factor], checked), Fraction(limit)
    return Value(expr, 0, math.ceil(size) + 2, special=False)


def _unit(original: Call, unit: Value, operand: Value, allowed: set[str]) -> str:
    text = required_constant(unit, f"the field of {original.name}").lower()
    name = _UNIT_SPELLINGS.get(text, text)
    if name not in allowed:
        raise BadConstant(
            f'{original.name} has no field "{text[:60]}" for the type {operand.kind}',
            f"Use one of {', '.join(sorted(allowed))}.",
        )
    return name


def _extract(original: Call, field: Value, x: Value) -> Value:
    # For a date, date_part casts it to a timestamp first.
    is_cast = (original.name, x.kind) == ("date_part", "date")
    name = _unit(original, field, x, FIELDS["timestamp" if is_cast else x.kind])
    if x.kind == "interval":
        x = span(x)
    elif is_cast:
        x = movable(x)
    size = 10**15 if name == "epoch" else 3 * 10**9 if name == "julian" or x.kind == "interval" else 6 * 10**7
    special = x.special and x.kind != "time" and name in _RISING_FIELDS
    scale = _DECIMALS.get(name, 0) + original.type.is_float
    return apply(original, field, x, low=-size, high=size, special=special, scale=scale)


def _truncate(original: Call, unit: Value, x: Value, *zone: Value) -> Value:
    name = _unit(original, unit, x, _CALENDAR_UNITS | _CLOCK_UNITS | ({"week"} & FIELDS[x.kind]))
    if x.kind == "interval":
        x = span(x)
    elif x.kind == "timestamp" and name in _CLOCK_UNITS | {"day"}:
        x = replace(x, low=x.low - 1)
    else:
        x = movable(x, {"millennium": 1000, "century": 100, "decade": 10}.get(name, 1) * YEAR + ZONE_SHIFT)
    return apply(original, unit, x, *map(_zone, zone), low=x.low, high=x.high, special=x.special)


def _zone(zone: Value) -> Value:
    required_constant(zone, "a time zone")
    if zone.kind == "interval":
        zone = span(zone, 7)
    return rehearsed(zone, call("timezone", zone.expr, Constant("2000-01-01", TIMESTAMP)))


def _at_time_zone(original: Call, zone: Value, x: Value) -> Value:
    x = movable(x)
    return apply(original, _zone(zone), x, low=x.low, high=x.high, special=x.special)


def _bin(original: Call, stride: Value, x: Value, origin: Value) -> Value:
    step = read_interval(required_constant(stride, "the stride of date_bin"))
    if step is None or step.months or step.days * SECONDS_PER_DAY + step.seconds <= 0:
        raise BadConstant(
            "the stride of date_bin must be positive, without months or years", "Use date_trunc."
        )
    stride = span(stride, LONGEST_STEP)
    x = movable(x, stride.high + ZONE_SHIFT)
    # The distance from the origin must fit in microseconds.
    x = x if x.high < _WINDOW[1] + LONGEST_SPAN else finite(x)
    return apply(original, stride, x, finite(origin), low=x.low - stride.high, high=x.high, special=x.special)


def _from_epoch(original: Call, seconds: Value) -> Value:
    seconds = within(seconds, -9 * 10**10, 5 * 10**11, finite=True)
    return apply(original, seconds, low=_WINDOW[0], high=_WINDOW[1], special=False)


def _time_of_day(hour: Value, minute: Value, second: Value) -> tuple[Value, ...]:
    second = within(coarse(second, 30), Fraction(-1, 10**31), 60, finite=True)
    return within(hour, -1, 24), within(minute, -1, 60), second


def _make_date(original: Call, year: Value, month: Value, day: Value, *time: Value) -> Value:
    year, month, day = within(year, 0, 20_000), within(month, 0, 13), within(day, 0, 32)
    operands = (year, month, day, *(_time_of_day(*time) if time else ()))

    def checked(y: Expr, m: Expr, d: Expr, *rest: Expr) -> Expr:
        first = call("make_date", y, m, literal(1, INT4))
        last = call("+", fold_cast(first, TIMESTAMP), Constant("1 mon -1 days", INTERVAL))
        exists = call("<=", fold_cast(d, FLOAT8), call("date_part", Constant("day", TEXT), last))
        return replace(original, args=(y, m, when(exists, d), *rest))

    expr = apply(original, *operands).expr if day.high <= 28 else shared(operands, checked)
    return Value(expr, 0, _WINDOW[1], special=False)


def _make_interval(original: Call, *parts: Value) -> Value:
    lengths: list[Bound] = [YEAR, LONGEST_MONTH, 7, 1, *(Fraction(1, n) for n in _PER_DAY.values())]
    guarded, size = [], Fraction(1)
    for part, days in zip(parts, lengths, strict=True):
        most = math.floor(Fraction(LONGEST_STEP * 9 // 10) / days)
        guarded.append(part := within(part, -most, most, finite=True))
        size += part.size * days
    return apply(original, *guarded, low=0, high=size, special=False)


RULES: dict[tuple[str, tuple[str, ...]], Rule] = table(
    ("+ -", "date int4", _shift),
    ("+", "int4 date", _shift),
    ("+ -", f"{MOMENT} interval", _shift),
    ("+", f"interval {MOMENT}", _shift),
    ("+", "date time", _shift),
    ("-", "date date", _difference),
    ("- age", "timestamp timestamp", _difference),
    ("- age", "timestamptz timestamptz", _difference),
    ("+ -", "time|interval interval", _of_spans),
    ("-", "time time", _of_spans),
    ("- justify_days justify_hours justify_interval", "interval", _of_spans),
    ("* /", "interval float8", _scale_span),
    ("*", "float8 interval", _scale_span),
    ("extract date_part", f"text {MOMENT}|time|interval", _extract),
    ("date_trunc", f"text {STAMP}|interval", _truncate),
    ("date_trunc", "text timestamptz text", _truncate),
    ("date_bin", "interval timestamp timestamp", _bin),
    ("date_bin", "interval timestamptz timestamptz", _bin),
    ("timezone", f"text|interval {STAMP}", _at_time_zone),
    ("isfinite", f"{MOMENT}|interval", total),
    ("overlaps", "timestamp timestamp timestamp timestamp", total),
    ("overlaps", "timestamptz timestamptz timestamptz timestamptz", total),
    ("make_date", "int4 int4 int4", _make_date),
    ("make_timestamp", "int4 int4 int4 int4 int4 float8", _make_date),
    ("make_time", "int4 int4 float8", lambda original, *parts: apply(original, *_time_of_day(*parts))),
    ("make_interval", "int4 int4 int4 int4 int4 int4 float8", _make_interval),
    ("to_timestamp", "float8", _from_epoch),
)
