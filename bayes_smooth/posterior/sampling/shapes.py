"""The likelihood of a family's shapes, such as σ and ν, as a quadratic about their posterior mode."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.newton import Differenced, minimise
from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.families import Family
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.observations import Observations


class StandIn(NamedTuple):
    """A quadratic that stands for the shapes' −log-likelihood, about the unconstrained values in `mode`.

    Where the likelihood levels off, as it does in log ν and log θ, the quadratic `is_inverse`: it is in 1 / ν or 1 / θ.
    """

    mode: Array
    slope: Array
    curvature: Array
    is_inverse: Array

    def misfit(self, shape: Array) -> Array:
        """−log-likelihood less its value at the mode, for unconstrained shapes along the last axis."""
        xp = namespace(shape)
        step = xp.where(self.is_inverse, -xp.expm1(self.mode - shape), shape - self.mode)
        return ((self.slope + step @ self.curvature / 2) * step).sum(-1)

    @property
    def variances(self) -> Array:
        return np.linalg.inv(self.curvature).diagonal()

    def spread(self, at: int) -> float:
        """The distance from one shape's mode within which a grid should be fine."""
        return min(self.variances[at] ** 0.5, 1)

    def log_marginal(self, at: int, values: Array) -> Array:
        """The log-likelihood of one shape with the others integrated out, up to a constant."""
        own = slice(at, at + 1)
        slope = np.linalg.solve(self.curvature, self.slope)[own] / self.variances[own]
        alone = StandIn(self.mode[own], slope, 1 / self.variances[own, None], self.is_inverse[own])
        return -alone.misfit(values[:, None])


@dataclass(frozen=True)
class _ShapePosterior:
    """−log posterior of the shapes, with the derivatives of the likelihood's part."""

    family: Family
    position: Array
    misfit: float
    slope: Array
    curvature: Array

    @property
    def _prior(self) -> Differenced:
        return Differenced(self.family.log_shape_prior, self.position)

    @property
    def value(self) -> float:
        return self.misfit - self._prior.value

    def gradient(self) -> Array:
        return self.slope - self._prior.gradient()

    def hessian(self) -> Array:
        return self.curvature - self._prior.hessian()


def stand_in(likelihood: Likelihood, coefficients: Array, start: Array, edf: float) -> StandIn:
    """The shapes' quadratic, with the coefficients held. Each step of the search takes one pass over the rows."""
    family = likelihood.family

    def at(shape: Array) -> _ShapePosterior:
        expansion = partial(_expansion, coefficients=coefficients, shape=shape, share=edf / likelihood.n)
        misfit, slope, curvature = likelihood.summed(expansion)
        return _ShapePosterior(family=family, position=shape, misfit=misfit, slope=slope, curvature=curvature)

    is_inverse = np.array([one.levels_off for one in family.shapes])
    # No prior lets a shape go much further towards its limit than this.
    start = np.where(is_inverse, np.minimum(start, np.log(10 * likelihood.n) / 2), start)
    best = minimise(lambda _, shape: at(shape), at(start), *family.shape_limits, 0.05)[0]
    if family.has_heavy_tails and best.position[1] < np.log(8):
        # So far from normal noise, the likelihood is nearer a quadratic in log ν.
        is_inverse = np.zeros(2, bool)
    values, vectors = np.linalg.eigh(best.curvature + np.diag(best.slope * is_inverse))
    curvature = vectors * np.maximum(abs(values), 0.04) @ vectors.T
    return StandIn(mode=best.position, slope=best.slope, curvature=curvature, is_inverse=is_inverse)


def _expansion(rows: Observations, coefficients: Array, shape: Array, share: float) -> tuple[float, Array, Array]:
    """The value, gradient and Hessian of the shapes' misfit on some rows, each of which uses this `share` of an edf."""
    return Differenced(
        partial(rows.shape_misfit, rows.predictor(coefficients), edf=share * rows.n), shape
    ).derivatives()
