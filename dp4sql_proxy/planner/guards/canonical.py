"""One spelling for equal values, so that a group's key does not show which of its rows came first."""

from dp4sql_proxy.algebra.ir import Cast, Constant, Expr
from dp4sql_proxy.algebra.signatures import call, element_of, kind
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards.times import span
from dp4sql_proxy.planner.guards.values import any_value
from dp4sql_proxy.policy.types import TEXT, SqlType


def canonical(expr: Expr) -> Expr:
    """An equal value of the same type. It cannot raise if `expr` cannot, so apply it after the guards."""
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
            return call("justify_interval", span(any_value(expr)).expr)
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
