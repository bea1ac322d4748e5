"""The guarantee, on generated schemas, policies, databases and queries.

A long run, which prints its counts:  DP4SQL_ORACLE_CASES=20000 pytest -s THIS_FILE -k postgres
One schema again:                     DP4SQL_ORACLE_SEED=7 pytest THIS_FILE -k postgres
"""

import itertools
import os
from contextlib import closing

import pytest

from tests.oracle.backing import BACKINGS
from tests.oracle.campaign import Tally, campaign

QUICK = {"postgres": 3000, "duckdb": 400, "trino": 800}  # cases
CASES = int(os.environ.get("DP4SQL_ORACLE_CASES", 0))
SEED = os.environ.get("DP4SQL_ORACLE_SEED")

pytestmark = pytest.mark.timeout(max(600, CASES, 3600 * ("trino" in BACKINGS)))


@pytest.fixture(scope="module", params=BACKINGS)
def tally(request):
    tally, seeds = Tally(), [int(SEED)] if SEED else itertools.count()
    with closing(campaign(seeds, BACKINGS[request.param], tally)) as worlds:
        for _ in worlds:
            if tally.routes.total() >= (CASES or QUICK[request.param]) or len(tally.faults) >= 20:
                break
    print(f"\n{tally}")
    return tally


def test_no_neighbours_are_further_apart_than_the_product_claims(tally):
    if tally.faults:
        shortest = sorted(tally.faults, key=lambda seed_and_sql: len(seed_and_sql[1]))[:5]
        raise ExceptionGroup(
            f"{len(tally.faults)} statements failed", [tally.faults[key] for key in shortest]
        )


@pytest.mark.skipif(bool(SEED), reason="one schema does not reach everything")
def test_the_cases_take_every_route_and_often_reach_their_bound(tally):
    assert set(tally.routes) == {"exact", "inferred", "capped"}
    assert tally.tight > tally.routes.total() / 10
    assert tally.refused < tally.statements / 2
