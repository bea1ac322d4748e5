"""Exact sums, tallied in the database. Nothing here is released: `sums` adds the noise."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import TypeVar, cast

from dp4sql_proxy.algebra.build import TRUE, all_of, as_columns, constant, predicate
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
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.algebra.walk import call_operands, reads
from dp4sql_proxy.mechanisms import ladder
from dp4sql_proxy.mechanisms.noise import Exact
from dp4sql_proxy.planner.estimation import arithmetic as sql
from dp4sql_proxy.planner.estimation.cells import Cells, Fetch, Groups
from dp4sql_proxy.planner.estimation.rows import Bounds, Rows, unique
from dp4sql_proxy.policy.types import INT8

A = TypeVar("A")
T = TypeVar("T")

# Past this many aggregates, testing each row against every group is slower than sorting.
_MOST_COLUMNS = 12
_LONGEST_KEY = 200  # each becomes a constant in the statement
_MOST_REMEMBERED_GROUPS = 500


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

    def where(self, condition: Expr) -> "Term":
        """The same in the rows where the condition holds, and 0 in the others."""
        parts = (
            (f, replace(call, filter=all_of([condition, call.filter or TRUE]))) for f, call in self.parts
        )
        return replace(
            self, parts=tuple(parts), low=min(self.low, Fraction(0)), high=max(self.high, Fraction(0))
        )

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
    select, places = _built(_totals, rows, cells, tuple(terms))
    vectors: list[list[Exact]] = [[0] * len(cells) for _ in terms]
    for row in await fetch(select, cells.given):
        cell = cells.index(row[len(places) :])
        for vector, term in zip(vectors, terms, strict=True):
            for factor, call in term.parts:
                value = _exact(row[places[call]])
                vector[cell] += value if factor == 1 else factor * value
    return vectors


async def ladders(fetch: Fetch, rows: Rows, cells: Cells, families: Sequence[Sequence[Term]]) -> list[Ladder]:
    """In one scan, a ladder for each family of terms. An owner's norm is Σ|sum| over terms and cells."""
    calls = {call for family in families for term in family for _, call in term.parts}
    if isinstance(cells, Groups) and _suits_columns(rows, cells, len(calls)):
        return await _in_columns(fetch, rows, cells, families)
    census, select, slots = _built(_ladders, rows, cells, tuple(map(tuple, families)))
    found = [Ladder() for _ in families]
    for number, step, count in await fetch(census, cells.given) if census else ():
        if step is not None:
            found[number].population[int(step)] += count
    for number, step, count, *rest in await fetch(select, cells.given):
        if step is not None:  # else the norm is 0
            sums = [_exact(value) for value in rest[: len(families[number])]]
            found[number].population[int(step)] += count
            found[number].sums[int(step)].append((cells.index(rest[slots:]), sums))
    return found


def _suits_columns(rows: Rows, cells: Groups, calls: int) -> bool:
    spread = bool(cells.keys) and not rows.one_group_each and rows.shared is None and not cells.outside
    if not spread or cells.size * calls > _MOST_COLUMNS:
        return False
    return all(len(text or "") <= _LONGEST_KEY for keys in cells.values for text in keys)


async def _in_columns(
    fetch: Fetch, rows: Rows, cells: Groups, families: Sequence[Sequence[Term]]
) -> list[Ladder]:
    """With a term of its own for each group, an owner is one row, and its norm needs no sort."""
    tests = cells.conditions()
    wide = [[term.where(test) for test in tests for term in family] for family in families]
    found = await ladders(fetch, rows, Groups(), wide)
    for family, one in zip(families, found, strict=True):
        for entries in one.sums.values():
            ((_, sums),), n = entries, len(family)
            entries[:] = [(cell, sums[cell * n : (cell + 1) * n]) for cell in range(cells.size)]
    return found


def _built(build: Callable[[Rows, Cells, A], T], rows: Rows, cells: Cells, terms: A) -> T:
    """The very same statement for a query that comes again, so that it is not guarded and printed anew."""
    small = isinstance(cells, Groups) and cells.size <= _MOST_REMEMBERED_GROUPS
    return cast(T, _remembered(build, rows, cells, terms)) if small else build(rows, cells, terms)


@memoised(256)
def _remembered(build: Callable[..., object], *args: object) -> object:
    return build(*args)


def _totals(rows: Rows, cells: Cells, terms: Sequence[Term]) -> tuple[Select, dict[AggregateCall, int]]:
    """The statement, and where each call stands in its rows. The cell's label follows them."""
    columns = sql.named(call for term in terms for _, call in term.parts)
    relation, keys = cells.split(rows.relation)
    relation, label = cells.label(Aggregate(relation, keys, sql.outputs(columns)))
    return Select(relation, (*columns.values(), *label)), {call: i for i, call in enumerate(columns)}


def _ladders(
    rows: Rows, cells: Cells, families: Sequence[Sequence[Term]]
) -> tuple[Select | None, Select, int]:
    """A census of owners if they must be counted apart; the sums by rung; and how many sums a row has."""
    relation, label, first, layers = _ranked(rows, cells, families)
    relation, layer, slots = sql.stack(relation, layers)
    relation, (family, rung, *values) = as_columns(relation, [layer, *slots])
    census = None
    if rows.shared is not None:
        owners = Column("owners", INT8)
        counted = Aggregate(relation, (family, rung), ((owners, sql.count_of(first)),))
        census = Select(counted, (family, rung, owners))
        # A shared row counts once, at the largest weight among its holders. So without one holder it loses
        # at most that holder's weight, and the holder's norm counts it in full.
        least = [(Column("least", c.type), sql.extreme_of("min", c)) for c in (rung, *values)]
        relation = Aggregate(relation, unique([family, rows.shared], label), tuple(least))
        (rung, *values), first = (column for column, _ in least), predicate("is null", family)
    calls = [(Column("sum", call.type), call) for call in (sql.count_of(first), *map(sql.sum_of, values))]
    relation = Aggregate(relation, (family, rung, *label), tuple(calls))
    return census, Select(relation, (family, rung, *(column for column, _ in calls), *label)), len(values)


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
    if shared or not (isinstance(cells, Groups) and (not cells.keys or rows.one_group_each)):
        calls = [AggregateCall("row_number", (), INT8), *map(sql.sum_of, norms)]
        windows = tuple((Column(call.name, call.type), WindowCall(call, owner)) for call in calls)
        relation, (position, *norms) = Window(relation, windows), (column for column, _ in windows)
        first = predicate("=", position, constant(1, INT8))
    return relation, label, first, [[_rung(norm), *sums] for norm, sums in zip(norms, values, strict=True)]


def _rung(norm: Expr) -> Expr:
    """NULL if the norm is 0."""
    return sql.log_bin(sql.apply("nullif", norm, constant(0, norm.type)), ladder.RUNGS_PER_NAT, ladder.NUDGE)


def _exact(value: int | Decimal | None) -> Exact:
    return Fraction(value) if isinstance(value, Decimal) else value or 0
