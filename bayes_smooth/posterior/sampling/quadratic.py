"""The quadratic in the coefficients that stands for a likelihood."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Sums
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.modes.joint_rows import JointRows
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.observations import Observations
from bayes_smooth.modes.risk_rows import RiskRows

_OVERFLOW = "The draws are so spread that the likelihood overflows."


def linearise(likelihood: Likelihood, coefficients: Array, shapes: Array, power: float = 1) -> Sums:
    """The quadratic whose gradient and Hessian in each η are the means over the draws of −2 log-likelihood's.

    For rows with one predictor, the Hessian's is a power mean.
    """
    return likelihood.summed(partial(_linearised, coefficients=coefficients, shapes=shapes, power=power))


@np.errstate(all="ignore")
def _of_whole_rows(rows: JointRows | RiskRows, coefficients: Array, centre: Array) -> Sums:
    """For rows whose second derivatives tie one η to another. Cox's Hessian is that at the mean of the draws."""
    mean, slope, second = coefficients.mean(0), np.zeros(1), np.zeros(1)
    for one in coefficients:
        _, own_slope, own_second = rows.loss(rows.predictor(one), np.zeros(0), 2)
        slope, second = slope + own_slope / len(coefficients), second + own_second / len(coefficients)
    if not np.isfinite(second).all():
        raise np.linalg.LinAlgError(_OVERFLOW)
    eta = rows.predictor(mean)
    if isinstance(rows, JointRows):
        gram = rows.floored(eta, second)
    else:
        gram = rows.hessian(eta, rows.loss(eta, np.zeros(0), 2)[2])
    return Sums(gram, gram.times(mean - centre) - rows.design.transpose_times(slope), np.float64(0), centre)


def _linearised(observations: Observations, coefficients: Array, shapes: Array, power: float) -> Sums:
    # Taken about the intercept, the sums stay small however far y is from zero.
    centre = np.zeros(coefficients.shape[1])
    centre[0] = coefficients[:, 0].mean()
    if isinstance(observations, JointRows | RiskRows):
        return _of_whole_rows(observations, coefficients, centre)

    def expansion(some: Observations, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            _, slope, second = some.family.fitting_loss(some.y, eta, some.weights, shapes.T[..., None], 2)
        curvature = some.family.own_curvatures(second) if some.family.is_simple else second
        if np.isinf(curvature).any():
            raise np.linalg.LinAlgError(_OVERFLOW)
        slope, observed = slope.mean(0), curvature.mean(0)
        if power != 1:
            # The slope shrinks with the curvature, so that each row's quadratic keeps the place of its minimum.
            softer = (curvature.clip(0) ** power).mean(0) ** (1 / power)
            slope, observed = (
                slope * np.divide(softer, observed, out=np.ones_like(slope), where=observed > softer),
                softer,
            )
        # A row with a slope and no curvature would promise the quadratic an endless gain as λ falls.
        safe = np.maximum(observed, slope**2 / 2 if some.family.has_heavy_tails else 0)
        return np.array([observed, safe, eta.mean(0) - some.offset, slope])

    design = observations.design
    observed, safe, eta, slope = np.concatenate(over_rows(observations, coefficients, expansion), axis=-1)
    # Among many rows, those that curve the wrong way are outweighed, and belong in the Hessian as they are.
    is_outweighed = eta.size > 50 * coefficients.shape[1] and (observed < safe).any()
    weights = observed if is_outweighed and _is_definite(design.gram(observed - safe / 4)) else safe
    cross = design.transpose_times(weights * (eta - design.times(centre)) - slope)
    return Sums(design.gram(weights), cross, np.float64(0), centre)


@np.errstate(invalid="ignore")
def _is_definite(gram: Arrow) -> bool:
    """Whether `gram` is positive definite, apart from columns that the data do not see."""
    try:
        return bool(np.isfinite(gram.plus_diagonal(1e-9 * abs(gram.diagonal()) + 1e-300).factor().log_determinant()))
    except np.linalg.LinAlgError:
        return False


def over_rows(observations: Observations, coefficients: Array, work: Callable[[Observations, Array], Any]) -> list[Any]:
    """`work` on each slice of the rows, given their η for each draw."""

    def one(rows: slice) -> Any:
        some = observations.rows(rows)
        return work(some, np.ascontiguousarray(some.predictor(coefficients)))

    width = len(coefficients) * len(observations.family.predictors) // 4
    return list(in_parallel(one, chunks(observations.n, width)))
