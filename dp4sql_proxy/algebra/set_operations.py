"""UNION, INTERSECT and EXCEPT, in terms of UNION ALL, DISTINCT and joins."""

from collections.abc import Sequence
from typing import Literal

from dp4sql_proxy.algebra.build import all_equal, as_columns, cast
from dp4sql_proxy.algebra.equalities import NULL_SAFE
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Expr,
    Join,
    Relation,
    Select,
    Union,
    Window,
    WindowCall,
)
from dp4sql_proxy.policy.types import INT8, TEXT, UNKNOWN, SqlType

# Within one of these, each type converts implicitly to the later ones.
_LADDERS = (
    ("int2", "int4", "int8", "numeric", "float4", "float8"),
    ("date", "timestamp", "timestamptz"),
    ("time", "timetz"),
    ("cidr", "inet"),
)


def combine(
    operation: Literal["union", "intersect", "except"], distinct: bool, a: Select, b: Select
) -> Select:
    types = [common_type(x.type, y.type) for x, y in zip(a.columns, b.columns, strict=True)]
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
        (left, mine), (right, theirs) = _numbered(left, mine), _numbered(right, theirs)
    kind: Literal["semi", "anti"] = "semi" if operation == "intersect" else "anti"
    return Select(Join(kind, left, right, all_equal(mine, theirs, NULL_SAFE)), outputs)


def common_type(a: SqlType, b: SqlType) -> SqlType:
    """The type that PostgreSQL gives a column with values of both. It has checked that there is one."""
    if a == b:
        return a
    if (a.schema, a.name) == (b.schema, b.name):
        return SqlType(a.name)
    if a.is_text and b.is_text:
        return SqlType("bpchar") if a.name == "bpchar" else TEXT
    for ladder in _LADDERS:
        if a.name in ladder and b.name in ladder:
            return SqlType(max(a.name, b.name, key=ladder.index))
    return UNKNOWN


def coerce(expr: Expr, type: SqlType) -> Expr:
    return expr if type == UNKNOWN or expr.type.name == type.name else cast(expr, type)


def _numbered(relation: Relation, columns: Sequence[Column]) -> tuple[Relation, tuple[Column, ...]]:
    copy = Column("row_number", INT8)
    call = WindowCall(AggregateCall("row_number", (), INT8), tuple(columns))
    return Window(relation, ((copy, call),)), (*columns, copy)
