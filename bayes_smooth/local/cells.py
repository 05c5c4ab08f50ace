"""Many rows in several predictors, cut into cells that are small beside a window, and the nodes that stand for them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_smooth.core.memory import remembered
from bayes_smooth.local.sample import CondensedRows, SortedRows
from bayes_smooth.local.space import nearest_in_space
from bayes_smooth.local.tree import Tree, starts_of
from bayes_smooth.local.windows import Window

# A window's radius is judged from a sample that has this many points in each window: to cut cells, and to fit roughly.
_GUIDES, _NEIGHBOURS = 24, 250
# By the number of predictors, the cells to a radius at which a simultaneous band is made to hold.
_REPRESENTED = {2: 6, 3: 4}


@dataclass(frozen=True)
class SurfaceCells:
    """The ways to cut up a `sample` for one `window`."""

    sample: SortedRows
    window: Window

    @property
    def rows_in_window(self) -> int:
        return len(self.sample) if self.window.span is None else self.window.neighbours(len(self.sample))

    @remembered
    def cuts(self, fineness: float, fewest: int) -> np.ndarray:
        """Those of the sample's tree that leave `fineness` cells to a radius, or at most `fewest` points in one."""
        tree, guides = self.sample.tree, self._guides

        def is_wide(places: np.ndarray, widths: np.ndarray) -> np.ndarray:
            # A radius changes no faster than its centre moves, so a guide nearby settles most cells.
            near, points = guides.searchsorted(places).clip(max=len(guides) - 1), tree.points.take(places, axis=1)
            moved = np.sqrt(np.square(points - tree.points[:, guides].take(near, axis=1)).sum(0))
            found = widths * fineness > self._guide_radii[near] - self.window.stretch * moved
            found[found] = widths[found] * fineness > self.rough_radius(points[:, found])
            return found

        most = math.inf if self.window.span is None else self.rows_in_window / (2.3 * fineness ** len(tree.points))
        return tree.cuts(fewest, most, is_wide)

    def rough_radius(self, at: np.ndarray) -> np.ndarray:
        """To within about a tenth."""
        if self.window.bandwidth is not None:
            return np.full(at.shape[1], self.window.bandwidth)
        guides = self.sample.tree.points[:, self._guides]
        return self.window.stretch * nearest_in_space(guides, min(_GUIDES, guides.shape[1]), at, self.window.distance)

    def cuts_among(self, tree: Tree, fineness: float, fewest: int, most: float) -> np.ndarray:
        """As `cuts`, for the tree of any other points, with no more than `most` of them in a cell."""
        return tree.cuts(fewest, most, lambda at, widths: widths * fineness > self.rough_radius(tree.points[:, at]))

    def representatives(self) -> np.ndarray:
        """The first and last point of each small cell, which lie in opposite corners of it."""
        tree = self.sample.tree
        starts = starts_of(self.cuts(_REPRESENTED[len(tree.points)], 2))
        return tree.points[:, np.union1d(starts, np.append(starts[1:], len(tree.order)) - 1)].T

    @cached_property
    def thinned(self) -> SortedRows:
        """Some of the rows, with the same bounds. A span has the same radius among them, to within about 1%."""
        sample, tree = self.sample, self.sample.tree
        if self.rows_in_window < 2 * _NEIGHBOURS or self.window.span is None:
            return sample
        places = tree.spread_evenly(_NEIGHBOURS * len(sample) // self.rows_in_window)
        x = tree.points[:, np.concatenate([places, tree.points.argmin(1), tree.points.argmax(1)])].T
        return SortedRows(x, np.zeros(len(x)), np.ones(len(x)), np.arange(len(x)))

    @cached_property
    def _guides(self) -> np.ndarray:
        return self.sample.tree.spread_evenly(min(_GUIDES * len(self.sample) // self.rows_in_window, len(self.sample)))

    @cached_property
    def _guide_radii(self) -> np.ndarray:
        return self.rough_radius(self.sample.tree.points[:, self._guides])

    def condensed(self, nodes: CondensedRows, fineness: float, low: float, high: float) -> CondensedRows:
        """From a node for each distinct x, a few for each cell, whose responses lie from `low` to `high`.

        Their blocks are runs in the order of the sample's tree. A cell with few points keeps them, and if that would
        save little, the `nodes` are returned as they are.
        """
        tree = self.sample.tree
        each = 4 * len(tree.points)
        fewest = 2 * each
        starts = starts_of(self.cuts(fineness, fewest))
        sizes = np.diff(starts, append=len(tree.order))
        rows, weights = np.vstack([tree.points, nodes.y.take(tree.order)]), nodes.weights.take(tree.order)
        is_alone = (sizes <= fewest).repeat(sizes)
        if is_alone.sum() + each * np.count_nonzero(sizes > fewest) > 0.7 * len(is_alone):
            return nodes
        is_first = is_alone.copy()
        is_first[starts] = True
        firsts = np.flatnonzero(is_first)
        blocks = np.flatnonzero(~is_alone[firsts])
        sizes, own = sizes[sizes > fewest], (rows.compress(~is_alone, axis=1), weights[~is_alone])
        parts = [(rows[:, is_alone], weights[is_alone], np.flatnonzero(is_alone[firsts]))]
        found, shares = _nodes(*own, sizes, low, high)
        parts.append((found.reshape(len(found), -1), shares.ravel(), blocks.repeat(shares.shape[1])))
        found, weights, block = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return CondensedRows(found[:-1].T, found[-1], weights, firsts, block)


def _nodes(
    rows: np.ndarray, weights: np.ndarray, sizes: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each run of `sizes` rows of d predictors and then y: 4d nodes, and their weights.

    y is a plane plus a residual. Each row's weight is shared between the run's least and greatest residual, so as to
    keep its own, and each of those shares has `_sigma_points`. That keeps Σ w xʲ and Σ w · residual · xʲ up to the
    second order, so the error in a sum against a smooth kernel is of the third. Where the nodes would leave the range
    from `low` to `high`, the plane is taken as zero.
    """
    starts = sizes.cumsum() - sizes

    def split(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        least, most = np.minimum.reduceat(residuals, starts), np.maximum.reduceat(residuals, starts)
        share = ((residuals - least.repeat(sizes) + 1e-300) / (most - least + 2e-300).repeat(sizes)).clip(0, 1)
        plane = np.vstack([rows[:-1], rows[-1] - residuals])
        nodes, own = zip(
            *(_sigma_points(plane, weights * one + 1e-300, sizes) for one in (1 - share, share)), strict=True
        )
        nodes[0][-1] += least[:, None]
        nodes[1][-1] += most[:, None]
        return np.concatenate(nodes, axis=2), np.column_stack(own).repeat(nodes[0].shape[2], axis=1)

    residuals = _residuals(rows, weights, sizes)
    nodes, shares = split(residuals)
    if (is_stray := ((nodes[-1] < low) | (nodes[-1] > high)).any(1)).any():
        nodes, shares = split(np.where(is_stray.repeat(sizes), rows[-1], residuals))
    return nodes, shares


def _residuals(rows: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Those of the last row from its least-squares plane in the others, within each run, by Gram and Schmidt."""
    starts = sizes.cumsum() - sizes
    left = rows - rows[:, starts].repeat(sizes, axis=1)
    floors = 1e-10 * np.add.reduceat(left[:-1] ** 2 * weights, starts, axis=1) + 1e-300
    left -= (np.add.reduceat(left * weights, starts, axis=1) / np.add.reduceat(weights, starts)).repeat(sizes, axis=1)
    for axis, floor in enumerate(floors):
        sums = np.add.reduceat(left[axis:] * (weights * left[axis]), starts, axis=1)
        left[axis + 1 :] -= (sums[1:] / np.maximum(sums[0], floor)).repeat(sizes, axis=1) * left[axis]
    return left[-1]


def _sigma_points(rows: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each run of `sizes` rows of d predictors and then y: 2d nodes of one weight, and that weight.

    They keep the run's weight, the mean and covariance of its x, and its least-squares plane. They lie either side of
    the mean, along each column of the covariance's Cholesky factor.
    """
    starts, predictors = sizes.cumsum() - sizes, len(rows) - 1
    total, origin = np.add.reduceat(weights, starts), rows[:, starts]
    moved = rows - origin.repeat(sizes, axis=1)
    weighted = moved * weights
    mean = np.add.reduceat(weighted, starts, axis=1) / total
    squares = np.array([np.add.reduceat(moved * one, starts, axis=1) for one in weighted[:-1]]) / total
    covariance, steps = squares - mean[:-1, None] * mean, []
    for axis in range(predictors):
        is_spread = covariance[axis, axis] > 1e-10 * squares[axis, axis]
        steps.append(covariance[axis] * is_spread / np.sqrt(np.where(is_spread, covariance[axis, axis], 1)))
        covariance = covariance - steps[-1][:-1, None] * steps[-1]
    reach = math.sqrt(predictors) * np.stack(steps, axis=-1)
    return (origin + mean)[..., None] + np.concatenate([reach, -reach], axis=-1), total / (2 * predictors)
