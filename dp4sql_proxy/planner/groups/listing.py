"""Listings: relations that hold every value of something, and read only public facts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from fractions import Fraction

from dp4sql_proxy.algebra.build import as_columns, cast, not_null
from dp4sql_proxy.algebra.copying import fresh
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Call,
    Column,
    Constant,
    Expr,
    Filter,
    Relation,
    Series,
    Union,
    Values,
)
from dp4sql_proxy.inference.actions import Count, times
from dp4sql_proxy.inference.ranges.bounds import Bounds
from dp4sql_proxy.policy.types import DATE, INT4, NUMERIC, SqlType

MAX_GROUPS = 1_000_000
# The size of a listing that comes from a table.
UNKNOWN = math.inf


class NoGroups(Exception):
    """The keys have no public set. The text is a hint for the analyst."""

    def __init__(self, problem: str, analyst: str, curator: str = "") -> None:
        declare = f"{curator}, or " if curator else ""
        super().__init__(
            f"{problem} {analyst} Or the curator can {declare}grant a δ budget, "
            "so that groups are chosen privately."
        )


class TooMany(NoGroups):
    def __init__(self, subject: str = "The grouping keys") -> None:
        super().__init__(
            f"{subject} could make more than {MAX_GROUPS:,} groups.",
            "Group more coarsely, or narrow the range in WHERE.",
        )


@dataclass(frozen=True, slots=True, eq=False)
class Listing:
    relation: Relation
    columns: tuple[Column, ...]
    size: Count  # about the most distinct rows that it holds


def of_values(type: SqlType, values: Iterable[Expr]) -> Listing:
    column, rows = Column("value", type), tuple((cast(value, type),) for value in dict.fromkeys(values))
    return Listing(Values((column,), rows), (column,), len(rows))


def of_range(type: SqlType, bounds: Bounds) -> Listing:
    """Every number or date on the grid between finite bounds."""
    if bounds.is_empty:
        return of_values(type, [])
    step = Fraction(bounds.step or 1)
    is_small = bounds.magnitude + step < 2**31
    counter = Column("value", INT4 if is_small and step.denominator == 1 else NUMERIC)
    # Every value has as many decimal places as the step, which is how ROUND spells it.
    places = max(0, -int(_decimal(step).as_tuple().exponent))
    texts = (f"{_decimal(Fraction(number)):.{places}f}" for number in (bounds.low, bounds.high, step))
    series = Series(counter, *(Constant(text, counter.type) for text in texts))
    value = Call("+", (Constant("1970-01-01", DATE), counter), DATE) if type == DATE else cast(counter, type)
    relation, columns = as_columns(series, [value])
    # A value that the type cannot hold is cast to NULL.
    return Listing(Filter(relation, not_null(columns[0])), columns, bounds.count)


def with_null(listing: Listing, nullable: bool = True) -> Listing:
    return union([listing, nulls([c.type for c in listing.columns])]) if nullable else listing


def nulls(types: Sequence[SqlType]) -> Listing:
    columns = tuple(Column("value", type) for type in types)
    return Listing(Values(columns, (tuple(Constant(None, type) for type in types),)), columns, 1)


def union(listings: Sequence[Listing]) -> Listing:
    """In new columns, so that the listings may share a table with each other and with the query."""
    columns = tuple(Column(column.name, column.type) for column in listings[0].columns)
    branches = []
    for listing in listings:
        relation, renamed = fresh(listing.relation)
        branches.append((relation, tuple(renamed[column] for column in listing.columns)))
    size = sum(listing.size for listing in listings)
    return (
        Listing(*branches[0], size)
        if len(branches) == 1
        else Listing(Union(columns, tuple(branches)), columns, size)
    )


def distinct(relation: Relation, columns: Sequence[Column]) -> Relation:
    return Aggregate(relation, tuple(dict.fromkeys(columns)))


def product(sizes: Iterable[Count]) -> Count:
    total: Count = 1
    for size in sizes:
        total = times(total, size)
    return total


def _decimal(value: Fraction) -> Decimal:
    return Context(prec=500).divide(value.numerator, value.denominator)
