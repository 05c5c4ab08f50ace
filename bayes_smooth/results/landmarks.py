"""Where a curve peaks or crosses a value, from its estimate and batches of its draws on a grid."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, joined


@dataclass(frozen=True)
class Landmark:
    """A value of x with its interval. `probability` is the share of curve draws that have the feature at all.

    It is `supported` when that share reaches the interval's level, and `statement` says so in words. If even the
    estimated curve lacks the feature, the three values are missing.
    """

    estimate: Any
    lower: Any
    upper: Any
    probability: float
    supported: bool
    statement: str = ""

    def __str__(self) -> str:
        return self.statement


def highest(
    grid: Array, estimate: Array, batches: Iterable[Array], level: float, period: float | None = None
) -> Landmark:
    """The curve's highest point, which is a peak only if it is not at an end."""
    (best,), (interior,) = _summits(grid, estimate[None])
    places, inside = joined(_summits(grid, draws) for draws in batches)
    if period is not None:
        # A circle has no ends. There, a peak must at least keep off the far side.
        places = best + (places - best + period / 2) % period - period / 2
        interior, inside = True, abs(places - best) < 0.4 * period
    return _landmark(best if interior else np.nan, places, float(inside.mean()), level)


def crossings(
    grid: Array, estimate: Array, batches: Iterable[Array], level: float, period: float | None = None
) -> list[Landmark]:
    """Each zero of the estimate, with the interval of the draws' zeros that match it."""
    _, zeros, rising = _zeros(grid, estimate[None])
    if not len(zeros):
        crosses = np.concatenate([(draws > 0).any(1) & (draws <= 0).any(1) for draws in batches])
        return [_landmark(np.nan, zeros, float(crosses.mean()), level)]
    counts, found = zip(*((len(draws), _matches(grid, draws, zeros, rising, period)) for draws in batches), strict=True)
    each = zip(zeros, joined(found), strict=True)
    return [_landmark(zero, matched, len(matched) / sum(counts), level) for zero, matched in each]


def _matches(grid: Array, draws: Array, zeros: Array, rising: Array, period: float | None) -> list[Array]:
    """For each of the estimate's `zeros`, each draw's nearest zero in the same direction, short of the next ones."""
    owner, places, directions = _zeros(grid, draws)
    found, fences = [], np.concatenate([[-np.inf], zeros, [np.inf]])
    if period is not None:
        fences[[0, -1]] = zeros[-1] - period, zeros[0] + period
        owner = np.tile(owner, 3)
        places = np.concatenate([places - period, places, places + period])
        directions = np.tile(directions, 3)
    for at, zero in enumerate(zeros):
        near = np.flatnonzero((directions == rising[at]) & (fences[at] < places) & (places < fences[at + 2]))
        near = near[np.argsort(abs(places[near] - zero))]
        found.append(places[near[np.unique(owner[near], return_index=True)[1]]])
    return found


def _landmark(estimate: float, places: Array, probability: float, level: float) -> Landmark:
    if np.isnan(estimate) or not len(places):
        return Landmark(np.nan, np.nan, np.nan, probability, False)
    lower, upper = np.quantile(places, [(1 - level) / 2, (1 + level) / 2])
    return Landmark(estimate, min(lower, estimate), max(upper, estimate), probability, probability >= level)


def _summits(grid: Array, curves: Array) -> tuple[Array, Array]:
    """Each curve's highest point, refined by a parabola, and whether it stands above both ends."""
    top, rows = curves.argmax(1), np.arange(len(curves))
    middle = np.clip(top, 1, len(grid) - 2)
    left, right = ((curves[rows, at + 1] - curves[rows, at]) / (grid[at + 1] - grid[at]) for at in (middle - 1, middle))
    share = left / np.where(left > right, left - right, np.inf)
    refined = (grid[middle - 1] + grid[middle] + share * (grid[middle + 1] - grid[middle - 1])) / 2
    height = curves[rows, top]
    inside = height - np.maximum(curves[:, 0], curves[:, -1]) > 1e-13 * abs(height)
    return np.where(inside, refined, grid[top]), inside


def _zeros(grid: Array, curves: Array) -> tuple[Array, Array, Array]:
    """Every change of sign: its curve, its place, and whether it is upward."""
    above = curves > 0
    owner, cell = np.nonzero(above[:, 1:] != above[:, :-1])
    before, after = curves[owner, cell], curves[owner, cell + 1]
    return owner, zero_between(grid, cell, before, after), after > 0


def zero_between(grid: Array, cell: Any, before: Any, after: Any) -> Any:
    """Where the line through the values `before` and `after`, at the two ends of a cell of the grid, is zero."""
    return grid[cell] + (grid[cell + 1] - grid[cell]) * before / (before - after + 1e-300)
