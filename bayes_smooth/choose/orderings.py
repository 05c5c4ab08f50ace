"""The orders in which a fit's errors might be correlated, and the periodogram of its residuals in each."""

from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.choose.periodogram import Periodogram, periodogram
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.cells import Cells, Ordering
from bayes_smooth.data.frame import Frame
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.modes.general import LaplaceMode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.terms.layout import Term
from bayes_smooth.terms.level_curves import LevelCurves
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.spline import Spline

# Series within groups are looked for along this many predictors at most, since each such look needs a sort.
_MOST_GROUPED = 8


def possible_orders(model: Model) -> list[tuple[str, tuple[str, ...]]]:
    """Each column that errors might be correlated along, with the groups that would each have a series.

    It is the time that `ar` names, or else any number that has a curve or a slope of its own.
    """
    schema, layout = model.rows.schema, model.layout
    formula, (*stated,) = schema.formula, schema.serial
    in_surfaces = keys_of(one for call in formula.smooths if len(call.variables) > 1 for one in call.variables)
    numeric = (one for one in formula.fixed_variables() if one.operation != "factor" and len(one.names) == 1)
    keys = stated[:1] or [key for key in keys_of(numeric) if key not in in_surfaces]
    groupings = [tuple(stated[1:])] if stated[1:] else _groupings(formula) if model.is_in_memory else [()]
    # The sums keep their arrowhead shape only if each series lies within one level of the factor that has the blocks.
    blocked = {key for term in layout.grouped[:1] for key in keys_of(term.source.factors)}  # type: ignore[attr-defined]
    orders = [(key, groups) for groups in groupings if blocked <= set(groups) for key in keys]
    return [order for order in orders if not order[1]] + [order for order in orders if order[1]][:_MOST_GROUPED]


def _groupings(formula: Formula) -> list[tuple[str, ...]]:
    """No groups, and every grouping that the formula has. All compete, since cells allow for tied times."""
    fixed = [keys_of([one]) for one in formula.fixed_variables() if one.operation == "factor"]
    return list(dict.fromkeys([(), *formula.groupings(), *fixed]))


def periodograms(mode: Mode, orders: list[tuple[str, tuple[str, ...]]]) -> list[tuple[Cells, Periodogram]]:
    """For each of the orders that has enough cells to be judged, from one pass over the rows."""
    model = mode.model
    if not orders:
        return []
    orderings = [Ordering.of(model.rows, key, groups) for key, groups in orders]
    *each, total = mode.summed_over_residuals(partial(_sums, orderings))
    found = []
    for ordering, sums in zip(orderings, each, strict=True):
        cells = Cells.of(ordering, sums)
        lengths, terms = cells.lengths, _own_curves(model, ordering)
        skipped = 2 if terms or _has_own_slope(model, ordering) else 1
        if np.maximum(lengths - skipped, 0).sum() < thresholds.FEWEST_CELLS:
            continue
        residuals, within = cells.split(sums[2][cells.is_used], total)
        curve = _fitted(mode, cells, terms) if terms else None
        edf = sum(map(mode.term_edf, terms)) / len(lengths)
        found.append((cells, periodogram(residuals, curve, edf, cells, skipped, within)))
    return found


def cell_residuals(mode: Mode, cells: Cells) -> Array:
    """Each cell's sum of Pearson residuals, over the root of its count."""
    sums, total = mode.summed_over_residuals(partial(_sums, [cells.ordering]))
    return cells.split(sums[2, cells.is_used], total)[0]


def is_noise_free(cells: Cells, residuals: Array) -> bool:
    """Whether the `cell_residuals` are a smooth function that the basis has missed, as when the data are exact.

    A cubic through four neighbours then predicts each far better than a line through two. For noise it does worse.
    """
    count, means = len(residuals) - 4, residuals / np.sqrt(cells.counts)
    inner = np.arange(2, count + 2)[:: count // 500 + 1]
    inner = inner[np.isfinite(cells.gaps[inner[:, None] + np.arange(-1, 3)]).all(1)]

    # Two times may differ by less than the rounding of their distance from a third. The median passes over those.
    @np.errstate(divide="ignore", invalid="ignore")
    def typical_error(steps: list[int]) -> float:
        places, own = inner + np.array(steps)[:, None], np.eye(len(steps))[..., None]
        times = cells.times[places] - cells.times[inner]
        lagrange = np.where(own, 1, times / (times - times[:, None] + own)).prod(1)
        return np.sort(abs((lagrange * means[places]).sum(0) - means[inner]))[len(inner) // 2]

    return len(inner) > 10 and bool(typical_error([-2, -1, 1, 2]) < 0.25 * typical_error([-1, 1]))


def are_widespread(cells: Cells, means: Array, mean_square: Any) -> bool:
    """Whether neighbouring `cell_residuals` are alike nearly everywhere, and not only about one unresolved feature.

    `mean_square` is that of the rows' own residuals.
    """
    if cells.has_ties and np.median(means**2) > 0.455 * 1.3 * min(mean_square, np.mean(means**2)):
        return True
    # Signs are not swayed by the few large residuals of a spike or a step. Skewed noise has more of one sign.
    signs = np.sign(means)
    return bool(sum(part.mean() > signs.mean() ** 2 for part in np.array_split(signs[1:] * signs[:-1], 8)) >= 7)


def _sums(orderings: list[Ordering], frame: Frame, residuals: Array) -> tuple[Any, ...]:
    return *(ordering.sums(frame, residuals) for ordering in orderings), residuals @ residuals


def _own_curves(model: Model, ordering: Ordering) -> list[Term]:
    """The curves along the ordering's column that one series has to itself."""
    along = [term for term in model.layout.dense if isinstance(term.source, Spline) and term.names == (ordering.key,)]
    own = [term for term in along if keys_of([term.by] if term.by else []) == ordering.groups]
    return own + [
        term
        for term in model.layout.terms
        if isinstance(term.source, LevelCurves)
        and term.source.curve
        and keys_of(term.source.factors) == ordering.groups
        if keys_of(term.source.curve.variables) == (ordering.key,)
    ]


def _has_own_slope(model: Model, ordering: Ordering) -> bool:
    slopes = [term.source for term in model.layout.terms if isinstance(term.source, Levels) and term.source.within]
    return not ordering.groups or any(keys_of(source.factors) == ordering.groups for source in slopes)


def _fitted(mode: Mode, cells: Cells, terms: list[Term]) -> Array:
    """These terms at each cell, in the units of its residual."""
    model, columns = mode.model, {cells.ordering.key: cells.times}
    others = keys_of(variable for term in terms for variable in term.source.variables)
    for group in {*cells.ordering.groups, *others} - {cells.ordering.key}:
        columns[group] = np.zeros(len(cells.times))
        columns[group][cells.of_rows(model.frame)] = model.frame.columns[group]
    curve = sum(
        term.times(columns, len(cells.times), mode.coefficients[model.layout.places[term.label]]) for term in terms
    )
    if not isinstance(mode, LaplaceMode):
        return curve * np.sqrt(cells.counts.mean() * np.mean(mode.working_weights))
    # A unit of η is worth less where the mean is near the edge of its range, so the curve's variance is stabilised.
    heights = np.linspace(np.min(curve), np.max(curve) + 1e-9, 64)
    with np.errstate(all="ignore"):
        eta = heights + (mode.eta.mean() - np.mean(curve))
        weights = np.full(64, np.mean(model.sample.weights))
        roots = np.nan_to_num(np.sqrt(model.family.working_weights(eta, weights, mode.shape)), posinf=0)
    stabilised = np.interp(curve, heights, np.append(0, (roots[1:] + roots[:-1]).cumsum() * np.ptp(heights) / 126))
    return stabilised * np.sqrt(cells.counts.mean())
