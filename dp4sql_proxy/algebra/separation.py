"""An aggregation as a join of several, so that a call which needs other rows can have its own."""

from collections.abc import Callable

from dp4sql_proxy.algebra.build import all_equal
from dp4sql_proxy.algebra.copying import fresh, renamed_call
from dp4sql_proxy.algebra.equalities import NULL_SAFE
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Join, Relation


def separated(aggregate: Aggregate, stands_alone: Callable[[AggregateCall], bool]) -> Relation:
    """The same rows and columns. All the parts have the same groups, so joining them loses none."""
    alone = [((column, call),) for column, call in aggregate.calls if stands_alone(call)]
    together = tuple((column, call) for column, call in aggregate.calls if not stands_alone(call))
    first, *others = [together, *alone] if together else alone
    joined: Relation = Aggregate(aggregate.input, aggregate.keys, first)
    for ((column, call),) in others:
        source, renamed = fresh(aggregate.input)
        keys = tuple(renamed[key] for key in aggregate.keys)
        part = Aggregate(source, keys, ((column, renamed_call(call, renamed)),))
        joined = Join("inner", joined, part, all_equal(aggregate.keys, keys, NULL_SAFE))
    return joined
