"""Patterns that a smooth has left in the residuals."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, sum_by
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows
from bayes_smooth.modes.mode import Mode
from bayes_smooth.splines.bspline import BSplines
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.spline import Spline

# A pattern in the residuals with this z-score shows that a basis limits its curve.
PATTERNED = 3.0


class Pattern(NamedTuple):
    """`score` is the z-score of `leftover_pattern`. `may_be_local` says that a search for features is worth a pass."""

    score: Any
    may_be_local: Any

    @classmethod
    def of(cls, residuals: Array, squares: Array, fourth: Any, n: Any) -> "Pattern":
        """From the `pattern_sums` of n rows. Further axes, after those of the cells, are curves.

        One narrow feature hardly moves a score over all the cells. So (Σ r)² / Σ r², which is at most χ², is also taken
        in overlapping windows of half an interval between knots, and of an eighth. It cannot exceed a window's rows.
        """
        score, (intervals, cells), limit = pattern_score(residuals, squares, fourth), squares.shape[:2], _limit(n)
        found = score > PATTERNED
        for parts in (4, 16):
            if parts <= cells and np.any(is_telling := 2 * n > limit * parts * intervals):
                first, second = (
                    one.reshape(parts * intervals, -1, *one.shape[2:]).sum(1) for one in (residuals, squares)
                )
                is_large = (first[1:] + first[:-1]) ** 2 > limit * (second[1:] + second[:-1])
                found = found | (is_large.any(0) & is_telling)
        return cls(score, found)


def _limit(n: Any) -> Any:
    return 2 * np.log(np.minimum(n, 10_000)) - 1


def leftover_pattern(frame: Frame, term: Term, residuals: Array) -> Any:
    """How much alike neighbouring residuals are, as a z-score, at the scale where that is clearest.

    Within cells of x, the sum of r_i r_j over all pairs has mean zero if nothing is left, even with uneven noise.
    """
    scaled = residuals / (abs(residuals).max() + 1e-300)
    return pattern_score(*pattern_sums(frame, term, frame.n, scaled))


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

    return [Pattern.of(first, second, fourth, n) for first, second, fourth in mode.summed_over_residuals(sums)]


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
    residuals = residuals if term.by is None else residuals * np.sign(term.multiplier(frame.columns))
    if isinstance(term.source, Spline):
        splines, depth = term.source.basis.splines, cell_depth(n, term.source.width)
        cell, shape = (
            spline_cells(splines, term.source.axis(frame.columns), depth),
            (len(splines.breaks) - 1, 1 << depth),
        )
    else:
        values = [variable.evaluate(frame.columns) for variable in term.source.variables]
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
