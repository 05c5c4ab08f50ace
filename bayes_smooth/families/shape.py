"""A family's named parameters, such as σ, ν and θ, which are the same for every row."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array


class Transform(NamedTuple):
    """The map between a parameter and the unconstrained value on which searches and samplers work."""

    unconstrain: Callable[[Array], Array]
    constrain: Callable[[Array], Array]


LOG = Transform(unconstrain=np.log, constrain=np.exp)


class Shape(NamedTuple):
    """A named parameter. Its unconstrained value stays between `low` and `high`, and has the density `log_prior`.

    The likelihood `levels_off` if the family tends to a simpler one as that value grows, as Student's does with log ν.
    It `is_coupled` if the rows' expected information ties it to the coefficients.
    """

    name: str
    low: float
    high: float
    log_prior: Callable[[Array], Array]
    transform: Transform = LOG
    levels_off: bool = False
    is_coupled: bool = False

    def per(self, weight: float) -> "Shape":
        """For a parameter that each row's weight multiplies: with these limits and this prior at that `weight`."""
        shift = math.log(weight)
        return self._replace(
            low=self.low - shift, high=self.high - shift, log_prior=partial(_shifted, self.log_prior, shift)
        )


def _shifted(function: Callable[[Array], Array], shift: float, value: Array) -> Array:
    return function(value + shift)


# The root of the dispersion, with a prior that is flat in its log.
SIGMA = Shape("sigma", low=-250.0, high=250.0, log_prior=np.zeros_like)
