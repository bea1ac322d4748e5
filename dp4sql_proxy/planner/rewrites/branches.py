"""Several LEFT JOINs from the same rows, each counted with DISTINCT: every call needs only its own join."""

from dataclasses import replace

from dp4sql_proxy.algebra.ir import Aggregate, Extend, Join, Relation
from dp4sql_proxy.algebra.liveness import needed_below, prune
from dp4sql_proxy.algebra.separation import separated
from dp4sql_proxy.algebra.walk import columns_of, expressions, nodes, reads
from dp4sql_proxy.inference.facts import Columns


def by_branch(aggregate: Aggregate) -> Relation | None:
    """None unless some call can do without some join."""
    if not aggregate.calls or not all(c.distinct or c.name in ("min", "max") for _, c in aggregate.calls):
        return None
    parts = separated(aggregate, lambda _: True)
    trimmed = _each_trimmed(parts)
    return trimmed if _joins(trimmed) < _joins(parts) else None


def _each_trimmed(parts: Relation) -> Relation:
    if isinstance(parts, Join):
        return replace(parts, left=_each_trimmed(parts.left), right=_each_trimmed(parts.right))
    assert isinstance(parts, Aggregate)
    read = reads(*expressions(parts))
    return replace(parts, input=_without_unread(prune(parts.input, read), read))


def _without_unread(relation: Relation, needed: Columns) -> Relation:
    """A left join that nothing reads only repeats rows, which these calls do not notice."""
    match relation:
        case Join("left", left, right) if needed.isdisjoint(columns_of(right)):
            return _without_unread(left, needed)
        case Join("left" | "inner", left):
            return replace(relation, left=_without_unread(left, needed_below(relation, needed)))
        case Extend(source):
            return replace(relation, input=_without_unread(source, needed_below(relation, needed)))
    return relation


def _joins(relation: Relation) -> int:
    return sum(isinstance(node, Join) for node in nodes(relation))
