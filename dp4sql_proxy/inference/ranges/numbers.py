"""Bounds on the functions of numbers and text, from bounds on operands that are not NULL."""

import math
from collections.abc import Callable, Sequence
from decimal import Context, Decimal
from fractions import Fraction

from dp4sql_proxy.algebra.equalities import uncast
from dp4sql_proxy.algebra.ir import Call
from dp4sql_proxy.inference.ranges.bounds import (
    ANYTHING,
    INFINITY,
    Bounds,
    End,
    between,
    exactly,
    hull,
    round_half_away,
)

_PRECISE = Context(prec=30)
# Of a float's 15 digits, those that we trust once the database has rounded a few times.
_SURE_DIGITS = 13
_NOT_NEGATIVE = Bounds(low=0)
# These give a value whenever their operands have one.
_TOTAL = frozenset(
    {"substr", "substring", "reverse"}
    | {"=", "<>", "<", "<=", ">", ">=", "not", "and", "or", "in", "~~", "~~*", "!~~", "!~~*", "starts_with"}
    | {"||", "lower", "upper", "initcap", "btrim", "ltrim", "rtrim", "left", "right", "replace", "md5"}
)


def of_call(call: Call, operands: Sequence[Bounds]) -> Bounds:
    """A bad operand, such as a zero divisor, gives NULL."""
    match call.name, operands:
        case "+", [x]:
            return x
        case "-", [x]:
            return -x
        case "+", [x, y]:
            return x + y
        case "-", [x, y]:
            return x - y
        case "*", [x, y]:
            return abs(x) * abs(x) if call.args[0] == call.args[1] else x * y
        case "/" | "div", [x, y]:
            return _quotient(call, x, y).with_null(y.holds(0))
        case "%" | "mod", [x, y]:
            return _remainder(x, y).with_null(y.holds(0))
        case "abs" | "@", [x]:
            return abs(x)
        case "sign", [x]:
            return between(_sign(x.low), _sign(x.high), 1)
        case "floor", [x]:
            return x.map(math.floor, 1)
        case "ceil" | "ceiling", [x]:
            return x.map(math.ceil, 1)
        case "round" | "trunc", [x, *digits]:
            return _rounded(call, x, digits[0].point if digits else 0)
        case "width_bucket", [x, start, stop, count]:
            return _bucket(x, start, stop, count)
        case "sqrt" | "|/", [x]:
            return _power(x & _NOT_NEGATIVE, exactly(Fraction(1, 2))).with_null(x.low < 0)
        case "power" | "pow" | "^", [x, y]:
            return _power(x, y)
        case "exp", [x]:
            return _exp(x)
        case "ln", [x]:
            return _logarithm(x, _PRECISE.ln)
        case "log" | "log10", [x]:
            return _logarithm(x, _PRECISE.log10)
        case "log", [base, x] if base.low > 1 and x.high > 0:
            ratio = _logarithm(x, _PRECISE.ln) / _logarithm(base, _PRECISE.ln)
            return ratio.outward(_SURE_DIGITS).with_null(x.low <= 0)
        case "sin" | "cos", [_]:
            return between(-1, 1)
        case "pi", []:
            return exactly(Fraction(math.pi))
        case "length" | "char_length" | "character_length", [_] if call.args[0].type.is_text:
            return between(0, (*uncast(call.args[0]).type.modifiers, INFINITY)[0])
        case "substring", [_, _] if call.args[1].type.is_text:
            return ANYTHING  # the pattern may not match
        case "substr" | "substring", [_, _, count] if count.low < 0:
            return ANYTHING
        case "strpos" | "position" | "octet_length" | "length" | "ascii", _:
            return _NOT_NEGATIVE
    return Bounds() if call.name in _TOTAL else ANYTHING


def _sign(value: End) -> int:
    return (value > 0) - (value < 0)


def _quotient(call: Call, x: Bounds, y: Bounds) -> Bounds:
    if call.type.is_integer or call.name == "div":
        return (x / y).map(math.trunc, 1)
    return (x / y).outward(15) if call.type.name == "numeric" else x / y


def _remainder(x: Bounds, y: Bounds) -> Bounds:
    """It has the dividend's sign, and is smaller than the divisor."""
    step = hull([x, y]).step
    largest = y.magnitude - (step or 0)
    return between(max(min(x.low, 0), -largest), min(max(x.high, 0), largest), step)


def _rounded(call: Call, x: Bounds, digits: Fraction | int | None) -> Bounds:
    if digits is None or not -50 <= digits <= 50:
        return Bounds()
    unit = Fraction(10) ** -int(digits)
    if call.name == "trunc":
        return x.map(lambda value: math.trunc(value / unit) * unit, unit)
    return x.map(round, 1) if call.type.is_float else x.map(lambda v: round_half_away(v / unit) * unit, unit)


def _bucket(x: Bounds, start: Bounds, stop: Bounds, count: Bounds) -> Bounds:
    width = stop - start
    if count.point is None or count.low <= 0 or width.holds(0):
        return between(0, count.high + 1, 1, nullable=True)
    share = ((x - start) / width).outward(_SURE_DIGITS)
    # Inside the range, the database's own rounding may put a value on an edge in either bucket.
    low = (
        count.low + 1 if share.low >= 1 else 0 if share.low < 0 else max(math.ceil(share.low * count.low), 1)
    )
    high = 0 if share.high < 0 else math.floor(min(share.high, 1) * count.low) + 1
    return between(low, high, 1)


def _power(base: Bounds, exponent: Bounds) -> Bounds:
    n = exponent.point
    if base.is_empty:
        return base
    if n is not None and n.denominator == 1 and 0 < abs(n) <= 16:
        power = (base if n % 2 else abs(base)).map(lambda value: value ** abs(int(n)))
        if n < 0:
            power = (exactly(1) / power).with_null(base.holds(0))
        return power.outward(_SURE_DIGITS)
    if base.low < 0:
        return ANYTHING
    if n is not None and 0 < n <= 16:
        power = base.map(lambda value: Fraction(_PRECISE.power(_decimal(value), _decimal(n))))
        return power.outward(_SURE_DIGITS)
    if base.low == 0:
        return _NOT_NEGATIVE.with_null()
    return _exp(_logarithm(base, _PRECISE.ln) * exponent)


def _exp(x: Bounds) -> Bounds:
    low = 0 if x.low < -30 else Fraction(_PRECISE.exp(_decimal(min(x.low, 600))))
    high = INFINITY if x.high > 600 else Fraction(_PRECISE.exp(_decimal(max(x.high, -30))))
    return between(low, high).outward(_SURE_DIGITS)


def _logarithm(x: Bounds, log: Callable[[Decimal], Decimal]) -> Bounds:
    positive = x & between(x.step or 0, INFINITY)
    image = positive.map(lambda value: Fraction(log(_decimal(value))) if value else -INFINITY)
    return image.outward(_SURE_DIGITS).with_null(x.low <= 0)


def _decimal(value: End) -> Decimal:
    return _PRECISE.divide(*value.as_integer_ratio())
