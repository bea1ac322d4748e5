"""Bounds on a value, and interval arithmetic on them.

Every ordered type is laid on one number line: a boolean as 0 or 1, a date as days since 1970-01-01, a
timestamp as seconds since then, and a time or an interval as seconds. Other types have no bounds, so all that
is tracked of them is whether they can be NULL.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction

# An exact number, or ±INFINITY.
End = Fraction | int | float
INFINITY = math.inf

# Ends and steps are kept to a modest number of digits, so that no expression makes the arithmetic slow.
_HUGE = 10**300
_MAX_DENOMINATOR = 10**100


@dataclass(frozen=True, slots=True)
class Bounds:
    """Each value is NULL, if `nullable`, or a multiple of `step` from `low` to `high`."""

    low: End = -INFINITY
    high: End = INFINITY
    step: Fraction | int | None = None  # None if the values lie on no grid
    nullable: bool = False

    @property
    def is_empty(self) -> bool:
        """There is no value but, perhaps, NULL."""
        return self.low > self.high

    @property
    def is_finite(self) -> bool:
        return self.low > -INFINITY and self.high < INFINITY

    @property
    def point(self) -> Fraction | None:
        return Fraction(self.low) if self.low == self.high and self.is_finite else None

    @property
    def magnitude(self) -> End:
        return max(-self.low, self.high)

    @property
    def count(self) -> int | float:
        """How many values there are, NULL aside."""
        if self.low >= self.high:
            return int(self.low == self.high)
        return (self.high - self.low) // self.step + 1 if self.step and self.is_finite else INFINITY

    def holds(self, value: End) -> bool:
        return self.low <= value <= self.high

    def with_null(self, nullable: bool = True) -> Bounds:
        return replace(self, nullable=nullable)

    def __and__(self, other: Bounds) -> Bounds:
        step = max(self.step or 0, other.step or 0) or None
        low, high = max(self.low, other.low), min(self.high, other.high)
        return between(low, high, step, self.nullable and other.nullable)

    def __neg__(self) -> Bounds:
        return replace(self, low=-self.high, high=-self.low)

    def __add__(self, other: Bounds) -> Bounds:
        if self.is_empty or other.is_empty:
            return NOTHING
        return between(self.low + other.low, self.high + other.high, _common_step(self.step, other.step))

    def __sub__(self, other: Bounds) -> Bounds:
        return self + -other

    def __mul__(self, other: Bounds) -> Bounds:
        if self.is_empty or other.is_empty:
            return NOTHING
        corners = [a * b if a and b else 0 for a in (self.low, self.high) for b in (other.low, other.high)]
        return between(min(corners), max(corners), self.step and other.step and self.step * other.step)

    def __truediv__(self, other: Bounds) -> Bounds:
        """Over the divisors that are not zero."""
        gap = other.step or 0
        positive = _reciprocal(max(other.low, gap), other.high)
        negative = -_reciprocal(max(-other.high, gap), -other.low)
        return hull(self * side for side in (positive, negative) if not side.is_empty)

    def __abs__(self) -> Bounds:
        return replace(self, low=max(self.low, -self.high, 0), high=self.magnitude)

    def map(self, rising: Callable[[Fraction], End], step: Fraction | int | None = None) -> Bounds:
        """The image under a function that never decreases."""
        if self.is_empty:
            return self
        low, high = (end if abs(end) == INFINITY else rising(Fraction(end)) for end in (self.low, self.high))
        return between(low, high, step, self.nullable)

    def outward(self, digits: int) -> Bounds:
        """Allows for a result that the database rounds to this many significant digits, or more."""
        low, high = significant(self.low, digits, ROUND_FLOOR), significant(self.high, digits, ROUND_CEILING)
        return between(low, high, None, self.nullable)


ANYTHING = Bounds(nullable=True)
NOTHING = Bounds(INFINITY, -INFINITY)
NULL = NOTHING.with_null()


def between(low: End, high: End, step: Fraction | int | None = None, nullable: bool = False) -> Bounds:
    """Bounds whose ends are drawn in to the grid."""
    if low > high or low == INFINITY or high == -INFINITY:
        return NULL if nullable else NOTHING
    low, high = -_modest(-low), _modest(high)
    step = step.numerator if step and step.denominator == 1 else step
    if not step or step > _HUGE or step.denominator > _MAX_DENOMINATOR:
        return Bounds(low, high, None, nullable)
    low = low if low == -INFINITY else -(-low // step) * step
    high = high if high == INFINITY else high // step * step
    return Bounds(low, high, step, nullable) if low <= high else NULL if nullable else NOTHING


def exactly(value: Fraction | int) -> Bounds:
    return between(value, value, (value if value > 0 else -value) or 1)


def hull(alternatives: Iterable[Bounds]) -> Bounds:
    """Bounds on a value that obeys at least one of the alternatives."""
    every = list(alternatives)
    some = [bounds for bounds in every if not bounds.is_empty] or [NOTHING]
    step = _common_step(*(bounds.step for bounds in some if bounds.low or bounds.high))
    nullable = any(bounds.nullable for bounds in every)
    return Bounds(min(b.low for b in some), max(b.high for b in some), step, nullable)


def round_half_away(value: Fraction) -> int:
    whole = math.floor(abs(value) + Fraction(1, 2))
    return whole if value >= 0 else -whole


def significant(value: End, digits: int, rounding: str) -> End:
    if isinstance(value, float):
        return value
    return Fraction(Context(prec=digits, rounding=rounding).divide(value.numerator, value.denominator))


def _modest(high: End) -> End:
    """An upper bound with few digits, and no lower than this one. Whole numbers are far quicker as ints."""
    if isinstance(high, float):
        return INFINITY
    if high.denominator == 1:
        high = high.numerator
    elif high.denominator > _MAX_DENOMINATOR:
        high = Fraction(math.ceil(high * _MAX_DENOMINATOR), _MAX_DENOMINATOR)
    return INFINITY if high > _HUGE else max(high, -_HUGE)


def _common_step(*steps: Fraction | int | None) -> Fraction | None:
    """The coarsest grid that holds all of these grids."""
    known = [step for step in steps if step]
    if len(known) < len(steps):
        return None
    numerator = math.gcd(*(step.numerator for step in known))
    return Fraction(numerator or 1, math.lcm(*(step.denominator for step in known)))


def _reciprocal(low: End, high: End) -> Bounds:
    """Of the values above zero, where `low` is not negative."""
    if high <= 0 or low > high:
        return NOTHING
    return between(0 if high == INFINITY else 1 / Fraction(high), 1 / Fraction(low) if low else INFINITY)
