"""Telling the populated bins of a noisy histogram from the empty ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dp4sql_proxy.mechanisms.margins import Floats

# The evidence, in nats, at which a run of bins counts as populated. Noise passes about once in 1,000 tries.
CLEAR = 6.5
# Each bin's count must beat this many scales of noise to speak for its run. A run of empty bins then scores
# above x with a chance of about e^(−_NATS·x).
_TOLL = 1.0
_NATS = 0.71


@dataclass(frozen=True, slots=True)
class Run:
    """The bins from `start` up to, but without, `stop`."""

    start: int
    stop: int
    evidence: float  # about −ln of the chance that noise alone made it


def populated(counts: Floats, scale: float, octaves: Floats | None = None, small: bool = False) -> list[Run]:
    """The strongest run of bins, clear or not, and then the other clear ones.

    `octaves` is log₂ of each bin's magnitude, where bins grow geometrically. A false run then does harm in
    proportion to its magnitude, so it needs the more evidence the farther it lies above the strongest.
    The magnitudes are `small` if they are like numbers of rows.
    """
    scores = counts / max(scale, 1e-3) - _TOLL
    if octaves is None:
        doubt = np.full(len(counts), math.log(len(counts)))
    else:
        # Everyday quantities lie within a few octaves of 2^4, and rows per entity nearer still to 2^2.
        doubt = 0.5 * np.abs(octaves - 2) if small else 0.2 * np.abs(octaves - 4)
        doubt += math.log(np.exp(-doubt).sum())
    runs = [Run(a, b, _NATS * score - doubt[b - 1]) for a, b, score in _maximal_runs(scores.tolist())]
    if not runs:
        return [Run(likeliest := int(np.argmax(scores - doubt)), likeliest + 1, -math.inf)]
    best = max(runs, key=lambda run: run.evidence)

    def is_clear(run: Run) -> bool:
        above = 0 if octaves is None else max(octaves[run.stop - 1] - octaves[best.stop - 1], 0)
        return bool(run.evidence >= CLEAR + 0.7 * above)

    return [best, *(run for run in runs if run is not best and is_clear(run))]


def within(runs: Sequence[Run], counts: Floats) -> Floats:
    """The counts, with those outside the runs set to 0."""
    kept = np.zeros_like(counts)
    for run in runs:
        kept[run.start : run.stop] = counts[run.start : run.stop]
    return kept


def _maximal_runs(scores: Sequence[float]) -> list[tuple[int, int, float]]:
    """Disjoint runs with their total scores, none of which a prefix or a suffix would improve."""
    runs: list[tuple[int, int, float]] = []
    for i, score in enumerate(scores):
        if score <= 0:
            continue
        start, total = i, score
        while runs:
            before, stop, earlier = runs[-1]
            gap = sum(scores[stop:start])
            if min(earlier, total) + gap < 0:
                break
            runs.pop()
            start, total = before, earlier + gap + total
        runs.append((start, i + 1, total))
    return runs
