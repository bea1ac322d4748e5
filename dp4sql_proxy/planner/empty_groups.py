"""A public set of groups holds some that no row falls in. PostgreSQL would not return those."""

from collections.abc import Mapping
from decimal import Decimal

from dp4sql_proxy.algebra.build import TRUE, all_of, any_of, cast, constant, not_null, predicate
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Call,
    Case,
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
from dp4sql_proxy.algebra.walk import operands, reads
from dp4sql_proxy.inference.ranges import value_range
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import FLOAT8, NUMERIC

_QUANTILES = ("min", "max", "percentile_cont", "percentile_disc")
_NEVER_NULL = ("count", "regr_count", "sum")  # once released
_MARGINS = 3  # noise passes so many 95% margins in one group of 16,000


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


def sorts_empties_first(limit: Limit, unsure: Mapping[Given, Aggregate]) -> bool:
    """An aggregate of no rows is NULL, which DESC sorts first. A top N must not fill up with those."""
    made = _made_from(unsure, limit.input)
    return any(key.nulls_first and _may_be_null(key.expr, made) for key in limit.order)


def has_rows_despite_null(aggregate: Aggregate, count: Column, margin: Column) -> Expr:
    """A group with no value takes a top place, so its count must be one that noise hardly ever reaches."""
    clear = predicate(">", cast(count, FLOAT8), Call("*", (constant(_MARGINS, FLOAT8), margin), FLOAT8))
    valued = [not_null(column) for column, call in aggregate.calls if call.name not in _NEVER_NULL]
    return all_of([_exceeds(count, 0), any_of([clear, *valued]) if valued else TRUE])


def _made_from(releases: Mapping[Given, Aggregate], relation: Relation) -> dict[Column, bool]:
    """The columns computed from those releases' aggregates, and whether an empty group may make each NULL."""
    match relation:
        case Given() if relation in releases:
            return {column: call.name not in _NEVER_NULL for column, call in releases[relation].calls}
        case Extend(source, outputs):
            below = _made_from(releases, source)
            return below | {c: _may_be_null(expr, below) for c, expr in outputs if reads(expr) & below.keys()}
        case Aggregate(source, _, calls):
            below = _made_from(releases, source)
            read = ((column, call) for column, call in calls if reads(*call.args) & below.keys())
            return {column: any(_may_be_null(arg, below) for arg in call.args) for column, call in read}
        case Union(columns, branches):
            made: dict[Column, bool] = {}
            for branch, own in branches:
                below = _made_from(releases, branch)
                made |= {c: made.get(c) or below[x] for c, x in zip(columns, own, strict=True) if x in below}
            return made
        case Filter(source):
            return _made_from(releases, source)
        case Join("inner", left, right):
            return _made_from(releases, left) | _made_from(releases, right)
    return {}


def _may_be_null(expr: Expr, made: Mapping[Column, bool]) -> bool:
    match expr:
        case Column():
            return made.get(expr, False)
        case Call("/", (_, x)) | Call("nullif", (x, _)) | (Case() as x) if reads(x) & made.keys():
            return True
    return any(_may_be_null(operand, made) for operand in operands(expr))


def _exceeds(value: Expr, floor: int | Decimal) -> Expr:
    return predicate(">", value, constant(floor, value.type))
