"""The global minimum of a function of one number that is cheap to evaluate on a grid."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array


def in_valley(values: Array) -> Array:
    """Which values are local minima along the last axis. Its ends count."""
    padded = np.full((*values.shape[:-1], values.shape[-1] + 2), np.inf)
    padded[..., 1:-1] = values
    return (values < padded[..., :-2]) & (values <= padded[..., 2:])


def valleys(values: Array) -> Array:
    """The positions of a sequence's local minima, lowest first."""
    found = in_valley(values).nonzero()[0]
    return found[values[found].argsort()] if len(found) else np.array([len(values) - 1])


_NEARBY, _SIDES = np.linspace(-1, 1, 33), np.array([[-1], [0], [1]])


def global_minimum(objective: Callable[[Array], Array], grid: Array) -> float:
    """Where a vectorised function is least: an even grid finds its valleys, and the three best are refined."""
    nearby = _around(grid, valleys(objective(grid))[:3, None])
    values = objective(nearby)
    best = int(values.argmin())
    if 0 < best % len(_NEARBY) < len(_NEARBY) - 1 and grid[0] < nearby[best] < grid[-1]:
        left, middle, right = values[best - 1 : best + 2].tolist()
        if 0 < (curvature := left - 2 * middle + right) < np.inf:
            return float(nearby[best] + (nearby[best + 1] - nearby[best]) * (left - right) / (2 * curvature))
    return float(nearby[best])


def global_minima(objective: Callable[[Any, Array], Array], grid: Array) -> Array:
    """The same for many functions, where objective(rows, places) has a row for each one chosen.

    The functions with a valley at one place are refined together, since they can share most of the work.
    """
    is_valley = in_valley(objective(slice(None), grid))
    found, least = np.full(len(is_valley), grid[-1]), np.full(len(is_valley), np.inf)
    for place in np.flatnonzero(is_valley.any(0)):
        rows, nearby = is_valley[:, place].nonzero()[0], np.unique(_around(grid, place))
        values = objective(rows, nearby)
        best = values.argmin(1)
        left, middle, right = values[np.arange(len(rows)), np.clip(best + _SIDES, 0, len(nearby) - 1)]
        curvature = left - 2 * middle + right
        is_bowl = (best > 0) & (best < len(nearby) - 1) & (curvature > 0) & (curvature < np.inf)
        shift = np.divide(left - right, 2 * curvature, out=np.zeros(len(rows)), where=is_bowl)
        found[rows] = np.where(middle < least[rows], nearby[best] + (nearby[1] - nearby[0]) * shift, found[rows])
        least[rows] = np.minimum(least[rows], middle)
    return found


def _around(grid: Array, places: Any) -> Array:
    return np.minimum(np.maximum(grid[places] + (grid[1] - grid[0]) * _NEARBY, grid[0]), grid[-1]).ravel()
