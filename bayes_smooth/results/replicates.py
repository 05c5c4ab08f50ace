"""A fit's noise, for new responses and for the likelihood of the observed ones."""

from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.series import series_of


def new_response(
    frame: Frame, mean: Array, weights: Array, shape: Array, serial: Any, rng: np.random.Generator
) -> Array:
    """`serial` sets the AR(1) correlation, or is None. With a leading axis of draws, each argument may have one."""
    family = frame.schema.family
    if serial is None:
        return family.simulate(mean, weights, shape, rng).astype(float)
    noise = series_of(frame).correlate(rng.standard_normal(mean.shape), serial)
    return mean + noise * np.sqrt(family.dispersion(shape) / weights)


def log_likelihood(frame: Frame, eta: Array, weights: Array, shape: Array, serial: Any) -> Array:
    """For each draw and row. With AR(1) errors it is that of the row given the one before it."""
    if serial is not None:
        series, eta, weights = series_of(frame), eta.copy(), weights * np.ones_like(eta)
        earlier, later, correlation = series.earlier, series.later, series.correlation(serial[:, None], series.gaps)
        carried = (frame.response - eta)[:, earlier] * np.sqrt(weights[:, earlier] / weights[:, later])
        eta[:, later] += correlation * carried
        weights[:, later] /= 1 - correlation**2
    return frame.schema.family.log_density(frame.response, eta, weights, shape)
