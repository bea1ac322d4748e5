"""Names the construct that leaves an aggregation with no bound, where the analyst can do without it."""

from dp4sql_proxy.algebra.ir import Aggregate, Join, Relation, Window
from dp4sql_proxy.algebra.liveness import needed_below
from dp4sql_proxy.algebra.walk import expressions, inputs, reads
from dp4sql_proxy.errors import WouldReveal
from dp4sql_proxy.inference.facts import Columns
from dp4sql_proxy.inference.rules import is_public
from dp4sql_proxy.policy.model import Policy


def with_remedy(refusal: WouldReveal, aggregate: Aggregate, policy: Policy) -> WouldReveal:
    def cause(relation: Relation, needed: Columns) -> WouldReveal | None:
        if is_public(relation, needed, policy):
            return None
        below = needed_below(relation, needed)
        match relation:
            case Window(_, calls) if names := [
                c.function.name for _, c in calls if c.order and not c.partition
            ]:
                return WouldReveal(
                    f"{names[0]}() over everybody's rows has no bound: one entity can change it in every row",
                    "Partition it by the entity, or apply it to aggregated groups. For bands of equal size, "
                    "compare with (SELECT percentile_cont(...) ...) in a CASE.",
                )
            case Join("left", left) if is_public(left, below, policy):
                return WouldReveal(
                    refusal.message,
                    f"{refusal.hint} Or use an inner join, or aggregate the private side in a subquery: the "
                    "public rows that a LEFT JOIN pads belong to no entity.",
                )
        return next(filter(None, (cause(source, below) for source in inputs(relation))), None)

    return cause(aggregate.input, reads(*expressions(aggregate))) or refusal
