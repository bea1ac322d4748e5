"""Equal values can differ as text: 1.5 and 1.50, 0 and -0. A key that shows one needs its very spelling."""

from dp4sql_proxy.algebra.ir import Aggregate, Call, Column, Expr
from dp4sql_proxy.algebra.walk import map_operands, operands
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.inference.ranges.scope import Scope
from dp4sql_proxy.planner.guards import canonical

# The number of decimal places in their result does not depend on their operand's.
_FIXED_SCALE = frozenset({"floor", "ceil", "ceiling", "round", "trunc", "sign", "extract", "date_part"})


def has_one_spelling(expr: Expr) -> bool:
    try:
        return canonical(expr) is expr
    except Unsupported:
        return False


def shows_spelling(expr: Expr) -> bool:
    return expr.type.is_text and not all(map(has_one_spelling, operands(expr)))


def is_spelt_as_listed(atom: Expr, scope: Scope) -> bool:
    if has_one_spelling(atom) or atom.type.is_text:
        return True
    name = atom.name if isinstance(atom, Call) else None
    if atom.type.is_float:
        return scope.bounds(atom).low >= 0 or name in ("floor", "date_part")
    return name in _FIXED_SCALE


def after_grouping(expr: Expr, grouping: Aggregate, is_shown: bool = False) -> Expr:
    """Grouping gives its keys their canonical spelling."""
    if isinstance(expr, Column):
        return canonical(expr, grouping) if is_shown and expr in grouping.keys else expr
    is_shown = is_shown or shows_spelling(expr)
    return map_operands(expr, lambda operand: after_grouping(operand, grouping, is_shown))
