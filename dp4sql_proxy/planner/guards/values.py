"""What is known of an expression's values whatever the data, and the ways to narrow them."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from dp4sql_proxy.algebra.build import not_null, when
from dp4sql_proxy.algebra.casts import INTEGER_BITS
from dp4sql_proxy.algebra.ir import Call, Constant, Expr
from dp4sql_proxy.algebra.literals import SECONDS_PER_DAY, read_day, read_interval, read_number, scale_of
from dp4sql_proxy.algebra.scalar_printing import LET, LOCAL
from dp4sql_proxy.algebra.signatures import call, kind, plain
from dp4sql_proxy.algebra.walk import reads, subexpressions
from dp4sql_proxy.errors import LimitExceeded, Unsupported
from dp4sql_proxy.policy.types import INT4, SqlType

Bound = int | Fraction

UNBOUNDED = 10**1000  # past every limit, so that it is always guarded before any arithmetic
MAX_SCALE = 16383
BYTES_PER_CHARACTER = 4
LONGEST_MONTH = 31
_MAX_COPIED_NODES = 16
_FLOATS = {"float4": (35 * 10**37, 46), "float8": (18 * 10**307, 324)}  # size, scale


class BadConstant(Unsupported):
    """A call that no row could satisfy. It is an error, as in PostgreSQL, and not a column of NULLs."""

    sqlstate = "22023"


class LongConstant(LimitExceeded, Unsupported):
    """A limit on what the backing database is given. Like all that is unsupported, the mirror may run it."""


@dataclass(frozen=True, slots=True)
class Value:
    """An expression that cannot raise.

    Its finite values lie within [low, high]. That is in days for dates and timestamps. For an interval it
    is the sum of its fields' sizes in days, and for text its length in bytes.
    """

    expr: Expr
    low: Bound = -UNBOUNDED
    high: Bound = UNBOUNDED
    special: bool = True  # may be NaN or infinite; for json, may hold an escape that text cannot
    scale: int = MAX_SCALE  # a numeric has no more decimals; a float is 0 or at least 10^-scale in size
    stored: bool = False  # reads no column that PostgreSQL could replace with an expression
    # If the first is still this expression, it is the second, narrowed. A sum of many terms narrows once.
    narrowing: "tuple[Expr, Value] | None" = None

    @property
    def type(self) -> SqlType:
        return self.expr.type

    @property
    def kind(self) -> str:
        return kind(self.expr.type)

    @property
    def size(self) -> Bound:
        return max(-self.low, self.high)

    @property
    def text(self) -> str | None:
        return self.expr.text if isinstance(self.expr, Constant) else None


# From the call as written, and its operands already guarded, to the guarded call.
Rule = Callable[..., Value]


def any_value(expr: Expr, type: SqlType | None = None) -> Value:
    """All that its type, or the given one, allows."""
    type = type or expr.type
    match kind(type), type.modifiers:
        case name, _ if name in INTEGER_BITS:
            limit = 2 ** INTEGER_BITS[name]
            return Value(expr, -limit, limit - 1, special=False, scale=0)
        case name, _ if name in _FLOATS:
            size, scale = _FLOATS[name]
            return Value(expr, -size, size, scale=scale)
        case "numeric", [precision, *rest]:
            scale = rest[0] if rest else 0
            largest = Fraction(10**precision - 1) / Fraction(10) ** scale
            return Value(expr, -largest, largest, scale=max(scale, 0))
        case "varchar" | "bpchar", [length]:
            return Value(expr, 0, BYTES_PER_CHARACTER * length)
    return Value(expr)


def constant_value(constant: Constant) -> Value:
    text, type = constant.text, constant.type
    if text is None:
        return any_value(constant)
    if type.is_number:
        return _number_value(constant, read_number(text))
    if type.is_text:
        return any_value(constant) if type.modifiers else Value(constant, 0, len(text.encode()))
    if kind(type) in ("date", "timestamp", "timestamptz") and (day := read_day(text)):
        return Value(constant, day.toordinal() - 7, day.toordinal() + 8, special=False)  # in any time zone
    if kind(type) == "interval" and (span := read_interval(text)):
        days = LONGEST_MONTH * abs(span.months) + abs(span.days) + abs(span.seconds) / SECONDS_PER_DAY
        return Value(constant, 0, days, special=False)
    return Value(constant)


def _number_value(constant: Constant, number: Decimal | None) -> Value:
    if number is None or constant.type.modifiers or abs(number.adjusted()) > 900:
        return any_value(constant)
    if constant.type.is_float and number and number.adjusted() < 10 - _FLOATS[constant.type.name][1]:
        return replace(any_value(constant), low=-1, high=1, special=False)  # rounded far more coarsely
    exact = Fraction(number)
    slack: Bound = abs(exact) / 10**6 if constant.type.is_float else 0
    return Value(constant, exact - slack, exact + slack, special=False, scale=scale_of(number) + bool(slack))


def apply(original: Call, *operands: Value, **facts: Any) -> Value:
    """The call over these operands, with what is known of its result beyond its type."""
    return replace(any_value(replace(original, args=tuple(operand.expr for operand in operands))), **facts)


def total(original: Call, *operands: Value) -> Value:
    """The rule for a call that no operand can make raise."""
    return apply(original, *operands)


def hull(expr: Expr, parts: Sequence[Value]) -> Value:
    """For an expression whose value is that of one of the parts."""
    parts = [part for part in parts if part.expr != Constant(None, part.type)]
    if not parts or any(plain(part.type) != plain(expr.type) for part in parts):
        return any_value(expr, plain(expr.type))
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    return Value(expr, low, high, any(part.special for part in parts), max(part.scale for part in parts))


def literal(number: Bound, type: SqlType) -> Constant:
    """For a bound with finitely many decimals."""
    places = next(places for places in itertools.count() if (number * 10**places).denominator == 1)
    digits = str(int(number * 10**places))
    zeros = len(digits) - len(digits.rstrip("0"))
    if type.is_integer or (places == 0 and zeros < 10):
        return Constant(digits, plain(type))
    return Constant(f"{digits[: len(digits) - zeros]}e{zeros - places}", plain(type))


def between(expr: Expr, low: Constant | None, high: Constant | None) -> Expr:
    """NULL unless strictly between. It names `expr` once, so nesting it costs nothing.

    GREATEST turns NULL and whatever is too low into the bound, and NULLIF turns the bound into NULL. NaN
    counts as the highest of values.
    """
    for extreme, bound in (("greatest", low), ("least", high)):
        if bound is not None:
            expr = call("nullif", call(extreme, expr, bound), bound)
    return expr


def within(value: Value, low: Bound, high: Bound, *, finite: bool = False) -> Value:
    """A number strictly between the bounds. Unless it must be finite, NaN and the infinities may pass."""
    if value.high <= low or value.low >= high:
        reject_constant(value, "is out of range")
    is_open = finite and value.special
    floor = literal(low, value.type) if is_open or value.low <= low else None
    ceiling = literal(high, value.type) if is_open or value.high >= high else None
    step = 1 if value.type.is_integer else 0
    return replace(
        value,
        expr=between(value.expr, floor, ceiling),
        low=max(value.low, low + step),
        high=min(value.high, high - step),
        special=value.special and not (floor and ceiling),
    )


def excluding(value: Value, number: int) -> Value:
    if not value.low <= number <= value.high:
        return value
    if value.low == value.high:
        reject_constant(value, f"must not be {number}")
    return replace(value, expr=call("nullif", value.expr, literal(number, value.type)))


def shared(values: Sequence[Value], body: Callable[..., Expr]) -> Expr:
    """`body` over the values, for a guard that must name them more than once.

    Copies of copies would grow exponentially, here or when PostgreSQL pulls up subqueries. So only small
    expressions over stored columns are copied. The rest are computed once, in a subquery, which is slower.
    """
    names: list[Expr] = []
    bound: list[Expr] = []
    for value in values:
        is_small = next(itertools.islice(subexpressions(value.expr), _MAX_COPIED_NODES, None), None) is None
        if is_small and (value.stored or not reads(value.expr)):
            names.append(value.expr)
        else:
            names.append(Call(LOCAL, (Constant(str(len(bound)), INT4),), value.type))
            bound.append(value.expr)
    result = body(*names)
    return Call(LET, (result, *bound), result.type) if bound else result


def provided(value: Value, condition: Callable[[Expr], Expr], **facts: Any) -> Value:
    """The value where the condition holds of it, and NULL elsewhere."""
    return replace(value, expr=shared([value], lambda x: when(condition(x), x)), **facts)


def rehearsed(value: Value, probe: Expr) -> Value:
    """A constant that only PostgreSQL can vet, such as a time zone's name.

    `probe` is an immutable call on it and other constants. The planner evaluates that, so a bad constant
    fails before any row is read, and not when the first row that passes the filters reaches it.
    """
    return replace(value, expr=when(not_null(probe), value.expr))


def required_constant(value: Value, what: str) -> str:
    if value.text is None:
        raise Unsupported(
            f"{what} must be a constant in a query on protected data",
            "Write it as a literal or a parameter. To choose among several, put the calls in a CASE.",
        )
    return value.text


def reject_constant(value: Value, fault: str) -> None:
    if not reads(value.expr):
        shown = "a constant" if value.text is None else f'the constant "{value.text[:60]}"'
        raise BadConstant(f"{shown} {fault}", "Correct the constant.")


def require_short_constant(value: Value, limit: int) -> None:
    if len((value.text or "").encode()) > limit:
        raise LongConstant(
            f"a constant is longer than {limit:,} bytes, the limit for it in a query on protected data",
            "Shorten it. docs/functions.md lists the limits.",
        )
