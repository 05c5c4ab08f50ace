"""`smooth_many`, and its result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.api.fit import Fit
from bayes_smooth.api.fitting import FIT_KEYWORDS, smooth
from bayes_smooth.core.arrays import BACKENDS, Array, using_backend
from bayes_smooth.core.errors import SmoothError, checks_keywords, one_of, unknown, warn, whole_number
from bayes_smooth.core.progress import shows_progress
from bayes_smooth.core.sizes import check_size
from bayes_smooth.core.threads import one_thread
from bayes_smooth.engines import settings_of
from bayes_smooth.many.bands import fill_bands
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.many.curves import Curves, read_curves
from bayes_smooth.many.plan import plan_from
from bayes_smooth.many.rows import within_one
from bayes_smooth.many.together import batches
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.request import request
from bayes_smooth.results.residual_law import CLEARLY_NOT_NORMAL, departure
from bayes_smooth.terms.options import SPLINE_KEYWORDS

_KEYWORDS = tuple(name for name in (*SPLINE_KEYWORDS, *FIT_KEYWORDS, "groups", "data") if name != "by")


@shows_progress
@one_thread
def smooth_many(x: Any, y: Any, groups: Any = None, data: Any = None, **keywords: Any) -> "Fits":
    """Fit each of many curves as `smooth` would, with the same keywords.

    `y` has a row for each curve, with NaN for gaps, and `x` and `weights` have one row for all or one for each. With
    `groups`, all four are instead the columns of a long table, or their names in `data`. A curve that cannot be fitted
    gets NaN and a warning.
    """
    for name in keywords:
        if name not in _KEYWORDS:
            raise unknown("argument of smooth_many() called", name, _KEYWORDS)
    curves = read_curves(x, y, groups, keywords.pop("weights", None), data)
    backend = one_of("backend", keywords.pop("backend", "auto"), BACKENDS)
    # Compiling for each curve's own shapes pays only in a sampler, which "auto" already knows.
    fits = Fits(curves, keywords | {"backend": "numpy" if backend == "numpy" else "auto"}, backend, [], {}, {})
    # The first curve that `smooth` accepts has checked the keywords for all.
    example = next(filter(None, map(fits._add_alone, range(len(curves)))), None)
    rest = np.arange(len(fits._alone) + len(fits._refused), len(curves))
    if example and (plan := plan_from(example)):
        with using_backend(backend):
            fits._batches.extend(batches(curves, rest, plan))
    for curve in np.setdiff1d(rest, np.concatenate([rest[:0], *(batch.curves for batch in fits._batches)])).tolist():
        fits._add_alone(curve)
    if fits.failures:
        name, reason = next(iter(fits.failures.items()))
        if not fits._alone:
            raise SmoothError(f"No curve could be fitted. Curve {name}: {reason}")
        warn(
            f"{len(fits.failures):,} of {len(fits):,} curves could not be fitted, so their results are NaN. "
            f"See .failures for each. Curve {name}: {reason}"
        )
    return fits


@shows_progress
@dataclass(frozen=True, repr=False, eq=False)
class Fits:
    """Many fitted curves. Arrays have a row for each, in the order of `names`, and `fits[i]` is an ordinary `Fit`."""

    _curves: Curves
    _keywords: dict[str, Any]
    _backend: str
    _batches: list[CurveBatch]
    _alone: dict[int, Fit]
    _refused: dict[int, str]

    @one_thread
    @checks_keywords
    def predict(
        self, new: Any = None, level: float = 0.95, band: str = "pointwise", scale: str = "response"
    ) -> dict[str, Array]:
        """`estimate`, `se`, `lower` and `upper` as in `Fit.predict`, each of shape (curves, points).

        `new` is one set of x for all the curves. It may be left out if they were given one.
        """
        schema = self._example.schema
        asked = request(schema, Quantity(scale=scale), level, band)
        points = schema.read(self._shared_x() if new is None else new)
        check_size("Each result", len(self), points.count, "Ask for fewer points at a time.")
        found = np.full((4, len(self), points.count), np.nan)
        for curve, fit in self._alone.items():
            found[:, curve] = fit.smoother.band(points, asked)

        with using_backend(self._backend):
            fill_bands(found, self._batches, self._curves, points.columns["x"], asked)
        for curve in {*self._forecast_at(points.columns["x"]), *self._maybe_skewed()} if band == "prediction" else ():
            found[:, curve] = self[curve].smoother.band(points, asked)
        return {name: points.spread(values.T).T for name, values in zip(Band._fields, found, strict=True)}

    def _maybe_skewed(self) -> list[int]:
        """The curves whose prediction bands may follow their residuals, which needs a curve's own fit."""
        found: list[int] = []
        for batch in self._batches if self._is_noise_open else ():
            positions, estimates = self._estimates(batch)
            is_own = np.diff(positions, prepend=-1) > 0
            residuals, n = self._curves.y[positions] - estimates, is_own.sum(1)
            residuals = within_one((residuals - residuals.mean(1, keepdims=True, where=is_own)) * is_own)
            is_suspect = (
                departure(n, *((residuals**power).sum(1) / n for power in (2, 3, 4))) > 0.9 * CLEARLY_NOT_NORMAL
            )
            is_weighted = batch.noise is not None or self._curves.weights is not None
            found += batch.curves[is_suspect | is_weighted].tolist()
        return found

    def _estimates(self, batch: CurveBatch) -> tuple[Array, Array]:
        """The `positions` of these curves' values, and the estimates there."""
        positions = self._curves.positions(batch.curves)
        return positions, batch.mean(self._curves.x[positions[: len(batch.space.breaks)]])

    @property
    def _example(self) -> Fit:
        """The first curve that was fitted alone, which stands for all in what the call asked."""
        return next(iter(self._alone.values()))

    @property
    def _is_noise_open(self) -> bool:
        return settings_of(self._example.smoother).is_noise_open

    def _forecast_at(self, x: Array) -> list[int]:
        """The curves with correlated errors that end before the last x. A forecast needs a curve's own fit."""
        found, last = list[int](), x.max(initial=-np.inf)
        for curves in (batch.curves for batch in self._batches if batch.is_correlated):
            found += curves[self._curves.x[self._curves.positions(curves)[:, -1]] < last].tolist()
        return found

    @property
    def names(self) -> list[Any]:
        """The groups of a long table, sorted; the index of a frame; or else the numbers of the rows."""
        return list(self._curves.names)

    @property
    def failures(self) -> dict[Any, str]:
        """The reason for each curve that could not be fitted, by name."""
        return {self._curves.names[curve]: reason for curve, reason in sorted(self._refused.items())}

    @cached_property
    def edf(self) -> Array:
        return self._each(CurveBatch.edf, lambda fit: fit.edf)

    @cached_property
    def sigma(self) -> Array:
        return self._each(CurveBatch.sigma, lambda fit: fit.sigma)

    @cached_property
    @one_thread
    def fitted(self) -> Array:
        """The estimate for each value of y, in its shape and order, and NaN where the value was dropped."""
        values, starts = np.full(len(self._curves.y), np.nan), self._curves.starts
        for curve, fit in self._alone.items():
            values[starts[curve] : starts[curve + 1]] = fit.fitted
        for positions, estimates in map(self._estimates, self._batches):
            values[positions] = estimates
        return _frozen(self._curves.as_given(values))

    @property
    def table(self) -> Any:
        """A frame indexed by name, with `n`, `edf`, `sigma`, `lam`, `converged`, and a failed curve's `problem`."""
        import pandas as pd

        columns = {
            "n": self._each(lambda batch: self._curves.counts[batch.curves], lambda fit: fit.n, 0),
            "edf": self.edf,
            "sigma": self.sigma,
            "lam": self._lam,
            "converged": self._each(lambda _: True, lambda fit: fit.converged, False),
            "problem": [self._refused.get(curve, "") for curve in range(len(self))],
        }
        return pd.DataFrame(columns, pd.Index(self.names))

    def named(self, name: Any) -> Fit:
        """The curve with this name."""
        if name not in (names := self.names):
            raise unknown("curve", name, names)
        return self[names.index(name)]

    def __len__(self) -> int:
        return len(self._curves)

    def __getitem__(self, position: int) -> Fit:
        """The curve at this position. One that could not be fitted raises its error."""
        curve = whole_number("A curve's position", position, -len(self), len(self) - 1) % len(self)
        return self._alone.get(curve) or smooth(**self._curves.arguments(curve), **self._keywords)

    def __iter__(self) -> Iterator[Fit]:
        return (self[curve] for curve in range(len(self)))

    def __repr__(self) -> str:
        low, middle, high = np.nanquantile(self.edf, [0, 0.5, 1])
        failed = f" {len(self._refused):,} could not be fitted: see .failures." * bool(self._refused)
        method = self._example.method
        return f"{len(self):,} curves by {method}, with edf from {low:.1f} to {high:.1f} (median {middle:.1f}).{failed}"

    @cached_property
    def _lam(self) -> Array:
        given = self._keywords.get("lam") is not None
        return self._each((lambda _: _lam_of(self._example)) if given else CurveBatch.lam, _lam_of)

    @one_thread
    def _each(self, of_batch: Callable[[CurveBatch], Any], of_fit: Callable[[Fit], Any], failed: Any = np.nan) -> Array:
        values = np.full(len(self), failed)
        values[list(self._alone)] = [of_fit(fit) for fit in self._alone.values()]
        for batch in self._batches:
            values[batch.curves] = of_batch(batch)
        return _frozen(values)

    def _shared_x(self) -> Any:
        if self._curves.shared_x is None:
            raise SmoothError("Each curve has its own x. Give the points to predict at, or use .fitted.")
        return {"x": self._curves.shared_x}

    def _add_alone(self, curve: int) -> Fit | None:
        try:
            self._alone[curve] = self[curve]
        except SmoothError as error:
            self._refused[curve] = str(error)
        return self._alone.get(curve)


def _lam_of(fit: Fit) -> float:
    return fit.smoother.terms()["s(x)"]["lam"]


def _frozen(values: Array) -> Array:
    values.flags.writeable = False
    return values
