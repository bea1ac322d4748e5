"""Releasing sums, on the inferred route and on the capped."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import TypeVar

import numpy as np

from dp4sql_proxy.algebra.ir import Column
from dp4sql_proxy.mechanisms.caps import Cap, Problem, choose_cap
from dp4sql_proxy.mechanisms.margins import Sums
from dp4sql_proxy.mechanisms.noise import Exact, Purse, Sensitivity
from dp4sql_proxy.planner.estimation.cells import Cells, Fetch
from dp4sql_proxy.planner.estimation.rows import Bounds, Rows, finite
from dp4sql_proxy.planner.estimation.tallies import Ladder, Ladders, Term, totals

T = TypeVar("T")

# With no bounds to go by, caps are sought between these.
_SMALLEST_CAP, _LARGEST_CAP = 2.0**-24, 2.0**110
_MANY_ROWS, _MOST_ROWS = 200, 2.0**30  # of one entity
_SHARING = 4  # a shared row is lost only if all its holders are cut, so noise matters this much more
_CELLS_ON_THE_LOOP = 2000


@dataclass(frozen=True, slots=True)
class Statistic:
    """Terms that are released in one draw. On the capped route they share a norm and a cap."""

    rows: Rows
    terms: tuple[Term, ...]
    capped: bool
    name: str = field(compare=False)
    damage: float = 1.0  # as in `Problem`
    noise: float = 1.0
    counts_rows: bool = False
    part_of: "Statistic | None" = None  # the same sum, over more of the rows

    @property
    def whole(self) -> bool:
        return all(term.whole for term in self.terms)

    def inferred(self, cells: frozenset[Column]) -> Bounds:
        each = [term.inferred(self.rows, cells) for term in self.terms]
        known = {
            name: [b for bounds in each if (b := bounds[name]) is not None] for name in self.rows.actions
        }
        return {name: sum(bs, Fraction(0)) if len(bs) == len(each) else None for name, bs in known.items()}

    def per_cap(self, cells: frozenset[Column]) -> Sensitivity:
        term, *others = self.terms
        return self.rows.per_owner(one_sided=not cells and not others and (term.low >= 0 or term.high <= 0))

    def problem(self, cells: Cells, groups: int) -> Problem:
        per_row = float(sum(max(-term.low, term.high) for term in self.terms))
        highest = min(min(self.rows.most, _MOST_ROWS) * per_row, _LARGEST_CAP)
        lowest = 1.0 if self.whole else 0.5 if self.counts_rows else min(highest or 1, 1) * _SMALLEST_CAP
        return Problem(
            self.name,
            lowest,
            highest,
            self.whole,
            groups,
            self.rows.per_owner(),
            self.per_cap(cells.columns),
            finite(self.inferred(cells.columns)),
            self.damage,
            self.noise * (1 if self.rows.shared is None else _SHARING),
            self.counts_rows or (self.whole and per_row <= len(self.terms)),
            loose=self.rows.most > _MANY_ROWS and per_row > len(self.terms),
        )


@dataclass(frozen=True, slots=True)
class Release:
    sums: list[Sums]  # for each term
    cap: Cap | None = None


async def measure(fetch: Fetch, cells: Cells, purses: Mapping[Statistic, Purse]) -> dict[Statistic, Release]:
    """Spends each statistic's purse on it. Those over the same rows and on the same route share a scan."""
    scans: defaultdict[tuple[Rows, bool], list[Statistic]] = defaultdict(list)
    for statistic in sorted(purses, key=lambda statistic: statistic.part_of is not None):
        scans[statistic.rows, statistic.capped].append(statistic)
    released: dict[Statistic, Release] = {}
    caps: dict[Statistic, Cap] = {}
    for (rows, capped), statistics in scans.items():
        if capped:
            ladders = Ladders(fetch, rows, cells, [statistic.terms for statistic in statistics])
            for statistic, population in zip(statistics, await ladders.populations(), strict=True):
                wider = caps.get(statistic.part_of) if statistic.part_of else None
                spare = wider if wider and not wider.blind else None
                problem = statistic.problem(cells, len(cells))
                caps[statistic] = choose_cap(problem, population, purses[statistic], spare)
            found = await ladders.under([caps[statistic].limit for statistic in statistics])
            for statistic, ladder in zip(statistics, found, strict=True):
                draw = partial(release_capped, statistic, cells, ladder, caps[statistic], purses[statistic])
                released[statistic] = await off_the_loop(draw, len(cells))
        else:
            vectors = await totals(fetch, rows, cells, [term for s in statistics for term in s.terms])
            for statistic in statistics:
                exact = [value for _ in statistic.terms for value in vectors.pop(0)]
                draw = partial(release_inferred, statistic, cells, exact, purses[statistic])
                released[statistic] = await off_the_loop(draw, len(cells))
    return released


def release_inferred(statistic: Statistic, cells: Cells, exact: Sequence[Exact], purse: Purse) -> Release:
    sensitivity = finite(statistic.inferred(cells.columns))
    assert sensitivity is not None
    return Release(_draw(statistic, exact, sensitivity, purse, Cap(None)))


def release_capped(statistic: Statistic, cells: Cells, ladder: Ladder, cap: Cap, purse: Purse) -> Release:
    exact = ladder.capped(cap.limit, statistic.whole)
    sensitivity = cap.sensitivity(statistic.problem(cells, len(cells)))
    return Release(_draw(statistic, exact, sensitivity, purse, cap), cap)


def cap_remark(statistic: Statistic, cap: Cap, in_units: bool = True) -> str:
    """`in_units` is false if the norm mixes terms, so that its size would mean nothing to an analyst."""
    name = statistic.name.replace("the ", "The ", statistic.name.startswith("the "))
    if cap.limit is None:
        reason = "too few entities to choose a cap" if cap.blind else "no cap beats the declared bounds"
        return f"{name}: {reason}, so nothing was cut."
    if cap.blind:
        return f"{name}: too few entities to choose a cap, so the answer is mostly noise."
    limit = f" at {float(cap.limit):,.12g}" if in_units else ""
    return (
        f"{name}: each entity's part was capped{limit}, which cut about {round(cap.entities_cut):,} of them."
    )


async def off_the_loop(work: Callable[[], T], cells: int) -> T:
    """Long work goes to a thread, so that it stalls no other client."""
    return work() if cells <= _CELLS_ON_THE_LOOP else await asyncio.to_thread(work)


def _draw(
    statistic: Statistic, exact: Sequence[Exact], sensitivity: Sensitivity, purse: Purse, cap: Cap
) -> list[Sums]:
    whole = statistic.whole and cap.limit is None
    noisy, scale = purse.release(statistic.name, exact, sensitivity, whole=whole)
    size = len(noisy) // len(statistic.terms)
    sums = [
        Sums(noisy[i * size : (i + 1) * size], scale, np.zeros(size), whole)
        for i in range(len(statistic.terms))
    ]
    cut = cap.cut(np.sum([np.abs(term.floats) for term in sums], axis=0))
    return [replace(term, cut=cut) for term in sums]
