"""Means, variances and covariances, from sums of values and of their products.

Sums are taken about a centre, where they are small and so is their noise. The inferred route centres on the
middle of the range. The capped route first surveys where the values lie, and then scales all of an entity's
sums by one weight, so that a cap leaves a true weighted mean.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dp4sql_proxy.algebra.build import TRUE, cast
from dp4sql_proxy.algebra.ir import AggregateCall, Expr
from dp4sql_proxy.mechanisms.margins import Floats, Sums, propagate
from dp4sql_proxy.planner.estimation import arithmetic as sql
from dp4sql_proxy.planner.estimation.quantities import Quantity
from dp4sql_proxy.planner.estimation.rows import Rows
from dp4sql_proxy.planner.estimation.tallies import Term
from dp4sql_proxy.policy.types import INT4, INT8, NUMERIC

# Which of a sample's values to multiply: () counts rows, (0,) sums the first value, (0, 0) its square.
Product = tuple[int, ...]
# By product, the rows' mean of the centred values' product. The count stands under ().
Means = Mapping[Product, Floats]

# A mean needs a noisy count of this many scales of noise, or it is NULL.
_SUPPORT = 2


@dataclass(frozen=True, slots=True)
class Sample:
    """The rows where the condition holds, and one or two values in each."""

    rows: Rows
    condition: Expr
    values: tuple[Quantity, ...]

    @property
    def name(self) -> str:
        return " and ".join(value.name for value in self.values)


@dataclass(frozen=True, slots=True)
class Centring:
    """For each value, what is subtracted from it and what it is then multiplied by. All are decimals."""

    centres: tuple[Fraction, ...]
    factors: tuple[Fraction, ...]
    count_factor: Fraction = Fraction(1)
    # Squares are moved to straddle 0, which halves their inferred sensitivity.
    straddle: bool = False

    @staticmethod
    def on_ranges(sample: Sample) -> "Centring":
        centres = tuple((value.low + value.high) / 2 * value.bounded for value in sample.values)
        return Centring(centres, (Fraction(1),) * len(centres), straddle=True)

    def factor(self, product: Product) -> Fraction:
        return (
            math.prod((self.factors[i] for i in product), start=Fraction(1)) if product else self.count_factor
        )

    def shift(self, sample: Sample, product: Product) -> Fraction:
        return sum(self._span(sample, product), Fraction(0)) / 2 * (self.straddle and len(product) == 2)

    def term(self, sample: Sample, product: Product) -> Term:
        """factor · (∏(value − centre) − shift), multiplied out so that the database sums plain products."""
        factor, shift = self.factor(product), self.shift(sample, product)
        parts: dict[Product, Fraction] = {(): -shift}
        for kept in itertools.product((True, False), repeat=len(product)):
            plain = tuple(itertools.compress(product, kept))
            centres = (-self.centres[i] for i, keep in zip(product, kept, strict=True) if not keep)
            parts[plain] = parts.get(plain, Fraction(0)) + math.prod(centres)
        ends = [factor * (end - shift) for end in self._span(sample, product)]
        ends += [Fraction(0)] * (sample.condition != TRUE)
        name = f"the {('count', 'sum', 'spread')[len(product)]} of {sample.name}"
        calls = tuple(_plain_sum(sample, plain, factor * part) for plain, part in parts.items() if part)
        return Term(calls, min(ends), max(ends), all(sample.values[i].bounded for i in product), name)

    def _span(self, sample: Sample, product: Product) -> tuple[Fraction, Fraction]:
        ends = [
            (sample.values[i].low - self.centres[i], sample.values[i].high - self.centres[i]) for i in product
        ]
        corners = [math.prod(corner, start=Fraction(1)) for corner in itertools.product(*ends)]
        is_square = len(product) > len(set(product))
        return Fraction(0) if is_square else min(corners), max(corners)


@dataclass(frozen=True, slots=True)
class Moments:
    """The released sums of a sample, for each group."""

    sample: Sample
    centring: Centring
    sums: Mapping[Product, Sums]  # the count first

    def estimate(self, formula: Callable[[Means], Floats], least_rows: int = 1) -> tuple[Floats, Floats]:
        """A formula's value and margin. The value is NaN where the noisy count gives it no support."""
        factors = [float(self.centring.factor(product)) for product in self.sums]
        shifts = [float(self.centring.shift(self.sample, product)) for product in self.sums]

        def of_sums(sums: Sequence[Floats]) -> Floats:
            rows = np.where(sums[0] > 0, sums[0] / factors[0], np.nan)
            means = zip(self.sums, sums, factors, shifts, strict=True)
            return formula({p: s / factor / rows + shift if p else rows for p, s, factor, shift in means})

        values, margins = propagate(of_sums, list(self.sums.values()))
        count = self.sums[()]
        supported = count.floats > max((least_rows - 0.5) * factors[0], _SUPPORT * count.scale)
        return np.where(supported, values, np.nan), margins

    def total(self, count: Sums | None) -> Sums:
        """The sum of the first value, as centre · count + centred sum. A count of its own may be better."""
        centre, centred, factor = self.centring.centres[0], self.sums[0,], self.centring.factors[0]
        count, per_row = (
            (self.sums[()], centre / self.centring.count_factor) if count is None else (count, centre)
        )
        values = [per_row * n + s / factor for n, s in zip(count.values, centred.values, strict=True)]
        scale = math.hypot(per_row * count.scale, centred.scale / factor)
        cut = centred.cut / float(factor) + (abs(float(per_row)) * count.cut if per_row else 0)
        return replace(centred, values=values, scale=scale, cut=cut, whole=False)


def _plain_sum(sample: Sample, product: Product, factor: Fraction) -> tuple[Fraction, AggregateCall]:
    """The factor times the sum of the product, as a part of a term."""
    values = [sample.values[i].value for i in product]
    if not values:
        return factor, sql.count_of(sample.condition)
    wide = INT8 if all(value.type == INT4 for value in values) else NUMERIC
    value = values[0] if len(values) == 1 else sql.apply("*", *(cast(value, wide) for value in values))
    return factor * math.prod(sample.values[i].unit for i in product), sql.sum_of(value, sample.condition)
