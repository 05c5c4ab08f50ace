"""A spline fit's estimates, bands and draws at any rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.choose.methods import check_draws
from bayes_smooth.choose.noise_curve import NoiseCurve
from bayes_smooth.choose.scatter import Scatter
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, chunks, joined
from bayes_smooth.core.memory import remembered
from bayes_smooth.core.threads import in_parallel, one_thread
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.posterior.draws import Draws
from bayes_smooth.posterior.interface import DrawTable, Posterior
from bayes_smooth.posterior.marginals import Band, Sample, central
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.posterior.shaped import free_of, has_own_estimate
from bayes_smooth.posterior.skewed import SkewedMixture
from bayes_smooth.results import bands, shortcuts
from bayes_smooth.results.contrasts import TwoLevels, curve_design
from bayes_smooth.results.new_observations import new_observation
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.response_scale import (
    is_mild,
    normal_moments,
    on_response_scale,
    sampled_moments,
    skewed_moments,
)
from bayes_smooth.results.smoother import mean_variances
from bayes_smooth.terms.layout import Layout

_LEVELS = 128


@dataclass(frozen=True)
class SplineBands:
    """A posterior evaluated at rows, in batches. Draws are taken for a few rows at a time, to stay in the cache."""

    schema: Schema
    layout: Layout
    posterior: Posterior
    noise: NoiseCurve | None
    n: int
    scatter: Scatter | None = None

    @property
    def draws(self) -> DrawTable:
        return _checked_draws(self.posterior)

    def drawn(self, design: Design) -> Array:
        """The draws of design @ coefficients."""
        posterior, design = self.posterior.narrowed(design)
        return design.times(_checked_draws(posterior).coefficients)

    def designs(self, rows: Points, quantity: Quantity) -> list[tuple[Design, Any]]:
        """The dense design and the offset of a linear quantity, in each linear predictor."""
        each = (self._design(rows, replace(quantity, predictor=at)) for at in range(len(self.layout.predictors)))
        return [(design.dense(), offset) for design, offset in each]

    def steps(self, count: int, most: int) -> Iterator[slice]:
        return bands.steps(count, self.posterior.count, most)

    def draw_batches(self, rows: Points, quantity: Quantity) -> Iterator[Array]:
        design, offset = one_thread(self._design)(rows, quantity)
        posterior, design = self.posterior.narrowed(design)
        coefficients = one_thread(_checked_draws)(posterior).coefficients
        for some in chunks(len(coefficients), bands.STEP_ENTRIES, least=max(bands.STEP_ENTRIES // rows.count, 2)):
            yield one_thread(design.times)(coefficients[some]) + offset

    def mean(self, rows: Points) -> Array:
        family, posterior = self.schema.family, self.posterior
        is_at_estimate = has_own_estimate(posterior) or not isinstance(posterior, Draws | SkewedMixture)
        if family.is_least_squares or family.has_heavy_tails or is_at_estimate:
            eta = self.layout.times(rows.columns, rows.count, posterior.mean)
            return family.mean(eta + self.schema.offset(rows.columns))

        def exact(_: Points, design: Design, offset: Any) -> list[Array]:
            if isinstance(posterior, SkewedMixture):
                return [skewed_moments(posterior.marginals(design, offset), family)[0]]
            return [sampled_moments(_ordered(cast(Draws, posterior), design, offset), family)[0]]

        return self._either(rows, BandRequest(), lambda band: normal_moments(band, family)[:1], exact)[0]

    def band(self, rows: Points, request: BandRequest, deviations: Any = None) -> Band:
        """The band asked for. A simultaneous one needs the quantity's `largest_deviations`."""
        family = self.schema.family
        is_bent = request.quantity.scale != "link" and not family.is_least_squares

        def finished(band: Band, moments: Any = None) -> Band:
            if request.band == "simultaneous":
                band = bands.simultaneous(band, deviations, request.level)
            if not is_bent or family.has_heavy_tails:
                return band
            found = on_response_scale(band, family)
            if not isinstance(self.posterior, Draws | SkewedMixture):
                return found
            estimate, se = moments or normal_moments(band, family)
            estimate = found.estimate if has_own_estimate(self.posterior) else estimate
            return found._replace(estimate=estimate, se=se).holding_estimate()

        def of_mean(design: Design, offset: Any) -> Band:
            if is_bent and isinstance(self.posterior, SkewedMixture):
                law = self.posterior.marginals(design, offset)
                return finished(law.band(request.level), skewed_moments(law, family))
            if not (is_bent and isinstance(self.posterior, Draws)):
                return finished(self.posterior.marginals(design, offset).band(request.level))
            ordered = _ordered(self.posterior, design, offset)
            estimate = design.times(self.posterior.mean) + offset
            band = Band(*Sample(ordered, estimate).moments(), *central(ordered, request.level)).holding_estimate()
            return finished(band, sampled_moments(ordered, family))

        def exact(batch: Points, design: Design, offset: Any) -> Band:
            if request.band != "prediction":
                return of_mean(design, offset)
            if family.is_least_squares:
                return self._with_normal_noise(batch, design, offset, request.level)
            return self._new_observations(batch, design, offset, of_mean(design, offset), request.level)

        def of_shaped_slope(batch: Points, design: Design, offset: Any) -> Band:
            """It stays among the draws, and so keeps their sign."""
            sd, drawn = _sd(self._unit_of(request.quantity), design), self.drawn(design) + offset
            band = self.posterior.marginals(design, offset).band(request.level)
            band = bands.simultaneous(band, deviations, request.level, (sd, sd))
            lower, upper = np.clip(band[2:], drawn.min(0), drawn.max(0))
            return band._replace(lower=lower, upper=upper).holding_estimate()

        if request.band == "simultaneous" and self._unit_of(request.quantity) is not self.posterior:
            return Band(*joined(self.each(rows, request.quantity, of_shaped_slope)))
        return Band(*self._either(rows, request, finished, exact))

    def _unit_of(self, quantity: Quantity) -> Posterior:
        """The posterior whose sd is the unit of a simultaneous band.

        A shaped curve's slope is nearly always zero where it is flat, so its own sd is no measure of the other draws.
        """
        return free_of(self.posterior) if quantity.derivative else self.posterior

    def each(self, rows: Points, quantity: Quantity, work: Callable[[Points, Design, Any], Any]) -> list[Any]:
        """`work` on a few of the rows at a time, with their dense design and their offsets."""

        def batch(points: Points) -> list[Any]:
            design, offset = self._design(points, quantity)
            design, offsets = design.dense(), np.broadcast_to(offset, points.count)
            each = self.steps(points.count, 32) if isinstance(self.posterior, Draws) else [slice(None)]
            return [work(points.at(some), design.rows(some), offsets[some]) for some in each]

        return [one for found in in_parallel(batch, rows.batches(64)) for one in found]

    def noise_variances(self, rows: Points) -> Any:
        if self.scatter is not None:
            return self.scatter.of_new_rows(self.schema.weights_at(rows))
        return 1.0 if self.noise is None else self.noise.variances(rows.columns, rows.count)

    def largest_deviations(self, rows: Points, quantity: Quantity) -> Array:
        """Each draw's greatest distance from the estimate over the rows, in standard errors; sorted."""

        def sd(some: Points) -> Array:
            return _sd(self._unit_of(quantity), self._design(some, quantity)[0])

        def largest(some: Points) -> Array:
            return self._largest(self.posterior, some.batches(32), quantity)

        if self.posterior.without_levels is self.posterior:
            return np.sort(bands.largest_of_enough(rows, sd, largest))
        # The levels of a vast factor are drawn a few at a time.
        level, found = getattr(self._design(rows, quantity)[0], "level", None), np.zeros(self.posterior.count)
        order = np.arange(rows.count) if level is None else level.argsort(kind="stable")
        for some in np.split(order, [] if level is None else np.flatnonzero(np.diff(level[order] // _LEVELS)) + 1):
            posterior = self.posterior.narrowed(self._design(own := rows.at(some), quantity)[0])[0]
            batches = own.batches(32) if level is None else [own]
            found = np.maximum(found, self._largest(posterior, batches, quantity))
        return np.sort(found)

    def _largest(self, posterior: Posterior, batches: Iterable[Points], quantity: Quantity) -> Array:
        # Single precision is ample for a ratio, and halves the cost, if the coefficients are of like size.
        errors = _checked_draws(posterior).coefficients - posterior.mean
        size = abs(errors).max() + 1e-300
        is_even = abs(errors[0]).min() > 1e-12 * size and abs(self.layout.transform).max() < 1e12
        errors = (errors / size).astype(np.float32 if is_even else float, order="F")

        def standardised(points: Points) -> bands.LinearRows:
            design = self._design(points, quantity)[0].dense()
            se = _sd(self._unit_of(quantity), design)
            return self.posterior.narrowed(design)[1].scaled(size / np.where(se > 0, se, np.inf), errors.dtype)

        return bands.largest_deviations(standardised, batches, errors)

    def _design(self, rows: Points, quantity: Quantity) -> tuple[Design, Any]:
        if not quantity.is_prediction:
            return curve_design(self.schema, self.layout, quantity, rows.columns, rows.count)
        offset = 0.0 if quantity.predictor else self.schema.offset(rows.columns)
        return self.layout.design(rows.columns, rows.count, quantity.predictor), offset

    def _with_normal_noise(self, rows: Points, design: Design, offset: Any, level: float) -> Band:
        noise = self.noise_variances(rows) / self.schema.weights_at(rows)
        band = self.posterior.marginals(design, offset, noise).band(level)
        band = band._replace(estimate=design.times(self.posterior.mean) + offset)
        if isinstance(self.posterior, Draws):
            # The mixture is over some of the draws, whose spread may by chance be less than that of all.
            band = band._replace(se=np.maximum(band.se, self.posterior.sd(design)))
        return band.holding_estimate()

    def _new_observations(self, rows: Points, design: Design, offset: Any, mean: Band, level: float) -> Band:
        weights = self.schema.weights_at(rows) / mean_variances(self, rows)
        eta, shape = self.drawn(design) + offset, self.posterior.without_levels.draws.shape
        return new_observation(self.schema.family, mean, eta.T, shape.T, weights, level)

    def _either(
        self, rows: Points, request: BandRequest, quick: Callable[[Band], Any], exact: Callable[..., Any]
    ) -> Any:
        """Columns that `quick` makes of a shortcut's band, and that `exact` gives at any rows that are left."""
        if (shortcut := self._shortcut(request, rows)) is None:
            return joined(self.each(rows, request.quantity, exact))
        found = joined(in_parallel(lambda batch: quick(shortcut(batch)), rows.batches(4)))
        if len(rest := np.flatnonzero(np.isnan(found[-1]))):
            for whole, column in zip(found, joined(self.each(rows.at(rest), request.quantity, exact)), strict=True):
                whole[rest] = column
        return found

    def _shortcut(self, request: BandRequest, rows: Points) -> Callable[[Points], Band] | None:
        """It gives the pointwise or the prediction band on the link scale, and NaN at the rows that it cannot serve."""
        is_new = request.band == "prediction"
        if (
            self.n <= thresholds.ROWS_FOR_QUICK_BANDS
            or request.quantity.is_curve
            or request.quantity.predictor
            or has_own_estimate(self.posterior)
            or (is_new and not self.schema.family.is_least_squares)
        ):
            return None
        if is_new and self.noise is not None:
            return None
        if not isinstance(self.posterior, Mixture) or self.posterior.is_pooled:
            return partial(self._as_normal, request=request) if self._normal_below else None
        formula, term = self.schema.formula, self.layout.dense[-1]
        if (
            not (formula.is_lone_smooth and shortcuts.BandTable.suits(term))
            or formula.offsets
            or request.quantity.exclude
        ):
            return None
        if is_new and rows.weights is not None:
            return None
        return self._table(request.level, request.band if is_new else "pointwise").band

    @remembered
    def _table(self, level: float, band: str) -> shortcuts.BandTable:
        exact = partial(replace(self, n=0).band, request=BandRequest(level=level, band=band))
        return shortcuts.BandTable.of(self.layout.dense[-1], exact)

    def _as_normal(self, rows: Points, request: BandRequest) -> Band:
        (design, offset), is_new = self._design(rows, request.quantity), request.band == "prediction"
        estimate, sd = design.times(self.posterior.mean) + offset, _sd(self.posterior, design)
        noise = np.exp(2 * self.posterior.shape[0]) / self.schema.weights_at(rows) if is_new else 0
        serves = (sd <= self._normal_below) & is_mild(estimate, sd, self.schema.family)
        return bands.normal(estimate, np.where(serves, np.sqrt(sd**2 + noise), np.nan), request.level)

    @cached_property
    def _normal_below(self) -> float:
        return shortcuts.normal_below(self.schema, self.layout, self.posterior)


def _checked_draws(posterior: Posterior) -> DrawTable:
    if not isinstance(posterior, Draws):
        check_draws(posterior.count, len(posterior.mean))
    return posterior.draws


def _sd(posterior: Posterior, design: Design | TwoLevels) -> Array:
    if isinstance(design, Design):
        return posterior.sd(design)
    # The draws' covariance is not kept between two levels.
    each = bands.steps(design.n, posterior.count, 32) if isinstance(posterior, Draws) else [slice(None)]
    return np.concatenate([posterior.marginals(cast(Design, design.rows(some))).moments()[1] for some in each])


def _ordered(posterior: Draws, design: Design, offset: Any) -> Array:
    """The draws of η, sorted at each row: shape (rows, draws)."""
    values = np.ascontiguousarray(posterior.values(design, offset).T)
    values.sort(axis=1)
    return values
