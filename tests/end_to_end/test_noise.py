"""The noise that a client sees. It cannot be seeded, so each bound is six standard errors wide or more."""

import math
import statistics

import pytest

# Every door gets a draw of its own. Sums may be negative, so no clamping at zero hides the noise.
SUMS = "SELECT door, sum(CASE WHEN id % 2 = 0 THEN 5 ELSE -5 END) FROM visits GROUP BY door"


def errors(ann, database, sql, repeats):
    truth = dict(database.rows(sql))
    return [float(value or 0) - truth.get(key, 0) for _ in range(repeats) for key, value in ann.rows(sql)]


@pytest.mark.parametrize("epsilon", [0.25, 1])
def test_the_noise_of_a_sum_is_laplace_at_sensitivity_over_epsilon(ann, people_database, epsilon):
    ann.set(epsilon=epsilon, route="inferred")
    assert ann.explain(SUMS)["sensitivity"] == {"users": [15]}
    scale, noise = 15 / epsilon, errors(ann, people_database, SUMS, 3)
    assert len(noise) == 6000
    assert statistics.fmean(map(abs, noise)) == pytest.approx(scale, rel=0.08)
    assert abs(statistics.fmean(noise)) < 0.11 * scale
    # A Gaussian with the same mean error would have 1.7% of its draws out here.
    assert sum(abs(error) > 3 * scale for error in noise) / 6000 == pytest.approx(math.exp(-3), abs=0.02)


def test_the_noise_of_a_count_has_the_same_scale(ann, people_database):
    sql = "SELECT door % 40, count(*) FROM visits GROUP BY 1"
    ann.set(epsilon=0.5, route="inferred")
    assert ann.explain(sql)["sensitivity"] == {"users": [3]}
    noise = errors(ann, people_database, sql, 40)
    assert statistics.fmean(map(abs, noise)) == pytest.approx(3 / 0.5, rel=0.16)


@pytest.mark.parametrize("route", ["inferred", "capped"])
def test_the_margin_covers_the_truth_95_times_in_100(ann, people_database, route):
    ann.set(route=route)
    truth = dict(people_database.rows(SUMS))
    rows = ann.rows(
        SUMS.replace(" FROM", ", dp4sql.margin(sum(CASE WHEN id % 2 = 0 THEN 5 ELSE -5 END)) FROM")
    )
    assert len(rows) == 2000
    assert sum(abs(total - truth.get(door, 0)) <= margin for door, total, margin in rows) >= 0.92 * 2000


def test_a_replay_repeats_the_answer_free_and_turning_it_off_draws_afresh(ann):
    first = dict(ann.rows(SUMS))
    spent = ann.spent()
    ann.set(replay="on")
    assert dict(ann.rows(f"SELECT * FROM ({SUMS}) AS renamed (a, b) ORDER BY b")) == first
    assert ann.spent() == spent
    ann.set(replay="off")
    assert dict(ann.rows(SUMS)) != first
    assert ann.spent() == spent + 1
