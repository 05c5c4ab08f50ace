"""Runs of like values in an array, and the order that puts each group's rows in one run."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array


def stretches(holds: Any) -> Array:
    """The first and last position of each run of true values, a row for each run."""
    return np.flatnonzero(np.diff(np.concatenate([[0], holds, [0]]))).reshape(-1, 2) - [0, 1]


def run_starts(codes: Array) -> Array:
    """The first position of each run of equal codes, none of which is negative."""
    return np.flatnonzero(np.diff(codes, prepend=-1))


def sorted_within(time: Array, groups: Sequence[Array]) -> tuple[Array, Array]:
    """The order by the `groups`' codes and then by time; and in that order, whether each row begins another group."""
    order, begins = time.argsort(), np.zeros(len(time), bool)
    for codes in groups:
        # Small integers are sorted in linear time.
        order = order[codes.astype(np.min_scalar_type(int(codes.max())))[order].argsort(kind="stable")]
    for codes in groups:
        begins[1:] |= np.diff(codes[order]) != 0
    return order, begins


def side_by_side(widths: Iterable[int]) -> list[slice]:
    """The places of runs that have these lengths."""
    return [slice(start, end) for start, end in pairwise(accumulate(widths, initial=0))]


def sorted_points(points: Array) -> Array:
    """The order of the rows by their last column, and then by each one before it."""
    order = points[:, -1].argsort()
    return order if np.diff(points[order, -1]).all() else np.lexsort(points.T)


def kinds_of(codes: Iterable[Array], n: int) -> Array:
    """Each of n rows' rank among the distinct combinations of some codes, which are whole numbers below n."""
    kinds = np.zeros(n, np.int64)
    for own in codes:
        kinds = np.unique(kinds * n + own, return_inverse=True)[1]
    return kinds


def even_places(n: int, count: int) -> Array:
    """At most `count` of n places, in even steps from the first to the last."""
    return np.unique(np.linspace(0, n - 1, count).astype(int))


def middle_places(n: int, count: int) -> Array:
    """Of n places, the middle one in each of `count` equal runs."""
    return ((np.arange(count) + 0.5) * n / count).astype(int)
