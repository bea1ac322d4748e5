"""Breaks ties, so that no result depends on the order in which private rows happen to be stored.

Rows that still tie afterwards are the same in every column that is read, so their order cannot show.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dp4sql_proxy.algebra import signatures
from dp4sql_proxy.algebra.ir import (
    Cast,
    Column,
    Expr,
    Frame,
    Limit,
    Relation,
    Select,
    SortKey,
    Window,
    WindowCall,
)
from dp4sql_proxy.algebra.liveness import needed_below
from dp4sql_proxy.algebra.walk import columns_of, map_inputs, scans, selected
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.inference.facts import facts
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import TEXT, SqlType

_BY_POSITION = {"row_number", "ntile", "lag", "lead"}
_BY_POSITION_IN_FRAME = {"first_value", "last_value", "nth_value"}
_WHOLE_PARTITION = Frame("ROWS", ("UNBOUNDED PRECEDING", None), ("UNBOUNDED FOLLOWING", None))
_SORTED_EXACTLY = {"text", "varchar", "bool", "date", "time", "timestamp", "timestamptz", "uuid"}


def break_ties(select: Select, policy: Policy) -> Select:
    """In the result's own order, and in every LIMIT and window."""
    if not reads_private_table(select.relation, policy):
        return select

    def visit(relation: Relation, needed: frozenset[Column]) -> Relation:
        below = needed_below(relation, needed)
        relation = map_inputs(relation, lambda source: visit(source, below))
        if isinstance(relation, Limit | Window) and reads_private_table(relation, policy):
            columns = [column for column in columns_of(relation.input) if column in below]
            if isinstance(relation, Limit):
                return replace(relation, order=_total(relation.order, columns, relation.input, policy))
            return replace(
                relation,
                calls=tuple((c, _window(w, columns, relation.input, policy)) for c, w in relation.calls),
            )
        return relation

    return in_total_order(replace(select, relation=visit(select.relation, selected(select))), policy)


def in_total_order(select: Select, policy: Policy) -> Select:
    return replace(select, order=_total(select.order, select.columns, select.relation, policy))


def reads_private_table(relation: Relation, policy: Policy) -> bool:
    return any(not policy.is_public(scan.table) for scan in scans(relation))


def _window(call: WindowCall, columns: Sequence[Column], source: Relation, policy: Policy) -> WindowCall:
    name, frame = call.function.name, call.frame
    counts_rows = frame is not None and frame.unit == "ROWS"
    if name in _BY_POSITION_IN_FRAME and not counts_rows:
        if frame is not None and (frame.start[1] or frame.end[1]):
            raise Unsupported(
                f"{name}() over a {frame.unit} frame with an offset is not supported on protected data",
                "Use a ROWS frame, or min() or max().",
            )
        if not call.order:  # all rows were peers
            call = replace(call, frame=_WHOLE_PARTITION)
    elif name not in _BY_POSITION and (
        not counts_rows or name in ("rank", "dense_rank", "percent_rank", "cume_dist")
    ):
        return call  # it treats all peers alike
    return replace(call, order=_total(call.order, columns, source, policy, call.partition))


def _total(
    order: Sequence[SortKey],
    columns: Iterable[Column],
    source: Relation,
    policy: Policy,
    partition: Iterable[Expr] = (),
) -> tuple[SortKey, ...]:
    known, keys = facts(source, policy), list(order)
    settled = {expr for expr in (*partition, *(key.expr for key in order)) if isinstance(expr, Column)}
    for column in dict.fromkeys(columns):
        if known.frequency(settled) <= 1:
            break
        type = column.type
        if column not in settled and (type.is_number or type.is_text or sorts_exactly(type)):
            keys.append(SortKey(column))
        if not sorts_exactly(type):  # 1.0 and 1.00 are equal, as are 'a' and 'a '. json has no order
            spelling = signatures.call("octet_length", column) if type.is_text else Cast(column, TEXT)
            keys.append(SortKey(spelling))
        settled.add(column)
    return tuple(keys)


def sorts_exactly(type: SqlType) -> bool:
    """Whether equal values of the type are spelt alike."""
    fixed_width = type.name in ("numeric", "bpchar") and bool(type.modifiers)
    return type.is_integer or type.labels is not None or fixed_width or type.name in _SORTED_EXACTLY
