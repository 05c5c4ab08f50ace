"""Distributions for the response, and their links."""

from typing import Any

from bayes_smooth.core.errors import one_of
from bayes_smooth.families.continuous import Gamma, Gaussian, Student
from bayes_smooth.families.counts import Binomial, NegativeBinomial, Poisson
from bayes_smooth.families.family import Family

FAMILIES = {family.name: family() for family in (Gaussian, Student, Binomial, Poisson, NegativeBinomial, Gamma)}


def as_family(given: Any) -> Family:
    return given if isinstance(given, Family) else FAMILIES[one_of("family", given, FAMILIES)]
