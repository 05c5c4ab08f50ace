"""Laplace's approximation to the restricted likelihood of any family (Wood 2011)."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.algebra.newton import STEP, Differenced
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.joint_rows import JointRows
from bayes_smooth.modes.likelihood import Expansion, RowLosses
from bayes_smooth.modes.restricted import log_det_ratio
from bayes_smooth.modes.risk_rows import RiskRows
from bayes_smooth.terms.penalty import Penalty, log_determinant_derivatives


@dataclass(frozen=True)
class Laplace:
    """V = −ℓ(β̂) + ½ β̂ᵀPβ̂ + ½ log |H| − ½ log |P|₊, where P = Σ λ_j S_j / φ and H = −∂²ℓ + P.

    `position` holds each log λ, then the logs of the family's shapes. Derivatives in λ are exact, by implicit
    differentiation. A shape's effect on the rows' losses is differenced, and then takes the same route. The value and
    the gradient need only sums over the rows.

    `factor` is that of H, and `volume` that of the matrix in the determinant. They differ for Student's noise, whose
    observed information can be singular at the mode and send V to −∞, so that its expectation takes its place.
    So it does with several predictors to a row, where V has no derivatives here, and λ is left to `alternated`.
    """

    mode: Expansion
    penalty: Penalty
    position: Array
    factor: Factor
    volume: Factor
    value: float

    @classmethod
    def at(cls, start: Expansion, penalty: Penalty, position: Array, near: Factor | None = None) -> "Laplace | None":
        """V at `position`, or None if no mode is found from `start`. `near` is as in `Likelihood.mode`."""
        likelihood, (log_lam, shape) = start.likelihood, np.split(position, [penalty.lam_count])
        precision = penalty.at(log_lam).scaled(1 / likelihood.family.dispersion(shape))
        if (shape != start.shape).any():
            start = start.with_shape(shape)
        try:
            if (found := likelihood.mode(precision, start, near)) is None:
                return None
        except np.linalg.LinAlgError:
            return None
        mode, factor = found
        is_expected = likelihood.family.has_heavy_tails or isinstance(likelihood.sample, JointRows)
        volume = mode.expected_factor(precision) if is_expected else factor
        value = mode.penalized(precision) - np.sum(mode.tilt * mode.coefficients) + log_det_ratio(volume, precision)
        if len(shape):
            value += likelihood.summed(lambda some: some.normaliser(shape))
        return cls(mode, penalty, position, factor, volume, float(value))

    def moved(self, position: Array) -> "Laplace | None":
        near = self.factor if abs(position - self.position).max(initial=0) < 1 else None
        return Laplace.at(self.mode, self.penalty, position, near)

    @property
    def coefficients(self) -> Array:
        return self.mode.coefficients

    def gradient(self) -> Array:
        gradient = (self._parts.trace_with(self._spread) - log_determinant_derivatives(self._parts)[0]) / 2
        gradient[self.penalty.lam_count :] += self._by_shape[0]
        return self._chain.T @ gradient

    def hessian(self) -> Array:
        """With plenty of rows, Newton's method needs none of the terms in which the weights move."""
        count, parts, coefficients = self.penalty.lam_count, self._parts, self.coefficients
        rows = self.mode.sample
        by_shape = None if self.mode.likelihood.has_plenty(coefficients) else _rows_by_shape(rows)

        # The change in the penalized loss's gradient with each coordinate, so that ∂β̂ = −H⁻¹ pull.
        pulls = parts.times(coefficients)
        for at, slopes in enumerate(() if by_shape is None else by_shape[:, 0], count):
            pulls[at] = rows.observations.design.transpose_times(slopes)
        moves = -self._solved(pulls)
        mixed = -parts.times(self._skew) @ moves.T
        own = self.penalty.trace_hessian(self.position, parts, self._spread) - log_determinant_derivatives(parts)[1]
        hessian = pulls @ moves.T + (own + mixed + mixed.T) / 2
        if by_shape is None:
            hessian -= self.volume.traces(self._inverse, parts) / 2
        else:
            hessian += self._moving_log_det_hessian(rows, moves, by_shape)
        hessian[count:, count:] += self._by_shape[1]
        return self._chain.T @ hessian @ self._chain

    def _moving_log_det_hessian(self, rows: RowLosses, moves: Array, by_shape: Array) -> Array:
        """What H adds beyond P's second derivatives, as the weights follow the shapes and β̂'s `moves`."""
        design, parts, count = rows.observations.design, self._parts, self.penalty.lam_count
        *_, third, fourth = _losses(rows, rows.shape, 4)
        shifts, variances, skew = design.times(moves), rows.variances(self._inverse), design.times(self._skew)
        reweights = third * shifts
        reweights[count:] += by_shape[:, 1]
        changes = [
            self.volume.congruence(design.gram(weights).plus_penalty(parts.at(at)))
            for at, weights in enumerate(reweights)
        ]
        twice = -np.array([[a.trace_with(b) for b in changes] for a in changes])
        twice += (shifts * (variances * fourth - skew * third)) @ shifts.T
        mixed = np.zeros_like(twice)
        mixed[count:] = (variances * by_shape[:, 2] - skew * by_shape[:, 1]) @ shifts.T
        return (twice + mixed + mixed.T) / 2

    @cached_property
    def _chain(self) -> Array:
        """The formulas are in log(λ / φ). This is its derivative with respect to `position`."""
        chain, count = np.eye(len(self.position)), self.penalty.lam_count
        if self.mode.likelihood.family.has_dispersion:
            chain[:count, count] = -2 * ~self.penalty.is_tilt
        return chain

    @cached_property
    def _parts(self) -> Precision:
        """∂P for each coordinate: λ_j S_j / φ, then zeros for the shapes."""
        shape, log_lam = self.mode.shape, self.position[: self.penalty.lam_count]
        return self.penalty.derivatives(log_lam, len(shape)).scaled(1 / self.mode.likelihood.family.dispersion(shape))

    @cached_property
    def _spread(self) -> Precision:
        return self._inverse.entries(self._parts, self.coefficients, self.coefficients - self._skew)

    @cached_property
    def _inverse(self) -> Arrow:
        return self.volume.inverse()

    @cached_property
    def _skew(self) -> Array:
        """H⁻¹ ∂ log |H| / ∂β."""
        return self._solved(self.mode.summed(partial(_log_det_gradient, self._inverse)))

    def _solved(self, vectors: Array) -> Array:
        return self.mode.solve(self.factor, self.penalty.at(self.position[: self.penalty.lam_count]), vectors)

    @cached_property
    def _by_shape(self) -> tuple[Array, Array]:
        """The gradient and Hessian of the part of V that the shapes reach through the rows."""
        if not len(self.mode.shape):
            return np.zeros(0), np.zeros((0, 0))
        return self.mode.summed(partial(_through_rows, self._inverse, self._skew))


def _log_det_gradient(inverse: Arrow, rows: RowLosses) -> Array:
    variances, observations = rows.variances(inverse), rows.observations
    if isinstance(observations, RiskRows):
        return observations.design.transpose_times(observations.trace_slopes(rows.eta, variances, inverse))
    (pulls,) = observations.rowwise(lambda some: [variances[some] * _losses(rows, rows.shape, 3, some)[3]], 1)
    return observations.design.transpose_times(pulls)


def _through_rows(inverse: Arrow, skew: Array, rows: RowLosses) -> tuple[Array, Array]:
    """The derivatives in the shapes of the loss, the normaliser, and ½ log |H| expanded to first order."""
    observations, variances = rows.observations, rows.variances(inverse)
    shifts = observations.design.times(skew)

    def value(shape: Array) -> float:
        def own(some: slice) -> float:
            loss, slope, weights = _losses(rows, shape, 2, some)
            return loss.sum() + (weights @ variances[some] - slope @ shifts[some]) / 2

        return observations.total(own) + observations.normaliser(shape)

    return Differenced(value, rows.shape).derivatives()[1:]


def _rows_by_shape(rows: RowLosses) -> Array:
    """The change in each row's slope, weight and third derivative with each shape."""
    found = np.zeros((len(rows.shape), 3, len(rows.eta)))
    for at, step in enumerate(STEP * np.eye(len(rows.shape))):
        above, below = (_losses(rows, rows.shape + sign * step, 3)[1:] for sign in (1, -1))
        found[at] = np.subtract(above, below) / (2 * STEP)
    return found


@np.errstate(all="ignore")
def _losses(rows: RowLosses, shape: Array, order: int, some: slice = slice(None)) -> list[Array]:
    """Each row's loss and slope, then its weight in the determinant, and the derivatives of that."""
    observations, eta = rows.observations, rows.eta
    if not (family := observations.family).has_heavy_tails:
        return observations.loss_at(some, eta, shape, order)
    weights = family.working_weights(eta[some], observations.weights[some], shape) / family.dispersion(shape)
    return [*observations.loss_at(some, eta, shape, 1), weights, *[0 * weights] * (order - 2)]
