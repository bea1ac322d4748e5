"""Taking the IR apart, and putting it together again with parts changed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Call,
    Case,
    Cast,
    Column,
    Expr,
    Extend,
    Filter,
    Given,
    Join,
    Limit,
    Relation,
    Scan,
    Select,
    Series,
    SortKey,
    Union,
    Values,
    Window,
    WindowCall,
)

Rewrite = Callable[[Expr], Expr]


def operands(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Call(args=args):
            return args
        case Cast(operand):
            return (operand,)
        case Case(branches, otherwise):
            return (*(part for branch in branches for part in branch), otherwise)
    return ()


def map_operands(expr: Expr, f: Rewrite) -> Expr:
    match expr:
        case Call(name, args, type):
            return Call(name, tuple(map(f, args)), type)
        case Cast(operand, type):
            return Cast(f(operand), type)
        case Case(branches, otherwise, type):
            return Case(tuple((f(test), f(result)) for test, result in branches), f(otherwise), type)
    return expr


def subexpressions(*exprs: Expr) -> Iterator[Expr]:
    stack = list(reversed(exprs))
    while stack:
        yield (expr := stack.pop())
        stack.extend(reversed(operands(expr)))


def reads(*exprs: Expr) -> frozenset[Column]:
    return frozenset(expr for expr in subexpressions(*exprs) if isinstance(expr, Column))


def selected(select: Select) -> frozenset[Column]:
    """The columns that a statement reads of its relation."""
    return reads(*select.columns, *(key.expr for key in select.order))


def in_order(columns: Iterable[Column]) -> tuple[Column, ...]:
    return tuple(sorted(columns, key=lambda column: column.id))


def substitute(expr: Expr, replacements: Mapping[Expr, Expr] | Mapping[Column, Expr]) -> Expr:
    """Replaces the outermost matches."""
    found = replacements.get(expr)  # type: ignore[arg-type]
    return found or map_operands(expr, lambda operand: substitute(operand, replacements))


def call_operands(call: AggregateCall | WindowCall) -> tuple[Expr, ...]:
    order = (key.expr for key in call.order)
    if isinstance(call, WindowCall):
        return (*call_operands(call.function), *call.partition, *order)
    return (*call.args, *order, *([call.filter] if call.filter else []))


def map_order(order: Sequence[SortKey], f: Rewrite) -> tuple[SortKey, ...]:
    return tuple(replace(key, expr=f(key.expr)) for key in order)


def map_call(call: AggregateCall, f: Rewrite) -> AggregateCall:
    args, order = tuple(map(f, call.args)), map_order(call.order, f)
    return replace(call, args=args, filter=call.filter and f(call.filter), order=order)


def map_window_call(call: WindowCall, f: Rewrite) -> WindowCall:
    partition, order = tuple(map(f, call.partition)), map_order(call.order, f)
    return WindowCall(map_call(call.function, f), partition, order, call.frame)


def inputs(relation: Relation) -> tuple[Relation, ...]:
    match relation:
        case Scan() | Values() | Series() | Given():
            return ()
        case Join(_, left, right):
            return (left, right)
        case Union(_, branches):
            return tuple(branch for branch, _ in branches)
    return (relation.input,)


def map_inputs(relation: Relation, f: Callable[[Relation], Relation]) -> Relation:
    """The same object if `f` changes no input, so that what is memoised on it stays of use."""
    old = inputs(relation)
    new = tuple(map(f, old))
    if new == old:
        return relation
    match relation:
        case Join():
            return replace(relation, left=new[0], right=new[1])
        case Union(columns, branches):
            return Union(columns, tuple((n, own) for n, (_, own) in zip(new, branches, strict=True)))
        case Filter() | Extend() | Aggregate() | Window() | Limit():
            return replace(relation, input=new[0])
    return relation


def nodes(relation: Relation) -> Iterator[Relation]:
    stack = [relation]
    while stack:
        yield (node := stack.pop())
        stack.extend(reversed(inputs(node)))


def scans(*relations: Relation) -> list[Scan]:
    return [node for relation in relations for node in nodes(relation) if isinstance(node, Scan)]


def given_names(relation: Relation) -> tuple[str, ...]:
    return tuple(node.name for node in nodes(relation) if isinstance(node, Given))


def expressions(relation: Relation) -> tuple[Expr, ...]:
    """What this one operator evaluates."""
    match relation:
        case Filter(_, condition) | Join(condition=condition):
            return (condition,)
        case Extend(_, outputs):
            return tuple(expr for _, expr in outputs)
        case Aggregate(_, keys, calls):
            return (*keys, *(expr for _, call in calls for expr in call_operands(call)))
        case Window(_, windows):
            return tuple(expr for _, window in windows for expr in call_operands(window))
        case Limit(_, order):
            return tuple(key.expr for key in order)
        case Union(_, branches):
            return tuple(column for _, columns in branches for column in columns)
        case Values(_, rows):
            return tuple(expr for row in rows for expr in row)
        case Series(_, start, stop, step):
            return (start, stop, step)
    return ()


def map_expressions(relation: Relation, f: Rewrite) -> Relation:
    """Rewrites this one operator's expressions. Grouping keys and a union's columns stay as they are."""
    match relation:
        case Filter(source, condition):
            return Filter(source, f(condition))
        case Join():
            return replace(relation, condition=f(relation.condition))
        case Extend(source, outputs):
            return Extend(source, tuple((column, f(expr)) for column, expr in outputs))
        case Aggregate(source, keys, calls):
            return Aggregate(source, keys, tuple((column, map_call(call, f)) for column, call in calls))
        case Window(source, windows):
            return Window(source, tuple((column, map_window_call(call, f)) for column, call in windows))
        case Limit():
            return replace(relation, order=map_order(relation.order, f))
        case Values(columns, rows):
            return Values(columns, tuple(tuple(map(f, row)) for row in rows))
        case Series(column, start, stop, step):
            return Series(column, f(start), f(stop), f(step))
    return relation


def defined(relation: Relation) -> tuple[Column, ...]:
    """The columns that this one operator brings into being."""
    match relation:
        case Scan() | Values() | Given() | Union():
            return relation.columns
        case Series(column):
            return (column,)
        case Extend(_, outputs):
            return tuple(column for column, _ in outputs)
        case Aggregate() | Window():
            return tuple(column for column, _ in relation.calls)
    return ()


def columns_of(relation: Relation) -> tuple[Column, ...]:
    """The columns that are visible above the relation."""
    match relation:
        case Aggregate(_, keys):
            return (*keys, *defined(relation))
        case Union(columns):
            return columns
        case Join("semi" | "anti", left):
            return columns_of(left)
    return (*(column for source in inputs(relation) for column in columns_of(source)), *defined(relation))
