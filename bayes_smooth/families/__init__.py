"""Distributions for the response, and their links."""

from typing import Any

from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.families.beta import Beta
from bayes_smooth.families.binomial import Binomial
from bayes_smooth.families.cox import Cox
from bayes_smooth.families.family import Family
from bayes_smooth.families.gamma import Gamma
from bayes_smooth.families.gaussian import Gaussian
from bayes_smooth.families.negative_binomial import NegativeBinomial
from bayes_smooth.families.ordinal import Ordinal
from bayes_smooth.families.poisson import Poisson
from bayes_smooth.families.quantile import Quantile as Quantile
from bayes_smooth.families.sinh_arcsinh import SinhArcsinh
from bayes_smooth.families.student import Student
from bayes_smooth.families.tweedie import Tweedie

_NAMED = Gaussian, Student, Binomial, Poisson, NegativeBinomial, Gamma, Tweedie, Beta, Ordinal, Cox, SinhArcsinh
FAMILIES: dict[str, Family] = {family.name: family() for family in _NAMED}


# What to write for a family that R or mgcv spells otherwise.
_FROM_R = {
    "quasipoisson": 'family="poisson", whose default fit allows for extra dispersion, or family="negative_binomial"',
    "quasibinomial": 'family="binomial" with the trials as weights, whose default fit allows for extra dispersion',
    "Gamma": 'family="gamma", whose link is the log, or family=bs.Gamma("inverse") for the link that R takes',
    "nb": 'family="negative_binomial"',
    "negbin": 'family="negative_binomial"',
    "negative.binomial": 'family="negative_binomial"',
    "quantile": "family=bs.Quantile(0.9), with the share that lies below the curve",
    "elf": "family=bs.Quantile(0.9), with the share that lies below the curve",
    "scat": 'family="student"',
    "gaulss": 'family="gaussian" with sigma="~ s(x)"',
    "tw": 'family="tweedie"',
    "Tweedie": 'family="tweedie"',
    "betar": 'family="beta"',
    "ocat": 'family="ordinal"',
    "shash": 'family="sinh_arcsinh"',
    "ziP": 'family="poisson" with zero="~ 1"',
    "ziplss": 'family="poisson" with zero="~ s(x)"',
    "cox.ph": 'family="cox", with a formula such as "Surv(time, event) ~ s(x)"',
    "coxph": 'family="cox", with a formula such as "Surv(time, event) ~ s(x)"',
}


def as_family(given: Any) -> Family:
    if isinstance(given, str) and given not in FAMILIES:
        name = given.partition("(")[0].strip()
        if name in FAMILIES:
            example = 'bs.Binomial("probit")'
            raise SmoothError(f'Write family="{name}", with no brackets. For another link, pass one such as {example}.')
        if name in _FROM_R:
            raise SmoothError(f"{name} is R's name for that family. Here, write {_FROM_R[name]}.")
    return given if isinstance(given, Family) else FAMILIES[one_of("family", given, FAMILIES)]
