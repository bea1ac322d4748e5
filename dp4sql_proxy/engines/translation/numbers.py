"""Calls and casts on numbers."""

import math
from dataclasses import replace
from fractions import Fraction

from dp4sql_proxy.engines.translation import decimals
from dp4sql_proxy.engines.translation.terms import DIGITS, Term, Writer, any_term
from dp4sql_proxy.policy.types import FLOAT8, INT4, NUMERIC, SqlType

_SYNONYMS = {
    "@": "abs",
    "mod": "%",
    "ceiling": "ceil",
    "|/": "sqrt",
    "log10": "log",
    "^": "power",
    "pow": "power",
}
_THROUGH_FLOATS = ("sqrt", "ln", "log", "exp", "power")


def number_call(w: Writer, name: str, args: list[Term], type: SqlType) -> Term | None:
    name = _SYNONYMS.get(name, name)
    if name == "width_bucket" and len(args) == 4:
        return _width_bucket(w, *args)
    if type.is_integer:
        return _integer_call(w, name, args, type)
    if type.is_float:
        return _float_call(w, name, args, type)
    match name, args:
        case "+" | "-" | "*", [a, b]:
            return decimals.arithmetic(w, name, a, b)
        case "/", [a, b]:
            return decimals.quotient(w, a, b)
        case "%", [a, b]:
            return decimals.remainder(a, b)
        case "+" | "-" | "abs", [x]:
            return _signed(name, x)
        case "round" | "trunc" | "floor" | "ceil", [x]:
            return decimals.rounded(w, name, x)
        case "round" | "trunc", [x, places] if places.text is not None:
            return decimals.rounded(w, name, x, int(places.text))
        case "sign", [x]:
            return decimals.from_integer(Term(f"sign({x.sql})", INT4, -1, 1))
        case "trim_scale", [x]:
            return replace(x, padded=False)
        case "power", [x, exponent] if exponent.text is not None and exponent.low == 2:
            return replace(decimals.arithmetic(w, "*", x, x), padded=False)
        case _ if name in _THROUGH_FLOATS:
            result = _float_call(w, name, [decimals.to_float(w, x) for x in args], FLOAT8)
            return result and decimals.from_float(w, result)
    return None


def number_cast(w: Writer, x: Term, type: SqlType) -> Term:
    if type.is_integer:
        return _to_integer(w, x, type)
    if type.is_float:
        x = decimals.to_float(w, x) if x.kind == "numeric" else x
        if type.name == "float4" and x.kind == "float8":
            return Term(f"TRY_CAST({x.sql} AS {w.type_name(type)})", type)
        return Term(f"CAST({x.sql} AS {w.type_name(type)})", type, nullable=x.nullable)
    x = decimals.from_integer(x) if x.type.is_integer else decimals.from_float(w, x) if x.type.is_float else x
    if not type.modifiers:
        return replace(x, type=type)
    precision, scale = (*type.modifiers, 0)[:2]
    if not 0 <= scale <= min(precision, decimals.MOST_SCALE):
        raise w.refusal(f"numeric({precision}, {scale})")
    shape = any_term("", replace(type, modifiers=(min(precision, DIGITS), scale)))
    narrowed = f"TRY_CAST({x.sql} AS DECIMAL({min(precision, DIGITS)}, {scale}))"
    return replace(shape, sql=f"CAST({narrowed} AS {decimals.type_of(shape)})", type=type)


def _signed(name: str, x: Term) -> Term:
    if name == "+":
        return x
    low, high = (-x.high, -x.low) if name == "-" else (0, x.size)
    return replace(x, sql=f"(- {x.sql})" if name == "-" else f"abs({x.sql})", low=low, high=high, text=None)


def _integer_call(w: Writer, name: str, args: list[Term], type: SqlType) -> Term | None:
    args = [_to_integer(w, x, type) for x in args]
    match name, args:
        case "+" | "-" | "*", [a, b]:
            corners = [decimals.OPERATORS[name](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
            result = Term(f"({a.sql} {name} {b.sql})", type, min(corners), max(corners))
            result = replace(result, nullable=a.nullable or b.nullable, exact=a.exact or b.exact)
        case "/" | "%", [a, b]:
            sql = w.spell(f"integer {name}", a, f"NULLIF({b.sql}, CAST(0 AS {w.type_name(type)}))")
            sql = f"CAST({sql} AS {w.type_name(type)})"
            # The lowest integer has no opposite.
            return replace(any_term(sql if b.low > -1 else f"TRY({sql})", type), exact=a.exact)
        case "+" | "-" | "abs", [x]:
            result = _signed(name, x)
        case "&" | "|" | "#", [a, b]:
            return any_term(f"CAST({w.spell(f'integer {name}', a, b)} AS {w.type_name(type)})", type)
        case _:
            return None
    return result if _is_within(result, type) else any_term(f"TRY({result.sql})", type)


def _is_within(x: Term, type: SqlType) -> bool:
    room = any_term("", type)
    return room.low <= x.low and x.high <= room.high


def _to_integer(w: Writer, x: Term, type: SqlType) -> Term:
    if x.type.is_float:
        return any_term(f"TRY_CAST({w.spell('round(float8)', x)} AS {w.type_name(type)})", type)
    if x.type == type:
        return x
    whole = replace(x, type=type, low=math.floor(x.low), high=math.ceil(x.high), scale=0, padded=True)
    if _is_within(whole, type):
        return replace(whole, sql=f"CAST({x.sql} AS {w.type_name(type)})", text=None if x.scale else x.text)
    return any_term(f"TRY_CAST({x.sql} AS {w.type_name(type)})", type)


def _float_call(w: Writer, name: str, args: list[Term], type: SqlType) -> Term | None:
    # Rounding to double first, and then to single, gives what single precision would.
    doubles = [x.sql if x.kind == "float8" else f"CAST({x.sql} AS DOUBLE)" for x in args]
    primitive = f"{name}({', '.join(['float8'] * len(args))})"
    match name, doubles:
        case "+" | "-" | "*", [a, b]:
            sql = f"({a} {name} {b})"
        case "/", [a, b]:
            sql = f"({a} / NULLIF({b}, 0))"
        case "+" | "-", [x]:
            sql = f"({name} {x})"
        case _ if w.knows(primitive):
            sql = w.spell(primitive, *doubles)
        case _:
            return None
    result = Term(w.spell("float result", sql), FLOAT8)
    return result if type == FLOAT8 else number_cast(w, result, type)


def _width_bucket(w: Writer, x: Term, low: Term, high: Term, count: Term) -> Term | None:
    if low.text is None or high.text is None or count.text is None:
        return None

    def apply(name: str, *args: Term) -> Term:
        result = number_call(w, name, list(args), x.type)
        assert result is not None
        return result

    offset, width, buckets = apply("-", x, low), apply("-", high, low), number_cast(w, count, x.type)
    if x.type.name == NUMERIC.name:
        place = apply("/", apply("*", offset, buckets), width)
    else:
        place = apply("*", buckets, apply("/", offset, width))
    most = int(Fraction(count.text))

    def bucket(sql: str) -> str:
        outside = f"WHEN {sql} < 0 THEN 0 WHEN {sql} >= {most} THEN {most + 1}"
        return f"CASE {outside} ELSE TRY(CAST({sql} AS INTEGER) + 1) END"

    return Term(w.let(apply("floor", place).sql, bucket), INT4, 0, most + 1)
