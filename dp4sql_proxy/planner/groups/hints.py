"""Saying why keys have no public set, and what would give them one."""

from dp4sql_proxy.algebra.ir import Expr
from dp4sql_proxy.algebra.walk import in_order, reads
from dp4sql_proxy.inference.ranges.bounds import INFINITY
from dp4sql_proxy.inference.ranges.literals import is_ordered
from dp4sql_proxy.inference.ranges.times import is_moment
from dp4sql_proxy.planner.groups.clocks import reading
from dp4sql_proxy.planner.groups.listing import NoGroups, TooMany
from dp4sql_proxy.planner.groups.scenarios import Scenario
from dp4sql_proxy.policy.types import DATE


def unlisted(part: Expr, scenario: Scenario) -> NoGroups:
    """For the part of a key that cannot be listed."""
    clock = reading(part)
    value = clock.operand if clock else part
    columns, bounds = in_order(reads(value)), scenario.scope.bounds(value)
    name = " and ".join(str(scenario.stored.get(column, column.name)) for column in columns)
    is_stored = all(column in scenario.stored for column in columns)
    if not is_ordered(value.type):
        return NoGroups(
            f"The values of {name} are not public.",
            "Name the groups that you want with IN (...) in WHERE, or with CASE.",
            f"declare `values` for {name}" if is_stored else "",
        )
    if not bounds.is_finite:
        missing = (
            "upper bound" if bounds.low > -INFINITY else "lower bound" if bounds.high < INFINITY else "range"
        )
        return NoGroups(
            f"No {missing} is known for {name}.",
            "Bound it on both sides, in WHERE or with LEAST and GREATEST, or name the groups with CASE.",
            f"declare a `range` for {name}"
            if is_stored
            else "declare the `range` or `max_frequency` behind it",
        )
    if clock or (bounds.step and (value.type.is_number or value.type == DATE)):
        return TooMany(f"The range of {name}")
    buckets = (
        "date_trunc" if is_moment(value.type) else "floor or width_bucket" if value.type.is_number else "CASE"
    )
    return NoGroups(f"{name} can take any value in its range.", f"Put it in buckets, with {buckets}.")
