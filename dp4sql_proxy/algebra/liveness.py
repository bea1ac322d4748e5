"""Which columns a result is computed from, and the relation without the rest."""

from collections.abc import Iterable, Set
from dataclasses import replace

from dp4sql_proxy.algebra.ir import Aggregate, Column, Extend, Relation, Union, Window
from dp4sql_proxy.algebra.walk import expressions, inputs, map_inputs, reads


def live_columns(relation: Relation, wanted: Iterable[Column]) -> frozenset[Column]:
    live, stack = set(wanted), [relation]
    while stack:
        node = stack.pop()
        live |= reads(*expressions(_trimmed(node, live)))
        stack.extend(inputs(node))
    return frozenset(live)


def needed_below(relation: Relation, needed: Set[Column]) -> frozenset[Column]:
    """What the operator's inputs must supply, for it to give the columns that are needed of it."""
    return reads(*expressions(_trimmed(relation, needed))) | needed


def prune(relation: Relation, wanted: Iterable[Column]) -> Relation:
    """Drops the computed columns that nothing reads."""
    live = live_columns(relation, wanted)

    def visit(node: Relation) -> Relation:
        match map_inputs(_trimmed(node, live), visit):
            case Extend(source, ()) | Window(source, ()):
                return source
            case kept:
                return kept

    return visit(relation)


def _trimmed(node: Relation, live: Set[Column]) -> Relation:
    match node:
        case Extend(source, outputs) if any(column not in live for column, _ in outputs):
            return Extend(source, tuple(output for output in outputs if output[0] in live))
        case Aggregate(_, _, calls) if any(column not in live for column, _ in calls):
            return replace(node, calls=tuple(call for call in calls if call[0] in live))
        case Window(source, windows) if any(column not in live for column, _ in windows):
            return Window(source, tuple(window for window in windows if window[0] in live))
        case Union(columns, branches) if any(column not in live for column in columns):
            kept = [i for i, column in enumerate(columns) if column in live]
            trimmed = tuple((branch, tuple(own[i] for i in kept)) for branch, own in branches)
            return Union(tuple(columns[i] for i in kept), trimmed)
    return node
