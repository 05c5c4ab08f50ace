"""A band of the linear predictor, carried to the scale of the response."""

import numpy as np

from bayes_smooth.algebra.quadrature import gauss_hermite
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.families import Family
from bayes_smooth.posterior.marginals import Band, Sample, Skewed, bent, central
from bayes_smooth.results.bands import normal_scores


def normal_moments(band: Band, family: Family) -> tuple[Array, Array]:
    """The mean and sd on the response scale where η is normal, by Gauss and Hermite's rule."""
    nodes, weights = gauss_hermite(7)
    return _moments(family.mean(band.estimate + nodes[:, None] * band.se), weights)


@np.errstate(over="ignore", invalid="ignore")
def skewed_moments(law: Skewed, family: Family) -> tuple[Array, Array]:
    """The mean and sd on the response scale. Where η is vague, even quantiles of it stand for draws."""
    (centre, sd, skewness), (nodes, weights) = law.standardised(), gauss_hermite(7)
    found = np.array(_moments(family.mean(centre + sd * bent(nodes[:, None], skewness)), weights))
    # The two rules are blended over the last third of the mild range, so that the result is continuous.
    vague, scores = np.flatnonzero(~is_mild(centre, 1.5 * sd, family)), normal_scores(1000)
    for some in chunks(len(vague), len(scores)):
        rows = vague[some]
        ordered = centre[rows, None] + sd[rows, None] * bent(scores, skewness[rows, None])
        kept = np.clip(3 - 3 * _vagueness(centre[rows], sd[rows], family), 0, 1)
        safe = np.array(sampled_moments(ordered, family))
        found[:, rows] = np.where(kept > 0, safe + kept * (found[:, rows] - safe), safe)
    return found[0], found[1]


def _moments(values: Array, weights: Array) -> tuple[Array, Array]:
    mean = weights @ values
    return mean, np.sqrt(weights @ (values - mean) ** 2)


def is_mild(estimate: Array, sd: Array, family: Family) -> Array:
    """Where the link bends a normal η so little that `normal_moments` agrees with `sampled_moments`."""
    return _vagueness(estimate, sd, family) < 1


def _vagueness(estimate: Array, sd: Array, family: Family) -> Array:
    if _has_edge(family):
        return 6 * sd / np.maximum(estimate, 1e-100)
    return sd / 1.5 * (family.link != "identity")


def sampled_moments(ordered: Array, family: Family) -> tuple[Array, Array]:
    """The mean and sd on the response scale, from sorted draws of η of shape (points, draws)."""
    means = family.mean(ordered[:, ::-1] if family.link == "inverse" else ordered)
    return fenced_moments(means, bool(np.isfinite(family.support[1])))


def fenced_moments(means: Array, is_bounded: bool = True) -> tuple[Array, Array]:
    """The mean and sd of sorted draws of shape (points, draws), made safe from the tails.

    Under a log or inverse link the posterior need have no moments, and far from the data a few draws rule those of
    the sample. So no draw counts as farther from the median than 20 times the 95% bound on its side. The 2.5% of draws
    beyond that bound then carry the mean at most half way to it, and the rest less than half way. A mean without an
    upper limit is also kept among the middle three quarters of the draws. Both steps are continuous in the draws, and
    do nothing unless they are very skewed.
    """
    median = central(means, 0)[0]
    fences = (median + 20 * (bound - median) for bound in central(means, 0.95))
    mean, sd = Sample(means.clip(*(fence[:, None] for fence in fences))).moments()
    return mean if is_bounded else mean.clip(*central(means, 0.75)), sd


def on_response_scale(band: Band, family: Family) -> Band:
    """The estimate and bounds transformed, and `se` by the delta method."""
    if family.is_least_squares:
        return band

    def above(bound: Array) -> Array:
        return family.mean(bound + edge_lift(band.estimate, bound - band.estimate, family))

    estimate, ends = family.mean(band.estimate), (family.mean(band.lower), above(band.upper))
    is_outside = (band.estimate < 1e-50) & _has_edge(family)
    se = band.se * abs(family.mean_slope(np.where(is_outside, 1.0, band.estimate)))
    if is_outside.any():
        # The link has no slope there, and the change in the mean over one standard error stands in.
        se = np.where(is_outside, abs(above(band.estimate + band.se) - estimate), se)
    return with_width(Band(estimate, se, np.minimum(*ends), np.maximum(*ends)), family)


def predictor_of(family: Family, mean: Array) -> Array:
    """η at a mean, which stays finite where the mean has been rounded to an end of its range."""
    return family.predictor(np.clip(mean, *np.add(family.support, [1e-100, -1e-15])))


def with_width(band: Band, family: Family) -> Band:
    """The band around its estimate, and rounded outwards where its bounds are one float, such as a chance of 1."""
    estimate, se, lower, upper = band.holding_estimate()
    rounded = (np.nextafter(bound, end) for bound, end in zip((lower, upper), family.support, strict=True))
    return Band(estimate, se, *np.where(lower == upper, list(rounded), [lower, upper]))


def _has_edge(family: Family) -> bool:
    """Whether only a positive η has a mean."""
    return family.link in ("sqrt", "inverse") or (family.link == "identity" and family.support[0] == 0)


def edge_lift(centre: Array, reach: Array, family: Family) -> Array:
    """What to add to the bound centre + reach of an η whose centre has left the link's domain.

    The bound becomes reach² / (reach − centre). That joins centre + reach smoothly at the edge, stays inside the
    domain, and is close to the bound of a normal η that is known to be positive.
    """
    if not _has_edge(family):
        return np.zeros_like(centre)
    beyond = np.maximum(-centre, 0)
    return beyond * (beyond / (reach + beyond + 1e-300))
