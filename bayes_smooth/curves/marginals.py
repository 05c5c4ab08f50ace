"""The distribution of a curve at each of many points, in closed form or as draws."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array


class Band(NamedTuple):
    estimate: Array
    se: Array
    lower: Array
    upper: Array


class StudentMixture(NamedTuple):
    """At point i, with probability weights[j]: centres[i, j] + scales[i, j] · Student's t on `dof` degrees.

    A single component is a frequentist fit when `plug_in` is set, and its `se` is then the scale, not the sd.
    """

    weights: Array
    centres: Array
    scales: Array
    dof: float
    plug_in: bool = False

    def moments(self) -> tuple[Array, Array]:
        mean = self.centres @ self.weights
        inflation = 1.0 if self.plug_in or math.isinf(self.dof) else self.dof / (self.dof - 2)
        return mean, np.sqrt(((self.centres - mean[:, None]) ** 2 + inflation * self.scales**2) @ self.weights)

    def band(self, level: float) -> Band:
        mean, sd = self.moments()
        tail = (1 - level) / 2
        reach = student_quantile(self.dof, 1 - tail)
        if len(self.weights) == 1:
            return Band(mean, sd, mean - reach * self.scales[:, 0], mean + reach * self.scales[:, 0])
        # The upper bound is the lower bound of the mirror image, so both are found in one go, in units of the sd.
        unit = sd[:, None] + 1e-300
        centres, scales = (self.centres - mean[:, None]) / unit, np.maximum(self.scales / unit, 1e-12)
        both = np.concatenate([centres, -centres]), np.concatenate([scales, scales])
        bounds = _lower_quantile(self.weights, *both, self.dof, tail, reach)
        return Band(mean, sd, mean + sd * bounds[: len(mean)], mean - sd * bounds[len(mean) :])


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


def student_quantile(dof: float, probability: float) -> float:
    from scipy.special import ndtri, stdtrit

    return float(ndtri(probability) if math.isinf(dof) else stdtrit(dof, probability))


_CELLS = 2048


@lru_cache(maxsize=64)
def _student_table(dof: float, stretch: float) -> tuple[Array, Array]:
    """Student's distribution function at even steps of v = t / (stretch + |t|), and its rise over each step.

    Looking it up is thirty times faster than the function, and moves a 95% bound by about 10⁻⁵ standard errors.
    """
    from scipy.special import stdtr

    v = np.linspace(-1, 0, _CELLS // 2 + 1)[1:]
    left = np.concatenate([[0], stdtr(dof, stretch * v / (1 + v))])
    table = np.concatenate([left, 1 - left[-2::-1], [1]])
    return table, np.diff(table)


def _lower_quantile(weights: Array, centres: Array, scales: Array, dof: float, tail: float, reach: float) -> Array:
    """Newton's method on the normal score of each row's distribution function, kept inside a bracket.

    Each row stops by its own test, so that its answer does not depend on the others.
    """
    from scipy.special import ndtri

    stretch, goal = math.ceil(reach) + 0.0, ndtri(tail)
    table, rises = _student_table(dof, stretch)
    own = centres - reach * scales
    low, high, found = own.min(1), own.max(1), own @ weights
    rows, slopes, at = np.arange(len(found)), 1 / scales, found.copy()
    for _ in range(60):
        t = (at[:, None] - centres) * slopes
        squeeze = 1 / (stretch + abs(t))
        t *= squeeze
        t += 1
        t *= _CELLS / 2
        cell = t.astype(np.intp)
        rise = rises.take(cell)
        t -= cell
        score = ndtri(np.clip((table.take(cell) + t * rise) @ weights, 1e-300, 1 - 1e-16))
        density = (rise * squeeze * squeeze * slopes) @ weights * (stretch * _CELLS / 2)
        step = (goal - score) * np.exp(-score * score / 2) / (math.sqrt(2 * math.pi) * density + 1e-300)
        low, high = np.where(score < goal, at, low), np.where(score < goal, high, at)
        inside = (low <= at + step) & (at + step <= high) & (abs(score) < 8)
        found[rows] = at = np.where(inside, at + step, (low + high) / 2)
        going = (~inside | (abs(score - goal) > 5e-3)) & (high - low > 1e-9)
        if not going.any():
            break
        if not going.all():
            rows, at, low, high, centres, slopes = (part[going] for part in (rows, at, low, high, centres, slopes))
    return found
