"""UNION, INTERSECT and EXCEPT, in terms of UNION ALL, DISTINCT and joins."""

from typing import Literal

from dp4sql_proxy.algebra.build import all_equal, as_columns, numbered
from dp4sql_proxy.algebra.coercion import coerce, unified_type
from dp4sql_proxy.algebra.equalities import NULL_SAFE
from dp4sql_proxy.algebra.ir import Aggregate, Column, Join, Select, Union


def combine(
    operation: Literal["union", "intersect", "except"], distinct: bool, a: Select, b: Select
) -> Select:
    types = [unified_type(x.type, y.type) for x, y in zip(a.columns, b.columns, strict=True)]
    (left, mine), (right, theirs) = (
        as_columns(
            side.relation, [coerce(column, type) for column, type in zip(side.columns, types, strict=True)]
        )
        for side in (a, b)
    )
    if operation == "union":
        columns = tuple(Column(column.name, type) for column, type in zip(a.columns, types, strict=True))
        # A chain of UNION ALLs is one operator, so that a long one does not count as deep nesting.
        first = left.branches if isinstance(left, Union) and left.columns == mine else ((left, mine),)
        union = Union(columns, (*first, (right, theirs)))
        return Select(Aggregate(union, columns) if distinct else union, columns)
    outputs = mine
    if distinct:
        left = Aggregate(left, tuple(dict.fromkeys(mine)))
    else:  # the n-th copy of a row on one side pairs with the n-th on the other
        (left, my_copy), (right, their_copy) = numbered(left, mine), numbered(right, theirs)
        mine, theirs = (*mine, my_copy), (*theirs, their_copy)
    kind: Literal["semi", "anti"] = "semi" if operation == "intersect" else "anti"
    return Select(Join(kind, left, right, all_equal(mine, theirs, NULL_SAFE)), outputs)
