"""Choosing a cap privately.

The only private step is a histogram of the entities by their norm, in which each entity counts once. The rest
is post-processing: `tails` judges what each cap would cut, and the cap with the least expected error wins.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dp4sql_proxy.mechanisms import ladder
from dp4sql_proxy.mechanisms.histograms import CLEAR, Run, populated
from dp4sql_proxy.mechanisms.margins import Floats
from dp4sql_proxy.mechanisms.noise import Purse, Sensitivity
from dp4sql_proxy.mechanisms.tails import Tail

# The share of what is left in the purse, and the rungs to a bin: at first, and if that shows nothing.
_FIRST_LOOK = Fraction(3, 25), 4
_SECOND_LOOK = Fraction(2, 5), 16
# Below this evidence even the second look has seen nothing.
_FAINT = 2.0
# A cap serves only groups that can rise above the noise, which takes about this many scales of it.
_SCALES_PER_GROUP = 12


@dataclass(frozen=True, slots=True)
class Problem:
    """All that is public about the choice."""

    name: str
    lowest: float  # smaller norms need not be told apart
    highest: float  # no norm is expected to be larger
    whole: bool  # norms are integers
    groups: float  # the noisy cells, each weighed by how much its noise matters
    entities: Sensitivity  # of a histogram in which each entity counts once
    per_cap: Sensitivity  # of the capped sums, as a multiple of the cap
    uncapped: Sensitivity | None  # of the sums with no cap, if that is bounded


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


def choose_cap(problem: Problem, population: Mapping[int, int], purse: Purse) -> Cap:
    """`population` is the number of entities on each rung. What stays in the purse is for the sums."""
    if problem.uncapped is not None:
        smallest = Cap(ladder.bound(ladder.rung_of(problem.lowest), problem.whole))
        if purse.scale(problem.uncapped) <= purse.scale(smallest.sensitivity(problem)):
            return Cap(None)

    edges, counts, scale, runs = _look(problem, population, purse, *_FIRST_LOOK)
    if runs[0].evidence < CLEAR:
        if problem.uncapped is not None:
            return Cap(None, blind=True)
        edges, counts, scale, runs = _look(problem, population, purse, *_SECOND_LOOK)
        if runs[0].evidence < _FAINT:
            return Cap(edges[runs[0].stop - 1], excess=math.inf, blind=True)

    tail = Tail.fit(np.array(edges, dtype=float), counts, scale, runs, problem.whole)
    return _least_error(problem, tail, purse)


def best_cap(candidates: Sequence[Fraction | None], errors: Floats) -> Fraction | None:
    return candidates[int(np.argmin(errors))]


def _look(
    problem: Problem, population: Mapping[int, int], purse: Purse, share: Fraction, stride: int
) -> tuple[list[Fraction], Floats, float, list[Run]]:
    """A noisy histogram of the entities: its bins' upper edges, counts, noise scale and populated runs."""
    edges = _bounds(problem.lowest, problem.highest, problem.whole, stride)
    exact = [0] * len(edges)
    for rung, entities in population.items():
        exact[min(bisect_left(edges, ladder.bound(rung, problem.whole)), len(edges) - 1)] += entities
    name = f"entities by their size in {problem.name}"
    noisy, scale = purse.take(share).release(name, exact, problem.entities, whole=True)
    counts = np.array(noisy, dtype=float)
    return edges, counts, scale, populated(counts, scale, np.log2(np.array(edges, dtype=float)))


def _least_error(problem: Problem, tail: Tail, purse: Purse) -> Cap:
    limits = _bounds(max(tail.lowest, problem.lowest), min(tail.highest, problem.highest), problem.whole, 1)
    caps = np.array(limits, dtype=float)
    unit_noise = float(purse.scale(problem.per_cap))
    groups = max(1.0, min(problem.groups, tail.entities / unit_noise / _SCALES_PER_GROUP))

    # E|bias + noise|, summed over the groups and averaged over the models of the tail.
    noise, bias = groups * unit_noise * caps, tail.excess(caps)
    errors = tail.belief @ (bias + noise * np.exp(-bias / noise))
    candidates: list[Fraction | None] = [*limits]
    if problem.uncapped is not None:
        candidates.append(None)
        errors = np.append(errors, groups * float(purse.scale(problem.uncapped)))
    limit = best_cap(candidates, errors)
    return Cap(None) if limit is None else Cap(limit, *tail.above(float(limit)))


def _bounds(lowest: float, highest: float, whole: bool, stride: int) -> list[Fraction]:
    """The bounds of every `stride`-th rung, ascending, from `lowest` until `highest` is covered."""
    first, last = ladder.rung_of(lowest), ladder.rung_of(max(lowest, highest))
    return list(dict.fromkeys(ladder.bound(rung, whole) for rung in [*range(first, last, stride), last]))
