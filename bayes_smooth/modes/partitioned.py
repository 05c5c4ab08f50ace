"""Other families than least squares: Newton's method on Laplace's REML, with one pass for each iteration.

A pass expands the loss to second order. The least-squares engine then chooses λ for that quadratic, with a first-order
term for the change of log |H| with β, so that the fixed point is the optimum that `Laplace` finds in memory.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrow import Arrow
from bayes_smooth.algebra.design import Sums
from bayes_smooth.algebra.newton import minimise
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.partitioned.rows import on_rows, refuse
from bayes_smooth.modes.laplace import Laplace
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.model import Model, log_determinant
from bayes_smooth.modes.pilot import Pilot
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.modes.scoring import scored
from bayes_smooth.modes.selection import residual_dof, search_range
from bayes_smooth.modes.separation import likelihood_of
from bayes_smooth.modes.solution import Solution

# The search stops when a step's squared length, in standard errors, is below the last of these.
_MOST_PASSES, _SHAPE_STEP, _SETTLED = 40, 1e-3, 1e-3


class PartitionedLikelihood:
    def __init__(self, model: Model) -> None:
        self.model, self.family, self.n = model, model.family, model.n

    def summed(self, work: Callable[[Likelihood], Any]) -> Any:
        return self.model.summed(
            lambda rows: work(Likelihood(rows.family, rows.design, rows.frame.response, rows.weights, rows.offset))
        )

    @property
    def y(self) -> Any:
        raise SmoothError(
            "The posterior is too far from normal to be sampled from sums, as when groups have few rows or events. "
            'Use method="reml", or fit a part that fits in memory.'
        )


@dataclass(frozen=True)
class _Point(Laplace):
    moved = hessian = refuse  # type: ignore[assignment]


class _Solution(Solution):
    @cached_property
    def _totals(self) -> tuple[Arrow, float, float]:
        fitted, shape = self.coefficients, self.shape

        def totals(rows: Model) -> tuple[Arrow, float, float]:
            pearson = rows.family.pearson(rows.frame.response, rows.predictor(fitted), rows.weights, shape)
            return *rows.gram_and_deviance(fitted, shape), float(pearson @ pearson)

        return self.model.summed(totals)

    gram = property(lambda self: self._totals[0])  # type: ignore[assignment]
    deviance = property(lambda self: self._totals[1])  # type: ignore[assignment]
    pearson_statistic = property(lambda self: self._totals[2])

    def _negative_log_likelihood(self, criterion: str) -> float:
        return float(self.point.value - log_determinant(self.model.sums.gram, self.model.layout.unpenalized) / 2)


class LinkedPilot(Pilot):
    @cached_property
    def likelihood(self) -> tuple[Any, int]:
        return PartitionedLikelihood(self.model), 0

    @cached_property
    def solution(self) -> Solution:
        return _by_reml(self.model, self.likelihood[0])


@dataclass(frozen=True)
class _Tilted:
    """The restricted likelihood of a quadratic, plus `tilt` @ β."""

    point: Restricted
    tilt: Array

    position = property(lambda self: self.point.position)
    value = property(lambda self: self.point.value + self.tilt @ self.point.coefficients)

    def moved(self, position: Array) -> "_Tilted | None":
        point = self.point.moved(position)
        return None if point is None else _Tilted(point, self.tilt)

    def gradient(self) -> Array:
        return self.point.gradient() - self.point.parts * self.point.coefficients @ self.point.factor.solve(self.tilt)

    def hessian(self) -> Array:
        return self.point.hessian()


@np.errstate(all="ignore")
def _expansion(rows: Likelihood, coefficients: Array, shape: Array, inverse: Arrow | None) -> tuple[Any, ...]:
    """−log-likelihood, its quadratic, ½ ∂log |H| / ∂β, and the criterion at three values of the shape."""
    eta, design, normaliser = rows.predictor(coefficients), rows.design, rows.family.normaliser
    loss, slope, curvature, third = rows.loss(eta, shape, 3)
    variances = np.zeros(rows.n) if inverse is None else design.quadratic(inverse)

    def criterion(at: Array) -> float:
        value, _, weights = rows.loss(eta, at, 2)
        return (value + normaliser(rows.y, rows.weights, at)).sum() + variances @ weights / 2

    along = np.array([criterion(shape + step * _SHAPE_STEP) if len(shape) else 0 for step in (-1, 0, 1)])
    value = loss.sum() + (normaliser(rows.y, rows.weights, shape).sum() if len(shape) else 0)
    sums = Sums(design.gram(curvature), -design.transpose_times(slope), 0.0, coefficients)
    return value, sums, design.transpose_times(variances * third) / 2, along


def _by_reml(model: Any, likelihood: Any) -> Solution:
    """It starts from the sample's fit."""
    family, layout, limits = model.family, model.layout, search_range(model)
    sample = on_rows(model.frame.sample, layout, model.sums)
    dof = residual_dof(sample) if family.has_dispersion else None
    working, coefficients, shape = scored(sample, likelihood_of(sample)[0], dof, *limits)
    log_lam, inverse, precision, last, converged = working.position, None, 0 * coefficients, None, False
    for count in range(_MOST_PASSES):
        value, sums, tilt, along = likelihood.summed(
            partial(_expansion, coefficients=coefficients, shape=shape, inverse=inverse)
        )
        if last is not None and not value + precision @ coefficients**2 / 2 < last[0] + len(coefficients):
            coefficients, shape = (coefficients + last[1]) / 2, (shape + last[2]) / 2
            continue
        if not np.isfinite(value):
            raise SmoothError(
                f"The {family.link} link takes the mean out of its range in some rows. Use the {family.links[0]} link."
            )
        # The loss is over the dispersion, so λ is too.
        log_dispersion = np.log(family.dispersion(shape))
        low, high, middle = (limit - log_dispersion for limit in limits)
        working = Restricted.at(sums, layout.penalties, None, log_lam - log_dispersion)
        working = working.leap(low, high).optima(low, high, middle, 1e-4)[0][0] if count < 2 else working
        tilted, is_least = minimise(_Tilted.moved, _Tilted(working, tilt), low, high, 1e-7)
        working, precision = tilted.point, np.exp(tilted.position) @ layout.penalties
        slope, curvature = (along[2] - along[0]) / (2 * _SHAPE_STEP), np.diff(along, 2)[0] / _SHAPE_STEP**2
        step, moved = working.coefficients - coefficients, _next_shape(family, shape, slope, curvature)
        length = step @ (sums.gram.times(step) + precision * step) + abs(slope * (moved - shape)).sum()
        last = value + precision @ coefficients**2 / 2, coefficients, shape
        coefficients, shape, log_lam = working.coefficients, moved, working.position + log_dispersion
        if inverse is not None and length < _SETTLED:
            converged = is_least
            _check_separation(sample, step)
            break
        inverse = working.inverse
    no_eta: Any = None
    parts = np.append(log_lam, shape), coefficients, no_eta, working.factor, working.factor, value + working.value
    return _Solution(model, _Point(likelihood, layout.penalties, *parts), converged)


def _next_shape(family: Any, shape: Array, slope: float, curvature: float) -> Array:
    """Newton's step in 1 / θ or 1 / σ, in which the criterion does not level off."""
    if not len(shape):
        return shape
    ratio = np.clip(1 + slope / (abs(curvature + slope) + 1e-300), 0.02, 5)
    return np.clip(shape - np.log(ratio), family.shapes[0].low, family.shapes[0].high)


def _check_separation(sample: Model, step: Array) -> None:
    """Under separation, a step that gains nothing still moves η by about one."""
    if not sample.family.has_dispersion and abs(sample.design.times(step * sample.layout.unpenalized)).max() > 0.5:
        raise SmoothError(
            "The unpenalized terms predict some rows perfectly (separation), which partitioned data do not allow. "
            "Merge or drop the level that has only one outcome, or make its factor a random effect, as in (1|g)."
        )
