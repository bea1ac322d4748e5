"""Each limit on a query's size lets a large query through, and refuses one that is far past it."""

from fractions import Fraction

import pytest

from dp4sql_proxy.algebra.copying import MAX_OPERATORS, MAX_TERMS
from dp4sql_proxy.algebra.group_by import MAX_GROUPING_SETS
from dp4sql_proxy.algebra.query import Settings
from dp4sql_proxy.errors import LimitExceeded, WouldReveal
from dp4sql_proxy.planner.guards.expressions import MAX_DEPTH
from dp4sql_proxy.planner.plan import plan_query
from dp4sql_proxy.planner.pushdown import MAX_JOINED
from dp4sql_proxy.planner.steps import MAX_STEPS


def joins(n, kind="JOIN"):
    joined = " ".join(f"{kind} plans p{i} ON p{i}.id = u.plan_id" for i in range(n - 1))
    return f"SELECT count(*) FROM users u {joined}"


def outer_joins(n):
    return joins(n, "LEFT JOIN")


def grouping_sets(n):
    return f"SELECT count(*) FROM tickets GROUP BY GROUPING SETS ({', '.join(['(priority)'] * n)})"


def releases(n):
    return " UNION ALL ".join(f"SELECT count(*) FROM users WHERE plan_id > {i}" for i in range(n))


def operators(n):
    """Each CTE reads the last one twice."""
    levels = range(n.bit_length() - 1)
    ctes = (f"c{i + 1} AS (SELECT id FROM c{i} UNION ALL SELECT id FROM c{i})" for i in levels)
    return f"WITH c0 AS (SELECT id FROM users), {', '.join(ctes)} SELECT count(*) FROM c{len(levels)}"


def terms(n):
    """Each subquery names the last one's column twice."""
    sql = "SELECT is_admin AS x FROM users"
    for _ in range(n.bit_length() - 1):
        sql = f"SELECT coalesce(x, x) AS x FROM ({sql}) t"
    return f"SELECT count(x) FROM ({sql}) t"


def nested_calls(n):
    return f"SELECT count({'coalesce(' * n}plan_id{', id)' * n}) FROM users"


def nested_queries(n):
    return f"SELECT count(*) FROM {'(SELECT id FROM ' * n}users{' WHERE id > 0) t' * n}"


def nested_aggregates(n, source="SELECT queue_id AS k, fee AS x FROM tickets"):
    return "SELECT k, max(x) AS x FROM (" * n + source + ") t GROUP BY k" * n


def plan(helpdesk, sql):
    return plan_query(helpdesk.query(sql), helpdesk.policy, Settings(Fraction(1)))


@pytest.mark.parametrize(
    ("write", "size"),
    [
        (joins, 30),
        (outer_joins, 30),
        (grouping_sets, MAX_GROUPING_SETS),
        (releases, MAX_STEPS),
        (operators, 64),
        (terms, 1000),
        (nested_calls, 50),
        (nested_queries, 30),
        (nested_aggregates, 30),
    ],
)
def test_a_large_query_is_planned(helpdesk, write, size):
    assert plan(helpdesk, write(size)).steps


@pytest.mark.parametrize(
    ("write", "size", "message"),
    [
        (joins, MAX_JOINED + 1, f"more than {MAX_JOINED} tables"),
        (joins, 3 * MAX_JOINED, "nested too deeply|more than"),
        (grouping_sets, 10 * MAX_GROUPING_SETS, f"more than {MAX_GROUPING_SETS} grouping sets"),
        (releases, MAX_STEPS + 1, f"more than {MAX_STEPS} separate releases"),
        (releases, 10 * MAX_STEPS, "nested too deeply|more than"),
        (operators, 10 * MAX_OPERATORS, f"more than {MAX_OPERATORS} operators"),
        (terms, 10 * MAX_TERMS, f"more than {MAX_TERMS:,} terms"),
        (nested_calls, 10 * MAX_DEPTH, "nested"),
        (nested_queries, 1000, "nested"),
    ],
)
def test_a_query_past_a_limit_is_refused_by_name(helpdesk, write, size, message):
    with pytest.raises(LimitExceeded, match=message):
        plan(helpdesk, write(size))


def test_a_refusal_deep_down_is_not_retried_for_every_way_to_reach_it(helpdesk):
    """Each level has two ways to release what is below it, so retrying would never end."""
    unbounded = "SELECT a.queue_id AS k, b.fee AS x FROM tickets a JOIN tickets b ON a.minutes = b.minutes"
    with pytest.raises(WouldReveal):
        plan(helpdesk, nested_aggregates(30, unbounded))


@pytest.mark.parametrize(
    ("condition", "length"),
    [
        ("country = '{}'", 100_001),
        ("CASE WHEN 'a' < 'b' THEN country = '{}' END", 100_001),
        ("country LIKE '{}'", 1001),
    ],
)
def test_a_constant_that_is_too_long_is_past_a_limit(helpdesk, condition, length):
    sql = f"SELECT count(*) FROM users WHERE {condition}"
    assert plan(helpdesk, sql.format("x" * (length - 1))).steps
    with pytest.raises(LimitExceeded, match=f"longer than {length - 1:,} bytes") as refusal:
        plan(helpdesk, sql.format("x" * length))
    assert refusal.value.sqlstate == "54000"


def test_a_constant_above_the_aggregates_may_be_longer(helpdesk):
    long = "x" * 100_001
    assert helpdesk.ask(f"SELECT count(*) || '{long}' FROM users", 10**9).rows == [(f"120{long}",)]
