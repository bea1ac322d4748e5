"""Inputs on which systems of this kind have leaked or answered wrongly. User 7 is the one singled out."""

import math
import re
import statistics

import psycopg
import pytest

from tests.differential.comparison import HUGE_EPSILON


@pytest.fixture
def unveiled(ann):
    """With the noise drowned, so that whatever else depends on one user shows."""
    ann.set(epsilon=HUGE_EPSILON)
    return ann


@pytest.mark.parametrize(
    "raises_for_7",
    [
        "1 / (CASE WHEN id = 7 THEN age - 40 ELSE 1 END)",
        "CASE WHEN id = 7 THEN 2147483647 ELSE 0 END + age",
        "(CASE WHEN id = 7 THEN city ELSE '1' END)::int",
        "sqrt(CASE WHEN id = 7 THEN 39 - age ELSE 1 END)",
        "ln(CASE WHEN id = 7 THEN age - 40 ELSE 1 END)",
        "power(CASE WHEN id = 7 THEN age ELSE 1 END, 1000)",
        "date '2024-01-01' + CASE WHEN id = 7 THEN 2147483647 ELSE 0 END",
        "substr(city, 1, CASE WHEN id = 7 THEN 39 - age ELSE 1 END)",
    ],
)
def test_an_error_on_one_row_becomes_null(unveiled, people_database, raises_for_7):
    sql = f"SELECT count(*) FROM users WHERE ({raises_for_7}) IS NOT NULL"
    with pytest.raises(psycopg.DataError):
        people_database.rows(sql)
    assert unveiled.value(sql) == 999


@pytest.mark.parametrize(
    "condition",
    [
        "city LIKE CASE WHEN id = {0} THEN 'Herm\\' ELSE 'x' END",
        "id = {0} AND city LIKE 'Herm\\'",
        "id = {0} AND (SELECT amount FROM orders WHERE user_id = users.id) > 0",
        "age > (SELECT amount FROM orders WHERE user_id = {0})",
    ],
)
def test_whether_a_query_fails_does_not_depend_on_one_user(ann, condition):
    def outcome(user):
        try:
            ann.rows(f"SELECT count(*) FROM users WHERE {condition.format(user)}")
        except psycopg.Error as error:
            return error.sqlstate
        return "answered"

    assert outcome(7) == outcome(-7)


@pytest.mark.parametrize("route", ["inferred", "capped"])
def test_huge_values_are_clamped_and_non_finite_ones_are_null(unveiled, route):
    unveiled.set(route=route)
    assert unveiled.value("SELECT sum(ratio) FROM users") == pytest.approx(994 + 4 * 2)


def test_one_nan_does_not_poison_a_sum_with_no_declared_range(unveiled):
    assert float(unveiled.value("SELECT sum(score) FROM users")) == pytest.approx(999)


def test_a_city_of_one_is_withheld_and_the_notice_does_not_say_so(ann):
    assert sorted(city for city, _ in ann.rows("SELECT city, count(*) FROM users GROUP BY city")) == [
        "Leeds",
        "York",
    ]
    for age in (40, 41):
        assert ann.rows(f"SELECT city, count(*) FROM users WHERE id = 7 AND age = {age} GROUP BY city") == []
    matched, unmatched = (re.sub(r"\d[\d.,e+-]*", "#", notice) for notice in ann.notices[-2:])
    assert matched == unmatched


def test_values_outside_a_declared_range_join_no_group(unveiled, people_database):
    sql = "SELECT age, count(*) FROM users {} GROUP BY age"
    released = {age: count for age, count in unveiled.rows(sql.format("")) if count}
    assert released == dict(people_database.rows(sql.format("WHERE age <= 90")))


def test_empty_input_is_noisy_like_any_other(ann):
    ann.set(epsilon=0.1, route="inferred")
    totals = [ann.rows("SELECT count(*), sum(door) FROM visits WHERE user_id = -1")[0] for _ in range(25)]
    assert len({count for count, _ in totals}) > 1
    assert len({total for _, total in totals}) > 1
    counts = [n for _, n in ann.rows("SELECT door, count(*) FROM visits WHERE door >= 1900 GROUP BY 1")]
    assert len(counts) == 100
    assert len(set(counts)) > 10
    assert min(counts) >= 0


def test_a_spike_on_one_user_is_bounded_where_it_enters_the_sum(ann):
    sql = "SELECT sum(CASE WHEN id = 7 THEN 1e9 ELSE 0 END) FROM users"
    ann.set(route="inferred")
    assert ann.explain(sql)["sensitivity"] == {"users": [10**9]}


def test_clamping_invents_no_value_for_null(unveiled):
    count, total, mean = unveiled.rows(
        "SELECT count(a), sum(a), avg(a) FROM (SELECT nullif(age, 40) + 10 AS a FROM users WHERE id <= 101) t"
    )[0]
    assert (count, total, float(mean)) == (1, 31, pytest.approx(31))


@pytest.mark.parametrize(
    ("sql", "at_least"),
    [
        ("SELECT count(*) FROM (SELECT 7 AS user_id FROM visits) v JOIN users u ON u.id = v.user_id", 3000),
        ("SELECT count(*) FROM visits v JOIN users u ON u.id = v.user_id / 1000 + 1", 2997),
        ("SELECT count(*) FROM visits v JOIN users u ON u.id::bool = v.user_id::bool", 3000),
        (
            "SELECT count(*) FROM (SELECT id FROM users LIMIT 9) u JOIN visits ON user_id = u.id",
            3,
        ),
        (
            "SELECT sum(n) FROM (SELECT least(row_number() OVER (ORDER BY id), 1000) AS n FROM users) u",
            1000,
        ),
        ("SELECT sum(age) FROM (SELECT DISTINCT ON (city) age FROM users ORDER BY city, id) u", 40),
    ],
)
def test_a_query_that_mixes_users_is_refused_or_pays_for_it(ann, sql, at_least):
    try:
        plan = ann.explain(sql)
    except psycopg.Error as error:
        assert error.sqlstate in ("42501", "0A000")
    else:
        assert plan["route"] == "inferred"
        assert plan["sensitivity"]["users"][0] >= at_least


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT vote FROM ballots",
        "SELECT vote FROM ballots LIMIT 50",
        "SELECT string_agg(vote::text, '') FROM ballots",
        "SELECT vote, row_number() OVER () FROM ballots",
        "SELECT vote, lag(vote) OVER () FROM ballots",
        "SELECT DISTINCT vote FROM ballots LIMIT 1",
    ],
)
def test_the_order_of_public_columns_does_not_follow_storage(ann, people_database, sql):
    before = ann.rows(sql)
    people_database.execute(
        "WITH gone AS (DELETE FROM ballots WHERE ctid IN (SELECT ctid FROM ballots LIMIT 7) RETURNING *) "
        "INSERT INTO ballots SELECT * FROM gone"
    )
    assert ann.rows(sql) == before


@pytest.mark.parametrize("column", ["ctid", "xmin"])
def test_system_columns_are_refused(ann, column):
    with pytest.raises(psycopg.Error) as error:
        ann.rows(f"SELECT vote, {column} FROM ballots")
    assert error.value.sqlstate in ("42501", "0A000", "42703")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(greatest(reltuples, 0))::int FROM pg_class WHERE relname IN ('users', 'orders')",
        "SELECT count(*) FROM pg_stats WHERE schemaname = 'public'",
        "SELECT pg_relation_size('users')",
    ],
)
def test_catalogs_hold_no_statistic_of_the_data(ann, people_database, sql):
    assert people_database.rows(sql) != [(0,)]
    try:
        assert ann.value(sql) == 0
    except psycopg.errors.InsufficientPrivilege:
        assert "pg_relation_size" in sql


def test_a_group_key_is_not_spelt_as_one_user_spells_it(ann):
    sql = "SELECT score::text FROM (SELECT score, count(*) FROM users WHERE id >= {} GROUP BY score) t"
    assert ann.rows(sql.format(7)) == ann.rows(sql.format(9)) != []


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT {', '.join(['sum(age)'] * 50)} FROM users",
        "SELECT avg(amount), stddev(amount) FROM orders",
        "SELECT city, sum(amount) FROM users u JOIN orders o ON o.user_id = u.id GROUP BY city",
        "SELECT count(*) FROM users WHERE age > (SELECT avg(age) FROM users)",
    ],
    ids=["fifty sums", "moments", "chosen caps and groups", "two releases"],
)
def test_one_epsilon_covers_the_whole_query_and_explain_quotes_it(ann, sql):
    budget = "SELECT epsilon_spent, delta_spent FROM dp4sql.budget"
    quote, (before,) = ann.explain(sql)["cost"]["users"], ann.rows(budget)
    ann.rows(sql)
    epsilon, delta = (
        float(after - earlier) for after, earlier in zip(ann.rows(budget)[0], before, strict=True)
    )
    assert (epsilon, delta) == pytest.approx((quote["epsilon"], quote["delta"]), rel=1e-6, abs=0)
    assert epsilon == pytest.approx(1)


def test_repeating_a_sum_gives_no_second_draw_to_average(ann):
    assert len(set(ann.rows(f"SELECT {', '.join(['sum(age)'] * 50)} FROM users")[0])) == 1


def test_literals_and_names_stay_text(unveiled):
    sql = r"""SELECT count(*) AS "a"" FROM orders --" FROM users AS "x""; --"
              WHERE city IN ('York'' OR true --', E'\\'' OR true --', $$*/ '$$,
                             'Herm' /* /* nested */ */ || 'itage')"""
    cursor = unveiled.connection.execute(sql)
    assert (cursor.description[0].name, cursor.fetchall()) == ('a" FROM orders --', [(1,)])


def test_answers_are_possible_values(ann):
    ann.set(epsilon=0.1)
    for _ in range(10):
        ((deviation, count),) = ann.rows("SELECT stddev(age), count(*) FROM users WHERE id <= 100")
        assert deviation is None or 0 <= deviation <= 90
        assert count >= 0
    means = [mean for _, mean in ann.rows("SELECT age, avg(ratio) FROM users WHERE age > 80 GROUP BY 1")]
    assert all(mean is None or 0 <= mean <= 2 for mean in means)
    assert None in means


def test_a_mean_with_no_declared_range_has_no_visible_bias(ann):
    means = [float(ann.value("SELECT avg(amount) FROM orders")) for _ in range(15)]
    assert statistics.median(means) == pytest.approx(5, abs=0.15)


def test_one_heavy_user_does_not_set_the_noise_and_the_notice_names_the_cap(ann):
    counts = [ann.value("SELECT count(*) FROM orders") for _ in range(15)]
    assert statistics.median(counts) == pytest.approx(2000, abs=100)
    assert "cap" in ann.notices[-1]


def test_a_sum_over_twenty_users_comes_with_an_honest_margin(ann, people_database):
    ((truth,),) = people_database.rows("SELECT sum(door) FROM visits WHERE user_id <= 20")
    sql = "SELECT sum(door), dp4sql.margin(sum(door)) FROM visits WHERE user_id <= 20"
    answers = [ann.rows(sql)[0] for _ in range(30)]
    assert all(math.isfinite(margin) for _, margin in answers)
    assert sum(abs(total - truth) <= margin for total, margin in answers) >= 20


def test_the_threshold_follows_groups_per_user_and_not_rows(ann):
    ann.set(epsilon=2)
    sql = "SELECT city, count(*) FROM users, generate_series(1, 50) WHERE id > 900 GROUP BY city"
    assert statistics.median(len(ann.rows(sql)) for _ in range(9)) == 2
