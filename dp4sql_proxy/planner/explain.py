"""EXPLAIN: what a query would measure and cost. Like the plan, it depends on no data."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from dp4sql_proxy.algebra.build import TRUE
from dp4sql_proxy.algebra.describing import describe, describe_call
from dp4sql_proxy.algebra.ir import (
    Aggregate,
    Extend,
    Filter,
    Given,
    Join,
    Limit,
    Relation,
    Scan,
    Window,
)
from dp4sql_proxy.algebra.query import Query
from dp4sql_proxy.algebra.walk import expressions, inputs, nodes, reads
from dp4sql_proxy.errors import Refusal
from dp4sql_proxy.inference.effects import Context
from dp4sql_proxy.inference.rules import contexts, effect
from dp4sql_proxy.planner.plan import Plan, normalised, total_cost
from dp4sql_proxy.planner.steps import Step
from dp4sql_proxy.policy.model import Policy


@dataclass(frozen=True, slots=True)
class Explanation:
    lines: list[str]
    document: dict[str, Any]


def explain(query: Query, plan: Plan, policy: Policy) -> Explanation:
    public = plan.public_part
    if public is None:
        with suppress(Refusal):  # SQL on public tables need not be SQL that we can draw
            public = normalised(query, policy)
    costs = total_cost(plan.steps, policy)
    spent = [
        f"{name} ε = {number(c.epsilon)}" + (f", δ = {number(c.delta)}" if c.delta else "")
        for name, c in costs.items()
    ]
    lines = [f"Route: {plan.route}", f"Cost: {'; '.join(spent)}"]
    lines += _tree(public.relation, [], 0) if public else ["Reads only public tables"]
    for step in plan.steps:
        lines += _step(step, policy)

    if plan.steps:
        last = plan.steps[-1]
        sensitivity = {
            name: [b for b, call in zip(bounds, last.calls, strict=True) if call in last.asked]
            for name, bounds in last.estimator.sensitivity.items()
        }
    else:
        calls = (
            next((n.calls for n in nodes(public.relation) if isinstance(n, Aggregate)), ()) if public else ()
        )
        sensitivity = {
            name: [Fraction(0) if c.name in ("count", "sum") else None for _, c in calls] for name in costs
        }
    document = {
        "route": plan.route,
        "sensitivity": {
            name: [b if b is None else number(b) for b in bounds] for name, bounds in sensitivity.items()
        },
        "cost": {name: {"epsilon": number(c.epsilon), "delta": number(c.delta)} for name, c in costs.items()},
        "plan": lines[2:],
    }
    return Explanation(lines, document)


def number(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)


def _step(step: Step, policy: Policy) -> Iterator[str]:
    measurement, aggregate = step.measurement, step.aggregate
    yield f"{', '.join(step.outputs).capitalize()} ({step.estimator.route}): {_title(aggregate)}"
    for name, bounds in step.estimator.sensitivity.items():
        if bounds:
            yield f"  Δ for {name}: {', '.join('-' if b is None else str(number(b)) for b in bounds)}"
    yield from (f"  {line}" for line in step.estimator.describe())
    yield from _tree(
        measurement.source, contexts(measurement.source, reads(*expressions(aggregate)), policy), 1
    )


def _tree(relation: Relation, protections: list[Context], depth: int) -> Iterator[str]:
    felt = [f"{c.protection.name}: {action}" for c in protections if (action := effect(relation, c).action)]
    yield f"{'  ' * depth}-> {_title(relation)}" + (f"  [{'; '.join(felt)}]" if felt else "")
    for source in inputs(relation):
        yield from _tree(source, protections, depth + 1)


def _title(relation: Relation) -> str:
    match relation:
        case Scan(table):
            return f"Scan {table}"
        case Given(name):
            return name.capitalize()
        case Filter(_, condition):
            return f"Filter {describe(condition)}"
        case Extend(_, outputs):
            return f"Compute {', '.join(describe(expr) for _, expr in outputs)}"
        case Join(kind, _, _, condition):
            return f"{kind.capitalize()} join" + ("" if condition == TRUE else f" on {describe(condition)}")
        case Aggregate(_, keys, calls):
            what = f"Aggregate {', '.join(describe_call(call) for _, call in calls)}" if calls else "Distinct"
            return what + (f" by {', '.join(key.name for key in keys)}" if keys else "")
        case Window(_, windows):
            return f"Window {', '.join(describe_call(call.function) for _, call in windows)}"
        case Limit(_, _, count, offset):
            return f"Limit {'all' if count is None else count}" + (f" offset {offset}" if offset else "")
    return type(relation).__name__
