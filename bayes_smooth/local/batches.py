"""The nodes that each window holds, for many targets at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.local.kernels import KERNELS, Kernel
from bayes_smooth.local.sample import CondensedRows, SortedRows
from bayes_smooth.local.windows import Window, nearest

WIDENING = 1.1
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
    window: Window,
    sample: SortedRows,
    nodes: CondensedRows,
    at: np.ndarray,
    needed: int,
    radius: np.ndarray | None = None,
) -> Iterator[WindowBatch]:
    """The windows centred on `at`, each widened if it gives weight to fewer than `needed` distinct x."""
    kernel, needed = KERNELS[window.kernel], min(needed, len(nodes.x))
    if at.ndim > 1:
        yield from _in_space(window, sample, nodes, at, needed)
        return
    radius = window.radius(sample, at) if radius is None else radius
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


def _in_space(
    window: Window, sample: SortedRows, nodes: CondensedRows, at: np.ndarray, needed: int
) -> Iterator[WindowBatch]:
    """With several predictors, a batch is a tile of neighbouring targets."""
    kernel = KERNELS[window.kernel]
    columns = np.ascontiguousarray(nodes.x.T)
    counts = None if len(nodes.x) == len(sample) else np.diff(sample.firsts, append=len(sample))

    def lengths_of(gaps: np.ndarray) -> np.ndarray:
        return np.sqrt(np.einsum("ptn,ptn->tn", gaps, gaps)) if window.distance == "radial" else np.abs(gaps).max(0)

    def radii(distance: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `_widened`."""
        support = np.partition(distance, needed - 1)[:, needed - 1]
        if window.bandwidth is not None:
            return np.full(len(distance), window.bandwidth), support
        last = window.neighbours(len(sample)) - 1
        rows = distance if counts is None else distance.repeat(counts[index], 1)
        return window.stretch * np.partition(rows, last)[:, last], support

    for targets in _tiles(at, np.arange(len(at)), max(16, 4 * CELLS_AT_ONCE // len(sample))):
        index, centres = np.arange(len(nodes.x)), at[targets].T[..., None]
        if len(index) > thresholds.PRUNED_LOCAL_ROWS:
            # A radius changes no faster than its centre moves, which rules out the nodes far from the tile's middle.
            middle = centres.mean(axis=1, keepdims=True)
            distance, moved = lengths_of(columns[:, None] - middle), lengths_of(centres - middle).max()
            radius, support = radii(distance, index)
            largest = max(radius[0] + window.stretch * moved, WIDENING * (support[0] + moved))
            index = np.flatnonzero(distance[0] <= kernel.reach * largest + 1.001 * moved)
        u = columns.take(index, axis=1)[:, None] - centres
        distance = lengths_of(u)
        radius = _widened(kernel, nodes, *radii(distance, index))
        length = np.count_nonzero(distance <= kernel.reach * radius[:, None], axis=1).max()
        if length < 0.4 * len(index):
            own = np.argpartition(distance, length - 1)[:, :length]
            index, u, distance = index[own], np.take_along_axis(u, own[None], 2), np.take_along_axis(distance, own, 1)
        u *= (unit := 1 / radius[:, None])
        shape = kernel.shape(distance * unit) if window.distance == "radial" else kernel.shape(u).prod(axis=0)
        yield WindowBatch(targets, np.atleast_2d(index), u, shape, radius)


def _tiles(at: np.ndarray, index: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """The points at `index`, halved along their longest side until no more than `size` are together."""
    if len(index) > size:
        order = at[index, np.ptp(at[index], axis=0).argmax()].argsort()
        for half in np.array_split(index[order], 2):
            yield from _tiles(at, half, size)
    elif len(index):
        yield index


def slices(targets: int, length: int) -> Iterator[slice]:
    step = max(4, CELLS_AT_ONCE // max(length, 1))
    return (slice(start, start + step) for start in range(0, targets, step))
