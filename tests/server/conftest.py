import pytest

from tests.server.town import with_tls_and_monitor


@pytest.fixture(scope="session")
def town():
    town = with_tls_and_monitor()
    yield town
    town.stop()


@pytest.fixture
def connection(town):
    with town.connect() as connection:
        yield connection
