"""What a cap would cut, judged from a noisy histogram of the entities' norms. This is post-processing.

Noise hides the few largest entities, and on skewed data they hold much of the total. So we weigh a family of
tail shapes, from a sudden end to a power law, by how well each explains the top of what can be seen.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dp4sql_proxy.mechanisms.histograms import Run, within
from dp4sql_proxy.mechanisms.margins import Floats

# In a model, entities per octave fall off as exp(−slope·u − bend·u²), u octaves above the last visible bin.
_SLOPES = (-1.5, -0.5, 0.0, 0.35, 0.55, 0.75, 1.0, 1.4, 2.0, 3.0, 4.5, 7.0, 10.0, 15.0)
_BENDS = (0.0, 0.05, 0.15, 0.4, 1.0, 2.5, 6.0)
_SLOPE, _BEND, _ENDS = np.array(list(itertools.product(_SLOPES, _BENDS, (0, 1)))).T[:, :, None]
_PRIOR = np.where(_BEND == 0, 3.0, 1.0)[:, 0] * np.where(_ENDS, 0.1, 1.0)[:, 0]
_OCTAVES_BEYOND = 10  # how far the models reach
_FIT_SCALES = 80  # they are fitted to the top bins that hold this many scales of noise
_MISFIT = 0.15  # by how much a bin may differ from a good model
_POINTS = 4  # at which a bin's entities are taken to lie
_CONFIDENCE = 0.9


@dataclass(frozen=True, slots=True)
class Tail:
    norms: Floats  # bins × points
    counts: Floats  # models × bins: the entities in each bin, if that model is right
    doubts: Floats  # models × bins: the variance of that number
    belief: Floats  # in each model
    entities: float

    @staticmethod
    def fit(edges: Floats, noisy: Floats, scale: float, runs: Sequence[Run], whole: bool) -> "Tail":
        seen = np.maximum(within(runs, noisy), 0)
        bottom, top = min(run.start for run in runs), max(run.stop for run in runs) - 1
        from_top = np.cumsum(seen[top::-1])
        first = max(bottom, top - max(2, int(np.searchsorted(from_top, _FIT_SCALES * max(scale, 1)))))
        last = int(np.searchsorted(edges, edges[top] * 2**_OCTAVES_BEYOND))
        lower, upper = np.append(edges[0] / 2, edges[:-1])[:last], edges[:last]
        if whole:
            lower = np.floor(lower)

        shift = 0.5 if whole else 0.0  # the integer n stands for the span from n − ½ to n + ½
        start, stop = (np.log2((ends[first:] + shift) / (edges[top] + shift)) for ends in (lower, upper))
        u, visible = (start + stop) / 2, top - first + 1
        shape = (stop - start) * np.exp(np.clip(-_SLOPE * u - _BEND * u**2, -200, 200))
        shape[:, visible:] *= 1 - _ENDS
        expected = shape * (seen[first:].sum() / shape[:, :visible].sum(axis=1, keepdims=True))

        observed, noise = noisy[first:last], 2 * max(scale, 1e-9) ** 2
        chance = expected + (_MISFIT * expected) ** 2
        width = np.sqrt((noise + chance) / 2)
        fit = -(np.abs(observed - expected) / width + np.log(width)).sum(axis=1)
        belief = _PRIOR * np.exp(fit - fit.max())
        likely = belief > 1e-6 * belief.max()

        # Under each model, a bin's count lies between what the model expects and what was observed.
        trust = (chance / (chance + noise))[likely]
        counts = np.maximum(expected[likely] + trust * (observed - expected[likely]), 0)
        below = np.tile(seen[bottom:first], (len(counts), 1))
        norms = lower[:, None] + (upper - lower)[:, None] * np.arange(1, _POINTS + 1) / _POINTS
        return Tail(
            (np.ceil(norms) if whole else norms)[bottom:],
            np.hstack([below, counts]),
            np.hstack([np.zeros_like(below), trust * noise]),
            belief[likely] / belief[likely].sum(),
            float(seen.sum()),
        )

    @property
    def lowest(self) -> float:
        return float(self.norms[0, 0])

    @property
    def highest(self) -> float:
        return float(self.norms[-1, -1])

    def excess(self, caps: Floats) -> Floats:
        """Models × caps: the total norm above each cap."""
        return self.counts @ self._over(caps)

    def above(self, cap: float) -> tuple[float, float, float]:
        """The entities above the cap, a likely bound on their excess, and the typical lump in it."""
        over = self._over(np.array([cap]))[:, 0]
        expected = self.belief @ self.counts
        bounds = self.counts @ over + 1.5 * np.sqrt(self.doubts @ over**2)
        order = np.argsort(bounds)
        bound = bounds[order][np.searchsorted(np.cumsum(self.belief[order]), _CONFIDENCE)]
        lump = expected @ over**2 / max(float(expected @ over), 1e-300)
        return float(expected @ (self.norms > cap).mean(axis=1)), float(bound), float(lump)

    def _over(self, caps: Floats) -> Floats:
        """Bins × caps: the excess of one entity in that bin."""
        over: Floats = np.maximum(self.norms[:, :, None] - caps, 0).mean(axis=1)
        return over
