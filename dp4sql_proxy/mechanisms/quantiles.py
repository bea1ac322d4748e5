"""Quantiles, read off noisy histograms that zoom in on them round by round. This is post-processing.

Positions are floats. Windows are made of powers of two, so their edges are exact.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dp4sql_proxy.mechanisms.histograms import populated, within
from dp4sql_proxy.mechanisms.margins import Floats

# Noise of a smaller scale than this hardly ever moves a rank.
SHARP = 0.01
# An extreme is sought this many scales of noise inside the data, where it can be told from an empty bin.
INSET = 5
_SUPPORT = 3.0  # the evidence that a group has rows at all


@dataclass(frozen=True, slots=True)
class Window:
    start: float
    width: float  # of one bin
    bins: int

    def edge(self, bin: int) -> float:
        """Where the bin starts. Bin −1 holds all below the window, and bin `bins` all above it."""
        return -math.inf if bin < 0 else self.start + self.width * bin

    @property
    def edges(self) -> Floats:
        return self.start + self.width * np.arange(self.bins + 1.0)


@dataclass(frozen=True, slots=True)
class Histogram:
    """One group's noisy counts: below the first edge, between the edges, and above the last."""

    edges: Floats
    running: Floats  # the rows below each edge
    rows: float
    scale: float
    first: int  # the edges that enclose the populated bins
    last: int
    clear: bool

    @staticmethod
    def of(edges: Floats, noisy: Floats, scale: float, octaves: Floats | None = None) -> "Histogram":
        runs = populated(noisy[1:-1], scale, octaves)
        clear = runs[0].evidence >= _SUPPORT
        if clear or octaves is not None:
            counts = within(runs, noisy[1:-1])
            first, last = min(run.start for run in runs), max(run.stop for run in runs)
        else:
            counts, first, last = noisy[1:-1], 0, len(edges) - 1
        running = np.cumsum(np.append(max(noisy[0], 0), counts))
        rows = max(running[-1] + max(noisy[-1], 0), 0)
        return Histogram(edges, running, rows, scale, first, last, clear)

    @property
    def supported(self) -> bool:
        """Whether there are clearly some rows."""
        return self.clear and self.rows > 1e-3


@dataclass(slots=True)
class Search:
    """The search for one order statistic in one group."""

    fraction: Fraction
    offset: float  # of its rank from fraction × rows
    whole: bool  # positions are integers
    # It lies between these, with 95% confidence.
    low: float
    high: float
    value: float = 0.0
    _focus: tuple[float, float] = (0.0, 0.0)  # where to look next
    _focus_rows: float = 0.0
    crowded: bool = False  # its bin holds most of the rows
    done: bool = False

    def narrow(self, histogram: Histogram, cut: float, exact_edges: bool) -> None:
        """Takes in a round's histogram, from which the cap may have cut this many rows."""
        q, edges, running = float(self.fraction), histogram.edges, histogram.running
        first, last = histogram.first, histogram.last
        inset = min(max(INSET * histogram.scale, 1e-4), histogram.rows / 2)
        wanted = q * histogram.rows + self.offset
        rank = min(max(wanted, inset), histogram.rows - inset)

        def bin_at(rank: float) -> int:
            """Noise may make the running count pass a rank more than once, so we count the edges below it."""
            return first + int(np.count_nonzero(running[first + 1 : last] < rank))

        found = bin_at(rank)
        bins_off = (1 - q) ** 2 * (found - first + 1) + q**2 * (last - found)
        doubt = histogram.scale * (2.5 * math.sqrt(2 * bins_off) + 1)
        start, stop = bin_at(rank - doubt), bin_at(rank + doubt) + 1
        self._focus, self._focus_rows = (edges[start], edges[stop]), running[stop] - running[start]

        # Rows that were cut, or that were too few to show, may all lie on one side.
        unseen = cut + 2 * histogram.scale
        below, above = wanted - doubt - (1 - q) * unseen, wanted + doubt + q * unseen
        step = 1 if self.whole and exact_edges else 0
        if histogram.clear or exact_edges:
            if below > running[first] - 1e-6 * (not running[first]):
                self.low = max(self.low, edges[bin_at(below)])
            if above < running[last] + 1e-6:
                self.high = min(self.high, edges[bin_at(above) + 1] - step)

        left, right = edges[found], edges[found + 1]
        inside = (rank - running[found]) / max(running[found + 1] - running[found], 1e-9)
        self.value = left + (right - left) * min(max(inside, 0), 1)
        if self.whole:
            self.value = min(math.floor(self.value), right - step)
        elif stop == start + 1:
            self.value = _plainest(left, right)
        self.crowded = 2 * (running[found + 1] - running[found]) > histogram.rows
        self.done = exact_edges and stop == start + 1 and right - left <= self._finest(left, right)

    def window(self, scale: float, most_bins: int) -> Window:
        """The next round's bins: as many as can each hold more rows than noise."""
        low, high = self._focus
        finest = self._finest(low, high)
        # Edges on a logarithmic scale are not exact, so the window overlaps them.
        low, high = low - (high - low) * 1e-9, high + (high - low) * 1e-9
        bins = min(max(self._focus_rows / max(2 * scale, 1e-9), 4), most_bins)
        width = 2.0 ** math.ceil(math.log2(max((high - low) / bins, finest)))
        start = math.floor(low / width) * width
        return Window(start, width, math.floor((high - start) / width) + 1)

    def _finest(self, low: float, high: float) -> float:
        """The narrowest bin worth having there."""
        bits = math.frexp(max(abs(low), abs(high), 2.0**-40))[1]
        # A float holds every integer of 53 bits, and today's timestamps take 51 in microseconds.
        return 2.0 ** max(bits - 53, 0) if self.whole else 2.0 ** (bits - 50)


def pooled(a: Floats, a_scale: float, b: Floats, b_scale: float) -> tuple[Floats, float]:
    """The best mean of two releases of one vector, and the scale of Laplace noise with its variance.

    The mean's own tails are lighter than that noise's, so tests and margins at that scale hold.
    """
    weight = b_scale**2 / (a_scale**2 + b_scale**2)
    return weight * a + (1 - weight) * b, a_scale * math.sqrt(weight)


def _plainest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` up to `high`. A value that rows share is often that."""
    if low <= 0 < high:
        return 0.0
    shortened = (float(f"{(low + high) / 2:.{digits}e}") for digits in range(17))
    return next((value for value in shortened if low <= value < high), low)
