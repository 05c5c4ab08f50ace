"""Patterns that a smooth has left in the residuals."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, added, chunks
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows
from bayes_smooth.modes.mode import Mode
from bayes_smooth.splines.bspline import BSplines, intervals_of
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.spline import Spline

# A pattern in the residuals with this z-score shows that a basis limits its curve.
PATTERNED = 3.0
# However few the rows, no search would accept a wide peak or a jump whose χ² here is less.
_LEAST_PEAK, _LEAST_JUMP = 10.5, 13.0
_FOUR = np.ones(4)
_HALVINGS = 12
NESTED_CELLS = 1 << _HALVINGS


class Pattern(NamedTuple):
    """`score` is the z-score of `leftover_pattern`. `may_be_local` says that a search for features is worth a pass."""

    score: Any
    may_be_local: Any

    @classmethod
    def of(cls, sums: Array, fourth: Any, n: Any, edf: Any = 1.0) -> "Pattern":
        """From the `pattern_sums` of n rows, beside a curve with this `edf`. Axes after the first may be curves.

        One narrow feature hardly moves a score over all the cells. So (Σ r)² / Σ r², which is at most χ², is also taken
        in overlapping windows of half an interval between knots, and of an eighth. It cannot exceed a window's rows.
        Windows of two intervals are judged against the mean Σ r². A jump leaves both signs, and has a χ² of its own.
        """
        *leading, intervals, parts = sums.shape
        sums, limit = sums.reshape(*leading, -1), 2 * np.log(np.minimum(n, 10_000)) - 1
        total, squares, found = sums[1].sum(-1), [], np.False_
        while parts > 1:
            squares.append(np.vecdot(sums, sums))
            if parts <= 16 and (is_telling := 2 * n > limit * parts * intervals).any():
                first, second = sums[..., 1:] + sums[..., :-1]
                found = found | ((first * first > limit[..., None] * second).any(-1) & is_telling)
            if parts == 4:
                found = found | (jump_squares(sums[0], edf).max(-1) > np.maximum(limit, _LEAST_JUMP) * total)
            sums, parts = (sums.reshape(-1, 4) @ _FOUR).reshape(*leading, -1), parts // 4
        widest = np.square(sums[0, ..., 1:] + sums[0, ..., :-1]).max(-1, initial=0) * intervals / 2
        found = found | (widest > np.maximum(limit, _LEAST_PEAK) * share_left(2 * edf / intervals) * total)
        first, second = np.array(squares).swapaxes(0, 1)
        score = ((first - total) / np.sqrt(2 * np.maximum(second - fourth, 0) + 1e-12)).max(0)
        return cls(score, found | (score > PATTERNED))


def share_left(edf: Any) -> Any:
    """The share of a window's χ² that a spline leaves, if it has this `edf` within the window."""
    edf = np.minimum(edf, 1)
    return 1 / (1 + edf + 2 * edf**2)


def jump_squares(totals: Array, edf: Any) -> Array:
    """From cells' Σ r, the χ² of a jump after each cell, times the Σ r² of all. Leading axes are curves.

    A spline on n rows leaves a unit step with a sum of squares of about n / (8 edf).
    """
    return totals.cumsum(-1) ** 2 * (8 * np.asarray(edf)[..., None])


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
    n, ladders = model.n, [ladders_of(model.rows, term) for term in terms]

    def sums(frame: Frame, residuals: Array) -> tuple[Any, ...]:
        scaled = residuals / unit
        return tuple(pattern_sums(frame, term, n, scaled, own) for term, own in zip(terms, ladders, strict=True))

    each = zip(terms, mode.summed_over_residuals(sums), strict=True)
    return [Pattern.of(cells, fourth, n, mode.term_edf(term) + 1) for term, (cells, fourth) in each]


def ladders_of(rows: Rows, term: Term) -> list[Array]:
    """For each of a term's variables, the edges of its `nested_cells`, at even ranks of its distinct values.

    A spline has none, since its knots make its cells.
    """
    variables, ladders = () if isinstance(term.source, Spline) else term.source.variables, []
    for at, variable in enumerate(variables):
        distinct, count = np.unique(rows.values(variable)), 2 ** len(range(at, _HALVINGS, len(variables)))
        ranks = np.ceil(np.arange(count + 1) * len(distinct) / count - 0.5).astype(np.intp)
        ladders.append(distinct.take(ranks, mode="clip"))
    return ladders


def cell_depth(n: int, width: int) -> int:
    """The number of halvings from the intervals of a spline with `width` columns to the finest cells."""
    return min(8, 2 * math.ceil(math.log2(n / width + 2) / 2))


def spline_cells(splines: BSplines, x: Array, depth: int) -> Array:
    interval, t = splines.locate(x)
    return (interval << depth) + np.minimum((t + 1) * 2 ** (depth - 1), 2**depth - 1).astype(np.intp)


def pattern_sums(frame: Frame, term: Term, n: int, residuals: Array, ladders: Any = None) -> tuple[Array, Any]:
    """Σ r and Σ r² in each cell, and Σ r⁴, for some of n rows. `ladders` are those of all the rows.

    The cells of one coarsest cell make a row.
    """
    residuals = residuals if term.by is None else residuals * np.sign(term.multiplier(frame.columns))
    if not isinstance(term.source, Spline):
        values = [variable.evaluate(frame.columns) for variable in term.source.variables]
        return sums_in_cells(nested_cells(values, ladders or ladders_of(frame, term)), residuals, (16, 256))
    splines, depth, x = term.source.basis.splines, cell_depth(n, term.source.width), term.source.axis(frame.columns)
    shape = len(splines.breaks) - 1, 1 << depth
    each = (sums_in_cells(spline_cells(splines, x[rows], depth), residuals[rows], shape) for rows in chunks(frame.n))
    return reduce(added, each)


def sums_in_cells(cell: Array, residuals: Array, shape: tuple[int, ...]) -> tuple[Array, Any]:
    """The `pattern_sums` of rows in these cells, which are numbered through an array of this `shape`."""
    squares = residuals * residuals
    sums = np.array([np.bincount(cell.ravel(), one.ravel(), math.prod(shape)) for one in (residuals, squares)])
    return sums.reshape(2, *shape), np.vecdot(squares, squares)


def nested_cells(variables: list[Array], ladders: list[Array]) -> Array:
    """Each row's cell, when the space is halved along each variable in turn."""
    cell = np.zeros(len(variables[0]), np.intp)
    for at, (values, ladder) in enumerate(zip(variables, ladders, strict=True)):
        # The bits of a step of the ladder are dealt out to this variable's halvings.
        places = _HALVINGS - 1 - np.arange(at, _HALVINGS, len(ladders))[::-1]
        dealt = (np.arange(len(ladder) - 1)[:, None] >> np.arange(len(places)) & 1) @ (1 << places)
        cell += dealt.take(intervals_of(ladder, values))
    return cell
