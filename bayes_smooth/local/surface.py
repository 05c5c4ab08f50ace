"""A local polynomial in two or three predictors on many rows, which it takes by cells."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.local.batches import Tile, in_space
from bayes_smooth.local.cells import SurfaceCells
from bayes_smooth.local.kernels import KERNELS
from bayes_smooth.local.patches import fewest_in_patch, interpolated
from bayes_smooth.local.polynomial import LocalPolynomial
from bayes_smooth.local.sample import SortedRows
from bayes_smooth.local.tree import Tree
from bayes_smooth.local.windows import Window

# To the radius of a surface's window: the cells whose nodes stand for its rows, finely and roughly; and the patches on
# which it is interpolated.
_FINE_CELLS, _ROUGH_CELLS, _PATCHES = 5, 2, 1
# A long surface is interpolated at more points than this.
_MOST_POINTS = 3000
# The effective number of nodes that a window needs for their errors to cancel.
_FEWEST_NODES = 100
# The most values of the kernel that are kept from one call to the next.
_MOST_KEPT_PAIRS = 1_000_000


@dataclass(frozen=True)
class LocalSurface(LocalPolynomial):
    """Its own `nodes` are the distinct rows, so `exact` is exact. Fewer nodes are made from them when needed."""

    def evaluate(self, at: np.ndarray, derivative: int = 0, quantities: int = 3) -> np.ndarray:
        """The first rows of `exact`, to within 5% of a standard error."""
        return (self.exact(at, derivative) if derivative else self._at(at))[:quantities]

    def roughly_at_rows(self) -> np.ndarray:
        """`at_rows`, closely enough for sums over the rows: within a few percent of its se and bias."""
        cuts = self.cells.cuts(_PATCHES, fewest_in_patch(self.predictors))
        return self.sample.repeat(interpolated(self._roughly, self.sample.tree, cuts))

    @cached_property
    def cells(self) -> SurfaceCells:
        return self.sample.shared("cells", self.window, lambda: SurfaceCells(self.sample, self.window))

    @cached_property
    def rough(self) -> "LocalSurface":
        """With few nodes, whose `exact` errors have the distribution of this fit's."""
        return replace(self._condensed(_ROUGH_CELLS), sample=self.cells.thinned)

    @cached_property
    def _fine(self) -> "LocalSurface":
        # The standard error falls as the rows grow, and the nodes' error must fall with it.
        return self._condensed(_FINE_CELLS * max(1, self.cells.rows_in_window / 3000) ** (1 / 5))

    def _condensed(self, fineness: float) -> "LocalSurface":
        """With `fineness` cells to a radius, or more for a kernel with a kink or a high degree."""
        fineness *= math.sqrt(self.window.parts / KERNELS["tricube"].blocks)
        cells, support = self.cells, self.likelihood.family.support
        nodes = self.nodes.kept.get(key := (self.window, fineness))
        nodes = nodes or self.nodes.kept.setdefault(key, cells.condensed(self.nodes, fineness, *support))
        if nodes is self.nodes:
            return replace(self)
        order = self.sample.tree.order
        noise = None if self.noise is None else nodes.average(self.noise[order], self.nodes.weights[order])
        return replace(self, nodes=nodes, noise=noise)

    def _at(self, at: np.ndarray) -> np.ndarray:
        if len(self.sample) <= thresholds.LONG_LOCAL_FIT or len(at) <= _MOST_POINTS:
            return self._by_cells(at)
        tree, fewest = Tree.of(at), fewest_in_patch(self.predictors)
        return interpolated(self._by_cells, tree, self.cells.cuts_among(tree, 3 * _PATCHES, fewest, len(at) / 200))

    def _by_cells(self, at: np.ndarray) -> np.ndarray:
        """From the fine nodes at the exact radius. A window that rests on a few of them takes the rows instead."""
        fine, centres, key = self._fine, at.clip(*self.bounds), (self.window, at.tobytes())
        radius = self.sample.shared("radius", key, lambda: self.window.radius(self.sample, centres))
        if fine.nodes is self.nodes:
            return self.exact(at, 0, radius)
        tiles: Iterable[Tile] = in_space(self.window, fine.nodes, centres, 1, radius, self._is_rough)
        if len(at) * len(fine.nodes.x) <= _MOST_KEPT_PAIRS:
            # The correction of the bias has the same windows.
            tiles = self.sample.shared("tiles", (*key, fine.nodes.x.tobytes()), partial(list, tiles))
        values, counts = fine._in_tiles(tiles, at)
        if (is_thin := ~(counts >= _FEWEST_NODES)).any():
            values[:, is_thin] = self.exact(at[is_thin], 0, radius[is_thin])
        return values

    def _roughly(self, at: np.ndarray) -> np.ndarray:
        rough, centres = self.rough, at.clip(*self.bounds)
        radius = self.window.radius(rough.sample, centres, is_rough=True)
        tiles = in_space(self.window, rough.nodes, centres, self.terms(self.degree), radius, self._is_rough)
        values, counts = rough._in_tiles(tiles, at)
        if (is_hard := np.isnan(counts)).any():
            values[:, is_hard] = rough.exact(at[is_hard], 0, radius[is_hard])
        return values

    @property
    def _is_rough(self) -> bool:
        """Whether kernels may be in single precision, because both this fit and its correction are `at_once`."""
        return self.likelihood.family.is_least_squares and self.window.degree < 3

    def _in_tiles(self, tiles: Iterable[Tile], at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `exact`, and each window's effective number of nodes, which is NaN where they are unsound."""
        values, counts = np.empty((3, len(at))), np.empty(len(at))
        for tile in tiles:
            if (fits := self.at_once(tile, at)) is None:
                (found,) = self.weights_in([tile.batch()], at, 0)
                values[:, tile.targets], counts[tile.targets] = found.values(), _effective_count(found.l)
                continue
            # A few nodes have next to no weight, and so a variance beyond the range of single precision.
            variances = self.variances[tile.nodes]
            unit = variances.min()
            with np.errstate(all="ignore"):
                weights = fits.weights(tile.kernel)
                count = _effective_count(weights)
                weights *= np.sqrt(variances / unit).clip(0, 1e18).astype(weights.dtype)
                values[:, tile.targets] = fits.estimate, np.sqrt(unit * np.vecdot(weights, weights)), fits.influence
            counts[tile.targets] = np.where(fits.is_hard, np.nan, count)
        return values, counts


def _effective_count(weights: np.ndarray) -> np.ndarray:
    return (abs(weights) @ np.ones(weights.shape[1], weights.dtype)) ** 2 / np.vecdot(weights, weights)


def polynomial_kind(sample: SortedRows, window: Window) -> type[LocalPolynomial]:
    """The class that suits these rows."""
    return LocalSurface if window.is_condensed(sample) else LocalPolynomial
