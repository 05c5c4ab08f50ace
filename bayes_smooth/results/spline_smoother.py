"""A fitted model of splines, parametric terms and random effects, behind the `Smoother` interface."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.choose.methods import BAYESIAN
from bayes_smooth.choose.noise_curve import NoiseCurve
from bayes_smooth.choose.scatter import Scatter
from bayes_smooth.core.arrays import Array, joined
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.cells import CellWhitener
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.families import Cox, Family, Tweedie
from bayes_smooth.families.links import LINKS
from bayes_smooth.posterior.draws import Draws
from bayes_smooth.posterior.interface import DrawTable, Posterior
from bayes_smooth.posterior.lam_spread import lam_spread
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.posterior.priors import Prior
from bayes_smooth.posterior.sampling.convergence import Convergence
from bayes_smooth.posterior.shaped import Shaped
from bayes_smooth.results.bands import rows_to_hold
from bayes_smooth.results.baseline import Baseline, baseline_of
from bayes_smooth.results.coefficients import effect_rows, fixed_effects, selection_table, terms_table
from bayes_smooth.results.curve_rows import curve_columns, grid_for, period_of
from bayes_smooth.results.drawn import Drawn
from bayes_smooth.results.fitted_model import NoRows
from bayes_smooth.results.forecasts import SeriesEnds, with_forecasts
from bayes_smooth.results.quantity import PREDICTION, Quantity
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.residual_law import ResidualLaw, residual_law
from bayes_smooth.results.smoother import check_spline_path, mean_variances
from bayes_smooth.results.spline_bands import SplineBands
from bayes_smooth.results.training import Training
from bayes_smooth.terms.layout import Layout

_MOST_EIGENVALUES = 2500
_OF_MEAN = BandRequest(Quantity(scale="response"))


class Correlation(NamedTuple):
    """AR(1) errors' correlation: the `number` that sets it, and ρ with its 95% interval (NaN for a point estimate).

    `numbers` are all those that the posterior has, in order, and `rhos` the ρ of each.
    """

    number: float
    rho: float
    lower: float
    upper: float
    numbers: Array
    rhos: Array


@dataclass(frozen=True)
class SplineSmoother:
    """Only `origin` may hold rows of data. `priors` are those on each λ, and `ends` are what forecasts start from.

    `deviations` caches each simultaneous band's `largest_deviations`. Without the rows, `lam_spread`,
    `residual_law` and `baseline` are the `kept_spread`, the `kept_law` and the `kept_baseline`.
    """

    schema: Schema
    layout: Layout
    posterior: Posterior
    method: str
    n: int
    deviance: float
    priors: tuple[Prior, ...]
    origin: Training | NoRows
    converged: bool = True
    sampling: Convergence | None = None
    notes: tuple[str, ...] = ()
    noise: NoiseCurve | None = None
    serial: Correlation | None = None
    scatter: Scatter | None = None
    ends: SeriesEnds | None = None
    kept_spread: Posterior | None = None
    kept_law: ResidualLaw | None = None
    kept_baseline: Baseline | None = None
    deviations: dict[Quantity, Array] = field(default_factory=dict, compare=False)

    @property
    def training(self) -> Training:
        if isinstance(self.origin, NoRows):
            raise SmoothError(self.origin.reason)
        return self.origin

    @property
    def edf(self) -> float:
        """A Cox model's intercept has no column, and does not count."""
        return float(self.posterior.influence.edf[isinstance(self.family, Cox) :].sum())

    @property
    def df_residual(self) -> float:
        return max(self.n - 2 * self.edf + self.posterior.influence.trace_of_square, 0.0)

    @property
    def sigma(self) -> float:
        free = self.posterior.free if isinstance(self.posterior, Shaped) else self.posterior
        shapes = free.draws.shape.T if isinstance(free, Draws) else free.shape
        return float(np.mean((self.family.constrained(shapes) | self._typical_parameters).get("sigma", 1.0)))

    @property
    def scale(self) -> float:
        """What λ is measured against. It is σ, unless that is a predictor, or is fitted in other units."""
        is_plain = self.family.is_simple and not isinstance(self.family, Tweedie)
        return self.sigma if is_plain else float(self.family.dispersion(self.posterior.shape) ** 0.5)

    @property
    def _typical_parameters(self) -> dict[str, float]:
        """Each of a joint family's parameters after the first, at the mean of its predictor over the rows."""
        each = zip(getattr(self.family, "parameters", ())[1:], self.layout.parametric[1:], strict=True)
        starts = {one: self.layout.places[term.label].start for one, term in each}
        return {one.name: float(LINKS[one.link].inverse(self.posterior.mean[at])) for one, at in starts.items()}

    @property
    def family(self) -> Family:
        return self.schema.family

    @property
    def shapes(self) -> dict[str, float]:
        varying = {"sigma", *dict(self.schema.formula.others)}
        found = {name: value for name, value in self._typical_parameters.items() if name not in varying}
        found |= self.schema.family.named(self.posterior.shape)
        return found if self.serial is None else found | {"rho": self.serial.rho}

    @property
    def curves(self) -> dict[str, tuple[str, ...]]:
        return curve_columns(self.layout)

    @property
    def lam(self) -> Array:
        """The λ of each penalty. One that the user set is reported as it was given."""
        return self.layout.with_given(np.exp(self.posterior.log_lam))

    def terms(self) -> dict[str, dict[str, float]]:
        table = terms_table(self.layout, self.posterior.influence.edf, self.lam, self.scale)
        if self.method in BAYESIAN and any(term.is_selected for term in self.layout.dense):
            chances = selection_table(self.layout, self.priors, self.posterior.without_levels.draws.log_lam)
            table = {label: figures | chances.get(label, {}) for label, figures in table.items()}
        return table

    @cached_property
    def lam_spread(self) -> Posterior | None:
        """A posterior for λ and σ, if there are random effects.

        A criterion's fit has none in a file of version 1, or if it is so exact that the posterior cannot be computed.
        """
        if self.method in BAYESIAN:
            return self.posterior
        if isinstance(self.origin, NoRows) or not self.schema.formula.random_labels:
            return self.kept_spread
        with one_thread, suppress(np.linalg.LinAlgError):
            return lam_spread(self.origin.inferred.mode, self.priors, self.posterior.seed)
        return None

    @cached_property
    def residual_law(self) -> ResidualLaw | None:
        """That of Gaussian noise which is open to the data, if it is clearly not normal."""
        if isinstance(self.origin, NoRows):
            return self.kept_law
        choice = self.origin.choice
        if not (self.family.is_least_squares and choice.settings.is_noise_open):
            return None
        used, y = choice.rows.sample.used, choice.rows.sample.response
        precisions = choice.rows.sample.weights / mean_variances(self, used)
        return residual_law((y - self.mean(used)) * np.sqrt(precisions))

    def coefficients(self, level: float) -> tuple[list[str], Band]:
        return fixed_effects(self.layout, lambda label: self.effects(label, level))

    @one_thread
    def effects(self, label: str, level: float) -> tuple[list[Any], Band]:
        """The coefficients of the parametric terms, or of one factor, by name."""
        names, rows = effect_rows(self.schema, self.layout, label)
        each = (self.posterior.marginals(rows.rows(some)).band(level) for some in self._bands.steps(rows.n, 256))
        return names, Band(*joined(each))

    @one_thread
    def mean(self, rows: Points) -> Array:
        return self.band(rows, _OF_MEAN).estimate if self.family.is_joint else self._bands.mean(rows)

    @one_thread
    def band(self, rows: Points, request: BandRequest) -> Band:
        if self.family.is_joint and (request.quantity.scale == "response" or request.band == "prediction"):
            return self.drawn(replace(request.quantity, scale="response")).band(rows, request)
        deviations = self.largest_deviations(request.quantity) if request.band == "simultaneous" else None
        band = self._bands.band(rows, request, deviations)
        if request.band == "prediction" and self.residual_law is not None:
            noise = self.sigma**2 * mean_variances(self, rows) / self.schema.weights_at(rows)
            band = self.residual_law.reshaped(band, noise, request.level, request.replicates)
        if request.band == "prediction" and self.ends is not None and request.quantity.is_prediction:
            return with_forecasts(self._bands, self.ends, rows, band, request.level)
        return band

    @one_thread
    def draws(self, rows: Points, quantity: Quantity) -> Array:
        return np.hstack(self._bands.each(rows, quantity, lambda _, design, offset: self._bands.drawn(design) + offset))

    @one_thread
    def predictors(self, rows: Points, quantity: Quantity) -> Array:
        """Of shape (1 + draws, rows), or for a joint family (1 + draws, K, rows)."""
        designs, mean = self.designs(rows, quantity), self.posterior.mean
        found = np.empty((1 + self.draw_count, len(designs), rows.count))
        for at, (design, offset) in enumerate(designs):
            found[0, at], found[1:, at] = design.times(mean), self._bands.drawn(design)
            found[:, at] += offset
        return found if self.family.is_joint else found[:, 0]

    def designs(self, rows: Points, quantity: Quantity) -> list[tuple[Design, Any]]:
        return self._bands.designs(rows, quantity)

    @property
    def at_rows(self) -> Array:
        """η at the estimate, as the family takes it, for each row used."""
        return self.training.model.sample.fitted(self.posterior.mean)

    def drawn(self, quantity: Quantity) -> Drawn:
        return Drawn(self.schema, self, quantity, self._observed)

    def _observed(self) -> Points:
        return (isinstance(self.origin, NoRows) and self.origin.sample) or self.training.model.frame.used

    @cached_property
    def baseline(self) -> Baseline | None:
        """That of a Cox model."""
        if isinstance(self.origin, NoRows) or not isinstance(self.family, Cox):
            return self.kept_baseline
        with one_thread:
            return baseline_of(self.origin.model, self.posterior.mean, self.posterior.log_lam)

    @property
    def draw_count(self) -> int:
        return self.posterior.count

    @property
    def parameter_draws(self) -> DrawTable:
        """The posterior's draws, or a refusal if they are too large to make."""
        return self._bands.draws

    def draw_batches(self, rows: Points, quantity: Quantity) -> Iterator[Array]:
        return self._bands.draw_batches(rows, quantity)

    def noise_variances(self, rows: Points) -> Any:
        return self._bands.noise_variances(rows)

    def grid(self, quantity: Quantity) -> Array:
        return grid_for(self.schema, self.layout, quantity)

    def period(self, quantity: Quantity) -> float | None:
        return period_of(self.schema, self.layout, quantity)

    @one_thread
    def leverage(self) -> Array:
        model, inverse, weights = self.training.model, self.posterior.influence.inverse, self._working_weights()
        if (whitener := model.frame.whitener) is None:
            return weights * model.sample.design.quadratic(inverse)
        if isinstance(whitener, CellWhitener):
            plain, whitened = self.layout.design(model.frame.columns, self.n).dense(), model.sample.design
            pulls = whitened._replace(
                raw=whitener.transposed_times(whitened.raw),
                values=None if plain.level is None else whitener.transposed_times(whitened.values),
            )
            return plain.bilinear(pulls, inverse)
        # S = X H⁻¹ Mᵀ, where M = Lᵀ W L X, and 4 xᵀAm = (x + m)ᵀA(x + m) − (x − m)ᵀA(x − m).
        from scipy.sparse import eye_array

        plain, precision = self.layout.design(model.frame.columns, self.n), whitener.T * weights @ whitener
        scale = precision.diagonal().mean()
        more, less = (
            plain.combined((eye_array(self.n) + sign / scale * precision).tocsr()).quadratic(inverse)
            for sign in (1, -1)
        )
        return scale * (more - less) / 4

    @one_thread
    def smoother_matrix(self, rows: Points) -> Array:
        model = self.training.model
        matrix = model.sample.design.times(self._solved(rows)) * self._working_weights()
        if isinstance(whitener := model.frame.whitener, CellWhitener):
            return whitener.transposed_times(matrix.T).T
        return matrix if whitener is None else matrix @ whitener

    @one_thread
    def respond(self, rows: Points, y: Array) -> tuple[Array, Array]:
        model = self.training.model
        y = y - self.schema.offset(model.frame.columns)
        y = y if model.frame.whitener is None else model.frame.whitener @ y
        cross = model.sample.design.transpose_times(model.sample.weights * y)

        def response(batch: Points, _: Design, offset: Any) -> Array:
            solved = self._solved(batch)
            return np.array([solved @ cross + offset, (model.sums.gram.times(solved) * solved).sum(1)])

        expected, variance = np.hstack(self._bands.each(rows, PREDICTION, response))
        return expected, variance

    @one_thread
    def eigenvalues(self) -> Array:
        """S = X H⁻¹ XᵀW shares its non-zero eigenvalues with the small matrix H⁻¹ XᵀWX."""
        if (size := len(self.posterior.mean)) > _MOST_EIGENVALUES:
            raise SmoothError(
                f"Eigenvalues are for models of up to {_MOST_EIGENVALUES:,} coefficients, not {size:,}. Use edf."
            )
        gram = self.training.model.sample.design.gram(self._working_weights())
        values = np.linalg.eigvals(self.posterior.solve(gram.times(np.eye(len(self.posterior.mean))))).real
        return np.clip(np.sort(values)[::-1][: self.n], 0, 1)

    @one_thread
    def path(self, term: str | None, along: str | None, values: Array | None) -> dict[str, Array]:
        check_spline_path(along)
        return self.training.path(term, values, self.posterior.log_lam)

    def _working_weights(self) -> Array:
        model = self.training.model
        if not model.family.is_simple:
            raise SmoothError(f"The {model.family.title} family has no linear smoother. Use edf, or check().")
        if model.family.is_least_squares:
            return model.sample.weights
        return model.family.working_weights(
            model.sample.predictor(self.posterior.mean), model.sample.weights, self.posterior.shape
        )

    def _solved(self, rows: Points) -> Array:
        return self.posterior.solve(self.layout.design(rows.columns, rows.count).transposed_matrix().T)

    @one_thread
    def largest_deviations(self, quantity: Quantity) -> Array:
        """What widens a quantity's pointwise band to a simultaneous one, on either scale."""
        if (found := self.deviations.get(quantity := quantity.on_link_scale())) is None:
            found = self._bands.largest_deviations(
                rows_to_hold(self.schema, quantity, self.grid, self._observed), quantity
            )
            # An average holds rows, and is made anew for each effect.
            if quantity.over is None:
                self.deviations[quantity] = found
        return found

    @cached_property
    def _bands(self) -> SplineBands:
        return SplineBands(self.schema, self.layout, self.posterior, self.noise, self.n, self.scatter)
