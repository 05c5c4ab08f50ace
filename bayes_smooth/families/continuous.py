"""Families for measurements."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, special
from bayes_smooth.core.columns import Column
from bayes_smooth.families.family import SIGMA, Family, Shape


@dataclass(frozen=True)
class Gaussian(Family):
    """y ~ N(μ, σ² / w). Links: "identity", "log", "inverse"."""

    name = "gaussian"
    links = ("identity", "log", "inverse")
    shapes = (SIGMA,)

    @property
    def is_least_squares(self) -> bool:
        return self.link == "identity"

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        precision, miss = w / self.dispersion(shape), t - y
        zero = 0 * miss
        return [precision * miss**2 / 2, precision * miss, precision + zero, zero, zero]

    def _information(self, t: Array, shape: Any) -> Array:
        return namespace(t).ones_like(t)

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        return shape[0] + namespace(w).log(2 * np.pi / w) / 2

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import norm

        return norm(mean, np.sqrt(self.dispersion(shape) / w))


@dataclass(frozen=True)
class Student(Family):
    """y = μ + σ t / √w, where t is Student's on ν degrees of freedom, and ν is learned."""

    name = "student"
    links = ("identity",)
    shapes = (SIGMA, Shape("nu", -0.5, 7.0))
    is_robust = True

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

    def log_shape_prior(self, shape: Any) -> Any:
        """Gamma(2, 0.1) on ν, with a mean of 20."""
        return 2 * shape[1] - 0.1 * namespace(shape).exp(shape[1])

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import t

        return t(np.exp(shape[1]), mean, np.sqrt(self.dispersion(shape) / w))


@dataclass(frozen=True)
class Gamma(Family):
    """Positive y with variance σ² μ² / w. Links: "log", "inverse", "identity"."""

    name = "gamma"
    links = ("log", "inverse", "identity")
    shapes = (SIGMA,)
    support = (0, np.inf)

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        y = column.numbers(name)
        self._require(y > 0, y, name, "positive values", "Drop those rows, or choose another family.")
        return y

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        xp = namespace(t)
        size, log_ratio = w / self.dispersion(shape), xp.log(y) - t
        excess = xp.expm1(log_ratio)
        curvature = size * (1 + excess)
        return [size * (excess - log_ratio), -size * excess, curvature, -curvature, curvature]

    def _information(self, t: Array, shape: Any) -> Array:
        return namespace(t).ones_like(t)

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        size = w / self.dispersion(shape)
        xp = namespace(size)
        # For a large size the exact terms cancel to rounding error, and Stirling's series takes over.
        exact = special(size).gammaln(size) + size * (1 - xp.log(size))
        return xp.log(y) + xp.where(size < 1e3, exact, xp.log(2 * np.pi / size) / 2 + 1 / (12 * size))

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import gamma

        size = w / self.dispersion(shape)
        return gamma(size, scale=np.maximum(mean, 1e-300) / size)
