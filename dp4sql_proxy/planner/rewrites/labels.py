"""`max(name)` beside `GROUP BY id`, a common way to select a column that the keys determine."""

from dp4sql_proxy.algebra.ir import Aggregate, Extend
from dp4sql_proxy.algebra.walk import in_order, reads
from dp4sql_proxy.inference.facts import facts
from dp4sql_proxy.planner.measuring import has_public_groups
from dp4sql_proxy.policy.model import Policy


def labels_as_keys(aggregate: Aggregate, policy: Policy) -> Extend | None:
    """Grouping by such a column too makes the same groups. None unless its text comes from a public set."""
    if not aggregate.keys:
        return None
    determined = facts(aggregate.input, policy).determined_by(aggregate.keys)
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
