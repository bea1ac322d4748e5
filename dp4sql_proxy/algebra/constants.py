"""Constants that a query names once, as in `WITH params AS (SELECT date '2024-01-01' AS first_day)`."""

from collections.abc import Iterable

from dp4sql_proxy.algebra.ir import Column, Expr, Extend, Filter, Join, Relation, Values
from dp4sql_proxy.algebra.walk import operands, substitute
from dp4sql_proxy.policy.types import UNKNOWN

# A larger expression stays behind its column, or a chain of `x + x` would double at each step.
_MOST_TERMS = 50


def constants(relation: Relation) -> dict[Column, Expr]:
    """The columns that hold one expression of constants in every row."""
    match relation:
        case Values(columns, (row,)):
            return _constant_ones(zip(columns, row, strict=True))
        case Extend(source, outputs):
            known = constants(source)
            return known | _constant_ones((column, substitute(expr, known)) for column, expr in outputs)
        case Join("inner", left, right):
            return constants(left) | constants(right)
        case Filter(source) | Join("left" | "semi" | "anti", source):
            return constants(source)
    return {}


def is_one_row(relation: Relation) -> bool:
    match relation:
        case Extend(source, outputs):
            return all(expr.type != UNKNOWN for _, expr in outputs) and is_one_row(source)
        case Values(_, rows):
            return len(rows) == 1
    return False


def _constant_ones(outputs: Iterable[tuple[Column, Expr]]) -> dict[Column, Expr]:
    return {column: expr for column, expr in outputs if _is_constant(expr)}


def _is_constant(expr: Expr) -> bool:
    """A call of unknown type is left alone, since it may give several rows."""
    terms = [expr]
    for term in terms:
        if isinstance(term, Column) or term.type == UNKNOWN or len(terms) > _MOST_TERMS:
            return False
        terms += operands(term)
    return True
