"""The band of a new response outside least squares, where the family's own law gives the noise."""

from collections.abc import Callable

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.families import Family
from bayes_smooth.posterior.marginals import Band, central, student_quantile
from bayes_smooth.results.response_scale import edge_lift, with_width

# SciPy's laws for counts fail beyond about this mean.
_LARGEST_COUNT = 1e12


@np.errstate(over="ignore")
def new_observation(family: Family, mean: Band, eta: Array, shape: Array, weights: Array, level: float) -> Band:
    """The band of a new response, from that of its `mean`, draws of η (points, draws) and shapes (shapes, draws).

    The bounds are equal-tailed: the family's distribution function is averaged over evenly spaced ranks of η, and
    inverted. `se` is that mixture's sd, and never below that of the mean.
    """
    ranks = np.argsort(eta, axis=1)[:, ((np.arange(128) + 0.5) * eta.shape[1] / 128).astype(int)]
    eta = np.take_along_axis(eta, ranks, axis=1)
    median = central(eta, 0)[0]
    means = family.mean(eta + edge_lift(median, central(eta, 0.95)[1] - median, family)[:, None])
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
