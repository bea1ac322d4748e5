"""Orderings that a query implies without stating them.

A cohort's activity never comes before its first month. Without these, a set would hold negative offsets.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from dp4sql_proxy.algebra.build import conjuncts
from dp4sql_proxy.algebra.equalities import equal_classes
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Call, Cast, Expr, Filter, Scan
from dp4sql_proxy.algebra.walk import reads, subexpressions, substitute
from dp4sql_proxy.inference.ranges.scope import Comparison
from dp4sql_proxy.inference.ranges.times import is_moment
from dp4sql_proxy.policy.types import DATE


class Extreme(NamedTuple):
    """A call to min or max, and the expression that stands for its result."""

    aggregate: Aggregate
    call: AggregateCall
    value: Expr


def within_groups(extreme: Extreme, scans: Iterable[Scan], conditions: Collection[Expr]) -> Iterator[Expr]:
    """Another row of the same table, with the same keys and past the same filter, is one of the group."""
    source, required = extreme.aggregate.input, conjuncts(extreme.call.filter) if extreme.call.filter else []
    while isinstance(source, Filter):
        required += conjuncts(source.predicate)
        source = source.input
    if not isinstance(source, Scan):
        return
    equal = equal_classes(conditions)
    for other in scans:
        if other.table == source.table:
            theirs = dict(zip(source.columns, other.columns, strict=True))
            is_in_group = all(theirs[key] in equal.get(key, (key,)) for key in extreme.aggregate.keys)
            if is_in_group and all(substitute(part, theirs) in conditions for part in required):
                operator = "<=" if extreme.call.name == "min" else ">="
                yield Comparison(extreme.value, operator, substitute(extreme.call.args[0], theirs)).condition


def truncated(keys: Sequence[Expr], comparisons: Sequence[Comparison]) -> Iterator[Expr]:
    """Truncating two timestamps alike keeps them in order."""
    parts = dict.fromkeys(subexpressions(*keys))
    for part in parts:
        for inner in _truncated_operands(part):
            for left, operator, right, _ in comparisons:
                is_alike = left == inner and right.type == left.type and operator != "<>"
                if is_alike and (other := substitute(part, {left: right})) in parts:
                    yield Comparison(part, operator.strip("=") + "=", other).condition


def _truncated_operands(expr: Expr) -> Iterator[Expr]:
    match expr:
        case Call("date_trunc", (field, operand)) if is_moment(operand.type) and not reads(field):
            yield from (operand, *_truncated_operands(operand))
        case Cast(operand, type) if (
            is_moment(operand.type) and is_moment(type) and DATE in (operand.type, type)
        ):
            yield from (operand, *_truncated_operands(operand))
