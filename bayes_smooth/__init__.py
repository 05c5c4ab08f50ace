"""Smoothing with honest uncertainty: penalized splines as mixed models, with λ integrated out."""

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
