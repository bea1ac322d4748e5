"""Saying why keys have no public set, and what would give them one."""

from dp4sql_proxy.algebra.ir import Expr
from dp4sql_proxy.algebra.walk import in_order, reads
from dp4sql_proxy.inference.ranges.times import is_moment
from dp4sql_proxy.planner.groups.clocks import reading
from dp4sql_proxy.planner.groups.listing import MAX_GROUPS, NoGroups
from dp4sql_proxy.planner.groups.scenarios import Scenario
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import TableColumn, TableName


class TooMany(NoGroups):
    def __init__(self, subject: str = "The grouping keys") -> None:
        super().__init__(
            f"{subject} could make more than {MAX_GROUPS:,} groups.",
            "Group more coarsely, or narrow the range in WHERE.",
        )


def unlisted(part: Expr, scenario: Scenario, policy: Policy) -> NoGroups:
    """For the part of a key that cannot be listed."""
    clock = reading(part)
    value = clock.operand if clock else part
    stored = [stored_column(column, scenario, policy) for column in in_order(reads(value))]
    names = (
        f"{s[0]}.{s[1].name}" if s else c.name for s, c in zip(stored, in_order(reads(value)), strict=True)
    )
    name, bounds = " and ".join(dict.fromkeys(names)), scenario.scope.bounds(value)
    is_stored = any(stored)
    if not (value.type.is_number or is_moment(value.type) or value.type.name in ("time", "interval")):
        return NoGroups(
            f"The values of {name} are not public.",
            "Name the groups that you want with IN (...) in WHERE, or with CASE.",
            f"declare `values` for {name}" if is_stored else "",
        )
    if not bounds.is_finite:
        missing = (
            "upper bound"
            if bounds.low > -float("inf")
            else "lower bound"
            if bounds.high < float("inf")
            else "range"
        )
        return NoGroups(
            f"No {missing} is known for {name}.",
            "Bound it on both sides in WHERE, or name the groups with CASE.",
            f"declare a `range` for {name}"
            if is_stored
            else "declare a `range` or `max_frequency` for what it is computed from",
        )
    if clock or (bounds.step and (value.type.is_number or value.type.name == "date")):
        return TooMany(f"The range of {name}")
    bucket = (
        "date_trunc"
        if is_moment(value.type)
        else "floor or width_bucket"
        if value.type.is_number
        else "EXTRACT"
    )
    return NoGroups(f"{name} can take any value in its range.", f"Put it in buckets, with {bucket}.")


def stored_column(expr: Expr, scenario: Scenario, policy: Policy) -> tuple[TableName, TableColumn] | None:
    for scan in scenario.scans:
        for column in scan.columns:
            if column is expr:
                return scan.table, policy.tables[scan.table].columns[column.name]
    return None
