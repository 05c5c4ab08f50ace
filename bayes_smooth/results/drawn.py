"""A quantity that is not a rising function of one linear one, such as an adjusted risk or the slope of a mean count.

It is worked out in every draw, and its band is read from those.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.choose.methods import BAYESIAN
from bayes_smooth.core.arrays import Array, joined
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.runs import even_places
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.families.links import Link
from bayes_smooth.formula.expression import Columns
from bayes_smooth.posterior.marginals import Band, central
from bayes_smooth.posterior.shaped import has_own_estimate
from bayes_smooth.results import bands
from bayes_smooth.results.averages import RowAverage
from bayes_smooth.results.joint_bands import nearly_linear, new_joint_observation
from bayes_smooth.results.outcomes import unbounded
from bayes_smooth.results.quantity import PREDICTION, Quantity
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.response_scale import fenced_moments
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.stencils import differenced, steps_at
from bayes_smooth.results.strata import StratifiedMean, stratified

_WHOLE_LINE = (-math.inf, math.inf)


@dataclass(frozen=True)
class Drawn:
    """`observed` gives the rows over which a simultaneous band of several predictors holds."""

    schema: Schema
    smoother: Smoother
    quantity: Quantity
    observed: Callable[[], Points]

    def band(self, rows: Points, request: BandRequest) -> Band:
        if request.bias == "ignore" and self._posterior is None:
            raise SmoothError('The classical interval is for a local fit\'s own curve. Leave out bias="ignore".')
        if request.band == "prediction":
            mean = self.band(rows, replace(request, band="pointwise"))
            return new_joint_observation(self.schema, self.smoother, rows, self.quantity, mean, request.level)
        quantity, found = self.quantity, np.full((4, rows.count), np.nan)
        is_level = (
            not (quantity.derivative or quantity.over or quantity.outcome.reads_rows) and quantity.reference is None
        )
        if self.smoother.family.is_joint and is_level and request.band == "pointwise":
            found[:] = nearly_linear(self.smoother, rows, quantity, request.level)
        if len(rest := np.flatnonzero(np.isnan(found[0]))):
            found[:, rest] = joined(self.band_of(self.values(some), request) for some in self._batches(rows.at(rest)))
        return Band(*found)

    def draws(self, rows: Points) -> Array:
        return np.hstack([self.values(some)[1:] for some in self._batches(rows)])

    def band_of(self, values: Array, request: BandRequest) -> Band:
        """The bounds are quantiles of the draws. A simultaneous band stretches each side of them by one factor.

        An estimate that is not the draws' mean, as a local fit's is not, has as much room as they have on each side.
        """
        link, is_ratio = self._link, self.quantity.is_ratio and not self.quantity.derivative
        ordered = np.ascontiguousarray(values[1:].T)
        ordered.sort(axis=1)
        if is_ratio:
            mean, sd = fenced_moments(link.forward(ordered))
            estimate = values[0] if self._is_plug_in else link.inverse(mean)
            se = estimate * sd
        else:
            mean, se = fenced_moments(ordered, is_bounded=math.isfinite(self._outcome_support[1]))
            estimate = values[0] if self._is_plug_in else mean
        middle, below, above = self._sides(ordered)
        band = Band(middle, se, *link.forward(np.array(central(ordered, request.level))))
        if request.band == "simultaneous":
            band = bands.simultaneous(band, self.deviations, request.level, (below, above))
        gap = (link.forward(estimate) - middle) * self._is_plug_in
        bounds = link.inverse(np.array([band.lower + np.minimum(gap, 0), band.upper + np.maximum(gap, 0)]))
        return Band(estimate, se, *bounds.clip(*self._support)).holding_estimate()

    def values(self, rows: Points) -> Array:
        """A row for the estimated coefficients, and then one for each draw."""
        quantity, outcome = self.quantity, self._outcomes(rows)
        if not quantity.derivative and quantity.reference is None:
            return outcome(np.zeros(rows.count))
        key = quantity.columns[0]
        if not quantity.derivative:
            compared = self._compared(outcome(np.zeros(rows.count)))
            return np.where(rows.columns[key] == quantity.reference, float(quantity.is_ratio), compared)
        if isinstance(quantity.over, RowAverage) and quantity.over.is_relative:
            return (outcome(self._step / 2) - outcome(-self._step / 2)) / self._step
        predictor, x = self.schema.predictors[key], rows.columns[key]
        return differenced(predictor, self._grid, x, quantity.derivative, lambda shift: self._compared(outcome(shift)))

    def _compared(self, values: Array) -> Array:
        if self.quantity.reference is None:
            return values
        if not self.quantity.is_ratio:
            return values - self._at_reference
        if self._outcome_support[0] < 0 and min(values[0].min(initial=1), self._at_reference[0, 0]) <= 0:
            raise SmoothError('A ratio needs a mean above zero, and this one is not. Use contrast="difference".')
        link = unbounded((0, 1 if self.quantity.comparison == "odds_ratio" else math.inf))
        return np.exp(link.forward(values) - link.forward(self._at_reference))

    def _outcomes(self, rows: Points) -> Callable[[Array], Array]:
        """What gives the outcome at these rows, with a shift added to the first column of each."""
        quantity = self.quantity

        def shifted(shift: Array) -> Points:
            return replace(rows, columns={**rows.columns, (key := quantity.columns[0]): rows.columns[key] + shift})

        if isinstance(quantity.over, RowAverage):
            return lambda shift: self._strata.values(shifted(shift))
        if quantity.outcome.reads_rows:
            return lambda shift: quantity.outcome.at(self.schema, self.smoother, shifted(shift))
        if quantity.held:
            held = {key: np.full(rows.count, value) for key, value in quantity.held}
            eta = self.smoother.predictors(Points({**held, **rows.columns}, rows.count), PREDICTION)
            return lambda _: self._of(eta)
        # Taylor's series has the smoother's own derivatives, which a local fit estimates apart from its curve.
        orders = range(quantity.derivative + 1)
        each = [
            self.smoother.predictors(rows, Quantity(quantity.columns, derivative=k, exclude=quantity.exclude))
            for k in orders
        ]
        each = [eta[: min(map(len, each))] / math.factorial(k) for k, eta in enumerate(each)]
        return lambda shift: self._of(sum(eta * shift**k for k, eta in enumerate(each)))

    def _of(self, eta: Any) -> Array:
        if not self.quantity.is_bent(self.smoother.family):
            return eta[:, 0] if self.smoother.family.is_joint else eta
        return self.quantity.outcome.of(self.smoother.family, eta)

    def _batches(self, rows: Points) -> list[Points]:
        return [
            rows.at(some)
            for some in bands.steps(rows.count, self.smoother.draw_count * len(self.smoother.family.predictors), 512)
        ]

    def _sides(self, ordered: Array) -> tuple[Array, Array, Array]:
        """On the unbounded scale: the median of sorted draws, and their spread below it and above it."""
        middle, lower, upper = self._link.forward(np.array([central(ordered, 0)[0], *central(ordered, 0.99)]))
        return middle, middle - lower, upper - middle

    @cached_property
    def deviations(self) -> Array:
        """For each draw, its greatest distance from the median, in units of the spread on that side; sorted."""
        if (kept := getattr(self.smoother, "deviations", {}).get(self.quantity)) is not None:
            return kept

        def largest(some: Points) -> Array:
            draws = self.values(some)[1:]
            middle, below, above = self._sides(np.sort(draws.T, axis=1))
            errors = self._link.forward(draws) - middle
            units = np.where(errors < 0, below, above)
            return (abs(errors) / np.where(units > 1e-12 * abs(middle), units, np.inf)).max(1)

        rows = bands.rows_to_hold(self.schema, self.quantity, self.smoother.grid, self.observed)
        return np.sort(np.max([largest(some) for some in self._batches(rows)], axis=0))

    @property
    def _posterior(self) -> Any:
        """None for a local fit."""
        return getattr(self.smoother, "posterior", None)

    @property
    def _is_plug_in(self) -> bool:
        return self.smoother.method not in BAYESIAN or has_own_estimate(self._posterior) or self._has_atoms

    @property
    def _has_atoms(self) -> bool:
        return self.quantity.outcome.has_atoms(self.smoother.family)

    @property
    def _link(self) -> Link:
        return unbounded(_WHOLE_LINE if self._has_atoms else self._support)

    @property
    def _outcome_support(self) -> tuple[float, float]:
        family = self.smoother.family
        return self.quantity.outcome.support(family) if self.quantity.is_bent(family) else _WHOLE_LINE

    @property
    def _support(self) -> tuple[float, float]:
        if self.quantity.derivative:
            return _WHOLE_LINE
        if self.quantity.reference is None:
            return self._outcome_support
        low, high = self._outcome_support
        return (0, math.inf) if self.quantity.is_ratio else (low - high, high - low)

    @cached_property
    def _grid(self) -> Array:
        return self.smoother.grid(self.quantity)

    @cached_property
    def _step(self) -> Array:
        """One for all the rows of an average slope."""
        over = cast(RowAverage, self.quantity.over)
        key = self.quantity.columns[0]
        return steps_at(self.schema.predictors[key], self._grid, over.rows.columns[key], 1).min(keepdims=True)

    @cached_property
    def _at_reference(self) -> Array:
        return self._outcomes(Points({self.quantity.columns[0]: np.array([self.quantity.reference])}, 1))(np.zeros(1))

    @cached_property
    def _strata(self) -> StratifiedMean:
        over = cast(RowAverage, self.quantity.over)
        smoother: Any = self.smoother
        if self._posterior is not None:
            has_levels = any(term.label not in over.excluded for term in smoother.layout.grouped)
            table = smoother.parameter_draws if has_levels else smoother.posterior.without_levels.draws
            estimate, draws = smoother.posterior.mean[: table.coefficients.shape[1]], table.coefficients
        else:
            size = len(estimate := smoother.fit.coefficients)
            draws = smoother.draws(Points({"": np.arange(size)}, size), Quantity(("",), over=_EachCoefficient(size)))
        if over.is_relative:
            probes = Points({over.along[0]: np.array([-0.5, 0.5]) * self._step}, 2)
        else:
            probes = bands.rows_to_hold(self.schema, self.quantity, smoother.grid, lambda: self._middle)
            probes = probes.at(even_places(probes.count, 7))
        link = unbounded(self._outcome_support)

        def of(eta: Array) -> Array:
            return self._of(eta if smoother.family.is_joint else eta[:, 0])

        return StratifiedMean(stratified(over, estimate, probes), estimate, draws, self._is_plug_in, of, link)

    @property
    def _middle(self) -> Points:
        known = self.schema.predictors
        return Points({key: np.array([known[key].low + known[key].high]) / 2 for key in self.quantity.columns}, 1)


@dataclass(frozen=True)
class _EachCoefficient:
    """Rows that pick out the coefficients, by which a backfitted model is asked for their draws."""

    size: int

    def design(self, quantity: Quantity, columns: Columns, n: int) -> tuple[Any, Any]:
        return Design(np.eye(self.size)[columns[""]]), 0.0
