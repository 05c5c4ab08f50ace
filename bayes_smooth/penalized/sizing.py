"""The REML fit, on a basis that has been grown until it no longer limits the curve."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.model.frame import Frame
from bayes_smooth.model.layout import Term
from bayes_smooth.model.mixed import MixedModel, build_model
from bayes_smooth.model.sources import Spline, Tensor
from bayes_smooth.penalized.pilot import Pilot


def sized(
    frame: Frame,
    share: float,
    backend: str,
    treat: Callable[[Pilot], Pilot] = lambda pilot: pilot,
    start: Pilot | None = None,
) -> Pilot:
    """`share` and `backend` are as in `build_model`. `treat` fits a model for the noise to each basis that is tried.

    `start` is a treated model to grow from.
    """

    def pilot(sizes: dict[int, int]) -> Pilot:
        return treat(Pilot.of(build_model(frame, sizes, share, backend), backend))

    return grown(pilot, start or pilot({}), _pattern)


def grown(pilot: Callable[[dict[int, int]], Pilot], best: Pilot, pattern: Callable[[Pilot, Term], Any]) -> Pilot:
    """Grow from `best`. `pilot` fits a model with the given sizes, and `pattern` gives a term's `leftover_pattern`."""
    for position in [position for position, size in best.model.sizes.items() if size.myopic]:
        # Ruppert (2002): double the knots until GCV falls by less than 2%, and keep the better of the last two.
        while (size := best.model.sizes[position]).now < size.most:
            larger = pilot(_now(best) | {position: 2 * size.now})
            ratio = larger.score("gcv") / best.score("gcv")
            best = larger if ratio < 1 else best
            if ratio > 0.98:
                break
    # A basis that is far too small can stay useless for several doublings, so the search outlasts a failed one.
    latest = best
    while growing := _limited(latest, pattern):
        latest = pilot(_now(latest) | growing)
        if latest.misfit() < best.misfit() - 2:
            best = latest
    return best


def _now(pilot: Pilot) -> dict[int, int]:
    return {position: size.now for position, size in pilot.model.sizes.items()}


def _pattern(pilot: Pilot, term: Term) -> Any:
    return leftover_pattern(pilot.model.frame, term, pilot.residuals)


def _limited(pilot: Pilot, pattern: Callable[[Pilot, Term], Any]) -> dict[int, int]:
    """A larger size for each smooth that uses most of its basis, or leaves a pattern in the residuals."""
    return {position: size for term, position, size in next_sizes(pilot.model) if is_limited(pilot, term, pattern)}


def next_sizes(model: MixedModel) -> Iterator[tuple[Term, int, int]]:
    """Each term that is free to grow, with its position in the formula and the size to try."""
    for term in model.layout.dense if model.sizes else ():
        position = model.positions.get(term.label, -1)
        size = model.sizes.get(position)
        if size is not None and size.now < size.most and not size.myopic and term.df is None:
            is_tensor = isinstance(term.source, Tensor)
            yield term, position, min(size.most, math.ceil(1.4 * size.now) + 2 if is_tensor else 2 * size.now)


def is_limited(pilot: Pilot, term: Term, pattern: Callable[[Pilot, Term], Any] = _pattern) -> Any:
    crowded = pilot.edf(term) > (0.5 if isinstance(term.source, Spline) else 0.4) * term.penalties.shape[1]
    if not pilot.model.family.shapes and pilot.solution.deviance > 1.5 * (pilot.model.n - pilot.solution.edf):
        # Overdispersed counts fill any basis with their noise, so only a pattern shows that more is needed.
        crowded = False
    return crowded if np.all(crowded) else crowded | (pattern(pilot, term) > 3)


def leftover_pattern(frame: Frame, term: Term, residuals: Array) -> Any:
    """How much alike neighbouring residuals are, as a z-score, at the scale where that is clearest.

    Within cells of x, the sum of r_i r_j over all pairs has mean zero if nothing is left, even with uneven noise.
    Residuals with a row for each of many responses get a score each.
    """
    scaled = residuals / (abs(residuals).max(-1, keepdims=True) + 1e-300)
    return pattern_score(term, frame.n, *pattern_sums(frame, term, frame.n, scaled))


def _depth(term: Term, n: int) -> int:
    """The number of halvings from the coarsest cells to the finest."""
    if not isinstance(term.source, Spline):
        return 8
    return min(8, 2 * math.ceil(math.log2(n / term.source.width + 2) / 2))


def pattern_sums(frame: Frame, term: Term, n: int, residuals: Array, ladders: Any = None) -> tuple[Array, Array, Any]:
    """Σ r and Σ r² in each cell, and Σ r⁴, for some of n rows. `ladders` are as in `_nested_cells`."""
    source, depth = term.source, _depth(term, n)
    residuals = residuals if term.by is None else residuals * np.sign(term.multiplier(frame.columns))
    if isinstance(source, Spline):
        splines = source.basis.splines
        interval, t = splines.locate(source.variables[0].evaluate(frame.columns))
        cell = (interval << depth) + np.minimum((t + 1) * 2 ** (depth - 1), 2**depth - 1).astype(np.intp)
        count = (len(splines.breaks) - 1) << depth
    else:
        cell = _nested_cells([variable.evaluate(frame.columns) for variable in source.variables], ladders)
        count = 1 << 12
    residuals = np.ascontiguousarray(residuals.T)
    squares = residuals * residuals
    return sum_by(cell, residuals, count), sum_by(cell, squares, count), np.einsum("i...,i...", squares, squares)


def pattern_score(term: Term, n: int, residuals: Array, squares: Array, fourth: Any) -> Any:
    sums, total, clearest = [residuals, squares], squares.sum(0), -math.inf
    for level in range(_depth(term, n) // 2):
        sums = [one[::4] + one[1::4] + one[2::4] + one[3::4] for one in sums] if level else sums
        first, second = (np.einsum("i...,i...", one, one) for one in sums)
        clearest = np.maximum(clearest, (first - total) / np.sqrt(2 * np.maximum(second - fourth, 0) + 1e-12))
    return clearest


def _nested_cells(variables: list[Array], ladders: list[Array] | None) -> Array:
    """Twelve halvings of the space, by each variable's distinct values in turn, or by even `ladders` of those."""
    shares = []
    for at, values in enumerate(variables):
        if ladders is None:
            distinct, ranks = np.unique(values, return_inverse=True)
        else:
            distinct, ranks = ladders[at], ladders[at][1:].searchsorted(values, "right")
        shares.append((ranks + 0.5) / len(distinct))
    cell = np.zeros(len(variables[0]), np.intp)
    for halving in range(12):
        turn, which = divmod(halving, len(shares))
        cell = 2 * cell + (shares[which] * 2 ** (turn + 1)).astype(np.intp) % 2
    return cell
