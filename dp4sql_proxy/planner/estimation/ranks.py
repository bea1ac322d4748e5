"""Order statistics: rounds of noisy histograms, each finer than the last around the ranks that are sought."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from dp4sql_proxy.algebra.build import TRUE, as_columns, cast, predicate, where
from dp4sql_proxy.algebra.ir import Column, Expr, Given, Join, Relation
from dp4sql_proxy.algebra.walk import reads
from dp4sql_proxy.mechanisms.caps import Cap, choose_cap
from dp4sql_proxy.mechanisms.magnitudes import Magnitudes
from dp4sql_proxy.mechanisms.margins import Floats
from dp4sql_proxy.mechanisms.noise import Purse
from dp4sql_proxy.mechanisms.quantiles import SHARP, Histogram, Search, Window
from dp4sql_proxy.planner.estimation import arithmetic as sql
from dp4sql_proxy.planner.estimation.cells import Fetch, GivenRows, Groups
from dp4sql_proxy.planner.estimation.moments import Sample
from dp4sql_proxy.planner.estimation.rows import Bounds
from dp4sql_proxy.planner.estimation.sums import (
    Statistic,
    cap_remark,
    off_the_loop,
    release_capped,
    release_inferred,
)
from dp4sql_proxy.planner.estimation.tallies import Term, ladders, totals
from dp4sql_proxy.policy.types import FLOAT8, INT4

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
    return _counting(sample).inferred(sample.rows, _deciding(sample))


def statistic(sample: Sample) -> Statistic:
    capped = sample.rows.takes_cap(inferred(sample))
    name = f"the quantiles of {sample.name}"
    return Statistic(sample.rows, (_counting(sample),), capped, name, _DAMAGE, _NOISE_IN_RANKS)


async def percentiles(
    fetch: Fetch, sample: Sample, wanted: Sequence[Percentile], groups: Groups, purse: Purse
) -> Percentiles:
    value, rounds = sample.values[0], _Rounds(fetch, statistic(sample), groups.size, purse)
    step = value.step or Fraction(1)
    low, high, whole = float(value.low / step), float(value.high / step), value.step is not None
    most_bins = min(max(_MOST_CELLS // max(groups.size, 1) // len(wanted), 4), _MOST_BINS)

    at_once = whole and high - low < most_bins
    if at_once:
        bins = _Bins(sample, groups, [[Window(low, 1, int(high - low) + 1)]] * groups.size)
    else:
        bins = _Bins(sample, groups, _magnitudes(low, high, float(value.origin / step), whole, groups.size))
    first = await rounds.next(bins, Fraction(1) if at_once else _FIRST_SHARE)

    sharp = bool(first) and first[0][0].scale < SHARP
    limits = (low, high) if value.bounded else (-math.inf, math.inf)
    plans = [[_Plan.of(p, histogram.rows, sharp, whole, limits) for p in wanted] for histogram, _ in first]
    searches = [[search for plan in some for search in plan.searches] for some in plans]
    histograms, share = first, _FIRST_SHARE
    for done in itertools.count():
        for (histogram, cut), some in zip(histograms, searches, strict=True):
            for search in some:
                search.narrow(histogram, cut, exact_edges=at_once or done > 0)
        live = [
            s for (h, _), some in zip(first, searches, strict=True) if h.supported for s in some if not s.done
        ]
        if at_once or share == 1 or not live:
            break
        # Where most rows still lie in one bin, another round gains more than it costs.
        crowded = done + 1 < _MOST_ROUNDS and 2 * sum(search.crowded for search in live) > len(live)
        last, share = share, Fraction(1, _SHARP_ROUNDS - done if sharp else max(_ROUNDS - done, 1 + crowded))
        scale = histograms[0][0].scale * float(last / (1 - last) / share)  # of the coming round
        windows = [[search.window(scale, most_bins) for search in some] for some in searches]
        histograms = await rounds.next(_Bins(sample, groups, windows), share)

    supported = [histogram.supported for histogram, _ in first]
    values: dict[Percentile, list[tuple[Fraction | None, float]]] = {
        percentile: [
            some[i].result(step, low, high) if rows else (None, math.inf)
            for some, rows in zip(plans, supported, strict=True)
        ]
        for i, percentile in enumerate(wanted)
    }
    return Percentiles(values, [cap_remark(rounds.statistic, rounds.cap)] if rounds.cap else [])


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

    async def next(self, bins: "_Bins", share: Fraction) -> list[tuple[Histogram, float]]:
        """For each group, its histogram and how many rows the cap may have cut from it."""
        statistic = self.statistic
        if statistic.capped:
            (ladder,) = await ladders(self._fetch, statistic.rows, bins, [statistic.terms])
            self.cap = self.cap or choose_cap(
                statistic.problem(bins, self._groups), ladder.population, self._purse
            )
            draw = partial(release_capped, statistic, bins, ladder, self.cap, self._purse.take(share))
        else:
            (exact,) = await totals(self._fetch, statistic.rows, bins, statistic.terms)
            draw = partial(release_inferred, statistic, bins, exact, self._purse.take(share))
        (sums,) = (await off_the_loop(draw, len(bins))).sums
        histograms = await off_the_loop(partial(bins.histograms, sums.floats, sums.scale), len(bins))
        cuts = (self.cap or Cap(None)).cut(np.array([histogram.rows for histogram in histograms]))
        return list(zip(histograms, cuts.tolist(), strict=True))


@dataclass
class _Bins:
    """For each group: a cell below its edges, one between each two, and one above. Windows pool edges."""

    sample: Sample
    groups: Groups
    shape: Magnitudes | Sequence[Sequence[Window]]  # the same bins for all, or each group's windows
    _label: tuple[Column, ...] = field(init=False, default=())

    def __post_init__(self) -> None:
        if isinstance(self.shape, Magnitudes):
            self._edges = [self.shape.edges] * self.groups.size
        else:
            self._edges = [np.unique(np.concatenate([w.edges for w in some])) for some in self.shape]
        self._starts = list(itertools.accumulate((len(edges) + 1 for edges in self._edges), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def columns(self) -> frozenset[Column]:
        return _deciding(self.sample)

    @property
    def given(self) -> GivenRows:
        if isinstance(self.shape, Magnitudes):
            return self.groups.given
        rows = [
            [str(number), *(repr(float(part)) for w in some for part in (w.start, w.width, w.bins))]
            for number, some in enumerate(self.shape)
        ]
        return {**self.groups.given, "windows": rows}

    def split(self, rows: Relation) -> tuple[Relation, tuple[Column, ...]]:
        value = self.sample.values[0]
        position = cast(sql.times(1 / (value.step or Fraction(1)), value.value), FLOAT8)
        relation, group = self.groups.label(where(rows, [self.sample.condition]))
        if isinstance(self.shape, Magnitudes):
            bins = [sql.magnitude_bin(position, self.shape)]
        else:
            number = Column("number", INT4)
            windows = [[Column(name, FLOAT8) for name in ("start", "width", "bins")] for _ in self.shape[0]]
            listed = Given(
                "windows", (number, *(column for window in windows for column in window)), (number,)
            )
            relation = Join("inner", relation, listed, predicate("=", group[0], number) if group else TRUE)
            bins = [_window_bin(position, *window) for window in windows]
        relation, self._label = as_columns(relation, [*group, *bins])
        return relation, self._label

    def label(self, totals: Relation) -> tuple[Relation, tuple[Column, ...]]:
        return totals, self._label

    def index(self, label: Sequence[Any]) -> int:
        group, bins = (label[0], label[1:]) if self.groups.listed else (0, label)
        if isinstance(self.shape, Magnitudes):
            return self._starts[group] + 1 + self.shape.index(bins[0] or 0)
        start = max(window.edge(int(bin)) for window, bin in zip(self.shape[group], bins, strict=True))
        return int(self._starts[group] + np.searchsorted(self._edges[group], start, side="right"))

    def histograms(self, noisy: Floats, scale: float) -> list[Histogram]:
        octaves = None
        if isinstance(self.shape, Magnitudes):
            octaves = self.shape.octaves + math.log2(self.sample.values[0].step or 1)
        spans = zip(self._edges, self._starts, self._starts[1:], strict=False)
        return [Histogram.of(edges, noisy[start:stop], scale, octaves) for edges, start, stop in spans]


def _window_bin(position: Expr, start: Column, width: Column, bins: Column) -> Expr:
    bin = sql.apply("floor", sql.apply("/", sql.apply("-", position, start), width))
    return sql.apply("least", sql.apply("greatest", bin, sql.real(-1)), bins)


def _magnitudes(low: float, high: float, origin: float, whole: bool, groups: int) -> Magnitudes:
    """An octave to a bin, or more if there are very many groups."""
    origin, least = min(max(origin, low), high), 0.5 if whole else _LEAST * min(high - low or 1, 1)
    octaves = len(Magnitudes.over(low, high, origin, least, 1))
    return Magnitudes.over(low, high, origin, least, min(max(_MOST_CELLS / max(groups, 1), 4) / octaves, 1))


def _counting(sample: Sample) -> Term:
    return Term.counting(sample.condition, sample.name)


def _deciding(sample: Sample) -> frozenset[Column]:
    return reads(*sample.rows.keys, sample.values[0].value)
