"""The reach of each curve's simultaneous band: a quantile of its draws' largest deviations along a fine grid.

A look at a few points puts each draw's largest deviation between two bounds. Only a draw whose bounds straddle the
quantile can move it, so those alone are followed at every point.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.stacked import take
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.many.draws import CurveDraws, Errors
from bayes_smooth.many.rows import filled_runs
from bayes_smooth.posterior.nodes import table_times
from bayes_smooth.results.curve_rows import grid_between

# The few points number this factor times this power of the whole angle. These set the cost, and not the answer.
_POINTS, _POWER = 4, 0.8
# A draw's sag is the typical distance from its chords that coefficients of its size give, each where it bends most.
# Between the few points, its largest deviation rises by a small part of a sag, and all but never by this many.
_MOST_RISE = 2.0
# The coefficients that are drawn in one step. A step must be long for another thread to run beside it.
_DRAWN = 1 << 20


class _Few(NamedTuple):
    """Each curve's few points of the grid, and the `middles`, which lie these `shares` of the way to the next point."""

    ends: Array
    middles: Array
    shares: Array

    @classmethod
    def of(cls, correlations: Array) -> "_Few":
        """At even angles. The correlation of the errors at neighbouring points is the cosine of their angle."""
        curves, steps = np.arange(len(correlations))[:, None], np.arccos(np.clip(correlations, -1, 1)) + 1e-6
        angles = np.hstack([0 * curves, steps.cumsum(1)])
        even = np.linspace(0, 1, 1 + math.ceil(_POINTS * angles[:, -1].mean() ** _POWER))
        # Laid end to end, the curves need only one search.
        places = np.interp(even + 2 * curves, (angles / angles[:, -1:] + 2 * curves).ravel(), np.arange(angles.size))
        ends = places.round().astype(int) - curves * angles.shape[1]
        gaps = np.diff(ends)
        return cls(ends, ends[:, :-1] + gaps // 2, (gaps // 2 / np.maximum(gaps, 1)).astype(np.float32)[..., None])


def reaches(batch: CurveBatch, level: float) -> Array:
    """For each curve, the number of standard errors within which a share `level` of its draws lie everywhere."""
    draws, columns, found = CurveDraws.of(batch), batch.space.columns(_grids(batch.space.breaks)), []
    products = columns @ draws.covariance
    se = np.sqrt(np.vecdot(products, columns))
    few = _Few.of(np.vecdot(products[:, 1:], columns[:, :-1]) / (se[:, 1:] * se[:, :-1]))
    columns, factors = columns.astype(np.float32), (1 / se[..., None]).astype(np.float32)
    size = max(_DRAWN // (batch.count * columns.shape[-1]), 1)
    for some in (slice(start, start + size) for start in range(0, len(se), size)):
        rows, errors = draws.along(take(columns, some) * factors[some], some)
        found.append(_ranked(rows, errors, take(few, some), (1 - level) * (batch.count - 1)))
    return np.concatenate(found)


def _grids(breaks: Array) -> Array:
    """Each is filled up with its last point."""
    each = [grid_between(own) for own in breaks]
    places = np.arange(max(map(len, each)))
    return np.array([own.take(places, mode="clip") for own in each])


def _ranked(rows: Array, errors: Errors, few: _Few, place: float) -> Array:
    """Each curve's largest deviation at this `place` among those of its draws, counted down from the greatest."""
    (low, high), rank = _bounds(rows, errors, few), int(place)
    below, above = max(low.shape[1] - rank - 2, 0), low.shape[1] - rank - 1
    leaders, most = np.partition(low, below)[:, below:], np.partition(high, above)[:, above, None]
    found = np.sort(_largest(rows, _only(errors, (high >= leaders[:, :1]) & (low <= most))))
    places = found.shape[1] - 1 - rank + (leaders > most).sum(1, keepdims=True)
    higher, lower = np.take_along_axis(found, np.maximum(places - [0, 1], 0), 1).T.astype(float)
    return higher + (place - rank) * (lower - higher)


def _bounds(rows: Array, errors: Errors, few: _Few) -> tuple[Array, Array]:
    """On each draw's largest deviation."""
    curves = np.arange(len(rows))[:, None]
    ends = rows[curves, few.ends]
    bends = rows[curves, few.middles] - ends[:, :-1] - few.shares * (ends[:, 1:] - ends[:, :-1])
    sags = np.sqrt(table_times((bends * bends).max(1, keepdims=True), errors.values * errors.values)[:, 0])
    least = _largest(ends, errors)
    return least, least + _MOST_RISE * sags * errors.sizes


def _only(errors: Errors, is_open: Array) -> Errors:
    """The open draws. A curve with fewer than the others is filled up with sizes of zero."""
    found, curves, count = np.flatnonzero(is_open), np.arange(len(is_open))[:, None], is_open.shape[1]
    edges = found.searchsorted(count * np.arange(len(is_open) + 1))
    places, is_own = filled_runs(edges[:-1], np.diff(edges))
    kept = found.take(places)
    values = errors.values[curves % len(errors.values), :, kept - curves * count]
    return Errors(values.mT, errors.sizes.take(kept) * is_own)


def _largest(rows: Array, errors: Errors) -> Array:
    deviations = table_times(rows, errors.values)
    return np.abs(deviations, out=deviations).max(1) * errors.sizes
