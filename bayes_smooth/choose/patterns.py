"""Patterns that a smooth has left in the residuals."""

import math
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows
from bayes_smooth.modes.mode import Mode
from bayes_smooth.splines.bspline import BSplines
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.spline import Spline


def leftover_pattern(frame: Frame, term: Term, residuals: Array) -> Any:
    """How much alike neighbouring residuals are, as a z-score, at the scale where that is clearest.

    Within cells of x, the sum of r_i r_j over all pairs has mean zero if nothing is left, even with uneven noise.
    """
    scaled = residuals / (abs(residuals).max() + 1e-300)
    return pattern_score(*pattern_sums(frame, term, frame.n, scaled))


def leftover_patterns(mode: Mode, terms: list[Term]) -> list[Any]:
    """Each term's `leftover_pattern` over all the rows, in one pass."""
    if not terms:
        return []
    if mode.model.has_correlated_residuals:
        return [0.0] * len(terms)
    model, unit = mode.model, abs(mode.residuals).max() + 1e-300
    n, ladders = model.n, [None if model.is_in_memory else _ladders(model.rows, term) for term in terms]

    def sums(frame: Frame, residuals: Array) -> tuple[Any, ...]:
        scaled = residuals / unit
        return tuple(pattern_sums(frame, term, n, scaled, own) for term, own in zip(terms, ladders, strict=True))

    return [pattern_score(*own) for own in mode.summed_over_residuals(sums)]


def _ladders(rows: Rows, term: Term) -> list[Array]:
    """Up to 4,096 of each variable's distinct values, at which rows in partitions are cut into cells."""
    return [values[:: len(values) // 4096 + 1].copy() for values in map(rows.values, term.source.variables)]


def cell_depth(n: int, width: int) -> int:
    """The number of halvings from the intervals of a spline with `width` columns to the finest cells."""
    return min(8, 2 * math.ceil(math.log2(n / width + 2) / 2))


def spline_cells(splines: BSplines, x: Array, depth: int) -> Array:
    interval, t = splines.locate(x)
    return (interval << depth) + np.minimum((t + 1) * 2 ** (depth - 1), 2**depth - 1).astype(np.intp)


def pattern_sums(frame: Frame, term: Term, n: int, residuals: Array, ladders: Any = None) -> tuple[Array, Array, Any]:
    """Σ r and Σ r² in each cell, and Σ r⁴, for some of n rows. `ladders` are as in `_nested_cells`.

    The cells of one coarsest cell make a row.
    """
    values = [variable.evaluate(frame.columns) for variable in term.source.variables]
    residuals = residuals if term.by is None else residuals * np.sign(term.multiplier(frame.columns))
    if isinstance(term.source, Spline):
        splines, depth = term.source.basis.splines, cell_depth(n, term.source.width)
        cell, shape = spline_cells(splines, values[0], depth), (len(splines.breaks) - 1, 1 << depth)
    else:
        cell, shape = _nested_cells(values, ladders), (16, 256)
    squares = residuals * residuals
    first, second = (sum_by(cell, one, math.prod(shape)).reshape(shape) for one in (residuals, squares))
    return first, second, squares @ squares


def pattern_score(residuals: Array, squares: Array, fourth: Any) -> Any:
    """From `pattern_sums`. Further axes, after those of the cells, are curves."""
    sums, total, clearest = [residuals, squares], squares.sum((0, 1)), -math.inf
    for level in range(residuals.shape[1].bit_length() // 2):
        sums = [one[:, ::4] + one[:, 1::4] + one[:, 2::4] + one[:, 3::4] for one in sums] if level else sums
        first, second = (np.einsum("ij...,ij...", one, one) for one in sums)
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
