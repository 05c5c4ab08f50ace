"""A penalized fit at one λ, and everything that can be said of it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrow import Arrow, Factor
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.criteria import CRITERIA, Evidence, gcv
from bayes_smooth.modes.laplace import Laplace
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.model import Model, log_determinant
from bayes_smooth.modes.restricted import Restricted, log_det_ratio


class Influence(NamedTuple):
    """(XᵀWX + λD)⁻¹ within its arrowhead, each coefficient's share of tr S, and tr S²."""

    inverse: Arrow
    edf: Array
    trace_of_square: float


def influence(factor: Factor, precision: Array) -> Influence:
    inverse = factor.inverse()
    shrunk = precision * inverse.diagonal()
    square = len(precision) - 2 * shrunk.sum() + factor.diagonal_traces(inverse, precision[None])[0, 0]
    return Influence(inverse, 1 - shrunk, float(square))


@dataclass(frozen=True)
class Solution:
    """`point` is a `Restricted` for least squares, and a `Laplace` otherwise."""

    model: Model
    point: Any
    converged: bool = True

    @property
    def log_lam(self) -> Array:
        return self.point.position[: len(self.model.layout.owners)]

    @property
    def shape(self) -> Array:
        return np.zeros(1) if isinstance(self.point, Restricted) else self.point.shape

    @property
    def coefficients(self) -> Array:
        return self.point.coefficients

    def moved(self, position: Array) -> "Solution | None":
        point = self.point.moved(position)
        return None if point is None else replace(self, point=point)

    @cached_property
    def precision(self) -> Array:
        return np.exp(self.log_lam) @ self.model.layout.penalties

    @cached_property
    def eta(self) -> Array:
        return self.point.eta if isinstance(self.point, Laplace) else self.model.predictor(self.coefficients)

    @cached_property
    def working_weights(self) -> Array:
        if isinstance(self.point, Restricted):
            return self.model.weights
        return self.model.family.working_weights(self.eta, self.point.likelihood.weights, self.shape)

    @cached_property
    def gram(self) -> Arrow:
        """XᵀWX, with the expected information."""
        return (
            self.point.sums.gram
            if isinstance(self.point, Restricted)
            else self.point.likelihood.gram(self.working_weights)
        )

    @cached_property
    def factor(self) -> Factor:
        if isinstance(self.point, Restricted) or self.model.family.is_canonical:
            return self.point.factor
        return self.gram.plus_diagonal(self.precision).factor()

    @cached_property
    def influence(self) -> Influence:
        return influence(self.factor, self.precision)

    @property
    def edf(self) -> float:
        return float(self.influence.edf.sum())

    @property
    def df_residual(self) -> float:
        return max(self.model.n - 2 * self.edf + self.influence.trace_of_square, 1e-8)

    @cached_property
    def deviance(self) -> float:
        if isinstance(self.point, Restricted):
            return max(float(self.point.sums.at(self.coefficients)), self.model.smallest_rss)
        return self._deviance(self.eta)

    @cached_property
    def pearson(self) -> Array:
        return self.model.family.pearson(self.model.frame.response, self.eta, self.model.weights, self.shape)

    @property
    def pearson_statistic(self) -> float:
        return float(self.pearson @ self.pearson)

    def dispersion(self, criterion: str) -> float:
        """σ², by the rule that goes with the criterion."""
        model = self.model
        if not model.family.has_dispersion:
            return 1.0
        if model.family.is_robust:
            return float(model.family.dispersion(self.shape))
        if not model.family.is_least_squares:
            return self.pearson_statistic / max(model.n - self.edf, 1e-8)
        if criterion in ("reml", "ml"):
            return self.point.rss / self._dof(criterion)
        return self.deviance / self.df_residual

    def score(self, criterion: str, dispersion: float = 1.0) -> float:
        """A criterion, as `spectrum.score` defines it. `dispersion` is the σ² of Cp."""
        model = self.model
        if criterion in ("reml", "ml"):
            return 2 * self._negative_log_likelihood(criterion) / model.n
        if criterion == "cv":
            return self._leave_one_out()
        if criterion == "gcv_squared":
            return float(gcv(Evidence(np.float64(self.rss), self.edf, model.n)))
        evidence = Evidence(np.float64(self.deviance), self.edf, model.n, dispersion, not model.family.has_dispersion)
        return float(CRITERIA[criterion](evidence))

    @property
    def rss(self) -> float:
        if self.model.family.is_least_squares:
            return self.deviance
        return float(self.model.weights @ (self.model.frame.response - self.model.family.mean(self.eta)) ** 2)

    def _dof(self, criterion: str) -> int:
        return self.model.n - (int(self.model.layout.unpenalized.sum()) if criterion == "reml" else 0)

    def _negative_log_likelihood(self, criterion: str) -> float:
        point, model, unpenalized = self.point, self.model, self.model.layout.unpenalized
        if isinstance(point, Restricted):
            dof, gram = self._dof(criterion), point.sums.gram
            value = dof / 2 * (math.log(2 * math.pi * point.rss / dof) + 1) + log_det_ratio(
                point.factor, self.precision
            )
        else:
            likelihood: Likelihood = point.likelihood
            value = point.value
            if not model.family.shapes:
                value += likelihood.normaliser(self.shape)
            # ML does not integrate over the unpenalized coefficients. For REML this only fixes their units.
            gram = (
                model.design.gram(likelihood.loss(self.eta, self.shape, 2)[2]) if criterion == "ml" else model.sums.gram
            )
        return float(value - log_determinant(gram, unpenalized) / 2)

    def _leave_one_out(self) -> float:
        """The mean deviance of each row, predicted by one Newton step away from it. For least squares that is exact."""
        model, weights = self.model, self.working_weights
        room = 1 - weights * model.design.quadratic(self.influence.inverse)
        step = np.where(room > 1e-10, self.pearson / np.sqrt(weights + 1e-300) * (1 - room), 0) / np.maximum(
            room, 1e-10
        )
        return self._deviance(self.eta - step) / model.n

    def _deviance(self, eta: Array) -> float:
        with np.errstate(all="ignore"):
            total = self.model.family.deviance(self.model.frame.response, eta, self.model.weights, self.shape).sum()
        return max(float(total), 1e-250) if np.isfinite(total) else math.inf
