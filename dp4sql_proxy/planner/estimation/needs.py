"""What a measurement's calls need released. A quantity that several of them need is released once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from dp4sql_proxy.mechanisms.margins import Sums
from dp4sql_proxy.mechanisms.noise import Sensitivity
from dp4sql_proxy.planner.estimation import ranks
from dp4sql_proxy.planner.estimation.moments import Centring, Moments, Product, Sample
from dp4sql_proxy.planner.estimation.ranks import Percentile, Percentiles
from dp4sql_proxy.planner.estimation.rows import Rows, required
from dp4sql_proxy.planner.estimation.sums import Statistic
from dp4sql_proxy.planner.estimation.tallies import Term

Total = tuple[Rows, Term]


@dataclass(frozen=True, slots=True)
class Ranked:
    sample: Sample


@dataclass(frozen=True, slots=True)
class Part:
    """One thing to release, with a purse of its own."""

    what: Statistic | Sample | Ranked  # sums; the moments of a sample, jointly capped; its percentiles
    name: str
    rows: Rows
    capped: bool
    sensitivity: Sensitivity  # on the capped route, as a multiple of the cap
    weight: Fraction = Fraction(1)  # its claim on ε


@dataclass(slots=True)
class Results:
    totals: dict[Total, Sums] = field(default_factory=dict)
    moments: dict[Sample, Moments] = field(default_factory=dict)
    percentiles: dict[Sample, Percentiles] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


class Needs:
    def __init__(self) -> None:
        self.totals: dict[Total, tuple[str, ...]] = {}  # each with the values in it that have no range
        self.part_of: dict[Total, Term] = {}  # for a conditional sum, the plain sum of the same value
        self.products: defaultdict[Sample, list[Product]] = defaultdict(lambda: [()])
        self.percentiles: defaultdict[Sample, list[Percentile]] = defaultdict(list)

    def total(self, rows: Rows, term: Term, unranged: tuple[str, ...] = ()) -> Total:
        self.totals.setdefault((rows, term), unranged)
        return rows, term

    def moments(self, sample: Sample, *products: Product) -> None:
        self.products[sample] = sorted({*self.products[sample], *products})

    def percentile(self, sample: Sample, percentile: Percentile) -> None:
        if percentile not in self.percentiles[sample]:
            self.percentiles[sample].append(percentile)

    def order(self, sample: Sample) -> int:
        return max(map(len, self.products[sample]))

    def name(self, sample: Sample) -> str:
        return f"the {'mean' if self.order(sample) == 1 else 'spread'} of {sample.name}"

    def parts(self) -> list[Part]:
        """Raises Unbounded if a route has no bound for one of them."""
        parts, totals = list[Part](), dict(self.totals)
        for sample, products in self.products.items():
            terms = [Centring.on_ranges(sample).term(sample, product) for product in products]
            if any(_takes_cap(sample.rows, term) for term in terms):
                name, weight = self.name(sample), Fraction(len(products) + 1, 2)
                parts.append(Part(sample, name, sample.rows, True, sample.rows.per_owner(), weight))
            else:
                unranged = tuple(value.name for value in sample.values if not value.bounded)
                totals = {(sample.rows, term): unranged for term in terms} | totals
        for sample in self.percentiles:
            statistic, rows = ranks.statistic(sample), sample.rows
            bound = (
                rows.per_owner()
                if statistic.capped
                else required(ranks.inferred(sample), statistic.name, rows)
            )
            parts.append(Part(Ranked(sample), statistic.name, rows, statistic.capped, bound, Fraction(3)))
        return [*_sums(totals, self.part_of), *parts]


def _sums(totals: Mapping[Total, tuple[str, ...]], part_of: Mapping[Total, Term]) -> Iterator[Part]:
    """Each total is a statistic of its own, so that a small one gets little noise.

    But conditional counts often divide the same rows among them, so one cap serves all at the price of one.
    """
    indicators: defaultdict[Rows, list[Term]] = defaultdict(list)
    for (rows, term), unranged in totals.items():
        keys = frozenset(rows.keys)
        statistic = Statistic(rows, (term,), _takes_cap(rows, term), term.name)
        if not statistic.capped:
            bound = required(statistic.inferred(keys), term.name, rows, () if term.bounded else unranged)
            yield Part(statistic, term.name, rows, False, bound)
        elif term.whole and term.low == 0 and term.high == 1:
            indicators[rows].append(term)
        else:
            if wider := part_of.get((rows, term)):
                statistic = replace(statistic, part_of=Statistic(rows, (wider,), True, ""))
            yield Part(statistic, term.name, rows, True, statistic.per_cap(keys))
    for rows, terms in indicators.items():
        name = terms[0].name if len(terms) == 1 else f"{len(terms)} conditional counts"
        statistic = Statistic(rows, tuple(terms), True, name, noise=len(terms))
        yield Part(statistic, name, rows, True, statistic.per_cap(frozenset(rows.keys)), Fraction(len(terms)))


def _takes_cap(rows: Rows, term: Term) -> bool:
    return rows.takes_cap(term.inferred(rows, frozenset(rows.keys)))
