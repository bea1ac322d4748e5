"""Guards for JSON, arrays and network addresses."""

from dataclasses import replace

from dp4sql_proxy.algebra.build import all_of
from dp4sql_proxy.algebra.ir import Call, Cast, Constant, Expr
from dp4sql_proxy.algebra.signatures import call, element_of, kind, table
from dp4sql_proxy.algebra.walk import reads
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards.comparisons import require_comparable
from dp4sql_proxy.planner.guards.values import (
    Rule,
    Value,
    apply,
    literal,
    provided,
    require_short_constant,
    required_constant,
    total,
)
from dp4sql_proxy.policy.types import INT4, TEXT

LONGEST_JSON = 2**20
_LONGEST_SEPARATOR = 4
_MOST_JOINED = 10_000

_SOUND_ESCAPES = r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F]"
_UNSOUND_ESCAPES = r"\\u(?:0000|[dD][89a-fA-F])"
_STRINGS = r'"(?:[^"\\]|\\.)*"'
_HUGE_NUMBERS = "[eE][-+]?[0-9]{4}|[0-9]{250}"


def readable(x: Value) -> Value:
    """The json type stores \\u0000 and half a surrogate pair, and raises when asked to read them."""
    if x.kind != "json" or not x.special:
        return x

    def is_sound(document: Expr) -> Expr:
        return _lacks(document, _UNSOUND_ESCAPES, outside=_SOUND_ESCAPES)

    return provided(x, is_sound, special=False)


def convertible(x: Value) -> Value:
    """json that fits jsonb, whose numbers are numerics."""

    def fits(document: Expr) -> Expr:
        return all_of(
            [_lacks(document, _HUGE_NUMBERS, _STRINGS), _lacks(document, _UNSOUND_ESCAPES, _SOUND_ESCAPES)]
        )

    return provided(x, fits, special=False)


def holding(x: Value, json_type: str) -> Value:
    return provided(x, lambda d: call("=", call(f"{kind(d.type)}_typeof", d), Constant(json_type, TEXT)))


def _lacks(document: Expr, pattern: str, outside: str) -> Expr:
    text = Cast(document, TEXT)
    head = call("left", text, literal(LONGEST_JSON, INT4))
    rest = call("regexp_replace", head, *(Constant(arg, TEXT) for arg in (outside, "", "g")))
    is_short = call("<=", call("octet_length", text), literal(LONGEST_JSON, INT4))
    return all_of([is_short, call("!~", rest, Constant(pattern, TEXT))])


def _member(original: Call, document: Value, key: Value) -> Value:
    document = readable(document)
    result = apply(original, document, key)
    return replace(result, special=False, high=LONGEST_JSON) if document.kind == "json" else result


def _array_length(original: Call, document: Value) -> Value:
    return apply(original, holding(readable(document), "array"), low=0)


def _joined(original: Call, array: Value, separator: Value) -> Value:
    """The result must stay under 1 GB.

    Each text in an array has a header of four bytes, so with no longer a separator the result is shorter than
    the array. The other types have short texts, and their number is limited.
    """
    element = element_of(array.type) or array.type
    if not (element.is_text or element.is_integer or kind(element) in ("bool", "enum", "uuid")):
        raise Unsupported(
            f"array_to_string of an array of {element.name} is not supported in a query on protected data",
            "Use an array of text, integers, booleans, enums or uuid.",
        )
    required_constant(separator, "the separator of array_to_string")
    require_short_constant(separator, _LONGEST_SEPARATOR)
    if not element.is_text:
        array = provided(array, lambda a: call("<=", call("cardinality", a), literal(_MOST_JOINED, INT4)))
    return apply(original, array, separator, low=0)


def _containment(original: Call, a: Value, b: Value) -> Value:
    if reads(a.expr) and reads(b.expr):
        raise Unsupported(
            f"one side of {original.name} must be a constant in a query on protected data",
            "To look for one value in an array, write value = ANY (array).",
        )
    require_comparable(original.name, a.type, b.type)
    return apply(original, a, b)


RULES: dict[tuple[str, tuple[str, ...]], Rule] = table(
    ("-> ->>", "json|jsonb text|int4", _member),
    ("#> #>>", "json|jsonb array", _member),
    ("?", "jsonb text", total),
    ("?| ?&", "jsonb array", total),
    ("@> <@", "jsonb jsonb", _containment),
    ("jsonb_typeof", "jsonb", lambda original, x: apply(original, x, high=7)),
    ("json_typeof", "json", lambda original, x: apply(original, readable(x), high=7)),
    ("jsonb_array_length", "jsonb", _array_length),
    ("json_array_length", "json", _array_length),
    ("@> <@ &&", "array array", _containment),
    ("cardinality", "array", total),
    ("array_length", "array int4", total),
    ("array_to_string", "array text", _joined),
    ("<< <<= >> >>=", "inet inet", total),
)
