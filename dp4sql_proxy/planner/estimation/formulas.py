"""The statistical aggregates, as formulas of a sample's moments. This is post-processing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from dp4sql_proxy.mechanisms.margins import Floats
from dp4sql_proxy.planner.estimation.moments import Means, Moments, Product

# Values, NaN where there is none, and their margins.
Estimates = tuple[Floats, Floats]
_FAR = 1e100  # beyond any true value


@dataclass(frozen=True, slots=True)
class Formula:
    products: tuple[Product, ...]
    estimate: Callable[[Moments], Estimates]


def _mean(i: int) -> Formula:
    def estimate(moments: Moments) -> Estimates:
        value, centre = moments.sample.values[i], float(moments.centring.centres[i])
        return _confined(
            moments.estimate(lambda means: centre + means[i,]), float(value.low), float(value.high)
        )

    return Formula(((i,),), estimate)


def _scatter(i: int, j: int) -> Formula:
    def estimate(moments: Moments) -> Estimates:
        estimates = moments.estimate(lambda means: means[()] * _covariance_of(means, i, j))
        return _confined(estimates, 0 if i == j else -_FAR, _FAR)

    return Formula(((i,), (j,), (i, j)), estimate)


def _covariance_of(means: Means, i: int, j: int) -> Floats:
    return means[i, j] - means[i,] * means[j,]


def _covariance(i: int, j: int, corrected: bool) -> Formula:
    def of_means(means: Means) -> Floats:
        return _covariance_of(means, i, j) * (means[()] / np.maximum(means[()] - 1, 0.5) if corrected else 1)

    def estimate(moments: Moments) -> Estimates:
        a, b = moments.sample.values[i], moments.sample.values[j]
        most = float((a.high - a.low) * (b.high - b.low)) / (2 if corrected else 4)
        return _confined(moments.estimate(of_means, least_rows=1 + corrected), 0 if i == j else -most, most)

    return Formula(((i,), (j,), (i, j)), estimate)


def _deviation(corrected: bool) -> Formula:
    variance = _covariance(0, 0, corrected)

    def estimate(moments: Moments) -> Estimates:
        values, margins = variance.estimate(moments)
        roots = np.sqrt(values)
        return roots, np.maximum(
            np.sqrt(values + margins) - roots, roots - np.sqrt(np.maximum(values - margins, 0))
        )

    return Formula(variance.products, estimate)


def _varying(moments: Moments, estimates: Estimates, *indexes: int) -> Estimates:
    """NULL where one of these values does not vary by clearly more than noise and rounding."""
    values, margins = estimates
    for i in indexes:
        variance, _ = _covariance(i, i, corrected=False).estimate(moments)
        squares, _ = moments.estimate(itemgetter((i, i)))
        noise = moments.sums[i, i].scale / float(moments.centring.factor((i, i)))
        rows = moments.sums[()].floats / float(moments.centring.count_factor)
        values = np.where(variance * rows > 2 * noise + 1e-12 * squares * rows, values, np.nan)
    return values, margins


def _correlation(power: int) -> Formula:
    def of_means(means: Means) -> Floats:
        spread = np.sqrt(_covariance_of(means, 0, 0) * _covariance_of(means, 1, 1))
        return np.asarray((_covariance_of(means, 0, 1) / spread) ** power)

    def estimate(moments: Moments) -> Estimates:
        return _varying(moments, _confined(moments.estimate(of_means), -1 if power == 1 else 0, 1), 0, 1)

    return Formula(((0,), (1,), (0, 0), (0, 1), (1, 1)), estimate)


def _regression(intercept: bool) -> Formula:
    def estimate(moments: Moments) -> Estimates:
        y, x = map(float, moments.centring.centres)

        def of_means(means: Means) -> Floats:
            slope = _covariance_of(means, 0, 1) / _covariance_of(means, 1, 1)
            return y + means[0,] - slope * (x + means[1,]) if intercept else slope

        return _varying(moments, _confined(moments.estimate(of_means), -_FAR, _FAR), 1)

    return Formula(((0,), (1,), (0, 1), (1, 1)), estimate)


def _confined(estimates: Estimates, low: float, high: float) -> Estimates:
    """The truth lies in [low, high], so moving towards that range can only bring a value nearer to it."""
    values = np.clip(estimates[0], low, high)
    return values, np.minimum(estimates[1], np.maximum(values - low, high - values))


FORMULAS: Mapping[str, Formula] = {
    "avg": _mean(0),
    "regr_avgy": _mean(0),
    "regr_avgx": _mean(1),
    "regr_syy": _scatter(0, 0),
    "regr_sxy": _scatter(0, 1),
    "regr_sxx": _scatter(1, 1),
    "var_pop": _covariance(0, 0, corrected=False),
    "var_samp": _covariance(0, 0, corrected=True),
    "variance": _covariance(0, 0, corrected=True),
    "stddev_pop": _deviation(corrected=False),
    "stddev_samp": _deviation(corrected=True),
    "stddev": _deviation(corrected=True),
    "covar_pop": _covariance(0, 1, corrected=False),
    "covar_samp": _covariance(0, 1, corrected=True),
    "corr": _correlation(1),
    "regr_r2": _correlation(2),
    "regr_slope": _regression(intercept=False),
    "regr_intercept": _regression(intercept=True),
}
