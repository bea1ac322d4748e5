"""For each aggregate call: what it needs released, and how its values follow from that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from dp4sql_proxy.algebra.build import TRUE, all_of, not_, not_null, when
from dp4sql_proxy.algebra.ir import AggregateCall, Case, Cast, Column, Constant, Expr
from dp4sql_proxy.algebra.nulls import never_null
from dp4sql_proxy.algebra.walk import reads
from dp4sql_proxy.errors import Unsupported
from dp4sql_proxy.inference.facts import facts
from dp4sql_proxy.mechanisms.margins import REACH, Sums
from dp4sql_proxy.planner.estimation import arithmetic as sql
from dp4sql_proxy.planner.estimation import ranks
from dp4sql_proxy.planner.estimation.formulas import FORMULAS
from dp4sql_proxy.planner.estimation.moments import Sample
from dp4sql_proxy.planner.estimation.needs import Needs, Results
from dp4sql_proxy.planner.estimation.quantities import Quantity, as_text, name_of, unwidened
from dp4sql_proxy.planner.estimation.ranks import Percentile
from dp4sql_proxy.planner.estimation.rows import Bounds, Rows
from dp4sql_proxy.planner.estimation.tallies import Term

# For each group, a value's text and its margin.
Answers = list[tuple[str | None, float | None]]

_SUPPORTED = (
    "COUNT, SUM, AVG, MIN, MAX, percentile_cont, percentile_disc, VARIANCE, STDDEV, COVAR, CORR, regr_*, "
    "bool_and and bool_or"
)


@dataclass(frozen=True, slots=True)
class Recipe:
    answers: Callable[[Results], Answers]
    bounds: Bounds | None = None  # the inferred sensitivity of a COUNT or a SUM
    remark: str | None = None


class Recipes:
    def __init__(self, rows: Rows, calls: Sequence[AggregateCall]) -> None:
        self.needs = Needs()
        self._rows = rows
        self._calls = calls
        self._not_null = facts(rows.relation, rows.policy).not_null
        self._distinct: dict[Expr, tuple[Rows, Column]] = {}
        self._extremes: dict[tuple[str, Sample], Sample] = {}
        # Sums and counts come last, since they can be had from the moments that other calls need.
        ordered = sorted(dict.fromkeys(calls), key=lambda call: (call.name == "count", call.name == "sum"))
        recipes = {call: self._recipe(call) for call in ordered}
        self.recipes = [recipes[call] for call in calls]

    def _recipe(self, call: AggregateCall) -> Recipe:
        match call.name:
            case "count" | "regr_count":
                return self._count(call)
            case "sum":
                return self._sum(call)
            case "bool_and" | "every" | "bool_or":
                return self._boolean(call)
            case "min" | "max":
                return self._extreme(call)
            case "percentile_cont" | "percentile_disc":
                return self._percentile(call)
            case name if name in FORMULAS:
                return self._formula(call)
        raise Unsupported(f"the aggregate {call.name} is not supported on private rows", f"Use {_SUPPORTED}.")

    def _count(self, call: AggregateCall) -> Recipe:
        rows, name = self._rows, "count(*)" if call.filter is None else "a filtered count"
        condition = call.filter or TRUE
        if call.name == "regr_count":
            name, condition = call.name, self._sample(call, call.args).condition
        elif call.args:
            argument = call.args[0]
            name = f"count({'DISTINCT ' * call.distinct}{name_of(argument)})"
            if call.distinct and not rows.never_repeats(argument):
                rows, column = self._distinct_rows(call)
                certain = call.filter is None and never_null(argument, self._not_null)
                condition = TRUE if certain else not_null(column)
            elif self._is_summed(argument) and not call.distinct:
                condition = self._sample(call, call.args).condition
            elif not never_null(argument, self._not_null):
                condition = all_of([condition, not_null(argument)])
        total = self.needs.total(rows, Term.counting(condition, name))

        def answers(results: Results) -> Answers:
            return _with_margins(
                [as_text(max(n, 0), call.type) for n in results.totals[total].values], results.totals[total]
            )

        return Recipe(answers, total[1].inferred(rows, frozenset(rows.keys)))

    def _sum(self, call: AggregateCall) -> Recipe:
        sample, term = self._summed(call)
        rows, (value,) = sample.rows, sample.values
        derived = sample in self.needs.products
        if not derived:
            self.needs.total(rows, term, (value.name,))
            if (wider := _unconditional(call)) != call and wider in self._calls:
                self.needs.part_of[rows, term] = self._summed(wider)[1]

        def answers(results: Results) -> Answers:
            if derived:
                count = results.totals.get((rows, Term.counting(sample.condition, "")))
                sums = results.moments[sample].total(count)
            else:
                sums = results.totals[rows, term]
            return _with_margins([as_text(value.possible(total), call.type) for total in sums.values], sums)

        return Recipe(answers, term.inferred(rows, frozenset(rows.keys)))

    def _summed(self, call: AggregateCall) -> tuple[Sample, Term]:
        sample = self._sample(call, call.args)
        (value,) = sample.values
        # A missing value stands as the nearest to 0, so if that is 0 there is no need to leave it out.
        as_zero = value.low <= 0 <= value.high and not call.distinct
        condition = (call.filter or TRUE) if as_zero else sample.condition
        ends = [value.low, value.high, *([Fraction(0)] if condition != TRUE else [])]
        parts = ((value.unit, sql.sum_of(value.value, condition)),)
        return sample, Term(parts, min(ends), max(ends), value.bounded, f"sum({value.name})")

    def _formula(self, call: AggregateCall) -> Recipe:
        sample, formula = self._sample(call, call.args), FORMULAS[call.name]
        self.needs.moments(sample, *formula.products)

        def answers(results: Results) -> Answers:
            values, margins = formula.estimate(results.moments[sample])
            pairs = zip(values.tolist(), margins.tolist(), strict=True)
            return [(None, None) if math.isnan(v) else (as_text(v, call.type), margin) for v, margin in pairs]

        return Recipe(answers)

    def _boolean(self, call: AggregateCall) -> Recipe:
        """Decided by whether there are clearly some rows of each truth."""
        deciding = call.name == "bool_or"
        totals = {
            truth: self.needs.total(
                self._rows, Term.counting(all_of([call.filter or TRUE, holds]), f"{call.name}(…)")
            )
            for truth, holds in ((True, call.args[0]), (False, not_(call.args[0])))
        }

        def answers(results: Results) -> Answers:
            found = [clearly_positive(results.totals[totals[truth]]) for truth in (deciding, not deciding)]
            truths = (
                deciding if some else not deciding if others else None
                for some, others in zip(*found, strict=True)
            )
            return [(None if truth is None else str(truth).lower(), None) for truth in truths]

        return Recipe(answers, remark=f"{call.name} overlooks a handful of rows, which noise would hide.")

    def _percentile(self, call: AggregateCall) -> Recipe:
        given, (key,) = call.args[0], call.order
        while isinstance(given, Cast):
            given = given.operand
        if not (
            isinstance(given, Constant)
            and given.type.is_number
            and given.text
            and 0 <= float(given.text) <= 1
        ):
            raise Unsupported(
                f"{call.name} needs one constant fraction from 0 to 1",
                f"Write a call for each, such as {call.name}(0.5) WITHIN GROUP (ORDER BY x).",
            )
        fraction = Fraction(repr(float(given.text)))
        percentile = Percentile(fraction, call.name == "percentile_cont", key.descending)
        return self._ranked(call, self._sample(call, [key.expr]), percentile)

    def _extreme(self, call: AggregateCall) -> Recipe:
        sample = self._sample(replace(call, distinct=False), call.args)
        if (call.name, sample) not in self._extremes:
            self._extremes[call.name, sample] = _extreme_of_each_owner(call.name, sample)
        percentile = Percentile(Fraction(call.name == "max"), continuous=False)
        recipe = self._ranked(call, self._extremes[call.name, sample], percentile)
        side = "high" if call.name == "max" else "low"
        remark = f"{call.name}({sample.name}) is a private {side} quantile: a few values may lie beyond it."
        return replace(recipe, remark=remark)

    def _ranked(self, call: AggregateCall, sample: Sample, percentile: Percentile) -> Recipe:
        self.needs.percentile(sample, percentile)

        def answers(results: Results) -> Answers:
            found = results.percentiles[sample].values[percentile]
            return [(None, None) if v is None else (as_text(v, call.type), margin) for v, margin in found]

        return Recipe(answers)

    def _sample(self, call: AggregateCall, arguments: Sequence[Expr]) -> Sample:
        rows = self._rows
        if not call.distinct:
            values = tuple(self._quantity(call, argument) for argument in arguments)
            return Sample(rows, all_of([call.filter or TRUE, *(value.present for value in values)]), values)
        if len(arguments) > 1:
            raise Unsupported(
                f"{call.name}(DISTINCT …) is not supported", "Use SELECT DISTINCT in a subquery."
            )
        rows, column = self._distinct_rows(call)
        value = replace(
            Quantity.of(column, rows.relation, rows.policy), name=f"DISTINCT {name_of(arguments[0])}"
        )
        return Sample(rows, value.present, (value,))

    def _quantity(self, call: AggregateCall, argument: Expr) -> Quantity:
        """Leaving out a NaN takes a private count of the rest, so it is clamped where that would cost ε.

        That is so for a NOT NULL value with a declared range, if the rows are counted anyway or their number
        is better known than that count would be.
        """
        rows, keys = self._rows, frozenset(self._rows.keys)
        value = Quantity.of(argument, rows.relation, rows.policy, per_owner=rows.favours_cap)
        if not (value.bounded and never_null(unwidened(argument), self._not_null)):
            return value
        counted = any(c.name == "count" and not c.args and c.filter == call.filter for c in self._calls)
        every, finite = (
            Term.counting(condition, "").inferred(rows, keys) for condition in (TRUE, value.present)
        )
        return value.always_present() if counted or every != finite else value

    def _is_summed(self, argument: Expr) -> bool:
        return any(call.args == (argument,) and call.name in FORMULAS for call in self._calls)

    def _distinct_rows(self, call: AggregateCall) -> tuple[Rows, Column]:
        argument = call.args[0] if call.filter is None else when(call.filter, call.args[0])
        if argument not in self._distinct:
            self._distinct[argument] = self._rows.distinct(argument)
        return self._distinct[argument]


def clearly_positive(counts: Sums, among: int = 1) -> list[bool]:
    """Noise alone passes in fewer than one of 40 such vectors of `among` cells."""
    least = max(counts.scale * (REACH + math.log(max(among, 1))), 1e-3)
    return [count > least for count in counts.values]


def _unconditional(call: AggregateCall) -> AggregateCall:
    """sum(x), for sum(x) FILTER (…) and for sum(CASE WHEN … THEN x ELSE 0 END)."""
    match call.args[0]:
        case Case(((_, value),), otherwise) if not reads(otherwise):
            return replace(call, args=(value,), filter=None)
    return replace(call, filter=None)


def _extreme_of_each_owner(name: str, sample: Sample) -> Sample:
    """The extreme of all rows is the extreme of the owners' extremes, and an owner has few of those."""
    rows, (value,) = sample.rows, sample.values
    if rows.owned is None or rows.most <= 1 or all(bound == 0 for bound in ranks.inferred(sample).values()):
        return sample
    call = sql.extreme_of(name, value.value, sample.condition)
    column = Column(value.name, call.type)
    filled = sql.apply("coalesce", column, sql.number(value.low / value.unit, column.type))
    return Sample(rows.by_owner([(column, call)]), not_null(column), (replace(value, value=filled),))


def _with_margins(texts: Sequence[str], sums: Sums) -> Answers:
    return list(zip(texts, sums.margins.tolist(), strict=True))
