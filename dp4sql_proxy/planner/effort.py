"""How long a query's expressions can take on one row.

With `CASE WHEN id = 7 AND age = 40 THEN …`, an analyst can spend that time on one person's rows alone. The
analyst chooses the expressions and their constants, so those are taken at their worst. Stored values are
taken to be of a usual size.
"""

from collections.abc import Callable
from dataclasses import dataclass

from dp4sql_proxy.algebra.ir import Call, Case, Cast, Column, Constant, Expr, Extend, Relation, Scan, Union
from dp4sql_proxy.algebra.signatures import COMPARISONS, LIKES, MATCHES, element_of, kind, quantified
from dp4sql_proxy.algebra.walk import defined, expressions, inputs, operands, reads
from dp4sql_proxy.planner.guards.numbers import NUMERIC_DIGITS
from dp4sql_proxy.planner.guards.texts import LONGEST_BUILT, LONGEST_PATTERN, regex_states

# In seconds, each near the worst that PostgreSQL needs.
_PER_CALL = 20e-9
_PER_BYTE = 5e-9  # of an operand
_PER_CALENDAR = 0.5e-6  # a call that may work out a date's fields or its time zone
_PER_SERIES = 20e-6  # a logarithm or a power of a numeric
_PER_DIGIT_PAIR = 0.2e-9  # in a product or a quotient of numerics
_PER_PAIR = 2e-9  # of a byte that is searched and a byte that is sought
_PER_STATE = 10e-9  # of a regular expression, for each byte that is searched

_USUAL_BYTES, _SCALAR_BYTES = 64, 16
_CALENDRICAL = ("timestamp", "timestamptz")
_LONG_KINDS = ("json", "jsonb", "array", "bytea", "record")
_SERIES = ("ln", "log", "log10", "exp", "^", "power", "pow", "sqrt")
_SEARCHES = (*LIKES.split(), "position", "strpos", "split_part", "replace", "translate")
_SEARCHES += ("btrim", "ltrim", "rtrim", "string_to_array", "@>", "<@", "&&")
_REGEXES = (*MATCHES.split(), "substring", "regexp_replace")


@dataclass(frozen=True, slots=True)
class _Value:
    seconds: float
    size: int  # in bytes


def effort(relation: Relation, counts: Callable[[Relation], bool] = lambda node: True) -> float:
    """The seconds that one row can take, in the expressions of the operators that count."""
    known: dict[Column, _Value] = {}

    def visit(node: Relation) -> float:
        seconds = sum(map(visit, inputs(node)), 0.0)
        if isinstance(node, Scan):
            return seconds
        if isinstance(node, Extend):  # PostgreSQL computes such a column anew wherever it is named
            known.update({column: _value(expr, known) for column, expr in node.outputs})
            return seconds
        values = [_value(expr, known) for expr in expressions(node)]
        if isinstance(node, Union):  # and so it does through a union
            for i, column in enumerate(node.columns):
                sources = [_value(own[i], known) for _, own in node.branches]
                known[column] = _Value(max(x.seconds for x in sources), max(x.size for x in sources))
        else:
            longest = max((value.size for value in values), default=_USUAL_BYTES)
            known.update({column: _Value(0, longest) for column in defined(node) if _may_be_long(column)})
        return seconds + (sum(value.seconds for value in values) if counts(node) else 0)

    return visit(relation)


def _value(expr: Expr, known: dict[Column, _Value]) -> _Value:
    match expr:
        case Column():
            return known.get(expr) or _Value(0, _USUAL_BYTES if _may_be_long(expr) else _SCALAR_BYTES)
        case Constant(text):
            return _Value(0, len(text or ""))
    parts = [_value(operand, known) for operand in operands(expr)]
    sizes = [part.size for part in parts]
    size = _SCALAR_BYTES
    if _may_be_long(expr) or expr.type.name == "numeric":
        size = min(_size(expr, sizes), 2 * (LONGEST_BUILT if _may_be_long(expr) else NUMERIC_DIGITS))
    return _Value(sum(part.seconds for part in parts) + _PER_CALL + _own_seconds(expr, sizes, size), size)


def _own_seconds(expr: Expr, sizes: list[int], result: int) -> float:
    linear = _PER_BYTE * (sum(sizes) + result)
    match expr:
        case Case() | Call("coalesce" | "and" | "or" | "not" | "is null"):
            return 0
        case Call(name) if (name == "in" or quantified(name)) and not _is_hashed(expr):
            return linear
        case Call(name, (x, *_)) if name == "in" or name in COMPARISONS or quantified(name):
            # A comparison ends with the shorter value, and PostgreSQL hashes a list of constants.
            return _PER_BYTE * min(sizes[0], max(sizes[1:], default=0)) * _may_be_long(x)
        case Call(name, (_, pattern, *_)) if name in _REGEXES and pattern.type.is_text:
            parts = 0 if name in MATCHES.split() else _PER_PAIR * sizes[0] ** 2  # finding them is quadratic
            return linear + _PER_STATE * sizes[0] * regex_states(pattern) + parts
        case Call(name, (_, _, *_)) if name in _SEARCHES:
            return linear + _PER_PAIR * sizes[0] * sizes[1]
        case Call(name, _, type) if name in _SERIES and type.name == "numeric":
            return _PER_SERIES
        case Call("*" | "/" | "%" | "mod" | "div", _, type) if type.name == "numeric":
            return _PER_DIGIT_PAIR * sizes[0] * sizes[1]
        case Call() | Cast() if any(x.type.name in _CALENDRICAL for x in (expr, *operands(expr))):
            return linear + _PER_CALENDAR * bool(reads(expr))
    return linear if any(map(_may_be_long, (expr, *operands(expr)))) else 0


def _is_hashed(test: Call) -> bool:
    """Any other list is searched from end to end."""
    is_lookup = test.name == "in" or quantified(test.name) in (("=", "any"), ("<>", "all"))
    types = [element_of(arg.type) or arg.type for arg in test.args]
    is_one_type = len({"text" if type.is_text else type.name for type in types}) == 1
    return is_lookup and is_one_type and not reads(*test.args[1:])


def _size(expr: Expr, sizes: list[int]) -> int:
    match expr:
        case Case() | Call("coalesce" | "nullif" | "least" | "greatest"):
            return max(sizes)
        case Call("md5"):
            return 32
        case Call("lpad" | "rpad", (_, length, *_)):
            text = length.text if isinstance(length, Constant) else None
            return int(text) if text and text.isdecimal() else LONGEST_PATTERN
        case Call("replace", (_, Constant(str(old)), _)) if old:
            return sizes[0] * max(1, -(-sizes[2] // len(old)))
        case Call("regexp_replace", (_, _, Constant(str(new)), *flags)) if not any(
            not isinstance(flag, Constant) or "g" in (flag.text or "") for flag in flags
        ):  # one match is replaced, and each escape may stand for all of it
            return sizes[0] * max(1, new.count("\\")) + len(new)
        case Call("replace" | "regexp_replace"):
            return sizes[0] * max(1, sizes[2])
    return sum(sizes)


def _may_be_long(expr: Expr) -> bool:
    return expr.type.is_text or kind(expr.type) in _LONG_KINDS
