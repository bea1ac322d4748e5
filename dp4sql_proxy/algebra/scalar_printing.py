"""Prints scalar expressions as PostgreSQL. The result needs no parentheses around it, wherever it stands."""

import re
from collections.abc import Callable, Sequence

from dp4sql_proxy.algebra.ir import Call, Case, Cast, Column, Constant, Expr
from dp4sql_proxy.algebra.signatures import NTH, RECORD, element_of, quantified
from dp4sql_proxy.policy.types import UNKNOWN, SqlType, quote_name, quote_text

# Call(LET, (body, *values)) computes each value once. In the body, Call(LOCAL, (i,)) stands for values[i].
LET = "let in"
LOCAL = "local value"

# No operator may hold the start of a comment.
_OPERATOR = re.compile(r"(?!.*(--|/\*))[-+*/<>=~!@#%^&|`?]+")
_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")


def print_expr(expr: Expr, name_of: Callable[[Column], str]) -> str:
    match expr:
        case Column():
            return name_of(expr)
        case Constant(text, type):
            return _cast("NULL" if text is None else quote_text(text), type)
        case Cast(operand, type):
            return _cast(print_expr(operand, name_of), type)
        case Case(branches, otherwise):
            arms = (
                f"WHEN {print_expr(test, name_of)} THEN {print_expr(then, name_of)}"
                for test, then in branches
            )
            return f"CASE {' '.join(arms)} ELSE {print_expr(otherwise, name_of)} END"
    return _call(expr, [print_expr(arg, name_of) for arg in expr.args])


def print_type(type: SqlType) -> str:
    # An array type's own name may have been cut or changed to make it unique.
    element = element_of(type)
    return type.sql if element is None else f"{element.sql}[]"


def _cast(operand: str, type: SqlType) -> str:
    return operand if type in (UNKNOWN, RECORD) else f"{operand}::{print_type(type)}"


def _call(call: Call, args: Sequence[str]) -> str:
    name = call.name
    match name, call.args:
        case "and" | "or", _:
            return f"({f' {name.upper()} '.join(args)})"
        case "not", _:
            return f"(NOT {args[0]})"
        case "is null", _:
            return f"({args[0]} IS NULL)"
        case "is not distinct from", _:
            return f"({args[0]} IS NOT DISTINCT FROM {args[1]})"
        case "in", [operand, _, *_] if element_of(operand.type):
            return f"({args[0]} IN ({', '.join(args[1:])}))"
        case "in", _:
            # IN itself may be expanded into comparisons, each with a copy of the operand.
            return f"({args[0]} = ANY (ARRAY[{', '.join(args[1:])}]))" if args[1:] else "false"
        case "coalesce" | "nullif" | "least" | "greatest" | "row", _:
            return f"{name.upper()}({', '.join(args)})"
        case "array", _:
            return f"ARRAY[{', '.join(args)}]" if args else _cast("ARRAY[]", call.type)
        case "subscript", _:
            return f"(({args[0]}){''.join(f'[{index}]' for index in args[1:])})"
        case "slice", _:
            return f"(({args[0]})[{args[1]}:{args[2]}])"
        case "collate", [_, Constant(str(collation))]:
            return f"({args[0]} COLLATE {quote_name(collation)})"
        case "variadic", _:
            return f"VARIADIC {args[0]}"
        case "named", [_, Constant(str(parameter))]:
            return f"{quote_name(parameter)} => {args[0]}"
        case "margin", _:
            return f"dp4sql.margin({', '.join(args)})"
        case _, [Constant(str(index))] if name == LOCAL:
            return f"once.v{int(index)}"
        case _ if name == NTH:
            skipped = f"GREATEST({args[1]}, 1) - 1"
            return f"(SELECT pg_catalog.unnest({args[0]}) WHERE {args[1]} > 0 OFFSET {skipped} LIMIT 1)"
        case _ if name == LET:
            # OFFSET keeps the planner from copying the values into the body.
            values = ", ".join(f"{value} AS v{index}" for index, value in enumerate(args[1:]))
            return f"(SELECT {args[0]} FROM (SELECT {values} OFFSET 0) AS once)"
    if (parts := quantified(name)) and _OPERATOR.fullmatch(parts[0]):
        # The cast keeps a subquery from being read as the rows to compare with.
        return f"({args[0]} {name.upper()} ({_cast(args[1], call.args[1].type)}))"
    if _OPERATOR.fullmatch(name):
        return f"({name} {args[0]})" if len(args) == 1 else f"({args[0]} {name} {args[1]})"
    return f"pg_catalog.{name if _PLAIN_NAME.fullmatch(name) else quote_name(name)}({', '.join(args)})"
