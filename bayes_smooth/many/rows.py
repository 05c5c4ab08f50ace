"""Arrays with a row for each curve, or with one row that all the curves share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array


class CurveRows(NamedTuple):
    """The usable values of some `curves`, sorted by x.

    A curve has `n` of them. The last is repeated to fill its row, with a weight of zero.
    """

    curves: Array
    y: Array
    x: Array
    weights: Array
    n: Array


def positions_by(keys: Iterable[Any]) -> dict[Any, Array]:
    """Where each distinct key stands."""
    found = defaultdict(list)
    for position, key in enumerate(keys):
        found[key].append(position)
    return {key: np.array(positions) for key, positions in found.items()}


def pieces(values: Array, most: float) -> Iterator[Array]:
    """Nearly equal parts, none of them empty, with at `most` so many values."""
    yield from np.array_split(values, -(-len(values) // max(int(most), 1))) if len(values) else ()


def filled_runs(starts: Array, counts: Array) -> tuple[Array, Array]:
    """The places of each run, in a row that is filled up with its last; and whether each is more than filling."""
    steps, counts = np.arange(counts.max()), counts[:, None]
    return starts[:, None] + np.minimum(steps, counts - 1), steps < counts


def within_one(values: Array) -> Array:
    """Each row over its greatest size, so that no power of it overflows."""
    return values / (abs(values).max(1, keepdims=True) + 1e-300)
