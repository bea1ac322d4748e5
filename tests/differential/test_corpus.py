import pytest

from tests.differential.backends import ROUTES
from tests.differential.cases import corpus


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("case", corpus(), ids=lambda case: case.title)
def test_equals_postgres_or_is_refused(shop, case, route):
    shop.check(case, route)
