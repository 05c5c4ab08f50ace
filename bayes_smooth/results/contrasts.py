"""The difference between the linear predictors of two levels of a factor, with all else held equal."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.border import Regression
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.expression import Columns, Expression
from bayes_smooth.results.curve_rows import curve_rows, derivative_of, term_rows
from bayes_smooth.results.parts import KeptTerms
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.terms.layout import Layout, Term
from bayes_smooth.terms.parametric import Parametric


class TwoLevels(NamedTuple):
    """The rows `first` less the rows `second`, for a factor kept in blocks, where a `Design` has one level to a row.

    It stands in for a dense `Design`. The dense columns of `second` are zero.
    """

    first: Design
    second: Design

    @property
    def n(self) -> int:
        return self.first.n

    def dense(self) -> "TwoLevels":
        return self

    def rows(self, chosen: Any) -> "TwoLevels":
        return TwoLevels(self.first.rows(chosen), self.second.rows(chosen))

    def scaled(self, factors: Array, dtype: Any) -> "TwoLevels":
        return TwoLevels(self.first.scaled(factors, dtype), self.second.scaled(factors, dtype))

    def times(self, coefficients: Array) -> Array:
        return self.first.times(coefficients) - self.second.times(coefficients)

    def transposed_matrix(self) -> Array:
        return self.first.transposed_matrix() - self.second.transposed_matrix()

    def quadratic(self, covariance: Arrow) -> Array:
        """Each row's variance at one λ, where two levels are independent given the dense coefficients."""
        gain = gain_of(covariance)
        shared = np.vecdot(self.first.less_levels(gain) @ covariance.corner, self.second.less_levels(gain))
        return self.first.quadratic(covariance) + self.second.quadratic(covariance) - 2 * shared


def gain_of(covariance: Arrow) -> Any:
    """G, where the levels move by −G times the dense coefficients. An `Arrow` lacks the G C Gᵀ between two levels."""
    if isinstance(covariance.border, Regression):
        return covariance.border.gain
    sd = np.sqrt(covariance.corner.diagonal())
    solved = np.linalg.solve(covariance.corner / sd / sd[:, None], (covariance.border / sd).reshape(-1, len(sd)).T)
    return -(solved.T / sd).reshape(covariance.border.shape)


def curve_design(schema: Schema, layout: Layout, quantity: Quantity, columns: Columns, n: int) -> tuple[Any, Any]:
    """The dense `Design` of any curve, or what stands in for it; and its offset."""
    if quantity.over is not None:
        return quantity.over.design(quantity, columns, n)
    if quantity.exclude:
        design, offset = KeptTerms(schema, layout, quantity.exclude, quantity.predictor).design(columns, n)
        return design.dense(), offset
    if quantity.contrast is None:
        return Design(curve_rows(schema, layout, quantity, columns, n)), 0.0
    key, *codes = quantity.contrast
    (first, raised), (second, lowered) = (
        _one_level(schema, layout, quantity, _at_level(schema, quantity, columns, n, key, code), n) for code in codes
    )
    first, second = first._replace(raw=first.raw - second.raw), second._replace(raw=np.zeros_like(second.raw))
    if first.level is None:
        return first, raised - lowered
    # Two combinations of crossed factors that the fit did not see share one level.
    shared = second.values * (first.level == second.level)[:, None]
    return TwoLevels(*(side._replace(values=side.values - shared) for side in (first, second))), raised - lowered


def _at_level(schema: Schema, quantity: Quantity, columns: Columns, n: int, key: str, code: int) -> Columns:
    """The quantity's columns, with the factor at one level. Any other factor is at a level that the fit did not see."""
    predictors, factor = schema.predictors, schema.predictors[key]
    values = {other: len(one.kind.levels) for other, one in predictors.items() if one.kind.name == "factor"}
    values[key] = code
    if factor.name in predictors:
        # The formula also reads the column as a number.
        values[factor.name] = schema.read([factor.kind.levels[code]], (factor.name,)).columns[factor.name][0]
    fixed = {other: np.full(n, float(value)) for other, value in values.items()}
    return fixed | {other: columns[other] for other in quantity.columns}


def _one_level(schema: Schema, layout: Layout, quantity: Quantity, columns: Columns, n: int) -> tuple[Design, Array]:
    """The rows and the offset of all that reads the factor. The rest cancels."""
    assert quantity.contrast is not None
    name, derived = schema.predictors[quantity.contrast.key].name, partial(derivative_of, schema, quantity, columns)

    def reads(*variables: Expression | None) -> bool:
        return any(variable is not None and name in variable.names for variable in variables)

    raw, offset = np.zeros((n, layout.transform.shape[1])), np.zeros(n)
    for term in (term for term in layout.dense if not term.predictor):
        if isinstance(term.source, Parametric):
            chosen = [at for at, product in enumerate(term.source.products) if reads(*dict(product))]
            source = replace(term.source, products=tuple(term.source.products[at] for at in chosen))
            plain = derived(lambda values: source.plain(values, n).T)  # noqa: B023
            raw[:, layout.places[term.label]] = plain @ source.mixing[chosen] @ term.transform
        elif reads(term.by, *term.source.variables) and (term.level is None or term.multiplier(columns).any()):
            raw += term_rows(schema, layout, term, quantity, columns, n)
    for variable in filter(reads, schema.formula.offsets):
        offset += derived(lambda values: variable.evaluate(values)[:, None])[:, 0]  # noqa: B023

    def grouped_values(term: Term) -> Array:
        if not reads(*term.source.variables):
            return np.zeros((n, term.levels.each))
        return derived(lambda at: term.levels.level_and_values(at, n)[1])

    if not (own := [term for term in layout.grouped if reads(*term.source.variables)]):
        return Design(raw), offset
    factor, values = own[0].levels, np.hstack([grouped_values(term) for term in layout.grouped])
    return Design(raw, None, factor.level_and_values(columns, n)[0], values, np.arange(factor.count)), offset
