"""Least squares under the uniform kernel by running sums. Its jumps defeat both nodes and interpolation."""

import math

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.local.kernels import KERNELS
from bayes_smooth.local.sample import CondensedRows
from bayes_smooth.local.solve import inverted


def by_running_sums(
    nodes: CondensedRows, noise: np.ndarray | None, degree: int, at: np.ndarray, radius: np.ndarray, derivative: int
) -> np.ndarray:
    """The estimate, sd and influence at the sorted points `at`; NaN where a window is small or ill conditioned.

    The sums start afresh, about a new centre, every half a bandwidth, so that no digits cancel.
    """
    reach, orders = KERNELS["uniform"].reach * radius, np.arange(degree + 1)
    first, last = nodes.x.searchsorted(at - reach), nodes.x.searchsorted(at + reach, side="right")
    factors = np.array([math.perm(order, derivative) for order in range(degree + 1)])
    scales = (
        np.stack([np.ones(len(nodes.x)), np.ones(len(nodes.x)) if noise is None else noise, nodes.y]) * nodes.weights
    )
    values, left = np.full((3, len(at)), np.nan), np.flatnonzero(last - first >= thresholds.RUNNING_SUM_ROWS)
    places = at[left]
    while len(left):
        centre, unit = places[0], radius[left[0]]
        count = places.searchsorted(centre + unit / 2, side="right")
        own, left, places = left[:count], left[count:], places[count:]
        low, high = first[own].min(), last[own].max()
        running = np.zeros((3, 2 * degree + 1, high - low + 1))
        terms = np.vander((nodes.x[low:high] - centre) / unit, 2 * degree + 1, increasing=True).T
        np.cumsum(scales[:, None, low:high] * terms, axis=2, out=running[..., 1:])
        plain, noisy, responses = (running.take(last[own] - low, 2) - running.take(first[own] - low, 2)).swapaxes(1, 2)
        inverse, is_hard = inverted(plain[:, orders[:, None] + orders])
        wanted = np.zeros((count, degree + 1))
        wanted[:, derivative:] = np.vander((at[own] - centre) / unit, degree + 1 - derivative, increasing=True)
        wanted *= factors / unit**derivative
        solved = np.vecdot(inverse, wanted[:, None])
        variance = np.einsum("tj,tjk,tk->t", solved, noisy[:, orders[:, None] + orders], solved)
        found = np.vecdot(solved, responses[:, : degree + 1]), np.sqrt(np.abs(variance)), np.vecdot(solved, wanted)
        values[:, own] = np.where(is_hard, np.nan, found)
    return values
