"""The arguments of `fit` that say how to fit, and what each leaves to the data."""

from typing import Any, NamedTuple

from bayes_smooth.choose.methods import BAYESIAN, Bayes
from bayes_smooth.choose.noise_curve import FINE_TOLERANCE, ROUGH_TOLERANCE
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.families import Family
from bayes_smooth.modes.by_criterion import METHODS


class Settings(NamedTuple):
    """`seed` and `backend` are already checked. What `method` may be depends on whether the terms are splines."""

    method: Any = None
    sigma: str | None = None
    ar: str | None = None
    seed: int = 0
    backend: str = "auto"
    noise: str | None = None

    def for_splines(self, family: Family) -> "Settings":
        """With `method` checked, and made a `Bayes` or the name of a criterion."""
        method = self.method or "bayes"
        if not isinstance(method, Bayes):
            method = BAYESIAN.get(one_of("method for splines", method, (*BAYESIAN, *METHODS)), method)
        if not (family.is_simple or isinstance(method, Bayes) or method in ("reml", "ml")):
            raise SmoothError(f'{method} is not for the {family.title} family. Use method="bayes", "reml" or "ml".')
        return self._replace(method="gcv" if method == "gcv_squared" and family.is_least_squares else method)

    @property
    def is_bayes(self) -> bool:
        return isinstance(self.method, Bayes)

    @property
    def is_noise_open(self) -> bool:
        """Whether the data may amend the stated model for the noise. A local fit with no method counts as Bayesian."""
        is_default = (self.is_bayes or self.method is None) and self.sigma != "constant"
        return self.noise == "auto" or (self.noise is None and is_default)

    @property
    def priors(self) -> Any:
        """The user's priors, by the label of their term."""
        return self.method.priors if self.is_bayes else {}

    @property
    def share(self) -> float:
        """The most of the rows' degrees of freedom that a basis may take.

        A criterion of prediction error can run off to interpolation when the basis is nearly as large as the data.
        """
        return 1.0 if self.is_bayes or self.method in ("reml", "ml") else 0.5

    @property
    def noise_criterion(self) -> str:
        """The likelihood by which a model for the noise is fitted."""
        return "ml" if self.method == "ml" else "reml"

    @property
    def noise_tolerance(self) -> float:
        return ROUGH_TOLERANCE if self.is_bayes else FINE_TOLERANCE
