"""The global minimum of a function of one number that is cheap to evaluate on a grid."""

from collections.abc import Callable
from functools import partial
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


_MOST_VALLEYS = 3
_NEARBY, _SIDES = np.linspace(-1, 1, 33), np.array([[-1], [0], [1]])


def global_minimum(objective: Callable[..., Array], grid: Array) -> Any:
    """Where a vectorised function is least: an even grid finds its valleys, and the three best are refined.

    For many functions, objective(places) has a row for each, and objective(places, rows=rows) has the chosen ones.
    Those with a valley at one place are refined together, since they can share most of the work.
    """
    values = objective(grid)
    if values.ndim == 1:
        return _refined(objective, grid, valleys(values)[:_MOST_VALLEYS, None])[0].item()
    is_valley = in_valley(values)
    for row in np.flatnonzero(is_valley.sum(1) > _MOST_VALLEYS):
        is_valley[row, valleys(values[row])[_MOST_VALLEYS:]] = False
    found, least = np.full(len(values), grid[-1]), np.full(len(values), np.inf)
    for place in np.flatnonzero(is_valley.any(0)):
        rows = is_valley[:, place].nonzero()[0]
        bottom, depth = _refined(partial(objective, rows=rows), grid, place)
        found[rows], least[rows] = np.where(depth < least[rows], bottom, found[rows]), np.fmin(least[rows], depth)
    return found


def _refined(objective: Callable[[Array], Array], grid: Array, places: Any) -> tuple[Array, Array]:
    """Each function's lowest point near these places of the grid, by a parabola on a finer grid; and its value."""
    low, high, step = grid[0], grid[-1], grid[1] - grid[0]
    nearby = np.minimum(np.maximum(grid[places] + step * _NEARBY, low), high).ravel()
    values = objective(nearby)
    best = values.argmin(-1)
    left, middle, right = values.take(np.arange(0, values.size, len(nearby)) + best + _SIDES, mode="clip").squeeze()
    with np.errstate(all="ignore"):
        shift = (left - right) / (2 * (left - 2 * middle + right))
    lowest = nearby[best]
    is_bowl = (abs(_NEARBY[best % len(_NEARBY)]) < 1) & (low < lowest) & (lowest < high) & (abs(shift) < 1)
    return np.where(is_bowl, lowest + step * (_NEARBY[1] - _NEARBY[0]) * shift, lowest), middle
