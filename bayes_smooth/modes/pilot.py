"""A model with its REML fit, from which every method starts."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrow import Arrow
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.threads import one_thread
from bayes_smooth.modes import selection
from bayes_smooth.modes.by_criterion import by_criterion
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.separation import likelihood_of, softened
from bayes_smooth.modes.solution import Solution
from bayes_smooth.modes.spectrum import Spectrum, best_log_lam, score, spectrum_of
from bayes_smooth.terms.layout import Term


@dataclass(frozen=True)
class Pilot:
    """The fit is worked out when it is needed: through the `spectrum` if there is one, and otherwise as a `solution`.

    `noise` and `serial` are the fitted noise curve and autocorrelation, if the model's rows allow for them.
    """

    model: Model
    spectrum: Spectrum | None
    backend: str
    noise: Any = None
    serial: Any = None

    @classmethod
    def of(cls, model: Model, backend: str) -> "Pilot":
        return cls(model, spectrum_of(model, backend), backend)

    def with_model(self, model: Model) -> "Pilot":
        return type(self)(model, spectrum_of(model, self.backend), self.backend, self.noise, self.serial)

    @cached_property
    def likelihood(self) -> tuple[Any, int]:
        """The likelihood (None for least squares), and the number of separated rows."""
        return (None, 0) if self.model.family.is_least_squares else likelihood_of(self.model)

    @cached_property
    def solution(self) -> Solution:
        import scipy.linalg  # noqa: F401 (loaded now, so that its BLAS is held to one thread too)

        with one_thread:
            solution = selection.by_reml(self.model, likelihood := self.likelihood[0])
            weaker = likelihood and softened(likelihood, solution.eta)
            return selection.by_reml(self.model, weaker) if weaker else solution

    def log_lam(self, criterion: str) -> Any:
        """The one λ of a spectrum."""
        return self._reml_log_lam if criterion == "reml" else self._chosen(criterion)

    @cached_property
    def _reml_log_lam(self) -> Any:
        return self._chosen("reml")

    def _chosen(self, criterion: str) -> Any:
        spectrum, (term,) = self.spectrum, self.model.layout.owners
        assert spectrum is not None
        selection.residual_dof(self.model)
        if term.is_free:
            return best_log_lam(self.model, spectrum, criterion, self.backend)
        low, high = spectrum.grid()[[0, -1]]
        if term.lam is not None:
            return min(max(math.log(max(term.lam[0], 1e-300)), low - 10), high + 20)
        others = len(spectrum.seen) - term.penalties.shape[1]
        return selection.log_lam_for_df(
            term, lambda log_lam: spectrum.edf(spectrum.shrinkage(np.array([log_lam])))[0] - others, low - 10, high
        )

    def score(self, criterion: str) -> Any:
        """n times the criterion at its own optimum."""
        if self.spectrum is None:
            return self.model.n * by_criterion(self.solution, criterion).score(criterion)
        log_lam = np.asarray(self.log_lam(criterion))[..., None]
        return self.model.n * score(self.spectrum, log_lam, 1.0, criterion)[..., 0]

    def misfit(self, criterion: str = "reml") -> Any:
        """−2 log-likelihood of the user's y, by "reml" or "ml", which can be compared across models for the noise."""
        return self.score(criterion) - 2 * self.model.log_jacobian(restricted=criterion == "reml")

    @property
    def reml_log_lam(self) -> Array:
        return self.solution.log_lam if self.spectrum is None else np.asarray(self._reml_log_lam)[..., None]

    def edf(self, term: Term) -> Any:
        if self.spectrum is None:
            return float(self.solution.influence.edf[self.model.layout.places[term.label]].sum())
        total = self.spectrum.edf(self.spectrum.shrinkage(self.reml_log_lam))[..., 0]
        return total - len(self.spectrum.seen) + term.penalties.shape[1]

    @cached_property
    def coefficients(self) -> Array:
        if (spectrum := self.spectrum) is None:
            return self.solution.coefficients
        return spectrum.coefficients(spectrum.variances(self.reml_log_lam)[..., 0, :] * spectrum.seen * spectrum.target)

    @property
    def dispersion(self) -> Any:
        if (spectrum := self.spectrum) is None:
            return self.solution.dispersion("reml")
        return spectrum.penalized_rss(spectrum.shrinkage(self.reml_log_lam))[..., 0] / (spectrum.n - spectrum.free)

    @cached_property
    def inverse(self) -> Arrow:
        """(XᵀWX + λD)⁻¹."""
        if self.spectrum is None:
            return self.solution.influence.inverse
        return Arrow(self.spectrum.covariance(self.spectrum.variances(self.reml_log_lam)[..., 0, :]))

    @property
    def leverage(self) -> Array:
        weights = self.solution.working_weights if self.spectrum is None else self.model.weights
        return weights * self.model.design.quadratic(self.inverse)

    @cached_property
    def residuals(self) -> Array:
        """Pearson's."""
        if self.spectrum is None:
            return self.solution.pearson
        frame = self.model.frame
        residuals = frame.response - self.model.predictor(self.coefficients)
        return residuals if frame.used.weights is None else residuals * np.sqrt(frame.used.weights)
