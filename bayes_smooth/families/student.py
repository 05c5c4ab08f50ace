"""Measurements with heavy-tailed noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, special
from bayes_smooth.families.family import Family
from bayes_smooth.families.shape import SIGMA, Shape


def _log_prior(log_nu: Array) -> Array:
    """Gamma(2, 0.1) on ν, with a mean of 20."""
    return 2 * log_nu - 0.1 * np.exp(log_nu)


@dataclass(frozen=True)
class Student(Family):
    """y = μ + σ t / √w, where t is Student's on ν degrees of freedom, and ν is learned."""

    name = "student"
    links = ("identity",)
    shapes = (SIGMA, Shape("nu", low=-0.5, high=7.0, log_prior=_log_prior, levels_off=True))
    has_heavy_tails = True

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        xp = namespace(t)
        nu = xp.exp(shape[1])
        unit = xp.sqrt(w / nu) * xp.exp(-shape[0])
        u = (t - y) * unit
        q = 1 / (1 + u * u)
        terms = [xp.log1p(u * u) / 2, unit * u * q]
        if order > 1:
            terms.append(unit**2 * q * (2 * q - 1))
        if order > 2:
            terms += [unit**3 * u * q * q * (2 - 8 * q), unit**4 * q * q * (48 * q * (1 - q) - 6)]
        return [(nu + 1) * term for term in terms]

    def _information(self, t: Array, shape: Any) -> Array:
        xp = namespace(t)
        return xp.ones_like(t) * (1 - 2 / (xp.exp(shape[1]) + 3))

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        xp, log_gamma = namespace(shape), special(shape).gammaln
        half = xp.exp(shape[1]) / 2
        # Near the normal limit the exact terms cancel to rounding error, and their asymptotic series takes over.
        exact = xp.log(half) / 2 + log_gamma(half) - log_gamma(half + 0.5)
        series = 1 / (8 * half) - 1 / (192 * half**3) + 1 / (640 * half**5)
        return shape[0] + xp.log(2 * np.pi / w) / 2 + xp.where(half < 40, exact, series)

    def location(self, y: Array, w: Array) -> float:
        return float(np.median(y))

    def starting_shape(self, y: Array, eta: Array, w: Array) -> Array:
        sizes = abs(y - eta) * np.sqrt(w)
        return np.log([max(1.35 * np.median(sizes), 1e-3 * sizes.mean(), 1e-100), 4])

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import t

        return t(np.exp(shape[1]), mean, np.sqrt(self.dispersion(shape) / w))
