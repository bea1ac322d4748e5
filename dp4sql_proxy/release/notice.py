"""The notice beside a noisy answer. It is made from the plan, the ledger and released values alone."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from dp4sql_proxy.algebra.describing import describe_call
from dp4sql_proxy.planner.estimator import Released
from dp4sql_proxy.planner.steps import Step
from dp4sql_proxy.policy.model import Cost
from dp4sql_proxy.release.ports import Balance

_MOST_MARGINS = 8


def remarks(step: Step, released: Released) -> list[str]:
    margins = []
    asked = [(i, call) for i, (_, call) in enumerate(step.measurement.calls) if step.calls[i] in step.asked]
    for i, call in asked[:_MOST_MARGINS]:
        widths = sorted(width for row in released.rows if (width := row.margins[i]) is not None)
        if widths:
            low, high = _figure(widths[0]), _figure(widths[-1])
            margins.append(f"{describe_call(call)} ±{low}" + ("" if low == high else f" to ±{high}"))
    return [*([f"95% margin: {', '.join(margins)}."] if margins else []), *released.remarks]


def notice(
    charged: Mapping[str, Cost],
    balances: Sequence[Balance],
    sentences: Iterable[str],
    replay_age: float | None,
) -> str:
    """`charged` names the protections that feel the query, even if a replay has cost them nothing."""
    accounts = [
        _account(balance, charged[balance.protection])
        for balance in balances
        if balance.protection in charged
    ]
    replay = [] if replay_age is None else [f"Replayed from an answer given {replay_age:.0f} s ago."]
    return " ".join(["Noisy answer.", *replay, *accounts, *dict.fromkeys(sentences)])


def _account(balance: Balance, cost: Cost) -> str:
    text = f"{balance.protection}: spent ε = {_amount(cost.epsilon)}, {_amount(balance.left.epsilon)} left"
    if balance.allowance_left is not None:
        text += f" ({_amount(balance.allowance_left)} of your allowance)"
    if cost.delta:
        text += f"; spent δ = {_amount(cost.delta)}, {_amount(balance.left.delta)} left"
    return f"{text}."


def _amount(value: Fraction) -> str:
    return f"{float(value):.6g}"


def _figure(value: float) -> str:
    return "∞" if math.isinf(value) else f"{value:,.0f}" if 100 <= value < 1e15 else f"{value:.3g}"
