"""Guards for reading and writing text in a format.

Text is read only if a regular expression shows that PostgreSQL will accept it. These expressions mean the
same to Python, which checks constants, and to PostgreSQL, which checks columns. They spell out their
character classes, since `\\d` and case folding follow the locale.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from dp4sql_proxy.algebra.build import all_of, any_of
from dp4sql_proxy.algebra.ir import Call, Constant, Expr
from dp4sql_proxy.algebra.signatures import FLOAT, STAMP, call, table
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards.numbers import tame
from dp4sql_proxy.planner.guards.texts import short
from dp4sql_proxy.planner.guards.times import YEAR, movable, span
from dp4sql_proxy.planner.guards.values import (
    Rule,
    Value,
    apply,
    literal,
    provided,
    rehearsed,
    reject_constant,
    required_constant,
)
from dp4sql_proxy.policy.types import INT4, TEXT

LONGEST_FORMAT = 100
FOUR_DIGIT_YEARS = (-YEAR, 10_000 * YEAR)
SPACE = "[ \t\r\n]*"
_LONGEST_INPUT = 300

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_ANY_YEAR = "[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9]"
_FOURTHS = "0[48]|[2468][048]|[13579][26]"
_LEAP_YEAR = f"[0-9]{{2}}(?:{_FOURTHS})|(?:{_FOURTHS})00"
# Every real date is of one of these kinds: years, months, days. `?` marks a zero that may be left out.
_CALENDAR = (
    (_ANY_YEAR, range(1, 13), "0?[1-9]|1[0-9]|2[0-8]"),
    (_ANY_YEAR, (1, *range(3, 13)), "29|30"),
    (_ANY_YEAR, (1, 3, 5, 7, 8, 10, 12), "31"),
    (_LEAP_YEAR, (2,), "29"),
)
_CLOCK = {
    "HH24": "0?[0-9]|1[0-9]|2[0-3]",
    "MI": "0?[0-9]|[1-5][0-9]",
    "SS": "0?[0-9]|[1-5][0-9]",
    "MS": "[0-9]{1,3}",
    "US": "[0-9]{1,6}",
}
_FIELD_OF = {"YYYY": "year", "MM": "month", "MON": "month", "MONTH": "month", "DD": "day", "MS": "US"}
_FORMAT_FIELDS = "YYYY|MONTH|MON|MM|DD|HH24|MI|SS|MS|US"
_FORMAT_TOKEN = re.compile(f'{_FORMAT_FIELDS}|{_FORMAT_FIELDS.lower()}|Month|Mon|"T"|, |[-/.:, ]')
_SEPARATOR = "[-/.:, ]"


def matching(x: Value, patterns: Sequence[str], what: str, space: str = SPACE) -> Value:
    """The text if one of the patterns matches it, and otherwise NULL.

    Matching takes time in proportion to the pattern's size, so the small and likely ones come first.
    """
    wholes = [f"^{space}(?:{pattern}){space}$" for pattern in patterns]
    if x.text is not None:
        if x.high > _LONGEST_INPUT or not any(re.fullmatch(whole, x.text, re.DOTALL) for whole in wholes):
            reject_constant(x, f"is not {what} in a form that can be read from text")
        return x
    limit = literal(_LONGEST_INPUT, INT4)
    # The planner compiles them, or the time that this takes would show whether any row got here.
    regexes = [Value(Constant(whole, TEXT)) for whole in wholes]
    regexes = [rehearsed(regex, call("~", Constant("", TEXT), regex.expr)) for regex in regexes]

    def matches(text: Expr) -> Expr:
        tests = any_of(call("~", call("left", text, limit), regex.expr) for regex in regexes)
        return all_of([call("<=", call("octet_length", text), limit), tests])

    return provided(x, matches, high=_LONGEST_INPUT)


def any_case(word: str) -> str:
    return "".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word)


def _calendar(parts: Sequence[str], padded: bool, others: Mapping[str, str] | None = None) -> list[str]:
    """Patterns for the real dates in a layout: up to the 28th, and after. Other parts are patterns."""
    kinds = []
    for years, months, days in _CALENDAR:
        names = [_MONTH_NAMES[month - 1] for month in months]
        fields = {
            "YYYY": years,
            "MM": "|".join(f"0?{month}" if month < 10 else str(month) for month in months),
            "MON": "|".join(any_case(name[:3]) for name in names),
            "MONTH": "|".join(map(any_case, names)),
            "NAME": "|".join(f"{any_case(name[:3])}(?:{any_case(name[3:])})?" for name in names),
            "DD": days,
            **(others or {}),
        }
        if padded:
            fields = {name: pattern.replace("0?", "0") for name, pattern in fields.items()}
        kinds.append("".join(f"(?:{fields[part]})" if part in fields else part for part in parts))
    return [kinds[0], "|".join(kinds[1:])] if "DD" in parts else kinds[:1]


_TIME = "(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]{1,9})?)?"
_OFFSET = "(?: ?(?:Z|UTC|[-+](?:0[0-9]|1[0-5])(?::?[0-5][0-9])?))?"
_ISO_DATES = _calendar(("YYYY", "-", "MM", "-", "DD"), padded=False)
_OTHER_DATES = "|".join(
    pattern
    for parts, padded in (
        (("YYYY", "/", "MM", "/", "DD"), False),
        (("YYYY", "MM", "DD"), True),
        (("NAME", " ", "DD", ",? ", "YYYY"), False),
        (("DD", " ", "NAME", " ", "YYYY"), False),
    )
    for pattern in _calendar(parts, padded)
)
_MOMENTS = (
    *(f"(?:{date})(?:[ T]{_TIME}{_OFFSET})?" for date in _ISO_DATES),
    f"(?:{_OTHER_DATES})(?: {_TIME}{_OFFSET})?|-?infinity",
)
_HEX = "[0-9a-fA-F]"
_AMOUNTS = "".join(
    f"(?:[-+]?[0-9]{{1,{digits}}}(?:[.][0-9]{{1,6}})? ?(?:{units})(?: |$))?"
    for digits, units in ((3, "years?"), (4, "mons?|months?"), (4, "weeks?"), (6, "days?"))
)
_SMALL_AMOUNTS = "".join(
    f"(?:[-+]?[0-9]{{1,{digits}}} ?(?:{units})(?: |$))?"
    for digits, units in ((7, "hours?"), (9, "mins?|minutes?"), (9, "secs?|seconds?"))
)
_DURATION = f"(?:{_SMALL_AMOUNTS}|[-+]?[0-9]{{1,7}}:[0-5][0-9](?::[0-5][0-9](?:[.][0-9]{{1,6}})?)?)"
_TRUTHS = ("t", "true", "y", "yes", "on", "1", "f", "false", "n", "no", "off", "0")

# What a cast from text accepts.
INPUTS: dict[str, Sequence[str]] = {
    "integer": ["[-+]?[0-9]+"],
    "numeric": ["[-+]?(?:[0-9]+(?:[.][0-9]*)?|[.][0-9]+)(?:[eE][-+]?[0-9]{1,3})?", "NaN|-?Infinity"],
    "bool": ["|".join(map(any_case, _TRUTHS))],
    "uuid": [f"{_HEX}{{8}}(?:-?{_HEX}{{4}}){{3}}-?{_HEX}{{12}}"],
    "date": _MOMENTS,
    "timestamp": _MOMENTS,
    "timestamptz": _MOMENTS,
    "time": [_TIME, f"(?:{'|'.join(_ISO_DATES)}) {_TIME}"],
    "interval": ["[-+]?[0-9]{1,9}(?:[.][0-9]{1,6})?", f"(?=[-+]?[0-9]){_AMOUNTS}{_DURATION}"],
}

_NUMBER_FORMAT = re.compile(r"(?:FM)?[L$]?S?[90][90,G]*(?:[.D][90]*)?%?", re.IGNORECASE)
# DDDD is the day of the year and then of the week, which an interval lacks.
_INTERVAL_FORMAT = re.compile(r'(?:FM|HH24|HH12|HH|MI|SS|MS|US|MM|YYYY|DD(?!D)|"[^"\\]*"|[-/.:, ])*')


def _read_moment(original: Call, x: Value, format: Value) -> Value:
    text = required_constant(short(format, LONGEST_FORMAT), f"the format of {original.name}")
    tokens = _format_tokens(text, original.name)
    is_field = [token[0].isalpha() for token in tokens]
    parts = [t if t[0].isalpha() or t == ", " else "T" if t == '"T"' else _SEPARATOR for t in tokens]
    # The text may end before the time of day, or before any field of it.
    date_end = 1 + max(i for i, token in enumerate(tokens) if is_field[i] and token not in _CLOCK)
    layout = parts[:date_end]
    for i in range(date_end, len(parts)):
        layout += ["(?:", parts[i]] if is_field[i - 1] else [parts[i]]
    # PostgreSQL ignores what follows the last field.
    layout += ["(?:[^0-9].*)?" * is_field[-1], ")?" * layout.count("(?:")]
    # Where two fields touch, only their widths tell them apart.
    padded = any(a and b for a, b in pairwise(is_field))
    widths = {"MS": "[0-9]{3}", "US": "[0-9]{6}"} if padded else {}
    patterns = _calendar(layout, padded, {**_CLOCK, **widths})
    x = matching(x, patterns, f"a date in the format {text}", space=" *")
    return apply(original, x, format, low=FOUR_DIGIT_YEARS[0], high=FOUR_DIGIT_YEARS[1], special=False)


def _format_tokens(format: str, function: str) -> list[str]:
    """Fields and separators, if the format is one whose every valid input we can describe."""
    written = _FORMAT_TOKEN.findall(format)
    tokens = [token.upper() for token in written]
    fields = [_FIELD_OF.get(token, token) for token in tokens if token[0].isalpha()]
    if not (
        "".join(written) == format
        and "year" in fields
        and ("month" in fields or "day" not in fields)
        and len(set(fields)) == len(fields)
        and tokens[0][0].isalpha()
        and all(a[0].isalpha() or b[0].isalpha() for a, b in pairwise(tokens))
        and not any(a in ("MON", "MONTH") and b[0].isalpha() and b != "YYYY" for a, b in pairwise(tokens))
    ):
        raise Unsupported(
            f'the format "{format}" of {function} is not supported in a query on protected data',
            "Use YYYY with MM, Mon, Month, DD, HH24, MI, SS, MS or US, each once, or write a typed constant.",
        )
    return tokens


def _write(original: Call, x: Value, format: Value) -> Value:
    text = required_constant(short(format, LONGEST_FORMAT), "the format of to_char")
    if x.kind in ("timestamp", "timestamptz"):
        x = movable(x)
    elif not (_INTERVAL_FORMAT if x.kind == "interval" else _NUMBER_FORMAT).fullmatch(text):
        raise Unsupported(
            f'the format "{text}" of to_char is not supported for the type {x.kind} on protected data',
            "Use a format such as FM999,990.00 for a number, or HH24:MI:SS for an interval.",
        )
    elif x.kind == "interval":
        x = span(x, 100 * YEAR)
    elif x.kind == "numeric":
        x = tame(x)
    return apply(original, x, format, low=0, high=16 * (len(text.encode()) + 1))


RULES: dict[tuple[str, tuple[str, ...]], Rule] = table(
    ("to_date to_timestamp", "text text", _read_moment),
    ("to_char", f"{STAMP}|interval|int4|int8|{FLOAT}|numeric text", _write),
)
