"""Spending each part's purse, in as few scans as will do."""

from collections.abc import Mapping
from dataclasses import replace

from dp4sql_proxy.mechanisms.margins import Sums, agree_with_total
from dp4sql_proxy.mechanisms.noise import Purse
from dp4sql_proxy.planner.estimation import ranks
from dp4sql_proxy.planner.estimation.cells import Fetch, Groups
from dp4sql_proxy.planner.estimation.moments import Centring, Moments, Sample
from dp4sql_proxy.planner.estimation.needs import Needs, Ranked, Results, Total
from dp4sql_proxy.planner.estimation.sums import Statistic, cap_remark, measure
from dp4sql_proxy.planner.estimation.surveys import centrings
from dp4sql_proxy.planner.estimation.tallies import totals

# By a moment's order, the share of what is cut that shows as bias. Deviations of both signs offset.
_DAMAGE = {1: 0.5, 2: 0.8}
# Noise in a count of this many scales is taken for none at all.
_STRAY = 6


async def release(
    fetch: Fetch,
    needs: Needs,
    groups: Groups,
    purses: Mapping[Statistic | Sample | Ranked, Purse],
    results: Results,
) -> None:
    """Adds to `results` all that the calls need."""
    surveyed = {what: purse for what, purse in purses.items() if isinstance(what, Sample)}
    centred = await centrings(fetch, {sample: needs.products[sample] for sample in surveyed}, surveyed)
    joint = {
        sample: Statistic(
            sample.rows,
            tuple(centring.term(sample, product) for product in needs.products[sample]),
            True,
            needs.name(sample),
            damage=_DAMAGE[needs.order(sample)],
            counts_rows=True,
        )
        for sample, centring in centred.items()
    }
    plain = {what: purse for what, purse in purses.items() if isinstance(what, Statistic)}
    known = {
        (s.rows, term) for s in plain for term in s.terms if groups.keys and _has_public_total((s.rows, term))
    }
    cells = replace(groups, outside=bool(known))
    released = await measure(fetch, cells, plain | {joint[sample]: surveyed[sample] for sample in joint})

    for statistic, found in released.items():
        if found.cap:
            results.remarks.append(cap_remark(statistic, found.cap, in_units=statistic in plain))
        for term, sums in zip(statistic.terms, found.sums, strict=True):
            if (total := (statistic.rows, term)) in known and sums.scale:
                sums = await _with_total(fetch, total, sums)
            results.totals[total] = replace(
                sums, values=sums.values[: groups.size], cut=sums.cut[: groups.size]
            )
    for sample, products in needs.products.items():
        centring = centred.get(sample) or Centring.on_ranges(sample)
        moments = {
            product: results.totals[sample.rows, centring.term(sample, product)] for product in products
        }
        results.moments[sample] = Moments(sample, centring, moments)
    for sample, wanted in needs.percentiles.items():
        results.percentiles[sample] = await ranks.percentiles(
            fetch, sample, wanted, groups, purses[Ranked(sample)]
        )
        results.remarks += results.percentiles[sample].remarks


def _has_public_total(total: Total) -> bool:
    """Whether it is a count whose rows only move between groups."""
    rows, term = total
    is_count = all(factor == 1 and call.name == "count" for factor, call in term.parts)
    return is_count and all(bound == 0 for bound in term.inferred(rows, frozenset()).values())


async def _with_total(fetch: Fetch, total: Total, counts: Sums) -> Sums:
    """Makes the counts add up to their public total. The last cell counts the rows outside every group."""
    rows, term = total
    (exact,) = await totals(fetch, rows, Groups(), [term])
    (size,), _ = Purse({}).release(f"the total of {term.name}", exact, {}, whole=True)
    *inside, outside = counts.values
    if outside > _STRAY * counts.scale + 0.25:
        return replace(counts, values=agree_with_total(counts.values, int(size)))
    return replace(counts, values=agree_with_total(inside, int(size)))
