"""Counts that vary more than Poisson's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, namespace, special
from bayes_smooth.families.binomial import logistic_loss
from bayes_smooth.families.family import PerWeight
from bayes_smooth.families.poisson import Poisson
from bayes_smooth.families.shape import Shape


def _log_prior(log_theta: Array) -> Array:
    """Half-Cauchy(1) on 1 / √θ, the extra coefficient of variation, so the Poisson limit is not ruled out."""
    return -np.logaddexp(log_theta / 2, -log_theta / 2)


THETA = Shape("theta", low=-9.0, high=16.0, log_prior=_log_prior, levels_off=True)


@dataclass(frozen=True)
class NegativeBinomial(Poisson, PerWeight):
    """A count with variance μ + μ² / θ, or the mean of w such counts. Links: "log", "sqrt", "identity"."""

    name = "negative_binomial"
    canonical_link = None

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        return (THETA.per(self.mean_weight),)

    def _loss(self, y: Array, t: Array, w: Array, shape: Any, order: int) -> list[Array]:
        return logistic_loss(w * y, w * (y + namespace(t).exp(shape[0])), t - shape[0], order)

    def _least_loss(self, y: Array, w: Array, shape: Any) -> Array:
        return self._loss(y, np.log(np.maximum(y, 1e-300)), w, shape, 0)[0]

    def _information(self, t: Array, shape: Any) -> Array:
        xp = namespace(t)
        return 1 / (xp.exp(xp.minimum(-t, 600)) + xp.exp(-shape[0]))

    def normaliser(self, y: Array, w: Array, shape: Any) -> Array:
        xp, log_gamma = namespace(shape), special(shape).gammaln
        count, size = w * y, w * xp.exp(shape[0])
        # log Γ(size + count) − log Γ(size) cancels badly near the Poisson limit, where Stirling's series is exact.
        total = size + count
        series = (size - 0.5) * xp.log1p(count / size) + count * (xp.log(total) - 1) - count / (12 * size * total)
        return log_gamma(count + 1) - xp.where(size < 1e3, log_gamma(total) - log_gamma(size), series)

    def typical_shape(self, y: Array, eta: Array, w: Array) -> Array:
        return -np.log([self.mean_weight])

    def starting_shape(self, y: Array, eta: Array, w: Array) -> Array:
        mean = self.mean(eta)
        excess = np.sum(w * (y - mean) ** 2 - mean) / np.sum(mean**2)
        return np.array([-np.log(np.clip(excess, 0.02 * self.mean_weight, 20 * self.mean_weight))])

    def distribution(self, mean: Array, w: Any, shape: Any) -> Any:
        from scipy.stats import nbinom

        theta = np.exp(shape[0])
        return nbinom(w * theta, theta / (theta + np.minimum(mean, 1e12 / w)))
