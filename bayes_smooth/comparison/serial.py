"""Leaving a row out when the errors are AR(1).

A row enters its own innovation and the next one, so a combination of the whitened rows goes with it. It also moves ρ.
"""

from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.correlation import SerialFit
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.criteria import left_out_errors
from bayes_smooth.modes.model import Model
from bayes_smooth.results.spline_smoother import SplineSmoother

# In the number that sets ρ: the step of the differences, and the most that one row may move it.
_STEP, _LONGEST_MOVE = 0.05, 0.3


class Deletions(NamedTuple):
    """At one ρ and λ. `errors` are in y without the row, and `innovations` are whitened, without that whitened row.

    `misfit` is −2 log of the restricted likelihood, and `losses` are what each row adds to it.
    """

    errors: Array
    innovations: Array
    losses: Array
    misfit: float


def serial_errors(smoother: SplineSmoother, left_out: Array) -> Array:
    """Each row's error when it is predicted from the other rows and the error before it.

    `left_out` predicts each whitened row from the others, and so carries the row's pull on λ.
    """
    model, serial = smoother.training.model, smoother.training.choice.serial
    if not isinstance(serial, SerialFit):
        # A shared error is only partly known from its neighbours, so the whitened row alone is left out.
        return (model.frame.response - left_out) / model.frame.whitener.diagonal()
    log_lam = smoother.posterior.log_lam
    centre = _deletions(model, log_lam)
    low, high = (_deletions(serial.model_at(serial.estimate + step), log_lam) for step in (-_STEP, _STEP))
    # One Newton step, counted in the steps of the differences.
    curvature, most = max(low.misfit - 2 * centre.misfit + high.misfit, 1e-12), _LONGEST_MOVE / _STEP
    moves = np.clip((high.losses - low.losses) / 2 / curvature, -most, most)
    by_lam = (model.frame.response - left_out - centre.innovations) / model.frame.whitener.diagonal()
    return centre.errors + by_lam + moves * (high.errors - low.errors) / 2


def _deletions(model: Model, log_lam: Array) -> Deletions:
    """Removing the combination c of the whitened rows moves η at x by −xᵀH⁻¹Xᵀc · cᵀr / (cᵀW⁻¹c − cᵀXH⁻¹Xᵀc)."""
    from scipy.sparse import diags_array, eye_array

    whitener, weights, design = model.frame.whitener, model.sample.weights, model.sample.design
    factor, whitened, rss = model.sums.penalized(model.layout.penalty.at(log_lam))
    residuals = model.frame.response - model.sample.predictor(model.sums.centre + factor.colour(whitened))
    inverse, diagonal, rss = factor.inverse(), whitener.diagonal(), np.maximum(rss, model.smallest_rss)

    combinations = (diags_array(1 / (diagonal * weights)) @ whitener.T @ diags_array(weights)).tocsr()
    own, joint = design.quadratic(inverse), design.combined(combinations).quadratic(inverse)
    cross = (design.combined((combinations + eye_array(model.n)).tocsr()).quadratic(inverse) - own - joint) / 2
    sizes, pulls = combinations.power(2) @ (1 / weights), combinations @ residuals
    room = np.where(sizes - joint > 1e-6 * sizes, sizes - joint, np.nan)

    dof = model.n - model.layout.unpenalized.sum()
    return Deletions(
        errors=(residuals + cross * pulls / room) / diagonal,
        innovations=left_out_errors(residuals, weights * own),
        losses=pulls**2 / room * dof / rss - np.log(room * (diagonal * weights) ** 2),
        misfit=float(dof * np.log(rss) + factor.log_determinant() - 2 * np.log(diagonal).sum()),
    )
