"""Penalized likelihood for any family, and Laplace's approximation to its restricted likelihood (Wood 2011)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.linalg import Arrow, Factor
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.families import Family
from bayes_smooth.model.design import Design, Sums
from bayes_smooth.penalized.restricted import Restricted, occam, prior_derivatives


@dataclass(frozen=True)
class Likelihood:
    family: Family
    design: Design
    y: Array
    weights: Array
    offset: Any

    @property
    def n(self) -> int:
        return len(self.y)

    def summed(self, work: Callable[["Likelihood"], Any]) -> Any:
        """As `MixedModel.summed`."""
        return work(self)

    @property
    def is_large(self) -> bool:
        """Whether a pass over the rows is dear. Searches then stop at a hundredth of a standard error."""
        return len(self.y) > 100_000

    def predictor(self, coefficients: Array) -> Array:
        return self.design.times(coefficients) + self.offset

    def loss(self, eta: Array, shape: Array, order: int = 0) -> list[Array]:
        """Overflow, or η outside the link's domain, gives values that are not finite, which every search rejects."""
        with np.errstate(all="ignore"):
            if not self.is_large:
                return self.family.loss(self.y, eta, self.weights, shape, order)
            found = np.empty((order + 1, len(eta)))

            def fill(rows: slice) -> None:
                found[:, rows] = self.family.loss(self.y[rows], eta[rows], self.weights[rows], shape, order)

            list(in_parallel(fill, chunks(len(eta))))
            return list(found)

    def rows(self, chosen: slice) -> "Likelihood":
        offset = self.offset[chosen] if np.ndim(self.offset) else self.offset
        return Likelihood(self.family, self.design.rows(chosen), self.y[chosen], self.weights[chosen], offset)

    def least_squares(self, eta: Array, shape: Array) -> Sums:
        """Fisher scoring's weighted least-squares problem at η, in the units of the deviance."""
        weights = self.family.working_weights(eta, self.weights, shape)
        score = -self.loss(eta, shape, 1)[1] * self.family.dispersion(shape)
        response = eta - self.offset + score / (weights + 1e-300)
        cross = self.design.transpose_times(weights * (eta - self.offset) + score)
        total = weights * response @ response if self.family.has_dispersion else 0.0
        return Sums(self.design.gram(weights), cross, total, np.zeros(len(cross)))

    def improve(self, coefficients: Array, step: Array, value: float, precision: Array, shape: Array) -> Any:
        """The longest of step, step / 2, ... that keeps the penalized loss down: (coefficients, η, loss) or None."""
        for _ in range(40):
            trial = coefficients + step
            eta = self.predictor(trial)
            new = self.loss(eta, shape)[0].sum() + precision @ trial**2 / 2
            if new < np.inf and new <= value + 1e-13 * abs(value):
                return trial, eta, new
            step = step / 2
        return None

    @np.errstate(over="ignore", invalid="ignore")
    def mode(self, precision: Array, shape: Array, coefficients: Array, near: Factor | None = None) -> Any:
        """Newton's method: (coefficients, η, penalized loss, factor of the Hessian), or None if it fails.

        `near` is the factor from a nearby problem. It serves for as long as its steps shrink fast.
        """
        eta, factor, gain, enough = self.predictor(coefficients), near, np.inf, 1e-5 if self.is_large else 1e-13
        loss, slope, curvature = self.loss(eta, shape, 2)
        value = loss.sum() + precision @ coefficients**2 / 2
        gradient = self.design.transpose_times(slope) + precision * coefficients
        for _ in range(200 if np.isfinite(value) else 0):
            is_fresh = factor is None or not enough < np.sum(factor.whiten(gradient) ** 2) < gain / 50
            if is_fresh or factor is None:
                factor = self._hessian(eta, curvature, precision, shape)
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

    def _hessian(self, eta: Array, curvature: Array, precision: Array, shape: Array) -> Factor:
        try:
            return self.design.gram(curvature).plus_diagonal(precision).factor()
        except np.linalg.LinAlgError:
            # Away from the mode the observed information can be indefinite. The expected one never is.
            return self.expected_hessian(eta, precision, shape)

    def expected_hessian(self, eta: Array, precision: Array, shape: Array) -> Factor:
        weights = self.family.working_weights(eta, self.weights, shape) / self.family.dispersion(shape)
        return self.design.gram(weights).plus_diagonal(precision).factor()


@dataclass(frozen=True)
class Laplace:
    """V = −ℓ(β̂) + ½ β̂ᵀPβ̂ + ½ log |H| − ½ log |P|₊, where P = Σ λ_j S_j / φ and H = −∂²ℓ + P.

    `position` holds each log λ, then the logs of the family's shapes. Derivatives in λ are exact, by implicit
    differentiation. A shape's effect on each row's loss is differenced, and then takes the same route.

    `factor` is that of H, and `volume` that of the matrix in the determinant. They differ for Student's noise, whose
    observed information can be singular at the mode and send V to −∞, so that its expectation takes its place.
    """

    likelihood: Likelihood
    penalties: Array
    position: Array
    coefficients: Array
    eta: Array
    factor: Factor
    volume: Factor
    value: float

    @classmethod
    def at(cls, likelihood: Likelihood, penalties: Array, position: Array, start: Array, near: Any = None) -> Any:
        """None if the mode cannot be found."""
        family, shape = likelihood.family, position[len(penalties) :]
        precision = np.exp(position[: len(penalties)]) @ penalties / family.dispersion(shape)
        try:
            found = likelihood.mode(precision, shape, start, near)
        except np.linalg.LinAlgError:
            return None
        if found is None:
            return None
        coefficients, eta, value, factor = found
        volume = likelihood.expected_hessian(eta, precision, shape) if family.is_robust else factor
        value += occam(volume, precision)
        if family.shapes:
            value += family.normaliser(likelihood.y, likelihood.weights, shape).sum()
        return cls(likelihood, penalties, position, coefficients, eta, factor, volume, float(value))

    def moved(self, position: Array) -> "Laplace | None":
        near = self.factor if abs(position - self.position).max(initial=0) < 1 else None
        return Laplace.at(self.likelihood, self.penalties, position, self.coefficients, near)

    @property
    def log_lam(self) -> Array:
        return self.position[: len(self.penalties)]

    @property
    def shape(self) -> Array:
        return self.position[len(self.penalties) :]

    def gradient(self) -> Array:
        parts, by_shape, count = self._parts, self._by_shape[0], len(self.penalties)
        gradient = parts @ (self.coefficients**2 + self._inverse.diagonal()) / 2 + prior_derivatives(parts)[0]
        gradient[count:] += by_shape[:, 0].sum(1) + by_shape[:, 2] @ self._variances / 2
        return self._chain.T @ (gradient - self._pulls @ self._skew / 2)

    def hessian(self) -> Array:
        """With thousands of rows for each coefficient, the weights barely move with λ, and Newton needs no more."""
        if not len(self.shape) and len(self.eta) > 1000 * len(self.coefficients):
            no_sums: Any = None
            return Restricted(
                no_sums, self.penalties, None, self.position, self.factor, self.coefficients, 0, 0
            ).hessian()
        design, parts, count = self.likelihood.design, self._parts, len(self.penalties)
        (first, second), (_, _, _, third, fourth), variances = self._by_shape, self._losses, self._variances
        moves = -self.factor.solve(self._pulls)
        shifts, skew = design.times(moves), design.times(self._skew)
        reweights = third * shifts
        reweights[count:] += first[:, 2]
        changes = [
            self.volume.congruence(design.gram(weights).plus_diagonal(part))
            for weights, part in zip(reweights, parts, strict=True)
        ]
        hessian = self._pulls @ moves.T + prior_derivatives(parts)[1]
        hessian -= np.array([[a.trace_with(b) for b in changes] for a in changes]) / 2
        hessian += (
            np.diag(parts @ (self.coefficients * (self.coefficients - self._skew) + self._inverse.diagonal())) / 2
        )
        hessian += (shifts * (variances * fourth - skew * third)) @ shifts.T / 2
        mixed = -(parts * self._skew) @ moves.T
        mixed[count:] += (variances * first[:, 3] - skew * first[:, 2]) @ shifts.T
        hessian += (mixed + mixed.T) / 2
        hessian[count:, count:] += second[:, :, 0].sum(-1) + (second[:, :, 2] @ variances - second[:, :, 1] @ skew) / 2
        return self._chain.T @ hessian @ self._chain

    @cached_property
    def _chain(self) -> Array:
        """The formulas are in log(λ / φ). This is its derivative with respect to `position`."""
        chain, count = np.eye(len(self.position)), len(self.penalties)
        if self.likelihood.family.has_dispersion:
            chain[:count, count] = -2
        return chain

    @cached_property
    def _parts(self) -> Array:
        """∂P for each coordinate: λ_j S_j / φ, then zeros for the shapes."""
        parts = np.exp(self.log_lam)[:, None] * self.penalties / self.likelihood.family.dispersion(self.shape)
        return np.vstack([parts, np.zeros((len(self.shape), parts.shape[1]))])

    @cached_property
    def _inverse(self) -> Arrow:
        return self.volume.inverse()

    @cached_property
    def _variances(self) -> Array:
        return self.likelihood.design.quadratic(self._inverse)

    @cached_property
    def _losses(self) -> list[Array]:
        return self._losses_at(self.shape)

    def _losses_at(self, shape: Array) -> list[Array]:
        """Each row's loss and slope, then its weight in the determinant with two derivatives."""
        likelihood, family = self.likelihood, self.likelihood.family
        if not family.is_robust:
            return likelihood.loss(self.eta, shape, 4)
        weights = family.working_weights(self.eta, likelihood.weights, shape) / family.dispersion(shape)
        return [*likelihood.loss(self.eta, shape, 1), weights, 0 * weights, 0 * weights]

    @cached_property
    def _skew(self) -> Array:
        """H⁻¹ ∂ log |H| / ∂β."""
        return self.factor.solve(self.likelihood.design.transpose_times(self._variances * self._losses[3]))

    @cached_property
    def _pulls(self) -> Array:
        """The change in the penalized loss's gradient with each coordinate, so that ∂β̂ = −H⁻¹ pull."""
        pulls = self._parts * self.coefficients
        for at, slopes in enumerate(self._by_shape[0][:, 1], len(self.penalties)):
            pulls[at] = self.likelihood.design.transpose_times(slopes)
        return pulls

    @cached_property
    def _by_shape(self) -> tuple[Array, Array]:
        """First and second differences, in the shapes, of each row's loss and its first three derivatives in η."""
        likelihood, count, step = self.likelihood, len(self.shape), 1e-3

        def rows(shift: Array) -> Array:
            found = np.array(self._losses_at(self.shape + shift)[:4])
            found[0] += likelihood.family.normaliser(likelihood.y, likelihood.weights, self.shape + shift)
            return found

        first, second = np.zeros((count, 4, len(self.eta))), np.zeros((count, count, 4, len(self.eta)))
        steps, here = step * np.eye(count), rows(np.zeros(count)) if count else 0
        for a, b in combinations_with_replacement(range(count), 2):
            if a == b:
                up, down = rows(steps[a]), rows(-steps[a])
                first[a], second[a, a] = (up - down) / (2 * step), (up + down - 2 * here) / step**2
            else:
                corners = [
                    sign * other * rows(sign * steps[a] + other * steps[b]) for sign in (1, -1) for other in (1, -1)
                ]
                second[a, b] = second[b, a] = sum(corners) / (4 * step**2)
        return first, second
