"""Positive measurements whose noise grows with their mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.core.columns import Column
from bayes_smooth.families.family import Family
from bayes_smooth.families.log_gamma import beyond_stirling
from bayes_smooth.families.shape import SIGMA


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
        return xp.log(y) + beyond_stirling(size) - xp.log(size) / 2

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import gamma

        size = w / self.dispersion(shape)
        return gamma(size, scale=np.maximum(mean, 1e-300) / size)
