"""Measures the error that analysts would see, by comparing many real releases with the true answer.

async with Workbench.open(engine, policy) as bench:
    evaluation = await evaluate(bench, sql, Settings(Fraction(1)), trials=100)
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from statistics import fmean, median
from typing import Any

from dp4sql_proxy.algebra.ir import Aggregate, Column, Extend, Given, Relation, Union, Window
from dp4sql_proxy.algebra.query import Route, Settings
from dp4sql_proxy.algebra.walk import call_operands, inputs, reads
from dp4sql_proxy.curation.workbench import Workbench
from dp4sql_proxy.planner.plan import Plan


@dataclass(frozen=True, slots=True)
class ColumnError:
    """Over all trials, and all rows of the true answer. A value that is withheld counts as 0."""

    name: str
    median: float
    mean: float
    relative: float | None  # the median of error ÷ true value, where that is not 0
    withheld: float  # the share of values whose row was absent, or which were NULL


@dataclass(frozen=True, slots=True)
class Evaluation:
    route: Route
    sensitivity: Mapping[str, Sequence[float | None]]  # as EXPLAIN gives it
    rows: int  # in the true answer
    errors: tuple[ColumnError, ...]  # for each noisy column that has a true value to compare with


async def evaluate(bench: Workbench, sql: str, settings: Settings, trials: int) -> Evaluation:
    """Raises the Refusal that an analyst would get."""
    statement = await bench.prepare(sql)
    plan = bench.plan(statement, settings)
    sensitivity = (await bench.explain(statement, settings)).document["sensitivity"]
    if not plan.steps:
        return Evaluation(plan.route, sensitivity, 0, ())

    keys, measured = _column_roles(plan)
    truth = _by_key((await bench.truth(statement)).rows, keys)
    pairs: dict[int, list[tuple[float, float | None]]] = {index: [] for index in measured}
    for _ in range(trials):
        released = _by_key((await bench.ask(statement, settings)).rows, keys)
        for key, row in truth.items():
            for index in measured:
                if (true := _number(row[index])) is not None:
                    pairs[index].append((true, _number(released[key][index]) if key in released else None))
    errors = tuple(_summarise(statement.names[index], found) for index, found in pairs.items() if found)
    return Evaluation(plan.route, sensitivity, len(truth), errors)


def _summarise(name: str, pairs: Sequence[tuple[float, float | None]]) -> ColumnError:
    errors = [abs(true - (released or 0)) for true, released in pairs]
    relative = [error / abs(true) for error, (true, _) in zip(errors, pairs, strict=True) if true]
    withheld = fmean(released is None for _, released in pairs)
    return ColumnError(name, median(errors), fmean(errors), median(relative) if relative else None, withheld)


def _column_roles(plan: Plan) -> tuple[list[int], list[int]]:
    """The positions of the result's exact columns, which name its rows, and of the noisy ones but margins."""
    assert plan.public_part is not None
    relation, outputs = plan.public_part.relation, plan.public_part.columns
    values, margins = _computed_from(relation, 0), _computed_from(relation, 1)
    keys = [index for index, column in enumerate(outputs) if column not in values | margins]
    return keys, [index for index, column in enumerate(outputs) if column in values - margins]


def _computed_from(relation: Relation, offset: int) -> frozenset[Column]:
    """The columns that depend on a released value (offset 0), or on a released margin (offset 1)."""
    below = frozenset[Column]().union(*(_computed_from(source, offset) for source in inputs(relation)))
    sources: list[tuple[Column, frozenset[Column]]] = []
    match relation:
        case Given(_, columns, key):
            return frozenset(columns[len(key or ()) + offset :: 2])
        case Extend(_, outputs):
            sources = [(column, reads(expr)) for column, expr in outputs]
        case Aggregate(_, _, calls) if offset == 0:  # which rows there are to aggregate can be noisy too
            sources = [(column, below) for column, _ in calls]
        case Aggregate(calls=calls) | Window(calls=calls):
            sources = [(column, reads(*call_operands(call))) for column, call in calls]
        case Union(columns, branches):
            sources = [(c, frozenset(own[i] for _, own in branches)) for i, c in enumerate(columns)]
    return below | {column for column, read in sources if read & below}


def _by_key(
    rows: Sequence[tuple[Any, ...]], keys: Sequence[int]
) -> dict[tuple[object, ...], tuple[Any, ...]]:
    """Rows that share their exact columns are told apart by their order."""
    seen = Counter[tuple[object, ...]]()
    found = {}
    for row in rows:
        key = tuple(_comparable(row[index]) for index in keys)
        seen[key] += 1
        found[*key, seen[key]] = row
    return found


def _comparable(value: object) -> object:
    """char(n) is padded in one answer and not the other, and arrays cannot be hashed."""
    return value.rstrip(" ") if isinstance(value, str) else repr(value) if isinstance(value, list) else value


def _number(value: object) -> float | None:
    """Times are measured in days."""
    match value:
        case int() | float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case datetime():
            return _number(value.replace(tzinfo=None) - datetime(1970, 1, 1))
        case date():
            return _number(value - date(1970, 1, 1))
        case timedelta():
            return value / timedelta(days=1)
    return None
