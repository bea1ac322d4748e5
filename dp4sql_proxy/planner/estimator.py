"""From a measurement to its released values.

`prepare` reads no data. It divides the measurement into parts, picks each one's route, and gives each a share
of ε. `Estimator.run` puts that share in a purse, and a part can draw noise only by spending its purse.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Literal

from dp4sql_proxy.algebra.query import RouteSetting
from dp4sql_proxy.inference.facts import facts
from dp4sql_proxy.inference.rules import is_public
from dp4sql_proxy.mechanisms.noise import Purse, Sensitivity
from dp4sql_proxy.planner.estimation.calls import Recipe, Recipes, clearly_positive
from dp4sql_proxy.planner.estimation.cells import Fetch, Groups
from dp4sql_proxy.planner.estimation.keys import ROW_COUNT, GroupChoice, Key
from dp4sql_proxy.planner.estimation.moments import Product, Sample
from dp4sql_proxy.planner.estimation.needs import Needs, Part, Results, Total
from dp4sql_proxy.planner.estimation.releases import release
from dp4sql_proxy.planner.estimation.rows import Rows, Unbounded
from dp4sql_proxy.planner.estimation.sums import Statistic, off_the_loop
from dp4sql_proxy.planner.groups import why_no_groups
from dp4sql_proxy.planner.measurement import Measurement
from dp4sql_proxy.policy.model import Cost, Policy

__all__ = ["Estimator", "Released", "ReleasedRow", "Unbounded", "prepare"]

Epsilon = Mapping[str, Fraction]


@dataclass(frozen=True, slots=True)
class ReleasedRow:
    number: int  # of the group
    keys: Key  # empty, unless the groups were chosen privately
    values: tuple[str | None, ...]  # for each call
    margins: tuple[float | None, ...]  # in days for dates, and in seconds for times and intervals


@dataclass(frozen=True, slots=True)
class Released:
    rows: list[ReleasedRow]
    remarks: list[str]


def prepare(measurement: Measurement, policy: Policy, route: RouteSetting) -> "Estimator":
    if route == "capped" and measurement.owned is None:
        raise Unbounded(
            "this query cannot be capped, since its rows do not each stay with one entity",
            "SET dp4sql.route = auto.",
        )
    rows = Rows.of(measurement, policy, route)
    recipes = Recipes(rows, [call for _, call in measurement.calls])
    choice, presence = _group_choice(measurement, rows), None
    if not choice and not measurement.calls:
        counted = rows if rows.owned is None or rows.most <= 1 else rows.by_owner()
        presence = recipes.needs.total(counted, replace(ROW_COUNT, name="the size of each group"))

    parts = recipes.needs.parts()
    weight = sum((part.weight for part in parts), Fraction(0)) or Fraction(1)
    if choice and not choice.voting:
        # The counts that choose the groups are then their row counts too.
        parts = [part for part in parts if part.what != Statistic(rows, (ROW_COUNT,), False, "")]
    claims = [(part.weight, part.sensitivity) for part in parts]
    if choice:  # a group that is left out has no answer at all, so the choice gets at least half
        claims.append((weight, choice.sensitivity))
    shares = _divide(measurement.epsilon, claims)
    return Estimator(measurement, rows, recipes.needs, recipes.recipes, parts, choice, presence, shares)


def _group_choice(measurement: Measurement, rows: Rows) -> GroupChoice | None:
    source, keys, policy = measurement.source, measurement.keys, rows.policy
    if not keys or measurement.groups is not None:
        return None
    if not measurement.delta:
        names = ", ".join(key.name.replace("?column?", "an expression") for key in keys)
        raise Unbounded(
            f"grouping by {names} would reveal which values occur in private rows",
            why_no_groups(source, keys, policy, partial(is_public, policy=policy)),
        )
    return GroupChoice.of(rows)


def _divide(epsilon: Epsilon, claims: Sequence[tuple[Fraction, Sensitivity]]) -> list[Epsilon]:
    """Each protection's ε goes to the claims that it feels, by their weights.

    One draw serves all protections, at the scale that the most demanding needs, so the others pay less.
    """
    weights = {p: sum(weight for weight, felt in claims if felt.get(p)) for p in epsilon}
    shares: list[Epsilon] = []
    for weight, felt in claims:
        scale = Purse({p: epsilon[p] * weight / weights[p] for p in epsilon if felt.get(p)}).scale(felt)
        shares.append({p: felt[p] / scale for p in epsilon if felt.get(p)})
    return shares


@dataclass(frozen=True, eq=False)
class Estimator:
    _measurement: Measurement
    _rows: Rows
    _needs: Needs
    _recipes: Sequence[Recipe]
    _parts: Sequence[Part]
    _choice: GroupChoice | None
    _presence: Total | None  # for a DISTINCT over a public set, what says whether a group is there
    _shares: Sequence[Epsilon]  # for each part, and then for the choice

    @property
    def route(self) -> Literal["inferred", "capped"]:
        capped = any(part.capped for part in self._parts) or (self._choice and self._choice.voting)
        return "capped" if capped else "inferred"

    @cached_property
    def cost(self) -> Mapping[str, Cost]:
        choosing = self._shares[-1] if self._choice else {}
        return {
            p: Cost(
                sum((share.get(p, Fraction(0)) for share in self._shares), Fraction(0)),
                self._measurement.delta if p in choosing else Fraction(0),
            )
            for p in self._measurement.epsilon
        }

    @property
    def sensitivity(self) -> Mapping[str, list[Fraction | None]]:
        return {
            p: [r.bounds[p] if r.bounds else None for r in self._recipes] for p in self._measurement.epsilon
        }

    @cached_property
    def uses_frequencies(self) -> bool:
        """A capped part does too, since it may fall back on its inferred bound."""
        used = {part.rows for part in self._parts} | ({self._choice.rows} if self._choice else set())
        return any(rows.uses_frequencies for rows in used)

    def products(self) -> Iterator[tuple[Sample, Product, bool]]:
        """Each product of two values that is summed, and whether it is on the capped route."""
        capped = {part.what for part in self._parts}
        for sample, products in self._needs.products.items():
            yield from ((sample, product, sample in capped) for product in products if len(product) == 2)

    def describe(self) -> list[str]:
        lines = [
            f"{part.name}: {'capped' if part.capped else 'inferred'}, {_paid(share)}"
            if share
            else f"{part.name}: exact"
            for part, share in zip(self._parts, self._shares, strict=False)
        ]
        if self._choice:
            delta = float(self._measurement.delta)
            lines.append(f"the groups: noisy threshold, {_paid(self._shares[-1])}, δ = {delta:g}")
        return lines

    async def run(self, fetch: Fetch, groups: Sequence[Sequence[str | None]] | None) -> Released:
        """`groups` is the public set, if there is one: each group's keys, as text."""
        keys, results = self._measurement.keys, Results()
        not_null = facts(self._rows.relation, self._rows.policy).not_null
        cells, chosen = Groups(keys, not_null, ((),) if groups is None else tuple(map(tuple, groups))), None
        if self._choice:
            chosen = await self._choice.choose(fetch, Purse(self._shares[-1]), self._measurement.delta)
            cells = Groups(keys, not_null, tuple(chosen.keys))
            results.remarks.append(chosen.remark)
            if not self._choice.voting:
                results.totals[self._rows, ROW_COUNT] = chosen.counts
        if not cells.size:
            return Released([], results.remarks)

        purses = {part.what: Purse(share) for part, share in zip(self._parts, self._shares, strict=False)}
        await release(fetch, self._needs, cells, purses, results)
        remarks = [*results.remarks, *(recipe.remark for recipe in self._recipes if recipe.remark)]
        if self._presence:
            remarks.append("Values that only a handful of rows or entities hold are left out.")
        finish = partial(self._released_rows, results, cells.size, chosen.keys if chosen else None)
        return Released(await off_the_loop(finish, cells.size), list(dict.fromkeys(remarks)))

    def _released_rows(self, results: Results, size: int, chosen: Sequence[Key] | None) -> list[ReleasedRow]:
        answers = [recipe.answers(results) for recipe in self._recipes]
        present = clearly_positive(results.totals[self._presence], size) if self._presence else [True] * size
        return [
            ReleasedRow(
                number,
                chosen[number] if chosen else (),
                tuple(column[number][0] for column in answers),
                tuple(column[number][1] for column in answers),
            )
            for number in range(size)
            if present[number]
        ]


def _paid(share: Epsilon) -> str:
    return "ε = " + ", ".join(f"{float(epsilon):.4g} for {name}" for name, epsilon in share.items())
