"""Each row's prediction from the others, under a family that is not simple."""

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
