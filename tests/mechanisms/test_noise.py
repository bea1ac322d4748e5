import math
from fractions import Fraction

import numpy as np
import pytest

from dp4sql_proxy.mechanisms import noise
from dp4sql_proxy.mechanisms.margins import Sums, agree_with_total
from dp4sql_proxy.mechanisms.noise import Purse
from dp4sql_proxy.mechanisms.thresholds import Threshold

ONE = {"p": Fraction(1)}


@pytest.mark.parametrize(("sensitivity", "whole"), [(7, True), (Fraction(1, 3), False), (10**25, True)])
def test_noise_has_the_scale_of_sensitivity_over_epsilon_and_its_margin_holds(sensitivity, whole):
    values, scale = Purse({"p": Fraction(1, 2)}).release("", [0] * 20_000, {"p": sensitivity}, whole=whole)
    sums = Sums(values, scale, np.zeros(len(values)), whole)

    assert scale == pytest.approx(2 * sensitivity)
    assert np.abs(sums.floats).mean() == pytest.approx(scale, rel=0.05)
    assert (np.abs(sums.floats) <= sums.margins).mean() == pytest.approx(0.952, abs=0.012)


def test_one_draw_serves_all_protections_at_the_scale_of_the_most_demanding():
    purse = Purse({"students": Fraction(1), "pay": Fraction(1, 4), "unaffected": Fraction(0)})
    assert purse.scale({"students": Fraction(6), "pay": Fraction(2), "unaffected": Fraction(0)}) == 8


def test_a_purse_can_be_spent_only_once():
    purse = Purse(ONE)
    assert (purse.take(Fraction(1, 4)).spend(ONE), purse.spend(ONE)) == (4, Fraction(4, 3))
    with pytest.raises(ZeroDivisionError):
        purse.release("", [0], ONE, whole=True)


def test_values_go_to_a_grid_by_unbiased_random_rounding(monkeypatch):
    monkeypatch.setattr(noise, "_sample", lambda scale, cells: [0] * cells)
    values, _ = Purse(ONE).release("", [Fraction(1, 3)] * 5000, ONE, whole=False)
    low, high = sorted(set(values))

    assert (high - low).denominator.bit_count() == 1
    assert values.count(high) / 5000 == pytest.approx((Fraction(1, 3) - low) / (high - low), abs=0.04)


def test_sensitivities_that_differ_hugely_do_not_saturate_the_sampler():
    """The noise once grew with the ratio of the two, until every draw was the sampler's largest integer."""
    sensitivity = {"users": Fraction(4 * 10**18), "staff": Fraction(1)}
    purse = Purse(dict.fromkeys(sensitivity, Fraction(1, 1000)))
    values, scale = purse.release("", [0] * 5000, sensitivity, whole=True)
    assert np.abs(np.array(values, dtype=float)).mean() == pytest.approx(scale, rel=0.1)


@pytest.mark.parametrize(
    ("epsilon", "sensitivity"), [(Fraction(1, 10), 1), (Fraction(1), 6), (Fraction(50), 2)]
)
def test_a_group_that_one_entity_makes_passes_the_threshold_with_a_chance_just_within_delta(
    epsilon, sensitivity
):
    delta = Fraction(1, 10**8)
    threshold = Threshold.of(Purse({"p": epsilon}), delta, {"p": Fraction(sensitivity)}, heaviest=sensitivity)
    ratio = math.exp(-1 / threshold.scale)
    chance = sensitivity * ratio ** (threshold.height + 1 - sensitivity) / (1 + ratio)
    assert delta * ratio < chance <= delta


def test_counts_made_to_agree_with_a_total_are_whole_and_not_negative():
    assert agree_with_total([12, -9, 40, 1], 47) == [10, 0, 37, 0]
    assert agree_with_total([-3, -5], 0) == [0, 0]
