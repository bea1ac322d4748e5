"""What a query measures: the same under other wordings, and once however often it is used."""

from collections import Counter
from fractions import Fraction

import pytest

from dp4sql_proxy.algebra.query import Settings
from dp4sql_proxy.errors import Refusal, WouldReveal
from dp4sql_proxy.planner.plan import plan_query, total_cost
from tests.support.harness import ANALYST, plain

COUNTS = "SELECT priority, count(*) FROM tickets GROUP BY 1"
SUMS = "SELECT priority, sum(fee) FROM tickets GROUP BY 1"
ROLLUP = "SELECT priority, sum(fee) FROM tickets GROUP BY ROLLUP (priority)"
CALENDAR = "SELECT day, sum(net) FROM days LEFT JOIN invoices ON issued_on = day GROUP BY 1"


def steps(helpdesk, sql):
    return plan_query(helpdesk.query(sql), helpdesk.policy, Settings(Fraction(1))).steps


def measured(helpdesk, sql):
    return [(step.subject, sorted(step.calls), step.estimator.cost) for step in steps(helpdesk, sql)]


def balances(helpdesk):
    return helpdesk.run(helpdesk.ledger.balances(ANALYST))


@pytest.mark.parametrize("sql", [COUNTS, SUMS, ROLLUP, CALENDAR], ids=["count", "sum", "rollup", "calendar"])
@pytest.mark.parametrize(
    "tail",
    ["HAVING {value} < 2", "HAVING {key} IS NOT NULL", "ORDER BY 2 DESC", "ORDER BY 2 LIMIT 2 OFFSET 1"],
)
def test_having_order_and_limit_leave_the_measurement_alone(helpdesk, sql, tail):
    key, value = sql.removeprefix("SELECT ").split(" FROM ")[0].split(", ")
    assert measured(helpdesk, f"{sql} {tail.format(key=key, value=value)}") == measured(helpdesk, sql)


@pytest.mark.parametrize(
    "wording",
    [
        "select t.priority as p, COUNT(*) n from public.tickets t group by p",
        "WITH c AS (SELECT priority, count(*) AS n FROM tickets GROUP BY priority) SELECT * FROM c",
        "SELECT priority, count(*) FROM (SELECT * FROM tickets) t GROUP BY 1",
        f"{COUNTS} ORDER BY 2 DESC",
    ],
)
def test_another_wording_is_replayed_free(helpdesk, wording):
    first = helpdesk.ask(COUNTS, replay=True)
    before = balances(helpdesk)
    assert set(helpdesk.ask(wording, replay=True).rows) == set(first.rows)
    assert balances(helpdesk) == before


@pytest.mark.parametrize(
    ("sql", "releases"),
    [
        (f"WITH s (p, n) AS ({COUNTS}) SELECT p FROM s WHERE n = (SELECT max(n) FROM s)", 1),
        ("SELECT (SELECT count(*) FROM tickets), (SELECT sum(fee) FROM tickets)", 1),
        ("SELECT priority, queue_id, count(*) FROM tickets GROUP BY CUBE (1, 2)", 1),
        ("SELECT (SELECT count(*) FROM tickets), (SELECT count(*) FROM users)", 2),
        ("SELECT count(*) FROM (SELECT fee, avg(fee) OVER () AS m FROM tickets) t WHERE fee > m", 2),
    ],
)
def test_the_same_rows_and_groups_share_a_release_and_all_releases_share_epsilon(helpdesk, sql, releases):
    found = steps(helpdesk, sql)
    assert len(found) == releases
    assert total_cost(found, helpdesk.policy)["users"].epsilon == 1


def test_a_rollup_adds_up_under_noise(helpdesk):
    sql = "SELECT grouping(priority), count(*) FROM tickets GROUP BY ROLLUP (priority) ORDER BY 1"
    *parts, total = [count for _, count in helpdesk.ask(sql, "0.1").rows]
    assert sum(parts) == total


def test_a_calendar_is_capped_and_keeps_every_day_and_its_margin(helpdesk):
    sql = CALENDAR.replace("sum(net)", "count(number), dp4sql.margin(count(number))")
    assert helpdesk.explain(sql).document["route"] == "capped"
    rows = helpdesk.ask(sql).rows
    assert len(rows) == 20
    assert all(count >= 0 and margin > 0 for _, count, margin in rows)


def test_a_histogram_of_released_counts_spends_no_delta(helpdesk):
    sql = "SELECT n, count(*) FROM (SELECT count(*) AS n FROM tickets GROUP BY queue_id) t GROUP BY 1"
    assert helpdesk.explain(sql).document["cost"] == {"users": {"epsilon": 1, "delta": 0}}


def test_a_declared_primary_key_is_never_null(helpdesk):
    sql = "SELECT count(*) FROM refunds WHERE invoice NOT IN (SELECT number FROM invoices)"
    assert helpdesk.explain(sql).document["route"] == "capped"


def test_explain_shows_each_release_and_is_free(helpdesk):
    before = balances(helpdesk)
    lines = helpdesk.explain("SELECT count(*) FROM tickets WHERE fee > (SELECT avg(fee) FROM tickets)").lines
    assert lines[:2] == ["Route: capped", "Cost: users ε = 1"]
    titles = [line.split(": ")[1] for line in lines if line.startswith("Release")]
    assert titles == ["Aggregate avg(fee)", "Aggregate count(*)"]
    assert balances(helpdesk) == before


def test_explain_calls_a_public_query_exact(helpdesk):
    document = helpdesk.explain("SELECT count(*) FROM plans").document
    assert (document["route"], document["sensitivity"]) == ("exact", {"users": [0]})


@pytest.mark.parametrize(
    "condition",
    [
        "(opened_at AT TIME ZONE 'Europe/Atlantis')::date > '2024-01-01'",
        "date_trunc('day', opened_at, 'Mars') > '2024-01-01'",
        "priority::text ~ '[[:nothing:]]'",
        r"regexp_replace(priority::text, '\q', '') = ''",
    ],
)
def test_a_constant_that_only_the_database_can_vet_fails_before_the_charge(helpdesk, condition):
    before = balances(helpdesk)
    with pytest.raises(Refusal):
        helpdesk.ask(f"SELECT count(*) FROM tickets WHERE {condition}")
    assert balances(helpdesk) == before


def test_an_unsupported_function_is_not_evaded_by_leaving_out_small_groups(helpdesk):
    inner = "SELECT country, count(*) AS n FROM users GROUP BY 1"
    with pytest.raises(Refusal, match="to_hex"):
        steps(helpdesk, f"SELECT count(*) FROM ({inner}) t WHERE to_hex(n) <> 'f'")


def test_a_padded_count_is_zero_where_there_is_no_row_to_pad(helpdesk):
    sql = "SELECT count(*) FROM (SELECT day FROM days WHERE {} ORDER BY day LIMIT 1) d"
    sql += " LEFT JOIN invoices ON issued_on = day AND net < -1e9"
    assert helpdesk.ask(sql.format("day < '1900-01-01'"), 10**6).rows == [(0,)]
    assert helpdesk.ask(sql.format("true"), 10**6).rows == [(1,)]


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        (
            "SELECT q, sum(fee) FROM (SELECT fee, ntile(4) OVER (ORDER BY fee) q FROM tickets) t GROUP BY 1",
            "Partition it by the entity",
        ),
        (
            "SELECT count(net) FROM days LEFT JOIN invoices ON issued_on = day GROUP BY day, tax IS NULL",
            "use an inner join",
        ),
    ],
    ids=["window", "calendar"],
)
def test_a_query_with_no_bound_is_told_what_the_analyst_can_change(helpdesk, sql, advice):
    with pytest.raises(Refusal) as refusal:
        steps(helpdesk, sql)
    assert advice in refusal.value.hint


def test_a_range_whose_ends_are_in_the_wrong_order_is_null(helpdesk):
    sql = "SELECT count(int4range(minutes, queue_id) @> 3) FROM tickets WHERE minutes > queue_id"
    assert helpdesk.ask(sql, 10**9).rows == [(0,)]


@pytest.mark.parametrize(
    ("sql", "order"),
    [(SUMS, "2 DESC"), (ROLLUP, "2 DESC"), (SUMS.replace("sum", "avg"), "2 DESC NULLS LAST")],
    ids=["sum", "rollup", "nulls last"],
)
def test_a_top_n_measures_no_count_unless_a_null_could_come_first(helpdesk, sql, order):
    assert measured(helpdesk, f"{sql} ORDER BY {order} LIMIT 2") == measured(helpdesk, sql)


def test_noise_does_not_fill_a_top_n_with_empty_groups(helpdesk):
    """About 35 of the 70 empty groups get a count above 0, and each passes as occupied once in 16,000."""
    sql = "SELECT minutes, avg(fee) FROM tickets WHERE minutes BETWEEN 80 AND 159 GROUP BY 1"
    rows = helpdesk.ask(f"{sql} ORDER BY 2 DESC LIMIT 10", 3).rows
    assert sum(minutes >= 90 and mean is None for minutes, mean in rows) < 5


@pytest.mark.parametrize(
    "source",
    ["tickets t", "tickets t JOIN users u ON u.id = t.user_id GROUP BY priority"],
    ids=["all", "grouped"],
)
def test_a_count_of_distinct_keys_shares_its_noise_with_the_count_of_rows(helpdesk, source):
    sql = f"SELECT count(*) - count(DISTINCT t.id) FROM {source}"
    assert {row for _ in range(5) for row in helpdesk.ask(sql).rows} == {(0,)}


@pytest.mark.parametrize(
    "source",
    ["tickets t JOIN replies r ON r.ticket_id = t.id", "users u LEFT JOIN tickets t ON t.user_id = u.id"],
)
def test_a_key_that_a_join_repeats_or_pads_is_counted_apart(helpdesk, source):
    sql = f"SELECT count(*), count(DISTINCT t.id) FROM {source}"
    assert helpdesk.ask(sql, 10**9).rows == helpdesk.database.rows(sql)


BY_DAY = "FROM days LEFT JOIN tickets t ON opened_at::date = day"


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT day, priority, count(*) {BY_DAY} GROUP BY 1, 2",
        f"SELECT is_holiday, priority, count(*), count(t.id) {BY_DAY} GROUP BY 1, 2",
        f"SELECT priority, day, count(t.id), max(minutes), count(DISTINCT user_id) {BY_DAY} GROUP BY 1, 2",
        f"SELECT day, fee > 5, priority, sum(coalesce(minutes, 0)), max(day) {BY_DAY} GROUP BY 1, 2, 3",
        f"SELECT day, priority, count(*) {BY_DAY} AND fee > 14 WHERE NOT is_holiday GROUP BY 1, 2",
        f"SELECT day, priority, count(words) {BY_DAY} LEFT JOIN replies ON ticket_id = t.id GROUP BY 1, 2",
        f"SELECT day, priority, count(*) {BY_DAY} GROUP BY 1, 2 HAVING count(*) < 12",
    ],
)
def test_a_calendar_with_a_private_key_has_just_the_rows_that_postgresql_gives(helpdesk, sql):
    assert Counter(helpdesk.ask(sql, 10**11).rows) == Counter(plain(helpdesk.database, sql).rows)


@pytest.mark.parametrize(
    "keys",
    ["is_holiday, priority", "day, priority IS NULL", "day, minutes"],
    ids=["several days", "not NULL when padded", "no public set"],
)
def test_a_calendar_is_refused_where_the_matches_do_not_tell_its_padded_groups(helpdesk, keys):
    with pytest.raises(WouldReveal):
        steps(helpdesk, f"SELECT count(DISTINCT user_id) {BY_DAY} GROUP BY {keys}")
