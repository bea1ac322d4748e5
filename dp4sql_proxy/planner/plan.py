"""From a query to a plan. Planning reads no data, so what it decides and what it refuses reveal nothing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from dp4sql_proxy.algebra.build import TRUE, as_columns, constant
from dp4sql_proxy.algebra.ir import Aggregate, Call, Column, Expr, Given, Relation, Scan, Select
from dp4sql_proxy.algebra.liveness import needed_below, prune
from dp4sql_proxy.algebra.lowering import lower
from dp4sql_proxy.algebra.query import Query, Route, Settings
from dp4sql_proxy.algebra.walk import (
    columns_of,
    defined,
    inputs,
    map_expressions,
    map_inputs,
    map_operands,
    map_order,
    nodes,
    selected,
)
from dp4sql_proxy.errors import LimitExceeded, Unsupported, WouldReveal
from dp4sql_proxy.inference.facts import Columns
from dp4sql_proxy.inference.rules import is_public
from dp4sql_proxy.planner.fan_out import refuse_unpaid_effort, refuse_unpaid_work
from dp4sql_proxy.planner.hardening import POSTGRES, Dialect, soften
from dp4sql_proxy.planner.positions import bound_positions
from dp4sql_proxy.planner.pushdown import push_down
from dp4sql_proxy.planner.rehearsal import rehearsal, sums_of_products
from dp4sql_proxy.planner.split import split
from dp4sql_proxy.planner.steps import Step, Steps
from dp4sql_proxy.planner.ties import break_ties, in_total_order, reads_private_table
from dp4sql_proxy.policy.model import Cost, Policy
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import FLOAT8

_MARGIN = "dp4sql.margin("
_UTC = ("UTC", "ETC/UTC", "GMT")


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    steps: tuple[Step, ...] = ()
    # Public rows that the backing database supplies to the post-processing, by the name of their Given.
    lookups: tuple[tuple[str, Select], ...] = ()
    # Exactly one of these two gives the result.
    post_processing: Select | None = None  # in the mirror
    streamed: Select | Query | None = None  # straight from the backing database
    public_part: Select | None = None  # the whole query above its releases, for EXPLAIN

    @property
    def route(self) -> Route:
        return self.steps[-1].estimator.route if self.steps else "exact"


def plan_query(query: Query, policy: Policy, settings: Settings, dialect: Dialect = POSTGRES) -> Plan:
    try:
        return _plan(query, policy, settings, dialect)
    except RecursionError:
        raise LimitExceeded("the query is nested too deeply", "Split it into simpler queries.") from None


def total_cost(steps: Sequence[Step], policy: Policy) -> Mapping[str, Cost]:
    return {p.name: sum((step.estimator.cost[p.name] for step in steps), Cost()) for p in policy.protections}


def _plan(query: Query, policy: Policy, settings: Settings, dialect: Dialect) -> Plan:
    if "TABLESAMPLE" in query.resolved.impure:
        raise Unsupported("TABLESAMPLE cannot be used on an exposed table", "Leave it out.")
    if query.resolved.impure:
        raise Unsupported(
            f"{min(query.resolved.impure)} cannot be used in a query on an exposed table",
            "It depends on the server or the session. Select it in a query of its own, and use the value.",
        )
    _refuse_zoned_views(query.resolved.tables, policy, settings)
    if dialect.runs_as_written and _runs_as_written(query, policy):
        return Plan(streamed=query)

    select = normalised(query, policy)
    steps = Steps(policy, settings, dialect)
    select = replace(select, relation=split(select, steps, policy, dialect))
    if _MARGIN in query.resolved.sql:
        select = _with_margins(select, steps.margins)
    refuse_unpaid_work(select.relation, selected(select), policy)
    refuse_unpaid_effort(select.relation, policy)
    released = steps.needed_by(select.relation)
    for step in released:
        _refuse_zoned_views(step.tables, policy, settings)
        for sums in sums_of_products(step.estimator):
            dialect.harden(sums)  # an engine may have too few digits
    if not released and _reads_table(select.relation) and dialect.can_run(select):
        return Plan(streamed=select, public_part=select)
    lookups: list[tuple[str, Select]] = []
    if (probes := rehearsal(step.aggregate for step in released)) and dialect.can_run(probes):
        lookups.append(("rehearsal", probes))
    rest = replace(select, relation=_look_up(select.relation, selected(select), lookups, policy, dialect))
    return Plan(released, tuple(lookups), post_processing=soften(rest), public_part=select)


def normalised(query: Query, policy: Policy) -> Select:
    select = lower(query, policy)
    relation = bound_positions(push_down(select.relation, policy), policy)
    return break_ties(replace(select, relation=prune(relation, selected(select))), policy)


def _refuse_zoned_views(tables: Iterable[TableName], policy: Policy, settings: Settings) -> None:
    """Reading a public `born_at::date` in one time zone after another would reveal `born_at`.

    A private view's premises, too, are known to hold in UTC alone.
    """
    for name in () if settings.time_zone.upper() in _UTC else sorted(tables):
        if name in policy.tables and policy.tables[name].zoned:
            raise WouldReveal(
                f'the view "{name}" depends on the time zone, so it can be read in UTC alone',
                "SET TIME ZONE 'UTC', or ask the curator to fix the view's zone with AT TIME ZONE.",
            )


def _runs_as_written(query: Query, policy: Policy) -> bool:
    """With wholly public tables there is nothing to bound or guard, so all of SQL is available."""
    resolved = query.resolved
    public = all(
        t in policy.tables and policy.tables[t].exposed and policy.is_public(t) for t in resolved.tables
    )
    # The engine hides unexposed columns behind subqueries, and those have no primary key.
    return public and not resolved.groups_by_key


def _look_up(
    relation: Relation, needed: Columns, lookups: list[tuple[str, Select]], policy: Policy, dialect: Dialect
) -> Relation:
    """Gives the backing database the largest parts that read tables and that it may run."""
    if not _reads_table(relation):
        return relation
    columns = tuple(column for column in dict.fromkeys(columns_of(relation)) if column in needed)
    part = Select(*as_columns(relation, columns or [TRUE]))
    part = in_total_order(part, policy) if reads_private_table(relation, policy) else part
    try:
        dialect.harden(part)
    except Unsupported:
        below = needed_below(relation, needed)
        # The mirror's errors reach the analyst, so it may see only what is public by itself.
        if isinstance(relation, Scan) or not all(
            is_public(source, below, policy) for source in inputs(relation)
        ):
            raise
        return map_inputs(relation, lambda source: _look_up(source, below, lookups, policy, dialect))
    lookups.append((name := f"lookup {len(lookups) + 1}", part))
    return Given(name, part.columns)


def _reads_table(relation: Relation) -> bool:
    return any(isinstance(node, Scan) for node in nodes(relation))


def _with_margins(select: Select, margins: Mapping[Column, Column]) -> Select:
    """Replaces each dp4sql.margin(aggregate) by what was released beside that aggregate."""
    exact = {
        column
        for node in nodes(select.relation)
        if isinstance(node, Aggregate) and not any(isinstance(source, Given) for source in nodes(node))
        for column in defined(node)
    }

    def rewrite(expr: Expr, visible: Relation) -> Expr:
        match expr:
            case Call("margin", (Column() as value,)) if value in exact:
                return constant(0, FLOAT8)
            case Call("margin", (Column() as value,)) if margins.get(value) in columns_of(visible):
                return margins[value]
            case Call("margin"):
                raise Unsupported(
                    "dp4sql.margin() takes a single aggregate of an ordinary GROUP BY",
                    "Write it beside the aggregate: SELECT sum(x), dp4sql.margin(sum(x)) FROM ...",
                )
        return map_operands(expr, lambda operand: rewrite(operand, visible))

    def visit(relation: Relation) -> Relation:
        return map_expressions(map_inputs(relation, visit), lambda expr: rewrite(expr, relation))

    return Select(
        visit(select.relation), select.columns, map_order(select.order, lambda e: rewrite(e, select.relation))
    )
