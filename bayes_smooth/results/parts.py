"""The rows that turn coefficients into one curve, its derivatives, or one factor's effects."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, joined
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.expression import Columns
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.smoother import Part
from bayes_smooth.terms.layout import PARAMETRIC, Layout, Term
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.spline import Spline


def curve_columns(layout: Layout) -> dict[str, tuple[str, ...]]:
    return {term.label: term.names for term in layout.dense[1:] if not isinstance(term.source, Levels)}


def terms_table(layout: Layout, edf: Array, lam: Array, sigma: float) -> dict[str, dict[str, float]]:
    """For each penalized term: its share of the coefficients' `edf`; and if it has one penalty, its λ and σ_b."""
    table = {term.label: {"edf": max(float(edf[layout.places[term.label]].sum()), 0.0)} for term in layout.owners}
    for term, own in zip(layout.owners, lam.tolist(), strict=True):
        if len(term.penalties) == 1:
            table[term.label] |= {"lam": own, "sd": sigma / math.sqrt(own) if own else math.inf}
    return table


def fixed_effects(layout: Layout, effects: Callable[[str], tuple[list[Any], Band]]) -> tuple[list[str], Band]:
    """The `effects` of the parametric terms and of a large fixed factor, together."""
    labels = [PARAMETRIC] + [term.label for term in layout.grouped if not len(term.penalties)]
    names, found = zip(*map(effects, labels), strict=True)
    return [name for part in names for name in part], Band(*joined(found))


def part_rows(schema: Schema, layout: Layout, part: Part, columns: Columns, n: int) -> Array:
    """Of a curve that is not a difference, over the dense coefficients."""
    return sum(term_rows(schema, layout, term, part, columns, n) for term in _terms(layout, part))  # type: ignore[return-value]


def grid_for(schema: Schema, layout: Layout, part: Part) -> Array:
    """At least 200 steps across the range, with three or more in each interval between knots."""
    predictor = schema.predictors[part.columns[0]]
    splines = [term.basis.splines for term in _terms(layout, part) if _is_exact(term, part)]
    breaks = max((one.breaks for one in splines), key=len, default=np.array([predictor.low, predictor.high]))
    if not splines and any(isinstance(term.source, Spline) for term in _terms(layout, part)):
        values = np.geomspace(predictor.low, predictor.high, 100) if predictor.low > 0 else breaks
        breaks = np.unique(np.clip([*values, *np.linspace(breaks[0], breaks[1], 100)], *breaks))
    return grid_between(breaks)


def grid_between(breaks: Array) -> Array:
    counts = np.maximum(3, np.ceil(200 * np.diff(breaks) / np.ptp(breaks) - 1e-6))
    places = np.concatenate([[0], counts.cumsum()])
    return np.unique(np.interp(np.arange(places[-1] + 1), places, breaks))


def period_of(schema: Schema, layout: Layout, part: Part) -> float | None:
    terms = [term for term in _terms(layout, part) if term.source.variables]
    if part.contrast is not None:
        if any(part.columns[0] in offset.names for offset in schema.formula.offsets):
            return None
        terms = [term for term in layout.terms if part.columns[0] in term.names + (term.by.names if term.by else ())]
    if terms and all(_is_exact(term, part) and term.basis.splines.wraps for term in terms):
        return float(np.ptp(terms[0].basis.splines.breaks))
    return None


def effect_rows(schema: Schema, layout: Layout, label: str) -> tuple[list[Any], Design]:
    """Names and rows for the parametric coefficients, in the user's units, or for the levels of one factor."""
    term, width = layout.term(label), layout.transform.shape[1]
    source: Any = term.source
    if label == PARAMETRIC:
        names, own = list(source.names), source.mixing
    else:
        levels = [schema.predictors[factor.key].kind.levels for factor in source.factors]
        codes = np.column_stack(
            np.unravel_index(source.seen, [count + 1 for count in source.counts]) if len(levels) > 1 else [source.seen]
        )
        names = [tuple(own[code] for own, code in zip(levels, row, strict=True)) for row in codes]
        names = [name[0] if len(name) == 1 else name for name in names]
        names = names if source.random else [f"{label}[T.{name}]" for name in names[1:]]
        if term.transform is None:
            values = np.tile([float(other is term) for other in layout.grouped], (len(names), 1))
            return names, Design(
                np.zeros((len(names), width)), None, np.arange(len(names)), values, np.arange(source.width)
            )
        own = np.eye(len(names), source.width)
    rows = np.zeros((len(names), width))
    rows[:, layout.places[label]] = own @ term.transform
    return names, Design(rows)


def _terms(layout: Layout, part: Part) -> list[Term]:
    if part.term is not None:
        return [layout.term(part.term)]
    return [term for term in layout.dense if not isinstance(term.source, Levels)]


def _is_exact(term: Term, part: Part) -> bool:
    """Whether the term is a spline in the curve's own variable, and so has exact derivatives."""
    is_plain = isinstance(term.source, Spline) and term.source.variables[0].key == part.columns[0]
    return is_plain and (term.by is None or part.term is not None or part.columns[0] not in term.by.names)


def term_rows(schema: Schema, layout: Layout, term: Term, part: Part, columns: Columns, n: int) -> Array:
    def at(values: Columns, derivative: int = 0) -> Array:
        rows = layout.part(term, values, n, derivative)
        return rows if part.term is not None or term.by is None else rows * term.multiplier(values)[:, None]

    if not part.derivative or _is_exact(term, part):
        return at(columns, part.derivative)
    return derivative_of(schema, part, columns, at)


def derivative_of(schema: Schema, part: Part, columns: Columns, at: Callable[[Columns], Array]) -> Array:
    """The part's derivative of some rows: central differences, with a step that balances truncation and rounding."""
    if not (order := part.derivative):
        return at(columns)
    key = part.columns[0]
    span = schema.predictors[key].high - schema.predictors[key].low
    x = columns[key]
    step = 10 ** (-14 / (order + 2)) * np.where(x == 0, span, np.minimum(span, np.maximum(abs(x), 1e-3 * span)))
    shifted = ({**columns, key: x + (order / 2 - count) * step} for count in range(order + 1))
    total = sum((-1) ** count * math.comb(order, count) * at(values) for count, values in enumerate(shifted))
    return total / step[:, None] ** order
