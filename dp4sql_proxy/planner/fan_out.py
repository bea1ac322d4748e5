"""How much work one entity's own rows can cause. No ballast evens that out, so it is bounded and masked."""

from dataclasses import dataclass

from dp4sql_proxy.algebra.build import as_columns, conjuncts, not_null, where
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Column, Join, Relation, Select
from dp4sql_proxy.algebra.liveness import needed_below
from dp4sql_proxy.algebra.walk import expressions, inputs, reads, scans
from dp4sql_proxy.errors import LimitExceeded, Unsupported
from dp4sql_proxy.inference.actions import UNBOUNDED
from dp4sql_proxy.inference.facts import Columns, facts, fan_out, join_equalities
from dp4sql_proxy.inference.rules import is_public, ownership
from dp4sql_proxy.planner.effort import effort
from dp4sql_proxy.planner.ties import reads_private_table
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import INT8

MAX_FAN_OUT = 20_000
# In seconds: for one row, for all that the joins make of it, and what is lost among the rest of the work.
_MOST_EFFORT, _MOST_JOINED_EFFORT, _SLIGHT_EFFORT = 5e-3, 50e-3, 2e-6
# Where no frequency is declared: the rows that an entity is taken to have, and that one of them meets.
_USUAL_ROWS = 300
_USUAL_MATCHES = 20


@dataclass(frozen=True, slots=True)
class Work:
    rows: int  # of one entity, in the tables that are read
    fan_out: int  # each of those rows turns into this many...
    probes: tuple[Select, ...]  # ...times the one value that each of these public statements gives
    effort: float  # the seconds that expressions can take on each of the rows that result


def work(aggregate: Aggregate, policy: Policy) -> Work:
    source, read = aggregate.input, reads(*expressions(aggregate))
    tables = {scan.table for scan in scans(source)}
    rows = max(
        (
            ownership(policy, p).rows(table)
            for p in policy.protections
            for table in tables
            if p.label(table).kind != "PUB"
        ),
        default=0,
    )
    factor, probes = _fan_out(source, read, policy)
    seconds = _private_effort(aggregate, policy)
    check_work(factor, seconds)
    return Work(int(min(rows, _USUAL_ROWS)), factor, probes, seconds)


def check_work(factor: int, seconds: float) -> None:
    if factor > MAX_FAN_OUT:
        raise LimitExceeded(
            f"the joins can turn one private row into more than {MAX_FAN_OUT:,} rows, "
            "so one person's data could decide the running time",
            "Join on keys, or aggregate or filter each side before joining.",
        )
    if seconds > _MOST_EFFORT or factor * seconds > _MOST_JOINED_EFFORT:
        raise LimitExceeded(
            "the expressions could take so long on one private row that it would show in the running time",
            "Use fewer or shorter patterns, text constants, logarithms and powers below the aggregate.",
        )


def refuse_unpaid_work(relation: Relation, needed: Columns, policy: Policy) -> None:
    """A public result is free, and so can be timed again and again. No private row may multiply under it."""
    if _fan_out(relation, needed, policy) != (1, ()):
        raise Unsupported(
            "a join multiplies private rows in a part of the query whose result does not depend on them",
            "Remove the join or subquery whose columns are not used.",
        )


def refuse_unpaid_effort(relation: Relation, policy: Policy) -> None:
    """Nor may a private row be slow to compute with, since nothing paces a public result."""
    if _private_effort(relation, policy) > _SLIGHT_EFFORT:
        raise Unsupported(
            "a costly expression reads private values on which the query's result does not depend",
            "Remove the join or subquery whose columns are not used.",
        )


def _private_effort(relation: Relation, policy: Policy) -> float:
    """Work on public rows alone is the same in every neighbour. It is left out where it would matter."""

    def is_private(node: Relation) -> bool:
        return not all(is_public(source, reads(*expressions(node)), policy) for source in inputs(node))

    seconds = effort(relation)
    return seconds if seconds <= _SLIGHT_EFFORT else effort(relation, is_private)


def _fan_out(relation: Relation, needed: Columns, policy: Policy) -> tuple[int, tuple[Select, ...]]:
    below = needed_below(relation, needed)
    private = [source for source in inputs(relation) if not is_public(source, below, policy)]
    for source in inputs(relation):
        if source not in private and reads_private_table(source, policy):
            refuse_unpaid_work(source, below, policy)
    found = [_fan_out(source, below, policy) for source in private]
    factor = max((factor for factor, _ in found), default=1)
    probes = tuple(probe for _, own in found for probe in own)
    if not isinstance(relation, Join) or not private:
        return factor, probes
    on = join_equalities(relation)
    if relation.kind in ("semi", "anti") and len(on) == len(conjuncts(relation.condition)):
        return factor, probes  # the first row that is met decides
    sides = [(relation.right, on), (relation.left, tuple(equality.flipped() for equality in on))]
    meets = [fan_out(facts(side, policy), turned) for side, turned in sides]
    if len(private) == 2:
        # One-to-many gives no more rows than the many side has. Only many-to-many multiplies.
        least = _USUAL_MATCHES if min(meets) == UNBOUNDED else int(min(meets))
        return (found[0][0] * found[1][0] * least if least > 1 else factor), probes
    i = 0 if private[0] is relation.left else 1
    if meets[i] != UNBOUNDED:
        return factor * max(1, int(meets[i])), probes
    public, keys = as_columns(sides[i][0], [equality.right for equality in sides[i][1]])
    strict = (
        not_null(key) for key, equality in zip(keys, sides[i][1], strict=True) if not equality.null_safe
    )
    count, most = Column("count", INT8), Column("max", INT8)
    counted = Aggregate(
        where(public, strict), tuple(dict.fromkeys(keys)), ((count, AggregateCall("count", (), INT8)),)
    )
    largest = Aggregate(counted, (), ((most, AggregateCall("max", (count,), INT8)),))
    return factor, (*probes, Select(largest, (most,)))
