"""Fisher scoring, with λ chosen anew for each working problem. It is cheap, and ends close to the REML optimum."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.newton import Differenced, minimise
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.model import Model, typical_response
from bayes_smooth.modes.restricted import Restricted

# With more rows than this for each coefficient, a sixteenth of them take the first steps.
_SAMPLED = 1000


class Scored(NamedTuple):
    """`working` is the last least-squares problem."""

    working: Restricted
    coefficients: Array
    shape: Array


def scored(model: Model, likelihood: Likelihood, dof: int | None, low: Array, high: Array, middle: Array) -> Scored:
    family, penalties, y, typical = model.family, model.layout.penalties, likelihood.y, typical_response(model.frame)
    # The start must be a member of the model, so that every step can be shortened towards it.
    coefficients = np.zeros(penalties.shape[1])
    if model.frame.schema.formula.intercept:
        coefficients[0] = family.predictor(np.float64(typical)) - np.mean(model.offset)
    eta = expansion = likelihood.predictor(coefficients)
    log_lam, is_near = middle, False
    if len(y) > _SAMPLED * len(coefficients):
        with suppress(np.linalg.LinAlgError):
            some = likelihood.rows(slice(0, None, 16))
            found = scored(model, some, dof and dof - len(y) + len(some.y), low, high, middle)
            if is_near := _suits_all(likelihood, everywhere := likelihood.predictor(found.coefficients), found.shape):
                log_lam, coefficients, shape = found.working.position, found.coefficients, found.shape
                eta = expansion = everywhere
    if not is_near:
        shape = family.starting_shape(y, eta, likelihood.weights)
        if not family.is_robust:
            expansion = family.predictor(((y if family.link == "identity" else np.maximum(y, 0)) + typical) / 2)
    for attempt in range(is_near, 30 if family.is_robust else 12):
        working = Restricted.at(likelihood.least_squares(expansion, shape), penalties, dof, log_lam)
        if attempt:
            working = (working.leap(low, high) if attempt == 1 else working).descend(low, high, 1e-2)[0]
        log_lam, precision = working.position, np.exp(working.position) @ penalties / family.dispersion(shape)
        value = np.nan_to_num(likelihood.total_loss(eta, shape) + precision @ coefficients**2 / 2, nan=np.inf)
        moved = likelihood.improve(coefficients, working.coefficients - coefficients, value, precision, shape)
        if moved is None:
            break
        coefficients, eta, expansion = moved[0], moved[1], moved[1]
        shape = shape if is_near else family.starting_shape(y, eta, likelihood.weights)
        # From a sample's fit, η moves so little that one step leaves next to nothing.
        if attempt and value - moved[2] < max(2, (1e-2 if is_near else 1e-5) * len(y)):
            break
    if len(shape) and likelihood.has_plenty(coefficients):
        # This is close to REML's choice of the shapes, at a small part of the cost.
        edf = len(coefficients) - working.parts.sum(0) @ working.inverse.diagonal()
        start = Differenced(partial(likelihood.shape_misfit, eta, edf=edf), shape)
        shape = minimise(Differenced.moved, start, *family.shape_limits, 1e-5)[0].position
    return Scored(working, coefficients, shape)


def _suits_all(likelihood: Likelihood, eta: Array, shape: Array) -> bool:
    """Whether the sample's fit serves the other rows. It can be wild at a rare level, or at every second row."""
    (losses,) = likelihood.loss(eta, shape)
    moved, own = eta - likelihood.offset, slice(0, None, 16)
    is_tame = np.ptp(moved) < 2 * np.ptp(moved[own]) + 1e-300
    return bool(is_tame and losses.mean() < losses[own].mean() + 6 * losses[own].std() / np.sqrt(len(eta) / 16))
