"""The nodes that each window holds, for many targets at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_smooth.local.kernels import KERNELS, Kernel
from bayes_smooth.local.sample import CondensedRows
from bayes_smooth.local.space import (
    PAIRS_AT_ONCE,
    as_targets,
    lifted,
    middle_of,
    nearest_in_space,
    squared_distances,
    tiles,
)
from bayes_smooth.local.windows import Window, nearest

WIDENING = 1.1
_ROUGH_PAIRS = 600_000  # In single precision, the setup of a tile costs more than a larger one's spare nodes.
CELLS_AT_ONCE = 16_000  # Keeps a batch's arrays in the processor's cache.


class WindowBatch(NamedTuple):
    """Some windows, padded to one length with nodes of no weight."""

    targets: slice | np.ndarray
    nodes: np.ndarray
    """The nodes in each window, as indices of shape (targets, length), or (1, length) if they share them."""
    u: np.ndarray
    """(node − target) / radius, of shape (predictors, targets, length)."""
    kernel: np.ndarray
    radius: np.ndarray


def batches(
    window: Window, nodes: CondensedRows, at: np.ndarray, needed: int, radius: np.ndarray
) -> Iterator[WindowBatch]:
    """The windows centred on `at`, each widened if it gives weight to fewer than `needed` distinct x."""
    kernel, needed = KERNELS[window.kernel], min(needed, len(nodes.x))
    radius = _widened(kernel, nodes, radius, nearest(nodes.x, needed, at))
    first = np.searchsorted(nodes.x, at - kernel.reach * radius)
    lengths = np.searchsorted(nodes.x, at + kernel.reach * radius, side="right") - first
    for targets in slices(len(at), lengths.max(initial=1)):
        length = lengths[targets].max()
        index = np.minimum(first[targets], len(nodes.x) - length)[:, None] + np.arange(length)
        u = nodes.x.take(index)
        u -= at[targets, None]
        u /= radius[targets, None]
        yield WindowBatch(targets, index, u[None], kernel.shape(u), radius[targets])


def _widened(kernel: Kernel, nodes: CondensedRows, radius: np.ndarray, support: np.ndarray) -> np.ndarray:
    """`support` is the distance to the last node that is needed."""
    radius = np.where(support < kernel.rim * radius, radius, WIDENING * support / round(kernel.rim))
    # A local constant at a tied x needs no width at all, and any that leaves out the other x will do.
    return np.maximum(radius, 1e-150 * np.abs(nodes.x).max())


class Tile(NamedTuple):
    """The windows of neighbouring targets in several predictors, over the `nodes` that any of them may reach."""

    targets: np.ndarray
    nodes: np.ndarray
    points: np.ndarray
    """The nodes' x, with a row for each predictor."""
    centres: np.ndarray
    kernel: np.ndarray
    radius: np.ndarray

    def batch(self) -> WindowBatch:
        """With coordinates about each target. Windows that hold few of the nodes keep only their own."""
        index, u, kernel = self.nodes[None], self.points[:, None] - self.centres[..., None], self.kernel.astype(float)
        if (length := np.count_nonzero(kernel, axis=1).max()) < 0.6 * len(self.nodes):
            own = np.argsort(kernel == 0, axis=1, kind="stable")[:, :length]
            index, u, kernel = self.nodes[own], np.take_along_axis(u, own[None], 2), np.take_along_axis(kernel, own, 1)
        return WindowBatch(self.targets, index, np.divide(u, self.radius[:, None], out=u), kernel, self.radius)


def in_space(
    window: Window, nodes: CondensedRows, at: np.ndarray, needed: int, radius: np.ndarray, is_rough: bool = False
) -> Iterator[Tile]:
    """As `batches`, for several predictors. If it `is_rough`, the tiles are large, and kernels have five digits."""
    kernel, needed = KERNELS[window.kernel], min(needed, len(nodes.x))
    points, at, left = nodes.columns, np.ascontiguousarray(at.T), np.arange(len(at))
    radius = _widened(kernel, nodes, radius, 0 * radius)
    for is_widened in (False, True):
        is_short, pairs = np.zeros(len(radius), bool), _ROUGH_PAIRS if is_rough else PAIRS_AT_ONCE
        for some, index in tiles(points, at[:, left], radius[left], kernel.reach, pairs):
            targets, own = left[some], points.take(index, axis=1)
            centres, radii = at[:, targets], radius[targets]
            if is_rough and window.distance == "radial":
                middle, unit = middle_of(centres), radii.max()
                rows = as_targets(lifted(centres, middle, unit)) * ((unit / radii[:, None]) ** 2).astype(np.float32)
                u = rows @ lifted(own, middle, unit)
                u = np.sqrt(np.abs(u, out=u), out=u)
            else:
                u = squared_distances(centres, own, window.distance)
                u = np.multiply(np.sqrt(u, out=u), 1 / radii[:, None], out=u)
            if not is_widened and (short := _are_short(u, kernel.rim, needed)).any():
                is_short[targets[short]] = True
                targets, centres, radii, u = targets[~short], centres[:, ~short], radii[~short], u[~short]
            if len(targets):
                is_radial = window.distance == "radial"
                u = u if is_radial else (own[:, None] - centres[..., None]) / radii[:, None]
                yield Tile(
                    targets, index, own, centres, kernel.of_sizes(u) if is_radial else kernel.shape(u).prod(0), radii
                )
        if not len(left := np.flatnonzero(is_short)):
            break
        radius[left] = _widened(kernel, nodes, 0 * left, nearest_in_space(points, needed, at[:, left], window.distance))


def _are_short(u: np.ndarray, rim: float, needed: int) -> np.ndarray:
    """Which windows have fewer than `needed` nodes within the `rim`. A few of the nodes usually settle it."""
    is_short = (u[:, :: u.shape[1] // 200 + 1] < rim).sum(1) < needed
    is_short[is_short] = (u[is_short] < rim).sum(1) < needed
    return is_short


def slices(targets: int, length: int) -> Iterator[slice]:
    step = max(4, CELLS_AT_ONCE // max(length, 1))
    return (slice(start, start + step) for start in range(0, targets, step))
