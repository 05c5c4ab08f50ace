"""The distribution of a curve at each of many points, in closed form or as draws."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, each_times
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, finish, namespace
from bayes_smooth.posterior.student import CELLS, student_quantile, student_table, variance_ratio

# One step of Newton's method from a tail area within this share of its goal leaves about 10⁻⁵ standard errors.
_CLOSE = 0.02


class Band(NamedTuple):
    estimate: Array
    se: Array
    lower: Array
    upper: Array

    def holding_estimate(self) -> "Band":
        """A bound moves out to an estimate that lies beyond it, as the mean of a skewed law does at a low level."""
        xp = namespace(self.estimate)
        return self._replace(lower=xp.minimum(self.lower, self.estimate), upper=xp.maximum(self.upper, self.estimate))


class Tail(NamedTuple):
    """What a band needs of Student's law: the quantile that leaves this `share` beyond it, and the normal law's.

    A mixture also needs Cantelli's bound on any law's quantile, and the `student_table` at some `stretch`.
    """

    reach: Any
    share: float
    normal: float
    least: float
    stretch: Any = None
    intercepts: Any = None
    rises: Any = None


class StudentMixture(NamedTuple):
    """At point i, with probability weights[j]: centres[i, j] + scales[i, j] · Student's t on `dof` degrees.

    A single component is a frequentist fit when `plug_in` is set, and its `se` is then the scale, not the sd.
    Leading axes are curves. With one component, each may have its own `dof`.
    """

    weights: Array
    centres: Array
    scales: Array
    dof: Any
    plug_in: bool = False

    def moments(self) -> tuple[Array, Array]:
        if self.weights.shape[-1] == 1:
            return self.centres[..., 0], self.scales[..., 0] * variance_ratio(self.dof, self.plug_in) ** 0.5
        return self._about_mean()[:2]

    def band(self, level: float) -> Band:
        return self.band_to(student_tail(self.dof, level, self.weights.shape[-1] > 1))

    def band_to(self, tail: Tail, reach: Array | None = None) -> Band:
        """This part can be compiled. A band to be widened to a `reach` of so many se needs no bounds within it."""
        xp, weights = namespace(self.centres), self.weights
        if weights.shape[-1] == 1:
            (mean, sd), half = self.moments(), tail.reach * self.scales[..., 0]
            return Band(mean, sd, mean - half, mean + half)
        mean, sd, centres, squares, variances, second = self._about_mean()
        slopes = 1 / (self.scales.mT + (1e-12 * sd + 1e-150)[..., None, :])
        if reach is not None and xp is np:
            # Neither tail is heavier than it would be with every centre on its side.
            beyond, _ = _law(abs(centres) - (reach * sd)[..., None, :], slopes, weights, tail)
            if (beyond < tail.share).all():
                return Band(mean, sd, mean, mean)
        middle, lean = _rough_quantile(weights, centres, squares, variances, second, tail)
        lower, upper = _bounds(xp.stack([middle + lean, middle - lean]), sd, centres, slopes, weights, tail)
        return Band(mean, sd, mean + lower, mean - upper).holding_estimate()

    def _about_mean(self) -> tuple[Array, Array, Array, Array, Array, Array]:
        """The mean and the sd; and then the centres less the mean, with the rest of what `_rough_quantile` takes."""
        mean = each_times(self.weights, self.centres.mT)
        centres, scales = self.centres.mT - mean[..., None, :], self.scales.mT
        squares, variances = centres * centres, scales * scales
        between, within = each_times(self.weights, squares), each_times(self.weights, variances)
        sd = (between + variance_ratio(self.dof, self.plug_in) * within) ** 0.5
        return mean, sd, centres, squares, variances, between + within


class Skewed(NamedTuple):
    """A `mixture` that is bent, about its mean and within its sd, until it has gained a `third` cumulant."""

    mixture: StudentMixture
    third: Any

    def moments(self) -> tuple[Array, Array]:
        return self.mixture.moments()

    def band(self, level: float) -> Band:
        mean, sd, *bounds = self.mixture.band(level)
        unit = sd + 1e-100
        lower, upper = mean + sd * bent((np.array(bounds) - mean) / unit, self.third / unit**3)
        return Band(mean, sd, lower, upper).holding_estimate()

    def standardised(self) -> tuple[Array, Array, Array]:
        """The mean, the sd, and the skewness with the mixture's own."""
        (mean, sd), mixture = self.moments(), self.mixture
        shifts = mixture.centres - mean[:, None]
        own = (shifts * (shifts * shifts + 3 * mixture.scales**2)) @ mixture.weights
        return mean, sd, (own + self.third) / (sd + 1e-100) ** 3


def bent(normal: Array, skewness: Any) -> Array:
    """A rising map from standard normal values to those of a standardised log-normal law with this skewness."""
    spread = 2 * np.sinh(np.arcsinh(np.clip(skewness, -3, 3) / 2) / 3)
    spread = np.copysign(np.maximum(abs(spread), 1e-12), spread)
    power = np.copysign(np.sqrt(np.log1p(spread * spread)), spread)
    return np.expm1(power * (normal - power / 2)) / spread


class Sample(NamedTuple):
    """Draws of shape (points, draws). The estimate is their mean, unless it is given."""

    values: Array
    estimate: Array | None = None

    def moments(self) -> tuple[Array, Array]:
        mean = self.values.mean(1)
        deviations = self.values - mean[:, None]
        sd = np.sqrt(np.einsum("nd,nd->n", deviations, deviations) / (self.values.shape[1] - 1))
        return mean if self.estimate is None else self.estimate, sd

    def band(self, level: float) -> Band:
        return Band(*self.moments(), *central(np.sort(self.values, axis=1), level)).holding_estimate()


def central(ordered: Array, level: float) -> tuple[Array, Array]:
    """The bounds that hold the middle share `level` of each row of sorted draws."""
    place = (1 - level) / 2 * (ordered.shape[1] - 1)
    below, share = int(place), place % 1
    lower = (1 - share) * ordered[:, below] + share * ordered[:, below + 1]
    return lower, (1 - share) * ordered[:, -1 - below] + share * ordered[:, -2 - below]


def weighted_quantiles(values: Array, weights: Array, probabilities: Any) -> Any:
    """Quantiles of a smooth distribution from weighted points, each of which stands at the middle of its weight.

    Many curves have a row of points each.
    """
    # The nodes of two parts may coincide, and rounding error must not decide their order.
    order = values.round(9).argsort(kind="stable")
    places = order if order.ndim == 1 else (np.arange(len(order))[:, None], order)
    weights = weights[places] / weights.sum(-1, keepdims=True)
    middles, values = weights.cumsum(-1) - weights / 2, values[places]
    if order.ndim == 1:
        return np.interp(probabilities, middles, values)
    return np.array([np.interp(probabilities, *own) for own in zip(middles, values, strict=True)])


def nodes_at(weights: Array, probabilities: Array) -> Array:
    """The node whose share of the `weights` holds each probability."""
    return np.minimum(weights.cumsum().searchsorted(probabilities), len(weights) - 1)


def sd_under(covariance: Arrow, rows: Design) -> Array:
    """The sd of rows @ coefficients."""
    return np.sqrt(np.maximum(rows.quadratic(covariance), 0))


def student_tail(dof: Any, level: float, is_mixed: bool) -> Tail:
    share = max((1 - level) / 2, 1e-300)
    tail = Tail(-student_quantile(dof, share), share, student_quantile(math.inf, share), -(share**-0.5))
    if not is_mixed:
        return tail
    stretch = max(math.ceil(tail.reach), 1.0)
    return Tail(*tail[:4], stretch, *student_table(dof, stretch))


def _rough_quantile(
    weights: Array, centres: Array, squares: Array, variances: Array, second: Array, tail: Tail
) -> tuple[Array, Array]:
    """Cornish and Fisher's expansion: the terms of the lower bound that a mirror image keeps, and those it negates.

    The components are taken as normal, with these `centres`, their `squares`, and `variances`, which are used up.
    `second` is their total variance. The kurtosis is damped, since later terms would take back part of its effect.
    """
    z, unit = tail.normal, 1 / (second + 1e-300)
    variances *= 3 * unit[..., None, :]
    squares *= unit[..., None, :]
    squares += variances
    skew = each_times(weights, squares * centres) * unit**0.5
    fourths = variances * variances
    excess = each_times(weights, squares * squares) - each_times(weights, fourths) * (2 / 3) - 3
    variances *= 2 / 3
    squares += variances
    squares *= squares
    fourths *= 10 / 9
    squares -= fourths
    squares *= centres
    sd, squared, fifth = second**0.5, skew * skew, each_times(weights, squares) * unit**0.5 - 10 * skew
    even = excess * (0.7 * (z**3 - 3 * z) / 24) - squared * ((2 * z**3 - 5 * z) / 36) - tail.reach
    factor = (z * z - 1) / 6 - excess * ((z**4 - 5 * z * z + 2) / 24) + squared * ((12 * z**4 - 53 * z * z + 17) / 324)
    return sd * even, sd * (skew * factor + fifth * ((z**4 - 6 * z * z + 3) / 120))


def _law(t: Array, slopes: Array, weights: Array, tail: Tail) -> tuple[Array, Array]:
    """The distribution function and the density, where `t`, which is used up, is the distance to each centre."""
    xp, stretch = namespace(t), tail.stretch
    intercepts, rises = xp.asarray(tail.intercepts), xp.asarray(tail.rises)
    t *= slopes
    squeeze = abs(t)
    squeeze += stretch
    squeeze = (CELLS / 2) / squeeze
    t *= squeeze
    t += CELLS / 2
    cell = t.astype(int)
    rise = rises.take(cell, mode="clip")
    t *= rise
    t += intercepts.take(cell, mode="clip")
    squeeze *= squeeze
    rise *= squeeze
    rise *= slopes
    return each_times(weights, t), each_times(weights, rise) * (stretch * 2 / CELLS)


def _bounds(start: Array, sd: Array, centres: Array, slopes: Array, weights: Array, tail: Tail) -> Array:
    """The lower bound of a mixture whose mean is zero, and that of its mirror image, from a `start` for each.

    This is Newton's method on the log of the distribution function, kept inside Cantelli's bracket. Components lie
    along the last axis but one. Each point stops by its own test, so that its answer does not depend on the others.
    """
    xp, law = namespace(start), partial(_law, tail=tail)

    def stepped(at: Array, low: Array, high: Array, below: Array, density: Array) -> tuple[Array, ...]:
        below = xp.maximum(below, 1e-300)
        gap = xp.log(tail.share / below)
        moved = at + gap * below / (density + 1e-300)
        low, high = xp.where(gap > 0, at, low), xp.where(gap > 0, high, at)
        inside = (low <= moved) & (moved <= high) & (below > 1e-200)
        going = (~inside | (abs(gap) > _CLOSE)) & (high - low > 1e-9 * abs(low))
        return xp.where(inside, moved, (low + high) / 2), low, high, going

    def improved(at: Array, low: Array, high: Array, side: Array, *tables: Array) -> tuple[Array, ...]:
        centres, slopes, weights = tables
        distances = at[..., None, :] - side * centres
        return stepped(at, low, high, *law(distances, slopes, weights[..., 0]))

    low = tail.least * sd
    at = xp.minimum(xp.maximum(start, low), sd)
    # One side at a time stays in the cache.
    sides = law(at[0, ..., None, :] - centres, slopes, weights), law(at[1, ..., None, :] + centres, slopes, weights)
    state = stepped(at, low, sd, *map(xp.stack, zip(*sides, strict=True)))
    side = xp.asarray([1.0, -1.0]).reshape(2, *[1] * centres.ndim)
    return finish(improved, state, (side, centres, slopes, weights[..., None]), 80)[0]
