"""Derivatives along a predictor, by differences, of whatever has no exact ones."""

import math
from collections.abc import Callable

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.data.schema import Predictor

# Beyond this, rounding error would show in the differences.
HIGHEST_ORDER = 3


def relative_step(order: int) -> float:
    """The share of a curve's own length at which a central difference balances truncation and rounding."""
    return 10 ** (-14 / (order + 2))


def steps_at(predictor: Predictor, grid: Array, x: Array, order: int) -> Array:
    """Steps for a curve that the `grid` resolves. None reaches back to zero."""
    length = 50 * np.interp(x, grid, np.gradient(grid))
    if predictor.low >= 0:
        length = np.where(x > 0, np.clip(x, 1e-2 * length * (predictor.low == 0), length), length)
    return relative_step(order) * length


def differenced(predictor: Predictor, grid: Array, x: Array, order: int, at: Callable[[Array], Array]) -> Array:
    """The derivative at each x of what `at` gives for a shift of each x, with those along its last axis.

    At the ends of the data, where a spline turns straight, it is taken from within.
    """
    if not order:
        return at(np.zeros(len(x)))
    step = steps_at(predictor, grid, x, order)
    within = np.clip(x, predictor.low + order * step / 2, predictor.high - order * step / 2)
    centre = np.where((predictor.low <= x) & (x <= predictor.high), within - x, 0)
    return central_difference(lambda shift: at(centre + shift), step, order)


def central_difference(at: Callable[[Array], Array], step: Array, order: int) -> Array:
    """The derivative at zero of what `at` gives for a shift of each point. The points lie along its last axis."""
    return sum((-1) ** k * math.comb(order, k) * at((order / 2 - k) * step) for k in range(order + 1)) / step**order
