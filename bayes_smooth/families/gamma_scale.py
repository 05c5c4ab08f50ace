"""Positive measurements whose coefficient of variation has a formula."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.core.columns import Column
from bayes_smooth.families.gamma import Gamma
from bayes_smooth.families.joint import Joint, Parameter, symmetric, vector
from bayes_smooth.families.log_gamma import log_gamma


@dataclass(frozen=True)
class GammaScale(Joint):
    """Positive y with variance σ² μ² / w. The predictors are log μ and log σ."""

    name = "gamma"
    title = "location-scale gamma"
    links = ("log",)
    parameters = (Parameter("mean", "log", bend=1.0), Parameter("sigma", "log", bend=2.0))
    support = (0, np.inf)
    has_own_scale = True

    def read(self, column: Column, name: str, weights: Array | None) -> Array:
        return Gamma().read(column, name, weights)

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        xp = namespace(t)
        log_size, log_ratio = xp.minimum(xp.log(w) - 2 * t[..., 1, :], 25), xp.log(y) - t[..., 0, :]
        size, excess = xp.exp(log_size), xp.expm1(log_ratio)
        gammas, misfit = log_gamma(size, order), excess - log_ratio - log_size
        terms = [size * (misfit + 1) + gammas[0]]
        if order > 0:
            in_mean, in_scale = -size * excess, -2 * size * (misfit + gammas[1])
            terms.append(vector(in_mean, in_scale))
        if order > 1:
            terms.append(symmetric([size - in_mean], [-2 * in_mean, 4 * size * (size * gammas[2] - 1) - 2 * in_scale]))
        return terms

    def information(self, eta: Array, w: Any) -> Array:
        size = np.minimum(w * np.exp(-2 * eta[1]), np.exp(25))
        return symmetric([size], [0 * size, 4 * size * (size * log_gamma(size, 2)[2] - 1)])

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        return namespace(y).log(y)

    def mean(self, eta: Array) -> Array:
        return Gamma().mean(eta[..., 0, :])

    def deviance(self, y: Array, eta: Array, w: Array, shape: Any) -> Array:
        return Gamma().deviance(y, eta[..., 0, :], w * np.exp(-2 * eta[..., 1, :]), np.zeros(1))

    def distribution(self, eta: Array, w: Any, shape: Any) -> Any:
        return Gamma().distribution(self.mean(eta), w, eta[None, ..., 1, :].clip(-12, 5))

    def rough(self, y: Array) -> Array:
        return np.log(np.maximum(y, np.quantile(y, 0.3) / 10))

    def starts(self, y: Array, first: Array, w: Array) -> list[float]:
        return [np.log(np.mean(Gamma().deviance(y, first, w, np.zeros(1))) + 1e-10 * w.mean()) / 2]
