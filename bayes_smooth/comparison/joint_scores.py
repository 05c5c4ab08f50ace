"""What scores a fit whose family is not simple: its null model, and each row's prediction from the others."""

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.families import Ordinal
from bayes_smooth.families.joint import Joint
from bayes_smooth.results.spline_smoother import SplineSmoother


def left_out(smoother: SplineSmoother) -> Array:
    """η after one Newton step away from each row, with λ held, and with an ordinal model's cuts or Cox's baseline."""
    model, eta, inverse = smoother.training.model, smoother.at_rows, smoother.posterior.influence.inverse
    family, y, w, shape = model.family, model.frame.response, model.sample.weights, np.zeros(0)
    if isinstance(family, Joint) and not isinstance(family, Ordinal):
        variances = model.sample.predictors.quadratic(inverse)
        room = 1 - (variances * family.information(eta, w)).sum((0, 1))
        moves = (variances * family.loss(y, eta, w, shape, 1)[1]).sum(1)
    else:
        variances, weights = model.sample.design.quadratic(inverse), family.working_weights(eta, w, shape)
        room, moves = 1 - variances * weights, np.zeros(eta.shape)
        np.atleast_2d(moves)[0] = -variances * np.sqrt(weights) * family.pearson(y, eta, w, shape)
    return eta + moves / np.where(room > 1e-3, room, np.nan)


def null_predictors(smoother: SplineSmoother) -> Array:
    """η with a constant for its first predictor. The others are as fitted, but for an ordinal model's cuts."""
    model, eta = smoother.training.model, smoother.at_rows
    family, y, w, shape = model.family, model.frame.response, model.sample.weights, np.zeros(0)
    if not isinstance(family, Joint) or isinstance(family, Ordinal):
        return model.sample.fitted(model.start)
    eta[0] = np.average(eta[0] - model.sample.offset, weights=w) + model.sample.offset
    for _ in range(0 if family.link == "identity" else 20):
        information = family.working_weights(eta, w, shape)
        eta[0] += (step := np.clip(family.pearson(y, eta, w, shape) @ np.sqrt(information) / information.sum(), -1, 1))
        if not abs(step) > 1e-4:
            break
    return eta
