"""A mixture for a likelihood that is not quadratic, with the skewness that its third derivatives give."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Factor
from bayes_smooth.algebra.blocks import blockwise
from bayes_smooth.algebra.border import across
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.marginals import Skewed
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.posterior.some_levels import factor_of_levels, kept_places


def level_loadings(factor: Factor, level: Array, values: Array) -> Array:
    """Each row's `values` for its own `level`, in the coordinates that the `factor` of the precision makes standard."""
    return np.einsum("nqr,nr->nq", factor.block_root[level], values)


class LevelSkew(NamedTuple):
    """The third `cumulants` of each level's own q coordinates, which the `factor` of the precision makes standard."""

    cumulants: Array
    factor: Factor

    def third(self, rows: Design) -> Array:
        """What they add to the third cumulant of rows @ coefficients."""
        loaded = level_loadings(self.factor, rows.level, rows.values)
        each = (np.einsum("nrs,nr,ns->n", layer[rows.level], loaded, loaded) for layer in self.cumulants.swapaxes(0, 1))
        return sum(own * twice for own, twice in zip(loaded.T, each, strict=True))  # type: ignore[return-value]

    def bend(self, errors: Array) -> Array:
        """What to add to normal draws of the levels' coefficients. `errors` are all the draws, less their mean."""
        width, root = len(self.factor.lower), self.factor.block_root
        own = errors[:, width:].reshape(len(errors), *root.shape[:2])
        standard = across(self.factor.coupling, errors[:, :width]) + blockwise(np.linalg.inv(root).mT, own)
        standard = standard.swapaxes(0, 1)
        squares = np.stack([np.vecdot(standard @ layer, standard) for layer in self.cumulants.swapaxes(0, 1)], -1)
        return ((squares - squares.mean(1, keepdims=True)) @ root / 6).swapaxes(0, 1).reshape(len(errors), -1)

    @property
    def blocks(self) -> Array:
        """What they add to each level's covariance, to second order."""
        flat = self.factor.block_root.mT @ self.cumulants.reshape(*self.cumulants.shape[:2], -1)
        return flat @ flat.mT / 2


class Skew(NamedTuple):
    """The third `cumulants` of a few standardised coordinates, z = duals @ (dense coefficients − their mean).

    One unit of each z moves the coefficients by its row of `loadings`. A large factor's `levels` have their own.
    """

    cumulants: Array
    loadings: Array
    duals: Array
    levels: LevelSkew | None = None

    def third(self, rows: Design) -> Array:
        """The third cumulant of rows @ coefficients."""
        loaded = rows.times(self.loadings).T
        third = np.vecdot(self._twice(loaded), loaded)
        if self.levels is None:
            return third
        # A contrast between two levels is a pair of designs.
        sides: Any = [rows] if isinstance(rows, Design) else rows
        signed = zip((1, -1), sides, strict=False)
        own = (sign * self.levels.third(side) for sign, side in signed if side.level is not None)
        return third + sum(own)

    def bend(self, errors: Array) -> Array:
        """What to add to normal draws of the coefficients, given less their mean, so that they have these cumulants."""
        squares = self._twice(errors[:, : self.duals.shape[1]] @ self.duals.T)
        bend = (squares - squares.mean(0)) @ self.loadings / 6
        if self.levels is not None:
            bend[:, len(self.levels.factor.lower) :] += self.levels.bend(errors)
        return bend

    def _twice(self, rows: Array) -> Array:
        """The cumulants, with each row along two of their axes."""
        return np.array([np.vecdot(rows @ layer, rows) for layer in self.cumulants]).T


@dataclass(frozen=True)
class SkewedMixture(Mixture):
    """A `skew` of None is too slight to matter. `shape_quantiles` are even quantiles of a shape, such as log θ.

    That shape moves by `shape_slopes` times the coefficients' error, if it is coupled to them.
    """

    skew: Skew | None = None
    shape_quantiles: Array = field(default_factory=lambda: np.zeros(0))
    shape_slopes: Array | None = None

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> Skewed:  # type: ignore[override]
        mixture = super().marginals(rows, offset, noise)
        return Skewed(mixture, 0.0 if self.skew is None else self.skew.third(rows))

    def _of_levels(self, levels: Array) -> Mixture:
        found = super()._of_levels(levels)
        if self.skew is None or (own := self.skew.levels) is None:
            return found
        some = LevelSkew(own.cumulants[levels], factor_of_levels(own.factor, levels)) if len(levels) else None
        skew = self.skew._replace(loadings=self.skew.loadings[:, kept_places(own.factor, levels)], levels=some)
        return replace(found, skew=skew)  # type: ignore[call-arg]

    @cached_property
    def draws(self) -> DrawTable:
        table = self._stratified_draws()
        if self.skew is not None:
            table.coefficients[...] += self.skew.bend(table.coefficients - self.mean)
        if size := len(self.shape_quantiles):
            places = (np.random.default_rng([self.seed, 3]).permutation(self.count) + 0.5) * size / self.count
            table.shape[:, -1] = np.interp(places, np.arange(size) + 0.5, self.shape_quantiles)
        if self.shape_slopes is not None:
            width = len(self.shape_slopes)
            table.shape[:, -1] += (table.coefficients[:, :width] - self.mean[:width]) @ self.shape_slopes
        return table
