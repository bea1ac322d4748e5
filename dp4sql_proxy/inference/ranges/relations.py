"""What is known of every row of a relation: one rule for each operator."""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache

from dp4sql_proxy.algebra.equalities import uncast
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Expr,
    Extend,
    Filter,
    Given,
    Join,
    Limit,
    Relation,
    Scan,
    Series,
    Union,
    Values,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.algebra.signatures import ORDERED_SET
from dp4sql_proxy.algebra.walk import columns_of, nodes
from dp4sql_proxy.inference.actions import UNBOUNDED, Count
from dp4sql_proxy.inference.facts import facts
from dp4sql_proxy.inference.ranges.bounds import ANYTHING, NULL, Bounds, between, exactly, hull
from dp4sql_proxy.inference.ranges.literals import of_column, stored
from dp4sql_proxy.inference.ranges.scope import Comparison, Scope
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import ForeignKey, TableName


@memoised(1024)
def scope_of(relation: Relation, policy: Policy) -> Scope:
    match relation:
        case Scan(table, columns):
            return Scope({column: _declared(table, column.name, policy) for column in columns})
        case Values(columns, rows):
            return Scope({c: hull(Scope().bounds(row[i]) for row in rows) for i, c in enumerate(columns)})
        case Series(column, start, stop, step):
            first, last, stride = map(Scope().bounds, (start, stop, step))
            ends = hull([first, last])
            grid = hull([first, stride]).step if column.type.is_number else None
            return Scope({column: between(ends.low, ends.high, grid)})
        case Given():
            return Scope()
        case Filter(source, condition):
            return scope_of(source, policy).given(condition)
        case Extend(source, outputs):
            scope = scope_of(source, policy)
            return scope.defining((column, scope.bounds(expr)) for column, expr in outputs)
        case Join():
            return _join(relation, policy)
        case Union(columns, branches):
            sides = [(scope_of(branch, policy), own) for branch, own in branches]
            sides = [(scope, own) for scope, own in sides if scope.is_possible]
            return Scope(
                {c: hull(scope.bounds(own[i]) for scope, own in sides) for i, c in enumerate(columns)}
            )
        case Aggregate():
            return _grouped(relation, policy)
        case Window(source, calls):
            values: dict[Expr, Bounds] = {column: _window(call, source, policy) for column, call in calls}
            ordered = tuple(c for column, call in calls for c in _against_own_row(column, call))
            return scope_of(source, policy).beside(Scope(values, ordered))
        case Limit(source):
            return scope_of(source, policy)


@lru_cache(maxsize=4096)
def _declared(
    table: TableName, name: str, policy: Policy, seen: frozenset[ForeignKey] = frozenset()
) -> Bounds:
    """A column's own declaration, and that of the column which its foreign key names."""
    column = policy.tables[table].columns[name]
    bounds = of_column(column).with_null(not policy.tables[table].never_null(name))
    for key in policy.tables[table].foreign_keys:
        if key.columns == (name,) and key not in seen and column.type.is_number:
            bounds &= _declared(key.parent, key.parent_columns[0], policy, seen | {key}).with_null()
    return bounds


def _join(join: Join, policy: Policy) -> Scope:
    left, right = scope_of(join.left, policy), scope_of(join.right, policy)
    if join.kind == "anti":
        return left
    if join.kind == "full":
        return Scope().defining([*_padded(join.left, left), *_padded(join.right, right)])
    matched = left.beside(right).given(join.condition)
    return left.defining(_padded(join.right, matched)) if join.kind == "left" else matched


def _padded(side: Relation, scope: Scope) -> list[tuple[Column, Bounds]]:
    """Only facts about columns survive padding: COALESCE(x, 0) > 0 on the side says nothing of it above."""
    return [(c, scope.bounds(c).with_null() if scope.is_possible else NULL) for c in columns_of(side)]


def _grouped(aggregate: Aggregate, policy: Policy) -> Scope:
    source, keys, calls = aggregate.input, aggregate.keys, aggregate.calls
    scope, known = scope_of(source, policy), facts(source, policy)

    def outputs(rows: Count) -> list[tuple[Column, Bounds]]:
        return [
            (column, _aggregate(call, scope, int(bool(keys)), min(rows, _distinct(call, source, policy))))
            for column, call in calls
        ]

    greatest = {(call.args, call.filter): column for column, call in calls if call.name == "max"}
    ordered = tuple(
        Comparison(column, "<=", greatest[call.args, call.filter])
        for column, call in calls
        if call.name == "min" and (call.args, call.filter) in greatest
    )
    # Frequencies do not bound the NULL group, but a later join may drop it.
    provided = {c: (keys, bounds) for c, bounds in outputs(known.frequency(keys, without_null=keys))}
    # With no keys there is a row even if the input has none, so nothing of the input holds for it.
    above = (scope if keys else Scope()).beside(Scope({}, ordered, provided))
    return above.defining(outputs(known.frequency(keys)))


def _distinct(call: AggregateCall, source: Relation, policy: Policy) -> Count:
    """The most values that a DISTINCT call can meet, where an enum or the curator names them all."""
    if not call.distinct or len(call.args) != 1:
        return UNBOUNDED
    operand = uncast(call.args[0])
    scan = next((n for n in nodes(source) if isinstance(n, Scan) and operand in n.columns), None)
    if scan and isinstance(operand, Column):
        values = policy.tables[scan.table].columns[operand.name].values
        if values is not None:
            return len(values)
    return UNBOUNDED if operand.type.labels is None else len(operand.type.labels)


def _aggregate(call: AggregateCall, scope: Scope, fewest: int, most: Count) -> Bounds:
    """Over a group of between `fewest` and `most` rows."""
    if call.filter is not None:
        scope, fewest = scope.given(call.filter), 0
    if not scope.is_possible:
        return exactly(0) if call.name == "count" else NULL
    operand = call.order[0].expr if call.name in ORDERED_SET else call.args[0] if call.args else None
    value = Bounds() if operand is None else scope.bounds(operand)
    fewest = 0 if value.nullable else fewest
    most = min(most, value.count) if call.distinct else most
    if call.name == "count":
        return between(fewest, most, 1)
    if value.is_empty:
        return ANYTHING if call.name.endswith("_agg") else NULL
    spread = between(0, value.high - value.low)
    match call.name:
        case "sum":
            total = value * between(1, max(most, 1), 1)
            return (total.outward(6) if call.type.is_float else total).with_null(not fewest)
        case "min" | "max" | "percentile_disc" | "mode" | "bool_and" | "bool_or" | "every":
            return value.with_null(not fewest)
        case "avg" | "percentile_cont":
            return stored(between(value.low, value.high, nullable=not fewest), call.type)
        # The variance is greatest with half the values at each end, and a sample of two doubles it.
        case "var_pop":
            return (spread * spread / exactly(4)).with_null()
        case "variance" | "var_samp":
            return (spread * spread / exactly(2)).with_null()
        case "stddev_pop":
            return (spread / exactly(2)).with_null()
        case "stddev" | "stddev_samp":
            return (spread * exactly(Fraction(7072, 10000))).with_null()  # 1/√2, rounded up
        case "corr":
            return between(-1, 1, nullable=True)
    return ANYTHING


def _window(call: WindowCall, source: Relation, policy: Policy) -> Bounds:
    scope, function = scope_of(source, policy), call.function
    partition = frozenset(expr for expr in call.partition if isinstance(expr, Column))
    rows = facts(source, policy).frequency(partition)
    match function.name, function.args:
        case "row_number" | "rank" | "dense_rank", _:
            return between(1, rows, 1)
        case "ntile", (buckets,):
            return between(1, min(rows, scope.bounds(buckets).high), 1, scope.bounds(buckets).nullable)
        case "percent_rank" | "cume_dist", _:
            return between(0, 1)
        case "lag" | "lead", (value, _, default):
            return hull(map(scope.bounds, (value, default))).with_null()
        case "first_value" | "last_value", (value,) if _holds_own_row(call):
            return scope.bounds(value)
        case "lag" | "lead" | "first_value" | "last_value" | "nth_value", (value, *_):
            return scope.bounds(value).with_null()
    return _aggregate(function, scope, int(_holds_own_row(call)), rows)


def _against_own_row(column: Column, call: WindowCall) -> Iterator[Comparison]:
    """Some windows give a value that is never above, or never below, the row's own."""
    function = call.function
    if not function.args or function.filter is not None:
        return
    value, *options = function.args
    if function.name in ("min", "max") and _holds_own_row(call):
        yield Comparison(column, "<=" if function.name == "min" else ">=", value)
    is_ordered_by_value = bool(call.order) and call.order[0].expr == value and not options
    is_at_an_end = function.name in ("first_value", "last_value") and _holds_own_row(call)
    if is_ordered_by_value and (is_at_an_end or function.name in ("lag", "lead")):
        looks_back = function.name in ("lag", "first_value")
        yield Comparison(column, "<=" if looks_back != call.order[0].descending else ">=", value)


def _holds_own_row(call: WindowCall) -> bool:
    """Whether a row always lies in its own frame, which is then never empty."""
    frame = call.frame
    return frame is None or ("FOLLOWING" not in frame.start[0] and "PRECEDING" not in frame.end[0])
