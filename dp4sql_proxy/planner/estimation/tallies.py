"""Exact sums, tallied in the database. Nothing here is released: `sums` adds the noise."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

from dp4sql_proxy.algebra.build import TRUE, as_columns, constant, predicate, when
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Expr,
    Relation,
    Select,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.walk import call_operands, reads
from dp4sql_proxy.mechanisms import ladder
from dp4sql_proxy.mechanisms.noise import Exact
from dp4sql_proxy.planner.estimation import arithmetic as sql
from dp4sql_proxy.planner.estimation.cells import Cells, Fetch, Groups
from dp4sql_proxy.planner.estimation.rows import Bounds, Rows, unique
from dp4sql_proxy.policy.types import INT8


@dataclass(frozen=True, slots=True)
class Term:
    """What each row adds to its cell: a linear combination of counts and sums, which lies in [low, high]."""

    parts: tuple[tuple[Fraction, AggregateCall], ...]
    low: Fraction
    high: Fraction
    bounded: bool = True  # by public knowledge, and not only by the limit on every value
    name: str = field(default="", compare=False)

    @staticmethod
    def counting(condition: Expr, name: str) -> "Term":
        call = sql.count_of(condition)
        return Term(((Fraction(1), call),), Fraction(call.filter is None), Fraction(1), name=name)

    @property
    def whole(self) -> bool:
        """Whether it is an integer by its type."""
        return all(
            factor.denominator == 1 and all(arg.type.is_integer for arg in call.args)
            for factor, call in self.parts
        )

    def inferred(self, rows: Rows, cells: frozenset[Column]) -> Bounds:
        read = reads(*(operand for _, call in self.parts for operand in call_operands(call)))
        bounds = rows.inferred(cells, read, self.low, self.high)
        return {name: bound if self.bounded or bound == 0 else None for name, bound in bounds.items()}


@dataclass(slots=True)
class Ladder:
    """The sums of some terms, kept apart by the rung of each owner's norm, so that any cap can follow."""

    population: Counter[int] = field(default_factory=Counter)  # the owners on each rung
    sums: defaultdict[int, list[tuple[int, Sequence[Exact]]]] = field(  # by rung: a cell, and each term's sum
        default_factory=lambda: defaultdict(list)
    )

    def capped(self, cap: Fraction | None, whole: bool, terms: int, cells: int) -> list[Exact]:
        """Term by term, the sums in each cell, after each owner's are scaled to a norm of at most the cap."""
        vector: list[Exact] = [0] * (terms * cells)
        for rung, found in self.sums.items():
            weight = ladder.weight(ladder.bound(rung, whole), cap)
            for cell, values in found:
                for term, value in enumerate(values):
                    vector[term * cells + cell] += value if weight == 1 else weight * value
        return vector


async def totals(fetch: Fetch, rows: Rows, cells: Cells, terms: Sequence[Term]) -> list[list[Exact]]:
    """For each term, its sum in each cell."""
    columns = sql.named(call for term in terms for _, call in term.parts)
    relation, keys = cells.split(rows.relation)
    relation, label = cells.label(Aggregate(relation, keys, sql.outputs(columns)))
    vectors: list[list[Exact]] = [[0] * len(cells) for _ in terms]
    for row in await fetch(Select(relation, (*columns.values(), *label)), cells.given):
        cell, found = cells.index(row[len(columns) :]), dict(zip(columns.values(), row, strict=False))
        for vector, term in zip(vectors, terms, strict=True):
            for factor, call in term.parts:
                value = _exact(found[columns[call]])
                vector[cell] += value if factor == 1 else factor * value
    return vectors


async def ladders(fetch: Fetch, rows: Rows, cells: Cells, families: Sequence[Sequence[Term]]) -> list[Ladder]:
    """In one scan, a ladder for each family of terms. An owner's norm is Σ|sum| over terms and cells."""
    relation, label, first, layers = _ranked(rows, cells, families)
    relation, layer, slots = sql.stack(relation, layers)
    relation, (family, rung, *values) = as_columns(relation, [layer, *slots])
    found = [Ladder() for _ in families]
    if rows.shared is not None:
        owners = Column("owners", INT8)
        census = Aggregate(relation, (family, rung), ((owners, sql.count_of(first)),))
        for number, step, count in await fetch(Select(census, (family, rung, owners)), cells.given):
            if step is not None:
                found[number].population[int(step)] += count
        # A shared row counts once, at the largest weight among its holders. So without one holder it loses
        # at most that holder's weight, and the holder's norm counts it in full.
        least = [(Column("least", c.type), sql.extreme_of("min", c)) for c in (rung, *values)]
        relation = Aggregate(relation, unique([family, rows.shared], label), tuple(least))
        (rung, *values), first = (column for column, _ in least), predicate("is null", family)

    calls = [(Column("sum", call.type), call) for call in (sql.count_of(first), *map(sql.sum_of, values))]
    relation = Aggregate(relation, (family, rung, *label), tuple(calls))
    select = Select(relation, (family, rung, *(column for column, _ in calls), *label))
    for number, step, count, *rest in await fetch(select, cells.given):
        if step is not None:  # else the norm is 0
            sums = [_exact(value) for value in rest[: len(families[number])]]
            found[number].population[int(step)] += count
            found[number].sums[int(step)].append((cells.index(rest[len(values) :]), sums))
    return found


def _ranked(
    rows: Rows, cells: Cells, families: Sequence[Sequence[Term]]
) -> tuple[Relation, tuple[Column, ...], Expr, list[list[Expr]]]:
    """A row for each owner and cell: its label, whether it comes first, and each family's rung and sums."""
    assert rows.owned is not None
    owner, columns = rows.owned.owner, sql.named(c for f in families for term in f for _, c in term.parts)
    relation, keys = cells.split(rows.owned.relation)
    shared = [] if rows.shared is None else [rows.shared]
    relation, label = cells.label(Aggregate(relation, unique(owner, keys, shared), sql.outputs(columns)))

    def part(factor: Fraction, call: AggregateCall) -> Expr:
        empty = call.name == "sum" and call.filter is not None
        return sql.times(
            factor, sql.apply("coalesce", columns[call], constant(0, call.type)) if empty else columns[call]
        )

    values = [[sql.add(part(*one) for one in term.parts) for term in family] for family in families]
    norms: Sequence[Expr] = [
        sql.add(
            value if term.low >= 0 else sql.apply("abs", value) for term, value in zip(*both, strict=True)
        )
        for both in zip(families, values, strict=True)
    ]
    first: Expr = TRUE
    if shared or not (isinstance(cells, Groups) and rows.one_group_each):
        calls = [AggregateCall("row_number", (), INT8), *map(sql.sum_of, norms)]
        windows = tuple((Column(call.name, call.type), WindowCall(call, owner)) for call in calls)
        relation, (position, *norms) = Window(relation, windows), (column for column, _ in windows)
        first = predicate("=", position, constant(1, INT8))
    return relation, label, first, [[_rung(norm), *sums] for norm, sums in zip(norms, values, strict=True)]


def _rung(norm: Expr) -> Expr:
    return when(
        predicate(">", norm, constant(0, norm.type)), sql.log_bin(norm, ladder.RUNGS_PER_NAT, ladder.NUDGE)
    )


def _exact(value: int | Decimal | None) -> Exact:
    return Fraction(value) if isinstance(value, Decimal) else value or 0
