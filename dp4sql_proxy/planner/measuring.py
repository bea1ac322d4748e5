"""Gathers all that is known of an aggregation before any data is read, or refuses it."""

from collections.abc import Iterator
from functools import partial

from dp4sql_proxy.algebra.build import as_columns
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Column, Limit, Select
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.algebra.query import Settings
from dp4sql_proxy.algebra.walk import expressions, reads, scans
from dp4sql_proxy.errors import WouldReveal
from dp4sql_proxy.inference.facts import facts
from dp4sql_proxy.inference.rules import actions, effects, is_public, ownership
from dp4sql_proxy.planner.groups import MAX_GROUPS, public_groups
from dp4sql_proxy.planner.hardening import Dialect
from dp4sql_proxy.planner.measurement import Measurement
from dp4sql_proxy.planner.owners import owned
from dp4sql_proxy.planner.ties import in_total_order
from dp4sql_proxy.policy.model import Policy


def measurement_of(aggregate: Aggregate, policy: Policy, settings: Settings, dialect: Dialect) -> Measurement:
    """It may spend the query's whole ε and δ."""
    source, read = aggregate.input, reads(*expressions(aggregate))
    for _, call in aggregate.calls:
        _refuse_listing(call)
    # Refuses now, before any charge, whatever the backing database may not run.
    dialect.harden(Select(*as_columns(source, expressions(aggregate))))
    felt = actions(source, read, policy)
    return Measurement(
        source,
        aggregate.keys,
        aggregate.calls,
        _groups(aggregate, policy, dialect) if aggregate.keys else None,
        felt,
        owned(source, read, policy),
        epsilon={
            p.name: min(settings.epsilon, p.max_query_epsilon or settings.epsilon) for p in policy.protections
        },
        delta=min([policy.queries.max_delta, *(p.budget.delta for p in policy.protections if felt[p.name])]),
    )


def has_public_groups(aggregate: Aggregate, policy: Policy) -> bool:
    return not aggregate.keys or _public_groups(aggregate, policy) is not None


@memoised(256)
def _public_groups(aggregate: Aggregate, policy: Policy) -> Select | None:
    return public_groups(aggregate.input, aggregate.keys, policy, partial(is_public, policy=policy))


def _groups(aggregate: Aggregate, policy: Policy, dialect: Dialect) -> Select | None:
    groups = _public_groups(aggregate, policy)
    if groups is None:
        _refuse_individuals(aggregate, policy)
        return None
    if not is_public(groups.relation, groups.columns, policy):
        raise AssertionError("a group set must read only public facts")
    # One group too many is enough to refuse, so the database need not finish a huge set.
    groups = in_total_order(Select(Limit(groups.relation, (), MAX_GROUPS + 1), groups.columns), policy)
    dialect.harden(groups)
    return groups


def _refuse_individuals(aggregate: Aggregate, policy: Policy) -> None:
    """No threshold would ever let such a group through, and an empty answer would mislead."""
    known = facts(aggregate.input, policy)
    for found in effects(aggregate.input, reads(*expressions(aggregate)), policy).values():
        spellings = (known.spelled(anchor.reference.columns, aggregate.keys) for anchor in found.anchors)
        if found.action and (keys := sorted(", ".join(c.name for c in key) for key in spellings if key)):
            raise WouldReveal(
                f"grouping by {keys[0]} would list individuals",
                "Group by something that many share, or aggregate these groups again in an outer query.",
            )
    # Rows with two owners have no anchor, yet each group of an owning key still goes with one entity.
    for names in _owning_keys(aggregate, policy):
        if key := known.spelled(names, aggregate.keys):
            raise WouldReveal(
                f"grouping by {', '.join(c.name for c in key)} would list individuals",
                "Group by something that many share. Totals for each entity need rows with one owner: ask the"
                " curator for `same_owner`, and for `not_null` on those keys.",
            )


def _owning_keys(aggregate: Aggregate, policy: Policy) -> Iterator[tuple[Column, ...]]:
    felt = actions(aggregate.input, reads(*expressions(aggregate)), policy)
    for owners in (ownership(policy, p) for p in policy.protections if felt[p.name]):
        for scan in scans(aggregate.input):
            if scan.table in owners.tables - {owners.entity}:
                yield from (tuple(map(scan.column, key.columns)) for key in owners.keys(scan.table))


def _refuse_listing(call: AggregateCall) -> None:
    picks_one = call.name in ("mode", "any_value") or (call.name in ("min", "max") and call.type.is_text)
    if picks_one or call.name.endswith("agg"):
        raise WouldReveal(
            f"{call.name}() would reveal the values of individual rows",
            "Count the rows for each value instead, with GROUP BY.",
        )
