"""Equal values can differ as text: 1.5 and 1.50, 0 and -0. A key that shows one needs its very spelling."""

from dp4sql_proxy.algebra.ir import Aggregate, Call, Column, Expr, Extend, Window, WindowCall
from dp4sql_proxy.algebra.walk import map_operands, nodes, operands, subexpressions
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.inference.ranges.scope import Scope
from dp4sql_proxy.inference.ranges.times import field_of, is_moment
from dp4sql_proxy.planner.guards import canonical

# The number of decimal places in their result does not depend on their operand's.
_FIXED_SCALE = frozenset({"floor", "ceil", "ceiling", "round", "trunc", "sign", "extract", "date_part"})


def has_one_spelling(expr: Expr) -> bool:
    try:
        return canonical(expr) is expr
    except Unsupported:
        return False


def shows_spelling(expr: Expr) -> bool:
    match expr:
        case Call("extract" | "date_part" | "date_trunc", (field, operand)) if (
            operand.type.name == "interval"
        ):
            return field_of(field) != "epoch"  # 2 days and 48 hours differ in their fields
    return expr.type.is_text and not all(map(has_one_spelling, operands(expr)))


def is_spelt_as_listed(atom: Expr, scope: Scope) -> bool:
    if has_one_spelling(atom) or atom.type.is_text:
        return True
    name = atom.name if isinstance(atom, Call) else None
    if atom.type.is_float:
        return scope.bounds(atom).low >= 0 or name in ("floor", "date_part")
    return name in _FIXED_SCALE


def after(node: Aggregate | Window, expr: Expr, is_shown: bool = False) -> Expr:
    """Grouping gives its keys their canonical spelling, and min and max do so for their results."""
    if isinstance(expr, Column):
        return _respelt(expr, node) if is_shown else expr
    is_shown = is_shown or shows_spelling(expr)
    return map_operands(expr, lambda operand: after(node, operand, is_shown))


def _respelt(column: Column, node: Aggregate | Window) -> Expr:
    is_key = isinstance(node, Aggregate) and column in node.keys
    if column.type.name == "interval":
        return _justified(column, node) if is_key else column
    calls = (call.function if isinstance(call, WindowCall) else call for c, call in node.calls if c is column)
    is_extreme = any(call.name in ("min", "max") and not has_one_spelling(call.args[0]) for call in calls)
    return canonical(column) if is_key or is_extreme else column


def _justified(key: Column, node: Aggregate | Window) -> Expr:
    """An interval's canonical form without its guards, since the set's statement is guarded as a whole."""
    definitions = dict(output for n in nodes(node) if isinstance(n, Extend) for output in n.outputs)
    match definitions.get(key):
        case Call("-" | "age", (_, start)) if is_moment(start.type):
            return key  # it has its fields in their ranges already, and is better bounded as it is
    calls = (part for part in subexpressions(canonical(key, node)) if isinstance(part, Call))
    return Call(next(call.name for call in calls if call.name.startswith("justify")), (key,), key.type)
