"""What a cap would cut, judged from noisy histograms of the entities' norms. This is post-processing.

Noise hides the few largest entities, and on skewed data they hold much of the total. So we weigh a family of
tail shapes, from a sudden end to a power law, by how well each explains the top of what can be seen.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dp4sql_proxy.mechanisms.histograms import Run, within
from dp4sql_proxy.mechanisms.margins import Floats

# In a model, entities per octave fall off as exp(−slope·u − bend·u²), u octaves above the last visible bin.
# The tail may also end at that bin, or spill a little into the next and end there. And the lowest bin of all
# may be a heap that says nothing of the tail.
_SLOPES = (-1.5, -0.5, 0.0, 0.3, 0.4, 0.55, 0.75, 1.0, 1.4, 2.0, 3.0, 4.2, 6.0, 8.0, 11.0, 15.0)
_BENDS = (0.0, 0.05, 0.15, 0.4, 1.0, 2.2, 4.5, 9.0)
_KINDS = {(0, 0, 0): 1.0, (0, 0, 1): 0.1, (1, 0, 0): 0.07, (1, 1, 0): 0.07}  # ends, spills, heap: how likely
_MODELS = [
    (slope, bend, *kind, prior * (1 if bend else 8))
    for slope, bend, (kind, prior) in itertools.product(_SLOPES, _BENDS, _KINDS.items())
    if slope > 0 or bend or kind[0]
]
_SLOPE, _BEND, _ENDS, _SPILLS, _HEAP, _PRIOR = np.array(_MODELS).T[:, :, None]
_SPILL = 0.03  # of the last visible bin

_OCTAVES_BEYOND = 16  # how far the models reach
_FIT_SCALES = 80  # they are fitted to the top bins that hold this many scales of noise
_SOLID = 2  # scales of noise
_MISFIT = 0.2  # by how much a bin may differ from a good model
_RARE = 0.1  # a model's tail ends where it expects fewer entities than this beyond
_POINTS = 4  # at which a bin's entities are taken to lie
_KEPT = 0.96  # of the cap, by an entity above it, since its weight follows the top of its rung
_CONFIDENCE = 0.96


@dataclass(frozen=True, slots=True)
class Tail:
    norms: Floats  # bins × points
    counts: Floats  # models × bins: the entities in each bin, if that model is right
    doubts: Floats  # models × bins: the variance of that number
    belief: Floats  # in each model
    hidden: int  # the first bin above those that can be seen

    @staticmethod
    def fit(edges: Floats, noisy: Floats, scale: float, runs: Sequence[Run], whole: bool) -> "Tail":
        """`edges` are the bins' upper ends. The last bin holds all that is larger too."""
        seen = np.maximum(within(runs, noisy), 0)
        bottom, top = min(run.start for run in runs), _solid_top(seen / max(scale, 1e-3), runs)
        enough = int(np.searchsorted(np.cumsum(seen[top::-1]), _FIT_SCALES * max(scale, 1)))
        first = max(bottom, top - max(2, enough))
        last = int(np.searchsorted(edges, edges[top] * 2**_OCTAVES_BEYOND))
        lower, upper = np.append(0 if whole else edges[0] / 2, edges[:-1])[:last], edges[:last]

        shift = 0.5 if whole else 0.0  # the integer n stands for the span from n − ½ to n + ½
        start, stop = (np.log2((ends[first:] + shift) / (edges[top] + shift)) for ends in (lower, upper))
        expected, doubts = _expected(start, stop, seen[first : top + 1], first == bottom, last == len(edges))
        norms = lower[:, None] + (upper - lower)[:, None] * np.arange(1, _POINTS + 1) / _POINTS
        prior = Tail(np.ceil(norms) if whole else norms, expected, doubts, _PRIOR[:, 0], top + 1)
        tail = prior.given(range(last - first), noisy[first:last], scale)
        # Only the few models that remain are extended to the bins below.
        below = np.tile(seen[:first], (len(tail.belief), 1))
        counts, doubts = np.hstack([below, tail.counts]), np.hstack([np.zeros_like(below), tail.doubts])
        return replace(tail, counts=counts, doubts=doubts)

    def given(self, starts: Sequence[int], noisy: Floats, scale: float) -> "Tail":
        """After seeing noisy counts of the entities in the bins from each of `starts` up to the next."""
        expected, chance = (np.add.reduceat(each, starts, axis=1) for each in (self.counts, self.doubts))
        variance = chance + 2 * max(scale, 1e-9) ** 2
        width = np.sqrt(variance / 2)
        fit = np.log(self.belief) - (np.abs(noisy - expected) / width + np.log(width)).sum(axis=1)
        belief = np.exp(fit - fit.max())
        likely = belief > 1e-5

        # Under each model, a bin's count moves from what was expected towards what was seen.
        counts, doubts, first = self.counts[likely], self.doubts[likely], starts[0]
        widths = np.diff([*starts, counts.shape[1]])
        surprise, variance = (np.repeat(a[likely], widths, axis=1) for a in (noisy - expected, variance))
        trust = doubts[:, first:] / variance
        counts[:, first:] = np.maximum(counts[:, first:] + trust * surprise, 0)
        doubts[:, first:] *= 1 - trust
        return replace(self, counts=counts, doubts=doubts, belief=belief[likely] / belief[likely].sum())

    @property
    def entities(self) -> float:
        return float((self.belief @ self.counts).sum())

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest norm that any model gives an entity."""
        held = np.flatnonzero(self.counts.max(axis=0) > 1e-12)
        ends = held[[0, -1]] if len(held) else (0, self.hidden - 1)
        return float(self.norms[ends[0], 0]), float(self.norms[ends[1], -1])

    def excess(self, caps: Floats) -> Floats:
        """Models × caps: the total norm above each cap."""
        held = self.counts.any(axis=0)
        # Not `@`, which may wake a pool of threads for so small a product.
        return np.asarray(np.einsum("mb,bc->mc", self.counts[:, held], _over(self.norms[held], caps)))

    def above(self, cap: float) -> tuple[float, float, float]:
        """The entities above the cap, a likely bound on their excess, and the typical lump in it."""
        over = _over(self.norms, np.array([cap]))[:, 0]
        excess, variance = self.counts @ over, self.doubts @ over**2
        bounds = excess + 1.5 * np.sqrt(variance)
        order = np.argsort(bounds)
        model = order[np.searchsorted(np.cumsum(self.belief[order]), _CONFIDENCE)]
        lump = self.counts[model] @ over**2 / max(float(excess[model]), 1e-300)
        entities = self.belief @ self.counts @ (self.norms > cap).mean(axis=1)
        return float(entities), float(bounds[model]), float(lump)


def _over(norms: Floats, caps: Floats) -> Floats:
    """Bins × caps: the excess of one entity in that bin."""
    points = norms.T[:, :, None]
    over: Floats = ((points > caps) * (points - _KEPT * caps)).mean(axis=0)
    return over


def _solid_top(scales: Floats, runs: Sequence[Run]) -> int:
    """A run may end in bins that noise alone has filled. The models are to say whether they hold anyone."""
    highest = max(runs, key=lambda run: run.stop)
    peak = highest.start + int(np.argmax(scales[highest.start : highest.stop]))
    gain = np.cumsum(scales[peak : highest.stop] - _SOLID)
    return peak + int(np.argmax(gain >= gain.max() - _SOLID))


def _expected(
    start: Floats, stop: Floats, seen: Floats, lowest: bool, highest: bool
) -> tuple[Floats, Floats]:
    """Models × bins: the mean and variance of the count in each span of octaves. The first are `seen`.

    The flags say whether the spans take in the lowest populated bin, and the highest possible.
    """
    u, visible = (start + stop) / 2, len(seen)
    density = np.exp(np.clip(-_SLOPE * u - _BEND * u**2, -200, 200))
    shape = (stop - start) * density
    if highest:  # a declared bound may have been enforced by clipping
        shape[:, -1:] += density[:, -1:] / np.maximum(_SLOPE + 2 * _BEND * stop[-1], 0.3) * (1 - _ENDS)
    shape[:, visible:] *= 1 - _ENDS
    heap = _HEAP[:, 0] * (lowest and visible > 1)
    fitted = shape[:, :visible].sum(axis=1) - heap * shape[:, 0]
    expected = shape * ((seen.sum() - heap * seen[0]) / np.maximum(fitted, 1e-300))[:, None]
    expected[:, 0] += heap * (np.maximum(seen[0], expected[:, 0]) - expected[:, 0])
    beyond = np.cumsum(expected[:, ::-1], axis=1)[:, ::-1]
    expected[:, visible:] *= beyond[:, visible:] > _RARE
    expected[:, :visible] += 1e-3  # no model rules out what has been seen
    doubts = expected + (_MISFIT * expected) ** 2
    doubts[:, 0] += heap * expected[:, 0] ** 2
    doubts[:, :visible] += seen
    spilt = _SPILLS * _SPILL * seen[-1]
    expected[:, visible : visible + 1] += spilt
    doubts[:, visible : visible + 1] += spilt + spilt**2
    return expected, doubts
