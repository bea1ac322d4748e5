import pytest

from tests.end_to_end import people
from tests.support.postgres import create_database
from tests.support.proxy import Proxy


@pytest.fixture(scope="session")
def people_database():
    return create_database(people.SCHEMA)


@pytest.fixture(scope="session")
def people_proxy(people_database):
    with Proxy(people_database.url, people.policy()) as proxy:
        yield proxy


@pytest.fixture
def ann(people_proxy):
    with people.Analyst(people_proxy) as analyst:
        yield analyst
