"""`(array_agg(x ORDER BY t))[1]`, the usual way to write a group's first value, without the array."""

from dataclasses import replace

from dp4sql_proxy.algebra.build import all_of, cast, numbered, predicate
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Constant, Expr, Relation, SortKey
from dp4sql_proxy.algebra.signatures import element_of, plain
from dp4sql_proxy.algebra.walk import map_inputs
from dp4sql_proxy.policy.types import TEXT, SqlType

_ELEMENT = "element of array_agg"
_WITH_MIN = ("date", "time", "timestamp", "timestamptz", "interval")


def array_element(call: AggregateCall, position: Constant) -> AggregateCall | None:
    """Stands for the element until `pick_elements`, when the grouping keys are known."""
    if call.name != "array_agg" or call.distinct or element_of(call.args[0].type):
        return None
    (value,) = call.args
    if value.type.name == "varchar":  # min() takes it as text
        value = cast(value, TEXT)
    return replace(call, name=_ELEMENT, args=(value, position), type=plain(value.type))


def pick_elements(relation: Relation) -> Relation:
    """Numbers each group's rows, and aggregates the one row that has the position."""
    relation = map_inputs(relation, pick_elements)
    if not isinstance(relation, Aggregate) or all(call.name != _ELEMENT for _, call in relation.calls):
        return relation
    source, calls = relation.input, dict(relation.calls)
    for column, call in relation.calls:
        if call.name == _ELEMENT:
            value, position = call.args
            kept = [call.filter] if call.filter else []
            source, number = numbered(source, (*relation.keys, *kept), call.order)
            chosen = all_of([*kept, predicate("=", number, position)])
            calls[column] = replace(_only_value(value, call.type), filter=chosen)
    return Aggregate(source, relation.keys, tuple(calls.items()))


def _only_value(value: Expr, type: SqlType) -> AggregateCall:
    """Ranges and group sets see through min(), but not every type has one."""
    if type.is_number or type.is_text or type.labels is not None or type.name in _WITH_MIN:
        return AggregateCall("min", (value,), type)
    return AggregateCall("mode", (), type, order=(SortKey(value),))
