"""The cells of a histogram by group and value."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dp4sql_proxy.algebra.build import TRUE, as_columns, cast, predicate, where
from dp4sql_proxy.algebra.ir import Column, Expr, Given, Join, Relation
from dp4sql_proxy.algebra.walk import reads
from dp4sql_proxy.mechanisms.magnitudes import Magnitudes
from dp4sql_proxy.mechanisms.margins import Floats
from dp4sql_proxy.mechanisms.quantiles import Histogram, Window
from dp4sql_proxy.planner.estimation import arithmetic as sql
from dp4sql_proxy.planner.estimation.cells import GivenRows, Groups
from dp4sql_proxy.planner.estimation.moments import Sample
from dp4sql_proxy.policy.types import FLOAT8, INT4


@dataclass
class Bins:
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
        return deciding(self.sample)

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
        position = cast(sql.times(value.unit / (value.step or 1), value.value), FLOAT8)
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
        group, bins = (label[0], label[1:]) if self.groups.keys else (0, label)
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


def deciding(sample: Sample) -> frozenset[Column]:
    """The columns that decide a row's group and bin."""
    return reads(*sample.rows.keys, sample.values[0].value)
