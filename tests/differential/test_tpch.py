"""The 22 queries of TPC-H, with customers protected."""

import os

import pytest

from benchmarks.tpch.load import queries
from tests.differential.backends import POLICIES, ROUTES, Pair, create_tpch, unrationed
from tests.differential.cases import Case

LIST_INDIVIDUALS = {"q03", "q10", "q18"}
# At 0.01, Q17 finds no row.
SCALE = float(os.environ.get("DP4SQL_TEST_TPCH_SCALE", "0.02"))


@pytest.fixture(scope="module")
def tpch(engine):
    with Pair(create_tpch(SCALE), unrationed(POLICIES / "tpch-customers.yaml"), engine) as pair:
        yield pair


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", queries())
def test_equals_postgres_unless_it_lists_individuals(tpch, name, route):
    case = Case(name, queries()[name], refused="42501" if name in LIST_INDIVIDUALS else None)
    tpch.check(case, route)
    assert case.refused or any(tpch.truth(case).result.rows[0]), (
        "at this scale the query finds nothing to compare"
    )
