"""Order statistics: rounds of noisy histograms, each finer than the last around the ranks that are sought."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from dp4sql_proxy.mechanisms.caps import Cap, choose_cap
from dp4sql_proxy.mechanisms.magnitudes import Magnitudes
from dp4sql_proxy.mechanisms.margins import Floats
from dp4sql_proxy.mechanisms.noise import Purse
from dp4sql_proxy.mechanisms.quantiles import SHARP, Histogram, Search, Window, pooled
from dp4sql_proxy.planner.estimation.bins import Bins, deciding
from dp4sql_proxy.planner.estimation.cells import Fetch, Groups
from dp4sql_proxy.planner.estimation.moments import Sample
from dp4sql_proxy.planner.estimation.rows import Bounds
from dp4sql_proxy.planner.estimation.sums import (
    Statistic,
    cap_remark,
    off_the_loop,
    release_capped,
    release_inferred,
)
from dp4sql_proxy.planner.estimation.tallies import Ladders, Term, totals

_MOST_BINS = 128  # in one group and round
_MOST_CELLS = 500_000  # in one round
_FIRST_SHARE = Fraction(2, 5)  # a wrong first round costs far more than a wrong later one
_ROUNDS, _MOST_ROUNDS, _SHARP_ROUNDS = 2, 4, 9  # after the first
_NOISE_IN_RANKS = 12.0  # the error of a rank, in scales of noise at the whole of ε
_DAMAGE = 0.2  # ranks move only as far as heavy entities' values differ from the rest
_LEAST = 2.0**-30


@dataclass(frozen=True, slots=True)
class Percentile:
    fraction: Fraction
    continuous: bool
    descending: bool = False


@dataclass(frozen=True, slots=True)
class Percentiles:
    """For each percentile, its value (None without support) and margin in each group."""

    values: dict[Percentile, list[tuple[Fraction | None, float]]]
    remarks: list[str]


def inferred(sample: Sample) -> Bounds:
    """Of a histogram of the sample's rows by group and value."""
    return _counting(sample).inferred(sample.rows, deciding(sample))


def statistic(sample: Sample) -> Statistic:
    capped = sample.rows.takes_cap(inferred(sample))
    name = f"the quantiles of {sample.name}"
    return Statistic(sample.rows, (_counting(sample),), capped, name, _DAMAGE, _NOISE_IN_RANKS)


async def percentiles(
    fetch: Fetch, sample: Sample, wanted: Sequence[Percentile], groups: Groups, purse: Purse
) -> Percentiles:
    """All that are wanted of one value share each round's histogram."""
    rounds = _Rounds(fetch, statistic(sample), groups.size, purse)
    zoom = _Zoom(sample, wanted, groups)
    step: tuple[Bins, Fraction] | None = zoom.first_round()
    while step:
        histograms = await rounds.release(*step)
        step = await off_the_loop(partial(zoom.next_round, histograms), len(step[0]))
    values = await off_the_loop(zoom.values, groups.size)
    return Percentiles(values, [cap_remark(rounds.statistic, rounds.cap)] if rounds.cap else [])


class _Zoom:
    """Decides each round's bins and its share of what is left, from released values alone.

    Positions count the value's steps, if it has any.
    """

    def __init__(self, sample: Sample, wanted: Sequence[Percentile], groups: Groups) -> None:
        self._sample, self._wanted, self._groups = sample, wanted, groups
        (self._value,) = sample.values
        self._step, self._whole = self._value.step or Fraction(1), self._value.step is not None
        self._low, self._high = float(self._value.low / self._step), float(self._value.high / self._step)
        self._most_bins = min(max(_MOST_CELLS // groups.size // len(wanted), 4), _MOST_BINS)
        self._at_once = self._whole and self._high - self._low < self._most_bins
        self._share = Fraction(1) if self._at_once else _FIRST_SHARE
        self._plans: list[list[_Plan]] = []  # by group, and then by percentile
        self._supported: list[bool] = []
        self._sharp = False
        self._rounds = 0
        self._octaves: Bins | None = None

    def first_round(self) -> tuple[Bins, Fraction]:
        """A bin for each value if there are few, and otherwise for each octave."""
        low, high, size = self._low, self._high, self._groups.size
        if self._at_once:
            return Bins(
                self._sample, self._groups, [[Window(low, 1, int(high - low) + 1)]] * size
            ), self._share
        origin = min(max(float(self._value.origin / self._step), low), high)
        least = 0.5 if self._whole else _LEAST * min(high - low or 1, 1)
        octaves = len(Magnitudes.over(low, high, origin, least, 1))
        bins = Magnitudes.over(low, high, origin, least, min(max(_MOST_CELLS / size, 4) / octaves, 1))
        self._octaves = Bins(self._sample, self._groups, bins)
        return self._octaves, self._share

    def next_round(self, histograms: Sequence[tuple[Histogram, float]]) -> tuple[Bins, Fraction] | None:
        scale, done = histograms[0][0].scale, self._rounds
        if not done:
            self._sharp, self._supported = scale < SHARP, [h.supported for h, _ in histograms]
            if self._octaves and self._share < 1 and not (self._sharp or any(self._supported)):
                # There is nothing to zoom in on, so what was kept for that goes to a second look.
                self._share = Fraction(1)
                return self._octaves, self._share
            limits = (self._low, self._high) if self._value.bounded else (-math.inf, math.inf)
            self._plans = [
                [_Plan.of(p, h.rows, self._sharp, self._whole, limits) for p in self._wanted]
                for h, _ in histograms
            ]
        searches = [[search for plan in some for search in plan.searches] for some in self._plans]
        for (histogram, cut), some in zip(histograms, searches, strict=True):
            for search in some:
                search.narrow(histogram, cut, exact_edges=self._at_once or done > 0)
        live = [s for some in itertools.compress(searches, self._supported) for s in some if not s.done]
        if self._share == 1 or not live:
            return None

        # Where most rows still lie in one bin, another round gains more than it costs.
        crowded = done + 1 < _MOST_ROUNDS and 2 * sum(search.crowded for search in live) > len(live)
        share = Fraction(1, _SHARP_ROUNDS - done if self._sharp else max(_ROUNDS - done, 1 + crowded))
        scale *= float(self._share / (1 - self._share) / share)
        self._share, self._rounds = share, done + 1
        windows = [[search.window(scale, self._most_bins) for search in some] for some in searches]
        return Bins(self._sample, self._groups, windows), share

    def values(self) -> dict[Percentile, list[tuple[Fraction | None, float]]]:
        return {
            percentile: [
                plans[i].result(self._step, self._low, self._high) if supported else (None, math.inf)
                for plans, supported in zip(self._plans, self._supported, strict=True)
            ]
            for i, percentile in enumerate(self._wanted)
        }


@dataclass(frozen=True, slots=True)
class _Plan:
    """A percentile in one group: one order statistic, or a point between two."""

    searches: tuple[Search, ...]
    between: Fraction = Fraction(0)

    @staticmethod
    def of(
        percentile: Percentile, rows: float, sharp: bool, whole: bool, limits: tuple[float, float]
    ) -> "_Plan":
        q, count = percentile.fraction, max(round(rows), 1)
        upward = 1 - q if percentile.descending else q
        if not sharp:
            return _Plan((Search(upward, 0.0, whole, *limits),))
        # PostgreSQL's definitions, counting from 0. The row at index i covers the ranks from i to i + 1.
        index = q * (count - 1) if percentile.continuous else Fraction(max(math.ceil(q * count) - 1, 0))
        index = count - 1 - index if percentile.descending else index
        ends = (math.floor(index), math.ceil(index))[: 1 + percentile.continuous]
        return _Plan(
            tuple(Search(upward, float(i - upward * count) + 0.5, whole, *limits) for i in ends), index % 1
        )

    def result(self, step: Fraction, low: float, high: float) -> tuple[Fraction, float]:
        first, last = self.searches[0], self.searches[-1]
        a, b = (Fraction(repr(float(min(max(search.value, low), high)))) for search in (first, last))
        margin = max(max(abs(s.value - s.low), abs(s.high - s.value)) for s in self.searches)
        return (a + (b - a) * self.between) * step, margin * float(step)


class _Rounds:
    """Releases one histogram after another. On the capped route the first chooses the cap for all."""

    def __init__(self, fetch: Fetch, statistic: Statistic, groups: int, purse: Purse) -> None:
        self.statistic = statistic
        self.cap: Cap | None = None
        self._fetch, self._groups, self._purse = fetch, groups, purse
        self._last: tuple[Bins, Floats, float] | None = None

    async def release(self, bins: Bins, share: Fraction) -> list[tuple[Histogram, float]]:
        """For each group, its histogram and how many rows the cap may have cut from it."""
        statistic = self.statistic
        if statistic.capped:
            ladders = Ladders(self._fetch, statistic.rows, bins, [statistic.terms])
            if self.cap is None:
                (population,) = await ladders.populations()
                self.cap = choose_cap(statistic.problem(bins, self._groups), population, self._purse)
            (ladder,) = await ladders.under([self.cap.limit])
            draw = partial(release_capped, statistic, bins, ladder, self.cap, self._purse.take(share))
        else:
            (exact,) = await totals(self._fetch, statistic.rows, bins, statistic.terms)
            draw = partial(release_inferred, statistic, bins, exact, self._purse.take(share))
        (sums,) = (await off_the_loop(draw, len(bins))).sums
        noisy, scale = sums.floats, sums.scale
        if self._last and self._last[0] is bins:
            noisy, scale = pooled(*self._last[1:], noisy, scale)
        self._last = bins, noisy, scale
        histograms = await off_the_loop(partial(bins.histograms, noisy, scale), len(bins))
        cuts = (self.cap or Cap(None)).cut(np.array([histogram.rows for histogram in histograms]))
        return list(zip(histograms, cuts.tolist(), strict=True))


def _counting(sample: Sample) -> Term:
    return Term.counting(sample.condition, sample.name)
