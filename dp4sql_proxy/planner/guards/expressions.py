"""Guards an expression from its leaves up: syntax here, and functions and operators by their tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dp4sql_proxy.algebra import walk
from dp4sql_proxy.algebra.ir import Call, Case, Cast, Column, Constant, Expr
from dp4sql_proxy.algebra.nulls import is_strict
from dp4sql_proxy.algebra.signatures import COMPARISONS, NTH, element_of, quantified, result_type, signature
from dp4sql_proxy.errors import LimitExceeded, Unsupported
from dp4sql_proxy.planner.guards import documents, formats, numbers, texts, times
from dp4sql_proxy.planner.guards.canonical import canonical
from dp4sql_proxy.planner.guards.casts import guard_cast, printable
from dp4sql_proxy.planner.guards.comparisons import comparable, require_comparable
from dp4sql_proxy.planner.guards.values import (
    BadConstant,
    Value,
    any_value,
    apply,
    constant_value,
    hull,
    require_short_constant,
)
from dp4sql_proxy.policy.types import BOOL, FLOAT8, NUMERIC, TEXT, SqlType

RULES = {**numbers.RULES, **times.RULES, **texts.RULES, **formats.RULES, **documents.RULES}

MAX_COMPUTED_ELEMENTS = 20
MAX_DEPTH = 200

# What is known of each column. Of any other, only its type is.
Known = Mapping[Column, Value]


def guard(expr: Expr) -> Expr:
    """The expression, with NULL wherever it would raise. Raises Unsupported outside the allow-list."""
    return guarded(expr, {}).expr


def is_allowed(expr: Expr) -> bool:
    try:
        guard(expr)
    except Unsupported:
        return False
    return True


def guarded(expr: Expr, known: Known) -> Value:
    _require_shallow(expr)
    value = _guarded(expr, known)
    _require_shallow(value.expr)
    return value


def _require_shallow(expr: Expr) -> None:
    """Later passes recurse over the expression, and some run after the charge."""
    level = [expr]
    for _ in range(MAX_DEPTH):
        if not (level := [operand for part in level for operand in walk.operands(part)]):
            return
    raise LimitExceeded(
        f"an expression is nested more than {MAX_DEPTH} deep, counting the checks that keep it from failing",
        "Compute parts of it in a subquery.",
    )


def _guarded(expr: Expr, known: Known) -> Value:
    match expr:
        case Column():
            return known.get(expr) or any_value(expr)
        case Constant():
            value = constant_value(expr)
            require_short_constant(value, texts.LONGEST_BUILT)
            return replace(value, stored=True)
        case Cast(Cast(operand, SqlType("text")), SqlType("numeric", ())) if operand.type == FLOAT8:
            # Every double's text is a numeric, and keeps the digits that a direct cast drops.
            parts = [_guarded(operand, known)]
            result = any_value(Cast(Cast(parts[0].expr, TEXT), NUMERIC))
        case Cast(operand, type):
            parts = [_guarded(operand, known)]
            is_null = parts[0].expr == Constant(None, operand.type)
            result = any_value(Constant(None, type)) if is_null else guard_cast(parts[0], type)
        case Case():
            return _case(expr, known)
        case Call(_, args, type):
            parts = [_collated(arg, known) if type == BOOL else _guarded(arg, known) for arg in args]
            result = _call(expr, parts)
    return replace(result, stored=all(part.stored for part in parts))


def _collated(operand: Expr, known: Known) -> Value:
    """COLLATE may stand only where it ends, in a test. Handed on in a column, it could meet another
    collation, which raises once there is a row."""
    match operand:
        case Call("collate", [text, Constant("C") as collation]):
            value = _guarded(text, known)
            return replace(value, expr=replace(operand, args=(value.expr, collation)))
    return _guarded(operand, known)


def _case(case: Case, known: Known) -> Value:
    tests = [_guarded(test, known) for test, _ in case.branches]

    def arm(result: Expr) -> Value:
        try:
            return _guarded(result, known)
        except BadConstant:
            # As in CASE WHEN $1 <> 0 THEN x / $1 END, a constant test may be what rules the arm out.
            if all(walk.reads(test.expr) for test in tests):
                raise
            return _guarded(Constant(None, result.type), known)

    arms = _unified([*(arm(result) for _, result in case.branches), arm(case.otherwise)], case.type)
    branches = tuple((test.expr, result.expr) for test, result in zip(tests, arms, strict=False))
    result = hull(Case(branches, arms[-1].expr, case.type), arms)
    return replace(result, stored=all(part.stored for part in (*tests, *arms)))


def _unified(parts: Sequence[Value], type: SqlType) -> list[Value]:
    """The deparser casts the parts to one type. Where our own code has not, the cast gets its guard here."""
    target = replace(type, modifiers=())
    return [part if part.type.name == type.name else guard_cast(part, target) for part in parts]


def _call(original: Call, operands: list[Value]) -> Value:
    name = original.name
    match name:
        case "and" | "or" | "not" | "is null":
            return apply(original, *operands)
        case _ if name in COMPARISONS or name in ("in", "is not distinct from"):
            return apply(original, *comparable(name.upper(), operands))
        case "nullif":
            first, second = comparable("NULLIF", operands)
            expr = replace(original, args=(first.expr, second.expr))
            if first.type.is_number and not walk.reads(first.expr) and first.low == first.high == 0:
                return any_value(expr)  # it may be NULL, so x / nullif($1, 0) is no division by zero
            return replace(first, expr=expr)
        case "coalesce":
            operands = _unified(operands, original.type)
            return hull(apply(original, *operands).expr, operands)
        case "least" | "greatest":
            return _extreme(original, comparable(name.upper(), _unified(operands, original.type)))
        case "concat" | "concat_ws":
            return _concat(original, operands)
        case "array":
            return _collection(original, operands)
        case "row":
            for field in operands:
                require_comparable("a row", field.type, field.type)
            return _collection(original, [replace(x, expr=canonical(x.expr)) for x in operands])
        case "subscript" if operands[0].kind == "array" and all(
            x.kind in ("int2", "int4") for x in operands[1:]
        ):
            return apply(original, *operands)
        case _ if name == NTH and operands[0].kind == "array":
            return apply(original, *operands)
        case _ if (parts_of_name := quantified(name)) and parts_of_name[0] in COMPARISONS:
            return _among(original, *operands)
    types = [operand.type for operand in operands]
    rule = RULES.get(signature(name, types))
    if rule is None:
        raise Unsupported(
            f"{name}({', '.join(type.name for type in types)}) is not supported in a query on protected data,"
            " since it could fail or run long on one person's row",
            "Apply it to the aggregated result instead, or see docs/functions.md for the functions allowed.",
        )
    original = replace(original, type=result_type(name, types))
    if is_strict(original) and any(operand.expr == Constant(None, operand.type) for operand in operands):
        return any_value(Constant(None, original.type))
    try:
        return rule(original, *operands)
    except BadConstant as error:
        raise BadConstant(f"in {name}, {error.message}", error.hint) from None


def _concat(original: Call, operands: list[Value]) -> Value:
    parts = [
        texts.part(guard_cast(x, TEXT) if x.kind in ("json", "jsonb", "numeric") else printable(x))
        for x in operands
    ]
    length = sum(part.high for part in parts) + (
        parts[0].high * len(parts) if original.name == "concat_ws" else 0
    )
    result = apply(original, *parts, low=0, high=length, stored=all(part.stored for part in parts))
    return texts.short(result, 2 * texts.LONGEST_BUILT)


def _collection(original: Call, elements: list[Value]) -> Value:
    """An array or row. Neither may hold another, or it could double in size at each step."""
    computed = [x for x in elements if not isinstance(x.expr, Constant)]
    if (
        len(computed) > MAX_COMPUTED_ELEMENTS
        or any(x.kind in ("array", "json", "jsonb", "bytea", "bit", "varbit") for x in computed)
        or any(x.kind == "array" for x in elements)
    ):
        raise Unsupported(
            f"this {original.name.upper()} is not supported in a query on protected data",
            f"Use one dimension of numbers, dates or text, at most {MAX_COMPUTED_ELEMENTS} not constant.",
        )
    share = texts.LONGEST_BUILT // max(len(computed), 1)
    return apply(
        original, *(texts.short(x, share) if x.type.is_text and x.text is None else x for x in elements)
    )


def _extreme(original: Call, operands: list[Value]) -> Value:
    """A constant bounds LEAST or GREATEST on one side, so a clamp needs no guard after it."""
    result = hull(apply(original, *operands).expr, operands)
    fixed = [x for x in operands if x.text is not None and not x.special and x.type.is_number]
    if not fixed:
        return result
    if original.name == "least":
        result = replace(result, high=min(x.high for x in fixed))
    else:
        result = replace(result, low=max(x.low for x in fixed))
    opposite = "greatest" if original.name == "least" else "least"
    return replace(result, special=any(x.special and not _is_held(x.expr, opposite) for x in operands))


def _is_held(expr: Expr, extreme: str) -> bool:
    return (
        isinstance(expr, Call)
        and expr.name == extreme
        and any(
            isinstance(arg, Constant) and arg.text and not constant_value(arg).special for arg in expr.args
        )
    )


def _among(original: Call, x: Value, array: Value) -> Value:
    element = element_of(array.type) or array.type
    require_comparable(original.name.upper(), x.type, element)
    if x.type.is_float and element.name == NUMERIC.name:
        raise Unsupported(
            f"{original.name.upper()} between a float and an array of numeric is not supported",
            "Cast the value to numeric.",
        )
    return apply(original, guard_cast(x, FLOAT8) if element.is_float and x.kind == "numeric" else x, array)
