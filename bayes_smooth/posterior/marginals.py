"""The distribution of a curve at each of many points, in closed form or as draws."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import each_times
from bayes_smooth.core.arrays import Array, finish, namespace, special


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
    """What SciPy must say of Student's law for a band: its quantile, the normal law's, and Cantelli's bound on any.

    The distribution function is a line on each even step of t / (stretch + |t|), with these `intercepts` and `rises`.
    """

    reach: Any
    goal: float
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
            return self.centres[..., 0], self.scales[..., 0] * self._inflation**0.5
        mean = each_times(self.weights, self.centres.mT)
        between, within = (each_times(self.weights, one.mT**2) for one in (self.centres - mean[..., None], self.scales))
        return mean, (between + self._inflation * within) ** 0.5

    def band(self, level: float) -> Band:
        return self.band_to(student_tail(self.dof, level, self.weights.shape[-1] > 1))

    def band_to(self, tail: Tail) -> Band:
        """This part can be compiled."""
        (mean, sd), xp = self.moments(), namespace(self.centres)
        if self.weights.shape[-1] == 1:
            return Band(mean, sd, mean - tail.reach * self.scales[..., 0], mean + tail.reach * self.scales[..., 0])
        # The bounds are found in units of the sd, and the upper one is the lower bound of the mirror image.
        unit = 1 / (sd[..., None, :] + 1e-300)
        centres, scales = (self.centres.mT - mean[..., None, :]) * unit, self.scales.mT * unit
        scales += 1e-12
        middle, lean = _rough_quantile(self.weights, centres, scales, tail)
        start, mirrored = xp.stack([middle + lean, middle - lean]), xp.stack([centres, -centres])
        lower, upper = _lower_quantile(start, mirrored, 1 / scales, self.weights[..., None], tail)
        return Band(mean, sd, mean + sd * lower, mean - sd * upper).holding_estimate()

    @property
    def _inflation(self) -> Any:
        return 1.0 if self.plug_in else 1 / (1 - 2 / self.dof)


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
    """Draws of shape (points, draws)."""

    values: Array

    def moments(self) -> tuple[Array, Array]:
        mean = self.values.mean(1)
        deviations = self.values - mean[:, None]
        return mean, np.sqrt(np.einsum("nd,nd->n", deviations, deviations) / (self.values.shape[1] - 1))

    def band(self, level: float) -> Band:
        return Band(*self.moments(), *central(np.sort(self.values, axis=1), level)).holding_estimate()


def central(ordered: Array, level: float) -> tuple[Array, Array]:
    """The bounds that hold the middle share `level` of each row of sorted draws."""
    place = (1 - level) / 2 * (ordered.shape[1] - 1)
    below, share = int(place), place % 1
    lower = (1 - share) * ordered[:, below] + share * ordered[:, below + 1]
    return lower, (1 - share) * ordered[:, -1 - below] + share * ordered[:, -2 - below]


def weighted_quantiles(values: Array, weights: Array, probabilities: Any) -> Any:
    """Quantiles of a smooth distribution from weighted points, each of which stands at the middle of its weight."""
    order = values.argsort()
    weights = weights[order] / weights.sum()
    return np.interp(probabilities, weights.cumsum() - weights / 2, values[order])


def student_quantile(dof: Any, probability: float) -> Any:
    from scipy.special import ndtri, stdtrit

    if isinstance(dof, np.ndarray) and dof.ndim:
        return stdtrit(dof, probability)
    return float(ndtri(probability) if math.isinf(dof) else stdtrit(dof, probability))


_CELLS = 2048


def student_tail(dof: Any, level: float, is_mixed: bool) -> Tail:
    share = (1 - level) / 2
    tail = Tail(student_quantile(dof, 1 - share), student_quantile(math.inf, share), -(max(share, 1e-300) ** -0.5))
    return Tail(*tail[:3], *_student_table(dof, math.ceil(tail.reach) + 0.0)) if is_mixed else tail


@lru_cache(maxsize=256)
def _student_table(dof: float, stretch: float) -> tuple[float, Array, Array]:
    """A look-up is thirty times faster than the function, and moves a 95% bound by about 10⁻⁵ standard errors."""
    from scipy.special import stdtr

    v = np.linspace(-1, 0, _CELLS // 2 + 1)[1:]
    left = np.concatenate([[0], stdtr(dof, stretch * v / (1 + v))])
    table = np.concatenate([left, 1 - left[-2::-1], [1]])
    rises = np.diff(table)
    return stretch, table[:-1] - np.arange(len(rises)) * rises, rises


def _rough_quantile(weights: Array, centres: Array, scales: Array, tail: Tail) -> tuple[Array, Array]:
    """Cornish and Fisher's expansion to third order: the terms that a mirror image keeps, and those that it negates.

    The components are taken as normal. The kurtosis is damped, since later terms would take back part of its effect.
    """
    z, variances = tail.goal, scales * scales
    total, squared = centres * centres, variances * variances
    total += variances
    second = each_times(weights, total)
    variances *= 2
    total += variances
    sd, fourth = second**0.5, each_times(weights, total * total) - 6 * each_times(weights, squared)
    skew, excess = each_times(weights, total * centres) / (second * sd), fourth / second**2 - 3
    total += variances
    total *= total
    total -= 10 * squared
    fifth = each_times(weights, total * centres) / (second**2 * sd) - 10 * skew
    even = 0.7 * excess * ((z**3 - 3 * z) / 24) - skew**2 * ((2 * z**3 - 5 * z) / 36) - tail.reach
    factor = (z * z - 1) / 6 - excess * ((z**4 - 5 * z * z + 2) / 24) + skew**2 * ((12 * z**4 - 53 * z * z + 17) / 324)
    return sd * even, sd * (skew * factor + fifth * ((z**4 - 6 * z * z + 3) / 120))


def _lower_quantile(start: Array, centres: Array, slopes: Array, weights: Array, tail: Tail) -> Array:
    """Newton's method on the normal score of the distribution function, kept inside Cantelli's bracket.

    Components lie along the last axis but one. Each point stops by its own test, so that its answer does not depend on
    the others.
    """
    xp, goal, stretch = namespace(start), tail.goal, tail.stretch
    intercepts, rises = xp.asarray(tail.intercepts), xp.asarray(tail.rises)

    def improved(at: Array, low: Any, high: Any, centres: Array, slopes: Array, weights: Array) -> tuple[Array, ...]:
        def average(values: Array) -> Array:
            return (weights.mT @ values)[..., 0, :]

        t = at[..., None, :] - centres
        t *= slopes
        squeeze = abs(t)
        squeeze += stretch
        squeeze = (_CELLS / 2) / squeeze
        t *= squeeze
        t += _CELLS / 2
        cell = t.astype(int)
        rise = rises.take(cell, mode="clip")
        t *= rise
        t += intercepts.take(cell, mode="clip")
        score = special(at).ndtri(xp.minimum(xp.maximum(average(t), 1e-300), 1 - 1e-16))
        rise *= squeeze
        rise *= squeeze
        rise *= slopes
        density = average(rise) * (stretch * 2 / _CELLS * math.sqrt(2 * math.pi))
        moved = at + (goal - score) * xp.exp(-score * score / 2) / (density + 1e-300)
        low, high = xp.where(score < goal, at, low), xp.where(score < goal, high, at)
        inside = (low <= moved) & (moved <= high) & (abs(score) < 8)
        going = (~inside | (abs(score - goal) > 5e-3)) & (high - low > 1e-9)
        return xp.where(inside, moved, (low + high) / 2), low, high, going

    state = improved(xp.minimum(xp.maximum(start, tail.least), 1), tail.least, 1.0, centres, slopes, weights)
    return finish(improved, state, (centres, slopes, weights), 80)[0]
