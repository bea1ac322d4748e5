"""Expressions for people to read: without the casts and quoting that printed SQL needs."""

from dp4sql_proxy.algebra.ir import AggregateCall, Call, Case, Cast, Column, Constant, Expr
from dp4sql_proxy.policy.types import quote_text


def describe(expr: Expr) -> str:
    match expr:
        case Column(name):
            return name
        case Constant(text, type):
            if text is None:
                return "NULL"
            return text if type.is_number or type.name == "bool" else quote_text(text)
        case Cast(operand):
            return describe(operand)
        case Case(branches, otherwise):
            arms = " ".join(f"WHEN {describe(test)} THEN {describe(result)}" for test, result in branches)
            return f"CASE {arms} ELSE {describe(otherwise)} END"
        case Call("in", (operand, *items)):
            return f"({describe(operand)} IN ({', '.join(map(describe, items))}))"
        case Call("is null", (operand,)):
            return f"({describe(operand)} IS NULL)"
        case Call(name, args) if len(args) > 1 and (not name.isidentifier() or name in ("and", "or")):
            return f"({f' {name.upper()} '.join(map(describe, args))})"
        case Call(name, args):
            return f"{name}({', '.join(map(describe, args))})"


def describe_call(call: AggregateCall) -> str:
    args = ", ".join(map(describe, (*call.args, *(key.expr for key in call.order))))
    text = f"{call.name}({'DISTINCT ' * call.distinct}{args or ('*' if call.name == 'count' else '')})"
    return f"{text} FILTER {describe(call.filter)}" if call.filter else text
