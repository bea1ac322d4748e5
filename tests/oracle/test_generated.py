"""The guarantee, on generated schemas, policies, databases and queries.

DP4SQL_ORACLE_CASES=20000 pytest -s tests/oracle/test_generated.py   # a long run, which prints its counts
DP4SQL_ORACLE_SEED=7 pytest tests/oracle/test_generated.py           # replays one schema
"""

import itertools
import os

import pytest

from tests.oracle.campaign import Tally, campaign

CASES = int(os.environ.get("DP4SQL_ORACLE_CASES", 6000))
SEED = os.environ.get("DP4SQL_ORACLE_SEED")

pytestmark = pytest.mark.timeout(max(600, CASES // 5))


@pytest.fixture(scope="module")
def tally():
    tally = Tally()
    for _ in campaign([int(SEED)] if SEED else itertools.count(), tally):
        if tally.routes.total() >= CASES:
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
    assert min(tally.routes[route] for route in ("exact", "inferred", "capped")) > CASES / 50
    assert tally.tight > CASES / 10
    assert tally.refused < tally.statements / 2
