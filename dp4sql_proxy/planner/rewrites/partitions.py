"""An aggregate over whole partitions, as a join to a GROUP BY, which can be released."""

from dp4sql_proxy.algebra.build import all_equal, as_columns
from dp4sql_proxy.algebra.copying import fresh, renamed_call
from dp4sql_proxy.algebra.equalities import NULL_SAFE
from dp4sql_proxy.algebra.ir import Aggregate, Expr, Join, Window, WindowCall
from dp4sql_proxy.algebra.signatures import is_aggregate
from dp4sql_proxy.algebra.walk import expressions, reads


def joined_to_groups(window: Window) -> Join | None:
    """Every row has its group. The join is an outer one, so that a row outlives a group that noise hides."""
    calls, source = list(window.calls), window.input
    partition = calls[0][1].partition
    if not all(_is_whole(call, partition) for _, call in calls):
        return None
    read = reads(*expressions(window))
    while isinstance(source, Window) and all(
        _is_whole(call, partition) and column not in read for column, call in source.calls
    ):
        read |= reads(*expressions(source))
        calls, source = [*source.calls, *calls], source.input
    rows, keys = as_columns(source, list(dict.fromkeys(partition)))
    copy, renamed = fresh(rows)
    functions = tuple((column, renamed_call(call.function, renamed)) for column, call in calls)
    groups = Aggregate(copy, tuple(renamed[key] for key in keys), functions)
    return Join("left", rows, groups, all_equal(keys, groups.keys, NULL_SAFE))


def _is_whole(call: WindowCall, partition: tuple[Expr, ...]) -> bool:
    if call.frame is None:
        whole = not call.order
    else:
        whole = (call.frame.start[0], call.frame.end[0]) == ("UNBOUNDED PRECEDING", "UNBOUNDED FOLLOWING")
    return whole and call.partition == partition and is_aggregate(call.function.name)
