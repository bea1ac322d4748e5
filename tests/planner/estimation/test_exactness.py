"""At a huge ε, every aggregate equals PostgreSQL's, on every route and with or without declared bounds."""

import math
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from dp4sql_proxy.mechanisms import caps, noise
from dp4sql_proxy.planner.estimation import tallies
from tests.planner.estimation.shop import DELETED, REPLACED, shop
from tests.support.harness import plain

HUGE = 10**11

CALLS = [
    "count(*), count(amount), count(*) FILTER (WHERE paid), count(product) FILTER (WHERE items > 3)",
    "sum(amount), sum(items), sum(weight), sum(amount * items) FILTER (WHERE paid), sum(took)",
    "count(*), count(amount), sum(amount), avg(amount), avg(items) FILTER (WHERE paid), avg(took)",
    "sum(weight), avg(weight), variance(amount), var_pop(items), stddev(weight), stddev_pop(amount)",
    "covar_pop(amount, items), covar_samp(weight, items), corr(amount, weight)",
    "regr_slope(amount, items), regr_intercept(amount, items), regr_r2(amount, items),"
    " regr_count(amount, items), regr_avgx(amount, items), regr_sxy(amount, items)",
    "count(DISTINCT user_id), count(DISTINCT product), count(DISTINCT items) FILTER (WHERE NOT paid)",
    "sum(DISTINCT items), avg(DISTINCT items), sum(DISTINCT amount)",
    "min(amount), max(amount), max(items), min(weight)",
    "min(day), max(placed_at), min(took) FILTER (WHERE paid)",
    "percentile_cont(0.5) WITHIN GROUP (ORDER BY amount),"
    " percentile_cont(0.9) WITHIN GROUP (ORDER BY amount),"
    " percentile_cont(0.33) WITHIN GROUP (ORDER BY weight DESC)",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY items),"
    " percentile_disc(0.25) WITHIN GROUP (ORDER BY day DESC),"
    " percentile_cont(0.5) WITHIN GROUP (ORDER BY took)",
    "bool_or(paid), bool_and(paid), every(items > 0), bool_or(items > 99)",
]
OTHERS = [
    "SELECT tier, paid, count(*), avg(age) FROM users u JOIN orders o ON o.user_id = u.id GROUP BY 1, 2",
    "SELECT city, count(*), sum(amount) FROM users u JOIN orders o ON o.user_id = u.id GROUP BY 1",
    "SELECT city, max(age) FROM users GROUP BY 1",
    "SELECT DISTINCT status, paid FROM orders",
    "SELECT DISTINCT product FROM orders",
]
QUERIES = [
    *(f"SELECT {calls} FROM orders" for calls in CALLS),
    *(f"SELECT status, {calls} FROM orders GROUP BY 1" for calls in CALLS),
    *OTHERS,
]
SETTINGS = {
    "inferred": (DELETED, True, "inferred"),
    "capped": (DELETED, True, "capped"),
    "no bounds": (DELETED, False, "auto"),
    "replaced, inferred": (REPLACED, True, "inferred"),
    "replaced, no bounds": (REPLACED, False, "auto"),
}


@pytest.fixture(scope="module", params=SETTINGS)
def setting(request):
    labels, bounded, route = SETTINGS[request.param]
    with shop(labels, bounded) as harness:
        yield harness, route


def agree(ours, theirs):
    match ours, theirs:
        case (float() | Decimal(), float() | Decimal()):
            return float(ours) == pytest.approx(float(theirs), rel=1e-5, abs=1e-7)
        case (datetime(), datetime()) | (timedelta(), timedelta()):
            return abs(ours - theirs) < timedelta(milliseconds=5)
    return ours == theirs


@pytest.mark.parametrize("sql", QUERIES)
def test_equals_postgresql_at_a_huge_epsilon(setting, sql):
    harness, route = setting
    if route == "inferred" and ("city" in sql or "DISTINCT product FROM" in sql):
        route = "auto"  # a threshold on rows hides small groups at any ε
    ours, theirs = harness.ask(sql, HUGE, route=route), plain(harness.database, sql)

    assert ours.types == theirs.types
    unmatched = [row for row in theirs.rows if not any(all(map(agree, mine, row)) for mine in ours.rows)]
    assert (unmatched, len(ours.rows)) == ([], len(theirs.rows)), ours.rows


@pytest.mark.parametrize("calls", CALLS)
def test_noise_that_swamps_the_data_still_gives_valid_values(setting, calls):
    harness, route = setting
    rows = harness.ask(f"SELECT status, {calls} FROM orders GROUP BY 1", 0.01, route=route).rows
    assert len(rows) == 3
    assert all(math.isfinite(value) for row in rows for value in row if isinstance(value, float | Decimal))


@pytest.mark.parametrize("shift", ["0", "1 microsecond", "-300 years", "200 years"])
def test_order_statistics_of_timestamps_are_exact_to_the_microsecond(setting, shift):
    harness, route = setting
    moment = f"placed_at + interval '{shift}'"
    median = f"percentile_disc(0.5) WITHIN GROUP (ORDER BY {moment})"
    sql = f"SELECT status, min({moment}), max({moment}), {median} FROM orders GROUP BY 1 ORDER BY 1"
    assert harness.ask(sql, HUGE, route=route).rows == plain(harness.database, sql).rows


@pytest.mark.parametrize("calls", CALLS[:8])
@pytest.mark.parametrize("keys", ["status", "status, items"])
def test_two_scans_give_the_very_sums_that_one_does(setting, calls, keys, monkeypatch):
    harness, route = setting
    drawn = []
    monkeypatch.setattr(noise, "perturb", lambda draw: drawn.append(list(draw.exact)) or draw.exact)
    monkeypatch.setattr(caps, "best_cap", lambda candidates, _: candidates[len(candidates) // 2])

    def sums(most_groups):
        monkeypatch.setattr(tallies, "_MOST_GROUPS_BY_RUNG", most_groups)
        drawn.clear()
        harness.ask(f"SELECT {calls} FROM orders GROUP BY {keys}", 20, route=route)
        return list(drawn)

    assert sums(0) == sums(20_000) != []
