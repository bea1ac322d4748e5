"""The values of one expression, as far as a scenario's declarations and conditions tell them."""

from collections.abc import Iterator
from dataclasses import replace

from dp4sql_proxy.algebra.build import FALSE, TRUE, all_of, cast, constant, not_null
from dp4sql_proxy.algebra.equalities import uncast
from dp4sql_proxy.algebra.ir import Call, Case, Column, Constant, Expr
from dp4sql_proxy.algebra.walk import operands, reads
from dp4sql_proxy.inference.actions import Count
from dp4sql_proxy.inference.ranges.bounds import Bounds
from dp4sql_proxy.inference.ranges.scope import Scope
from dp4sql_proxy.planner.groups import clocks
from dp4sql_proxy.planner.groups.conditions import listed_values
from dp4sql_proxy.planner.groups.listing import MAX_GROUPS, Listing, of_range, of_values, product, with_null
from dp4sql_proxy.planner.groups.scenarios import Scenario
from dp4sql_proxy.planner.guards import guard
from dp4sql_proxy.planner.guards.values import BadConstant
from dp4sql_proxy.policy.types import BOOL, DATE


def named(expr: Expr, scenario: Scenario) -> Listing | None:
    """Values that the curator, the type or the query's own conditions name one by one."""
    bounds, type = scenario.scope.bounds(expr), expr.type
    listed = listed_values(all_of(scenario.conditions), uncast(expr))
    stored = scenario.stored.get(expr) if isinstance(expr, Column) else None
    declared = stored.column.values if stored and stored.column.values is not None else type.labels
    values: list[Expr]
    if declared is not None:
        values = [constant(value, type) for value in declared]
    elif listed is not None:
        values = [value for value in listed if _can_be(cast(value, type), bounds)]
    elif type == BOOL:
        values = [value for truth, value in enumerate((FALSE, TRUE)) if bounds.holds(truth)]
    else:
        return None
    listing = of_values(type, [*values, Constant(None, type)] if bounds.nullable else values)
    return listing if listed is None else replace(listing, size=min(listing.size, len(listed)))


def _can_be(value: Expr, bounds: Bounds) -> bool:
    try:
        guard(value)
    except BadConstant:  # the type cannot hold it
        return False
    return not (Scope().bounds(value) & bounds).is_empty


def in_range(expr: Expr, scope: Scope) -> Listing | None:
    bounds = scope.bounds(expr)
    is_countable = (expr.type.is_number or expr.type == DATE) and (bounds.step or bounds.is_empty)
    if not is_countable or bounds.count > MAX_GROUPS:
        return None
    return with_null(of_range(expr.type, bounds), bounds.nullable)


def alternatives(expr: Expr, scenario: Scenario) -> list[Scenario]:
    """CASE, COALESCE and their like give one of their operands: a scenario for each, with it as the key."""
    found: list[Scenario] = []
    for value, scope, condition in _outcomes(expr, scenario.scope):
        key, conditions = cast(value, expr.type), (*scenario.conditions, condition)
        case = replace(scenario, keys=(key,), conditions=conditions, scope=scope)
        found += alternatives(key, case) or [case]
    return found


def _outcomes(expr: Expr, scope: Scope) -> Iterator[tuple[Expr, Scope, Expr]]:
    match expr:
        case Case():
            for condition, result, taken in scope.outcomes(expr):
                yield result, taken, condition or TRUE
        case Call("coalesce" | "least" | "greatest" as name, args):
            for arg in args:
                if (taken := scope.given(not_null(arg))).is_possible:
                    yield arg, taken, not_null(arg)
                if name == "coalesce":
                    scope = scope.given(not_null(arg), False)
            if scope.is_possible and scope.bounds(expr).nullable:
                yield Constant(None, expr.type), scope, TRUE


def count(expr: Expr, scope: Scope) -> Count:
    """About how many values an expression has, where that is fewer than its atoms have."""
    if not reads(expr):
        return 1
    counts = [scope.bounds(expr).count + 1]
    if reading := clocks.reading(expr):
        counts.append(clocks.stretches(reading, scope))
    elif isinstance(expr, Case):
        counts.append(sum(count(result, scope) for _, result in (*expr.branches, (None, expr.otherwise))))
    elif operands(expr):
        counts.append(product(count(operand, scope) for operand in operands(expr)))
    return min(counts)
