"""The model with a constant in place of every term, against which a fit's deviance is measured."""

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Ordinal
from bayes_smooth.families.family import Family
from bayes_smooth.families.joint import Joint
from bayes_smooth.results.response_scale import predictor_of
from bayes_smooth.results.spline_smoother import SplineSmoother


def constant_predictor(frame: Frame, family: Family, shape: Array) -> Array:
    """η of the best constant beside any offsets, for a simple family."""
    offset = frame.schema.offset(frame.columns)
    eta = predictor_of(family, np.full(frame.n, family.location(frame.response, frame.weights)))
    return _levelled(frame, family, eta + offset - np.mean(offset), shape) if np.ndim(offset) else eta


def null_predictors(smoother: SplineSmoother) -> Array:
    """η with a constant for its first predictor. The others are as fitted, but for an ordinal model's cuts."""
    model, eta, family = smoother.training.model, smoother.at_rows, smoother.training.model.family
    if not isinstance(family, Joint) or isinstance(family, Ordinal):
        return model.sample.fitted(model.start)
    eta[0] = np.average(eta[0] - model.sample.offset, weights=model.sample.weights) + model.sample.offset
    return eta if family.link == "identity" else _levelled(model.frame, family, eta, np.zeros(0))


def _levelled(frame: Frame, family: Family, eta: Array, shape: Array) -> Array:
    """η, whose first predictor is moved in place by the constant that Fisher scoring finds."""
    for _ in range(25):
        information = family.working_weights(eta, frame.weights, shape)
        step = family.pearson(frame.response, eta, frame.weights, shape) @ np.sqrt(information) / information.sum()
        np.atleast_2d(eta)[0] += step if family.link == "identity" else np.clip(step, -1, 1)
        if not step**2 * information.sum() > 1e-8 * family.dispersion(shape):
            break
    return eta
