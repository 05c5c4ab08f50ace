"""A spline fit's estimates, bands and draws at any rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.choose.methods import check_draws
from bayes_smooth.choose.noise_curve import NoiseCurve
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, chunks, joined
from bayes_smooth.core.threads import in_parallel, one_thread
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.posterior.draws import Draws
from bayes_smooth.posterior.interface import DrawTable, Posterior
from bayes_smooth.posterior.marginals import Band, Sample, central
from bayes_smooth.results import bands, shortcuts
from bayes_smooth.results.contrasts import TwoLevels, part_design
from bayes_smooth.results.smoother import Part, Request, Rows
from bayes_smooth.terms.layout import Layout

_MOST_TABLES = 16
# The most values of a curve's draws in one step, whatever the numbers of draws and of rows.
_STEP_ENTRIES = 1 << 21


@dataclass(frozen=True)
class SplineBands:
    """Work goes in batches of rows. Within a batch, draws are taken for a few rows at a time, to stay in the cache."""

    schema: Schema
    layout: Layout
    posterior: Posterior
    noise: NoiseCurve | None
    n: int
    _tables: dict[Request, shortcuts.Table] = field(default_factory=dict, init=False)

    @property
    def draws(self) -> DrawTable:
        if not isinstance(self.posterior, Draws):
            check_draws(self.posterior.count, len(self.posterior.mean))
        return self.posterior.draws

    def steps(self, count: int, most: int) -> Iterator[slice]:
        """Slices of `count` rows: `most` at a time, or fewer if there are very many draws at each."""
        return chunks(count, _STEP_ENTRIES, least=min(most, max(_STEP_ENTRIES // self.posterior.count, 2)))

    def draw_batches(self, rows: Rows, part: Part) -> Iterator[Array]:
        coefficients = self.draws.coefficients
        design, offset = one_thread(self._design)(Points(rows.columns, rows.count), part)
        for some in chunks(len(coefficients), _STEP_ENTRIES, least=max(_STEP_ENTRIES // rows.count, 2)):
            yield one_thread(design.times)(coefficients[some]) + offset

    def mean(self, rows: Rows) -> Array:
        family, posterior = self.schema.family, self.posterior
        if family.is_least_squares or family.has_heavy_tails or not isinstance(posterior, Draws):
            eta = self.layout.times(rows.columns, rows.count, posterior.mean)
            return family.mean(eta + self.schema.offset(rows.columns))

        def exact(_: Points, design: Design, offset: Any) -> list[Array]:
            return [bands.sampled_moments(_ordered(posterior, design, offset), family)[0]]

        return self._either(rows, Request(), lambda band: bands.normal_moments(band, family)[:1], exact)[0]

    def band(self, rows: Rows, request: Request, deviations: Any = None) -> Band:
        """A simultaneous band needs its `largest_deviations`."""
        family = self.schema.family

        is_bent = request.scale != "link" and not family.is_least_squares

        def finished(band: Band, moments: Any = None) -> Band:
            if request.band == "simultaneous":
                band = bands.simultaneous(band, deviations, request.level)
            if not is_bent or family.has_heavy_tails:
                return band
            found = bands.on_response_scale(band, family)
            if not isinstance(self.posterior, Draws):
                return found
            estimate, se = moments or bands.normal_moments(band, family)
            return found._replace(estimate=estimate, se=se).holding_estimate()

        def of_mean(design: Design, offset: Any) -> Band:
            if not (is_bent and isinstance(self.posterior, Draws)):
                return finished(self.posterior.marginals(design, offset).band(request.level))
            ordered = _ordered(self.posterior, design, offset)
            band = Band(*Sample(ordered).moments(), *central(ordered, request.level)).holding_estimate()
            return finished(band, bands.sampled_moments(ordered, family))

        def exact(batch: Points, design: Design, offset: Any) -> Band:
            if request.band != "prediction":
                return of_mean(design, offset)
            if family.is_least_squares:
                return self._with_normal_noise(batch, design, offset, request.level)
            return self._new_observations(batch, design, offset, of_mean(design, offset), request.level)

        return Band(*self._either(rows, request, finished, exact))

    def each(self, rows: Rows, part: Part | None, work: Callable[[Points, Design, Any], Any]) -> list[Any]:
        """`work` on a few of the rows at a time, with their dense design and their offsets."""

        def batch(points: Points) -> list[Any]:
            design, offset = self._design(points, part)
            design, offsets = design.dense(), np.broadcast_to(offset, points.count)
            each = self.steps(points.count, 32) if isinstance(self.posterior, Draws) else [slice(None)]
            return [work(points.at(some), design.rows(some), offsets[some]) for some in each]

        batches = Points(rows.columns, rows.count, weights=rows.weights).batches(64)
        return [one for found in in_parallel(batch, batches) for one in found]

    def noise_variances(self, rows: Rows) -> Any:
        return 1.0 if self.noise is None else self.noise.variances(rows.columns, rows.count)

    def largest_deviations(self, rows: Rows, part: Part | None) -> Array:
        # Single precision is ample for a ratio, and halves the cost, if the coefficients are of like size.
        errors = self.draws.coefficients - self.posterior.mean
        size = abs(errors).max() + 1e-300
        is_even = abs(errors[0]).min() > 1e-12 * size and abs(self.layout.transform).max() < 1e12
        errors = (errors / size).astype(np.float32 if is_even else float, order="F")

        def largest(points: Points) -> Array:
            design = self._design(points, part)[0].dense()
            se = self._sd(design, points.count)
            standard, found = design.scaled(size / np.where(se > 0, se, np.inf), errors.dtype), np.zeros(len(errors))
            for some in self.steps(points.count, 64):
                drawn = standard.rows(some).times(errors)
                found = np.maximum(found, np.abs(drawn, out=drawn).max(1))
            return found[:, None]

        return bands.largest_deviations(in_parallel(largest, Points(rows.columns, rows.count).batches(32)))

    def _design(self, rows: Points, part: Part | None) -> tuple[Design, Any]:
        if part is not None:
            return part_design(self.schema, self.layout, part, rows.columns, rows.count)
        return self.layout.design(rows.columns, rows.count), self.schema.offset(rows.columns)

    def _sd(self, design: Design | TwoLevels, count: int) -> Array:
        posterior, rows = self.posterior, cast(Design, design)
        if not isinstance(posterior, Draws):
            return posterior.marginals(rows).moments()[1]
        if isinstance(design, Design):
            return posterior.sd(design)
        # The draws' covariance is not kept between two levels.
        return np.concatenate([posterior.marginals(rows.rows(some)).moments()[1] for some in self.steps(count, 32)])

    def _with_normal_noise(self, rows: Points, design: Design, offset: Any, level: float) -> Band:
        noise = self.noise_variances(rows) / self.schema.weights_at(rows)
        band = self.posterior.marginals(design, offset, noise).band(level)._replace(estimate=self.mean(rows))
        if isinstance(self.posterior, Draws):
            # The mixture is over some of the draws, whose spread may by chance be less than that of all.
            band = band._replace(se=np.maximum(band.se, self.posterior.sd(design)))
        return band.holding_estimate()

    def _new_observations(self, rows: Points, design: Design, offset: Any, mean: Band, level: float) -> Band:
        draws, weights = self.draws, self.schema.weights_at(rows) / np.atleast_2d(self.noise_variances(rows)).mean(0)
        eta = design.times(draws.coefficients) + offset
        return bands.new_observation(self.schema.family, mean, eta.T, draws.shape.T, weights, level)

    def _either(self, rows: Rows, request: Request, quick: Callable[[Band], Any], exact: Callable[..., Any]) -> Any:
        """Columns that `quick` makes of a shortcut's band, and that `exact` gives at any rows that are left."""
        rows = Points(rows.columns, rows.count, weights=rows.weights)
        if (shortcut := self._shortcut(request, rows)) is None:
            return joined(self.each(rows, request.part, exact))
        found = joined(in_parallel(lambda batch: quick(shortcut(batch)), rows.batches(4)))
        if len(rest := np.flatnonzero(np.isnan(found[-1]))):
            for whole, part in zip(found, joined(self.each(rows.at(rest), None, exact)), strict=True):
                whole[rest] = part
        return found

    def _shortcut(self, request: Request, rows: Points) -> Callable[[Points], Band] | None:
        """It gives the pointwise or the prediction band on the link scale, and NaN at the rows that it cannot serve."""
        is_new = request.band == "prediction"
        if (
            self.n <= thresholds.ROWS_FOR_QUICK_BANDS
            or request.part is not None
            or (is_new and not self.schema.family.is_least_squares)
        ):
            return None
        if is_new and self.noise is not None:
            return None
        if isinstance(self.posterior, Draws):
            return partial(self._as_normal, level=request.level, is_new=is_new) if self._normal_below else None
        formula, term = self.schema.formula, self.layout.dense[-1]
        if not (formula.is_lone_smooth and shortcuts.Table.suits(term)) or formula.offsets:
            return None
        if is_new and rows.weights is not None:
            return None
        plain = Request(None, request.level, request.band if is_new else "pointwise")
        if (table := self._tables.get(plain)) is None:
            table = shortcuts.Table.of(term, partial(replace(self, n=0).band, request=plain))
            if len(self._tables) < _MOST_TABLES:
                self._tables[plain] = table
        return table.band

    def _as_normal(self, rows: Points, level: float, is_new: bool) -> Band:
        design, offset = self._design(rows, None)
        estimate, sd = design.times(self.posterior.mean) + offset, self._sd(design, rows.count)
        noise = np.exp(2 * self.posterior.draws.shape[:, 0]).mean() / self.schema.weights_at(rows) if is_new else 0
        serves = (sd <= self._normal_below) & bands.is_mild(estimate, sd, self.schema.family)
        return bands.normal(estimate, np.where(serves, np.sqrt(sd**2 + noise), np.nan), level)

    @cached_property
    def _normal_below(self) -> float:
        return shortcuts.normal_below(self.schema, self.layout, self.posterior)


def _ordered(posterior: Draws, design: Design, offset: Any) -> Array:
    """The draws of η, sorted at each row: shape (rows, draws)."""
    values = np.ascontiguousarray(posterior.values(design, offset).T)
    values.sort(axis=1)
    return values
