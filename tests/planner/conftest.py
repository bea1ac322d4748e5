from pathlib import Path

import pytest

from tests.differential.backends import unrationed
from tests.support.harness import Harness
from tests.support.postgres import create_database

HELPDESK = Path(__file__).parents[1] / "differential" / "helpdesk"


@pytest.fixture(scope="session")
def helpdesk():
    """A policy that declares no ranges or frequencies."""
    database = create_database((HELPDESK / "schema.sql").read_text(encoding="utf-8"))
    with Harness(database, unrationed(HELPDESK / "policy.yaml")) as harness:
        yield harness
