"""All that one release did, and whether two of them are as close as the guarantee needs.

A release is a sequence of noise draws, each of which may depend on the outputs before it. Fix the outputs,
and give both neighbours the same ones. If each draw's input then differs by no more than it claims, the
claims add up to no more than the charge, and the two answers are identical, then those outputs are at most
e^ε times as likely on one side as on the other. Laplace noise can give any output, so the oracle chooses.
"""

import math
import random
from dataclasses import dataclass, field
from fractions import Fraction


class Leak(AssertionError):
    """Two neighbours are further apart than the product claims."""


@dataclass
class Transcript:
    draws: list = field(default_factory=list)
    outputs: list = field(default_factory=list)  # for each draw, by cell
    charge: dict = field(default_factory=dict)
    answer: object = None


class Scribe:
    """Stands in for the noise and for the ledger, and writes down what passes through them."""

    def begin(self, seed, following=None):
        self.transcript, self._following = Transcript(), following
        self._seed = seed
        return self.transcript

    def perturb(self, draw):
        cells, turn = _cells(draw), len(self.transcript.draws)
        if self._following is None:
            outputs = dict(zip(cells, _invent(random.Random(f"{self._seed} {turn}"), draw), strict=True))
        else:
            earlier = self._following.outputs[turn] if turn < len(self._following.outputs) else {}
            outputs = {cell: earlier.get(cell, 0) for cell in cells}  # 0 is below any threshold
        self.transcript.draws.append(draw)
        self.transcript.outputs.append(outputs)
        return list(outputs.values())

    def best_cap(self, candidates, _errors):
        """The guarantee must hold under any cap, and the low ones cut the most."""
        rng = random.Random(f"{self._seed} cap {len(self.transcript.draws)}")
        return rng.choice([candidates[0], rng.choice(candidates)])

    async def charge(self, _analyst, costs, _statement):
        assert not self.transcript.draws, "noise was drawn before the charge"
        self.transcript.charge = dict(costs)
        return ()

    async def record(self, *_):
        pass

    async def remember(self, *_):
        pass


def compare(ours, theirs, protection, epsilon):
    """Raises Leak, or gives the largest share of its claimed sensitivity that any draw used."""
    _require(ours.charge == theirs.charge, f"the charge is {ours.charge} and then {theirs.charge}")
    _check_charge(ours, protection, epsilon)
    used = 0
    for a, b, outputs in zip(ours.draws, theirs.draws, ours.outputs, strict=False):
        _require(_public(a) == _public(b), f"the mechanism is {_public(a)} and then {_public(b)}")
        left, right = _cells(a), _cells(b)
        distance = sum(abs(left.get(cell, 0) - right.get(cell, 0)) for cell in left | right)
        claim = a.sensitivity.get(protection.name, 0) if a.scale else 0
        _require(
            distance <= claim, f'"{a.name}" moves by {distance}, but claims {claim}:\n{_changes(left, right)}'
        )
        _require(not a.whole or all(v == int(v) for v in (*a.exact, *b.exact)), f'"{a.name}" is not whole')
        used = max(used, Fraction(distance) / claim if distance else 0)
        for one, other in ((left, right), (right, left)):
            chance = sum(_passes(a, one[cell]) for cell in one.keys() - other.keys())
            _require(chance <= a.delta, f"a group that one side lacks shows with chance {chance:g} > δ")
        if any(outputs[cell] > a.threshold for cell in left.keys() - right.keys()):
            return used  # the outputs are among those that δ pays for
    _require(len(ours.draws) == len(theirs.draws), "the number of draws differs")
    _require(ours.answer == theirs.answer, f"the answers differ:\n{ours.answer}\n{theirs.answer}")
    return used


def _check_charge(transcript, protection, epsilon):
    felt = [draw for draw in transcript.draws if draw.scale and draw.sensitivity.get(protection.name)]
    loss = sum(draw.sensitivity[protection.name] / draw.scale for draw in felt)
    cost = transcript.charge.get(protection.name)
    charged, delta = (cost.epsilon, cost.delta) if cost else (0, 0)
    _require(loss <= charged, f"the draws lose ε = {loss}, but {charged} is charged")
    _require(sum(draw.delta for draw in felt) <= delta, f"the draws spend more than the δ = {delta} charged")
    _require(
        charged <= min(epsilon, protection.max_query_epsilon or epsilon), f"ε = {charged} is over the limit"
    )


def _invent(rng, draw):
    """Outputs that lead down every branch: as if there were no noise, or real noise, or far more entities."""
    if not draw.scale:
        return draw.exact
    if draw.keys is not None:
        return [math.ceil(draw.threshold) + 50 * value if rng.random() < 0.7 else 0 for value in draw.exact]
    factor = rng.choice([1, 1000, 1000]) * (rng.choice([1, math.ceil(draw.scale)]) if draw.whole else 1)
    # Shifted cells make the entities seem smaller than they are, so that caps bite.
    shift = rng.choice([0, 0, 1, 2]) % max(1, len(draw.exact))
    spread = rng.choice([0, 0, 1]) * draw.scale
    noisy = [v * factor + spread * rng.randint(-2, 2) for v in [*draw.exact[shift:], *draw.exact[:shift]]]
    return [round(value) for value in noisy] if draw.whole else noisy


def _passes(draw, value):
    """The chance that discrete Laplace noise lifts the value over the threshold."""
    if not draw.scale or value > draw.threshold:
        return 1
    return math.exp(-(math.floor(draw.threshold - value) + 1) / draw.scale) / (1 + math.exp(-1 / draw.scale))


def _cells(draw):
    return dict(zip(range(len(draw.exact)) if draw.keys is None else draw.keys, draw.exact, strict=True))


def _public(draw):
    size = len(draw.exact) if draw.keys is None else None
    return draw.name, size, dict(draw.sensitivity), draw.scale, draw.whole, draw.threshold, draw.delta


def _changes(left, right):
    moved = [cell for cell in left | right if left.get(cell) != right.get(cell)]
    return "; ".join(f"cell {cell}: {left.get(cell)} → {right.get(cell)}" for cell in moved[:20])


def _require(condition, message):
    if not condition:
        raise Leak(message)
