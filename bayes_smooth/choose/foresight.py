"""What larger bases would gain, foreseen from one pass over the residuals, so that few of them need a fit.

A smooth's partial residuals are averaged in fine cells of its predictors. Fitted alone to those few rows, it can try
any size in next to no time. The other terms are held, which hardly matters for detail this fine.
"""

from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.patterns import (
    NESTED_CELLS,
    PATTERNED,
    ladders_of,
    leftover_pattern,
    nested_cells,
    spline_cells,
)
from bayes_smooth.choose.profiles import may_be_refined, may_be_sharp
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, added, chunks
from bayes_smooth.data.frame import Frame, read_frame
from bayes_smooth.families import Gaussian
from bayes_smooth.formula.calls import Formula, SmoothCall
from bayes_smooth.formula.expression import column, some_rows
from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.building import build_model, model_from
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.nearby import mode_near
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
# With fewer cells that hold rows, a surface's largest basis would leave too little to judge it by.
_FEWEST_SURFACE_CELLS = 2400
_AXES = tuple(map(column, "abcd"))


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
    def of(cls, term: Term, size: Size, cells: Frame, near: Mode | None = None) -> "_Trial":
        if not isinstance(term.source, Spline):
            model = build_model(cells, {0: size.now})
            return cls(term, model.sizes[0], best_mode(model) if near is None else mode_near(near, model))
        breaks = term.basis.splines.breaks
        breaks = np.interp(np.linspace(0, len(breaks) - 1, size.now + 2), np.arange(len(breaks)), breaks)
        alone = Term(term.label, Spline((_AXES[0],), make_basis(breaks, term.basis.style)))
        return cls(term, size, best_mode(model_from(cells, Layout((Term(PARAMETRIC, INTERCEPT), alone)))))

    @property
    def own(self) -> Term:
        return self.mode.model.layout.dense[1]

    def larger(self) -> "_Trial":
        _, most, larger, *_ = self.size
        size = self.size._replace(now=larger, larger=min(2 * larger, most))
        return self.of(self.term, size, self.mode.model.frame, None if self.is_patterned() else self.mode)

    def is_patterned(self) -> bool:
        return bool(leftover_pattern(self.mode.model.frame, self.own, self.mode.residuals) > PATTERNED)

    def is_limited(self) -> bool:
        is_crowded = self.mode.term_edf(self.own) > self.size.crowded * self.own.penalties.shape[1]
        return self.size.now < self.size.most and (is_crowded or self.is_patterned())

    @property
    def is_at_limit(self) -> bool:
        """Whether its cells are too coarse for the next size."""
        return isinstance(self.term.source, Spline) and self.size.larger > _MOST_KNOTS


def foreseen(choice: Choice, growing: dict[int, int]) -> Foreseen:
    """Where the doubling of these smooths would end. They take one doubling if that cannot be foreseen.

    They also take at least one if they leave a pattern, since a narrow feature may show only on a finer basis.
    """
    model, doubled = choice.model, Foreseen(growing, are_last=False)
    terms = model.terms_at(growing)
    if not all(_can_be_foreseen(choice, term) for term in terms):
        return doubled
    positions, rows = [model.positions[term.label] for term in terms], _cells(choice.mode, terms)
    if any(len(cells.columns) > 1 and cells.n < _FEWEST_SURFACE_CELLS for cells in rows):
        return doubled
    each = zip(terms, positions, rows, strict=True)
    trials = {position: _Trial.of(term, model.sizes[position], cells) for term, position, cells in each}
    best, least, is_close = dict[int, int](), sum(one.mode.misfit() for one in trials.values()), False
    while positions and not any(trials[position].is_at_limit for position in positions):
        trials |= {position: trials[position].larger() for position in positions}
        gain = least - sum(one.mode.misfit() for one in trials.values())
        is_close |= gain > WORTH_GROWING - _MARGIN
        if gain > WORTH_GROWING or (gain > -WORTH_GROWING and any(_is_sharp(choice, trials[at]) for at in positions)):
            best, least = {position: one.size.now for position, one in trials.items()}, least - gain
        positions = [position for position in positions if trials[position].is_limited()]
    if not best and (is_close or any(_may_hide_a_feature(choice, term) for term in terms)):
        return doubled
    return Foreseen(best, are_last=not positions)


def _can_be_foreseen(choice: Choice, term: Term) -> bool:
    model, size = choice.model, choice.model.sizes[position := choice.model.positions[term.label]]
    if isinstance(term.source, Spline):
        is_plain = size.larger <= _MOST_KNOTS <= size.most and position not in choice.placements
        enough = thresholds.ROWS_FOR_LONE_FORESIGHT if model.is_diagonal else thresholds.ROWS_FOR_FORESIGHT
    else:
        is_plain = not (getattr(term.source, "without", ()) or model.call_of(term).options or term.is_selected)
        enough = thresholds.ROWS_FOR_SURFACE_FORESIGHT
    return (
        is_plain
        and model.n >= enough
        and term.by is None
        and term.is_free
        and choice.serial is None
        and not model.family.has_heavy_tails
        and (model.is_in_memory or model.family.is_least_squares)
    )


def _may_hide_a_feature(choice: Choice, term: Term) -> bool:
    pattern = choice.patterns[term.label]
    return bool(pattern.may_be_local if isinstance(term.source, Spline) else pattern.score > PATTERNED)


def _is_sharp(choice: Choice, trial: _Trial) -> bool:
    is_beside_others = not choice.rows.schema.formula.is_lone_smooth
    is_open = is_beside_others and may_be_refined(choice.model, trial.term, choice.settings)
    return is_open and may_be_sharp(trial.mode, trial.own)


def _cells(mode: Mode, terms: list[Term]) -> list[Frame]:
    """For each term, a weighted row for each cell: its mean predictors, and the term there plus its mean residual."""
    model, found = mode.model, []
    ladders = [ladders_of(model.rows, term) for term in terms]
    work = partial(_cell_sums, terms, ladders, mode.working_weights if model.is_in_memory else None)
    for term, sums in zip(terms, mode.summed_over_residuals(work), strict=True):
        weight, *totals = sums[:, sums[0] > 1e-12 * sums[0].max()]
        *means, residuals = totals / weight
        axes = _AXES[: len(means)]
        columns = {axis.label: mean for axis, mean in zip(axes, means, strict=True)}
        alone = replace(term, source=replace(term.source, variables=axes))  # type: ignore[type-var]
        curve = alone.times(columns, len(weight), mode.coefficients[model.layout.places[term.label]])
        formula = Formula("y ~ cells", column("y"), (SmoothCall(model.call_of(term).kind, axes, {}),))
        found.append(read_frame(formula, columns | {"y": curve + residuals}, Gaussian(), weight))
    return found


def _cell_sums(
    terms: list[Term], ladders: list[list[Array]], weights: Array | None, frame: Frame, residuals: Array
) -> tuple[Array, ...]:
    """Σ w, then Σ w x for each predictor, then Σ √w r, for Pearson's residuals r."""
    working = frame.weights if weights is None else weights

    def of_rows(rows: slice) -> tuple[Array, ...]:
        (columns, _), w = some_rows(frame.columns, frame.n, rows), working[rows]
        scores, found = np.sqrt(w) * residuals[rows], []
        for term, ladder in zip(terms, ladders, strict=True):
            values = [variable.evaluate(columns) for variable in term.source.variables]
            if not ladder:
                cell, count = spline_cells(term.basis.splines, values[0], _DEPTH), (len(term.basis.knots) + 1) << _DEPTH
            else:
                cell, count = nested_cells(values, ladder), NESTED_CELLS
            found.append(np.array([np.bincount(cell, one, count) for one in (w, *(w * x for x in values), scores)]))
        return tuple(found)

    return reduce(added, map(of_rows, chunks(frame.n)))
