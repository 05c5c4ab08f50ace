"""A fit's noise, for new responses and for the likelihood of the observed ones."""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.choose.correlation import SerialFit
from bayes_smooth.choose.scatter import Scatter
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.correlated_rows import CorrelatedRows
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Family
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.spline_smoother import SplineSmoother


class FittedNoise(NamedTuple):
    """All that a fit found of the noise in the `frame`'s rows, apart from its size.

    Its methods take a row for each draw, or one: the rows' `weights` over their relative variances, the logs of the
    `shape`, and the `numbers` that set the correlation, if there is any.
    """

    frame: Frame
    family: Family
    errors: SerialFit | SharedErrors | CorrelatedRows | None = None
    scatter: Scatter | None = None

    @classmethod
    def of(cls, frame: Frame, smoother: Smoother) -> "FittedNoise":
        if not isinstance(smoother, SplineSmoother):
            local: Any = smoother
            return cls(frame, local.frame.schema.family, local.fit.likelihood.errors, local.scatter)
        return cls(frame, smoother.schema.family, smoother.training.choice.serial, smoother.scatter)

    def new_response(self, mean: Array, weights: Array, shape: Array, numbers: Any, rng: np.random.Generator) -> Array:
        """Outside least squares, correlated normal errors are carried to the family's law by their quantiles."""
        from scipy.special import ndtr
        from scipy.stats import beta

        family, scatter = self.family, self.scatter or Scatter()
        if self.errors is None and not scatter.is_beta:
            return family.simulate(mean, weights, shape, rng).astype(float)
        errors = rng.standard_normal(mean.shape) if self.errors is None else self._correlated(numbers, mean.shape, rng)
        if family.is_least_squares:
            return mean + errors * np.sqrt(family.dispersion(shape) / weights)
        if not scatter.is_beta:
            return family.distribution(mean, weights, shape).ppf(ndtr(errors)) / family.multiple(weights)
        trials = family.multiple(self.frame.weights)
        return rng.binomial(trials.astype(int), beta.ppf(ndtr(errors), *scatter.beta_shapes(mean))) / trials

    def log_likelihood(self, eta: Array, weights: Array, shape: Array, numbers: Any) -> Array:
        """For each draw and row. Under correlated Gaussian errors it is that of the row given those before it."""
        y = self.frame.response
        if self.errors is None or not self.family.is_least_squares:
            return self.family.log_density(y, eta, weights, shape)
        if isinstance(self.errors, SharedErrors):
            found = np.empty(eta.shape)
            for number in np.unique(numbers):
                own, whitener = numbers == number, self.errors.frame_at(number).whitener
                whitened = (whitener @ (y - eta[own]).T).T
                found[own] = self.family.log_density(0 * y, whitened, np.ones(len(y)), shape[:, own])
                found[own] += np.log(whitener.diagonal())
            return found
        assert isinstance(self.errors, SerialFit), "A local fit has no draws to score."
        series, eta, weights = self.errors.series, eta.copy(), weights * np.ones_like(eta)
        earlier, later, correlation = series.earlier, series.later, series.correlation(numbers[:, None], series.gaps)
        carried = (y - eta)[:, earlier] * np.sqrt(weights[:, earlier] / weights[:, later])
        eta[:, later] += correlation * carried
        weights[:, later] /= 1 - correlation**2
        return self.family.log_density(y, eta, weights, shape)

    def _correlated(self, numbers: Any, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        assert self.errors is not None
        if isinstance(self.errors, SerialFit) or not np.ndim(numbers):
            return self.errors.correlated(numbers, shape, rng)
        found = np.empty(shape)
        for number in np.unique(numbers):
            found[numbers == number] = self.errors.correlated(number, found[numbers == number].shape, rng)
        return found
