"""Generated queries find no wrong answer, and mutated ones no internal error. For a long run:

DP4SQL_TEST_QUERIES=5000 DP4SQL_TEST_SEED=$RANDOM pytest tests/differential/test_generated.py -s --timeout 0
"""

import os
from collections import Counter

import psycopg
import pytest
import yaml

from tests.differential.backends import ROUTES, SHOP, Pair, unrationed
from tests.differential.cases import TOLERANCE, Case, corpus
from tests.differential.comparison import Mismatch
from tests.differential.generator import Generator, mutate

QUERIES = int(os.environ.get("DP4SQL_TEST_QUERIES", "30"))
SEEDS = [f"{os.environ.get('DP4SQL_TEST_SEED', '0')}/{n}" for n in range(QUERIES)]
REFUSALS = ("42501", "0A000", "54000")
# With no δ, no group is ever withheld, so every answer must be complete.
POLICY = unrationed(SHOP / "policy.yaml", delta=0)


@pytest.fixture(scope="module")
def shop(shop_database, engine):
    with Pair(shop_database, POLICY, engine) as pair:
        yield pair


@pytest.mark.parametrize("route", ROUTES)
def test_generated_queries_are_answered_rightly_or_refused(shop, route):
    assert share_answered(shop, route, route) >= 0.9


def test_so_they_are_where_rows_are_replaced_and_move_between_owners(shop_database):
    policy = yaml.safe_load(POLICY)
    policy["protect"]["customers"]["labels"] |= {
        "customers": {"REP": ["age", "Tier", "city"]},
        "orders": {"REP": ["customer_id", "status", "total"]},
        "order_items": {"REP": ["quantity"]},
    }
    with Pair(shop_database, yaml.safe_dump(policy)) as pair:
        assert share_answered(pair, "auto", "replaced") >= 0.9


def test_so_they_are_with_no_declared_frequency_or_range_of_amounts(shop_database):
    policy = yaml.safe_load(POLICY)
    for table in policy["tables"].values():
        table.pop("max_frequency", None)
        for name in table["columns"].keys() & {"total", "unit_price", "amount", "load_ms", "durationSeconds"}:
            table["columns"][name] = {}
    with Pair(shop_database, yaml.safe_dump(policy)) as pair:
        assert share_answered(pair, "auto", "undeclared") >= 0.5


def share_answered(shop, route, salt):
    """Fails on any wrong answer, and on any error that is not a refusal."""
    outcomes, faults = Counter(), []
    for seed in SEEDS:
        sql = Generator(f"{salt}/{seed}").query()
        # Squares are summed on a grid of about 1e-12 of their range, which shows where a variance is 0.
        case = Case(seed, sql, within=1e-3 if " var" in sql else TOLERANCE)
        try:
            truth = shop.truth(case)
        except (psycopg.DataError, psycopg.NotSupportedError):
            continue  # PostgreSQL has no answer either: an overflow, or a FULL JOIN that it cannot plan
        try:
            truth.check(shop.ask(case, route))
            outcomes["answered"] += 1
        except (Mismatch, psycopg.Error) as error:
            if getattr(error, "sqlstate", None) in REFUSALS:
                outcomes[error.diag.message_primary] += 1
            else:
                faults.append(f"{seed}: {error}\n    {case.sql}")
    print(*outcomes.most_common(), sep="\n")
    assert not faults, "\n".join(faults)
    return outcomes["answered"] / outcomes.total()


def test_mutated_queries_meet_no_internal_error(shop):
    cases, outcomes, faults = [case for case in corpus() if not case.parameters], Counter(), []
    for number, seed in enumerate(SEEDS * 3):
        case = Case(seed, mutate(cases[number * 7 % len(cases)].sql, f"{seed}/{number}"))
        try:
            shop.ask(case, ROUTES[number % 2])
            outcomes["answered"] += 1
        except psycopg.Error as error:
            # No SQLSTATE on a live connection: the answer came, and holds a date that Python cannot.
            sqlstate = error.sqlstate or ("08006" if isinstance(error, psycopg.OperationalError) else "")
            outcomes[sqlstate] += 1
            if sqlstate[:2] in ("XX", "58", "57", "08") or (
                sqlstate[:2] == "42" and _is_ours(shop, case, sqlstate)
            ):
                faults.append(f"{sqlstate} {error}\n    {case.sql}")
    print(*outcomes.most_common(), sep="\n")
    assert not faults, "\n".join(faults)
    assert outcomes["answered"] >= 0.3 * QUERIES, outcomes
    assert "Traceback" not in shop.proxy.log


def _is_ours(shop, case, sqlstate):
    """An error of syntax or naming that PostgreSQL does not find in the query is in SQL that we wrote."""
    described = shop.direct.pgconn.prepare(b"", case.sql.encode())
    return sqlstate != "42501" and described.status == psycopg.pq.ExecStatus.COMMAND_OK
