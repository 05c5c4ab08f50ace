"""Smoothing with honest uncertainty: penalized splines as mixed models, with λ integrated out."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "NUTS",
    "Bayes",
    "Binomial",
    "Comparison",
    "Component",
    "Curve",
    "EdfPrior",
    "Fit",
    "Fits",
    "Gamma",
    "Gaussian",
    "NegativeBinomial",
    "Poisson",
    "SmoothError",
    "SmoothWarning",
    "Student",
    "anova",
    "basis",
    "compare",
    "fit",
    "load",
    "loess",
    "smooth",
    "smooth_many",
]

if TYPE_CHECKING:
    from bayes_smooth.comparison.anova import anova
    from bayes_smooth.comparison.compare import Comparison, compare
    from bayes_smooth.core.errors import SmoothError, SmoothWarning
    from bayes_smooth.families import Binomial, Gamma, Gaussian, NegativeBinomial, Poisson, Student
    from bayes_smooth.fitting.api import basis, fit, loess, smooth
    from bayes_smooth.fitting.curve import Curve
    from bayes_smooth.fitting.fit import Fit
    from bayes_smooth.fitting.methods import NUTS, Bayes
    from bayes_smooth.integrations.numpyro import Component
    from bayes_smooth.many.fits import Fits, smooth_many
    from bayes_smooth.posterior.priors import EdfPrior
    from bayes_smooth.storage.archive import load
else:
    # Each name is imported on first use, so that a short run loads only the parts that it needs.
    _HOMES = {
        "comparison.anova": ["anova"],
        "comparison.compare": ["Comparison", "compare"],
        "core.errors": ["SmoothError", "SmoothWarning"],
        "families": ["Binomial", "Gamma", "Gaussian", "NegativeBinomial", "Poisson", "Student"],
        "fitting.api": ["Fit", "basis", "fit", "loess", "smooth"],
        "fitting.curve": ["Curve"],
        "fitting.methods": ["NUTS", "Bayes"],
        "integrations.numpyro": ["Component"],
        "many.fits": ["Fits", "smooth_many"],
        "posterior.priors": ["EdfPrior"],
        "storage.archive": ["load"],
    }

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
