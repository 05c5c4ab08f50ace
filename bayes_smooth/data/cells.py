"""Rows grouped into cells along one predictor, and the whitening of errors that nearby cells share.

With each row scaled by its root weight, its error is √(1 − s) e + √s u. Here e is the row's own, and u is common to
its cell, with a correlation of exp(−distance / length) between cells of one series. So s = 1 is AR(1), s < 1 adds
white noise, and a length of zero is an error that only replicates share. The work is linear in the number of cells.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.core.memory import remembered
from bayes_smooth.core.runs import sorted_within
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows


class Ordering(NamedTuple):
    """Puts each row in a slot, by the column `key` within the `groups`.

    With `slots`, those are given for the rows in memory. Otherwise they are `size` even bins from `low` to `high`.
    """

    key: str
    groups: tuple[str, ...]
    size: int
    slots: Array | None = None
    series: Array | None = None
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def of(cls, rows: Rows, key: str, groups: tuple[str, ...]) -> "Ordering":
        """A slot for each distinct value, unless the rows are very many. `series` numbers each slot's group."""
        frame = rows.sample
        time = frame.columns[key]
        if not groups and (rows.n > thresholds.ROWS_FOR_BINS or rows is not frame):
            return cls.in_bins(key, time)
        order, begins = sorted_within(time, [frame.columns[group] for group in groups])
        is_new, time = np.ones(frame.n, bool), time[order]
        is_new[1:] = begins[1:] | (time[1:] > time[:-1])
        slots = np.empty(frame.n, np.intp)
        slots[order] = is_new.cumsum() - 1
        return cls(key, groups, int(slots[order[-1]]) + 1, slots, begins.cumsum()[is_new] if groups else None)

    @classmethod
    def in_bins(cls, key: str, time: Array) -> "Ordering":
        """Even bins across the range of these times."""
        return cls(key, (), thresholds.BINS, low=time.min(), high=time.max())

    def slots_of(self, frame: Frame) -> Array:
        return self.bins_of(frame.columns[self.key]) if self.slots is None else self.slots

    def bins_of(self, time: Array) -> Array:
        # The half step keeps evenly spaced times off the edges, where rounding would decide their bins.
        place = (time - self.low) * ((self.size - 0.5 + 1e-3 * np.pi) / (self.high - self.low))
        return (place + 0.25).astype(np.intp)

    def sums(self, frame: Frame, *columns: Array) -> Array:
        """In each slot: the number of rows, then the sum of their times, and then of each of the `columns`."""
        slots = self.slots_of(frame)
        return np.array([np.bincount(slots, one, self.size) for one in (None, frame.columns[self.key], *columns)])


def are_spaced(gaps: Array) -> Array:
    """Whether a third of the gaps on the last axis are the least one, to within the difference between months.

    Gaps of zero, and infinite ones, are not counted.
    """
    gaps = np.where(gaps > 0, gaps, np.inf)
    least = gaps.min(-1, keepdims=True, initial=np.inf)
    return 3 * (gaps < 1.15 * least).sum(-1) >= np.isfinite(gaps).sum(-1)


@dataclass(frozen=True)
class Cells:
    """The slots of an `ordering` that hold rows, with their `counts` of rows and their mean `times`."""

    ordering: Ordering
    is_used: Array
    counts: Array
    times: Array

    @classmethod
    def of(cls, ordering: Ordering, sums: Array) -> "Cells":
        """From the ordering's `sums` over all the rows."""
        is_used = sums[0] > 0
        counts = sums[0][is_used]
        return cls(ordering, is_used, counts, sums[1][is_used] / counts)

    @classmethod
    def along(cls, time: Array) -> "Cells":
        """One series, with a cell for each distinct time, or for each bin if the rows are very many."""
        if len(time) > thresholds.ROWS_FOR_BINS:
            ordering = Ordering.in_bins("x", time)
            slots = ordering.bins_of(time)
            return cls.of(ordering, np.array([np.bincount(slots, one, ordering.size) for one in (None, time)]))
        times, slots, counts = np.unique(time, return_inverse=True, return_counts=True)
        return cls(Ordering("x", (), len(times), slots), np.ones(len(times), bool), counts.astype(float), times)

    @property
    def are_bins(self) -> bool:
        """Whether a cell may hold different times, between which the errors' correlation is then not modelled."""
        return self.ordering.slots is None

    @cached_property
    def gaps(self) -> Array:
        """The time since the cell before, which is infinite at the start of a series."""
        gaps, series = np.concatenate([[np.inf], self.times[1:] - self.times[:-1]]), self.ordering.series
        return gaps if series is None else np.where(np.diff(series, prepend=-1) == 0, gaps, np.inf)

    @cached_property
    def usual_gap(self) -> float:
        return float(np.median(self.gaps[np.isfinite(self.gaps)]))

    @cached_property
    def lengths(self) -> Array:
        """The number of cells in each series."""
        series = self.ordering.series
        return np.array([len(self.times)]) if series is None else np.bincount(series)

    @property
    def are_spaced(self) -> bool:
        return not self.are_bins and bool(are_spaced(self.gaps))

    @cached_property
    def has_ties(self) -> bool:
        return bool(self.counts.max() > 1)

    def of_rows(self, frame: Frame) -> Array:
        """Each row's cell."""
        slots = self.ordering.slots_of(frame)
        return (self.is_used.cumsum() - 1)[slots] if self.are_bins else slots

    def split(self, sums: Array, total: Any) -> tuple[Array, Any]:
        """From the residuals' `sums` in each cell, and their `total` of squares: the cells' own residuals, which have
        a row's variance, and the sum of squares that is left within the cells.
        """
        residuals = sums / np.sqrt(self.counts)
        return residuals, np.maximum(total - np.vecdot(residuals, residuals), 0) * self.has_ties

    def sorted_sums(self, values: Array) -> Array:
        """The sum in each cell, of values whose last axis has the rows in the order of the cells."""
        return (
            np.add.reduceat(values, (self.counts.cumsum() - self.counts).astype(int), -1) if self.has_ties else values
        )

    @cached_property
    def _typical_gaps(self) -> Array:
        gaps = np.sort(self.gaps[np.isfinite(self.gaps)])
        return gaps[np.linspace(0, len(gaps) - 1, min(len(gaps), 64)).round().astype(int)]

    @remembered
    def length_for(self, correlation: float) -> float:
        """The length at which the mean correlation of neighbouring cells is this."""
        if not correlation or not len(gaps := self._typical_gaps):
            return 0.0
        # Newton's method cannot overshoot, since the mean correlation is convex in the rate.
        rate = -np.log(correlation) / gaps.mean()
        for _ in range(30):
            each = np.exp(-rate * gaps)
            rate += (step := (each.sum() - correlation * len(gaps)) / (each @ gaps))
            if step < 1e-4 * rate:
                break
        return float(1 / rate)


class Sharing(NamedTuple):
    """The `share` s of each error's variance that is common to its cell, and the `length` over which that dies away.

    Each is a number, or a column for several accounts of the errors at once.
    """

    share: Any
    length: Any

    def correlation(self, distance: Any) -> Any:
        """That of the common part."""
        return np.exp(-distance / (self.length + (self.length == 0))) * (self.length > 0)

    def between_nearest_rows(self, cells: Cells) -> float:
        """The errors' correlation. Bins hide it, so for them it is that of the AR(1) whose long means vary as much."""
        near = float(self.correlation(cells.usual_gap))
        if cells.are_bins:
            inflation = 1 - self.share + self.share * cells.counts.mean() * (1 + near) / (1 - near)
            return float((inflation - 1) / (inflation + 1))
        return self.share * (1 if cells.has_ties else near)


@dataclass(frozen=True)
class CellFilter:
    """Makes the cells' mean errors independent, with unit variance.

    Less its correlation times the mean before it, each mean is correlated with its neighbours alone. That tridiagonal
    covariance is L D Lᵀ, where L is bidiagonal. Several sharings are laid end to end, like so many more series.
    """

    cells: Cells
    sharing: Sharing

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array]:
        """The correlations, the roots of D, and L in LAPACK's banded form."""
        from scipy.linalg.lapack import dpttrf

        share, c = self.sharing.share, self.sharing.correlation(self.cells.gaps)
        own = (1 - share) / self.cells.counts
        before = c * _delayed(own)
        diagonal = own + c * before + share * np.maximum(1 - c * c, 1e-12)
        pivots, below, _ = dpttrf(diagonal.ravel(), -before.ravel()[1:])
        lower = np.zeros((2, c.size), order="F")
        lower[1, :-1] = below
        return c, np.sqrt(pivots).reshape(c.shape), lower

    def apply(self, means: Array, transposed: bool = False) -> Array:
        """Each column of `means` has a value for every cell. With several sharings, a first axis runs over those."""
        from scipy.linalg.lapack import dtbtrs

        (c, roots, lower), means = self._parts, np.ascontiguousarray(means.mT.swapaxes(0, -2))

        def solved(values: Array, how: str) -> Array:
            if np.all(self.sharing.share == 1):
                return values
            return dtbtrs(lower, values.reshape(len(values), -1).T, "L", how, "U", 1)[0].T.reshape(values.shape)

        if transposed:
            steps = solved(means / roots, "T")
            steps[..., :-1] -= c[..., 1:] * steps[..., 1:]
        else:
            steps = -c * _delayed(means)
            steps += means
            steps = solved(steps, "N")
            steps /= roots
        return steps.swapaxes(0, -2).mT

    @property
    def own_precision(self) -> Any:
        """That of a row's departure from its cell's mean."""
        return 1 / np.maximum(1 - self.sharing.share, 1e-12) if self.cells.has_ties else 0.0

    @property
    def log_jacobians(self) -> Array:
        """What whitening adds to the log-likelihood of a row in each cell, apart from its weight."""
        counts, within = self.cells.counts, np.log(self.own_precision) / 2 if self.cells.has_ties else 0
        return within - (within + np.log(self._parts[1]) + np.log(counts) / 2) / counts

    def drawn(self, places: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Errors of unit variance for rows in these cells, with the rows along the last axis."""
        own = rng.standard_normal(shape)
        common = self.colour(rng.standard_normal((len(self.cells.counts), own[..., 0].size)))
        return own * (1 - self.sharing.share) ** 0.5 + common[places].T.reshape(shape)

    def colour(self, noise: Array) -> Array:
        """Independent standard noise, with a row for each cell, made into the errors' common part."""
        from scipy.linalg.lapack import dtbtrs

        c = self._parts[0]
        return dtbtrs(recursion(c), noise * np.sqrt(self.sharing.share * (1 - c * c))[:, None], "L", "N", "U")[0]


def recursion(correlations: Array) -> Array:
    """The bidiagonal matrix that takes from each cell its correlation times the one before, in LAPACK's banded form."""
    return np.array([np.ones(len(correlations)), np.append(-correlations[1:], 0)])


def _delayed(values: Array) -> Array:
    """The value before each, along the last axis. The first has no correlation to multiply, so any will do there."""
    return np.concatenate([values[..., :1], values[..., :-1]], -1)


@dataclass(frozen=True)
class CellWhitener:
    """The matrix L for which L ε has independent entries, when the rows in these `places` have these root weights.

    A row keeps its departure from its cell's mean, and takes an equal part of that cell's whitened mean.
    """

    filter: CellFilter
    places: Array
    roots: Array

    def __matmul__(self, values: Array) -> Array:
        return self._applied(values.reshape(len(values), -1) * self.roots[:, None], False).reshape(values.shape)

    def transposed_times(self, values: Array) -> Array:
        return (self._applied(values.reshape(len(values), -1), True) * self.roots[:, None]).reshape(values.shape)

    def applied_to(self, design: Design) -> Design:
        """L X, which is dense. Each series lies within one level of a factor that is kept in blocks."""
        dense = design.dense()
        return dense._replace(raw=self @ dense.raw, values=None if dense.level is None else self @ dense.values)

    def diagonal(self) -> Array:
        """A value for each row, whose product is the determinant. Without ties, L is triangular with this diagonal."""
        return self.roots * np.exp(self.filter.log_jacobians)[self.places]

    def _applied(self, values: Array, transposed: bool) -> Array:
        counts, scale = self.filter.cells.counts[:, None], self.filter.own_precision**0.5
        means = sum_by(self.places, values, len(counts)) / counts
        if transposed:
            common = self.filter.apply(means * np.sqrt(counts), transposed=True) / counts
        else:
            common = self.filter.apply(means) / np.sqrt(counts)
        return scale * values + (common - scale * means)[self.places]
