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
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Model
from bayes_smooth.terms.layout import Term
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
    random = [keys_of(effect.factors) for effect in formula.random]
    fixed = [(str(one.key),) for one in formula.fixed_variables() if one.operation == "factor"]
    return list(dict.fromkeys([(), *random, *fixed]))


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
        residuals = sums[2, cells.is_used] / np.sqrt(cells.counts)
        within = max(total - residuals @ residuals, 0) if cells.has_ties else 0.0
        curve = _fitted(mode, cells, terms) if terms else None
        edf = sum(map(mode.term_edf, terms)) / len(lengths)
        found.append((cells, periodogram(residuals, curve, edf, cells, skipped, within)))
    return found


def is_widespread(mode: Mode, cells: Cells) -> bool:
    """Whether neighbouring residuals are alike nearly everywhere. Those about an unresolved feature are alike there."""
    sums, _ = mode.summed_over_residuals(partial(_sums, [cells.ordering]))
    return are_widespread(cells, sums[2, cells.is_used] / np.sqrt(cells.counts), np.mean(mode.residuals**2))


def are_widespread(cells: Cells, means: Array, mean_square: Any) -> bool:
    """`is_widespread`, from each cell's sum of residuals over its root count, and the rows' mean squared residual."""
    if cells.has_ties and np.median(means**2) > 0.455 * 1.3 * min(mean_square, np.mean(means**2)):
        return True
    # Signs are not swayed by the few large residuals of a spike or a step.
    same = np.sign(means[1:]) * np.sign(means[:-1])
    return bool(sum(part.sum() > 0 for part in np.array_split(same, 8)) >= 7)


def _sums(orderings: list[Ordering], frame: Frame, residuals: Array) -> tuple[Any, ...]:
    return *(ordering.sums(frame, residuals) for ordering in orderings), residuals @ residuals


def _own_curves(model: Model, ordering: Ordering) -> list[Term]:
    """The curves along the ordering's column that one series has to itself."""
    along = [term for term in model.layout.dense if isinstance(term.source, Spline) and term.names == (ordering.key,)]
    return [term for term in along if keys_of([term.by] if term.by else []) == ordering.groups]


def _has_own_slope(model: Model, ordering: Ordering) -> bool:
    slopes = [term.source for term in model.layout.terms if isinstance(term.source, Levels) and term.source.slope]
    return not ordering.groups or any(keys_of(source.factors) == ordering.groups for source in slopes)


def _fitted(mode: Mode, cells: Cells, terms: list[Term]) -> Array:
    """These terms at each cell, in the units of its residual."""
    model, columns = mode.model, {cells.ordering.key: cells.times}
    for group in cells.ordering.groups:
        columns[group] = np.zeros(len(cells.times))
        columns[group][cells.of_rows(model.frame)] = model.frame.columns[group]
    curve = sum(
        term.times(columns, len(cells.times), mode.coefficients[model.layout.places[term.label]]) for term in terms
    )
    return curve * np.sqrt(cells.counts.mean() * np.mean(mode.working_weights))
