"""A family with a second linear predictor, for log σ."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.families.family import Family
from bayes_smooth.families.gaussian import Gaussian
from bayes_smooth.families.joint import symmetric, vector
from bayes_smooth.families.shape import Shape


@dataclass(frozen=True)
class LocationScale(Family):
    """y = μ + σ eˢ ε / √w, where ε is the `base` family's noise. The linear predictors are μ and s."""

    base: Family = field(default_factory=Gaussian)

    name = "location-scale"
    links = ("identity",)
    predictors = ("mean", "sigma")

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return self.base.shapes

    @property
    def has_heavy_tails(self) -> bool:
        return self.base.has_heavy_tails

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        """The base's loss depends on μ and s only through (μ − y) / eˢ, so its derivatives in μ give those in s."""
        mean, weights = _as_base(t, w)
        loss, *derivatives = self.base.loss(y, mean, weights, shape, order)
        terms, miss = [loss + t[..., 1, :]], mean - y
        if order > 0:
            terms.append(vector(derivatives[0], 1 - miss * derivatives[0]))
        if order > 1:
            slope, curvature = derivatives[:2]
            mixed = -slope - miss * curvature
            terms.append(symmetric([curvature], [mixed, -miss * mixed]))
        return terms

    def _information(self, t: Array, shape: Any) -> Array:
        mean, weights = _as_base(t, 1.0)
        of_mean = self.base.working_weights(mean, weights, shape)
        # The information about s is 2 for normal noise, and 2ν / (ν + 3) for Student's.
        of_scale = 2 / (1 + 3 * np.exp(-shape[1])) if self.has_heavy_tails else 2.0
        return symmetric([of_mean], [0 * of_mean, np.full_like(of_mean, of_scale * self.dispersion(shape))])

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        return self.base.normaliser(y, w, shape)

    def distribution(self, fitted: Array, w: Any, shape: Any) -> Any:
        return self.base.distribution(*_as_base(fitted, w), shape)

    def mean(self, eta: Array) -> Array:
        return eta[..., 0, :]

    def deviance(self, y: Array, eta: Array, w: Array, shape: Any) -> Array:
        return self.base.deviance(y, *_as_base(eta, w), shape)

    def pearson(self, y: Array, eta: Array, w: Array, shape: Any) -> Array:
        return self.base.pearson(y, *_as_base(eta, w), shape)


def _as_base(eta: Array, w: Any) -> tuple[Array, Array]:
    """The predictor and the weights that give the base family the same distribution."""
    return eta[..., 0, :], w * namespace(eta).exp(-2 * eta[..., 1, :])
