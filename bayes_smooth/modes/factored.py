"""A mode that comes with the Cholesky factor of its Hessian, and can move to other λ."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.algebra.newton import minimise
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.criteria import CRITERIA, Evidence, gcv, left_out_predictors
from bayes_smooth.modes.by_criterion import by_criterion
from bayes_smooth.modes.laplace import Laplace
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.terms.layout import Term

Criterion = TypeVar("Criterion", Restricted, Laplace)


class Influence(NamedTuple):
    """(XᵀWX + P)⁻¹ within its arrowhead, each coefficient's share of tr S, and tr S²."""

    inverse: Arrow
    edf: Array
    trace_of_square: float


def influence(factor: Factor, precision: Precision) -> Influence:
    """From the factor of XᵀWX + P, and P."""
    inverse = factor.inverse()
    shrunk = inverse.diagonal_with(precision)
    square = len(shrunk) - 2 * shrunk.sum() + factor.traces(inverse, precision.at(None))[0, 0]
    return Influence(inverse, 1 - shrunk, float(square))


@dataclass(frozen=True)
class FactoredMode(Mode, Generic[Criterion]):
    """`point` is the restricted likelihood at this mode. Its position is each log λ, then any shapes."""

    point: Criterion
    converged: bool = True

    @property
    @abstractmethod
    def factor(self) -> Factor:
        """The factor of XᵀWX + P, with the expected information."""

    @property
    @abstractmethod
    def deviance(self) -> float: ...

    @property
    @abstractmethod
    def search_precision(self) -> float:
        """The gain in log-likelihood below which the search for λ stops."""

    @abstractmethod
    def negative_log_likelihood(self, criterion: str) -> float:
        """By "reml" or "ml"."""

    def made_precise(self) -> Self:
        """The same mode, such that those that it moves to are exact enough to be differenced."""
        return self

    @property
    def log_lam(self) -> Array:
        return self.point.position[: len(self.model.layout.owners)]

    @property
    def coefficients(self) -> Array:
        return self.point.coefficients

    @cached_property
    def prior(self) -> Precision:
        """P."""
        return self.model.layout.penalty.at(self.log_lam)

    @cached_property
    def influence(self) -> Influence:
        return influence(self.factor, self.prior)

    @property
    def inverse(self) -> Arrow:
        return self.influence.inverse

    @cached_property
    def eta(self) -> Array:
        """η at the sample's rows."""
        return self.model.sample.predictor(self.coefficients)

    @property
    def edf(self) -> float:
        return float(self.influence.edf.sum())

    def term_edf(self, term: Term) -> float:
        return float(self.influence.edf[self.model.layout.places[term.label]].sum())

    @property
    def df_residual(self) -> float:
        return max(self.model.n - 2 * self.edf + self.influence.trace_of_square, 1e-8)

    @property
    def rss(self) -> float:
        """The weighted sum of squares on the scale of the response."""
        model = self.model
        if model.family.is_least_squares:
            return self.deviance
        return float(model.sample.weights @ (model.frame.response - model.family.mean(self.eta)) ** 2)

    def moved(self, position: Array) -> Self | None:
        """The mode at another position, or None if there is none."""
        point = self.point.moved(position)
        return None if point is None else replace(self, point=point)

    def moved_at(self, places: Array | int, values: Array | float) -> Self | None:
        """The mode with only some of its position changed."""
        position = self.point.position.copy()
        position[places] = values
        return self.moved(position)

    def descended(self, low: Array, high: Array) -> Self:
        """The mode at the nearest optimum of the restricted likelihood, with the position between these bounds."""
        point, converged = minimise(type(self.point).moved, self.point, low, high, self.search_precision)
        return replace(self, point=point, converged=converged)

    def by(self, criterion: str) -> Self:
        return self if criterion == "reml" else by_criterion(self.made_precise(), criterion, self.dispersion("cp"))

    def score(self, criterion: str, dispersion: float = 1.0) -> float:
        """`dispersion` is the σ² of Cp."""
        model = self.model
        if criterion in ("reml", "ml"):
            return 2 * self.negative_log_likelihood(criterion) / model.n
        if criterion == "cv":
            return self._leave_one_out()
        if criterion == "gcv_squared":
            return float(gcv(Evidence(np.float64(self.rss), self.edf, model.n)))
        evidence = Evidence(np.float64(self.deviance), self.edf, model.n, dispersion, not model.family.has_dispersion)
        return float(CRITERIA[criterion](evidence))

    def _leave_one_out(self) -> float:
        """The mean deviance of each row, predicted by one Newton step away from it. For least squares that is exact."""
        model, leverage = self.model, self.leverage
        # A row that alone fixes a coefficient has no prediction without it, and counts as fitted.
        residuals = np.where(leverage < 1 - 1e-10, self.residuals / np.sqrt(self.working_weights + 1e-300), 0)
        eta = left_out_predictors(self.eta, residuals, leverage)
        with np.errstate(all="ignore"):
            total = model.sample.deviance_at(eta, self.shape)
        return finite_deviance(total) / model.n


def finite_deviance(total: float) -> float:
    """Above zero, so that it has a log; and infinite where it could not be computed."""
    return max(float(total), 1e-250) if np.isfinite(total) else math.inf
