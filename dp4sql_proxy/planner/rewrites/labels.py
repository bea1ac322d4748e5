"""`max(name)` beside `GROUP BY id`, a common way to select a column that the keys determine."""

from dataclasses import replace

from dp4sql_proxy.algebra.ir import Aggregate, Extend, Scan
from dp4sql_proxy.algebra.walk import in_order, nodes, reads
from dp4sql_proxy.inference.facts import Columns, Dependency, facts
from dp4sql_proxy.inference.rules import is_public
from dp4sql_proxy.planner.measuring import has_public_groups
from dp4sql_proxy.planner.ties import sorts_exactly
from dp4sql_proxy.policy.model import Policy


def labels_as_keys(aggregate: Aggregate, policy: Policy) -> Extend | None:
    """Grouping by such a column too makes the same groups. None unless its text comes from a public set."""
    if not aggregate.keys:
        return None
    determined = _publicly_determined(aggregate, policy)
    labels = {
        column: call.args[0]
        for column, call in aggregate.calls
        if call.name in ("min", "max") and call.type.is_text and not call.filter
        if reads(call.args[0]) <= determined
    }
    if not labels:
        return None
    keys = (*aggregate.keys, *in_order(reads(*labels.values()).difference(aggregate.keys)))
    calls = tuple((column, call) for column, call in aggregate.calls if column not in labels)
    labelled = Aggregate(aggregate.input, keys, calls)
    return Extend(labelled, tuple(labels.items())) if has_public_groups(labelled, policy) else None


def _publicly_determined(aggregate: Aggregate, policy: Policy) -> Columns:
    """The columns whose very text follows from the keys and from public rows.

    What a private row determines may be anything in the public set of groups, so a key would be listed once
    for each possible label. And a key is respelt, so the text of 1.0 would become 1.
    """
    scans = (node for node in nodes(aggregate.input) if isinstance(node, Scan))
    public = {column for scan in scans for column in scan.columns if is_public(scan, [column], policy)}
    known = facts(aggregate.input, policy)
    kept = (Dependency(d.key, d.columns & public) for d in known.dependencies if d.key <= public)
    determined = replace(known, dependencies=tuple(kept)).determined_by(aggregate.keys)
    return frozenset(column for column in determined if sorts_exactly(column.type))
