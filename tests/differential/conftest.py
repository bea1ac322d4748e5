import pytest

from tests.differential.backends import ENGINES, SHOP, Pair, create_shop


@pytest.fixture(scope="package", params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture(scope="session")
def shop_database():
    return create_shop()


@pytest.fixture(scope="package")
def shop(shop_database, engine):
    with Pair(shop_database, (SHOP / "policy.yaml").read_text(encoding="utf-8"), engine) as pair:
        yield pair
