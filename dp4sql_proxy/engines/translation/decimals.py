"""PostgreSQL's numeric, in DECIMALs of 38 digits.

An analyst's arithmetic gives NULL where the digits run out. That depends on one row or entity alone, and a
clamp follows before anything is summed for release. But the privacy argument takes all arithmetic *after*
a clamp to be exact. So a clamp marks its result `exact`, and keeps no more than `room` digits; arithmetic on
such a term either provably fits, or raises NoRoom, and the statement is written again with less room.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from dp4sql_proxy.algebra.literals import read_number, scale_of
from dp4sql_proxy.engines.translation.terms import DIGITS, Bound, Term, Writer, literal
from dp4sql_proxy.policy.types import FLOAT8, NUMERIC, SqlType

MOST_SCALE = 22
QUOTIENT_SCALE = 16
FLOAT_SCALE = 18
SUM_DIGITS = 10  # a sum has room for this power of ten of its largest terms
# A clamp is refused rather than keep fewer digits than these, before and after the point.
_LEAST_WHOLE, _LEAST_SCALE = 10, 6

OPERATORS: dict[str, Callable[[Bound, Bound], Bound]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}


class NoRoom(Exception):
    pass


def type_of(x: Term) -> str:
    return f"DECIMAL({min(x.whole + x.scale, DIGITS)}, {x.scale})"


def number(value: Bound, scale: int) -> Term:
    text = format(Decimal(f"{int(value * 10**scale)}e-{scale}"), "f")
    term = Term("", NUMERIC, value, value, scale, nullable=False, text=text)
    return replace(term, sql=f"CAST({literal(text)} AS {type_of(term)})")


def constant(w: Writer, text: str) -> Term:
    """Never rounded: two constants that name different groups must stay different."""
    value = read_number(text)
    if value is None or scale_of(value) > MOST_SCALE or max(value.adjusted(), 0) + scale_of(value) >= DIGITS:
        raise w.refusal(f"the number {text[:50]}", f"Use at most {DIGITS} digits, and {MOST_SCALE} decimals.")
    return number(Fraction(value), scale_of(value))


def from_integer(x: Term) -> Term:
    return replace(x, sql=f"CAST({x.sql} AS {type_of(x)})", type=NUMERIC)


def from_text(sql: str, scale: int = FLOAT_SCALE) -> Term:
    size = _largest(scale)
    return Term(f"TRY_CAST({sql} AS DECIMAL({DIGITS}, {scale}))", NUMERIC, -size, size, scale, padded=False)


def from_float(w: Writer, x: Term) -> Term:
    """Through as many significant digits as PostgreSQL keeps."""
    return from_text(w.spell("scientific", x, 5 if x.kind == "float4" else 14))


def to_float(w: Writer, x: Term) -> Term:
    return Term(w.spell("decimal to double", x), FLOAT8, nullable=x.nullable)


def in_one_spelling(x: Term, type: SqlType) -> Term:
    """As `guards.canonical` spells a key or an extreme. A set of groups counts on that spelling."""
    return replace(x, padded=False) if type == NUMERIC else x


def fits(terms: Sequence[Term]) -> bool:
    return max(x.whole for x in terms) + max(x.scale for x in terms) <= DIGITS


def hull(terms: Sequence[Term]) -> Term:
    """The shape of a value that is one of these. Its SQL is still to be given."""
    scale = max(x.scale for x in terms)
    valued = [x for x in terms if x.size or not x.nullable] or terms
    shape = Term("", NUMERIC, min(x.low for x in terms), max(x.high for x in terms), scale)
    padded = all(x.padded and x.scale == scale for x in valued)
    summed = all(x.summed or not x.size for x in terms)
    return _limited(replace(shape, padded=padded, exact=any(x.exact for x in terms), summed=summed))


def reshaped(x: Term, shape: Term) -> str:
    """In the shape's type. A value that is too large stops at the largest, as NULL may be ruled out."""
    type = type_of(shape)
    if x.whole <= shape.whole:
        return x.sql if type_of(x) == type else f"CAST({x.sql} AS {type})"
    largest = number(10**shape.whole - 1, shape.scale).sql
    end = f"CASE sign({x.sql}) WHEN 1 THEN {largest} WHEN -1 THEN -{largest} END"
    return f"COALESCE(TRY_CAST({x.sql} AS {type}), {end})"


def compare(w: Writer, symbol: str, a: Term, b: Term) -> str:
    if fits([a, b]):
        shape = hull([a, b])
        return f"({reshaped(a, shape)} {symbol} {reshaped(b, shape)})"
    (whole_a, part_a), (whole_b, part_b) = _split(w, a), _split(w, b)
    by_whole, by_part = f"{whole_a} {symbol} {whole_b}", f"{part_a} {symbol} {part_b}"
    return f"CASE WHEN {whole_a} = {whole_b} THEN {by_part} ELSE {by_whole} END"


def arithmetic(w: Writer, symbol: str, a: Term, b: Term) -> Term:
    corners = [OPERATORS[symbol](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    scale = a.scale + b.scale if symbol == "*" else max(a.scale, b.scale)
    ideal = Term("", NUMERIC, min(corners), max(corners), scale, a.nullable or b.nullable)
    summed = (a.summed and b.text is not None) if symbol == "*" else (a.summed and b.summed)
    ideal = replace(ideal, padded=a.padded and b.padded, exact=a.exact or b.exact, summed=summed)
    if scale > MOST_SCALE and not ideal.exact:
        roughly = f"({to_float(w, a).sql} {symbol} {to_float(w, b).sql})"
        return from_float(w, Term(roughly, FLOAT8))
    result = _limited(ideal)
    # Wide enough for the operands too, which may be larger than their result.
    scales = (a.scale, b.scale) if symbol == "*" else (scale, scale)
    digits = max(result.whole + scale, a.whole + scales[0], b.whole + scales[1])
    if digits > DIGITS and ideal.exact:
        raise NoRoom
    sql = w.spell(
        f"decimal {'product' if symbol == '*' else 'sum'}", a, b, symbol, min(digits, DIGITS), *scales
    )
    sql = f"CAST({sql} AS {type_of(result)})"
    if result == ideal and digits <= DIGITS:
        return replace(result, sql=sql)
    return replace(result, sql=f"TRY({sql})", nullable=True)


def quotient(w: Writer, a: Term, b: Term) -> Term:
    if b.text is not None and b.low != 0 and (10**6 / Fraction(b.low)).denominator == 1:
        inverse = 1 / Fraction(b.low)
        places = next(k for k in range(7) if (inverse * 10**k).denominator == 1)
        return replace(arithmetic(w, "*", replace(a, exact=False), number(inverse, places)), padded=False)
    scale = max(QUOTIENT_SCALE, a.scale)
    size = min(a.size / max(Fraction(b.low), Fraction(1, 10**b.scale)) + 1, _largest(scale))
    shape = Term("", NUMERIC, -size, size, scale, padded=False)
    powers = (10**a.scale, 10**b.scale, 10 ** min(scale + b.scale - a.scale, DIGITS))
    exactly = w.spell("decimal quotient", a, b, scale, *powers, number(Fraction(1, 10**scale), scale))
    # Where the exact way needs more digits than there are, fifteen significant ones must do.
    roughly = w.spell("scientific", f"({to_float(w, a).sql} / NULLIF({to_float(w, b).sql}, 0))", 14)
    type = type_of(shape)
    return replace(shape, sql=f"COALESCE(TRY(CAST({exactly} AS {type})), TRY_CAST({roughly} AS {type}))")


def remainder(a: Term, b: Term) -> Term:
    shape = hull([replace(x, low=-x.size, high=x.size, exact=False) for x in (a, b)])
    type = type_of(shape)
    sql = f"TRY(CAST(CAST({a.sql} AS {type}) % NULLIF(CAST({b.sql} AS {type}), 0) AS {type}))"
    return replace(shape, sql=sql, summed=False)


def rounded(w: Writer, how: str, x: Term, places: int = 0) -> Term:
    """`how` is round, trunc, floor or ceil."""
    scale = min(max(places, 0), MOST_SCALE)
    step = Fraction(10) ** -max(min(places, x.scale), -DIGITS)
    low, high = math.floor(x.low / step) * step, math.ceil(x.high / step) * step
    ideal = Term("", NUMERIC, low, high, scale, padded=scale == max(places, 0))
    shape = _limited(ideal)
    sql = x.sql if places >= x.scale else w.spell(f"decimal {how}", x, max(places, -DIGITS))
    return replace(shape, sql=f"TRY(CAST({sql} AS {type_of(shape)}))")


def total(w: Writer, x: Term) -> tuple[str, Term]:
    """What to sum, and the shape of its sum. No TRY can stand round an aggregate, so it must fit."""
    if not x.summed:
        if x.whole + x.scale > DIGITS - SUM_DIGITS:
            if x.exact:
                raise NoRoom
            x = _narrowed(x, DIGITS - SUM_DIGITS)
            x = replace(x, sql=f"TRY_CAST({x.sql} AS {type_of(x)})")
        low, high = min(x.low, 0) * 10**SUM_DIGITS, max(x.high, 0) * 10**SUM_DIGITS
        x = replace(x, low=low, high=high)
    return x.sql, replace(x, type=NUMERIC, low=min(x.low, 0), nullable=True, text=None, summed=True)


def clamp(w: Writer, x: Term, low: Fraction, high: Fraction) -> Term:
    """Within [low, high], for an `x` that is not NULL. Any such function of a row keeps the guarantee."""
    reach = replace(x, low=min(max(x.low, low), high), high=max(min(x.high, high), low))
    # A bound that can be reached may have more decimals than the value has.
    bounds = (b for b in (reach.low, reach.high) if b in (low, high))
    places = (
        next((k for k in range(MOST_SCALE) if (b * 10**k).denominator == 1), MOST_SCALE) for b in bounds
    )
    shape = _narrowed(replace(reach, scale=max([x.scale, *places])), w.room)
    # Twelve digits of a known range are fine enough, wherever its point lies.
    is_fine = shape.scale >= min(x.scale, _LEAST_SCALE) or (shape.whole == reach.whole and w.room >= 12)
    if shape.whole < min(reach.whole, _LEAST_WHOLE) or not is_fine:
        raise NoRoom
    unit = Fraction(1, 10**shape.scale)
    floor, ceiling = math.ceil(shape.low / unit) * unit, math.floor(shape.high / unit) * unit
    if not low <= floor <= ceiling <= high:
        raise NoRoom
    shape = replace(shape, low=floor, high=ceiling)
    # One digit more than the bounds have lets a larger value stop outside them.
    wide = replace(shape, low=-(10**shape.whole), high=10**shape.whole)
    if x.whole + shape.scale < DIGITS:
        wide = replace(wide, high=max(wide.high, x.size + 1))
    ends = (reshaped(number(end, shape.scale), wide) for end in (floor, ceiling))
    sql = "CAST(least(greatest({}, {}), {}) AS {})".format(reshaped(x, wide), *ends, type_of(shape))
    return replace(shape, sql=sql, nullable=False, text=None, padded=False, exact=True, summed=False)


def _narrowed(x: Term, digits: int) -> Term:
    """A shape of at most these digits. Decimals give way first, unless the range is vast."""
    spare = 0 if x.whole <= _LEAST_WHOLE else min(digits * 3 // 7, digits - _LEAST_WHOLE)
    scale = max(min(x.scale, max(digits - x.whole, spare)), 0)
    size = Fraction(10**digits - 1, 10**scale)
    low, high = max(min(x.low, size), -size), min(max(x.high, -size), size)
    return replace(x, low=low, high=high, scale=scale, padded=x.padded and scale == x.scale)


def _limited(shape: Term) -> Term:
    if shape.whole + shape.scale <= DIGITS:
        return shape
    if shape.exact:
        raise NoRoom
    size = _largest(shape.scale)
    return replace(shape, low=max(min(shape.low, 0), -size), high=min(max(shape.high, 0), size), summed=False)


def _largest(scale: int) -> Fraction:
    return Fraction(10**DIGITS - 1, 10**scale)


def _split(w: Writer, x: Term) -> tuple[str, str]:
    whole = f"CAST({w.spell('decimal trunc', x, 0)} AS DECIMAL({DIGITS}, 0))"
    return whole, f"CAST({x.sql} % 1 AS DECIMAL({DIGITS}, {DIGITS - 1}))"
