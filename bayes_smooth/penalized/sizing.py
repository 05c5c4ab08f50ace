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

    best = start or pilot({})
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
    while growing := _limited(latest):
        latest = pilot(_now(latest) | growing)
        if latest.misfit() < best.misfit() - 2:
            best = latest
    return best


def _now(pilot: Pilot) -> dict[int, int]:
    return {position: size.now for position, size in pilot.model.sizes.items()}


def _limited(pilot: Pilot) -> dict[int, int]:
    """A larger size for each smooth that uses most of its basis, or leaves a pattern in the residuals."""
    return {position: size for term, position, size in next_sizes(pilot.model) if is_limited(pilot, term)}


def next_sizes(model: MixedModel) -> Iterator[tuple[Term, int, int]]:
    """Each term that is free to grow, with its position in the formula and the size to try."""
    for term in model.layout.dense if model.sizes else ():
        position = model.positions.get(term.label, -1)
        size = model.sizes.get(position)
        if size is not None and size.now < size.most and not size.myopic and term.df is None:
            is_tensor = isinstance(term.source, Tensor)
            yield term, position, min(size.most, math.ceil(1.4 * size.now) + 2 if is_tensor else 2 * size.now)


def is_limited(pilot: Pilot, term: Term) -> Any:
    crowded = pilot.edf(term) > (0.5 if isinstance(term.source, Spline) else 0.4) * term.penalties.shape[1]
    return crowded if np.all(crowded) else crowded | (leftover_pattern(pilot.model.frame, term, pilot.residuals) > 3)


def leftover_pattern(frame: Frame, term: Term, residuals: Array) -> Any:
    """How much alike neighbouring residuals are, as a z-score, at the scale where that is clearest.

    Within cells of x, the sum of r_i r_j over all pairs has mean zero if nothing is left, even with uneven noise.
    Residuals with a row for each of many responses get a score each.
    """
    source = term.source
    residuals = residuals if term.by is None else residuals * np.sign(term.multiplier(frame.columns))
    if isinstance(source, Spline):
        splines = source.basis.splines
        depth = min(8, 2 * math.ceil(math.log2(frame.n / splines.size + 2) / 2))
        interval, t = splines.locate(source.variables[0].evaluate(frame.columns))
        cell = (interval << depth) + np.minimum((t + 1) * 2 ** (depth - 1), 2**depth - 1).astype(np.intp)
        count = (len(splines.breaks) - 1) << depth
    else:
        cell, depth = _nested_cells([variable.evaluate(frame.columns) for variable in source.variables]), 8
        count = 1 << 12
    residuals = np.ascontiguousarray(residuals.T)
    residuals = residuals / (abs(residuals).max(0) + 1e-300)
    squares = residuals * residuals
    total, fourth, clearest = squares.sum(0), np.einsum("i...,i...", squares, squares), -math.inf
    sums = [sum_by(cell, values, count) for values in (residuals, squares)]
    for level in range(depth // 2):
        sums = [one[::4] + one[1::4] + one[2::4] + one[3::4] for one in sums] if level else sums
        first, second = (np.einsum("i...,i...", one, one) for one in sums)
        clearest = np.maximum(clearest, (first - total) / np.sqrt(2 * np.maximum(second - fourth, 0) + 1e-12))
    return clearest


def _nested_cells(variables: list[Array]) -> Array:
    """Twelve halvings of the space, by each variable's distinct values in turn."""
    shares = []
    for values in variables:
        distinct, ranks = np.unique(values, return_inverse=True)
        shares.append((ranks + 0.5) / len(distinct))
    cell = np.zeros(len(variables[0]), np.intp)
    for halving in range(12):
        turn, which = divmod(halving, len(shares))
        cell = 2 * cell + (shares[which] * 2 ** (turn + 1)).astype(np.intp) % 2
    return cell
