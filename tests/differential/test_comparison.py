"""The comparison must reject each kind of wrong answer, or the tests that rest on it prove nothing."""

from dataclasses import replace
from decimal import Decimal

import pytest

from tests.differential.cases import Case
from tests.differential.comparison import Mismatch, Truth

SQL = """SELECT k, count(*), sum(x) FROM (VALUES ('a', 1.5), ('a', 1), ('b', 2), ('c', 3), ('d', 4)) t (k, x)
         GROUP BY k ORDER BY count(*) DESC LIMIT 3"""
A, B, C, D = ("a", 2, Decimal("2.5")), ("b", 1, Decimal(2)), ("c", 1, Decimal(3)), ("d", 1, Decimal(4))


@pytest.fixture(scope="module")
def truth(shop_database):
    with shop_database.connect() as connection:
        return Truth(connection, Case("three of four groups, with a tie", SQL))


@pytest.mark.parametrize(
    "rows", [[A, B, C], [A, D, B], [A, B, C, ("e", 0, None)], [("a", 2, Decimal("2.5000001")), B, C]]
)
def test_ties_empty_groups_and_traces_of_noise_are_allowed(truth, rows):
    truth.check(replace(truth.result, rows=rows))


@pytest.mark.parametrize(
    "change",
    [
        {"rows": [B, A, C]},
        {"rows": [B, C, D]},
        {"rows": [A, B]},
        {"rows": [A, B, B]},
        {"rows": [A, B, C, D]},
        {"rows": [A, B, C, ("e", 1, None)]},
        {"rows": [A, B, C, ("a", 0, None)]},
        {"rows": [("a", 3, A[2]), B, C]},
        {"rows": [("a", 2, Decimal("2.5001")), B, C]},
        {"rows": [("a", 2, None), B, C]},
        {"names": ["k", "count", "total"]},
        {"types": ["text", "numeric", "numeric"]},
    ],
    ids=str,
)
def test_any_other_difference_is_a_mismatch(truth, change):
    with pytest.raises(Mismatch):
        truth.check(replace(truth.result, **change))
