"""Guards every expression of a relation, and carries what is known of each column up the tree."""

from dataclasses import replace
from typing import TypeVar

from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Expr,
    Extend,
    Given,
    Limit,
    Relation,
    Scan,
    Series,
    Union,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.literals import read_interval
from dp4sql_proxy.algebra.signatures import plain
from dp4sql_proxy.algebra.walk import defined, map_expressions, map_inputs
from dp4sql_proxy.planner.guards.aggregates import guard_call, guard_window, in_exact_parts
from dp4sql_proxy.planner.guards.casts import guard_cast
from dp4sql_proxy.planner.guards.comparisons import require_sortable
from dp4sql_proxy.planner.guards.expressions import guarded
from dp4sql_proxy.planner.guards.numbers import moderate
from dp4sql_proxy.planner.guards.times import LONGEST_STEP, finite, justified_size, span
from dp4sql_proxy.planner.guards.values import (
    Value,
    any_value,
    excluding,
    hull,
    reject_constant,
    required_constant,
)

C = TypeVar("C", AggregateCall, WindowCall)

_MOST_ROWS = 2**63
_MOST_COUNTED = 2**56  # two years' work, at a billion rows a second


def guard_relation(relation: Relation) -> Relation:
    """The relation, with the same columns, unable to raise. Raises Unsupported outside the allow-list."""
    return _Guarding().visit(relation)


class _Guarding:
    def __init__(self) -> None:
        self.known: dict[Column, Value] = {}

    def visit(self, relation: Relation) -> Relation:
        relation = map_inputs(relation, self.visit)
        for column in defined(relation):
            # Only the database enforces a type's modifiers. PostgreSQL copies a computed column's
            # expression to wherever the column is named, unless an aggregate or window stands between.
            is_stored = isinstance(relation, Scan | Given | Series | Aggregate | Window)
            type = column.type if isinstance(relation, Scan) else plain(column.type)
            self.known[column] = replace(any_value(column, type), stored=is_stored)
        match relation:
            case Extend(source, outputs):
                return self.extend(source, outputs)
            case Aggregate(_, keys, calls):
                for key in keys:
                    require_sortable("GROUP BY or DISTINCT", key)
                    if key.type.name == "interval":  # its canonical form counts 30 days as a month
                        self.known[key] = replace(x := guarded(key, self.known), high=justified_size(x.high))
                aggregates, finish = self.calls(calls)
                return self.extend(replace(relation, calls=aggregates), finish)
            case Window(_, windows):
                parts, finish = self.calls(windows)
                return self.extend(replace(relation, calls=parts), finish)
            case Series():
                return self.series(relation)
            case Union(columns, branches):
                for index, column in enumerate(columns):
                    sources = [guarded(own[index], self.known) for _, own in branches]
                    self.known[column] = replace(hull(column, sources), stored=all(x.stored for x in sources))
            case Limit(_, order):
                for sort_key in order:
                    require_sortable("ORDER BY", sort_key.expr)
        return map_expressions(relation, lambda expr: guarded(expr, self.known).expr)

    def extend(self, source: Relation, outputs: tuple[tuple[Column, Expr], ...]) -> Relation:
        results = []
        for column, expr in outputs:
            value = guarded(expr, self.known)
            if plain(value.type) != plain(column.type):
                value = guard_cast(value, plain(column.type))
            is_alias = isinstance(value.expr, Column)
            self.known[column] = replace(value, expr=column, stored=is_alias and value.stored)
            results.append((column, value.expr))
        return Extend(source, tuple(results)) if results else source

    def calls(
        self, calls: tuple[tuple[Column, C], ...]
    ) -> tuple[tuple[tuple[Column, C], ...], tuple[tuple[Column, Expr], ...]]:
        """The calls to run, and the columns to compute from them afterwards."""
        parts: list[tuple[Column, C]] = []
        finish = []
        for column, original in calls:
            function = _function(original)
            functions, result = in_exact_parts(function) or ({column: function}, None)
            for into, part in functions.items():
                if isinstance(original, WindowCall):
                    parts.append((into, guard_window(replace(original, function=part), self.known)))
                else:
                    parts.append((into, guard_call(part, self.known)))
                self.known[into] = replace(self.result(into, part), stored=True)
            if result is not None:
                finish.append((column, result))
        return tuple(parts), tuple(finish)

    def result(self, column: Column, function: AggregateCall) -> Value:
        match function.name, function.args:
            case "count" | "row_number" | "rank" | "dense_rank", _:
                return replace(any_value(column), low=0, high=_MOST_COUNTED)
            case "min" | "max" | "first_value" | "last_value", [x]:
                return hull(column, [guarded(x, self.known)])
            case "sum", [x] if column.type.name == "numeric":
                value = guarded(x, self.known)
                return replace(value, expr=column, low=-value.size * _MOST_ROWS, high=value.size * _MOST_ROWS)
        return any_value(column, plain(column.type))

    def series(self, series: Series) -> Series:
        start, stop, step = (guarded(expr, self.known) for expr in (series.start, series.stop, series.step))
        if step.kind == "interval":
            parts = read_interval(required_constant(span(step, LONGEST_STEP), "the step of generate_series"))
            if parts is None or not any(parts) or min(parts.fields) < 0 < max(parts.fields):
                reject_constant(step, "cannot be the step of generate_series")
            start, stop = finite(start), finite(stop)
        else:
            if step.kind == "numeric":
                start, stop, step = (moderate(x, finite=True) for x in (start, stop, step))
            step = excluding(step, 0)
        return Series(series.column, start.expr, stop.expr, step.expr)


def _function(call: AggregateCall | WindowCall) -> AggregateCall:
    return call.function if isinstance(call, WindowCall) else call
