"""The number in a LIMIT or OFFSET. Paging tools compute it, as in `OFFSET ($1 - 1) * 20`."""

import operator
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

from dp4sql_proxy.algebra.ir import Call, Cast, Constant, Expr
from dp4sql_proxy.errors import Unsupported

_LARGEST = 2**63 - 1
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: int(Fraction(a, b)),
}
_CHOICES: dict[str, Callable[[list[int]], int]] = {
    "least": min,
    "greatest": max,
    "coalesce": operator.itemgetter(0),
}


def row_count(expr: Expr) -> int | None:
    """None for NULL, which sets no limit."""
    count = _value(expr)
    if count is not None and count < 0:
        raise _not_a_count(str(count))
    return count


def _value(expr: Expr) -> int | None:
    match expr:
        case Constant(None):
            return None
        case Constant(str(text), type) if type.is_integer:
            return int(text)
        case Cast(Constant(str(text), source), type) if type.is_integer and source.name == "numeric":
            if not Decimal(text).is_finite() or Decimal(text).copy_abs() > _LARGEST:
                raise _not_a_count(text)
            return int(Decimal(text).to_integral_value(ROUND_HALF_UP))
        case Cast(operand, type) if type.is_integer:
            return _value(operand)
        case Call(name, args, type) if name in _CHOICES and type.is_integer:
            known = [value for value in map(_value, args) if value is not None]
            return _CHOICES[name](known) if known else None
        case Call(name, (left, right), type) if name in _ARITHMETIC and type.is_integer:
            a, b = _value(left), _value(right)
            if a is None or b is None:
                return None
            if (name == "/" and b == 0) or abs(result := _ARITHMETIC[name](a, b)) > _LARGEST:
                raise _not_a_count(f"{a} {name} {b}")
            return result
    raise Unsupported(
        "this expression in LIMIT or OFFSET is not supported in a query on protected data",
        "Use whole numbers and parameters, with + - * /, LEAST, GREATEST or COALESCE.",
    )


def _not_a_count(text: str) -> Unsupported:
    return Unsupported(f"LIMIT or OFFSET cannot be {text}", "Give a whole number that is not negative.")
