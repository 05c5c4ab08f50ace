"""A family's likelihood over a model's rows, and its penalized mode."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrow import Arrow, Factor
from bayes_smooth.algebra.design import Design, Sums
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.families import Family


@dataclass(frozen=True)
class Likelihood:
    """Overflow, or η outside the link's domain, gives losses that are not finite, which every search rejects.

    If it `is_precise`, a mode is found to within rounding however many rows there are.
    """

    family: Family
    design: Design
    y: Array
    weights: Array
    offset: Any
    is_precise: bool = False

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def is_large(self) -> bool:
        """Whether a pass over the rows is dear. Searches then stop at a hundredth of a standard error."""
        return self.n > 30_000

    def has_plenty(self, coefficients: Array) -> bool:
        """Whether there are so many rows for each coefficient that the weights barely move with λ."""
        return self.n > max(500, 20 * len(coefficients))

    def summed(self, work: Callable[["Likelihood"], Any]) -> Any:
        """As `Model.summed`."""
        return work(self)

    def rows(self, chosen: slice) -> "Likelihood":
        offset = self.offset[chosen] if np.ndim(self.offset) else self.offset
        return Likelihood(self.family, self.design.rows(chosen), self.y[chosen], self.weights[chosen], offset)

    def predictor(self, coefficients: Array) -> Array:
        return self.design.times(coefficients) + self.offset

    @np.errstate(all="ignore")
    def total(self, work: Callable[[slice], Any]) -> Any:
        """The sum of `work` on slices of the rows."""
        return sum(in_parallel(work, chunks(self.n))) if self.is_large else work(slice(None))

    @np.errstate(all="ignore")
    def rowwise(self, work: Callable[[slice], list[Array]], count: int) -> list[Array]:
        """The `count` columns that `work` gives for slices of the rows."""
        if not self.is_large:
            return work(slice(None))
        found = [np.empty(self.n) for _ in range(count)]

        def fill(rows: slice) -> None:
            for column, part in zip(found, work(rows), strict=True):
                column[rows] = part

        list(in_parallel(fill, chunks(self.n)))
        return found

    def loss(self, eta: Array, shape: Array, order: int = 0) -> list[Array]:
        return self.rowwise(lambda rows: self.loss_at(rows, eta, shape, order), order + 1)

    def loss_at(self, rows: slice, eta: Array, shape: Array, order: int = 0) -> list[Array]:
        return self.family.loss(self.y[rows], eta[rows], self.weights[rows], shape, order)

    def total_loss(self, eta: Array, shape: Array) -> float:
        return self.total(lambda rows: self.loss_at(rows, eta, shape)[0].sum())

    def normaliser(self, shape: Array) -> Any:
        """The rest of −log-likelihood. Each shape may be a column of draws."""
        y, weights, counts = self._tally
        return sum(
            (self.family.normaliser(y[rows], weights[rows] if len(weights) > 1 else weights, shape) * counts[rows]).sum(
                -1
            )
            for rows in chunks(len(y), np.size(shape))
        )

    def shape_misfit(self, eta: Array, shape: Array, edf: float) -> float:
        """−log-likelihood of the shapes at a fitted η. For REML's log |H|, it takes `edf` times the log curvature."""
        loss, _, curvature = self.total(lambda rows: np.array([one.sum() for one in self.loss_at(rows, eta, shape, 2)]))
        return loss + self.normaliser(shape) + edf / 2 * np.log(max(curvature, 1e-300))

    @cached_property
    def _tally(self) -> tuple[Array, Array, Array]:
        """Log-gamma functions are slow, and most data repeat their arguments."""
        if (self.weights != self.weights[0]).any():
            return self.y, self.weights, np.ones(self.n)
        distinct, counts = np.unique(self.y, return_counts=True)
        return distinct, self.weights[:1], counts

    def gram(self, weights: Array) -> Arrow:
        """XᵀWX. Under some families W is always a multiple of the prior weights, and one pass serves every step."""
        ratio = weights[0] / self.weights[0]
        if weights[-1] == ratio * self.weights[-1] and abs(weights / self.weights - ratio).max() < 1e-14 * ratio:
            return self._prior_gram.scaled(ratio)
        return self.design.gram(weights)

    @cached_property
    def _prior_gram(self) -> Arrow:
        return self.design.gram(self.weights)

    def least_squares(self, eta: Array, shape: Array) -> Sums:
        """Fisher scoring's weighted least-squares problem at η, in the units of the deviance."""
        family, free = self.family, eta - self.offset

        def working(rows: slice) -> list[Array]:
            weights = family.working_weights(eta[rows], self.weights[rows], shape)
            return [weights, weights * free[rows] - self.loss_at(rows, eta, shape, 1)[1] * family.dispersion(shape)]

        weights, pulls = self.rowwise(working, 2)
        cross = self.design.transpose_times(pulls)
        total = pulls / (weights + 1e-300) @ pulls if family.has_dispersion else 0.0
        return Sums(self.gram(weights), cross, total, np.zeros(len(cross)))

    def improve(self, coefficients: Array, step: Array, value: float, precision: Array, shape: Array) -> Any:
        """The longest of step, step / 2, ... that keeps the penalized loss down: (coefficients, η, loss) or None."""
        for _ in range(40):
            trial = coefficients + step
            eta = self.predictor(trial)
            new = self.total_loss(eta, shape) + precision @ trial**2 / 2
            if new < np.inf and new <= value + 1e-13 * abs(value):
                return trial, eta, new
            step = step / 2
        return None

    @np.errstate(over="ignore", invalid="ignore")
    def mode(self, precision: Array, shape: Array, coefficients: Array, near: Factor | None = None) -> Any:
        """Newton's method: (coefficients, η, penalized loss, factor of the Hessian), or None if it fails.

        `near` is the factor from a nearby problem. It serves for as long as its steps shrink fast.
        """
        eta, factor, gain = self.predictor(coefficients), near, np.inf
        enough = 1e-5 if self.is_large and not self.is_precise else 1e-13
        loss, slope, curvature = self.loss(eta, shape, 2)
        value = loss.sum() + precision @ coefficients**2 / 2
        gradient = self.design.transpose_times(slope) + precision * coefficients
        for _ in range(200 if np.isfinite(value) else 0):
            is_fresh = factor is None or not enough < np.sum(factor.whiten(gradient) ** 2) < gain / 50
            if is_fresh or factor is None:
                factor = self._hessian(eta, slope, curvature, precision, shape)
            whitened = factor.whiten(gradient)
            gain = float(whitened @ whitened)
            is_done = gain < enough or (is_fresh and gain < 1e-13 * abs(value))
            moved = None if is_done else self.improve(coefficients, -factor.colour(whitened), value, precision, shape)
            # A step that lowers nothing has met the rounding error of the loss.
            if moved is not None and moved[2] < value:
                coefficients, eta, value = moved
                _, slope, curvature = self.loss(eta, shape, 2)
                gradient = self.design.transpose_times(slope) + precision * coefficients
            elif is_fresh:
                return (coefficients, eta, value, factor) if gain < max(enough, 1e-6) else None
            else:
                factor = None
        return None

    def _hessian(self, eta: Array, slope: Array, curvature: Array, precision: Array, shape: Array) -> Factor:
        try:
            return self.design.gram(curvature).plus_diagonal(precision).factor()
        except np.linalg.LinAlgError:
            # Away from the mode the observed information can be indefinite. The expected one never is.
            if not self.family.is_robust:
                return self.expected_hessian(eta, precision, shape)
        # It would creep towards a group of far rows, though. The slope of the chord to each row reaches them at once.
        chords = np.divide(slope, eta - self.y, out=curvature.copy(), where=eta != self.y)
        return self.design.gram(chords).plus_diagonal(precision).factor()

    def expected_hessian(self, eta: Array, precision: Array, shape: Array) -> Factor:
        weights = self.family.working_weights(eta, self.weights, shape) / self.family.dispersion(shape)
        return self.gram(weights).plus_diagonal(precision).factor()
