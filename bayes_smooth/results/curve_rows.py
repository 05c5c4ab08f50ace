"""The rows that turn coefficients into one curve or its derivatives, and the grid that resolves it."""

from collections.abc import Callable

import numpy as np

from bayes_smooth.core.arrays import Array, subdivided
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.expression import Columns
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.stencils import central_difference, relative_step
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.parametric import Parametric
from bayes_smooth.terms.spline import Spline


def curve_columns(layout: Layout) -> dict[str, tuple[str, ...]]:
    return {term.label: term.names for term in layout.dense[1:] if not isinstance(term.source, Levels | Parametric)}


def curve_rows(schema: Schema, layout: Layout, quantity: Quantity, columns: Columns, n: int) -> Array:
    """The matrix that takes the dense coefficients to a curve that is not a contrast."""
    terms = (term for term in _terms(layout, quantity) if quantity.term or term.predictor == quantity.predictor)
    return sum(term_rows(schema, layout, term, quantity, columns, n) for term in terms)  # type: ignore[return-value]


def grid_for(schema: Schema, layout: Layout, quantity: Quantity) -> Array:
    """At least 200 steps across the range, with three or more in each interval between knots."""
    predictor = schema.predictors[quantity.columns[0]]
    splines = [term.spline for term in _terms(layout, quantity) if _is_exact(term, quantity)]
    breaks = max((one.breaks for one in splines), key=len, default=np.array([predictor.low, predictor.high]))
    if any(one.warp for one in splines):
        # Undoing a warp leaves rounding error in the ends.
        breaks = np.concatenate([[predictor.low], breaks[1:-1], [predictor.high]])
    if not splines and any(isinstance(term.source, Spline) for term in _terms(layout, quantity)):
        values = np.geomspace(predictor.low, predictor.high, 100) if predictor.low > 0 else breaks
        breaks = np.unique(np.clip([*values, *np.linspace(breaks[0], breaks[1], 100)], *breaks))
    return grid_between(breaks)


def grid_within(schema: Schema, key: str, grid: Array, within: object) -> Array:
    """The part of a predictor's `grid` from a user's start to their end, with at least a hundred steps."""
    if within is None:
        return grid
    (ends,) = schema.read(within, (key,)).columns.values()
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise SmoothError(f"within must be (start, end), with start before end, not {within!r}.")
    return np.union1d(grid[(grid > ends[0]) & (grid < ends[1])], np.linspace(ends[0], ends[1], 101))


def grid_between(breaks: Array) -> Array:
    counts = np.maximum(3, np.ceil(200 * np.diff(breaks) / np.ptp(breaks) - 1e-6))
    return np.unique(subdivided(breaks, counts))


def period_of(schema: Schema, layout: Layout, quantity: Quantity) -> float | None:
    terms = [term for term in _terms(layout, quantity) if term.source.variables]
    if quantity.contrast is not None or quantity.over is not None:
        if any(quantity.columns[0] in offset.names for offset in schema.formula.offsets):
            return None
        terms = [
            term for term in layout.terms if quantity.columns[0] in term.names + (term.by.names if term.by else ())
        ]
    if terms and all(_is_exact(term, quantity) and term.basis.splines.wraps for term in terms):
        return float(np.ptp(terms[0].basis.splines.breaks))
    return None


def _terms(layout: Layout, quantity: Quantity) -> list[Term]:
    if quantity.term is not None:
        return [layout.term(quantity.term)]
    return [term for term in layout.dense if not isinstance(term.source, Levels)]


def _is_exact(term: Term, quantity: Quantity) -> bool:
    """Whether the term is a spline in the curve's own variable, and so has exact derivatives."""
    is_plain = isinstance(term.source, Spline) and term.source.variables[0].key == quantity.columns[0]
    return is_plain and (term.by is None or quantity.term is not None or quantity.columns[0] not in term.by.names)


def term_rows(schema: Schema, layout: Layout, term: Term, quantity: Quantity, columns: Columns, n: int) -> Array:
    def at(values: Columns, derivative: int = 0) -> Array:
        rows = layout.part(term, values, n, derivative)
        return rows if quantity.term is not None or term.by is None else rows * term.multiplier(values)[:, None]

    if not quantity.derivative or _is_exact(term, quantity):
        return at(columns, quantity.derivative)
    return derivative_of(schema, quantity, columns, at)


def derivative_of(schema: Schema, quantity: Quantity, columns: Columns, at: Callable[[Columns], Array]) -> Array:
    """The derivative of the rows that `at` gives, by central differences that balance truncation and rounding."""
    if not (order := quantity.derivative):
        return at(columns)
    key = quantity.columns[0]
    span = schema.predictors[key].high - schema.predictors[key].low
    x = columns[key]
    step = relative_step(order) * np.where(x == 0, span, np.minimum(span, np.maximum(abs(x), 1e-3 * span)))
    return central_difference(lambda shift: at({**columns, key: x + shift}).T, step, order).T
