"""The queries of the DP4SQL paper, through psql, under each policy that we ship."""

import csv
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

from dp4sql_proxy.demo import university_sql
from tests.differential.backends import POLICIES, ROUTES, Pair, create_tpch, unrationed
from tests.differential.cases import read_cases
from tests.differential.comparison import HUGE_EPSILON, Result
from tests.support.postgres import create_database

PAPER = Path(__file__).with_name("paper")
PUBLIC_AND_PRIVATE = {"university": ("course", "student"), "tpch": ("nation", "customer")}
READERS = {"integer": int, "bigint": int, "numeric": Decimal}


@pytest.fixture(scope="module")
def university_database():
    return create_database(university_sql(students=1000))


@pytest.fixture(scope="module")
def tpch_database():
    """At this scale, as at scale 1, the data keeps to the policies' frequencies."""
    return create_tpch(0.01)


def psql(pair, *statements):
    commands = [word for statement in statements for word in ("-c", statement)]
    options = ["-Xq", "--csv", "-v", "ON_ERROR_STOP=1", "-v", "VERBOSITY=verbose"]
    return subprocess.run(["psql", pair.proxy.url(), *options, *commands], capture_output=True, text=True)


def read_output(done, types):
    assert done.returncode == 0, done.stderr
    names, *rows = csv.reader(done.stdout.splitlines())
    readers = [READERS.get(name, str) for name in types]
    cells = [
        tuple(read(text) if text else None for read, text in zip(readers, row, strict=True)) for row in rows
    ]
    return Result(names, types, cells)


@pytest.mark.parametrize("policy", sorted(POLICIES.glob("*.yaml")), ids=lambda path: path.stem)
def test_psql_gets_true_answers_at_a_huge_epsilon_and_never_a_private_row(policy, request):
    schema = policy.stem.split("-")[0]
    public, private = PUBLIC_AND_PRIVATE[schema]
    with Pair(request.getfixturevalue(f"{schema}_database"), unrationed(policy)) as pair:
        exact = psql(pair, f"SELECT count(*) FROM {public}")
        assert read_output(exact, ["bigint"]).rows == pair.database.rows(f"SELECT count(*) FROM {public}")
        assert exact.stderr == ""

        refused = psql(pair, f"SELECT * FROM {private}")
        assert (refused.stdout, "42501" in refused.stderr, "HINT:" in refused.stderr) == ("", True, True)

        spent = psql(pair, "SELECT sum(epsilon_spent) FROM dp4sql.budget")
        assert read_output(spent, ["numeric"]).rows == [(0,)]

        for case in read_cases(PAPER / f"{schema}.sql"):
            truth = pair.truth(case)
            assert truth.result.rows, case.title
            for route in ROUTES:
                settings = f"SET dp4sql.epsilon = {HUGE_EPSILON}", f"SET dp4sql.route = {route}"
                truth.check(read_output(psql(pair, *settings, case.sql), truth.result.types))
