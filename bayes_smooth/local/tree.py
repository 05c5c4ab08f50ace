"""Points in several predictors, in an order in which every cell of a binary tree is a run of neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from bayes_smooth.core.runs import middle_places

_BITS, _BITS_AT_ONCE = 62, 11


@dataclass(frozen=True)
class Tree:
    """A cube that is halved along each predictor in turn. `points` has a row for each predictor, and is in `order`.

    Each gap between consecutive points is the middle of one cell. For the gap before point i + 1, that cell has the
    side `widths[i]` (as a geometric mean), and holds `sizes[i]` points, which stand for `masses[i]` rows.
    """

    points: np.ndarray
    order: np.ndarray
    widths: np.ndarray
    sizes: np.ndarray
    masses: np.ndarray
    rows_before: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, counts: np.ndarray | None = None) -> "Tree":
        """`x` has a row for each point, and each stands for `counts` rows."""
        points, predictors = np.ascontiguousarray(x.T), x.shape[1]
        bits, side = _BITS // predictors, np.ptp(points, axis=1).max() * (1 + 1e-9) + 1e-300
        codes, spread = np.zeros(len(x), np.int64), _spread_bits(predictors)
        for axis, values in enumerate(points):
            steps = ((values - values.min()) / side * 2**bits).astype(np.int64)
            for low in range(0, bits, _BITS_AT_ONCE):
                codes |= spread.take((steps >> low) & (len(spread) - 1)) << (low * predictors + axis)
        codes = codes.take(order := codes.argsort())
        levels = np.frexp((codes[1:] ^ codes[:-1]).astype(float))[1].astype(np.int64)
        corners = codes[1:] >> levels << levels
        first, last = codes.searchsorted(corners), codes.searchsorted(corners + (1 << levels))
        before = np.arange(len(x) + 1) if counts is None else np.append(0, counts[order].cumsum())
        widths = side * np.exp2(np.arange(64) / predictors - bits).take(levels)
        return cls(points.take(order, axis=1), order, widths, last - first, before[last] - before[first], before)

    def spread_evenly(self, count: int) -> np.ndarray:
        """The places of `count` points, each from the middle of an equal share of the rows."""
        return self.rows_before.searchsorted(middle_places(self.rows_before[-1], count), "right") - 1

    def cuts(self, fewest: int, most: float, is_wide: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """The gaps to cut so that no cell of more than `fewest` points has more than `most` rows, or is too wide.

        `is_wide` judges some cells by the place of one point in each, and by their widths.
        """
        is_large = self.sizes > fewest
        cuts = is_large & (self.masses > most)
        doubtful = np.flatnonzero(is_large & ~cuts)
        cuts[doubtful] = is_wide(doubtful, self.widths[doubtful])
        return cuts


def starts_of(cuts: np.ndarray) -> np.ndarray:
    """The first point of each cell that the `cuts` leave."""
    return np.append(0, np.flatnonzero(cuts) + 1)


@cache
def _spread_bits(stride: int) -> np.ndarray:
    """Each small whole number, with its bits moved `stride` places apart."""
    places = np.arange(_BITS_AT_ONCE)
    return ((np.arange(1 << _BITS_AT_ONCE)[:, None] >> places & 1) << stride * places).sum(1)
