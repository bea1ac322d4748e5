"""The one place where noise is drawn, and where ε is accounted.

Every private number passes through `perturb`. All else in this package computes on what it returns.
"""

import math
import secrets
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_laplace
from opendp.metrics import l1_distance
from opendp.mod import Measurement, enable_features

enable_features("contrib")  # OpenDP keeps all of its samplers behind this flag

Exact = int | Fraction
# By protection, the largest L1 distance between a vector's values on two neighbours. Absent means 0.
Sensitivity = Mapping[str, Fraction]

# The scale of the noise, in steps of its grid, is at most 2^this: 100,000 scales fit in the sampler's int64.
_GRID_BITS = 46
LARGEST_WHOLE_SCALE = 2**_GRID_BITS


@dataclass(frozen=True, slots=True)
class Draw:
    """A vector to release with Laplace noise. It costs each protection its sensitivity ÷ scale."""

    name: str
    exact: Sequence[Exact]
    sensitivity: Sensitivity
    scale: Fraction
    whole: bool  # on every database, every cell is an integer
    # Where the data decides which cells there are: their keys, the threshold that hides them, and its δ.
    keys: Sequence[Hashable] | None = None
    threshold: int | None = None
    delta: Fraction = Fraction(0)


class Purse:
    """The ε that each protection may still pay. It can be divided, and then each part spent once."""

    def __init__(self, epsilon: Mapping[str, Fraction]) -> None:
        self._epsilon = dict(epsilon)

    def take(self, share: Fraction) -> "Purse":
        """Moves this share of what is left into a purse of its own."""
        assert 0 <= share <= 1
        taken = {protection: share * left for protection, left in self._epsilon.items()}
        self._epsilon = {protection: left - taken[protection] for protection, left in self._epsilon.items()}
        return Purse(taken)

    def scale(self, sensitivity: Sensitivity) -> Fraction:
        """The least noise that the purse can pay for. If it is spent, this raises."""
        return max((s / self._epsilon[p] for p, s in sensitivity.items() if s), default=Fraction(0))

    def spend(self, sensitivity: Sensitivity) -> Fraction:
        """Empties the purse, for the scale of one draw."""
        return self.take(Fraction(1)).scale(sensitivity)

    def release(
        self, name: str, exact: Sequence[Exact], sensitivity: Sensitivity, *, whole: bool
    ) -> tuple[list[Exact], float]:
        """Empties the purse, for the noisy values and the scale of their noise."""
        scale = self.spend(sensitivity)
        return perturb(Draw(name, exact, sensitivity, scale, whole)), float(scale)


def perturb(draw: Draw) -> list[Exact]:
    """Adds discrete Laplace noise to each cell, in integer arithmetic on a grid that the scale decides."""
    cells = len(draw.exact)
    if not draw.scale:
        return list(draw.exact)
    if draw.whole and draw.scale <= LARGEST_WHOLE_SCALE:
        return [value + z for value, z in zip(draw.exact, _sample(draw.scale, cells), strict=True)]

    # Rounding at random makes an output's probability a linear interpolation of the discrete Laplace's. At a
    # scale of b + 1 steps, its logarithm has a slope of at most e^(1/(b+1)) − 1 ≤ 1/b in the exact value.
    step = Fraction(2) ** (math.ceil(math.log2(draw.scale)) - _GRID_BITS + 1)
    noise = _sample(draw.scale / step + 1, cells)
    return [(_round_at_random(value / step) + z) * step for value, z in zip(draw.exact, noise, strict=True)]


def _round_at_random(value: Fraction) -> int:
    """Up, with a probability of exactly its fractional part."""
    whole, part = divmod(value.numerator, value.denominator)
    return whole + (secrets.randbelow(value.denominator) < part)


def _sample(scale: Fraction, cells: int) -> list[int]:
    assert scale <= LARGEST_WHOLE_SCALE  # beyond it the sampler would saturate
    rounded = float(scale) if float(scale) >= scale else math.nextafter(float(scale), math.inf)
    noise: list[int] = _sampler(rounded)([0] * cells) if cells else []
    return noise


@lru_cache(maxsize=256)
def _sampler(scale: float) -> Measurement:
    """OpenDP's exact discrete Laplace sampler, on its own cryptographic generator."""
    return make_laplace(vector_domain(atom_domain(T="i64")), l1_distance(T="i64"), scale)
