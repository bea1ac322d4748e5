"""Choosing a cap privately.

The only private steps are histograms of the entities by their norm, in which each entity counts once. The
rest is post-processing: `tails` judges what each cap would cut, and the least expected error wins.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from dp4sql_proxy.mechanisms import ladder
from dp4sql_proxy.mechanisms.histograms import CLEAR, Run, populated
from dp4sql_proxy.mechanisms.margins import Floats
from dp4sql_proxy.mechanisms.noise import Purse, Sensitivity
from dp4sql_proxy.mechanisms.tails import Tail

# Shares of what is left in the purse.
_GLANCE = Fraction(1, 40)  # at whether many entities come near a bound on their rows
_FIRST_LOOK = Fraction(3, 25)
_HARDER_LOOK = Fraction(3, 10)  # if the first shows too little
_TAIL_LOOK = Fraction(1, 5)  # if the models disagree about the tail
_NEAR, _GLANCE_ROWS = 0.6, 100  # bounds on more rows than that are seldom neared
_FINE, _COARSE = 4, 8  # rungs to a bin
_TAIL_BINS = 4  # of those bins to one in the look at the tail
_FAINT = 1.5  # below this evidence, a look has seen nothing
_PLAIN = 4.0  # enough where a cap only reweights
_LOOSE = 16  # a bound this far above what faintly shows is worth a harder look
_ROOM = 4  # a bound nearer than this to what shows leaves too little to gain from a look at the tail
_DISAGREEMENT = 0.4  # in ln(error), the regret at which the tail is worth a look
# An error near the inferred route's, or above it, counts this much more than its logarithm.
_CAUTION, _WARY = 3.0, 0.5
# A cap serves only groups that can rise above the noise, which takes about this many scales of it.
_SCALES_PER_GROUP = 12
_MOST_CUT = 0.5  # of the entities


@dataclass(frozen=True, slots=True)
class Problem:
    """All that is public about the choice."""

    name: str
    lowest: float  # smaller norms need not be told apart
    highest: float  # no norm is expected to be larger
    whole: bool  # norms are integers
    groups: int
    entities: Sensitivity  # of a histogram in which each entity counts once
    per_cap: Sensitivity  # of the capped sums, as a multiple of the cap
    uncapped: Sensitivity | None  # of the sums with no cap, if that is bounded
    # A sum loses all that is cut. A mean or a rank is only reweighted, and loses about this share of it.
    damage: float = 1.0
    noise: float = 1.0  # how many scales of noise reach one group's answers
    # Norms are counts of rows, or like them. So small ones are likelier.
    counts_rows: bool = False
    # `highest` is very many rows, each at the end of its range, which no entity will near.
    loose: bool = False

    @property
    def reweights(self) -> bool:
        return self.damage < 1


@dataclass(frozen=True, slots=True)
class Cap:
    limit: Fraction | None  # None: nothing is cut, and the noise follows the inferred bound
    entities_cut: float = 0.0
    excess: float = 0.0  # a likely bound on the total norm that is cut
    lump: float = 0.0  # how much of that one cut entity typically accounts for
    blind: bool = False  # there were too few entities to choose by

    def sensitivity(self, problem: Problem) -> Sensitivity:
        if self.limit is None:
            assert problem.uncapped is not None
            return problem.uncapped
        return {protection: multiple * self.limit for protection, multiple in problem.per_cap.items()}

    def cut(self, sizes: Floats) -> Floats:
        """Shares the excess among groups of these noisy sizes, allowing for its coming in lumps."""
        if not 0 < self.excess < math.inf:
            return np.full(len(sizes), self.excess)
        share = sizes / sizes.sum() if sizes.any() else np.ones(len(sizes))
        expected = share * self.excess
        return np.asarray(np.minimum(expected + 2 * np.sqrt(expected * self.lump), self.excess))


def choose_cap(
    problem: Problem, population: Mapping[int, int], purse: Purse, spare: Cap | None = None
) -> Cap:
    """`population` is the number of entities on each rung. What stays in the purse is for the sums.

    `spare` is a cap already chosen for a sum that this one is a part of.
    """
    if problem.uncapped is not None and _bound_is_tight(problem, problem.uncapped, population, purse):
        return Cap(None)

    look = _Look.at(problem, population, _COARSE if problem.reweights else _FINE, purse.take(_FIRST_LOOK))
    may_look = not problem.reweights
    if look.evidence < (_PLAIN if problem.reweights else CLEAR):
        if spare is not None and spare.limit is not None:
            return replace(spare, entities_cut=0.0)
        loose = look.top * _LOOSE <= problem.highest if look.evidence >= _FAINT else problem.loose
        if problem.uncapped is not None and not (loose or problem.reweights):
            return Cap(None, blind=True)
        # There is no third look, so the inferred bound can still be had at under twice its usual noise.
        look, may_look = _Look.at(problem, population, _COARSE, purse.take(_HARDER_LOOK)), False
        if problem.uncapped is not None and look.evidence < (_FAINT if problem.reweights else CLEAR):
            return Cap(None, blind=True)
        if look.evidence < _FAINT:
            return Cap(look.top, excess=math.inf, blind=True)

    tail = Tail.fit(look.edges, look.noisy, look.scale, look.runs, problem.whole)
    candidates, losses, regret = _weigh(problem, tail, purse)
    starts = range(tail.hidden, len(tail.norms), _TAIL_BINS)
    may_look &= look.top * _ROOM <= problem.highest
    if starts and may_look and regret > _DISAGREEMENT:
        exact = [sum(look.exact[start : min(start + _TAIL_BINS, starts.stop)]) for start in starts]
        name = f"the largest entities in {problem.name}"
        noisy, scale = purse.take(_TAIL_LOOK).release(name, exact, problem.entities, whole=True)
        tail = tail.given(starts, np.array(noisy, dtype=float), scale)
        candidates, losses, _ = _weigh(problem, tail, purse)
    limit = best_cap(candidates, losses)
    if limit is None:
        return Cap(None)
    entities, excess, lump = tail.above(float(limit))
    return Cap(limit, entities, excess * problem.damage, lump * problem.damage)


def best_cap(candidates: Sequence[Fraction | None], losses: Floats) -> Fraction | None:
    return candidates[int(np.argmin(losses))]


def _bound_is_tight(
    problem: Problem, uncapped: Sensitivity, population: Mapping[int, int], purse: Purse
) -> bool:
    """Whether no cap could gain much. Knowing that costs far less than choosing one."""
    unit_noise = purse.scale(problem.per_cap)
    if purse.scale(uncapped) <= unit_noise * ladder.bound(ladder.rung_of(problem.lowest), problem.whole):
        return True
    if not problem.counts_rows or problem.reweights or problem.highest > _GLANCE_ROWS:
        return False
    # The norm at which a cap would need as much noise as the bound does, or nearly.
    near = _NEAR * float(purse.scale(uncapped) / unit_noise)
    exact = sum(entities for rung, entities in population.items() if ladder.bound(rung, problem.whole) > near)
    name = f"entities near the bound in {problem.name}"
    (noisy,), scale = purse.take(_GLANCE).release(name, [exact], problem.entities, whole=True)
    return noisy > 5 * scale + 2 * problem.groups * problem.noise * unit_noise


@dataclass(frozen=True, slots=True)
class _Look:
    """A histogram of the entities by their norm."""

    edges: Floats  # the bins' upper ends
    exact: list[int]  # private: only for a further draw
    noisy: Floats
    scale: float
    runs: list[Run]

    @staticmethod
    def at(problem: Problem, population: Mapping[int, int], stride: int, purse: Purse) -> "_Look":
        _, edges = _bounds(problem.lowest, problem.highest, problem.whole, stride)
        exact = [0] * len(edges)
        bins = np.searchsorted(edges[:-1], [float(ladder.bound(rung, problem.whole)) for rung in population])
        for bin, entities in zip(bins.tolist(), population.values(), strict=True):
            exact[bin] += entities
        released, scale = purse.release(
            f"entities by size in {problem.name}", exact, problem.entities, whole=True
        )
        noisy = np.array(released, dtype=float)
        return _Look(edges, exact, noisy, scale, populated(noisy, scale, np.log2(edges), problem.counts_rows))

    @property
    def evidence(self) -> float:
        return self.runs[0].evidence

    @property
    def top(self) -> Fraction:
        return Fraction(repr(float(self.edges[self.runs[0].stop - 1])))


def _weigh(problem: Problem, tail: Tail, purse: Purse) -> tuple[list[Fraction | None], Floats, float]:
    """The candidates, the loss of each, and how much of the least loss is owed to doubt about the tail."""
    lowest, highest = tail.span
    if problem.reweights:  # entities that do not show have little weight among those that do
        highest = min(highest, _ROOM * float(tail.norms[tail.hidden - 1, -1]))
    limits, caps = _bounds(max(lowest, problem.lowest), min(highest, problem.highest), problem.whole, 1)
    unit_noise = float(purse.scale(problem.per_cap))
    groups = max(1.0, min(problem.groups, tail.entities / unit_noise / _SCALES_PER_GROUP))
    groups = max(1.0, min(groups * problem.noise / problem.damage, tail.entities * _MOST_CUT / unit_noise))

    # For each model and cap, E|bias + noise| summed over the groups. Its logarithm makes models comparable.
    noise, bias = groups * unit_noise * caps, tail.excess(caps)
    errors = bias + noise * np.exp(-bias / noise)
    candidates: list[Fraction | None] = [*limits]
    if problem.uncapped is None:
        losses = np.log(errors)
    else:
        candidates.append(None)
        ratios = errors / (groups * float(purse.scale(problem.uncapped)))
        ratios = np.hstack([ratios, np.ones((len(ratios), 1))])
        losses = np.log(ratios) + _CAUTION * np.maximum(ratios - _WARY, 0)
    expected = tail.belief @ losses
    return candidates, expected, float(expected.min() - tail.belief @ losses.min(axis=1))


@lru_cache(maxsize=1024)
def _bounds(lowest: float, highest: float, whole: bool, stride: int) -> tuple[tuple[Fraction, ...], Floats]:
    """The bounds of every `stride`-th rung, ascending, from `lowest` until `highest` is covered."""
    first, last = ladder.rung_of(lowest), ladder.rung_of(max(lowest, highest))
    exact = tuple(dict.fromkeys(ladder.bound(rung, whole) for rung in [*range(first, last, stride), last]))
    return exact, np.array(exact, dtype=float)
