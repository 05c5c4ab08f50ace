"""A mixture for a likelihood that is not quadratic, with the skewness that its third derivatives give."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.marginals import Skewed
from bayes_smooth.posterior.mixture import Mixture


class Skew(NamedTuple):
    """The third `cumulants` of a few standardised coordinates, z = duals @ (dense coefficients − their mean).

    One unit of each z moves the coefficients by its row of `loadings`.
    """

    cumulants: Array
    loadings: Array
    duals: Array

    def third(self, rows: Design) -> Array:
        """The third cumulant of rows @ coefficients."""
        loaded = rows.times(self.loadings).T
        return np.vecdot(self._twice(loaded), loaded)

    def bend(self, errors: Array) -> Array:
        """What to add to normal draws of the coefficients, given less their mean, so that they have these cumulants."""
        squares = self._twice(errors[:, : self.duals.shape[1]] @ self.duals.T)
        return (squares - squares.mean(0)) @ self.loadings / 6

    def _twice(self, rows: Array) -> Array:
        """The cumulants, with each row along two of their axes."""
        return np.array([np.vecdot(rows @ layer, rows) for layer in self.cumulants]).T


@dataclass(frozen=True)
class SkewedMixture(Mixture):
    """A `skew` of None is too slight to matter. `shape_quantiles` are even quantiles of a shape, such as log θ."""

    skew: Skew | None = None
    shape_quantiles: Array = field(default_factory=lambda: np.zeros(0))

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> Skewed:  # type: ignore[override]
        mixture = super().marginals(rows, offset, noise)
        return Skewed(mixture, 0.0 if self.skew is None else self.skew.third(rows))

    @cached_property
    def draws(self) -> DrawTable:
        table = self._stratified_draws()
        if self.skew is not None:
            table.coefficients[...] += self.skew.bend(table.coefficients - self.mean)
        if size := len(self.shape_quantiles):
            places = (np.random.default_rng([self.seed, 3]).permutation(self.count) + 0.5) * size / self.count
            table.shape[:, -1] = np.interp(places, np.arange(size) + 0.5, self.shape_quantiles)
        return table
