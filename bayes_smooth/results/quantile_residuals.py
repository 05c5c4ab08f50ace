"""Residuals that are standard normal under any family, if the model is right (Dunn and Smyth 1996)."""

from typing import Any, cast

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Cox, Tweedie
from bayes_smooth.results.smoother import Smoother, fitted_shape, mean_variances

# The beta-binomial law is summed term by term, and hardly changes with more trials.
_MOST_TRIALS = 500


def quantile_residuals(frame: Frame, smoother: Smoother, place: Any) -> Array:
    """The normal score of each response in its own fitted law.

    A count has a whole step of the distribution function, and `place` says where on it, from 0 to 1.
    """
    from scipy.special import ndtri
    from scipy.stats import betabinom

    family, y = smoother.family, frame.response
    mean = smoother.mean(frame.used) if family.is_simple else cast(Any, smoother).at_rows
    if isinstance(family, Cox):
        # A censored row's event lies anywhere beyond its own cumulative hazard.
        return -ndtri((np.exp(-np.exp(mean)) * np.where(y > 0, 1, place)).clip(1e-15, 1 - 1e-15))
    weights, scatter = frame.weights, getattr(smoother, "scatter", None)
    if frame.is_binary:
        # The weights count cases, or are a survey's.
        weights, scatter = np.ones(frame.n), None
    elif scatter is None:
        weights = weights / mean_variances(smoother, frame.used)
    if scatter is not None and scatter.is_beta:
        multiple = np.minimum(family.multiple(weights), _MOST_TRIALS)
        law = betabinom(multiple.astype(int), *scatter.beta_shapes(mean))
    else:
        multiple, law = family.multiple(weights), family.distribution(mean, weights, fitted_shape(smoother))
    if hasattr(law, "pmf"):
        chances = law.cdf(counts := np.round(y * multiple)) - (1 - place) * law.pmf(counts)
    else:
        chances = law.cdf(y * multiple) * np.where((y == 0) & isinstance(family, Tweedie), place, 1)
    return ndtri(chances.clip(1e-15, 1 - 1e-15))
