"""Bins that grow geometrically on both sides of an origin, for values whose size is not known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dp4sql_proxy.mechanisms.histograms import populated, within
from dp4sql_proxy.mechanisms.margins import Floats


@dataclass(frozen=True, slots=True)
class Magnitudes:
    """Bin ±k holds the distances from the origin up to `least` · 2^(k ÷ per_octave), and bin 0 the rest."""

    origin: float
    least: float
    per_octave: float
    first: int
    last: int

    @staticmethod
    def over(low: float, high: float, origin: float, least: float, per_octave: float) -> "Magnitudes":
        def bin_of(distance: float) -> int:
            return math.ceil(math.log2(distance / least) * per_octave) if distance > least else 0

        return Magnitudes(origin, least, per_octave, -bin_of(origin - low), bin_of(high - origin))

    def __len__(self) -> int:
        return self.last - self.first + 1

    def coarser(self, counts: Sequence[int]) -> tuple["Magnitudes", list[int]]:
        """Bins of twice the width, and the counts in them."""
        wide = replace(self, per_octave=self.per_octave / 2, first=self.first // 2, last=-(-self.last // 2))
        merged = [0] * len(wide)
        for bin, count in enumerate(counts, self.first):
            merged[wide.index(bin // 2 if bin < 0 else -(-bin // 2))] += count
        return wide, merged

    def index(self, bin: float) -> int:
        return min(max(int(bin), self.first), self.last) - self.first

    @property
    def octaves(self) -> Floats:
        """log₂ of the largest distance in each bin."""
        return np.asarray(
            math.log2(self.least) + np.abs(np.arange(self.first, self.last + 1)) / self.per_octave
        )

    @property
    def edges(self) -> Floats:
        below, above = np.arange(-self.first, -1.0, -1), np.arange(self.last + 1.0)
        sides = np.concatenate([-np.exp2(below / self.per_octave), np.exp2(above / self.per_octave)])
        return np.asarray(self.origin + self.least * sides)


@dataclass(frozen=True, slots=True)
class Location:
    """Roughly where values lie. Any location gives a right answer, and a good one gives little noise."""

    centre: float
    spread: float
    evidence: float  # that the histogram rose above its noise
    narrow: bool  # the bins were too wide to show the spread

    @staticmethod
    def of(bins: Magnitudes, noisy: Floats, scale: float) -> "Location":
        runs = populated(noisy, scale, bins.octaves)
        counts = np.maximum(within(runs, noisy), 0)
        counts[runs[0].start] += 1e-6
        edges, running = bins.edges, np.cumsum(counts)
        middles = (edges[:-1] + edges[1:]) / 2
        median = int(np.searchsorted(running, running[-1] / 2))
        width = edges[median + 1] - edges[median]
        centre = edges[median + 1] - width * (running[median] - running[-1] / 2) / counts[median]
        if median == -bins.first:
            centre = bins.origin
        spread = math.sqrt(counts @ (middles - centre) ** 2 / running[-1])
        return Location(centre, max(spread, width / 3), runs[0].evidence, spread < width / 3)
