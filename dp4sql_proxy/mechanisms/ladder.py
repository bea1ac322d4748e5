"""The geometric ladder that entities' norms are rounded up to, and that caps are chosen from."""

import itertools
import math
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from functools import lru_cache

RUNGS_PER_OCTAVE = 8
# The database puts a norm on rung ⌈ln(norm) · RUNGS_PER_NAT − NUDGE⌉. The nudge settles exact powers of two.
RUNGS_PER_NAT = RUNGS_PER_OCTAVE / math.log(2)
NUDGE = 1e-10
# The nudge, and the database's floating point, move a norm by less than a hundredth of this factor.
_SLACK = 1 + 1e-8
_ABOVE_ALL = 4000  # the rung of 2⁵⁰⁰


def rung_of(norm: float) -> int:
    return math.ceil(math.log(norm) * RUNGS_PER_NAT - NUDGE)


@lru_cache(maxsize=8192)
def bound(rung: int, whole: bool) -> Fraction:
    """No norm on this rung is larger. If the norms are `whole` numbers, so is the bound."""
    top = 2 ** (rung / RUNGS_PER_OCTAVE) * _SLACK
    if whole and top < 1000:
        return Fraction(math.floor(top))
    return Fraction(Context(prec=3, rounding=ROUND_CEILING).create_decimal_from_float(top))


def highest_uncut(cap: Fraction | None) -> int:
    """A rung on which, and below which, the cap leaves every weight at 1."""
    if cap is None:
        return _ABOVE_ALL
    return next(rung for rung in itertools.count(rung_of(float(cap)), -1) if bound(rung, False) <= cap)


def weight(norm_bound: Fraction, cap: Fraction | None) -> Fraction:
    """What an entity's values are multiplied by, so that their norm is at most the cap."""
    if cap is None or norm_bound <= cap:
        return Fraction(1)
    return Fraction(cap * 2**32 // norm_bound, 2**32)  # a common denominator keeps the sums short
