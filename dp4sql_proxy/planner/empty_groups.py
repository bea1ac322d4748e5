"""A public set of groups holds some that no row falls in. PostgreSQL would not return those."""

from collections.abc import Set
from dataclasses import replace
from decimal import Decimal

from dp4sql_proxy.algebra.build import cast, constant, not_null, predicate
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Column,
    Expr,
    Extend,
    Filter,
    Given,
    Join,
    Limit,
    Relation,
    Union,
)
from dp4sql_proxy.algebra.nullability import required
from dp4sql_proxy.algebra.nulls import never_null
from dp4sql_proxy.algebra.walk import reads
from dp4sql_proxy.inference.ranges import value_range
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import NUMERIC

_QUANTILES = ("min", "max", "percentile_cont", "percentile_disc")


def has_rows(aggregate: Aggregate, policy: Policy) -> Expr | None:
    """A test of whether a group has rows, from the aggregates that it has anyway. The surest comes first."""
    present = required(aggregate.input, policy)
    of_all_rows = [
        (column, call)
        for column, call in aggregate.calls
        if not call.filter
        and all(never_null(x, present) for x in (*call.args, *(k.expr for k in call.order)))
    ]
    tests = [_exceeds(column, 0) for column, call in of_all_rows if call.name == "count"]
    tests += [not_null(column) for column, call in of_all_rows if call.name == "avg"]
    # A quantile is NULL for small groups too, and their other aggregates are worth keeping.
    if all(call.name in _QUANTILES for _, call in aggregate.calls):
        tests += [not_null(column) for column, _ in of_all_rows]
    for column, call in of_all_rows:
        if not tests and call.name == "sum" and call.type.is_number:
            least, _ = value_range(call.args[0], aggregate.input, policy)
            if least and least > 0:  # halfway between no row and one
                tests.append(
                    _exceeds(cast(column, NUMERIC), Decimal(least.numerator) / least.denominator / 2)
                )
    return tests[0] if tests else None


def values_first(limit: Limit, unsure: Set[Given]) -> Limit:
    """An aggregate of no rows is NULL, which DESC sorts first. A top N must not fill up with those."""
    doubtful = _made_from(unsure, limit.input)
    order = (replace(key, nulls_first=False) if reads(key.expr) & doubtful else key for key in limit.order)
    return replace(limit, order=tuple(order))


def _made_from(releases: Set[Given], relation: Relation) -> frozenset[Column]:
    """The columns that hold those releases' aggregates, or values computed from them."""
    match relation:
        case Given(_, columns, key) if relation in releases:
            return frozenset(columns).difference(key or ())
        case Extend(source, outputs):
            below = _made_from(releases, source)
            return below.union(column for column, expr in outputs if reads(expr) & below)
        case Aggregate(source, _, calls):
            below = _made_from(releases, source)
            return frozenset(column for column, call in calls if reads(*call.args) & below)
        case Union(columns, branches):
            found = [(_made_from(releases, branch), own) for branch, own in branches]
            return frozenset(c for i, c in enumerate(columns) if any(own[i] in below for below, own in found))
        case Filter(source):
            return _made_from(releases, source)
        case Join("inner", left, right):
            return _made_from(releases, left) | _made_from(releases, right)
    return frozenset()


def _exceeds(value: Expr, floor: int | Decimal) -> Expr:
    return predicate(">", value, constant(floor, value.type))
