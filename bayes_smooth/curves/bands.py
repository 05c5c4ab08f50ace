"""Bands beyond the pointwise one on the link scale."""

from collections.abc import Iterable

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.curves.marginals import Band, student_quantile
from bayes_smooth.families import Family


def largest_deviations(batches: Iterable[Array]) -> Array:
    """For each draw of a curve, its greatest distance from the estimate, in standard errors; sorted.

    A batch holds those distances, with their signs, at some of the points: shape (draws, points).
    """
    largest = np.zeros(1)
    for deviations in batches:
        largest = np.maximum(largest, abs(deviations).max(1))
    return np.sort(largest)


def simultaneous(pointwise: Band, deviations: Array, level: float) -> Band:
    """estimate ± c · se, where a share `level` of whole curves stay within c; never inside the pointwise band."""
    reach = np.interp(level, np.linspace(0, 1, len(deviations)), deviations) * pointwise.se
    estimate, se, lower, upper = pointwise
    return Band(estimate, se, np.minimum(lower, estimate - reach), np.maximum(upper, estimate + reach))


def normal(mean: Array, sd: Array, level: float) -> Band:
    reach = student_quantile(np.inf, (1 + level) / 2) * sd
    return Band(mean, sd, mean - reach, mean + reach)


def normal_moments(band: Band, family: Family) -> tuple[Array, Array]:
    """The mean and sd on the response scale where η is normal, by Gauss and Hermite's rule."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(7)
    values = family.mean(band.estimate + nodes[:, None] * band.se)
    mean = weights @ values / weights.sum()
    return mean, np.sqrt(weights @ (values - mean) ** 2 / weights.sum())


def on_response_scale(band: Band, family: Family) -> Band:
    """The estimate and bounds transformed, and `se` by the delta method."""
    if family.is_linear:
        return band
    ends = family.mean(band.lower), family.mean(band.upper)
    se = band.se * abs(family.mean_slope(band.estimate))
    return Band(family.mean(band.estimate), se, np.minimum(*ends), np.maximum(*ends))


@np.errstate(over="ignore")
def new_observation(
    family: Family, eta: Array, shape: Array, weights: Array, level: float
) -> tuple[Array, Array, Array]:
    """The sd and equal-tailed bounds of a new response, from draws of η (points, draws) and shapes (shapes, draws).

    The family's distribution function is averaged over evenly spaced ranks of η, and inverted by bisection.
    """
    ranks = np.argsort(eta, axis=1)[:, ((np.arange(128) + 0.5) * eta.shape[1] / 128).astype(int)]
    means = family.mean(np.take_along_axis(eta, ranks, axis=1))
    multiple = family.multiple(weights) * np.ones(len(eta))
    law = family.distribution(means, weights[:, None], shape[:, ranks])
    is_count = hasattr(law, "pmf")
    bounds = []
    for probability in ((1 - level) / 2, (1 + level) / 2):
        own = law.ppf(probability)
        # SciPy has no quantiles for a Poisson law with a huge mean, which is as good as normal.
        if np.isnan(own).any():
            own = np.where(np.isnan(own), np.round(law.mean() + student_quantile(np.inf, probability) * law.std()), own)
        low, high = own.min(1) - is_count, own.max(1)
        for _ in range(int(np.log2(np.max(high - low, initial=1))) + 1 if is_count else 30):
            middle = np.ceil((low + high) / 2) if is_count else (low + high) / 2
            enough = law.cdf(middle[:, None]).mean(1) >= probability
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        bounds.append(high / multiple + 0.0)
    sd = np.sqrt(law.var().mean(1) / multiple**2 + means.var(1))
    # Student's noise may have no variance. The sd of the normal law with the same bounds then stands in.
    return np.where(np.isfinite(sd), sd, (bounds[1] - bounds[0]) / (2 * student_quantile(np.inf, probability))), *bounds
