"""An array's elements are PostgreSQL's own, up to a position that the query states, or else are refused."""

import pytest

from dp4sql_proxy.errors import LimitExceeded, Unsupported
from tests.support.harness import ANALYST, Harness, plain
from tests.support.postgres import create_database

DATA = """
CREATE TABLE users (id int PRIMARY KEY, marks int[], list jsonb);
INSERT INTO users (id, marks) VALUES
    (1, ARRAY(SELECT generate_series(1, 300))), (2, '{}'), (3, NULL), (4, '{7,NULL,9}'),
    (5, '[-1:1]={11,12,13}'), (6, '[2147483645:2147483646]={17,19}'), (7, '{{21,22},{23,24}}'),
    (8, array_fill(5, ARRAY[2, 200]));
UPDATE users SET list = to_jsonb(ARRAY(SELECT unnest(marks)));
"""
POLICY = """
version: 1
tables:
  users: {columns: [id, marks, list]}
protect:
  users: {entity: users, budget: {epsilon: 1000000000000000}, labels: {users: DEL}}
queries: {max_epsilon: 1000000000000}
"""
HUGE = 10**12
MARKS = "unnest(marks) WITH ORDINALITY e (x, n)"
LIST = "jsonb_array_elements_text(list) WITH ORDINALITY e (x, n)"
TOTALS = "SELECT count(*), count(x), sum(x::int), sum(x::int * n) FROM users"


@pytest.fixture(scope="module")
def harness():
    with Harness(create_database(DATA), POLICY) as harness:
        yield harness


@pytest.mark.parametrize("elements", [MARKS, LIST], ids=["array", "jsonb"])
@pytest.mark.parametrize(
    "rest",
    [
        ", {} WHERE n <= 100",
        ", {} WHERE 250 > n",
        ", {} WHERE n <= 1000",
        ", {} WHERE n BETWEEN 2 AND 150",
        ", {} WHERE n IN (1, 120)",
        ", {} WHERE n = 2",
        " LEFT JOIN {} ON n <= 120",
        " LEFT JOIN {} ON true WHERE n <= 120",
    ],
)
def test_arrays_of_any_length_and_shape_give_what_postgresql_gives(harness, elements, rest):
    sql = TOTALS + rest.format(elements)
    assert harness.ask(sql, HUGE).rows == plain(harness.database, sql).rows


def test_a_parameter_is_a_bound(harness):
    sql = f"{TOTALS}, {MARKS} WHERE n <= $1"
    assert harness.ask(sql, HUGE, parameters=["120"]).rows == plain(harness.database, sql, [120]).rows


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM users, unnest(marks)",
        "SELECT count(*) FROM users, jsonb_array_elements(list)",
        "SELECT count(*) FROM (SELECT unnest(marks) FROM users) t",
        "SELECT count(*) FROM users, unnest(marks[1:100])",  # user 8 has 400 elements in this slice
        f"{TOTALS}, {MARKS} WHERE n > 5",
        f"{TOTALS}, {MARKS} WHERE n <= id",
        f"{TOTALS}, {MARKS} WHERE n <= 5 OR x = 200",
        f"{TOTALS} LEFT JOIN {MARKS} ON true WHERE n <= 5 OR n IS NULL",
        f"SELECT count(*) FILTER (WHERE n <= 5), count(*) FROM users, {MARKS}",
        f"SELECT sum(c) FROM (SELECT n, count(*) OVER (PARTITION BY id) c FROM users, {MARKS}) t WHERE n < 5",
    ],
)
def test_elements_with_no_bound_are_refused_with_the_rewrite(harness, sql):
    with pytest.raises(Unsupported, match="needs a bound") as refusal:
        harness.ask(sql)
    assert "WITH ORDINALITY AS e (value, n) WHERE n <= 100" in refusal.value.hint


def test_too_many_positions_are_refused(harness):
    with pytest.raises(LimitExceeded, match="at most 1,000 elements"):
        harness.ask(f"{TOTALS}, {MARKS} WHERE n <= 1001")


def test_positions_count_towards_the_limit_on_fan_out_before_any_charge(harness):
    pairs = f"{TOTALS}, {MARKS}, unnest(marks) WITH ORDINALITY f (y, m) WHERE n <= 200 AND m <= "
    before = harness.run(harness.ledger.balances(ANALYST))
    with pytest.raises(LimitExceeded, match="more than 20,000 rows"):
        harness.ask(pairs + "101")
    assert harness.run(harness.ledger.balances(ANALYST)) == before
    assert harness.ask(pairs + "3", HUGE).rows == plain(harness.database, pairs + "3").rows
