"""The one interface to a penalized fit at one value of each λ."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Sums
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Total
from bayes_smooth.modes.model import Batch, Model
from bayes_smooth.terms.layout import Term


@dataclass(frozen=True)
class Mode(ABC):
    """The coefficients that minimise the deviance plus the penalty, at the λ that some criterion prefers.

    `best_mode` gives a model's mode by REML, from which every method starts.
    """

    model: Model

    @property
    @abstractmethod
    def log_lam(self) -> Array:
        """One value for each penalty."""

    @property
    @abstractmethod
    def coefficients(self) -> Array: ...

    @property
    def shape(self) -> Array:
        """The logs of the family's shapes. Least squares keeps σ apart, in `dispersion`, and has a zero here."""
        return np.zeros(1)

    @property
    @abstractmethod
    def converged(self) -> bool: ...

    @property
    @abstractmethod
    def inverse(self) -> Arrow:
        """(XᵀWX + P)⁻¹, which is the coefficients' covariance over the dispersion."""

    @property
    def working_weights(self) -> Array:
        """W, at the sample's rows. For least squares they are the rows' own."""
        return self.model.sample.weights

    @abstractmethod
    def term_edf(self, term: Term) -> Any:
        """The term's share of tr S."""

    @abstractmethod
    def dispersion(self, criterion: str = "reml") -> Any:
        """σ², by the rule that goes with the criterion."""

    @abstractmethod
    def score(self, criterion: str) -> Any:
        """A criterion at this λ. For "reml" and "ml" it is −2 log-likelihood / n."""

    @abstractmethod
    def by(self, criterion: str) -> "Mode":
        """From the mode by REML, the mode at the λ that another criterion prefers."""

    @property
    def working_sums(self) -> Sums:
        """Those of the least-squares problem that has this mode, and the same curvature there."""
        return self.model.sums

    @property
    def is_walled(self) -> bool:
        """Whether some outcomes are predicted perfectly, so that only a weak prior keeps the fit finite."""
        return False

    @property
    def edf(self) -> float:
        """tr S."""
        return sum(map(self.term_edf, self.model.layout.terms))

    def polished(self) -> "Mode":
        """The same mode, or if its search stopped at about a tenth of a standard error, the exact one."""
        return self

    def misfit(self, criterion: str = "reml") -> Any:
        """The least −2 log-likelihood of the user's y, by "reml" or "ml". It compares bases, and models for noise."""
        least = self.model.n * self.by(criterion).score(criterion)
        return least - 2 * self.model.log_jacobian(restricted=criterion == "reml")

    @cached_property
    def residuals(self) -> Array:
        """Pearson's residuals at the sample's rows."""
        return self.model.sample.pearson(self.coefficients, self.shape)

    @property
    def leverage(self) -> Array:
        """The diagonal of the smoother matrix, at the sample's rows."""
        return self.working_weights * self.model.sample.design.quadratic(self.inverse)

    def summed_over_residuals(self, work: Callable[[Frame, Array], Total]) -> Total:
        """The total over all the rows of `work`, which is given some of them and their Pearson residuals."""
        if self.model.is_in_memory:
            return work(self.model.frame, self.residuals)
        return self.model.summed(partial(_with_residuals, work, self.coefficients, self.shape))


def _with_residuals(work: Callable[[Frame, Array], Total], coefficients: Array, shape: Array, batch: Batch) -> Total:
    return work(batch.frame, batch.pearson(coefficients, shape))
