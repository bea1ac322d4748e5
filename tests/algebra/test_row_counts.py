from contextlib import closing

import pytest

from dp4sql_proxy.algebra.dialect import parse
from dp4sql_proxy.algebra.row_counts import row_count
from dp4sql_proxy.algebra.scalars import lower_scalar
from dp4sql_proxy.errors import Unsupported
from tests.support.domains import Shop


def count(sql):
    return row_count(lower_scalar(parse(f"SELECT {sql}").expressions[0], lambda _: None))


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("((3 - 1) * 20)", 40),
        ("(7 / 2)", 3),
        ("(5 + ((0 - 7) / 2))", 2),
        ("(2.5)::bigint", 3),
        ("LEAST(500, 100)", 100),
        ("COALESCE(NULL::integer, 25)", 25),
        ("(NULL::integer + 1)", None),
    ],
)
def test_a_limit_is_computed_as_postgres_would(sql, expected):
    assert count(sql) == expected


@pytest.mark.parametrize(
    "sql",
    ["(1 - 2)", "(1 / 0)", "('NaN'::numeric)::bigint", "('9223372036854775807'::bigint + 1)", "length('a')"],
)
def test_anything_else_is_refused(sql):
    with pytest.raises(Unsupported, match="LIMIT or OFFSET"):
        count(sql)


def test_with_ties_gives_the_rows_that_postgres_does():
    with closing(Shop()) as shop:
        for rows in (0, 1):
            sql = f"SELECT active FROM users ORDER BY 1 OFFSET 1 FETCH FIRST {rows} ROWS WITH TIES"
            assert shop.rows(shop.sql(shop.select(sql))) == shop.rows(sql)
