"""Bounds across a cast, in both directions."""

from fractions import Fraction

from dp4sql_proxy.inference.ranges import times
from dp4sql_proxy.inference.ranges.bounds import Bounds, between
from dp4sql_proxy.inference.ranges.literals import as_decimal, of_type, stored
from dp4sql_proxy.policy.types import BOOL, FLOAT8, NUMERIC, SqlType


def after_cast(bounds: Bounds, source: SqlType, target: SqlType) -> Bounds:
    if source == target or bounds.is_empty:
        return bounds
    if times.is_moment(source) and times.is_moment(target):
        return times.convert(bounds, source, target).with_null(bounds.nullable)
    if not ((source.is_number or source == BOOL) and target.is_number):
        # Anything can be written as text, but any other cast may meet a value that it turns into NULL.
        return Bounds(nullable=bounds.nullable or not target.is_text)
    if source.is_float and target.is_integer:
        return bounds.map(round, 1)  # ties go to the even side
    return stored(as_decimal(bounds, source) if source.is_float and not target.is_float else bounds, target)


def before_cast(result: Bounds, source: SqlType, target: SqlType) -> Bounds:
    """Where a value must lie for its cast to lie within these bounds."""
    if source == target or result.is_empty:
        return result
    if times.is_moment(source) and times.is_moment(target):
        return times.before_conversion(result, source, target).with_null(result.nullable)
    if not (source.is_number and target.is_number):
        return Bounds(nullable=result.nullable)
    # The cast may round to a grid, and a float keeps only so many digits.
    rounding = Fraction(of_type(target).step or 0, 2)
    origin = result + between(-rounding, rounding)
    is_exact = target == FLOAT8 and source.name in ("int2", "int4", "float4")
    if (source.is_float or target.is_float) and not is_exact:
        error = Fraction(1, 10 ** (5 if "float4" in (source.name, target.name) else 14))
        origin *= between(1 - error, 1 + error)
    return origin.with_null(result.nullable)


def compared_as(a: SqlType, b: SqlType) -> SqlType:
    """The type in which PostgreSQL compares two values."""
    if a.is_number and b.is_number and a != b:
        return FLOAT8 if a.is_float or b.is_float else NUMERIC
    if times.is_moment(a) and times.is_moment(b):
        return SqlType(max(a.name, b.name))  # date, then timestamp, then timestamptz
    return a
