"""Stretches of x in which a spline's residuals stand out, since it has smoothed away a peak or a jump."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.patterns import jump_squares, share_left, spline_cells
from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.splines.bspline import BSplines
from bayes_smooth.splines.placement import Feature

# A window's χ² must exceed twice the log of the number of windows by this much.
_STANDS_OUT = 6.0
# Against its own scatter, its χ² must exceed this.
_CLEAR_OF_SCATTER = 9.0
# A feature's window holds this many intervals between knots.
_INTERVALS = 4
# A peak on fewer rows cannot be told from outliers. Its window may hold only half of them.
_FEWEST_ROWS = 10
_MEDIAN_CHI_SQUARE = 0.455


class _Window(NamedTuple):
    """Its χ², its first cell, and the cell after its last."""

    score: float
    first: int
    end: int


def cell_sums(splines: BSplines, x: Array, residuals: Array, counts: Array, n: int) -> Array:
    """Σ `counts`, Σ r and Σ r² in even cells of each interval between knots, for some of n rows."""
    intervals = len(splines.breaks) - 1
    depth = min(max(math.ceil(math.log2(n / intervals)) - 1, 2), 12)
    cell = spline_cells(splines, x, depth)
    return np.array([sum_by(cell, one, intervals << depth) for one in (1.0 * counts, residuals, residuals**2)])


def features_in(breaks: Array, sums: Array, edf: float, is_thorough: bool) -> list[Feature]:
    """From `cell_sums` beside a curve with this `edf`, its level included: the windows that stand out, clearest first.

    Those that lie beside a clearer one are left out. A search that `is_thorough` takes jumps and wider windows too,
    and allows for the part of a peak that the curve has followed.
    """
    edges = np.interp(np.linspace(0, len(breaks) - 1, sums.shape[1] + 1), np.arange(len(breaks)), breaks)
    intervals, taken, found = len(breaks) - 1, list[int](), list[Feature]()
    per_interval = sums.shape[1] // intervals
    windows = [*_peaks(sums, intervals, edf, is_thorough), *(_jumps(sums, edf) if is_thorough else ())]
    for _, first, end in sorted(windows, reverse=True):
        # A curve that is pulled towards a feature also misses for two intervals on either side.
        is_apart = all(abs(first + end - other) > 4 * max(per_interval, end - first) for other in taken)
        if is_apart and not _is_beside_an_outlier(sums, (first + end) // 2, edf):
            taken.append(first + end)
            found.append(Feature(edges[first], edges[end], (edges[end] - edges[first]) / _INTERVALS))
    return found


def _is_beside_an_outlier(sums: Array, cell: int, edf: float) -> bool:
    """Whether a row or two hold most of the Σ r² within the curve's reach, so that they have pulled it off the rest."""
    reach = math.ceil(3 * sums.shape[1] / edf)
    near = sums[:, max(cell - reach, 0) : cell + reach]
    count, total, square = near[:, near[2].argmax()]
    # If m like rows hold a cell's Σ r², the square of its Σ r is m times that.
    return bool(count < _FEWEST_ROWS and total**2 < 2.5 * square and square > near[2].sum() / 2)


def _peaks(sums: Array, intervals: int, edf: float, is_thorough: bool) -> Iterator[_Window]:
    """The windows whose mean residual is far from zero. Each is two cells, and the cells are merged in pairs.

    The mean is judged against the window's own scatter, so that outliers and loud noise do not count, and against the
    other windows of its width, so that neither does correlated noise, nor a basis that is too small everywhere.
    """
    width, fewest_cells = 1, max(intervals, 2 * edf, 8) if is_thorough else 4 * intervals
    while sums.shape[1] >= fewest_cells:
        counts, totals, squares = sums[:, :-1] + sums[:, 1:]
        explained, is_filled = totals**2 / np.maximum(counts, 1), counts > 0
        share = share_left(2 * edf / sums.shape[1]) if is_thorough else 1
        own = -(counts - 1) * np.log1p(-np.minimum(explained / (squares + 1e-300), 1 - 1e-4))
        if (is_clear := (own > share * _CLEAR_OF_SCATTER) & (counts >= _FEWEST_ROWS / 2)).any():
            left = share * np.median(squares[is_filled] / counts[is_filled])
            scores = explained / max(np.median(explained[is_filled]) / _MEDIAN_CHI_SQUARE, left, 1e-300)
            limit = 2 * math.log(sums.shape[1] * (2 if is_thorough else width)) + _STANDS_OUT
            for at in np.flatnonzero(is_clear & (scores > limit)).tolist():
                yield _Window(float(scores[at]), at * width, (at + 2) * width)
        if sums.shape[1] % 2:
            return
        sums, width = sums[:, ::2] + sums[:, 1::2], 2 * width


def _jumps(sums: Array, edf: float) -> Iterator[_Window]:
    """The cells in which the clearest jump may lie, if it stands out in the same two ways as a peak."""
    (_, totals, squares), size = sums, sums.shape[1]
    explained = jump_squares(totals, edf)
    at, reach = int(explained.argmax()) + 1, math.ceil(size / edf / 2)
    score = explained[at - 1] / max(np.median(explained) / _MEDIAN_CHI_SQUARE, squares.sum(), 1e-300)
    near = squares[max(at - reach, 0) : at + reach]
    is_clear = explained[at - 1] > _CLEAR_OF_SCATTER * near.mean() * size
    if is_clear and score > 2 * math.log(size) + _STANDS_OUT:
        # To move the jump past one cell costs a χ² of 8 · edf · score / size. It may lie wherever that is under 8.
        half = max(2, math.ceil(size / (edf * score)))
        yield _Window(float(score), max(at - half, 0), min(at + half, size))
