"""Runs of like values in an array, and the order that puts each group's rows in one run."""

from collections.abc import Sequence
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
