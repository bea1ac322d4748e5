"""What an expression does with NULL. Each answer is safe: False means only that we cannot tell."""

from collections.abc import Container

from dp4sql_proxy.algebra.ir import Call, Case, Cast, Column, Constant, Expr
from dp4sql_proxy.algebra.signatures import COMPARISONS, SIGNATURES, kind, signature

# The casts that no guard stands in front of.
_TOTAL_CASTS = {
    "bool": {"int4", "text"},
    "int2": {"int4", "int8", "numeric", "float4", "float8", "text"},
    "int4": {"int8", "numeric", "float4", "float8", "text", "bool"},
    "int8": {"numeric", "float4", "float8", "text"},
    "float4": {"float8"},
    "timestamp": {"date"},
    "text": {"varchar", "bpchar"},
    "varchar": {"text", "bpchar"},
    "bpchar": {"text", "varchar"},
    "enum": {"text"},
    "uuid": {"text"},
}


def rejects_null(condition: Expr, columns: Container[Column]) -> bool:
    """Whether the condition cannot be true when all these columns are NULL."""
    return _cannot_be(True, condition, columns)


def never_null(expr: Expr, not_null_columns: Container[Column]) -> bool:
    """Whether the expression has a value whenever these columns do, even after it has been guarded."""

    def holds(part: Expr) -> bool:
        return never_null(part, not_null_columns)

    match expr:
        case Column():
            return expr in not_null_columns
        case Constant(text):
            return text is not None
        case Cast(operand, type):
            return (
                not type.modifiers
                and kind(type) in _TOTAL_CASTS.get(kind(operand.type), ())
                and holds(operand)
            )
        case Case(branches, otherwise):
            return holds(otherwise) and all(holds(result) for _, result in branches)
        case Call("is null" | "is not distinct from"):
            return True
        case Call("coalesce" | "least" | "greatest", args):
            return any(map(holds, args))
        case Call("and" | "or" | "not", args):
            return all(map(holds, args))
        case Call(name, args) if name in COMPARISONS or name == "in":
            # A numeric that meets a float is cast to it, under a guard.
            is_cast = any(arg.type.is_float for arg in args) and any(
                kind(arg.type) == "numeric" for arg in args
            )
            return not is_cast and all(map(holds, args))
    return False


def is_strict(call: Call) -> bool:
    """Whether any NULL argument makes the call NULL."""
    if call.name in COMPARISONS or call.name in ("not", "collate", "subscript"):
        return True
    return call.name != "overlaps" and signature(call.name, (arg.type for arg in call.args)) in SIGNATURES


def is_null(expr: Expr, columns: Container[Column]) -> bool:
    """Whether the expression is NULL when all these columns are."""
    match expr:
        case Column():
            return expr in columns
        case Constant(text):
            return text is None
        case Cast(operand) | Call("nullif", [operand, _]) | Call("in", [operand, _, *_]):
            return is_null(operand, columns)
        case Case(branches, otherwise):
            return is_null(otherwise, columns) and all(is_null(result, columns) for _, result in branches)
        case Call("coalesce" | "least" | "greatest" | "and" | "or", args):
            return all(is_null(arg, columns) for arg in args)
    return is_strict(expr) and any(is_null(arg, columns) for arg in expr.args)


def _cannot_be(truth: bool, condition: Expr, columns: Container[Column]) -> bool:
    match condition:
        case Constant("true" | "false" as text):
            return (text == "true") != truth
        case Call("not", [operand]):
            return _cannot_be(not truth, operand, columns)
        case Call("and" | "or" as name, args):
            one_is_enough = (name == "and") == truth
            return (any if one_is_enough else all)(_cannot_be(truth, arg, columns) for arg in args)
        case Call("coalesce", args):
            return all(_cannot_be(truth, arg, columns) for arg in args)
        case Call("is null", [operand]):
            return not truth and is_null(operand, columns)
        case Call("= any", [operand, array]):
            return is_null(array, columns) or (truth and is_null(operand, columns))
    return is_null(condition, columns)
