"""The mode of a least-squares model with one λ, from its spectrum."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.minima import global_minimum
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.search import log_lam_for_df
from bayes_smooth.modes.spectrum import BELOW_RANGE, Spectrum, along, held_near, variance_at
from bayes_smooth.terms.layout import Term


@dataclass(frozen=True)
class SpectrumMode(Mode):
    """λ is the user's, or else the best by `criterion`. It is looked for only when it is needed."""

    spectrum: Spectrum
    criterion: str = "reml"

    converged = True

    @cached_property
    def log_lam(self) -> Array:
        spectrum, (term,) = self.spectrum, self.model.layout.owners
        _ = self.model.residual_dof  # This refuses too few rows.
        if term.is_free:
            return np.array([global_minimum(along(self.model, spectrum, self.criterion), spectrum.grid())])
        low, high = spectrum.grid()[[0, -1]]
        if term.lam is not None:
            return held_near(np.log(np.maximum(term.lam, 1e-300)), low, high)
        found = log_lam_for_df(term, lambda log_lam: self._edf(term, np.array([log_lam])), low - BELOW_RANGE, high)
        return np.array([found])

    @cached_property
    def coefficients(self) -> Array:
        return self.spectrum.estimate(self._variances)

    @cached_property
    def inverse(self) -> Arrow:
        return Arrow(self.spectrum.covariance(self._variances))

    def term_edf(self, term: Term) -> Any:
        return self._edf(term, self.log_lam) if len(term.penalties) else term.penalties.shape[1]

    def dispersion(self, criterion: str = "reml") -> Any:
        return variance_at(self.spectrum, self.log_lam, criterion)[0][0]

    def score(self, criterion: str) -> Any:
        return along(self.model, self.spectrum, criterion)(self.log_lam)[0]

    def by(self, criterion: str) -> "SpectrumMode":
        return self if criterion == self.criterion else replace(self, criterion=criterion)

    @property
    def _variances(self) -> Array:
        return self.spectrum.variances(self.log_lam)[0]

    def _edf(self, term: Term, log_lam: Array) -> Any:
        """Every column outside the one penalized term has a whole degree of freedom."""
        return (
            self.spectrum.edf(self.spectrum.shrinkage(log_lam))[0] - len(self.spectrum.seen) + term.penalties.shape[1]
        )
