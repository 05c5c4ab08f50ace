"""Patterns that a smooth has left in the residuals."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, added, chunks
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows
from bayes_smooth.modes.mode import Mode
from bayes_smooth.splines.bspline import BSplines
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.spline import Spline

# A pattern in the residuals with this z-score shows that a basis limits its curve.
PATTERNED = 3.0
_FOUR = np.ones(4)


class Pattern(NamedTuple):
    """`score` is the z-score of `leftover_pattern`. `may_be_local` says that a search for features is worth a pass."""

    score: Any
    may_be_local: Any

    @classmethod
    def of(cls, sums: Array, fourth: Any, n: Any) -> "Pattern":
        """From the `pattern_sums` of n rows. Axes before those of the cells, after the first, are curves.

        One narrow feature hardly moves a score over all the cells. So (Σ r)² / Σ r², which is at most χ², is also taken
        in overlapping windows of half an interval between knots, and of an eighth. It cannot exceed a window's rows.
        """
        *leading, intervals, parts = sums.shape
        sums, limit = sums.reshape(*leading, -1), 2 * np.log(np.minimum(n, 10_000)) - 1
        total, squares, found = sums[1].sum(-1), [], np.False_
        while parts > 1:
            squares.append(np.vecdot(sums, sums))
            if parts <= 16 and (is_telling := 2 * n > limit * parts * intervals).any():
                first, second = sums[..., 1:] + sums[..., :-1]
                found = found | ((first * first > limit[..., None] * second).any(-1) & is_telling)
            sums, parts = (sums.reshape(-1, 4) @ _FOUR).reshape(*leading, -1), parts // 4
        first, second = np.array(squares).swapaxes(0, 1)
        score = ((first - total) / np.sqrt(2 * np.maximum(second - fourth, 0) + 1e-12)).max(0)
        return cls(score, found | (score > PATTERNED))


def leftover_pattern(frame: Frame, term: Term, residuals: Array) -> Any:
    """How much alike neighbouring residuals are, as a z-score, at the scale where that is clearest.

    Within cells of x, the sum of r_i r_j over all pairs has mean zero if nothing is left, even with uneven noise.
    """
    scaled = residuals / (abs(residuals).max() + 1e-300)
    return Pattern.of(*pattern_sums(frame, term, frame.n, scaled), frame.n).score


def leftover_patterns(mode: Mode, terms: list[Term]) -> list[Pattern]:
    """What each term has left in the residuals of all the rows, in one pass."""
    if not terms:
        return []
    if mode.model.has_correlated_residuals:
        return [Pattern(score=0.0, may_be_local=False)] * len(terms)
    model, unit = mode.model, abs(mode.residuals).max() + 1e-300
    n, ladders = model.n, [None if model.is_in_memory else _ladders(model.rows, term) for term in terms]

    def sums(frame: Frame, residuals: Array) -> tuple[Any, ...]:
        scaled = residuals / unit
        return tuple(pattern_sums(frame, term, n, scaled, own) for term, own in zip(terms, ladders, strict=True))

    return [Pattern.of(cells, fourth, n) for cells, fourth in mode.summed_over_residuals(sums)]


def _ladders(rows: Rows, term: Term) -> list[Array]:
    """Up to 4,096 of each variable's distinct values, at which rows in partitions are cut into cells."""
    return [values[:: len(values) // 4096 + 1].copy() for values in map(rows.values, term.source.variables)]


def cell_depth(n: int, width: int) -> int:
    """The number of halvings from the intervals of a spline with `width` columns to the finest cells."""
    return min(8, 2 * math.ceil(math.log2(n / width + 2) / 2))


def spline_cells(splines: BSplines, x: Array, depth: int) -> Array:
    interval, t = splines.locate(x)
    return (interval << depth) + np.minimum((t + 1) * 2 ** (depth - 1), 2**depth - 1).astype(np.intp)


def pattern_sums(frame: Frame, term: Term, n: int, residuals: Array, ladders: Any = None) -> tuple[Array, Any]:
    """Σ r and Σ r² in each cell, and Σ r⁴, for some of n rows. `ladders` are as in `_nested_cells`.

    The cells of one coarsest cell make a row.
    """
    residuals = residuals if term.by is None else residuals * np.sign(term.multiplier(frame.columns))
    if not isinstance(term.source, Spline):
        values = [variable.evaluate(frame.columns) for variable in term.source.variables]
        return sums_in_cells(_nested_cells(values, ladders), residuals, (16, 256))
    splines, depth, x = term.source.basis.splines, cell_depth(n, term.source.width), term.source.axis(frame.columns)
    shape = len(splines.breaks) - 1, 1 << depth
    each = (sums_in_cells(spline_cells(splines, x[rows], depth), residuals[rows], shape) for rows in chunks(frame.n))
    return reduce(added, each)


def sums_in_cells(cell: Array, residuals: Array, shape: tuple[int, ...]) -> tuple[Array, Any]:
    """The `pattern_sums` of rows in these cells, which are numbered through an array of this `shape`."""
    squares = residuals * residuals
    sums = np.array([np.bincount(cell.ravel(), one.ravel(), math.prod(shape)) for one in (residuals, squares)])
    return sums.reshape(2, *shape), np.vecdot(squares, squares)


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
