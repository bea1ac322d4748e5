"""One spelling for equal values, so that a group's key does not show which of its rows came first."""

from collections.abc import Mapping
from functools import cache

from dp4sql_proxy.algebra.ir import Call, Case, Cast, Column, Constant, Expr, Extend, Relation
from dp4sql_proxy.algebra.literals import read_interval
from dp4sql_proxy.algebra.signatures import call, element_of, kind
from dp4sql_proxy.algebra.walk import nodes, operands
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards.times import span
from dp4sql_proxy.planner.guards.values import any_value
from dp4sql_proxy.policy.types import TEXT, SqlType


def canonical(expr: Expr, source: Relation | None = None) -> Expr:
    """An equal value of the same type. It cannot raise if `expr` cannot, so apply it after the guards.

    `source` defines the columns that `expr` reads.
    """
    type = expr.type
    if has_one_spelling(type):
        return expr
    match kind(type):
        case "numeric":  # 1.0 and 1.00
            return call("trim_scale", expr)
        case "float4" | "float8":  # -0 and 0
            return call("+", expr, Constant("0", type))
        case "bpchar":  # 'a' and 'a '
            return Cast(Cast(expr, TEXT), type)
        case "interval":  # 1 day and 24 hours
            extensions = (node for node in nodes(source) if isinstance(node, Extend)) if source else ()
            in_days = _has_no_months(expr, dict(output for node in extensions for output in node.outputs))
            respelt = call("justify_hours" if in_days else "justify_interval", span(any_value(expr)).expr)
            # It may have grown. If a later guard made it NULL, its group would pass for the NULL group.
            return span(any_value(respelt)).expr
    raise Unsupported(
        f"a value of the type {type.name} cannot be a group's key on protected data",
        "Group by its text, or by a part of it such as document ->> 'key'.",
    )


def has_one_spelling(type: SqlType) -> bool:
    name = kind(element_of(type) or type)
    if name in ("numeric", "bpchar"):
        return bool(type.modifiers)
    # The guard of a row makes its fields canonical.
    return name not in ("float4", "float8", "interval", "jsonb", "numrange")


def _has_no_months(interval: Expr, definitions: Mapping[Column, Expr]) -> bool:
    """Such as a difference of timestamps, which must show as 396 days and not as 1 year 1 mon 6 days."""

    @cache
    def holds(expr: Expr) -> bool:
        match expr:
            case Column():
                return expr in definitions and holds(definitions[expr])
            case Constant(text):
                return text is None or ((parts := read_interval(text)) is not None and not parts.months)
            case Case() | Call("+" | "-" | "*" | "/" | "date_trunc" | "coalesce" | "least" | "greatest"):
                return all(holds(operand) for operand in operands(expr) if kind(operand.type) == "interval")
        return False

    return holds(interval)
