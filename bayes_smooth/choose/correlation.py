"""ρ for AR(1) errors, learned together with λ."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Sums, stacked
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.series import Series, combination, innovation_variance, log_prior, series_of
from bayes_smooth.modes.best import best_mode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.model import Batch, Model
from bayes_smooth.modes.nearby import mode_near

# With up to this many sizes of gap, three passes over the rows give the sums at every ρ.
_FEW_GAPS = 12


@dataclass(frozen=True)
class SummedModel(Model):
    """A whitened model that holds only its sums. `whole` builds its rows, which only a very close fit needs."""

    whole: Any = None
    whitening: float = 0.0

    @classmethod
    def of(cls, plain: Model, sums: Sums, whole: Callable[[], Model], whitening: float) -> "SummedModel":
        """The model `plain`, with the `sums` of its whitened rows."""
        return cls(plain.rows, plain.sample, sums, plain.sizes, plain.positions, whole=whole, whitening=whitening)

    def summed(self, work: Callable[[Batch], Any]) -> Any:
        return work(self.whole().sample)

    def log_jacobian(self, restricted: bool) -> float:
        return super().log_jacobian(restricted) + self.whitening


@dataclass(frozen=True)
class SerialFit:
    """`plain` is the model with independent errors.

    `weights` are those of the innovations, when the noise is uneven. `misfits` are the values of −2 log-likelihood
    that the search met, by the `series`' number a.
    """

    series: Series
    plain: Model
    weights: Array | None = None
    misfits: dict[float, float] = field(default_factory=dict)

    @property
    def estimate(self) -> float:
        return float(min(self.misfits, key=self.misfits.__getitem__))

    def model_at(self, a: float) -> Model:
        """The model with its rows whitened at this correlation."""
        return self.plain.on(self.frame_at(a).weighted(self.weights))

    def summary_at(self, a: float) -> Model:
        """A model with the sums of `model_at`, which is enough for its restricted likelihood and its posterior."""
        plain, (gaps, counts) = self.plain, self._gaps
        c = self.series.correlation(a, gaps)
        variances = innovation_variance(c)
        if len(gaps) > _FEW_GAPS:
            sums = self.model_at(a).sums
        else:
            shares = np.array([c * (c + 1) / 2, 1 - c**2, c * (c - 1) / 2]) / variances
            sums = self._table.mapped(partial(np.tensordot, np.append(shares.T, 1), axes=1))
        whitening = ((0 if self.weights is None else np.log(self.weights).sum()) - counts @ np.log(variances)) / 2
        return SummedModel.of(plain, sums, partial(self.model_at, a), whitening)

    def frame_at(self, a: float) -> Frame:
        """The rows, with their response whitened at this correlation."""
        return self.plain.frame.whitened(self.series.whitener(a, self.plain.frame.weights))

    def nodes(self) -> tuple[Array, list[Model], Array]:
        """Even steps of a across its posterior, no wider than about one sd, with their models and log priors."""
        nodes = _plausible_steps(self)
        return nodes, [self.summary_at(a) for a in nodes], log_prior(nodes)

    def rho(self, a: Any) -> Array:
        """ρ, across one of the time column's own units."""
        return self.series.rho(a)

    def correlated(self, a: Any, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Errors of unit variance, with the rows along the last axis."""
        return self.series.correlate(rng.standard_normal(shape), a)

    @cached_property
    def _gaps(self) -> tuple[Array, Array]:
        return np.unique(self.series.gaps, return_counts=True)

    @cached_property
    def _table(self) -> Sums:
        """The sums of (row − c · the row before)² are quadratic in c.

        Here they are for each size of gap at c = 1, 0 and −1, and then for the rows that begin a series.
        """
        plain, series, root, found = self.plain, self.series, np.sqrt(self.plain.sample.weights), []
        residuals = plain.sample.residuals(plain.sums.centre)

        def sums(rows: Array, before: Array, c: int) -> Sums:
            parts = ([rows, before], [root[rows], -c * root[before]]) if c else ([rows], [root[rows]])
            matrix = combination(plain.n, *parts)
            weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
            return plain.sample.design.combined(matrix).sums(matrix @ residuals, weights, plain.sums.centre)

        for gap in self._gaps[0]:
            chosen = series.gaps == gap
            found += [sums(series.later[chosen], series.earlier[chosen], c) for c in (1, 0, -1)]
        first = np.flatnonzero(np.bincount(series.later, minlength=plain.n) == 0)
        return stacked([*found, sums(first, first, 0)])


def fit_correlation(model: Model, earlier: SerialFit | None, criterion: str) -> tuple[Mode, SerialFit]:
    """At each ρ, λ is chosen afresh. A wiggly curve and a high ρ can both explain the data, so a grid goes first.

    After an `earlier` fit, the model is whitened already, and its weights are those of the innovations.
    """
    from scipy.optimize import minimize_scalar

    if earlier is not None:
        serial = SerialFit(earlier.series, earlier.plain, model.frame.used.weights)
    else:
        series = series_of(model.frame)
        assert series is not None
        serial, level = SerialFit(series, model), model.sample.design.level
        if level is not None and (level[serial.series.earlier] != level[serial.series.later]).any():
            raise SmoothError(
                f"Each AR(1) series must lie within one level of {model.layout.grouped[0].label}. "
                'Name that factor in ar, as in ar="time|g".'
            )

    def noted(a: float, near: Mode | None = None) -> Mode:
        mode = best_mode(serial.summary_at(a)) if near is None else mode_near(near, serial.summary_at(a))
        serial.misfits[a] = mode.misfit(criterion)
        return mode

    grid = np.linspace(serial.series.limits[0], serial.series.limits[1], 16)
    best, known = min(enumerate(map(noted, grid)), key=lambda one: serial.misfits[grid[one[0]]])
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    minimize_scalar(
        lambda a: noted(a, known).misfit(criterion), bounds=bounds, method="bounded", options={"xatol": 1e-4}
    )
    return best_mode(serial.model_at(serial.estimate)), serial


def _plausible_steps(serial: SerialFit) -> Array:
    misfits, sd, (low, high) = dict(serial.misfits), len(serial.series.gaps) ** -0.5, serial.series.limits

    def is_plausible(a: float) -> bool:
        if a not in misfits:
            misfits[a] = best_mode(serial.summary_at(a)).misfit()
        return bool(
            misfits[a] - 2 * log_prior(np.array(a))
            < min(m - 2 * log_prior(np.array(b)) for b, m in misfits.items()) + 20
        )

    plausible = [a for a in list(misfits) if is_plausible(a)]
    first, last = min(plausible), max(plausible)
    for step in sd * 1.5 ** np.arange(1, 30):
        first, last = (
            end if not is_plausible(end) else np.clip(end + sign * step, low, high)
            for end, sign in ((first, -1), (last, 1))
        )
    return np.linspace(first, last, int(np.clip((last - first) / sd, 16, 48)))
