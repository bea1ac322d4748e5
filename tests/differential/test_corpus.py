from pathlib import Path

import pytest

from tests.differential.backends import ROUTES, Pair, unrationed
from tests.differential.cases import corpus, read_cases
from tests.support.postgres import create_database

BILLING = Path(__file__).with_name("billing")
CLINIC = Path(__file__).with_name("clinic")
HELPDESK = Path(__file__).with_name("helpdesk")


def on_postgres(folder):
    database = create_database((folder / "schema.sql").read_text(encoding="utf-8"))
    return Pair(database, unrationed(folder / "policy.yaml"))


@pytest.fixture(scope="module")
def billing():
    with on_postgres(BILLING) as pair:
        yield pair


@pytest.fixture(scope="module")
def clinic():
    """On PostgreSQL alone, whose types and partitions it is about."""
    with on_postgres(CLINIC) as pair:
        yield pair


@pytest.fixture(scope="module")
def helpdesk():
    with on_postgres(HELPDESK) as pair:
        yield pair


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("case", corpus(), ids=lambda case: case.title)
def test_equals_postgres_or_is_refused(shop, case, route):
    check(shop, case, route)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("case", list(read_cases(CLINIC / "queries.sql")), ids=lambda case: case.title)
def test_odd_keys_and_types_equal_postgres_too(clinic, case, route):
    check(clinic, case, route)


@pytest.mark.parametrize("case", list(read_cases(HELPDESK / "queries.sql")), ids=lambda case: case.title)
def test_labels_alone_are_enough_with_no_ranges_or_frequencies(helpdesk, case):
    check(helpdesk, case, "auto")


@pytest.mark.parametrize("case", list(read_cases(BILLING / "queries.sql")), ids=lambda case: case.title)
def test_a_drafted_policy_answers_reports_on_arrays_and_calendars(billing, case):
    check(billing, case, "auto")


def check(pair, case, route):
    pair.check(case, route)
    if case.unsupported:
        pytest.xfail(f"refused with {case.unsupported}, though it reveals nobody")
