"""Gives one form to calls that PostgreSQL can spell in several, and reads the clock."""

import re
from collections.abc import Sequence
from functools import partial, reduce

from dp4sql_proxy.algebra.build import TRUE, not_null, when
from dp4sql_proxy.algebra.casts import fold_cast
from dp4sql_proxy.algebra.ir import Call, Cast, Column, Constant, Expr
from dp4sql_proxy.algebra.signatures import RECORD, call, element_of, kind, plain
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.policy.types import (
    DATE,
    FLOAT8,
    INT4,
    TEXT,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    UNKNOWN,
    SqlType,
)

_NOW = re.compile(r"(?P<date>[-\d]+)[ T](?P<time>[:.\d]+)(?P<zone>[-+][:\d]+)")
_CLOCKS = {
    **dict.fromkeys(
        ("now", "current_timestamp", "transaction_timestamp", "statement_timestamp"),
        (r"\g<date> \g<time>\g<zone>", TIMESTAMPTZ),
    ),
    "localtimestamp": (r"\g<date> \g<time>", TIMESTAMP),
    "current_date": (r"\g<date>", DATE),
    "localtime": (r"\g<time>", TIME),
    "current_time": (r"\g<time>\g<zone>", SqlType("timetz")),
}
_SYNONYMS = {"current_role": "current_user", "user": "current_user", "current_catalog": "current_database"}
# With one argument, these functions are the casts to the types that they are named after.
_CAST_FUNCTIONS = {"date", "time", "timestamp", "timestamptz", "text", "numeric", "bool"} | {
    "int2", "int4", "int8", "float4", "float8",
}  # fmt: skip
_JSON_PATHS = {
    "json_extract_path": "#>",
    "jsonb_extract_path": "#>",
    "json_extract_path_text": "#>>",
    "jsonb_extract_path_text": "#>>",
}
# The deparser leaves out the coercions of arguments in SQL's special syntax for these functions.
_SPECIAL_SYNTAX = {"substring", "btrim", "ltrim", "rtrim", "position", "overlay", "timezone"}
_COERCIONS = {"varchar": TEXT, "bpchar": TEXT, "name": TEXT, "int2": INT4, "date": TIMESTAMPTZ}
_MOMENTS = ("date", "timestamp", "timestamptz")
_RANGES = {
    "int4range": "int4",
    "int8range": "int8",
    "numrange": "numeric",
    "daterange": "date",
    "tsrange": "timestamp",
    "tstzrange": "timestamptz",
}
_MOST_COUNTED = 20  # each argument of num_nulls() nests the sum that stands for it one deeper
_INTERVAL_PARTS = {
    **dict.fromkeys(("years", "months", "weeks", "days", "hours", "mins"), INT4),
    "secs": FLOAT8,
}


def lower_function(name: str, args: Sequence[Expr], now: str | None) -> Expr:
    """A function or binary operator."""
    name = name.removeprefix("pg_catalog.")
    match name, args:
        case "dp4sql.margin", _:
            return Call("margin", tuple(args), FLOAT8)
        case _ if "." in name:
            raise Unsupported(f"the function {name} is not supported", "Use built-in functions.")
        case _ if name in _CLOCKS:
            return _clock(name, args, now)
        case "age", [moment] if kind(moment.type) in ("timestamp", "timestamptz"):
            return call("age", fold_cast(_clock("current_date", (), now), plain(moment.type)), moment)
        case "extract" | "date_part" | "date_trunc", [Constant(str(field), type), *rest]:
            return call(name, Constant(field.lower(), type), *rest)
        case "overlaps", _ if all(kind(arg.type) in (*_MOMENTS, "interval") for arg in args):
            return _overlaps(args)
        case ("<@", [x, Call(range_type, ends)]) | ("@>", [Call(range_type, ends), x]) if (
            _RANGES.get(range_type) == kind(x.type) and _is_simple(x) and (test := _in_range(x, ends))
        ):
            return test
        case "format", [Constant(str(template)), *values] if parts := _formatted(template, values):
            return call("concat", *parts)
        case "num_nulls" | "num_nonnulls", _ if len(args) <= _MOST_COUNTED and all(map(_is_no_row, args)):
            tests = (call("is null", arg) if name == "num_nulls" else not_null(arg) for arg in args)
            ones: list[Expr] = [when(test, Constant("1", INT4), Constant("0", INT4)) for test in tests]
            return reduce(partial(call, "+"), ones)
        case "enum_range", [Constant(_, type)] if type.labels:
            return call("array", *(Constant(label, type) for label in type.labels))
        case "string_to_array", [Constant(str(text)), Constant(str(separator))] if text and separator:
            return call("array", *(Constant(item, TEXT) for item in text.split(separator)))
        case "make_interval", _:
            return call(name, *_interval_parts(args))
        case "||", [Constant(str(start)) as left, Constant(str(end)) as right] if (
            left.type == right.type == TEXT
        ):
            return Constant(start + end, TEXT)  # so that a pattern such as $1 || '%' counts as a constant
        case "||", [left, right] if TEXT in (left.type, right.type) and all(map(_is_scalar, args)):
            return call(name, fold_cast(left, TEXT), fold_cast(right, TEXT))
        case _, [document, Call("variadic", [path])] if name in _JSON_PATHS:
            return call(_JSON_PATHS[name], document, path)
        case _, [operand] if name in _CAST_FUNCTIONS and operand.type != UNKNOWN:
            return fold_cast(operand, SqlType(name))
        case _ if name in _SPECIAL_SYNTAX:
            return call(name, *(fold_cast(arg, _COERCIONS.get(kind(arg.type), arg.type)) for arg in args))
    return call(_SYNONYMS.get(name, name), *args)


def _clock(name: str, precision: Sequence[Expr], now: str | None) -> Expr:
    """A constant, so that every statement of one answer, on either server, reads the same time."""
    found = _NOW.fullmatch(now or "")
    if found is None:
        raise Unsupported(f"{name} is not available here", "Write the date or time as a constant.")
    template, type = _CLOCKS[name]
    digits = tuple(int(digit.text or 0) for digit in precision if isinstance(digit, Constant))
    return fold_cast(Constant(found.expand(template), type), SqlType(type.name, digits))


def _interval_parts(args: Sequence[Expr]) -> list[Expr]:
    given: dict[str | None, Expr] = {}
    for position, arg in zip(_INTERVAL_PARTS, args, strict=False):
        match arg:
            case Call("named", [value, Constant(part)]):
                given[part] = value
            case _:
                given[position] = arg
    return [given.get(part, Constant("0", type)) for part, type in _INTERVAL_PARTS.items()]


def _overlaps(args: Sequence[Expr]) -> Expr:
    """With the casts that the deparser leaves out, and with each length turned into an end."""
    kinds = {kind(arg.type) for arg in args}
    type = TIMESTAMP if "timestamp" in kinds and "timestamptz" not in kinds else TIMESTAMPTZ
    ends = [arg if kind(arg.type) == "interval" else fold_cast(arg, type) for arg in args]
    for start in (0, 2):
        if kind(ends[start + 1].type) == "interval" and _is_simple(ends[start]):
            ends[start + 1] = call("+", ends[start], ends[start + 1])
    return call("overlaps", *ends)


def _formatted(template: str, values: Sequence[Expr]) -> list[Expr] | None:
    """The arguments of a concat, if the template has nothing but a `%s` for each value."""
    first, *rest = texts = template.split("%s")
    if len(rest) != len(values) or any("%" in text for text in texts) or not all(map(_is_known, values)):
        return None
    pairs = zip(values, (Constant(text, TEXT) for text in rest), strict=True)
    return [Constant(first, TEXT), *(part for pair in pairs for part in pair)]


def _in_range(x: Expr, args: Sequence[Expr]) -> Expr | None:
    """As two comparisons, from which groups and bounds can be inferred."""
    match *args, Constant("[)", TEXT):
        case [low, high, Constant("[)" | "[]" | "(]" | "()" as ends), *_]:
            above = call(">=" if ends[0] == "[" else ">", x, low)
            below = call("<=" if ends[1] == "]" else "<", x, high)
            if all(isinstance(end, Constant) and end.text for end in (low, high)):
                return call("and", above, below)
            if _is_simple(low) and _is_simple(high):
                # An end that is NULL is open. Ends in the wrong order would raise, and so give NULL.
                ordered, *inside = (call("coalesce", t, TRUE) for t in (call("<=", low, high), above, below))
                return when(call("and", not_null(x), ordered), call("and", *inside))
    return None


def _is_simple(expr: Expr) -> bool:
    """Whether naming it twice cannot compound."""
    return _is_simple(expr.operand) if isinstance(expr, Cast) else isinstance(expr, Column | Constant)


def _is_scalar(expr: Expr) -> bool:
    return _is_known(expr) and not element_of(expr.type)


def _is_no_row(expr: Expr) -> bool:
    """IS NULL looks into a row's fields, and num_nulls does not."""
    return _is_known(expr) and expr.type != RECORD and kind(expr.type) != "unknown"


def _is_known(expr: Expr) -> bool:
    return expr.type != UNKNOWN
