"""Exact sums, tallied in the database. Nothing here is released: `sums` adds the noise."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Any, TypeVar, cast

from dp4sql_proxy.algebra.build import TRUE, all_of, as_columns, constant, predicate, when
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
Tallied = int | Decimal | None  # as the database gives a count or a sum
CellTotals = tuple[int, Sequence[Tallied]]  # a cell, and the total there of each call

# Past this many groups or aggregates, testing each row against every group is slower than sorting.
_MOST_TESTS, _MOST_COLUMNS = 12, 48
_MOST_REMEMBERED_GROUPS = 500
# A row for each group and rung can take 7 kB a group. Past this many, a second scan is the lesser cost.
_MOST_GROUPS_BY_RUNG = 20_000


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

    def of(
        self, totals: Mapping[AggregateCall, Sequence[Tallied]], size: int, divisor: int = 1
    ) -> list[Exact]:
        """Its sum in each cell, from its calls' totals."""
        vector: list[Exact] = [0] * size
        for factor, call in self.parts:
            scale: Exact = 1 if factor == divisor else factor / divisor
            vector = [
                so_far + scale * _exact(total) for so_far, total in zip(vector, totals[call], strict=True)
            ]
        return vector

    def inferred(self, rows: Rows, cells: frozenset[Column]) -> Bounds:
        read = reads(*(operand for _, call in self.parts for operand in call_operands(call)))
        bounds = rows.inferred(cells, read, self.low, self.high)
        return {name: bound if self.bounded or bound == 0 else None for name, bound in bounds.items()}


@dataclass(frozen=True, slots=True)
class Ladder:
    """The sums in some terms, kept apart by the rung of each owner's norm, so that a cap can follow."""

    terms: Sequence[Term]
    cells: Cells
    slots: int
    by_rung: Mapping[int, Sequence[Sequence[Any]]]  # rows of `_LadderScan.select`, which may be very many

    def capped(self, cap: Fraction | None, whole: bool) -> list[Exact]:
        """Term by term, the sums in each cell, after each owner's are scaled to a norm of at most the cap."""
        weights = {rung: ladder.weight(ladder.bound(rung, whole), cap) for rung in self.by_rung}
        denominator = math.lcm(*(weight.denominator for weight in weights.values()))
        weighted = (
            (
                int(weights[rung] * denominator),
                [(self.cells.index(row[3 + self.slots :]), row[3:]) for row in rows],
            )
            for rung, rows in self.by_rung.items()
        )
        size = len(self.cells)
        vectors = _added_up(_calls(self.terms), size, weighted)
        return [value for term in self.terms for value in term.of(vectors, size, denominator)]


@dataclass(frozen=True, slots=True)
class _LadderScan:
    """The statements behind `Ladders`, with the cells and terms as they tally them."""

    cells: Cells
    families: Sequence[Sequence[Term]]
    census: Select  # family, rung and owners
    select: Select  # family, rung, owners, the sums, and the cell's label
    slots: int  # how many sums a row has


async def totals(fetch: Fetch, rows: Rows, cells: Cells, terms: Sequence[Term]) -> list[list[Exact]]:
    """For each term, its sum in each cell."""
    select, calls = _built(_totals, rows, cells, tuple(terms))
    found = [(cells.index(row[len(calls) :]), row) for row in await fetch(select, cells.given)]
    vectors = _added_up(calls, len(cells), [(1, found)])
    return [term.of(vectors, len(cells)) for term in terms]


class Ladders:
    """A ladder for each family of terms. An owner's norm is Σ|sum| over terms and cells."""

    def __init__(self, fetch: Fetch, rows: Rows, cells: Cells, families: Sequence[Sequence[Term]]) -> None:
        self._fetch, self._rows, self._cells = fetch, rows, cells
        self._families = tuple(map(tuple, families))
        self._tallied: tuple[_LadderScan, Sequence[Sequence[Any]]] | None = None

    async def populations(self) -> list[Counter[int]]:
        """For each family, the owners on each rung. With few groups, the same scan gives the sums."""
        scan, counted = _built(_ladders, self._rows, self._cells, self._families), None
        if not (isinstance(scan.cells, Groups) and scan.cells.size > _MOST_GROUPS_BY_RUNG):
            counted = await self._fetch(scan.select, scan.cells.given)
            self._tallied = scan, counted
        if counted is None or self._rows.shared is not None:
            counted = await self._fetch(scan.census, scan.cells.given)
        found = [Counter[int]() for _ in scan.families]
        for number, rung, owners, *_ in counted:
            if rung is not None:  # else the norm is 0
                found[number][int(rung)] += owners
        return found

    async def under(self, caps: Sequence[Fraction | None]) -> list[Ladder]:
        """Each is good for its family's cap. The rungs that it leaves uncut may come as one."""
        if self._tallied:
            scan, tallied = self._tallied
        else:
            scan = _ladders(self._rows, self._cells, self._families, list(map(ladder.highest_uncut, caps)))
            tallied = await self._fetch(scan.select, scan.cells.given)
        found = [defaultdict[int, list[Sequence[Any]]](list) for _ in scan.families]
        for row in tallied:
            if row[1] is not None:
                found[row[0]][int(row[1])].append(row)
        return [
            Ladder(terms, scan.cells, scan.slots, rows)
            for terms, rows in zip(scan.families, found, strict=True)
        ]


def _added_up(
    calls: Sequence[AggregateCall], size: int, weighted: Iterable[tuple[int, Sequence[CellTotals]]]
) -> dict[AggregateCall, list[Any]]:
    """For each call, the weighted sum of its totals in each cell. No digit is rounded away."""
    vectors: dict[AggregateCall, list[Any]] = {call: [0] * size for call in calls}
    with localcontext(sql.EXACTLY):
        for weight, found in weighted:
            for i, vector in enumerate(vectors.values()):
                for cell, values in found:
                    vector[cell] += weight * (values[i] or 0)
    return vectors


def _built(build: Callable[[Rows, Cells, A], T], rows: Rows, cells: Cells, terms: A) -> T:
    """The very same statement for a query that comes again, so that it is not guarded and printed anew."""
    small = isinstance(cells, Groups) and cells.size <= _MOST_REMEMBERED_GROUPS
    return cast(T, _remembered(build, rows, cells, terms)) if small else build(rows, cells, terms)


@memoised(256)
def _remembered(build: Callable[..., object], *args: object) -> object:
    return build(*args)


def _totals(rows: Rows, cells: Cells, terms: Sequence[Term]) -> tuple[Select, list[AggregateCall]]:
    """The statement, and the calls whose totals stand in its rows. The cell's label follows them."""
    columns = sql.named(_calls(terms))
    relation, keys = cells.split(rows.relation)
    relation, label = cells.label(Aggregate(relation, keys, sql.outputs(columns)))
    return Select(relation, (*columns.values(), *label)), list(columns)


def _ladders(
    rows: Rows, cells: Cells, families: Sequence[Sequence[Term]], floors: Sequence[int] = ()
) -> _LadderScan:
    """A rung below its family's floor is raised to it, which can never raise an owner's weight."""
    if isinstance(cells, Groups) and _suits_columns(rows, cells, families):
        # With a term of its own for each group, an owner is one row, and its norm needs no sort.
        tests, cells = cells.conditions(), Groups()
        families = [[term.where(test) for term in family for test in tests] for family in families]
    relation, label, first, layers = _ranked(rows, cells, families)
    relation, layer, slots = sql.stack(relation, layers)
    relation, (family, rung, *values) = as_columns(relation, [layer, *slots])
    owners = Column("owners", INT8)
    census = Select(
        Aggregate(relation, (family, rung), ((owners, sql.count_of(first)),)), (family, rung, owners)
    )
    if floors:
        floor = sql.picked(family, {i: constant(each, rung.type) for i, each in enumerate(floors)}, rung.type)
        relation, (rung,) = as_columns(relation, [when(predicate("<", rung, floor), floor, rung)])
    if rows.shared is not None:
        # A shared row counts once, at the largest weight among its holders. So without one holder it loses
        # at most that holder's weight, and the holder's norm counts it in full.
        least = [(Column("least", c.type), sql.extreme_of("min", c)) for c in (rung, *values)]
        relation = Aggregate(relation, unique([family, rows.shared], label), tuple(least))
        rung, *values = (column for column, _ in least)
        first = predicate("is null", family)  # never, since the census has counted the owners
    calls = [(Column("sum", call.type), call) for call in (sql.count_of(first), *map(sql.sum_of, values))]
    relation = Aggregate(relation, (family, rung, *label), tuple(calls))
    select = Select(relation, (family, rung, *(column for column, _ in calls), *label))
    return _LadderScan(cells, families, census, select, len(values))


def _suits_columns(rows: Rows, cells: Groups, families: Sequence[Sequence[Term]]) -> bool:
    spread = bool(cells.keys) and not rows.one_group_each and rows.shared is None and not cells.outside
    calls = _calls(term for family in families for term in family)
    few = cells.are_few and cells.size <= _MOST_TESTS and cells.size * len(calls) <= _MOST_COLUMNS
    return spread and few


def _ranked(
    rows: Rows, cells: Cells, families: Sequence[Sequence[Term]]
) -> tuple[Relation, tuple[Column, ...], Expr, list[list[Expr]]]:
    """A row for each owner and cell: its label, whether it comes first, and each family's rung and sums."""
    assert rows.owned is not None
    owner, columns = rows.owned.owner, sql.named(_calls(term for f in families for term in f))
    relation, keys = cells.split(rows.owned.relation)
    shared = [] if rows.shared is None else [rows.shared]
    relation, label = cells.label(Aggregate(relation, unique(owner, keys, shared), sql.outputs(columns)))

    def total(call: AggregateCall) -> Expr:
        empty = call.name == "sum" and call.filter is not None
        return sql.apply("coalesce", columns[call], constant(0, call.type)) if empty else columns[call]

    def size(term: Term, unit: Fraction) -> Expr:
        value = sql.add(sql.times(factor / unit, total(call)) for factor, call in term.parts)
        return value if term.low >= 0 else sql.apply("abs", value)

    units = [_common_factor(family) for family in families]
    norms: Sequence[Expr] = [
        sql.add(size(term, unit) for term in family) for family, unit in zip(families, units, strict=True)
    ]
    first: Expr = TRUE
    if shared or not (isinstance(cells, Groups) and (not cells.keys or rows.one_group_each)):
        calls = [AggregateCall("row_number", (), INT8), *map(sql.sum_of, norms)]
        windows = tuple((Column(call.name, call.type), WindowCall(call, owner)) for call in calls)
        relation, (position, *norms) = Window(relation, windows), (column for column, _ in windows)
        first = predicate("=", position, constant(1, INT8))
    layers = [
        [_rung(norm, unit), *(columns[call] for call in _calls(family))]
        for family, norm, unit in zip(families, norms, units, strict=True)
    ]
    return relation, label, first, layers


def _common_factor(terms: Sequence[Term]) -> Fraction:
    """A positive number to take out of a norm, so that what is left may stay an integer."""
    factors = {abs(factor) for term in terms for factor, _ in term.parts}
    return factors.pop() if len(factors) == 1 else Fraction(1)


def _rung(norm: Expr, unit: Fraction) -> Expr:
    """Of a norm in those units. NULL if it is 0."""
    shift = ladder.NUDGE - math.log(unit) * ladder.RUNGS_PER_NAT
    return sql.log_bin(sql.apply("nullif", norm, constant(0, norm.type)), ladder.RUNGS_PER_NAT, shift)


def _calls(terms: Iterable[Term]) -> list[AggregateCall]:
    return list(dict.fromkeys(call for term in terms for _, call in term.parts))


def _exact(value: Tallied) -> Exact:
    return Fraction(value) if isinstance(value, Decimal) else value or 0
