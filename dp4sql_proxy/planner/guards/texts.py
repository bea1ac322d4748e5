"""Guards for text. Little here can raise but by running out of memory, so most guards bound a length."""

import math
import re
from dataclasses import replace

from dp4sql_proxy.algebra.ir import Call, Constant, Expr
from dp4sql_proxy.algebra.signatures import LIKES, MATCHES, call, table
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.planner.guards.values import (
    BYTES_PER_CHARACTER,
    Bound,
    Rule,
    Value,
    apply,
    excluding,
    literal,
    provided,
    rehearsed,
    reject_constant,
    require_short_constant,
    required_constant,
    total,
    within,
)
from dp4sql_proxy.policy.types import INT4, TEXT

# In bytes. An analyst can build text for one chosen row alone, so what can be built must be cheap to handle,
# and must stay under PostgreSQL's 1 GB even in each of a row's 1664 columns.
LONGEST_READ = 2**24  # an operand of a call that takes a few times its memory
LONGEST_PART = 2**15  # a stored operand of a call that lengthens it
LONGEST_BUILT = 100_000  # an operand that was itself built
LONGEST_PATTERN = 1000
LONGEST_NEEDLE = 256  # a pattern or sought text that is not a constant
MAX_STEPS = 2**22  # the product of the two lengths in a search
LONGEST_CAPTURED = 2**11  # finding a match's parts takes quadratic time
MAX_REGEX_STATES = 1000
MAX_REGEX_STEPS = 2**20  # states times bytes

_SHORT_NEEDLE = 32
_LONGEST_REPLACEMENT = 100
_WHOLE_ESCAPES = r"^(?:[^\\]|\\.)*$"
_COSTLY_REGEX = re.compile(r"^\*\*\*|\\[1-9c]|\(\?(?!:|i\))")
# An escape or a bracket. Left out are \c and [[.x.]], which could hide where an atom ends.
_REGEX_ATOM = re.compile(
    r"\\[^1-9c]|\[\^?+\]?+(?:\[:[a-z]+:\]|\[(?![.=:])|\\[^1-9c]|[^\[\]\\])*\]", re.DOTALL
)
_REGEX_TOKEN = re.compile(r"\{(\d+)(?:,(\d*))?\}|.", re.DOTALL)


def short(x: Value, limit: int) -> Value:
    if x.high <= limit:
        return x
    require_short_constant(x, limit)
    return provided(x, lambda s: call("<=", call("octet_length", s), literal(limit, INT4)), low=0, high=limit)


def part(x: Value) -> Value:
    """An operand of concatenation. Text doubled again and again soon meets this guard."""
    return short(x, LONGEST_BUILT if x.high <= 2 * LONGEST_BUILT else LONGEST_PART)


def _text(original: Call, *operands: Value, length: Bound) -> Value:
    return apply(original, *operands, low=0, high=length)


def _search(haystack: Value, needle: Value) -> tuple[Value, Value]:
    """For a call that may compare every place of the one with every place of the other."""
    needle = short(needle, LONGEST_NEEDLE if needle.text is None else LONGEST_PATTERN)
    return (
        haystack if needle.high <= _SHORT_NEEDLE else short(haystack, int(MAX_STEPS // needle.high))
    ), needle


def _length(original: Call, x: Value) -> Value:
    return apply(original, x, low=0, high=min(x.high, 2**30))


def _change_case(original: Call, x: Value) -> Value:
    # One letter can become three.
    x = short(x, LONGEST_READ)
    return _text(original, x, length=3 * x.high)


def _excerpt(original: Call, x: Value, *positions: Value) -> Value:
    return _text(original, x, *positions, length=x.high)


def _edge(original: Call, x: Value, count: Value) -> Value:
    length = min(x.high, BYTES_PER_CHARACTER * count.high) if count.low >= 0 else x.high
    return _text(original, x, count, length=length)


def _substring(original: Call, x: Value, start: Value, count: Value) -> Value:
    count = within(count, -1, 2**31)
    return _text(original, x, start, count, length=min(x.high, BYTES_PER_CHARACTER * count.high))


def _trim(original: Call, x: Value, characters: Value) -> Value:
    x, characters = _search(short(x, LONGEST_READ), characters)
    return _text(original, x, characters, length=x.high)


def _position(original: Call, haystack: Value, needle: Value) -> Value:
    return apply(original, *_search(haystack, needle), low=0, high=2**30)


def _split_part(original: Call, x: Value, delimiter: Value, field: Value) -> Value:
    return _text(
        original, *_search(x, delimiter), within(excluding(field, 0), -(2**31), 2**31), length=x.high
    )


def _concatenate(original: Call, a: Value, b: Value) -> Value:
    a, b = part(a), part(b)
    return _text(original, a, b, length=a.high + b.high)


def _pad(original: Call, x: Value, length: Value, *fill: Value) -> Value:
    length = within(length, -(2**31) - 1, LONGEST_PATTERN + 1)
    return _text(original, x, length, *fill, length=BYTES_PER_CHARACTER * max(length.high, 0))


def _grown(x: Value, factor: Bound, limit: int = LONGEST_PART) -> tuple[Value, Bound]:
    """An operand that may be multiplied in length, and the result's length."""
    if factor <= 1:
        return x, x.high
    x = short(x, min(limit, math.floor(2 * LONGEST_BUILT / factor)))
    return x, x.high * factor


def _replace(original: Call, x: Value, old: Value, new: Value) -> Value:
    new = short(new, LONGEST_NEEDLE)
    x, length = _grown(x, math.ceil(new.high / (max(old.high, 1) if old.text is not None else 1)))
    return _text(original, *_search(x, old), new, length=length)


def _translate(original: Call, x: Value, old: Value, new: Value) -> Value:
    x, length = _grown(x, BYTES_PER_CHARACTER, LONGEST_CAPTURED)
    return _text(original, x, short(old, LONGEST_NEEDLE), short(new, LONGEST_NEEDLE), length=length)


def _like(original: Call, x: Value, pattern: Value) -> Value:
    # Matching gives up at the first wildcard that fails, so its time is at most the product of the lengths.
    x, pattern = _search(short(x, LONGEST_READ) if "*" in original.name else x, pattern)
    if pattern.text is None:
        pattern = replace(pattern, expr=call("substring", pattern.expr, Constant(_WHOLE_ESCAPES, TEXT)))
    elif not re.fullmatch(_WHOLE_ESCAPES, pattern.text, re.DOTALL):
        reject_constant(pattern, "is a LIKE pattern that ends with the escape character")
    return apply(original, x, pattern)


def _like_escape(original: Call, pattern: Value, escape: Value) -> Value:
    if len(required_constant(escape, "the ESCAPE character")) > 1:
        reject_constant(escape, "is longer than one character")
    pattern = short(pattern, LONGEST_NEEDLE // 2)
    return _text(original, pattern, escape, length=2 * pattern.high)


def regex_states(pattern: Expr) -> int:
    """The size of a regular expression. One that is no constant is refused elsewhere."""
    return _states(_skeleton(_source(pattern) or ""))


def _source(pattern: Expr) -> str | None:
    match pattern:
        case Call("similar_to_escape", [Constant(str(source))]):
            return source.replace("%", ".*")
    return pattern.text if isinstance(pattern, Constant) else None


def _skeleton(source: str) -> str:
    return _REGEX_ATOM.sub("a", source[:LONGEST_PATTERN])


def _regex(pattern: Value) -> tuple[Value, int]:
    """A constant pattern that is valid and runs in linear time, and the longest text that it may search."""
    if (source := _source(pattern.expr)) is None:
        source = required_constant(pattern, "a regular expression")
    states = _states(skeleton := _skeleton(source))
    if _COSTLY_REGEX.search(skeleton) or len(source) > LONGEST_PATTERN or states > MAX_REGEX_STATES:
        raise Unsupported(
            "this regular expression could take too long on protected data",
            f"Leave out back-references, lookaround and large counts. Keep it under {LONGEST_PATTERN} bytes.",
        )
    if not _is_well_formed(skeleton):
        reject_constant(pattern, "is not a regular expression that can be read")
    return rehearsed(pattern, call("~", Constant("", TEXT), pattern.expr)), MAX_REGEX_STEPS // max(states, 1)


def _is_well_formed(skeleton: str) -> bool:
    try:
        re.compile(skeleton)
    except (re.error, RecursionError):
        return False
    return "[" not in skeleton


def _states(skeleton: str) -> int:
    """The size of a regular expression with its counted repetitions written out."""
    sizes, last = [0], 1  # of each open group, and of what a count would repeat
    for token in _REGEX_TOKEN.finditer(skeleton):
        if token[0] == "(":
            sizes.append(0)
            continue
        if token[1]:
            last *= max(int(token[2] or token[1]), 1)
        else:
            last = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
        sizes[-1] += last
    return sum(sizes)


def _match(original: Call, x: Value, pattern: Value) -> Value:
    pattern, longest = _regex(pattern)
    return apply(original, short(x, longest), pattern)


def _similar_to(original: Call, pattern: Value) -> Value:
    required_constant(pattern, "the pattern of SIMILAR TO")
    _regex(replace(pattern, expr=replace(original, args=(pattern.expr,))))
    if '\\"' in (pattern.text or ""):
        reject_constant(pattern, "holds a separator, which only SUBSTRING uses")
    return apply(original, pattern)


def _captured(original: Call, x: Value, pattern: Value) -> Value:
    x = short(x, LONGEST_CAPTURED)
    return _text(original, x, _regex(pattern)[0], length=x.high)


def _regexp_replace(original: Call, x: Value, pattern: Value, new: Value, *flags: Value) -> Value:
    if flags and not set(required_constant(flags[0], "the flags of regexp_replace")) <= set("gic"):
        reject_constant(flags[0], "holds a flag other than g, i and c")
    required_constant(new, "the replacement of regexp_replace")
    new = short(new, _LONGEST_REPLACEMENT)
    # Each place may match, and each two bytes of the replacement may stand for the match.
    longest = LONGEST_CAPTURED // 2 if flags and "g" in (flags[0].text or "") else LONGEST_CAPTURED
    x, length = _grown(short(x, longest), 1 + 2 * new.high, longest)
    return _text(original, x, _regex(pattern)[0], new, *flags, length=length + new.high)


RULES: dict[tuple[str, tuple[str, ...]], Rule] = table(
    ("length char_length character_length octet_length", "text|bpchar", _length),
    ("length octet_length", "bytea", _length),
    ("ascii hashtext", "text", total),
    ("starts_with ^@", "text text", total),
    ("md5", "text", lambda original, x: _text(original, x, length=32)),
    ("lower upper initcap", "text", _change_case),
    ("reverse", "text", _excerpt),
    ("btrim ltrim rtrim", "text", lambda original, x: _excerpt(original, short(x, LONGEST_READ))),
    ("btrim ltrim rtrim", "text text", _trim),
    ("left right", "text int4", _edge),
    ("substr substring", "text int4", _excerpt),
    ("substr substring", "text int4 int4", _substring),
    ("position strpos", "text text", _position),
    ("split_part", "text text int4", _split_part),
    ("||", "text text", _concatenate),
    ("lpad rpad", "text int4", _pad),
    ("lpad rpad", "text int4 text", _pad),
    ("replace", "text text text", _replace),
    ("translate", "text text text", _translate),
    (LIKES, "text|bpchar text", _like),
    ("like_escape", "text text", _like_escape),
    (MATCHES, "text|bpchar text", _match),
    ("similar_to_escape", "text", _similar_to),
    ("substring", "text text", _captured),
    ("regexp_replace", "text text text", _regexp_replace),
    ("regexp_replace", "text text text text", _regexp_replace),
)
