"""The reach of each curve's simultaneous band, from the very draws that `smooth` makes.

Every curve's draws begin with the same random numbers, so those are made once. Only the draws that stray farthest
decide a band, so all are first followed at a few points, and only the leaders at every point.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.stacked import copied_out, take
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.posterior.mixture import Strata, scale_ratios
from bayes_smooth.results.curve_rows import grid_between

# The points at which every draw is followed, for each interval between knots.
_POINTS_PER_INTERVAL = 1.5
# A draw's sag is the typical distance from its chords that coefficients of its size give, each where it bends most.
# Between the few points, its largest deviation rises by about half a sag, and all but never by this many.
_MOST_RISE = 2.5


class _Chance(NamedTuple):
    """What `Mixture.draws` takes from its seed: σ over its estimate, a stream of normal numbers, and the strata."""

    sigma: Array
    normals: Array
    strata: Strata


@lru_cache(maxsize=4)
def _chance(seed: int, count: int, dof: float, width: int) -> _Chance:
    rng = np.random.default_rng(seed)
    sigma = scale_ratios(dof, count, rng).astype(np.float32)
    return _Chance(sigma, *_after_sigma(seed, rng.bit_generator.state["state"]["state"], count, width))


@lru_cache(maxsize=16)
def _after_sigma(seed: int, place: int, count: int, width: int) -> tuple[Array, Strata]:
    """From this `place` in the seed's stream. Like degrees of freedom mostly leave it at the same one."""
    state = (rng := np.random.default_rng(seed)).bit_generator.state
    rng.bit_generator.state = {**state, "state": {**state["state"], "state": place}}
    return rng.standard_normal(count * width).astype(np.float32), Strata.of(seed, count)


class _Spreads(NamedTuple):
    """One penalty's nodes, with a row for each rival of each curve, in units of that curve's σ.

    Given σ, a draw's error is shifts[node] + rotation @ (spreads[node] · normal numbers). The nodes are columns.
    """

    ends: Array
    spreads: Array
    shifts: Array
    rotation: Array | None


def reaches(batch: CurveBatch, level: float) -> Array:
    """For each curve, the number of standard errors within which a share `level` of its draws lie everywhere."""
    shares, ends = batch.average.shares, np.append(batch.starts, len(batch.average.shares))
    parts, covariances = _parts(batch)
    found, dofs = np.empty(len(batch.curves)), batch.dof[:, 0].tolist()
    for curve, covariance in enumerate(covariances):
        if not curve or len(batch.space.breaks) > 1:
            space = take(batch.space, [curve])
            columns = space.columns(grid_between(space.breaks[0])[None])[0]
            few, chords = _chords(len(columns), space.breaks.shape[1] - 1)
        standard = (columns / np.sqrt(np.vecdot(columns @ covariance, columns))[:, None]).astype(np.float32)
        chance = _chance(batch.seed, batch.count, dofs[curve], columns.shape[1])
        errors = _errors(parts, ends[curve], shares[ends[curve] : ends[curve + 1]], chance)
        found[curve] = _quantile(standard, few, chords, errors, level)
    return found


def _parts(batch: CurveBatch) -> tuple[list[_Spreads], Array]:
    """With each curve's covariance, in the same units."""
    average, parts = batch.average, []
    each = [one._replace(spectrum=copied_out(one.spectrum)).nodes(batch.is_penalized) for one in average.integrals]
    owners = np.arange(len(batch.starts)).repeat(np.diff(batch.starts, append=len(average.shares)))
    means = [one.means if one.rotation is None else one.means @ one.rotation.mT for one in each]
    weights = [one.weights * share[:, None] for one, share in zip(each, average.shares.T, strict=True)]
    mean = np.add.reduceat(sum(own[:, None] @ one for own, one in zip(weights, means, strict=True)), batch.starts)
    unit, covariance = each[0].scales[batch.starts[owners], :1, None], 0
    inflation = 1 / (1 - 2 / batch.dof[owners]) if average.plug_in_dof is None else 1
    for nodes, own, centres, integral in zip(each, weights, means, average.integrals, strict=True):
        shifts = ((centres - mean[owners]) / unit).mT
        spreads = np.copysign(np.sqrt(nodes.variances), nodes.means[:, :1]).mT * (nodes.scales[:, None] / unit)
        within = copied_out(integral.spectrum).covariance(np.vecdot(spreads**2, (own * inflation)[:, None]))
        covariance = covariance + within + shifts * own[:, None] @ shifts.mT
        arrays = (None if one is None else one.astype(np.float32) for one in (spreads, shifts, nodes.rotation))
        parts.append(_Spreads(nodes.weights.cumsum(1), *arrays))  # type: ignore[arg-type]
    return parts, np.add.reduceat(covariance, batch.starts)


def _errors(parts: list[_Spreads], first: int, shares: Array, chance: _Chance) -> Array:
    """A column for each draw of one curve, whose rows begin at the `first`."""
    width, (rivals, orders), start = parts[0].spreads.shape[1], shares.nonzero(), 0
    errors, is_one_node = np.empty((width, len(chance.sigma)), np.float32), parts[0].ends.shape[1] == len(rivals) == 1
    for row, order, (places, probabilities) in zip(
        first + rivals, orders, chance.strata.split(shares[rivals, orders]), strict=True
    ):
        part, end = parts[order], start + len(places)
        nodes = np.minimum(part.ends[row].searchsorted(probabilities), part.ends.shape[1] - 1)
        counts = np.bincount(nodes, minlength=part.ends.shape[1])
        own = part.spreads[row].repeat(counts, 1)
        own *= chance.normals[start * width : end * width].reshape(width, -1)
        own *= chance.sigma if is_one_node else chance.sigma[places]
        own = own if part.rotation is None else part.rotation[row % len(part.rotation)] @ own
        np.add(own, part.shifts[row].repeat(counts, 1), out=errors[:, start:end])
        start = end
    return errors


def _chords(points: int, intervals: int) -> tuple[Array, Array]:
    """A few of the points of a grid, and the matrix that joins a curve's values at those by straight lines."""
    count = min(math.ceil(_POINTS_PER_INTERVAL * max(intervals, 16)), points)
    few = np.linspace(0, points - 1, count).round().astype(int)
    places = np.interp(np.arange(points), few, np.arange(count))
    return few, np.maximum(1 - abs(places[:, None] - np.arange(count)), 0).astype(np.float32)


def _quantile(standard: Array, few: Array, chords: Array, errors: Array, level: float) -> float:
    """That of the draws' largest deviations at the `standard` rows."""

    def largest(rows: Array, draws: Array) -> Array:
        values = rows @ draws
        return np.abs(values, out=values).max(0)

    place, bends = (1 - level) * (errors.shape[1] - 1), standard - chords @ standard[few]
    rough, sags = largest(standard[few], errors), np.sqrt((bends * bends).max(0) @ (errors * errors))
    least = np.partition(rough, rank := max(len(rough) - int(place) - 2, 0))[rank]
    leaders = np.sort(largest(standard, errors.compress(rough + _MOST_RISE * sags >= least, 1)))[::-1]
    return float(np.interp(place, np.arange(len(leaders)), leaders))
