"""count(DISTINCT (a, b)), as a count of the groups of a and b."""

from dp4sql_proxy.algebra.build import as_columns
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Call, Relation
from dp4sql_proxy.algebra.separation import separated
from dp4sql_proxy.algebra.walk import map_inputs, operands


def count_distinct_rows(relation: Relation) -> Relation:
    """A row of NULLs is counted like any other, just as GROUP BY keeps it."""
    relation = map_inputs(relation, count_distinct_rows)
    if not isinstance(relation, Aggregate) or not any(_counts_rows(call) for _, call in relation.calls):
        return relation
    if len(relation.calls) > 1:
        return count_distinct_rows(separated(relation, _counts_rows))
    ((column, call),) = relation.calls
    source, fields = as_columns(relation.input, [*operands(call.args[0]), *filter(None, [call.filter])])
    rows = Aggregate(source, tuple(dict.fromkeys((*relation.keys, *fields))))
    count = AggregateCall("count", (), call.type, filter=call.filter and fields[-1])
    return Aggregate(rows, relation.keys, ((column, count),))


def _counts_rows(call: AggregateCall) -> bool:
    match call:
        case AggregateCall("count", (Call("row", (_, *_)),), distinct=True):
            return True
    return False
