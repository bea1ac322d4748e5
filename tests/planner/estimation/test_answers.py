"""Answers at an everyday ε are possible values, lie near the truth, and come with margins that hold."""

import math
import re
import statistics

import pytest

from dp4sql_proxy.mechanisms import noise
from dp4sql_proxy.planner.estimator import Unbounded
from tests.support.harness import Harness
from tests.support.postgres import create_database

SCRIPT = """
SELECT setseed(0.5);
CREATE TABLE users (id int PRIMARY KEY, age int NOT NULL, score float8, city text, level int NOT NULL);
CREATE TABLE orders (id serial PRIMARY KEY, user_id int NOT NULL REFERENCES users, amount float8, shop text);
CREATE TABLE grades (id serial PRIMARY KEY, user_id int NOT NULL REFERENCES users, grade int NOT NULL);
INSERT INTO users SELECT i, CASE WHEN i <= 1500 THEN 40 ELSE 95 END, random() * 10, 'c' || i % 2, i % 4
FROM generate_series(1, 2000) i;
UPDATE users SET city = 'only one lives here' WHERE id = 7;
INSERT INTO orders (user_id, amount, shop) SELECT 1 + i % 999, 10, 'a' FROM generate_series(1, 1998) i;
INSERT INTO orders (user_id, amount, shop) SELECT 1000, 10, 'a' FROM generate_series(1, 5000);
INSERT INTO orders (user_id, amount, shop) SELECT 1001 + i % 200, 20, 'b' || i % 2
FROM generate_series(1, 10000) i;
INSERT INTO orders (user_id, amount, shop) VALUES (1300, 'NaN', 'n'), (1301, 'Infinity', 'n'), (1302, 3, 'n');
INSERT INTO grades (user_id, grade) SELECT 1 + i % 500, 1 + i % 3 FROM generate_series(1, 1000) i;
"""
POLICY = """
version: 1
tables:
  users:
    columns: {id: {}, age: {range: [0, 90]}, score: {}, city: {}, level: {range: [0, 3]}}
  orders:
    columns: {id: {}, user_id: {}, amount: {}, shop: {}}
  grades:
    columns: {id: {}, user_id: {}, grade: {range: [1, 3]}}
    max_frequency: {user_id: 2}
protect:
  people:
    entity: users
    budget: {epsilon: 1.0e+15, delta: %s}
    labels: {users: DEL, orders: DEL, grades: {REP: [user_id, grade]}}
queries: {max_epsilon: 1.0e+12}
"""


@pytest.fixture(scope="module")
def harness():
    with Harness(create_database(SCRIPT), POLICY % 0.5) as harness:
        yield harness


def answers(harness, sql, times, epsilon=1, **options):
    return [row for _ in range(times) for row in harness.ask(sql, epsilon, **options).rows]


@pytest.fixture
def draws(monkeypatch):
    seen, perturb = [], noise.perturb
    monkeypatch.setattr(noise, "perturb", lambda draw: seen.append(draw) or perturb(draw))
    return seen


def test_the_deviation_of_equal_values_is_finite_and_in_range(harness):
    for deviation, variance in answers(
        harness, "SELECT stddev(age), variance(age) FROM users WHERE id <= 1500", 10
    ):
        assert 0 <= deviation < 15
        assert variance == pytest.approx(deviation**2)


def test_an_empty_input_looks_like_any_other(harness):
    rows = answers(harness, "SELECT count(*), sum(age), avg(age) FROM users WHERE id = -1", 40)
    counts, sums, means = zip(*rows, strict=True)

    assert min(counts) == 0 < max(counts)
    assert min(sums) >= 0
    assert means.count(None) > 25
    assert all(0 <= mean <= 90 for mean in means if mean is not None)


def test_keys_outside_the_declared_range_are_not_moved_into_it(harness):
    counts = dict(harness.ask("SELECT age, count(*) FROM users GROUP BY 1", 10**9).rows)
    assert (counts[40], counts[90], sum(counts.values())) == (1500, 0, 1500)


def test_summed_values_are_clamped_to_the_declared_range(harness):
    for route in ("inferred", "capped"):
        assert harness.ask("SELECT sum(age) FROM users", 10**9, route=route).rows == [(1500 * 40 + 500 * 90,)]


def test_values_that_are_not_finite_count_as_null(harness):
    ((total, mean),) = harness.ask(
        "SELECT sum(amount), avg(amount) FROM orders WHERE shop = 'n'", 10**10
    ).rows
    assert (total, mean) == pytest.approx((3, 3))


def test_a_mean_with_no_declared_range_has_no_visible_bias(harness):
    ((truth,),) = harness.database.rows("SELECT avg(score) FROM users")
    means = [mean for (mean,) in answers(harness, "SELECT avg(score) FROM users", 21)]
    assert statistics.median(means) == pytest.approx(truth, abs=0.01)


def test_one_heavy_entity_is_capped_near_the_rest_and_the_notice_says_so(harness):
    results = [harness.ask("SELECT count(*) FROM orders WHERE shop = 'a'") for _ in range(11)]
    caps = [int(re.search(r"capped at (\d+)", result.notice)[1]) for result in results]

    assert 2 <= statistics.median(caps) <= 4
    assert statistics.median(result.rows[0][0] for result in results) == pytest.approx(2000, abs=15)


@pytest.mark.parametrize("column", ["age", "score"], ids=["declared range", "no range"])
def test_a_sum_over_few_entities_has_an_honest_margin(harness, column):
    source = "FROM users WHERE id <= 20"
    ((truth,),) = harness.database.rows(f"SELECT sum({column}) {source}")
    rows = answers(
        harness, f"SELECT sum({column}), dp4sql.margin(sum({column})) {source}", 60, route="capped"
    )
    assert sum(abs(total - truth) <= margin for total, margin in rows) >= 48


def test_too_few_entities_fall_back_on_the_inferred_bound_or_say_so(harness):
    def notices(column):
        sql = f"SELECT sum({column}) FROM users WHERE id = 1"
        return " ".join(harness.ask(sql, route="capped").notice for _ in range(6))

    assert "too few entities to choose a cap, so nothing was cut" in notices("age")
    assert "mostly noise" in notices("score")


@pytest.mark.parametrize(
    "call",
    ["count(*)", "avg(score)", "var_pop(level)", "percentile_cont(0.3) WITHIN GROUP (ORDER BY score)"],
)
def test_margins_cover_the_truth_without_being_idle(harness, call):
    truth = dict(harness.database.rows(f"SELECT id % 10, ({call})::float8 FROM users GROUP BY 1"))
    rows = answers(
        harness, f"SELECT id % 10, {call}, dp4sql.margin({call}) FROM users GROUP BY 1", 12, epsilon=3
    )
    found = [(abs(float(value) - truth[key]), margin) for key, value, margin in rows if key in truth]

    assert statistics.fmean(error <= margin for error, margin in found) >= 0.85
    assert statistics.median(margin for _, margin in found) < 40 * statistics.fmean(e for e, _ in found)


def test_the_threshold_follows_entities_and_not_their_rows(harness):
    result = harness.ask("SELECT shop, count(*) FROM orders WHERE shop LIKE 'b%' GROUP BY 1")
    assert [shop for shop, _ in result.rows] == ["b0", "b1"]
    assert int(re.search(r"fewer than about (\d+) entities", result.notice)[1]) < 45


def test_a_group_of_one_is_withheld_and_the_notice_does_not_tell(harness):
    def ask(condition):
        result = harness.ask(f"SELECT city, count(*) FROM users WHERE {condition} GROUP BY 1")
        return result.rows, result.notice.partition("left.")[2]

    assert ask("id = 7") == ask("id = -7")
    assert [city for city, _ in ask("true")[0]] == ["c0", "c1"]


def test_choosing_groups_without_delta_is_refused_with_a_remedy(harness):
    with Harness(harness.database, POLICY % 0) as strict, pytest.raises(Unbounded, match="city") as refusal:
        strict.ask("SELECT city, count(*) FROM users GROUP BY 1")
    assert "values" in refusal.value.hint


@pytest.mark.parametrize(
    ("sql", "remedy"),
    [("SELECT sum(score) FROM users", "range"), ("SELECT count(*) FROM orders", "max_frequency")],
)
def test_the_inferred_route_refuses_what_has_no_bound(harness, sql, remedy):
    with pytest.raises(Unbounded) as refusal:
        harness.ask(sql, route="inferred")
    assert remedy in refusal.value.hint


def test_counts_add_up_to_a_public_total(harness):
    runs = [harness.ask("SELECT grade, count(*) FROM grades GROUP BY 1").rows for _ in range(8)]
    assert statistics.mode(sum(count for _, count in rows) for rows in runs) == 1000
    assert len(set(map(tuple, runs))) > 1


def test_a_count_that_no_protection_feels_is_exact_and_takes_no_share(harness, draws):
    ((count, _),) = harness.ask("SELECT count(*), avg(grade) FROM grades").rows
    assert count == 1000
    assert [draw.scale for draw in draws if draw.scale] == [2 * (3 - 1)]


def test_what_several_calls_need_is_measured_once(harness, draws):
    sums = ", ".join(["sum(age)"] * 50)
    ((count, mean, *totals),) = harness.ask(f"SELECT count(*), avg(age), {sums} FROM users").rows

    assert len(draws) == 2
    assert len(set(totals)) == 1
    assert totals[0] / count == pytest.approx(float(mean), abs=0.001)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT level, count(*), sum(age), stddev(age) FROM users GROUP BY 1",
        "SELECT shop, count(DISTINCT amount), avg(amount), max(amount) FROM orders GROUP BY 1",
        "SELECT corr(score, age), percentile_disc(0.5) WITHIN GROUP (ORDER BY score) FROM users",
    ],
)
def test_the_draws_cost_no_more_than_the_quote(harness, draws, sql):
    assert harness.explain(sql, 0.7).document["cost"]["people"]["epsilon"] == 0.7
    harness.ask(sql, 0.7)
    assert 0.4 < sum(draw.sensitivity["people"] / draw.scale for draw in draws) <= math.nextafter(0.7, 1)


def test_a_median_too_faint_for_the_first_round_is_found_with_the_rest_of_epsilon(harness, monkeypatch):
    """Each draw is 0, but is judged by its scale. The first round alone needs an ε of 0.018."""
    monkeypatch.setattr(noise, "_sample", lambda _, cells: [0] * cells)
    sql = "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY score) FROM users"
    assert harness.ask(sql, "0.003").rows == [(None,)]
    assert harness.ask(sql, "0.012").rows == [(pytest.approx(5, abs=1),)]
