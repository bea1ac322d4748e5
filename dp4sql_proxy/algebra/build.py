"""Short ways to build expressions and relations."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal

from dp4sql_proxy.algebra.ir import (
    AggregateCall,
    Call,
    Case,
    Cast,
    Column,
    Constant,
    Expr,
    Extend,
    Filter,
    Limit,
    Relation,
    Scan,
    SortKey,
    Window,
    WindowCall,
)
from dp4sql_proxy.policy.schema import Table, Value
from dp4sql_proxy.policy.types import BOOL, INT8, SqlType

TRUE = Constant("true", BOOL)
FALSE = Constant("false", BOOL)


def constant(value: Value | None, type: SqlType) -> Constant:
    match value:
        case None:
            return Constant(None, type)
        case bool():
            return Constant("true" if value else "false", type)
        case Decimal():
            return Constant(format(value, "f"), type)
        case timedelta():
            return Constant(f"{value.days} days {value.seconds}.{value.microseconds:06} seconds", type)
        case _:
            return Constant(str(value), type)


def cast(operand: Expr, type: SqlType) -> Expr:
    return operand if operand.type == type else Cast(operand, type)


def predicate(name: str, *args: Expr) -> Call:
    """A call that gives a boolean."""
    return Call(name, args, BOOL)


def not_(operand: Expr) -> Expr:
    return predicate("not", operand)


def not_null(operand: Expr) -> Expr:
    return not_(predicate("is null", operand))


def when(condition: Expr, result: Expr, otherwise: Expr | None = None) -> Case:
    return Case(((condition, result),), otherwise or Constant(None, result.type), result.type)


def conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Call) and condition.name == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition == TRUE else [condition]


def all_of(conditions: Iterable[Expr]) -> Expr:
    parts = [part for condition in conditions for part in conjuncts(condition)]
    return TRUE if not parts else parts[0] if len(parts) == 1 else predicate("and", *parts)


def any_of(conditions: Iterable[Expr]) -> Expr:
    parts = list(conditions)
    return FALSE if not parts else parts[0] if len(parts) == 1 else predicate("or", *parts)


def all_equal(left: Iterable[Expr], right: Iterable[Expr], operator: str = "=") -> Expr:
    return all_of(predicate(operator, a, b) for a, b in zip(left, right, strict=True))


def scan(table: Table) -> Scan:
    return Scan(table.name, tuple(Column(column.name, column.type) for column in table.columns.values()))


def where(relation: Relation, conditions: Iterable[Expr]) -> Relation:
    condition = all_of(conditions)
    return relation if condition == TRUE else Filter(relation, condition)


def fenced(relation: Relation) -> Relation:
    """The same rows, under OFFSET 0. PostgreSQL moves no test or expression past that."""
    return Limit(relation, (), None)


def numbered(
    relation: Relation, partition: Iterable[Expr], order: tuple[SortKey, ...] = ()
) -> tuple[Relation, Column]:
    """The relation with a column for each row's position in its partition, from 1."""
    position = Column("row_number", INT8)
    call = WindowCall(AggregateCall("row_number", (), INT8), tuple(partition), order)
    return Window(relation, ((position, call),)), position


def as_columns(relation: Relation, exprs: Sequence[Expr]) -> tuple[Relation, tuple[Column, ...]]:
    """The relation with a column for each expression. One that is a column already keeps its identity."""
    computed = {expr: Column("?column?", expr.type) for expr in exprs if not isinstance(expr, Column)}
    columns = tuple(expr if isinstance(expr, Column) else computed[expr] for expr in exprs)
    outputs = tuple((column, expr) for expr, column in computed.items())
    return (Extend(relation, outputs) if outputs else relation), columns
