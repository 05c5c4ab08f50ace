"""One account of how the rows' errors are correlated, as a matrix to multiply by and as a law to draw from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.data.cells import CellFilter, Cells, CellWhitener, Ordering, Sharing, recursion


@dataclass(frozen=True)
class CorrelatedRows:
    """The errors, times their root weights, have the correlation matrix R = (1 − s) I + Z C Zᵀ.

    Z puts each row of the frame in the cell that `places` names, and C is the covariance of the cells' common errors.
    The `share` s and the `length` are those of a `Sharing`. Each cell has one of the `times`, and `series` numbers its
    group, if there are groups. A fit with more than `most_edf` would follow detail that this account does not hold.
    """

    share: float
    length: float
    places: Array
    times: Array
    series: Array | None
    most_edf: float

    @cached_property
    def filter(self) -> CellFilter:
        count = len(self.times)
        ordering = Ordering(key="", groups=(), size=count, slots=self.places, series=self.series)
        counts = np.bincount(self.places, minlength=count).astype(float)
        return CellFilter(Cells(ordering, np.ones(count, bool), counts, self.times), Sharing(self.share, self.length))

    def whitener(self, weights: Array) -> CellWhitener:
        return CellWhitener(self.filter, self.places, np.sqrt(weights))

    def common_times(self, columns: Array) -> Array:
        """C times `columns`, which have a row for each cell: one recursion forwards, and one backwards."""
        from scipy.linalg.lapack import dtbtrs

        steps = recursion(self.filter.sharing.correlation(self.filter.cells.gaps))
        forwards, backwards = (dtbtrs(steps, columns, "L", way, "U")[0] for way in "NT")
        return self.share * (forwards + backwards - columns)

    def shared_times(self, columns: Array) -> Array:
        """Z C Zᵀ times `columns`, which have a row for each row of the frame."""
        return self.common_times(sum_by(self.places, columns, len(self.times)))[self.places]

    def correlated(self, _: Any, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Errors of unit variance, with the rows along the last axis."""
        return self.filter.drawn(self.places, shape, rng)
