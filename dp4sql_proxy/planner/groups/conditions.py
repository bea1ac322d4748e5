"""What a query's conditions say about its keys."""

from dp4sql_proxy.algebra.equalities import uncast
from dp4sql_proxy.algebra.ir import Call, Constant, Expr
from dp4sql_proxy.algebra.walk import reads


def listed_values(condition: Expr, expr: Expr) -> list[Expr] | None:
    """Constants, one of which the expression equals wherever the condition holds."""
    match condition:
        case Call("and", parts):
            lists = (listed_values(part, expr) for part in parts)
            return min((values for values in lists if values is not None), key=len, default=None)
        case Call("or", parts):
            every = [listed_values(part, expr) for part in parts]
            return None if None in every else [value for values in every for value in values or ()]
        case Call("is null", (operand,)) if uncast(operand) == expr:
            return [Constant(None, expr.type)]
        case Call("=" | "is not distinct from", (value, operand)) if uncast(operand) == expr:
            return _constants(expr, [value])
        case Call("=" | "is not distinct from" | "in", (operand, *values)) if uncast(operand) == expr:
            return _constants(expr, values)
    return None


def _constants(expr: Expr, values: list[Expr]) -> list[Expr] | None:
    # As the clocks go forward two timestamps equal one timestamptz, and its cast gives only one of them.
    is_ambiguous = any((expr.type.name, value.type.name) == ("timestamp", "timestamptz") for value in values)
    return None if reads(*values) or is_ambiguous else values
