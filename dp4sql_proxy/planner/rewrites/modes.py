"""mode(), as the value with the largest count."""

from dataclasses import replace

from dp4sql_proxy.algebra.build import as_columns, predicate, when
from dp4sql_proxy.algebra.decorrelation import first_rows
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Column, SortKey
from dp4sql_proxy.policy.types import INT8


def is_mode(call: AggregateCall) -> bool:
    return call.name == "mode"


def from_counts(aggregate: Aggregate) -> tuple[Aggregate, Aggregate]:
    """For an aggregation whose one call is a mode: the counts, and the same mode of each group's top one."""
    ((column, call),) = aggregate.calls
    (key,) = call.order
    source, (value,) = as_columns(aggregate.input, [when(call.filter, key.expr) if call.filter else key.expr])
    count, ordered = Column("count", INT8), replace(key, expr=value)
    keys = tuple(dict.fromkeys((*aggregate.keys, value)))
    counts = Aggregate(source, keys, ((count, AggregateCall("count", (), INT8)),))
    # NULL wins only where there is nothing else, and of equally common values the first in order does.
    ranking = (SortKey(predicate("is null", value)), SortKey(count, descending=True), ordered)
    top = first_rows(counts, aggregate.keys, ranking, 1)
    return counts, Aggregate(top, aggregate.keys, ((column, replace(call, filter=None, order=(ordered,))),))
