"""ROLLUP, CUBE and GROUPING SETS, as a union of aggregations.

Where it can be, each total is computed from the finest groups. The planner releases those once, however
many copies there are, so the totals agree with their parts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dp4sql_proxy.algebra.build import as_columns, cast, constant
from dp4sql_proxy.algebra.copying import fresh
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Call, Column, Expr, Relation, Union
from dp4sql_proxy.algebra.signatures import aggregate_type
from dp4sql_proxy.algebra.walk import substitute
from dp4sql_proxy.policy.types import INT4, INT8

# How a total follows from its parts.
_TOTAL = {"count": "sum", "sum": "sum", "min": "min", "max": "max"}


def grouping_sets(
    source: Relation,
    keys: Mapping[Column, Column],
    sets: Sequence[frozenset[Column]],
    calls: Mapping[AggregateCall, Column],
    flags: Mapping[tuple[Column, ...], Column],
) -> Relation:
    """`keys` gives the source's column for each output key, and `flags` the output of each GROUPING(...)."""
    additive = all(adds_up(call) for call in calls)
    parts = [
        *calls,
        *(part for call in calls if additive and call.name == "avg" for part in _mean_parts(call)),
    ]
    measured = {call: Column(call.name, call.type) for call in parts}
    branches = []
    for chosen in sets:
        grouped_by = [column for key, column in keys.items() if key in chosen]
        finest = tuple(dict.fromkeys(keys.values() if additive else grouped_by))
        relation, renamed = fresh(Aggregate(source, finest, tuple((c, call) for call, c in measured.items())))
        values: list[Expr] = [renamed[measured[call]] for call in calls]
        if set(grouped_by) != set(finest):
            totals = {part: _total(part, renamed[c]) for part, c in measured.items() if part.name in _TOTAL}
            relation = Aggregate(
                relation, tuple(dict.fromkeys(renamed[c] for c in grouped_by)), tuple(totals.values())
            )
            values = [_finish(call, {part: column for part, (column, _) in totals.items()}) for call in calls]
        shown = [
            substitute(c, renamed) if key in chosen else constant(None, key.type) for key, c in keys.items()
        ]
        bits = [sum((key not in chosen) << i for i, key in enumerate(reversed(listed))) for listed in flags]
        branches.append(as_columns(relation, [*shown, *values, *(constant(bit, INT4) for bit in bits)]))
    return Union((*keys, *calls.values(), *flags.values()), tuple(branches))


def adds_up(call: AggregateCall) -> bool:
    return not call.distinct and (call.name in _TOTAL or (call.name == "avg" and call.type.is_number))


def _mean_parts(call: AggregateCall) -> tuple[AggregateCall, AggregateCall]:
    total = replace(call, name="sum", type=aggregate_type("sum", (call.args[0].type,)))
    return total, replace(call, name="count", type=INT8)


def _total(part: AggregateCall, column: Column) -> tuple[Column, AggregateCall]:
    name = _TOTAL[part.name]
    call = AggregateCall(name, (column,), aggregate_type(name, (column.type,)))
    return Column(part.name, call.type), call


def _finish(call: AggregateCall, totals: Mapping[AggregateCall, Column]) -> Expr:
    if call.name == "avg":
        total, count = (cast(totals[part], call.type) for part in _mean_parts(call))
        return Call("/", (total, Call("nullif", (count, constant(0, call.type)), call.type)), call.type)
    value = cast(totals[call], call.type)
    return Call("coalesce", (value, constant(0, INT8)), INT8) if call.name == "count" else value
