"""Released sums, and the 95% margins of what is computed from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dp4sql_proxy.mechanisms.noise import Exact

Floats = NDArray[np.float64]

# Laplace noise stays within this many scales 95% of the time.
REACH = math.log(20)


@dataclass(frozen=True, slots=True)
class Sums:
    """One noisy sum for each group."""

    values: Sequence[Exact]
    scale: float
    cut: Floats  # for each group, a likely bound on what the cap took from it
    whole: bool = False  # the noise is on the integers

    @property
    def floats(self) -> Floats:
        return np.array(self.values, dtype=float)

    @property
    def margins(self) -> Floats:
        return self.cut + (_whole_reach(self.scale) if self.whole else REACH * self.scale)


def propagate(formula: Callable[[Sequence[Floats]], Floats], sums: Sequence[Sums]) -> tuple[Floats, Floats]:
    """A formula of independent noisy sums, and its margin. The first of them is a count of rows.

    Each sum is moved by its own margin in turn, and the effects add in quadrature. For Laplace noise that
    errs a little on the safe side. Where the formula breaks down within a margin, the result's is infinite.
    """
    values = [released.floats for released in sums]
    with np.errstate(all="ignore"):
        result = formula(values)
        squares = np.zeros_like(result)
        for i, released in enumerate(sums):
            # A cap can only have lowered a count.
            down = released.margins - released.cut if i == 0 else released.margins
            moved = [
                formula([*values[:i], values[i] + change, *values[i + 1 :]])
                for change in (-down, released.margins)
            ]
            squares += np.maximum(*(np.abs(other - result) for other in moved)) ** 2
        return result, np.where(np.isnan(squares), np.inf, np.sqrt(squares))


def agree_with_total(counts: Sequence[Exact], total: int) -> list[int]:
    """The whole, non-negative counts with this total that lie nearest to the noisy ones."""
    noisy = np.array(counts, dtype=float)
    descending = np.sort(noisy)[::-1]
    shift = np.max((np.cumsum(descending) - total) / np.arange(1, len(noisy) + 1))
    # Rounding the running total keeps the total.
    running = np.rint(np.cumsum(np.maximum(noisy - shift, 0)))
    return [int(count) for count in np.diff(running, prepend=0)]


def _whole_reach(scale: float) -> int:
    """The least k with P(|noise| > k) ≤ 5%, where that chance is 2r^(k+1) ÷ (1 + r) and r = e^(−1/scale)."""
    if not scale:
        return 0
    return max(0, math.ceil(scale * math.log(40 / (1 + math.exp(-1 / scale)))) - 1)
