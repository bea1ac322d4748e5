"""Choosing groups privately, where no public set of them exists."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

from dp4sql_proxy.mechanisms import noise
from dp4sql_proxy.mechanisms.noise import Draw, Exact, Purse, Sensitivity

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Threshold:
    """A group is released if its noisy weight is above `floor + height`.

    Groups at or below the floor need not be fetched, since we count each group's weight from the floor up.
    That moves no weight by more than it moved before. A group that only one neighbour has above the floor is
    then at most `heaviest` high, and noise lifts it past `height` with a chance of at most δ ÷ `touched`.
    """

    sensitivity: Sensitivity
    scale: Fraction
    delta: Fraction
    floor: int
    height: Fraction

    @staticmethod
    def of(
        purse: Purse, delta: Fraction, sensitivity: Sensitivity, touched: int, heaviest: int
    ) -> "Threshold":
        """Between neighbours, at most `touched` groups change their weight, each by at most `heaviest`."""
        scale = purse.spend(sensitivity)
        # P(noise > x) ≤ e^(−x/scale) on any grid, and rounding moves the logarithm by far less than 1e-9.
        nats = Fraction(math.log(touched * delta.denominator) - math.log(delta.numerator) + 1e-9)
        return Threshold(sensitivity, scale, delta, math.floor(scale), heaviest + scale * nats)

    def choose(self, weights: Mapping[Key, int]) -> dict[Key, Exact]:
        """The groups that pass, with their noisy weights."""
        keys = [key for key, weight in weights.items() if weight > self.floor]
        exact = [weights[key] - self.floor for key in keys]
        draw = Draw("groups", exact, self.sensitivity, self.scale, True, keys, self.height, self.delta)
        noisy = zip(keys, noise.perturb(draw), strict=True)
        return {key: weight + self.floor for key, weight in noisy if weight > self.height}
