"""Bands beyond the pointwise one on the link scale."""

from collections.abc import Callable, Iterable

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.families import Family
from bayes_smooth.posterior.marginals import Band, Sample, central, student_quantile

# SciPy's laws for counts fail beyond about this mean.
_LARGEST_COUNT = 1e12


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


def is_mild(estimate: Array, sd: Array, family: Family) -> Array:
    """Where the link bends a normal η so little that `normal_moments` agrees with `sampled_moments`."""
    if _has_edge(family):
        return estimate > 6 * sd
    return (sd < 1.5) | (family.link == "identity")


def sampled_moments(ordered: Array, family: Family) -> tuple[Array, Array]:
    """The mean and sd on the response scale, from sorted draws of η of shape (points, draws), made safe from the tails.

    Under a log or inverse link the posterior need have no moments, and far from the data a few draws rule those of
    the sample. So no draw counts as farther from the median than 20 times the 95% bound on its side. The 2.5% of draws
    beyond that bound then carry the mean at most half way to it, and the rest less than half way. A mean without an
    upper limit is also kept among the middle three quarters of the draws. Both steps are continuous in the draws, and
    do nothing unless they are very skewed.
    """
    means = family.mean(ordered[:, ::-1] if family.link == "inverse" else ordered)
    median = central(means, 0)[0]
    fences = (median + 20 * (bound - median) for bound in central(means, 0.95))
    mean, sd = Sample(means.clip(*(fence[:, None] for fence in fences))).moments()
    return mean if np.isfinite(family.support[1]) else mean.clip(*central(means, 0.75)), sd


def on_response_scale(band: Band, family: Family) -> Band:
    """The estimate and bounds transformed, and `se` by the delta method."""
    if family.is_least_squares:
        return band

    def above(bound: Array) -> Array:
        return family.mean(bound + _lift(band.estimate, bound - band.estimate, family))

    estimate, ends = family.mean(band.estimate), (family.mean(band.lower), above(band.upper))
    is_outside = (band.estimate < 1e-50) & _has_edge(family)
    se = band.se * abs(family.mean_slope(np.where(is_outside, 1.0, band.estimate)))
    if is_outside.any():
        # The link has no slope there, and the change in the mean over one standard error stands in.
        se = np.where(is_outside, abs(above(band.estimate + band.se) - estimate), se)
    return with_width(Band(estimate, se, np.minimum(*ends), np.maximum(*ends)), family)


def with_width(band: Band, family: Family) -> Band:
    """The band around its estimate, and rounded outwards where its bounds are one float, such as a chance of 1."""
    estimate, se, lower, upper = band.holding_estimate()
    rounded = (np.nextafter(bound, end) for bound, end in zip((lower, upper), family.support, strict=True))
    return Band(estimate, se, *np.where(lower == upper, list(rounded), [lower, upper]))


def _has_edge(family: Family) -> bool:
    """Whether only a positive η has a mean."""
    return family.link in ("sqrt", "inverse") or (family.link == "identity" and family.support[0] == 0)


def _lift(centre: Array, reach: Array, family: Family) -> Array:
    """What to add to the bound centre + reach of an η whose centre has left the link's domain.

    The bound becomes reach² / (reach − centre). That joins centre + reach smoothly at the edge, stays inside the
    domain, and is close to the bound of a normal η that is known to be positive.
    """
    if not _has_edge(family):
        return np.zeros_like(centre)
    beyond = np.maximum(-centre, 0)
    return beyond * (beyond / (reach + beyond + 1e-300))


@np.errstate(over="ignore")
def new_observation(family: Family, mean: Band, eta: Array, shape: Array, weights: Array, level: float) -> Band:
    """The band of a new response, from that of its `mean`, draws of η (points, draws) and shapes (shapes, draws).

    The bounds are equal-tailed: the family's distribution function is averaged over evenly spaced ranks of η, and
    inverted. `se` is that mixture's sd, and never below that of the mean.
    """
    ranks = np.argsort(eta, axis=1)[:, ((np.arange(128) + 0.5) * eta.shape[1] / 128).astype(int)]
    eta = np.take_along_axis(eta, ranks, axis=1)
    median = central(eta, 0)[0]
    means = family.mean(eta + _lift(median, central(eta, 0.95)[1] - median, family)[:, None])
    multiple = family.multiple(weights) * np.ones(len(eta))
    law = family.distribution(means, weights[:, None], shape[:, ranks])
    stretch = np.ones(1)
    if is_count := hasattr(law, "pmf"):
        # A larger count is a multiple of the largest one, whose own rounding is already negligible.
        stretch = np.maximum(means * np.maximum(multiple, 1)[:, None] / _LARGEST_COUNT, 1)
        law = family.distribution(means / stretch, weights[:, None], shape[:, ranks])
    bounds = []
    for probability in ((1 - level) / 2, (1 + level) / 2):
        own = law.ppf(probability)
        # SciPy has no quantiles for a Poisson law with a huge mean, which is as good as normal.
        if np.isnan(own).any():
            own = np.where(np.isnan(own), np.round(law.mean() + student_quantile(np.inf, probability) * law.std()), own)
        found = _quantile(lambda y: law.cdf(y[:, None] / stretch).mean(1), probability, own * stretch, is_count)
        bounds.append(found / multiple + 0.0)
    noise = np.sqrt((law.var() * stretch**2).mean(1)) / multiple
    # The ranks miss the tails of a vague mean. Its own se takes over once they miss half as much as the noise adds.
    sd = np.maximum(np.hypot(noise, means.std(1)), np.hypot(noise * 0.5**0.5, mean.se))
    # Student's noise may have no variance. The sd of the normal law with the same bounds then stands in.
    stand_in = np.maximum((bounds[1] - bounds[0]) / (2 * student_quantile(np.inf, probability)), mean.se)
    return with_width(Band(mean.estimate, np.where(np.isfinite(sd), sd, stand_in), *bounds), family)


def _quantile(cdf: Callable[[Array], Array], probability: float, own: Array, is_count: bool) -> Array:
    """A mixture's quantile at each point, which lies among its components' `own`, of shape (points, components).

    These may span many powers of ten, so bisection first finds the two that are its neighbours.
    """
    own, points = np.sort(own, axis=1), np.arange(len(own))
    below, above = np.zeros(len(own), int), np.full(len(own), own.shape[1] - 1)
    while (going := (above - below > 1) & (own[points, above] > own[points, below])).any():
        between = (below + above) // 2
        enough = cdf(own[points, between]) >= probability
        below, above = np.where(going & ~enough, between, below), np.where(going & enough, between, above)
    low, high = own[points, below] - is_count, own[points, above]
    for _ in range(60 if is_count else 24):
        middle = np.ceil((low + high) / 2) if is_count else (low + high) / 2
        if not (going := (low < middle) & (middle < high)).any():
            break
        enough = cdf(middle) >= probability
        low, high = np.where(going & ~enough, middle, low), np.where(going & enough, middle, high)
    return high
