from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dp4sql_proxy.mechanisms import ladder
from dp4sql_proxy.mechanisms.caps import Problem, choose_cap
from dp4sql_proxy.mechanisms.noise import Purse

ONE = {"p": Fraction(1)}


def errors(sizes, bound, epsilon=1, trials=30, **known):
    """For each trial of an ungrouped sum of these sizes: its mean error over the noise, and the cap."""
    rungs = np.array([ladder.rung_of(size) for size in sizes.tolist()])
    population = Counter(rungs.tolist())
    problem = Problem(
        "", 1, bound or 2.0**60, True, 1, ONE, ONE, bound and {"p": Fraction(int(bound))}, **known
    )
    for _ in range(trials):
        purse = Purse({"p": Fraction(epsilon)})
        cap = choose_cap(problem, population, purse)
        lost = {rung: 1 - float(ladder.weight(ladder.bound(rung, True), cap.limit)) for rung in population}
        bias = sum(share * sizes[rungs == rung].sum() for rung, share in lost.items() if share)
        scale = float(purse.scale(cap.sensitivity(problem)))
        yield bias + scale * np.exp(-bias / scale), cap


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers(1, 10**30), st.integers(-40, 0), st.integers(0, 200))
def test_a_weighted_norm_is_never_above_the_cap(digits, exponent, cap_rung):
    norm, whole = digits * Fraction(10) ** exponent, exponent == 0
    cap, bound = ladder.bound(cap_rung, whole), ladder.bound(ladder.rung_of(float(norm)), whole)
    assert norm <= bound <= norm * Fraction(111, 100)
    assert norm * ladder.weight(bound, cap) <= cap


@pytest.mark.parametrize("entities", [100, 1000, 20_000])
@pytest.mark.parametrize("shape", ["zipf", "clipped zipf", "log-normal", "giant"])
def test_on_skewed_data_the_error_stays_below_twice_the_inferred(seeded, shape, entities):
    sizes = {
        "zipf": lambda: seeded.zipf(2, entities),
        "clipped zipf": lambda: seeded.zipf(1.6, entities).clip(max=500),
        "log-normal": lambda: np.ceil(seeded.lognormal(2, 1.5, entities)),
        "giant": lambda: np.append(seeded.integers(1, 4, entities), 5000),
    }[shape]()
    assert np.mean([error for error, _ in errors(sizes, sizes.max())]) < 2 * sizes.max()


@pytest.mark.parametrize("bound", [10_000, None])
def test_on_a_light_tail_the_error_follows_the_data_and_not_the_bound(seeded, bound):
    sizes = 1 + seeded.poisson(8, 20_000)
    assert np.median([error for error, _ in errors(sizes, bound)]) < 1.5 * sizes.max()


def test_a_cap_never_needs_more_noise_than_the_inferred_bound(seeded):
    assert all((cap.limit or 0) <= 6 for _, cap in errors(np.full(5000, 6), 6))


def test_a_bound_that_many_entities_come_near_costs_little_to_confirm(seeded):
    sizes = seeded.integers(1, 41, 5000)
    assert all(error < 1.03 * 40 for error, _ in errors(sizes, 40, counts_rows=True))


@pytest.mark.parametrize("sizes", [[3], [1, 1, 10**12], [5] * 1000 + [10**6]])
def test_at_a_huge_epsilon_nothing_is_cut(seeded, sizes):
    for _, cap in errors(np.array(sizes), None, epsilon=10**9, trials=3):
        assert max(sizes) <= cap.limit <= 2 * max(sizes)
        assert cap.excess < 1e-3
