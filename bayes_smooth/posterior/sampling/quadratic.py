"""The quadratic in the coefficients that stands for a likelihood."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Sums
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.observations import Observations


def linearise(likelihood: Likelihood, coefficients: Array, shapes: Array, power: float = 1) -> Sums:
    """The quadratic whose gradient and Hessian in each η are the means over the draws of −2 log-likelihood's.

    The Hessian's is a power mean. Second derivatives between linear predictors are left out.
    """
    return likelihood.summed(partial(_linearised, coefficients=coefficients, shapes=shapes, power=power))


def _linearised(observations: Observations, coefficients: Array, shapes: Array, power: float) -> Sums:
    def expansion(some: Observations, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            _, slope, second = some.family.loss(some.y, eta, some.weights, shapes.T[..., None], 2)
        curvature = some.family.own_curvatures(second)
        if np.isinf(curvature).any():
            raise np.linalg.LinAlgError("The draws are so spread that the likelihood overflows.")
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
    # Taken about the intercept, the sums stay small however far y is from zero.
    centre = np.zeros(coefficients.shape[1])
    centre[0] = coefficients[:, 0].mean()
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
