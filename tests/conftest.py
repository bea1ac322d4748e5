import pytest

from tests.support.postgres import backing_server


@pytest.fixture(scope="session")
def postgres():
    """The backing server. `postgres.create_database(script)` makes a fresh database on it."""
    return backing_server()
