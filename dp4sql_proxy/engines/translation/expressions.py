"""Translating scalar expressions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from fractions import Fraction

from dp4sql_proxy.algebra.build import all_of, predicate
from dp4sql_proxy.algebra.ir import Call, Case, Cast, Column, Constant, Expr
from dp4sql_proxy.algebra.literals import read_number
from dp4sql_proxy.algebra.signatures import COMPARISONS, common_type, element_of, kind, plain
from dp4sql_proxy.engines.translation import decimals
from dp4sql_proxy.engines.translation.conversions import cast, constant, output
from dp4sql_proxy.engines.translation.numbers import number_call
from dp4sql_proxy.engines.translation.terms import Term, Writer, any_term
from dp4sql_proxy.engines.translation.texts import bounded, text_call
from dp4sql_proxy.engines.translation.times import MOMENTS, time_call
from dp4sql_proxy.policy.types import BOOL, FLOAT8, INT8, NUMERIC, TEXT, TIMESTAMP, TIMESTAMPTZ, SqlType

_STRPTIME = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S", "US": "%f"}


def translate(w: Writer, expr: Expr, columns: Mapping[Column, Term]) -> Term:
    return w.compilable(_translate(w, expr, columns))


def _translate(w: Writer, expr: Expr, columns: Mapping[Column, Term]) -> Term:
    def each(*exprs: Expr) -> list[Term]:
        return [_translate(w, part, columns) for part in exprs]

    match expr:
        case Column():
            return columns[expr]
        case Constant(text, type):
            return constant(w, text, type)
        case Cast(operand, type):
            return cast(w, _translate(w, operand, columns), type)
        case Case(_, otherwise) if _is_shortcut(expr):
            return _translate(w, otherwise, columns)
        case Case(branches, otherwise, type):
            tests = each(*(test for test, _ in branches))
            shape, (*results, other) = unify(w, each(*(result for _, result in branches), otherwise), type)
            arms = " ".join(
                f"WHEN {test.sql} THEN {result}" for test, result in zip(tests, results, strict=True)
            )
            return replace(shape, sql=f"CASE {arms} ELSE {other} END")
        case Call("least", (Call("greatest", (operand, Constant(str(low)))), Constant(str(high))), type) if (
            clamped := _clamp(w, _translate(w, operand, columns), low, high, type)
        ):
            return clamped
        case Call(_, (operand, _)) if _drops_non_finite(expr):
            return _translate(w, operand, columns)  # a DECIMAL is always finite
        case Call("to_date" | "to_timestamp", (Constant(str(text)), Constant(str(layout))), type):
            return constant(w, _strptime(w, text, layout), type)
    return _call(w, expr.name, each(*expr.args), expr.type)


def unify(w: Writer, terms: Sequence[Term], type: SqlType) -> tuple[Term, list[str]]:
    """The shape of a value that is one of these, and each of them in that shape."""
    terms = [w.value(x if plain(x.type) == plain(type) else cast(w, x, plain(type))) for x in terms]
    nullable = any(x.nullable for x in terms)
    if kind(type) == "numeric":
        shape = replace(decimals.hull(terms), type=type, nullable=nullable)
        return shape, [decimals.reshaped(x, shape) for x in terms]
    low, high, exact = min(x.low for x in terms), max(x.high for x in terms), any(x.exact for x in terms)
    summed = all(x.summed or not x.size for x in terms)
    return Term("", type, low, high, nullable=nullable, exact=exact, summed=summed), [x.sql for x in terms]


def _is_shortcut(case: Case) -> bool:
    """CASE WHEN x is in range THEN x ELSE the clamp of x END, a quicker way to write the clamp."""
    match case.branches, case.otherwise:
        case [(test, x)], Call("least", [Call("greatest", [operand, low]), high]):
            while isinstance(operand, Call) and (operand.name == "coalesce" or _drops_non_finite(operand)):
                operand = operand.args[0]
            return operand == x and test == all_of([predicate(">=", x, low), predicate("<=", x, high)])
    return False


def _drops_non_finite(call: Call) -> bool:
    match call:
        case Call("nullif", [_, Constant(str(text), SqlType("numeric"))]):
            return read_number(text) is None
    return False


def _clamp(w: Writer, x: Term, low: str, high: str, type: SqlType) -> Term | None:
    floor, ceiling = (read_number(bound) if type.is_number else None for bound in (low, high))
    if floor is None or ceiling is None or floor > ceiling or type.is_float or plain(x.type) != plain(type):
        return None
    if x.nullable:
        x = _call(w, "coalesce", [x, constant(w, low, type)], type)
    clamped = decimals.clamp(w, x, Fraction(floor), Fraction(ceiling))
    if not type.is_integer:
        return clamped
    ends = [constant(w, str(end), type) for end in (clamped.low, clamped.high)]
    return replace(clamped, sql=f"least(greatest({x.sql}, {ends[0].sql}), {ends[1].sql})", padded=True)


def _call(w: Writer, name: str, args: list[Term], type: SqlType) -> Term:
    if result := time_call(w, name, args, type):
        return result
    args = [w.value(x) for x in args]
    match name, args:
        case "and" | "or", _:
            return Term(f"({f' {name.upper()} '.join(x.sql for x in args)})", BOOL)
        case "not", [x]:
            return Term(f"(NOT {x.sql})", BOOL)
        case "is null", [x]:
            return Term(f"({x.sql} IS NULL)", BOOL, nullable=False)
        case _, [a, b] if name in COMPARISONS or name == "is not distinct from":
            return Term(_compare(w, name.upper(), a, b), BOOL)
        case "in", [x, *listed]:
            return Term(_among(w, x, listed), BOOL)
        case "nullif", [a, b]:
            sql = f"CASE WHEN {_compare(w, '=', a, b)} THEN NULL ELSE {a.sql} END"
            is_plain = a.type == b.type and a.kind != "numeric"
            return replace(a, sql=f"NULLIF({a.sql}, {b.sql})" if is_plain else sql, nullable=True, text=None)
        case "coalesce" | "least" | "greatest", _:
            shape, parts = unify(w, args, type)
            listed_parts = ", ".join(parts)
            skips_null = name != "coalesce" and shape.nullable
            sql = w.spell(name, listed_parts) if skips_null else f"{name}({listed_parts})"
            return replace(shape, sql=sql if parts[1:] else parts[0], nullable=all(x.nullable for x in args))
        case "concat", _:
            texts = [replace(x, sql=output(w, x), type=TEXT) for x in args]
            joined = " || ".join(f"COALESCE({bounded(x, x.sql)}, '')" for x in texts)
            return Term(f"({joined})", TEXT, nullable=False)
        case "= any", [x, array] if element_of(array.type) == plain(x.type):
            return Term(w.spell("among", x, array), BOOL)
        case "array", [x, *_] if x.kind == "text" or x.type.is_integer or x.type.is_float:
            return Term(w.spell("array", ", ".join(x.sql for x in args)), type)
        case "collate", [x, Term(text="C")]:
            return x
    result = text_call(w, name, args, type)
    if result is None and type.is_number and all(x.type.is_number for x in args):
        result = number_call(w, name, args, type)
    return result or any_term(w.spell(f"{name}({', '.join(x.kind for x in args)})", *args), type)


def _comparable(w: Writer, terms: Sequence[Term]) -> list[Term]:
    kinds = {x.kind for x in terms}
    if len(kinds) == 1:
        type = None
    elif kinds <= set(MOMENTS):
        type = TIMESTAMPTZ if "timestamptz" in kinds else TIMESTAMP
    elif all(x.type.is_number for x in terms):
        type = FLOAT8 if any(x.type.is_float for x in terms) else NUMERIC if "numeric" in kinds else INT8
    else:
        type = common_type(x.type for x in terms)
    if kinds & {"jsonb", "array"}:
        raise w.refusal("comparing JSON or arrays")
    return [x if type is None else cast(w, x, type) for x in terms]


def _compare(w: Writer, symbol: str, a: Term, b: Term) -> str:
    a, b = _comparable(w, [a, b])
    return decimals.compare(w, symbol, a, b) if a.kind == "numeric" else f"({a.sql} {symbol} {b.sql})"


def _among(w: Writer, x: Term, listed: list[Term]) -> str:
    terms = _comparable(w, [x, *listed])
    if not listed or (terms[0].kind == "numeric" and not decimals.fits(terms)):
        return f"({' OR '.join(_compare(w, '=', x, item) for item in listed) or 'false'})"
    _, (subject, *items) = unify(w, terms, terms[0].type)
    return f"({subject} IN ({', '.join(items)}))"


def _strptime(w: Writer, text: str, layout: str) -> str:
    pattern = layout
    for field, directive in _STRPTIME.items():
        pattern = pattern.replace(field, directive)
    try:
        return datetime.strptime(text, pattern).isoformat(" ")
    except ValueError:
        raise w.refusal(f'the format "{layout}"', "Write the date in ISO form, with a cast.") from None
