"""One `lo()` alone: the plain local fit, with no centring."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.core.memory import remembered
from bayes_smooth.core.runs import even_places
from bayes_smooth.core.sizes import check_size
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.schema import Points
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.local.correlated_nodes import CorrelatedNodes
from bayes_smooth.local.fit import LocalFit, RowFit
from bayes_smooth.local.polynomial import LocalPolynomial
from bayes_smooth.local.request import LocalRequest
from bayes_smooth.local.selection import ladder, lone_search
from bayes_smooth.local.smoother import DRAWS, LocalSmoother
from bayes_smooth.local.surface import LocalSurface
from bayes_smooth.local.tube import tube_length, tube_multiplier
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.quantity import PREDICTION, Quantity


class NodeWeights(NamedTuple):
    """The weights that a local polynomial gives its nodes' standard errors, for the points `at`, times `factors`.

    They serve as `LinearRows`, and are worked out afresh for each product, since they are too many to keep.
    """

    polynomial: LocalPolynomial
    at: Array
    derivative: int
    factors: Array

    @property
    def n(self) -> int:
        return len(self.at)

    def rows(self, chosen: Any) -> "NodeWeights":
        return self._replace(at=self.at[chosen], factors=self.factors[chosen])

    def scaled(self, factors: Array, dtype: Any) -> "NodeWeights":
        return self._replace(factors=self.factors * factors)

    def times(self, draws: Array) -> Array:
        return self.polynomial.smooth(self.at, draws.T, self.derivative, scaled=True).T * self.factors


@dataclass(frozen=True)
class LoneSmoother(LocalSmoother):
    fit: LocalFit
    request: LocalRequest

    @property
    def curves(self) -> dict[str, tuple[str, ...]]:
        return {self.request.label: keys_of(self.request.call.variables)}

    def terms(self) -> dict[str, dict[str, float]]:
        return {self.request.label: {"edf": self.edf - 1} | self.request.describe(self.fit.polynomial.window)}

    def coefficients(self, level: float) -> tuple[list[str], Band]:
        return [], Band(*np.zeros((4, 0)))

    def mean(self, rows: Points) -> Array:
        if rows.columns is not self.frame.columns:
            return self.frame.schema.family.mean(self.estimates(rows, PREDICTION, False)[0])
        eta = self.fit.sample.unsort(self.fit.close_eta)
        eta += self._offset(rows, PREDICTION)
        return self.frame.schema.family.mean(eta)

    def estimates(self, rows: Points, quantity: Quantity, corrected: bool) -> tuple[Array, Array]:
        derivative, polynomial = quantity.derivative, self._polynomial(quantity, corrected)
        if rows.columns is self.frame.columns and not derivative:
            estimate, sd = map(self.fit.sample.unsort, polynomial.at_rows(2) if corrected else self.fit.close_rows[:2])
        else:
            estimate, sd = polynomial.evaluate(self.request.points(rows.columns), derivative, 2)
        slope = self._chain(rows, derivative)
        return estimate * slope + self._offset(rows, quantity), sd * abs(slope) * self._widening(
            rows, quantity, corrected
        )

    def error_draws(self, quantity: Quantity, corrected: bool) -> Array:
        polynomial, errors = self._drawn(quantity, corrected), self.fit.likelihood.errors
        count, rng = len(polynomial.nodes.x), np.random.default_rng(self.seed)
        draws = max(500, min(DRAWS, 20_000_000 // count))
        check_size("The noise behind the draws", draws, count, "Use a wider window, or s() in place of lo().")
        independent = rng.standard_normal((count, draws))
        return (independent if errors is None else CorrelatedNodes.of(polynomial, errors).coloured(independent, rng)).T

    def error_rows(self, rows: Points, quantity: Quantity, corrected: bool) -> NodeWeights:
        polynomial, at = self._drawn(quantity, corrected), self.request.points(rows.columns)
        factors = np.broadcast_to(self._chain(rows, quantity.derivative), rows.count)
        return NodeWeights(polynomial=polynomial, at=at, derivative=quantity.derivative, factors=factors)

    def multiplier(self, quantity: Quantity, corrected: bool, level: float) -> float:
        if self.fit.polynomial.predictors > 1:
            return super().multiplier(quantity, corrected, level)
        grid = _even_grid(self.fit.sample.distinct, self.edf)
        length = tube_length(self._polynomial(quantity, corrected), grid, quantity.derivative)
        return tube_multiplier(length, self.dof(corrected), level)

    def largest_errors(self, quantity: Quantity, corrected: bool) -> Array:
        """A large surface's errors are smooth, so one row stands for each small cell."""
        if not isinstance(polynomial := self._polynomial(quantity, corrected), LocalSurface) or quantity.derivative:
            return super().largest_errors(quantity, corrected)
        draws = self.error_draws(quantity, corrected).T.astype(np.float32)
        largest = np.zeros(draws.shape[1])
        for _, reached, dense in polynomial.rough.blocks(polynomial.cells.representatives(), 0, True):
            dense /= np.linalg.norm(dense, axis=1, keepdims=True) + 1e-300
            largest = np.maximum(largest, abs(dense.astype(np.float32) @ draws[reached]).max(0))
        return np.sort(largest)

    def noise_points(self, rows: Points) -> Array:
        return self.request.points(rows.columns)

    def grid(self, quantity: Quantity) -> Array:
        return _even_grid(np.unique(self.frame.columns[quantity.columns[0]]), self.edf)

    @one_thread
    def smoother_matrix(self, rows: Points) -> Array:
        return self.fit.sample.unsort(self.fit.polynomial.matrix(self.request.points(rows.columns)))

    def respond(self, rows: Points, y: Array) -> tuple[Array, Array]:
        fit = self.fit
        sample = replace(fit.sample, y=(y - self._offset(self.frame.used, PREDICTION))[fit.sample.order])
        polynomial = fit.polynomial.of(sample, fit.polynomial.window, fit.likelihood, fit.robustness)
        estimate, sd = polynomial.evaluate(self.request.points(rows.columns), 0, 2)
        return estimate + self._offset(rows, PREDICTION), (sd * self._widening(rows, PREDICTION, False)) ** 2

    @one_thread
    def path(self, term: str | None, along: str | None, values: Array | None) -> dict[str, Array]:
        one_of("local term", term or self.request.label, self.curves)
        fit = self.fit
        along, window, unit = self.request.along(fit.polynomial.window, along)
        sample = fit.sample if fit.robustness is None else replace(fit.sample, y=fit.pseudo_values())
        search = lone_search(sample, window, fit.likelihood, None)
        if values is None:
            values = unit * np.unique([*search.descend(ladder(sample, window)), window.size])
        return self.path_table(search, along, values, unit)

    def rivals(self, window_step: float, lam_step: float) -> list[Callable[[], RowFit]]:
        fit, window = self.fit, self.fit.polynomial.window
        sizes = (window.size / window_step, window.size * window_step) if self.request.choice else ()
        return [
            partial(LocalFit.of, fit.sample, window.resized(size), fit.likelihood, self.request.robust)
            for size in sizes
        ]

    def _polynomial(self, quantity: Quantity, corrected: bool) -> LocalPolynomial:
        derivative, polynomial = quantity.derivative, self.fit.polynomial
        if derivative > polynomial.degree:
            raise SmoothError(
                f"A local fit of degree {polynomial.degree} has no derivative {derivative}. "
                f"Fit it with degree={derivative + 1}."
            )
        if derivative and derivative * abs(np.log10(np.ptp(polynomial.bounds))) > 130:
            raise SmoothError(f"Derivative {derivative} would overflow in the predictor's units. Rescale it.")
        return self.fit.corrected(derivative, self.noise is not None) if corrected else polynomial

    def _drawn(self, quantity: Quantity, corrected: bool) -> LocalPolynomial:
        """The polynomial at whose nodes the errors are drawn."""
        polynomial = self._polynomial(quantity, corrected)
        return polynomial.rough if isinstance(polynomial, LocalSurface) else polynomial

    def _widening(self, rows: Points, quantity: Quantity, corrected: bool) -> Any:
        """The sd under correlated errors over that under independent ones. It changes slowly, so it is interpolated."""
        if self.fit.likelihood.errors is None:
            return 1.0
        return np.interp(self.request.points(rows.columns), *self._widenings(quantity.derivative, corrected))

    @remembered
    def _widenings(self, derivative: int, corrected: bool) -> tuple[Array, Array]:
        polynomial, errors = self._polynomial(Quantity(derivative=derivative), corrected), self.fit.likelihood.errors
        assert errors is not None
        grid = _even_grid(self.fit.sample.distinct, min(self.edf, len(errors.times) / 6))
        found = CorrelatedNodes.condensed(polynomial, errors).moments(grid, derivative)
        return grid, np.sqrt(found.correlated / (found.independent + 1e-300))

    def _offset(self, rows: Points, quantity: Quantity) -> Any:
        return self.frame.schema.offset(rows.columns) if quantity.is_prediction else 0.0

    def _chain(self, rows: Points, derivative: int) -> Any:
        """What turns a derivative in the term's variable, such as log(x), into one in the column."""
        variable, *others = self.request.call.variables
        if not derivative or (variable.key and not others):
            return 1.0
        if derivative > 1 or others:
            raise SmoothError(f"{self.request.label} has no such derivative. Put its variable in a column of its own.")
        (key,) = variable.names
        x = rows.columns[key]
        step = 1e-6 * np.where(x == 0, np.ptp(self.frame.columns[key]), np.abs(x))
        return (variable.evaluate({key: x + step}) - variable.evaluate({key: x})) / step


def _even_grid(distinct: Array, edf: float) -> Array:
    """Points spaced half by distance and half by rank, so that both gaps and clusters are resolved."""
    count = int(np.clip(12 * edf, 201, 100_000))
    marks = distinct[even_places(len(distinct), count)]
    places = np.linspace(0, 1, len(marks)) + (marks - marks[0]) / (marks[-1] - marks[0])
    return np.unique(np.interp(np.linspace(0, 2, count), places, marks))
