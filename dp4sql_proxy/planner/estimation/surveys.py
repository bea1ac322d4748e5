"""A cheap private look at where values lie, so that the capped route can centre them.

Each owner puts its mean value, and perhaps its least and greatest, into a histogram of magnitudes.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from dp4sql_proxy.algebra.build import as_columns, cast, constant
from dp4sql_proxy.algebra.ir import Aggregate, AggregateCall, Column, Expr, Select
from dp4sql_proxy.algebra.memo import memoised
from dp4sql_proxy.mechanisms.magnitudes import Location, Magnitudes
from dp4sql_proxy.mechanisms.noise import Purse
from dp4sql_proxy.planner.estimation import arithmetic as sql
from dp4sql_proxy.planner.estimation.cells import Fetch
from dp4sql_proxy.planner.estimation.moments import Centring, Product, Sample
from dp4sql_proxy.planner.estimation.quantities import Quantity
from dp4sql_proxy.planner.estimation.rows import Rows
from dp4sql_proxy.policy.types import FLOAT8, INT8

# Shares of what is left in the purse: for a look at one value, and for another if the first shows nothing.
_LOOK, _HARDER_LOOK = Fraction(2, 25), Fraction(1, 4)
_FAINT, _PLAIN, _STRONG = 2.0, 4.0, 12.0  # evidence: to be used at all, at once, and for a closer look
_PER_OCTAVE = 2
_LEAST = 2.0**-24  # values nearer to the origin than this need not be told apart


@dataclass(frozen=True, slots=True)
class _Survey:
    sample: Sample
    value: Quantity
    spread: bool  # whether the spread of rows matters, and not only that of owners' means
    bins: Magnitudes

    @property
    def points(self) -> int:
        return 3 if self.spread else 1


async def centrings(
    fetch: Fetch, wanted: Mapping[Sample, Sequence[Product]], purses: Mapping[Sample, Purse]
) -> dict[Sample, Centring]:
    """Takes a little from each sample's purse."""
    squared = {sample for sample, products in wanted.items() if max(map(len, products)) == 2}
    surveys = [
        _Survey(sample, value, sample in squared or bool(sample.rows.keys), _bins(value, 0))
        for sample in wanted
        for value in dict.fromkeys(sample.values)
    ]
    found = await _locate(fetch, surveys, purses)
    # A variance is swamped by the square of the centre's error, so look again where values lie close.
    closer = {
        survey: replace(survey, bins=_bins(survey.value, location.centre))
        for survey, location in found.items()
        if survey.sample in squared and location.evidence >= _STRONG and location.narrow and location.centre
    }
    again = await _locate(fetch, list(closer.values()), purses)
    found |= {survey: again[other] for survey, other in closer.items() if again[other].evidence >= _PLAIN}

    placed = {(survey.sample, survey.value): _placed(survey.value, at) for survey, at in found.items()}
    return {
        sample: Centring(
            tuple(placed[sample, value][0] for value in sample.values),
            tuple(placed[sample, value][1] for value in sample.values),
            count_factor=Fraction(1, 2),
        )
        for sample in wanted
    }


def _bins(value: Quantity, origin: float) -> Magnitudes:
    low, high = float(value.low), float(value.high)
    origin = min(max(origin, low), high)
    least = float(value.step or 0) * 0.75 or _LEAST * min(high - low or 1, 1)
    return Magnitudes.over(low, high, origin, least, _PER_OCTAVE)


def _placed(value: Quantity, location: Location) -> tuple[Fraction, Fraction]:
    """The value's centre, and 1 ÷ its spread."""
    centre, spread = location.centre, location.spread
    if value.bounded and location.evidence < _FAINT:
        centre, spread = float(value.low + value.high) / 2, float(value.high - value.low) / 2 or 1
    elif location.narrow and not centre:  # all that we see is 0, so the spread is that of what we do not see
        spread = min(float(value.high - value.low), 1) or 1
    unit = Fraction(10) ** (math.floor(math.log10(spread)) - 2)
    return round(Fraction(centre) / unit) * unit, Fraction(f"{1 / spread:.1e}")


async def _locate(
    fetch: Fetch, surveys: Sequence[_Survey], purses: Mapping[Sample, Purse]
) -> dict[_Survey, Location]:
    scans: defaultdict[Rows, list[_Survey]] = defaultdict(list)
    for survey in surveys:
        scans[survey.sample.rows].append(survey)
    found = {}
    for rows, some in scans.items():
        for survey, exact in zip(some, await _histograms(fetch, rows, some), strict=True):
            sensitivity = {name: multiple * survey.points for name, multiple in rows.per_owner().items()}
            purse, name = purses[survey.sample], f"where {survey.value.name} lies"
            for share, (bins, counts) in (
                (_LOOK, (survey.bins, exact)),
                (_HARDER_LOOK, survey.bins.coarser(exact)),
            ):
                noisy, scale = purse.take(share).release(name, counts, sensitivity, whole=True)
                found[survey] = Location.of(bins, np.array(noisy, dtype=float), scale)
                if found[survey].evidence >= _PLAIN:
                    break
    return found


async def _histograms(fetch: Fetch, rows: Rows, surveys: Sequence[_Survey]) -> list[list[int]]:
    select, surveyed = _statement(rows, tuple(surveys))
    histograms = [[0] * len(survey.bins) for survey in surveys]
    for point, found, count in await fetch(select, {}):
        if found is not None and math.isfinite(found):
            number = surveyed[point]
            histograms[number][surveys[number].bins.index(found)] += count
    return histograms


@memoised(256)
def _statement(rows: Rows, surveys: Sequence[_Survey]) -> tuple[Select, list[int]]:
    """Counts the owners by point and bin. The list says which survey each point belongs to."""
    assert rows.owned is not None
    columns: dict[AggregateCall, Column] = {}

    def of_owner(call: AggregateCall) -> Expr:
        return columns.setdefault(call, Column(call.name, call.type))

    points: list[tuple[int, Expr]] = []
    for number, survey in enumerate(surveys):
        value, condition = survey.value.value, survey.sample.condition
        count = sql.apply("nullif", of_owner(sql.count_of(condition)), constant(0, INT8))
        mean = sql.apply("/", cast(of_owner(sql.sum_of(value, condition)), FLOAT8), cast(count, FLOAT8))
        ends = [sql.extreme_of(end, value, condition) for end in ("min", "max") if survey.spread]
        points += [
            (number, sql.apply("*", cast(point, FLOAT8), sql.real(float(survey.value.unit))))
            for point in (mean, *map(of_owner, ends))
        ]

    relation, places = as_columns(
        Aggregate(rows.owned.relation, rows.owned.owner, sql.outputs(columns)), [point for _, point in points]
    )
    layers = [
        [sql.magnitude_bin(place, surveys[n].bins)] for (n, _), place in zip(points, places, strict=True)
    ]
    relation, layer, (bin,) = sql.stack(relation, layers)
    relation, keys = as_columns(relation, [layer, bin])
    owners = Column("owners", INT8)
    select = Select(Aggregate(relation, keys, ((owners, sql.count_of()),)), (*keys, owners))
    return select, [number for number, _ in points]
