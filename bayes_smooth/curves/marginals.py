"""The distribution of a curve at each of many points, in closed form or as draws."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, finish, namespace, special
from bayes_smooth.core.linalg import each_times


class Band(NamedTuple):
    estimate: Array
    se: Array
    lower: Array
    upper: Array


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
        squares = (self.centres - mean[..., None]) ** 2 + self._inflation * self.scales**2
        return mean, each_times(self.weights, squares.mT) ** 0.5

    def band(self, level: float) -> Band:
        (mean, sd), tail, xp = self.moments(), (1 - level) / 2, namespace(self.centres)
        reach = student_quantile(self.dof, 1 - tail)
        if self.weights.shape[-1] == 1:
            return Band(mean, sd, mean - reach * self.scales[..., 0], mean + reach * self.scales[..., 0])
        # The bounds are found in units of the sd, and the upper one is the lower bound of the mirror image.
        unit = 1 / (sd[..., None, :] + 1e-300)
        centres, scales = (self.centres.mT - mean[..., None, :]) * unit, xp.maximum(self.scales.mT * unit, 1e-12)
        middle, lean = _rough_quantile(self.weights, centres, scales, reach)
        sign = xp.array([1.0, -1.0]).reshape(2, *[1] * mean.ndim)
        both = middle + sign * lean, sign[..., None] * centres, 1 / scales, self.weights[..., None]
        lower, upper = _lower_quantile(*both, self.dof, tail, reach)
        return Band(mean, sd, mean + sd * lower, mean - sd * upper)

    @property
    def _inflation(self) -> float:
        return 1.0 if self.plug_in or math.isinf(self.dof) else self.dof / (self.dof - 2)


class Sample(NamedTuple):
    """Draws of shape (points, draws)."""

    values: Array

    def moments(self) -> tuple[Array, Array]:
        mean = self.values.mean(1)
        deviations = self.values - mean[:, None]
        return mean, np.sqrt(np.einsum("nd,nd->n", deviations, deviations) / (self.values.shape[1] - 1))

    def band(self, level: float) -> Band:
        ordered = np.sort(self.values, axis=1)
        place = (1 - level) / 2 * (ordered.shape[1] - 1)
        below, share = int(place), place % 1
        lower = (1 - share) * ordered[:, below] + share * ordered[:, below + 1]
        upper = (1 - share) * ordered[:, -1 - below] + share * ordered[:, -2 - below]
        return Band(*self.moments(), lower, upper)


def student_quantile(dof: Any, probability: float) -> Any:
    from scipy.special import ndtri, stdtrit

    if isinstance(dof, np.ndarray) and dof.ndim:
        return stdtrit(dof, probability)
    return float(ndtri(probability) if math.isinf(dof) else stdtrit(dof, probability))


_CELLS = 2048


@lru_cache(maxsize=64)
def _student_table(dof: float, stretch: float) -> tuple[Array, Array]:
    """Student's distribution function, as the intercept and slope of a line on each even step of t / (stretch + |t|).

    Looking it up is thirty times faster than the function, and moves a 95% bound by about 10⁻⁵ standard errors.
    """
    from scipy.special import stdtr

    v = np.linspace(-1, 0, _CELLS // 2 + 1)[1:]
    left = np.concatenate([[0], stdtr(dof, stretch * v / (1 + v))])
    table = np.concatenate([left, 1 - left[-2::-1], [1]])
    rises = np.diff(table)
    return table[:-1] - np.arange(len(rises)) * rises, rises


def _rough_quantile(weights: Array, centres: Array, scales: Array, z: float) -> tuple[Array, Array]:
    """Cornish and Fisher's expansion at −z, for normal components: the terms even in the skewness, and the odd one."""
    squares, variances = centres * centres, scales * scales
    second = each_times(weights, both := squares + variances)
    both = both + 2 * variances
    skew = each_times(weights, both * centres) / second**1.5
    excess = each_times(weights, both * both - 6 * variances * variances) / second**2 - 3
    even = skew**2 * (2 * z**3 - 5 * z) / 36 - excess * (z**3 - 3 * z) / 24 - z
    return second**0.5 * even, second**0.5 * skew * (z * z - 1) / 6


def _lower_quantile(
    start: Array, centres: Array, slopes: Array, weights: Array, dof: float, tail: float, reach: float
) -> Array:
    """Newton's method on the normal score of the distribution function, kept inside Cantelli's bracket.

    Components lie along the last axis but one. Each point stops by its own test, so that its answer does not depend on
    the others.
    """
    xp, stretch, goal = namespace(start), math.ceil(reach) + 0.0, student_quantile(math.inf, tail)
    intercepts, rises = map(xp.asarray, _student_table(dof, stretch))

    def improved(at: Array, low: Any, high: Any, centres: Array, slopes: Array, weights: Array) -> tuple[Array, ...]:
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
        score = special(at).ndtri(xp.minimum(xp.maximum(xp.einsum("...jp,...jp->...p", t, weights), 1e-300), 1 - 1e-16))
        rise *= squeeze
        rise *= squeeze
        rise *= slopes
        density = xp.einsum("...jp,...jp->...p", rise, weights) * (stretch * 2 / _CELLS * math.sqrt(2 * math.pi))
        moved = at + (goal - score) * xp.exp(-score * score / 2) / (density + 1e-300)
        low, high = xp.where(score < goal, at, low), xp.where(score < goal, high, at)
        inside = (low <= moved) & (moved <= high) & (abs(score) < 8)
        going = (~inside | (abs(score - goal) > 5e-3)) & (high - low > 1e-9)
        return xp.where(inside, moved, (low + high) / 2), low, high, going

    least = -(max(tail, 1e-300) ** -0.5)
    state = improved(xp.minimum(xp.maximum(start, least), 1), least, 1.0, centres, slopes, weights)
    return finish(improved, state, (centres, slopes, weights), 80)[0]
