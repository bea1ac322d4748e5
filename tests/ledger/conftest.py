import pytest

from tests.support.postgres import create_database


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    return tmp_path / "state" if request.param == "sqlite" else create_database().url
