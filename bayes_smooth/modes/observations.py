"""A family's loss at each of some rows in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Design, Sums
from bayes_smooth.algebra.predictors import Predictors
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.families import Family
from bayes_smooth.modes.model import Batch

Matrix = TypeVar("Matrix", Design, Predictors)
# An observed information is raised to at least this share of the expected one, in every direction.
_LEAST_SHARE = 0.3


def floored(observed: Arrow, expected: Arrow) -> Arrow:
    """The observed information of dense coefficients, raised towards the expected one.

    Where few rows tell of a direction they may curve the wrong way, which would promise an endless gain as λ falls.
    """
    from scipy.linalg import eigh

    unit = expected.plus_diagonal(1e-9 * expected.diagonal() + 1e-300).corner
    if not np.isfinite([observed.corner, unit]).all():
        raise np.linalg.LinAlgError("The rows' curvatures overflow.")
    values, vectors = eigh(observed.corner, unit)
    duals = unit @ vectors
    return Arrow(duals * np.maximum(values, _LEAST_SHARE) @ duals.T)


@dataclass(frozen=True)
class Observations(Generic[Matrix]):
    """Rows in memory, with the family that gives their loss: −log-likelihood, less the `normaliser`.

    For a family with several linear predictors, the `design` is `Predictors`, and the `offset` has a row for each.
    Overflow, or η outside the link's domain, gives losses that are not finite, which every search rejects.
    """

    family: Family
    design: Matrix
    y: Array
    weights: Array
    offset: Array | float

    @staticmethod
    def of(batch: Batch) -> "Observations[Design]":
        return Observations(batch.frame.schema.family, batch.design, batch.frame.response, batch.weights, batch.offset)

    @property
    def n(self) -> int:
        return len(self.y)

    def rows(self, chosen: slice | Array) -> "Observations":
        offset = np.asarray(self.offset)[..., chosen] if np.ndim(self.offset) else self.offset
        return type(self)(self.family, self.design.rows(chosen), self.y[chosen], self.weights[chosen], offset)

    def predictor(self, coefficients: Array) -> Array:
        return self.design.times(coefficients) + self.offset

    @np.errstate(all="ignore")
    def total(self, work: Callable[[slice], Any]) -> Any:
        """The sum of `work` on slices of the rows."""
        return sum(in_parallel(work, chunks(self.n))) if self.n > thresholds.DEAR_PASS else work(slice(None))

    @np.errstate(all="ignore")
    def rowwise(self, work: Callable[[slice], list[Array]], count: int) -> list[Array]:
        """The `count` columns that `work` gives for slices of the rows."""
        if self.n <= thresholds.DEAR_PASS:
            return work(slice(None))
        found = [np.empty(self.n) for _ in range(count)]

        def fill(rows: slice) -> None:
            for column, part in zip(found, work(rows), strict=True):
                column[rows] = part

        list(in_parallel(fill, chunks(self.n)))
        return found

    def loss(self, eta: Array, shape: Array, order: int = 0) -> list[Array]:
        """Each row's loss, and its first `order` derivatives in η."""
        return self.rowwise(lambda rows: self.loss_at(rows, eta, shape, order), order + 1)

    def loss_at(self, rows: slice, eta: Array, shape: Array, order: int = 0) -> list[Array]:
        return self.family.fitting_loss(self.y[rows], eta[..., rows], self.weights[rows], shape, order)

    def total_loss(self, eta: Array, shape: Array) -> float:
        return self.total(lambda rows: self.loss_at(rows, eta, shape)[0].sum())

    def normaliser(self, shape: Array) -> Any:
        """The part of −log-likelihood that does not depend on η. Each shape may be a column of draws."""
        y, weights, counts = self.tally
        each = (
            self.family.normaliser(y[rows], weights[rows] if len(weights) > 1 else weights, shape) * counts[rows]
            for rows in chunks(len(y), np.size(shape))
        )
        return sum(values.sum(-1) for values in each)

    def shape_misfit(self, eta: Array, shape: Array, edf: float) -> float:
        """−log-likelihood of the shapes at a fitted η. For REML's log |H|, it takes `edf` times the log curvature."""

        def sums(rows: slice) -> Array:
            loss, _, second = self.loss_at(rows, eta, shape, 2)
            return np.array([loss.sum(), self.family.own_curvatures(second).sum()])

        loss, curvature = self.total(sums)
        return loss + self.normaliser(shape) + edf / 2 * np.log(max(curvature, 1e-300))

    @cached_property
    def tally(self) -> tuple[Array, Array, Array]:
        return self.family.tally(self.y, self.weights)

    @property
    def is_exact(self) -> bool:
        """Whether `hessian` leaves nothing out."""
        return True

    def hessian(self, eta: Array, second: Array) -> Arrow:
        """That of the loss in the coefficients, from the rows' `second` derivatives at η."""
        return self.design.gram(second)

    def left_out(self, eta: Array, vector: Array) -> Array:
        """The true Hessian less `hessian`, times a vector."""
        return 0 * vector

    def working_weights(self, eta: Array, shape: Array) -> Array:
        """Each row's expected information, times the dispersion."""
        return self.family.working_weights(eta, self.weights, shape)

    def gram(self, weights: Array) -> Arrow:
        """XᵀWX. Under some families W is always a multiple of the prior weights, and one pass serves every step."""
        ratio = weights[0] / self.weights[0]
        if weights[-1] == ratio * self.weights[-1] and abs(weights / self.weights - ratio).max() < 1e-14 * ratio:
            return self._prior_gram.scaled(ratio)
        return self.design.gram(weights)

    @cached_property
    def _prior_gram(self) -> Arrow:
        return self.design.gram(self.weights)

    @np.errstate(all="ignore")
    def least_squares(self, eta: Array, shape: Array, known: tuple[Array, Array] | None = None) -> Sums:
        """Fisher scoring's weighted least-squares problem at η, in the units of the deviance.

        The rows' slopes and working weights there may be `known`.
        """
        slopes, weights = known or (self.loss(eta, shape, 1)[1], self.working_weights(eta, shape))
        pulls = weights * (eta - self.offset) - slopes * self.family.dispersion(shape)
        cross = self.design.transpose_times(pulls)
        total = pulls / (weights + 1e-300) @ pulls if self.family.has_dispersion else 0.0
        return Sums(self.gram(weights), cross, total, np.zeros(len(cross)))

    def knowing(self, prior_gram: Arrow) -> "Observations":
        """The same rows, told their XᵀWX at the prior weights."""
        vars(self)["_prior_gram"] = prior_gram
        return self
