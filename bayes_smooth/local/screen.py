"""A quick look at a local fit's residuals, which says whether its spline twin is worth asking about the noise."""

from collections.abc import Callable

import numpy as np

from bayes_smooth.choose.periodogram import expected_widening, periodogram
from bayes_smooth.choose.steps.autocorrelation import WORTH_WIDENING
from bayes_smooth.choose.steps.overdispersion import Excess
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.cells import Cells, Ordering
from bayes_smooth.data.frame import Frame
from bayes_smooth.local.backfitting import Backfit
from bayes_smooth.local.fit import LocalFit, RowFit
from bayes_smooth.local.sample import SortedRows

# These residuals are not the twin's, so the screen passes on somewhat less than the twin would act on.
_LENIENCY = 0.7


def may_be_too_wide(fit: RowFit) -> bool:
    """Whether counts or proportions seem to vary more than their family allows."""
    return Excess.of(fit.squares, len(fit.sample) - 2 * _rough_edf(fit)).is_worth_a_model


def may_be_correlated(frame: Frame, fit: RowFit) -> bool:
    """Only curves of plain columns and surfaces are judged here. Any other term may bring its own order or groups."""
    formula = frame.schema.formula
    curves = [call for call in formula.smooths if len(call.variables) == 1]
    is_plain = all(call.kind == "lo" and call.variables[0].operation == "column" for call in curves)
    if formula.parametric or formula.random or not is_plain:
        return True
    if not curves:
        return False
    response, weights = fit.working
    residuals = response - fit.eta
    if frame.used.weights is not None or not frame.schema.family.is_least_squares:
        residuals *= np.sqrt(weights)
    unit = float(weights[:: len(weights) // 1000 + 1].mean()) ** 0.5
    if not isinstance(fit, Backfit):
        return _are_alike(fit.sample, residuals, lambda rows: unit * fit.eta[rows], _rough_edf(fit))

    def along(sample: SortedRows, label: str) -> bool:
        term, coefficients = fit.model.layout.term(label), fit.coefficients[fit.model.layout.places[label]]

        def curve(rows: Array) -> Array:
            return unit * term.times({term.names[0]: sample.x[rows]}, len(rows), coefficients)

        return _are_alike(sample, residuals[sample.order], curve, fit.term_edf(label))

    return any(along(term.sample, term.request.label) for term in fit.model.terms if term.sample.x.ndim == 1)


def _are_alike(sample: SortedRows, residuals: Array, curve: Callable[[Array], Array], edf: float) -> bool:
    """`residuals` are those of the sorted rows, and `curve` gives the fit at some of those rows, in the same units."""
    cells = _cells(sample.x)
    if len(counts := cells.counts) - 2 < thresholds.FEWEST_CELLS:
        return False
    means, within = cells.split(cells.sorted_sums(residuals), residuals @ residuals)
    middles = (counts.cumsum() - counts / 2).astype(int)
    gram = periodogram(means, curve(middles) * counts.mean() ** 0.5, edf, cells, 2, within)
    return bool(expected_widening(gram) > _LENIENCY * WORTH_WIDENING)


def _cells(x: Array) -> Cells:
    """As `Cells.along`. Since x is sorted, its bins are found by bisection, with no pass over the rows."""
    if len(x) <= thresholds.ROWS_FOR_BINS:
        return Cells.along(x)
    starts = x.searchsorted(np.linspace(x[0], x[-1], thresholds.BINS, False))
    counts = np.diff(starts, append=len(x))
    return Cells.of(Ordering.in_bins("x", x[[0, -1]]), np.array([counts, counts * x[starts]]))


def _rough_edf(fit: RowFit) -> float:
    """A long fit's leverages cost more than its curve, so its windows are counted instead."""
    if not isinstance(fit, LocalFit) or len(fit.sample) <= thresholds.LONG_LOCAL_FIT:
        return fit.edf
    window, x = fit.polynomial.window, fit.sample.x
    return (window.degree + 1) * (1 / window.size if window.span else (x[-1] - x[0]) / (2 * window.size))
