"""A monotone change of x, like a logarithm, that spreads out the values where they crowd."""

import math
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array


class Warp(NamedTuple):
    """u = sign(d) log(1 + |d| / `scale`), where d = x − `centre`. It has no units, and is finite at every x.

    With the centre at the least x, u is log(x + a constant) over the data.
    """

    centre: float
    scale: float

    def __call__(self, x: Array) -> Array:
        distance = x - self.centre
        return np.copysign(np.log1p(abs(distance) / self.scale), distance)

    def inverse(self, u: Array) -> Array:
        return self.centre + np.copysign(self.scale * np.expm1(abs(u)), u)

    def chain(self, x: Array, order: int, side: float) -> list[Array]:
        """The factors c_j in dᵏf/dxᵏ = Σ c_j dʲf/duʲ, for j from 1 to k = `order`.

        For a logarithm they are Stirling's numbers of the first kind, over the k-th power of its argument. At the
        centre itself the curvature jumps, and is taken from the `side` with that sign.
        """
        distance = x - self.centre
        sign, slope = (
            np.where(distance == 0, math.copysign(1, side), np.sign(distance)),
            1 / (self.scale + abs(distance)),
        )
        stirling = np.poly(np.arange(order))[::-1]
        return [stirling[j] * sign ** (order + j) * slope**order for j in range(1, order + 1)]
