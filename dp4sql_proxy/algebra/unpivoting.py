"""VALUES that read an outer row, as in `orders, LATERAL (VALUES ('net', net), ('tax', tax))`."""

from collections.abc import Sequence

from dp4sql_proxy.algebra.build import constant, predicate
from dp4sql_proxy.algebra.ir import Case, Column, Expr, Extend, Relation, Values
from dp4sql_proxy.algebra.walk import reads
from dp4sql_proxy.policy.types import INT4


def listed_rows(columns: tuple[Column, ...], rows: Sequence[tuple[Expr, ...]]) -> Relation:
    """The rows are numbered, and a column that reads the outer row picks its value by that number."""
    cells = dict(zip(columns, zip(*rows, strict=True), strict=True))
    fixed = {column: values for column, values in cells.items() if not reads(*values)}
    if len(rows) == 1 or len(fixed) == len(columns):
        return Values(columns, tuple(rows))
    position, numbers = Column("position", INT4), [constant(i, INT4) for i in range(len(rows))]
    tests = [predicate("=", position, number) for number in numbers[:-1]]
    picked = tuple(
        (column, Case(tuple(zip(tests, values, strict=False)), values[-1], column.type))
        for column, values in cells.items()
        if column not in fixed
    )
    return Extend(Values((position, *fixed), tuple(zip(numbers, *fixed.values(), strict=True))), picked)
