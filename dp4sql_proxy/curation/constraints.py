"""The values and ranges that CHECK constraints promise. A form that is not understood promises nothing."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import sqlglot
from sqlglot import exp

from dp4sql_proxy.curation.survey import Check
from dp4sql_proxy.policy.format import exact_number
from dp4sql_proxy.policy.schema import TableColumn, Value
from dp4sql_proxy.policy.values import has_range, read_range, read_value

# For each comparison: whether its right side is an upper bound, and whether it excludes that bound.
_COMPARISONS: dict[type, tuple[bool, bool]] = {
    exp.LTE: (True, False),
    exp.LT: (True, True),
    exp.GTE: (False, False),
    exp.GT: (False, True),
}


@dataclass(frozen=True, slots=True)
class Promise:
    values: tuple[Value, ...] | None
    low: Value | None
    high: Value | None


def conditions(checks: Iterable[Check]) -> list[exp.Expr]:
    """A table's constraints, parsed, with the column's name in place of a domain's VALUE."""
    found = []
    for column, text in checks:
        with suppress(sqlglot.errors.SqlglotError, RecursionError):
            tree = sqlglot.parse_one(text, dialect="postgres")
            if column is not None:
                for value in tree.find_all(exp.Column):
                    value.set("this", exp.to_identifier(column))
            found.append(tree)
    return found


def promise(column: TableColumn, held: Iterable[exp.Expr]) -> Promise:
    values: tuple[Value, ...] | None = column.type.labels
    ends: dict[bool, list[Any]] = {True: [], False: []}
    for condition in (part for each in held for part in _conjuncts(each, column)):
        with suppress(ValueError, OverflowError):
            if type(condition) in _COMPARISONS and has_range(column.type):
                is_upper, end = _bound(condition, column)
                ends[is_upper].append(end)
            else:
                listed = tuple(read_value(text, column.type) for text in _alternatives(condition, column))
                values = listed if values is None else tuple(value for value in values if value in listed)
    low, high = max(ends[False], default=None), min(ends[True], default=None)
    if low is not None and high is not None and low > high:
        low = high = None
    return Promise(values or None, low, high)


def _conjuncts(condition: exp.Expr, column: TableColumn) -> Iterator[exp.Expr]:
    """What holds where the column is not NULL."""
    condition = condition.unnest()
    if isinstance(condition, exp.And):
        for part in condition.flatten():
            yield from _conjuncts(part, column)
    elif isinstance(condition, exp.Or) and len(rest := _unless_null(condition, column)) == 1:
        yield from _conjuncts(rest[0], column)
    else:
        yield condition


def _unless_null(either: exp.Or, column: TableColumn) -> list[exp.Expr]:
    return [
        part
        for part in either.flatten()
        if not (
            part.sql().endswith(" IS NULL") and isinstance(part, exp.Is) and _is_column(part.this, column)
        )
    ]


def _bound(comparison: exp.Expr, column: TableColumn) -> tuple[bool, Value]:
    is_upper, strict = _COMPARISONS[type(comparison)]
    operand, limit = comparison.this, comparison.expression
    if not _is_column(operand, column):
        operand, limit, is_upper = limit, operand, not is_upper
    if not _is_column(operand, column):
        raise ValueError("another column")
    text, step = _constant(limit), (-1 if is_upper else 1) * strict
    if column.type.is_integer:
        number = exact_number(text)
        text = str((math.floor(number) if is_upper != strict else math.ceil(number)) + step)
    elif column.type.name == "date":
        text = str(date.fromisoformat(text) + timedelta(step))
    return is_upper, read_range(text, text, column.type)[is_upper]


def _alternatives(condition: exp.Expr, column: TableColumn) -> list[str]:
    if isinstance(condition, exp.Or):
        return [text for part in _unless_null(condition, column) for text in _alternatives(part, column)]
    if not isinstance(condition, exp.EQ) or not _is_column(condition.this, column):
        raise ValueError("no list of values")
    other = condition.expression
    if isinstance(other, exp.Any) and isinstance(array := _bare(other.this), exp.Array):
        return [_constant(item) for item in array.expressions]
    return [_constant(other)]


def _is_column(node: exp.Expr, column: TableColumn) -> bool:
    """Through the casts that PostgreSQL adds by itself, which keep values apart and in order."""
    while isinstance(node := node.unnest(), exp.Cast):
        harmless: tuple[str, ...] = ("text",) if column.type.is_text else ("decimal", "double")
        harmless += ("smallint", "int", "bigint") if column.type.is_integer else ()
        if node.to.expressions or not node.to.is_type(*harmless) or column.type.labels:
            return False
        node = node.this
    return isinstance(node, exp.Column) and node.name == column.name


def _constant(node: exp.Expr) -> str:
    if not isinstance(literal := _bare(node), exp.Literal):
        raise ValueError("no constant")
    return literal.name


def _bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Cast | exp.Paren):
        node = node.this
    return node
