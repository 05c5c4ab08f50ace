"""Laplace's approximation to the restricted likelihood of any family (Wood 2011)."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrow import Arrow, Factor
from bayes_smooth.algebra.newton import STEP, Differenced
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.restricted import log_det_ratio, log_det_ratio_hessian, prior_derivatives


@dataclass(frozen=True)
class Laplace:
    """V = −ℓ(β̂) + ½ β̂ᵀPβ̂ + ½ log |H| − ½ log |P|₊, where P = Σ λ_j S_j / φ and H = −∂²ℓ + P.

    `position` holds each log λ, then the logs of the family's shapes. Derivatives in λ are exact, by implicit
    differentiation. A shape's effect on the rows' losses is differenced, and then takes the same route.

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
        value += log_det_ratio(volume, precision)
        if family.shapes:
            value += likelihood.normaliser(shape)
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
        parts = self._parts
        spread = self.coefficients * (self.coefficients - self._skew) + self._inverse.diagonal()
        gradient = parts @ spread / 2 + prior_derivatives(parts)[0]
        gradient[len(self.penalties) :] += self._by_shape.gradient()
        return self._chain.T @ gradient

    def hessian(self) -> Array:
        """With plenty of rows, Newton's method needs none of the terms in which the weights move."""
        count, parts, coefficients = len(self.penalties), self._parts, self.coefficients
        by_shape = None if self.likelihood.has_plenty(coefficients) else self._rows_by_shape()
        # The change in the penalized loss's gradient with each coordinate, so that ∂β̂ = −H⁻¹ pull.
        pulls = parts * coefficients
        for at, slopes in enumerate(() if by_shape is None else by_shape[:, 0], count):
            pulls[at] = self.likelihood.design.transpose_times(slopes)
        moves = -self.factor.solve(pulls)
        mixed = -(parts * self._skew) @ moves.T
        hessian = (
            pulls @ moves.T + (np.diag(parts @ (coefficients * (coefficients - self._skew))) + mixed + mixed.T) / 2
        )
        if by_shape is None:
            hessian += log_det_ratio_hessian(parts, self.volume, self._inverse)
        else:
            hessian += self._moving_log_det_hessian(moves, by_shape)
        hessian[count:, count:] += self._by_shape.hessian()
        return self._chain.T @ hessian @ self._chain

    def _rows_by_shape(self) -> Array:
        """The change in each row's slope, weight and third derivative with each shape."""
        found, losses = np.zeros((len(self.shape), 3, len(self.eta))), partial(_losses, self.likelihood, self.eta)
        for at, step in enumerate(STEP * np.eye(len(self.shape))):
            found[at] = np.subtract(losses(self.shape + step, 3)[1:], losses(self.shape - step, 3)[1:]) / (2 * STEP)
        return found

    def _moving_log_det_hessian(self, moves: Array, by_shape: Array) -> Array:
        design, parts, count = self.likelihood.design, self._parts, len(self.penalties)
        *_, third, fourth = _losses(self.likelihood, self.eta, self.shape, 4)
        shifts, variances, skew = design.times(moves), self._variances, self._skew_rows
        reweights = third * shifts
        reweights[count:] += by_shape[:, 1]
        changes = [
            self.volume.congruence(design.gram(weights).plus_diagonal(part))
            for weights, part in zip(reweights, parts, strict=True)
        ]
        twice = np.diag(parts @ self._inverse.diagonal()) - [[a.trace_with(b) for b in changes] for a in changes]
        twice += (shifts * (variances * fourth - skew * third)) @ shifts.T
        mixed = np.zeros_like(twice)
        mixed[count:] = (variances * by_shape[:, 2] - skew * by_shape[:, 1]) @ shifts.T
        return (twice + mixed + mixed.T) / 2 + prior_derivatives(parts)[1]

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
    def _skew(self) -> Array:
        """H⁻¹ ∂ log |H| / ∂β."""
        likelihood, variances = self.likelihood, self._variances
        (pulls,) = likelihood.rowwise(
            lambda rows: [variances[rows] * _losses(likelihood, self.eta, self.shape, 3, rows)[3]], 1
        )
        return self.factor.solve(likelihood.design.transpose_times(pulls))

    @cached_property
    def _skew_rows(self) -> Array:
        return self.likelihood.design.times(self._skew)

    @cached_property
    def _by_shape(self) -> Differenced:
        skew = self._skew_rows if len(self.shape) else np.zeros(0)
        return Differenced(partial(_through_rows, self.likelihood, self.eta, self._variances, skew), self.shape)


def _through_rows(likelihood: Likelihood, eta: Array, variances: Array, skew: Array, shape: Array) -> float:
    """The part of V that the shapes reach through the rows, with log |H| expanded to first order."""

    def own(rows: slice) -> float:
        loss, slope, weights = _losses(likelihood, eta, shape, 2, rows)
        return loss.sum() + (weights @ variances[rows] - slope @ skew[rows]) / 2

    return likelihood.total(own) + likelihood.normaliser(shape)


@np.errstate(all="ignore")
def _losses(likelihood: Likelihood, eta: Array, shape: Array, order: int, rows: slice = slice(None)) -> list[Array]:
    """Each row's loss and slope, then its weight in the determinant, and the derivatives of that."""
    if not (family := likelihood.family).is_robust:
        return likelihood.loss_at(rows, eta, shape, order)
    weights = family.working_weights(eta[rows], likelihood.weights[rows], shape) / family.dispersion(shape)
    return [*likelihood.loss_at(rows, eta, shape, 1), weights, *[0 * weights] * (order - 2)]
