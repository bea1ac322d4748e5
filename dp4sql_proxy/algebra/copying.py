"""Copies of a relation, for when a query uses the same rows twice, and limits on how far it may grow."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice

from dp4sql_proxy.algebra.ir import (
    Aggregate,
    AggregateCall,
    Column,
    Expr,
    Extend,
    Given,
    Relation,
    Scan,
    Series,
    Union,
    Values,
    Window,
)
from dp4sql_proxy.algebra.walk import (
    defined,
    map_call,
    map_expressions,
    map_inputs,
    nodes,
    subexpressions,
    substitute,
)
from dp4sql_proxy.errors import LimitExceeded

# Copies of copies grow exponentially, so a short query could otherwise take any time to plan.
MAX_OPERATORS = 2000
MAX_TERMS = 50_000


def fresh(relation: Relation) -> tuple[Relation, Mapping[Column, Column]]:
    """The same rows in new columns, and the new column for each old one."""
    check_size(relation)
    renamed = {old: Column(old.name, old.type) for node in nodes(relation) for old in defined(node)}

    def rename(columns: Iterable[Column]) -> tuple[Column, ...]:
        return tuple(renamed.get(column, column) for column in columns)

    def visit(node: Relation) -> Relation:
        match node := map_expressions(map_inputs(node, visit), lambda expr: substitute(expr, renamed)):
            case Scan() | Values():
                return replace(node, columns=rename(node.columns))
            case Given(name, columns, key):
                return Given(name, rename(columns), None if key is None else rename(key))
            case Series(column):
                return replace(node, column=renamed[column])
            case Extend(source, outputs):
                return Extend(source, tuple((renamed[column], expr) for column, expr in outputs))
            case Aggregate(source, keys, calls):
                return Aggregate(source, rename(keys), tuple((renamed[c], call) for c, call in calls))
            case Window(source, windows):
                return Window(source, tuple((renamed[column], call) for column, call in windows))
            case Union(columns, branches):
                return Union(rename(columns), tuple((branch, rename(own)) for branch, own in branches))
        return node

    return visit(relation), renamed


def renamed_call(call: AggregateCall, renamed: Mapping[Column, Column]) -> AggregateCall:
    return map_call(call, lambda expr: substitute(expr, renamed))


def check_size(relation: Relation) -> None:
    operators = list(islice(nodes(relation), MAX_OPERATORS + 1))
    if len(operators) > MAX_OPERATORS:
        raise too_large()
    # The database writes a computed column out wherever it is named, so nested `x + x` doubles each time.
    terms: dict[Expr, int] = {}
    for node in reversed(operators):
        for column, expr in node.outputs if isinstance(node, Extend) else ():
            terms[column] = sum(terms.get(e, 1) if isinstance(e, Column) else 1 for e in subexpressions(expr))
            if terms[column] > MAX_TERMS:
                raise LimitExceeded(
                    f"an expression has more than {MAX_TERMS:,} terms, once its subqueries are written out",
                    "Simplify it.",
                )


def too_large() -> LimitExceeded:
    return LimitExceeded(
        f"the query has more than {MAX_OPERATORS} operators, once its CTEs and subqueries are written out",
        "Split it into simpler queries.",
    )
