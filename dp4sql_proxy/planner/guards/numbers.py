"""Guards for arithmetic."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from dp4sql_proxy.algebra.build import all_of, any_of, when
from dp4sql_proxy.algebra.casts import INTEGER_BITS, fold_cast
from dp4sql_proxy.algebra.ir import Call, Case, Constant, Expr
from dp4sql_proxy.algebra.literals import read_array
from dp4sql_proxy.algebra.signatures import FLOAT, INTEGER, MOMENT, NUMBER, call, element_of, plain, table
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards.values import (
    Bound,
    Rule,
    Value,
    any_value,
    apply,
    excluding,
    literal,
    reject_constant,
    shared,
    total,
    within,
)
from dp4sql_proxy.policy.types import BOOL, FLOAT4, FLOAT8, INT4, INT8, NUMERIC, SqlType

# A numeric can hold 131072 digits, but multiplying those would take milliseconds for one chosen row.
NUMERIC_DIGITS = 200
# Products and quotients of floats between 1e-150 and 1e150 neither overflow nor underflow.
FLOAT_DIGITS = 150
_SERIES_DIGITS = 40  # for logarithms and powers, whose cost grows faster still
_FLOAT_SLACK = 1 + Fraction(1, 10**6)  # more than any rounding error
_EXACT: dict[str, Callable[[Bound, Bound], Bound]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def moderate(x: Value, *, finite: bool = False) -> Value:
    """A numeric or float8 that is too small to overflow."""
    limit = 10 ** (FLOAT_DIGITS if x.type.is_float else NUMERIC_DIGITS)
    return within(x, -limit, limit, finite=finite)


def coarse(x: Value, scale: int | None = None) -> Value:
    """A numeric or float8 without its digits beyond about that many decimals."""
    scale = scale or (FLOAT_DIGITS if x.type.is_float else NUMERIC_DIGITS)
    if x.scale <= scale:
        return x
    if x.type.is_float:
        # A double has under 17 digits, so adding this and taking it away leaves 0 or at least 10^-scale.
        grain = Constant(f"1e-{scale - 17}", FLOAT8)
        expr = call("-", call("+", x.expr, grain), grain)
    else:
        expr = call("trim_scale", call("round", x.expr, literal(scale, INT4)))
    low, high = (math.floor(x.low * _FLOAT_SLACK), math.ceil(x.high * _FLOAT_SLACK))
    return replace(x, expr=expr, low=min(low, x.low), high=max(high, x.high), scale=scale)


def tame(x: Value, scale: int | None = None, *, finite: bool = False) -> Value:
    return coarse(moderate(x, finite=finite), scale)


def widen(x: Value, type: SqlType) -> Value:
    """A cast that cannot fail."""
    return x if plain(x.type) == type else replace(x, expr=fold_cast(x.expr, type))


def to_integer(x: Value, type: SqlType) -> Value:
    limit = 2 ** INTEGER_BITS[type.name]
    margin = 1 if x.type.is_integer else Fraction(1, 2)
    x = within(widen(x, FLOAT8) if x.type.is_float else x, -limit - margin, limit - 1 + margin, finite=True)
    low, high = max(math.floor(x.low), -limit), min(math.ceil(x.high), limit - 1)
    return Value(fold_cast(x.expr, type), low, high, special=False, scale=0)


def to_float(x: Value, type: SqlType) -> Value:
    if not x.type.is_integer and x.kind != "float4":
        limit, scale = (34 * 10**37, 44) if type == FLOAT4 else (10**308, 307)
        x = coarse(within(x, -limit, limit), scale)
    return _rounded(replace(x, expr=fold_cast(x.expr, type)))


def _rounded(x: Value) -> Value:
    """Allows for a float's rounding. The bounds become whole, or their fractions would grow at every step."""
    low = math.floor(min(x.low * _FLOAT_SLACK, x.low / _FLOAT_SLACK))
    high = math.ceil(max(x.high * _FLOAT_SLACK, x.high / _FLOAT_SLACK))
    return replace(x, low=low, high=high, scale=x.scale + 1)


def _exactly(original: Call, a: Value, b: Value) -> Value:
    """+, - or * by interval arithmetic."""
    corners = [_EXACT[original.name](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    scale = a.scale + b.scale if original.name == "*" else max(a.scale, b.scale)
    return Value(
        replace(original, args=(a.expr, b.expr)), min(corners), max(corners), a.special or b.special, scale
    )


def _digits(size: Bound) -> int:
    return len(str(math.ceil(size)))


def _integer_arithmetic(original: Call, a: Value, b: Value) -> Value:
    """In a type wide enough for every result, and then narrowed."""
    if _fits(result := _exactly(original, a, b), original.type):
        return result
    for type, operands in ((INT8, (_unnarrowed(a), _unnarrowed(b))), (INT8, (a, b)), (NUMERIC, (a, b))):
        wide = _exactly(replace(original, type=type), *(widen(x, type) for x in operands))
        if _fits(wide, type):
            break
    result = to_integer(wide, original.type)
    return replace(result, narrowing=(result.expr, wide) if wide.type == INT8 else None)


def _fits(x: Value, type: SqlType) -> bool:
    room = any_value(x.expr, type)
    return room.low <= x.low and x.high <= room.high


def _unnarrowed(x: Value) -> Value:
    return x.narrowing[1] if x.narrowing and x.narrowing[0] is x.expr else x


def _negatable(x: Value, type: SqlType) -> Value:
    """The lowest integer has no opposite."""
    lowest = any_value(x.expr, type).low
    return replace(excluding(x, int(lowest)), low=max(x.low, lowest + 1)) if type.is_integer else x


def _integer_division(original: Call, a: Value, b: Value) -> Value:
    if b.low <= -1 <= b.high:
        a = _negatable(a, original.type)
    if b.low > 0:
        low, high = (int(Fraction(bound) / b.low) for bound in (min(a.low, 0), max(a.high, 0)))
        return apply(original, a, b, low=low, high=high)
    room = any_value(original)
    return apply(original, a, excluding(b, 0), low=max(-a.size, room.low), high=min(a.size, room.high))


def _integer_remainder(original: Call, a: Value, b: Value) -> Value:
    size = max(b.size - 1, 0)
    return apply(original, a, excluding(b, 0), low=-size, high=size)


def _numeric_sum(original: Call, a: Value, b: Value) -> Value:
    return _exactly(original, moderate(a), moderate(b))


def _numeric_product(original: Call, a: Value, b: Value) -> Value:
    # Multiplying by a whole number adds no decimals.
    return _exactly(original, tame(a) if b.scale else moderate(a), tame(b) if a.scale else moderate(b))


def _quotient(original: Call, a: Value, b: Value, scale: int) -> Value:
    smallest = b.low if b.low > 0 else Fraction(1, 10**b.scale)
    size = math.ceil(Fraction(a.size) / smallest) + 1
    expr = replace(original, args=(a.expr, excluding(b, 0).expr))
    return Value(expr, -size, size, a.special or b.special, scale)


def _numeric_division(original: Call, a: Value, b: Value) -> Value:
    a, b = moderate(a), tame(b)
    # PostgreSQL gives at least 16 significant digits, and no fewer decimals than either operand has.
    result = _quotient(original, a, b, a.scale + b.scale + _digits(b.size) + 24)
    return replace(result, low=-a.size, high=a.size) if original.name in ("%", "mod") else result


def _float_arithmetic(original: Call, a: Value, b: Value) -> Value:
    if original.type == FLOAT4:
        if original.name in "+-" and 0 in (a.size, b.size):
            return apply(original, a, b)
        # Rounding to double first, and then to single, gives the same result for these four operators.
        double = replace(original, type=FLOAT8)
        return to_float(_float_arithmetic(double, widen(a, FLOAT8), widen(b, FLOAT8)), FLOAT4)
    if original.name in "+-":
        # Next to the largest double, anything below 1e290 is rounded away.
        if min(a.size, b.size) > 10**290:
            a, b = moderate(a), moderate(b)
        result = _exactly(original, a, b)
        return _rounded(replace(result, scale=result.scale + 17))
    a, b = tame(widen(a, FLOAT8)), tame(widen(b, FLOAT8))
    if original.name == "*":
        return _rounded(_exactly(original, a, b))
    return _rounded(_quotient(original, a, b, a.scale + _digits(b.size)))


def _sign_change(original: Call, x: Value) -> Value:
    x = x if original.name == "+" else _negatable(x, original.type)
    low, high = {"+": (x.low, x.high), "-": (-x.high, -x.low)}.get(original.name, (0, x.size))
    return apply(original, x, low=low, high=high, special=x.special, scale=x.scale)


def _to_whole(original: Call, x: Value) -> Value:
    x = x if x.type.is_float else moderate(x)
    low, high = (-1, 1) if original.name == "sign" else (math.floor(x.low), math.ceil(x.high))
    return apply(original, x, low=low, high=high, special=x.special, scale=0)


def _to_places(original: Call, x: Value, places: Value) -> Value:
    x, places = moderate(x), within(places, -NUMERIC_DIGITS - 1, NUMERIC_DIGITS + 1)
    size = 2 * math.ceil(x.size)
    return apply(original, x, places, low=-size, high=size, special=x.special, scale=max(int(places.high), 0))


def _same_value(original: Call, x: Value) -> Value:
    return replace(x, expr=replace(original, args=(x.expr,)))


def _series_operand(x: Value) -> Value:
    return x if x.type.is_float else tame(x, _SERIES_DIGITS)


def _above(x: Value, bound: Bound) -> Value:
    """Above the bound, which minus infinity is not. NaN and plus infinity pass."""
    if x.low > bound and not x.special:
        return x
    if x.high <= bound:
        reject_constant(x, "is outside the function's domain")
    floor = literal(bound, x.type)
    return replace(x, expr=call("nullif", call("greatest", x.expr, floor), floor))


def _square_root(original: Call, x: Value) -> Value:
    x = _series_operand(x)
    just_below_zero = Fraction(-5, 10**324) if x.type.is_float else Fraction(-1, 10 ** (_SERIES_DIGITS + 1))
    high = math.isqrt(math.ceil(x.size)) * 2 + 2
    return apply(original, _above(x, just_below_zero), low=0, high=high, special=x.special, scale=170)


def _logarithm(original: Call, x: Value) -> Value:
    return apply(original, _above(_series_operand(x), 0), low=-750, high=750, special=x.special, scale=100)


def _logarithm_to_base(original: Call, base: Value, x: Value) -> Value:
    return apply(original, excluding(_above(_series_operand(base), 0), 1), _above(_series_operand(x), 0))


def _exponential(original: Call, x: Value) -> Value:
    x = within(x if x.type.is_float else coarse(x, _SERIES_DIGITS), -700, 700)
    return apply(original, x, special=x.special)


def _power(original: Call, base: Value, exponent: Value) -> Value:
    """Defined, and with a result whose logarithm is below 690 in size."""
    scale = None if base.type.is_float else _SERIES_DIGITS
    # The test runs in doubles, which round the base. A larger exponent would magnify that error.
    base, exponent = (
        tame(base, scale, finite=True),
        coarse(within(exponent, -(10**9), 10**9, finite=True), scale),
    )
    if exponent.text in ("2", "2.0") and base.size < 10**300:
        return apply(original, base, exponent, low=0, high=2 * math.ceil(base.size) ** 2, special=False)
    zero = literal(0, base.type)

    def power(b: Expr, e: Expr) -> Expr:
        logarithm = call("ln", call("abs", fold_cast(call("nullif", b, zero), FLOAT8)))
        in_range = call("<", call("abs", call("*", fold_cast(e, FLOAT8), logarithm)), literal(690, FLOAT8))
        is_real = any_of([call(">", b, zero), call("=", e, call("trunc", e))])
        is_safe = Case(((call("=", b, zero), call(">=", e, zero)),), all_of([is_real, in_range]), BOOL)
        return replace(original, args=(when(is_safe, b), e))

    return replace(any_value(shared([base, exponent], power)), special=False)


def _angle(original: Call, x: Value) -> Value:
    return apply(original, tame(x, finite=True), special=False)


def _inverse_sine(original: Call, x: Value) -> Value:
    just_over_one = 1 + Fraction(2, 10**16)
    return apply(original, within(x, -just_over_one, just_over_one, finite=True), special=False)


def _width_bucket(original: Call, x: Value, low: Value, high: Value, count: Value) -> Value:
    x, low, high = (tame(value, finite=True) for value in (x, low, high))
    count = within(count, 0, 10**9)
    if low.text is not None and low.text == high.text:
        reject_constant(low, "is both bounds of width_bucket")
    ends = (
        replace(original, args=(x.expr, low.expr, high.expr, count.expr))
        if low.high < high.low or high.high < low.low
        else shared(
            [x, low, high, count], lambda x, a, b, n: replace(original, args=(x, a, call("nullif", b, a), n))
        )
    )
    return Value(ends, 0, count.high + 1, special=False, scale=0)


def _bucket_among(original: Call, x: Value, thresholds: Value) -> Value:
    match thresholds.expr:
        case Constant(str(text)) if text.count("{") == 1 and None not in read_array(text):
            is_sound = True
        case Call("array", items):
            is_sound = all(isinstance(i, Constant) and i.text and not element_of(i.type) for i in items)
        case _:
            is_sound = False
    if not is_sound:
        raise Unsupported(
            "width_bucket's thresholds must be a flat array of constants without NULL",
            "Write ARRAY[10, 20, 50].",
        )
    return apply(original, x, thresholds, low=0)


RULES: dict[tuple[str, tuple[str, ...]], Rule] = table(
    ("+ - *", f"{INTEGER} {INTEGER}", _integer_arithmetic),
    ("/", f"{INTEGER} {INTEGER}", _integer_division),
    ("%", f"{INTEGER} {INTEGER}", _integer_remainder),
    *(("mod", f"{kind} {kind}", _integer_remainder) for kind in INTEGER.split("|")),
    *(("& | #", f"{kind} {kind}", total) for kind in INTEGER.split("|")),
    ("<< >>", f"{INTEGER} int4", total),
    ("~", INTEGER, total),
    ("+ - * /", f"{FLOAT} {FLOAT}", _float_arithmetic),
    ("+ -", "numeric numeric", _numeric_sum),
    ("*", "numeric numeric", _numeric_product),
    ("/ % mod div", "numeric numeric", _numeric_division),
    ("+ - @ abs", NUMBER, _sign_change),
    ("round trunc floor ceil ceiling sign", "numeric|float8", _to_whole),
    ("round trunc", "numeric int4", _to_places),
    ("trim_scale", "numeric", _same_value),
    ("sqrt", "numeric|float8", _square_root),
    ("|/", "float8", _square_root),
    ("ln log log10", "numeric|float8", _logarithm),
    ("log", "numeric numeric", _logarithm_to_base),
    ("exp", "numeric|float8", _exponential),
    ("^ power pow", "numeric numeric", _power),
    ("^ power pow", "float8 float8", _power),
    ("||/ cbrt atan", "float8", total),
    ("atan2", "float8 float8", total),
    ("sin cos tan radians degrees", "float8", _angle),
    ("asin acos", "float8", _inverse_sine),
    ("pi", "", lambda original: apply(original, low=3, high=4, special=False, scale=0)),
    ("width_bucket", "numeric numeric numeric int4", _width_bucket),
    ("width_bucket", "float8 float8 float8 int4", _width_bucket),
    ("width_bucket", f"{NUMBER}|{MOMENT} array", _bucket_among),
)
