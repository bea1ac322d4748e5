"""Choosing groups privately, where no public set of them exists."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

from dp4sql_proxy.mechanisms import noise
from dp4sql_proxy.mechanisms.noise import LARGEST_WHOLE_SCALE, Draw, Exact, Purse, Sensitivity

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Threshold:
    """A group is released if its noisy count is above `floor + height`.

    Groups at or below the floor need not be fetched, since we count from the floor up. That moves no count by
    more than it moved before. A group that only one neighbour has above the floor is then at most `heaviest`
    high, and noise lifts it past `height` with a chance of at most δ ÷ `touched`.
    """

    sensitivity: Sensitivity
    scale: Fraction
    delta: Fraction
    floor: int
    height: int

    @staticmethod
    def of(purse: Purse, delta: Fraction, sensitivity: Sensitivity, heaviest: int) -> "Threshold":
        """Between neighbours no count changes by more than `heaviest`."""
        scale = purse.spend(sensitivity)
        if not scale:  # the counts are the same in both
            return Threshold(sensitivity, scale, delta, 0, 0)
        touched = math.ceil(max(sensitivity.values()))  # counts are integers, so at most Δ of them change
        # P(noise ≥ k) = r^k ÷ (1 + r), where r = e^(−1/scale). Rounding moves these by far less than 1e-9.
        nats = math.log(touched * delta.denominator) - math.log(delta.numerator)
        k = math.ceil(scale * (nats - math.log1p(math.exp(-1 / scale)) + 1e-9))
        return Threshold(sensitivity, scale, delta, math.floor(scale / 2), heaviest + max(k, 1) - 1)

    def choose(self, counts: Mapping[Key, int]) -> dict[Key, Exact]:
        """The groups that pass, with their noisy counts."""
        if self.scale > LARGEST_WHOLE_SCALE:  # no table has so many rows
            return {}
        keys = [key for key, count in counts.items() if count > self.floor]
        exact = [counts[key] - self.floor for key in keys]
        draw = Draw("groups", exact, self.sensitivity, self.scale, True, keys, self.height, self.delta)
        noisy = zip(keys, noise.perturb(draw), strict=True)
        return {key: count + self.floor for key, count in noisy if count > self.height}
