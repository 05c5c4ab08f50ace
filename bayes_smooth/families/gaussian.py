"""Measurements with normal noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.families.family import Family
from bayes_smooth.families.shape import SIGMA


@dataclass(frozen=True)
class Gaussian(Family):
    """y ~ N(μ, σ² / w). Links: "identity", "log", "inverse"."""

    name = "gaussian"
    links = ("identity", "log", "inverse")
    shapes = (SIGMA,)
    has_quick_quantiles = True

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
