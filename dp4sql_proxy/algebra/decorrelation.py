"""Joins whose right side reads the left side's columns, rewritten as ordinary joins.

Correlated conditions are lifted out of the right side, into the join. An aggregate, window or LIMIT on the
way is applied for each value of the columns that those conditions equate.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from dp4sql_proxy.algebra.build import (
    FALSE,
    TRUE,
    all_equal,
    all_of,
    as_columns,
    conjuncts,
    constant,
    not_,
    numbered,
    predicate,
    when,
    where,
)
from dp4sql_proxy.algebra.copying import fresh
from dp4sql_proxy.algebra.equalities import NULL_SAFE, between
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Call,
    Column,
    Expr,
    Extend,
    Filter,
    Join,
    JoinKind,
    Limit,
    Relation,
    SortKey,
    Values,
    Window,
)
from dp4sql_proxy.algebra.walk import (
    columns_of,
    expressions,
    in_order,
    map_expressions,
    nodes,
    reads,
    substitute,
)
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.policy.types import BOOL, INT8


def is_correlated(inner: Relation, outer: Relation) -> bool:
    visible = frozenset(columns_of(outer))
    return any(not reads(*expressions(node)).isdisjoint(visible) for node in nodes(inner))


def dependent_join(
    kind: JoinKind, outer: Relation, inner: Relation, condition: Expr, wanted: Iterable[Column] = ()
) -> Relation:
    """Joins each outer row with what `inner` gives for it. Of inner's columns, `wanted` stay visible."""
    if not is_correlated(inner, outer):
        return Join(kind, outer, inner, condition)
    inner, renamed = fresh(inner)
    core, values, tests = _peel(inner)
    condition = all_of([*tests, substitute(substitute(condition, renamed), values)])
    outputs = [(column, substitute(renamed[column], values)) for column in dict.fromkeys(wanted)]
    lifter = _Lifter(outer, frozenset(columns_of(outer)))

    if (one_row := lifter.beside_outer(core)) is not None:
        joined, counts = one_row
        condition = substitute(condition, counts)
        outputs = [(column, substitute(value, counts)) for column, value in outputs]
        if kind == "left" and condition != TRUE:
            outputs = [(column, when(condition, value)) for column, value in outputs]
        elif kind != "left":
            joined = where(
                joined, [not_(predicate("coalesce", condition, FALSE)) if kind == "anti" else condition]
            )
    else:
        core, lifted = lifter.lift(core)
        own = frozenset(columns_of(core))
        if kind == "left" and any(value not in own for _, value in outputs):
            matched = Column("matched", BOOL)
            core = Extend(core, ((matched, TRUE),))
            outputs = [(column, value if value in own else when(matched, value)) for column, value in outputs]
        joined = Join(kind, outer, core, all_of([*lifted, condition]))
    return Extend(joined, tuple(outputs)) if outputs else joined


def first_rows(
    relation: Relation,
    partition: Iterable[Expr],
    order: tuple[SortKey, ...],
    count: int | None,
    offset: int = 0,
) -> Relation:
    """LIMIT and OFFSET within each partition."""
    relation, position = numbered(relation, partition, order)
    bounds = (
        [("=", offset + 1)]
        if count == 1
        else [(">", offset), ("<=", None if count is None else offset + count)]
    )
    tests = (predicate(name, position, constant(bound, INT8)) for name, bound in bounds if bound is not None)
    return where(relation, tests)


def _peel(relation: Relation) -> tuple[Relation, dict[Column, Expr], list[Expr]]:
    """What lies under the topmost computed columns and filters, and those in terms of it."""
    match relation:
        case Extend(source, outputs):
            core, values, tests = _peel(source)
            return core, values | {column: substitute(expr, values) for column, expr in outputs}, tests
        case Filter(source, condition):
            core, values, tests = _peel(source)
            return core, values, [*tests, substitute(condition, values)]
        case Limit(source, _, count, 0) if count != 0:
            peeled = _peel(source)
            if isinstance(peeled[0], Aggregate) and not peeled[0].keys:
                return peeled
    return relation, {}, []


@dataclass(frozen=True, slots=True)
class _Lifter:
    outer: Relation
    visible: frozenset[Column]

    def beside_outer(self, core: Relation) -> tuple[Relation, Mapping[Column, Expr]] | None:
        """If the core gives exactly one row: the outer rows beside it, and how to read its columns."""
        match core:
            case Values(columns, (row,)):
                return self.outer, dict(zip(columns, row, strict=True))
            case Aggregate(_, (), calls) if is_correlated(core, self.outer):
                grouped, lifted = self._for_each_outer_row(core)
                # With no rows to aggregate there is no group, and all but a count are NULL.
                zero = constant(0, INT8)
                counts = {c: Call("coalesce", (c, zero), INT8) for c, call in calls if call.name == "count"}
                return Join("left", self.outer, grouped, all_of(lifted)), counts
        return None

    def lift(self, relation: Relation) -> tuple[Relation, list[Expr]]:
        """An uncorrelated relation, and the conditions that pick one outer row's part of it."""
        if not is_correlated(relation, self.outer):
            return relation, []
        match relation:
            case Filter(source, condition):
                source, lifted = self.lift(source)
                local, correlated = self._split(condition)
                return where(source, local), lifted + correlated
            case Join("inner", left, right, condition):
                (left, from_left), (right, from_right) = self.lift(left), self.lift(right)
                local, correlated = self._split(condition)
                return Join("inner", left, right, all_of(local)), from_left + from_right + correlated
            case Join("left" | "semi" | "anti" as kind, left, right, condition):
                right, from_right = self.lift(right)
                condition = all_of([condition, *from_right])
                left, lifted, local_for = self._bind(*self.lift(left), reads(condition))
                return Join(kind, left, right, substitute(condition, local_for)), lifted
            case Extend(source, outputs):
                source, lifted, local_for = self._bind(*self.lift(source), reads(*expressions(relation)))
                return Extend(source, tuple((c, substitute(expr, local_for)) for c, expr in outputs)), lifted
            case Aggregate(_, (_, *_)) | Window() | Limit():
                return self._for_each_outer_row(relation)
        raise Unsupported(
            "a correlated reference inside a set operation, FULL JOIN, VALUES, generate_series or a nested "
            "ungrouped aggregate is not supported",
            "Move the correlated condition to the outermost WHERE of the subquery.",
        )

    def _for_each_outer_row(self, relation: Aggregate | Window | Limit) -> tuple[Relation, list[Expr]]:
        source, lifted = self.lift(relation.input)
        needs = reads(*expressions(relation))
        if not all(reads(part) <= self.visible or any(between(part, self.visible)) for part in lifted):
            needs |= reads(*lifted)
        source, lifted, local_for = self._bind(source, lifted, needs)
        # Now each condition reads only the outer row, or equates a value of it with one of the source.
        sides = [
            arg
            for part in lifted
            if isinstance(part, Call) and not reads(part) <= self.visible
            for arg in part.args
        ]
        inner_sides = [side for side in sides if not reads(side) <= self.visible]
        source, keys = as_columns(source, inner_sides)
        lifted = [substitute(part, dict(zip(inner_sides, keys, strict=True))) for part in lifted]
        keys = tuple(dict.fromkeys(keys))
        match map_expressions(relation, lambda expr: substitute(expr, local_for)):
            case Aggregate(_, own_keys, calls):
                grouped = Aggregate(source, tuple(dict.fromkeys((*keys, *own_keys))), calls)
                return grouped, lifted
            case Window(_, windows):
                calls_each = ((c, replace(call, partition=(*keys, *call.partition))) for c, call in windows)
                return Window(source, tuple(calls_each)), lifted
            case Limit(_, order, count, offset):
                return first_rows(source, keys, order, count, offset), lifted
        raise AssertionError(relation)

    def _bind(
        self, source: Relation, lifted: list[Expr], needs: frozenset[Column]
    ) -> tuple[Relation, list[Expr], Mapping[Column, Column]]:
        """Makes outer columns local, by joining the source with each distinct value that they take."""
        if needs.isdisjoint(self.visible):
            return source, lifted, {}
        columns = in_order((needs | reads(*lifted)) & self.visible)
        copy, renamed = fresh(self.outer)
        local_for = {column: renamed[column] for column in columns}
        domain = Aggregate(copy, tuple(local_for.values()))
        bound = Join("inner", domain, source, substitute(all_of(lifted), local_for))
        return bound, conjuncts(all_equal(columns, domain.keys, NULL_SAFE)), local_for

    def _split(self, condition: Expr) -> tuple[list[Expr], list[Expr]]:
        parts = conjuncts(condition)
        local = [part for part in parts if reads(part).isdisjoint(self.visible)]
        return local, [part for part in parts if part not in local]
