"""What larger bases would gain, foreseen from one pass over the residuals, so that few of them need a fit.

A spline's partial residuals are averaged in fine cells of its axis. Fitted alone to those few rows, it can try any
number of knots in next to no time. The other terms are held, which hardly matters for detail this fine.
"""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.patterns import PATTERNED, leftover_pattern, spline_cells
from bayes_smooth.choose.profiles import may_be_refined, may_be_sharp
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, added, chunks
from bayes_smooth.data.frame import Frame, read_frame
from bayes_smooth.families import Gaussian
from bayes_smooth.formula.calls import Formula, SmoothCall
from bayes_smooth.formula.expression import column
from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.building import model_from
from bayes_smooth.modes.mode import Mode
from bayes_smooth.splines.basis import make_basis
from bayes_smooth.terms.layout import PARAMETRIC, Layout, Term
from bayes_smooth.terms.parametric import INTERCEPT
from bayes_smooth.terms.source import Size
from bayes_smooth.terms.spline import Spline

# A larger basis must lower −2 log-likelihood by this much; or, if it shows a sharp feature, raise it by less.
WORTH_GROWING = 2.0
# A basis that falls short of that by less than this is still worth a fit.
_MARGIN = 1.0
# The halvings from an interval between knots to a cell, and the most knots to try on cells that fine.
_DEPTH, _MOST_KNOTS = 6, 160
_X = column("x")
_ALONE = Formula("y ~ s(x)", column("y"), (SmoothCall("s", (_X,), {}),))


class Foreseen(NamedTuple):
    """The `sizes` to fit next, by position in the formula. If they `are_last`, larger ones have been seen to fail."""

    sizes: dict[int, int]
    are_last: bool


class _Trial(NamedTuple):
    """One `term`, fitted alone to its cells on a basis of this `size`."""

    term: Term
    size: Size
    mode: Mode

    @classmethod
    def of(cls, term: Term, size: Size, cells: Frame) -> "_Trial":
        breaks = term.basis.splines.breaks
        breaks = np.interp(np.linspace(0, len(breaks) - 1, size.now + 2), np.arange(len(breaks)), breaks)
        alone = Term(term.label, Spline((_X,), make_basis(breaks, term.basis.style)))
        return cls(term, size, best_mode(model_from(cells, Layout((Term(PARAMETRIC, INTERCEPT), alone)))))

    @property
    def own(self) -> Term:
        return self.mode.model.layout.dense[1]

    def larger(self) -> "_Trial":
        _, most, larger, *_ = self.size
        return self.of(self.term, self.size._replace(now=larger, larger=min(2 * larger, most)), self.mode.model.frame)

    def is_limited(self) -> bool:
        mode, own = self.mode, self.own
        return self.size.now < self.size.most and (
            mode.term_edf(own) > self.size.crowded * own.penalties.shape[1]
            or leftover_pattern(mode.model.frame, own, mode.residuals) > PATTERNED
        )


def foreseen(choice: Choice, growing: dict[int, int]) -> Foreseen:
    """Where the doubling of these smooths would end. They take one doubling if that cannot be foreseen.

    They also take at least one if they leave a pattern, since a narrow feature may show only on a finer basis.
    """
    model, doubled = choice.model, Foreseen(growing, are_last=False)
    terms = [model.layout.term(label) for label, position in model.positions.items() if position in growing]
    if not _can_be_foreseen(choice, terms) or max(growing.values()) > _MOST_KNOTS:
        return doubled
    positions = [model.positions[term.label] for term in terms]
    each = zip(terms, positions, _cells(choice.mode, terms), strict=True)
    trials = {position: _Trial.of(term, model.sizes[position], cells) for term, position, cells in each}
    best, least, is_close = dict[int, int](), sum(one.mode.misfit() for one in trials.values()), False
    while positions and max(trials[position].size.larger for position in positions) <= _MOST_KNOTS:
        trials |= {position: trials[position].larger() for position in positions}
        gain = least - sum(one.mode.misfit() for one in trials.values())
        is_close |= gain > WORTH_GROWING - _MARGIN
        if gain > WORTH_GROWING or (gain > -WORTH_GROWING and any(_is_sharp(choice, trials[at]) for at in positions)):
            best, least = {position: one.size.now for position, one in trials.items()}, least - gain
        positions = [position for position in positions if trials[position].is_limited()]
    if not best and (is_close or any(choice.patterns[term.label].may_be_local for term in terms)):
        return doubled
    return Foreseen(best, are_last=not positions)


def _can_be_foreseen(choice: Choice, terms: list[Term]) -> bool:
    model = choice.model
    return (
        model.n >= (thresholds.ROWS_FOR_LONE_FORESIGHT if model.is_diagonal else thresholds.ROWS_FOR_FORESIGHT)
        and choice.serial is None
        and not model.family.has_heavy_tails
        and (model.is_in_memory or model.family.is_least_squares)
        and all(isinstance(term.source, Spline) and term.by is None and term.is_free for term in terms)
        and not any(model.positions[term.label] in choice.placements for term in terms)
        and all(model.sizes[model.positions[term.label]].most >= _MOST_KNOTS for term in terms)
    )


def _is_sharp(choice: Choice, trial: _Trial) -> bool:
    is_beside_others = not choice.rows.schema.formula.is_lone_smooth
    is_open = is_beside_others and may_be_refined(choice.model, trial.term, choice.settings)
    return is_open and may_be_sharp(trial.mode, trial.own)


def _cells(mode: Mode, terms: list[Term]) -> list[Frame]:
    """For each term, a row for each cell: its mean x, the term there plus its mean residual, and its weight."""
    weights = mode.working_weights if mode.model.is_in_memory else None
    found = []
    for term, sums in zip(terms, mode.summed_over_residuals(partial(_cell_sums, terms, weights)), strict=True):
        weight, *totals = sums[:, sums[0] > 1e-12 * sums[0].max()]
        x, residuals = totals / weight
        curve = term.basis.splines.combine(x, term.transform @ mode.coefficients[mode.model.layout.places[term.label]])
        found.append(read_frame(_ALONE, {"x": x, "y": curve + residuals}, Gaussian(), weight))
    return found


def _cell_sums(terms: list[Term], weights: Array | None, frame: Frame, residuals: Array) -> tuple[Array, ...]:
    """Σ w, Σ w x and Σ √w r, for Pearson's residuals r."""
    working, axes = frame.weights if weights is None else weights, [term.spline.axis(frame.columns) for term in terms]

    def of_rows(rows: slice) -> tuple[Array, ...]:
        w, scores, found = working[rows], np.sqrt(working[rows]) * residuals[rows], []
        for term, x in zip(terms, axes, strict=True):
            cell, count = spline_cells(term.basis.splines, x[rows], _DEPTH), (len(term.basis.knots) + 1) << _DEPTH
            found.append(np.array([np.bincount(cell, one, count) for one in (w, w * x[rows], scores)]))
        return tuple(found)

    return reduce(added, map(of_rows, chunks(frame.n)))
