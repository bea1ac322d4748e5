import os

import pytest

from benchmarks.tpch.load import load
from tests.differential.backends import ENGINES, SHOP, Pair, create_shop
from tests.support.postgres import create_database


@pytest.fixture(scope="package", params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def shop_database():
    return create_shop()


@pytest.fixture(scope="session")
def tpch_database():
    database = create_database()
    load(database.url, float(os.environ.get("DP4SQL_TEST_TPCH_SCALE", "0.02")))
    return database


@pytest.fixture(scope="package")
def shop(shop_database, engine):
    with Pair(shop_database, (SHOP / "policy.yaml").read_text(encoding="utf-8"), engine) as pair:
        yield pair
