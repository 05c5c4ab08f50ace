"""Distributions for the response, and their links."""

from typing import Any

from bayes_smooth.core.errors import one_of
from bayes_smooth.families.binomial import Binomial
from bayes_smooth.families.family import Family
from bayes_smooth.families.gamma import Gamma
from bayes_smooth.families.gaussian import Gaussian
from bayes_smooth.families.negative_binomial import NegativeBinomial
from bayes_smooth.families.poisson import Poisson
from bayes_smooth.families.student import Student

FAMILIES = {family.name: family() for family in (Gaussian, Student, Binomial, Poisson, NegativeBinomial, Gamma)}


def as_family(given: Any) -> Family:
    return given if isinstance(given, Family) else FAMILIES[one_of("family", given, FAMILIES)]
