"""What lone and additive local fits share behind the `Smoother` interface: chiefly, how bands are put together."""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bayes_smooth.choose.scatter import Scatter
from bayes_smooth.core.arrays import Array, chunks, joined
from bayes_smooth.core.criteria import CRITERIA
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.memory import remembered
from bayes_smooth.core.sizes import check_size
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Points
from bayes_smooth.families import Family
from bayes_smooth.local.fit import RowFit
from bayes_smooth.local.noise import NoiseByRank
from bayes_smooth.local.selection import Search
from bayes_smooth.posterior.marginals import Band, student_quantile
from bayes_smooth.posterior.mixture import scale_ratios
from bayes_smooth.results import bands
from bayes_smooth.results.new_observations import new_observation
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.response_scale import on_response_scale
from bayes_smooth.results.spline_smoother import Correlation

DRAWS = 4000
_FEWEST_DOF = 4.0


@dataclass(frozen=True)
class LocalSmoother:
    """`follows_noise` lets the bands allow for uneven noise, where the residuals show it.

    If `is_noise_open`, the data were asked about correlated and extra noise, and `noise_notes` say what they showed.
    The `frame` then has the family and weights that allow for it, which for proportions are those of the `scatter`.
    """

    frame: Frame
    method: str
    seed: int
    follows_noise: bool
    fit: RowFit
    _: KW_ONLY
    is_noise_open: bool = False
    scatter: Scatter | None = None
    noise_notes: tuple[str, ...] = ()

    converged = True  # A fit that does not converge is refused.
    sampling = None
    draw_count = DRAWS

    # What a subclass provides. `corrected` asks for the fit less its bias, with variances that follow `noise`.

    def estimates(self, rows: Points, quantity: Quantity, corrected: bool) -> tuple[Array, Array]:
        """The estimate on the link scale, and its sd in units of σ."""
        raise NotImplementedError

    def error_draws(self, quantity: Quantity, corrected: bool) -> Array:
        """A row for each draw of the errors behind the estimate, in units of σ. They never change."""
        raise NotImplementedError

    def error_rows(self, rows: Points, quantity: Quantity, corrected: bool) -> bands.LinearRows:
        """What takes the `error_draws` to the estimate's error at the rows."""
        raise NotImplementedError

    def noise_points(self, rows: Points) -> Array:
        raise NotImplementedError

    def grid(self, quantity: Quantity) -> Array:
        raise NotImplementedError

    def smoother_matrix(self, rows: Points) -> Array:
        raise NotImplementedError

    def rivals(self, window_step: float, lam_step: float) -> list[Callable[[], RowFit]]:
        """For each window and λ that the data chose, the fits with it divided and then multiplied by its step."""
        raise NotImplementedError

    # What follows.

    @property
    def edf(self) -> float:
        return self.fit.edf

    @property
    def df_residual(self) -> float:
        return self.fit.df_residual

    @property
    def sigma(self) -> float:
        return math.sqrt(self.fit.dispersion)

    @property
    def deviance(self) -> float:
        return self.fit.deviance

    def predictors(self, rows: Points, quantity: Quantity) -> np.ndarray:
        return np.vstack([self.band(rows, BandRequest(quantity, bias="ignore")).estimate, self.draws(rows, quantity)])

    @property
    def family(self) -> Family:
        return self.fit.likelihood.family

    @property
    def shapes(self) -> dict[str, float]:
        found = self.frame.schema.family.named(self.fit.likelihood.shape)
        return found if self.serial is None else found | {"rho": self.serial.rho}

    @property
    def serial(self) -> Correlation | None:
        if (errors := self.fit.likelihood.errors) is None:
            return None
        rho = float(errors.filter.sharing.correlation(1.0))
        return Correlation(number=0.0, rho=rho, lower=np.nan, upper=np.nan, numbers=np.zeros(1), rhos=np.array([rho]))

    @property
    def noise(self) -> NoiseByRank | None:
        return self.fit.noise if self.follows_noise else None

    @property
    def notes(self) -> tuple[str, ...]:
        notes = ['The bands allow for smoothing bias; predict(bias="ignore") gives the classical interval.']
        if self.noise is not None:
            fold = math.exp(np.ptp(self.noise.limits) / 2)
            notes.append(f"The noise is uneven: its sd varies {fold:.1f}-fold. The bands follow it, but se does not.")
        return (*notes, *self.noise_notes)

    @property
    def clean_response(self) -> Array:
        """The frame's response, or a robust fit's pseudo-values, in which outliers cannot hide a correlation."""
        if self.fit.robustness is None:
            return self.frame.response
        return self.frame.response + self.fit.sample.unsort(self.fit.working[0] - self.fit.sample.y)

    def noise_variances(self, rows: Points) -> Any:
        if self.scatter is not None:
            return self.scatter.of_new_rows(self.frame.schema.weights_at(rows))
        return 1.0 if self.noise is None else self.noise.factor(self.noise_points(rows))

    def period(self, quantity: Quantity) -> float | None:
        return None

    def leverage(self) -> Array:
        return self.fit.sample.unsort(self.fit.leverage)

    @one_thread
    def eigenvalues(self) -> Array:
        """The real parts of the smoother matrix's eigenvalues, since a local smoother is not symmetric."""
        check_size("The smoother matrix", 10 * self.frame.n, self.frame.n, "Inspect a fit to fewer rows.")
        return np.sort(np.linalg.eigvals(self.smoother_matrix(self.frame.used)).real)[::-1]

    @one_thread
    def band(self, rows: Points, request: BandRequest) -> Band:
        """Bounds lie a multiple of the corrected fit's se beyond both the estimate and that fit.

        The interval about the corrected fit alone covers too seldom once the data have chosen the window, and it can
        leave out the estimate.
        """
        family, quantity, corrected = (
            self.frame.schema.family,
            request.quantity.on_link_scale(),
            request.bias == "allow",
        )
        estimate, sd = self.estimates(rows, quantity, False)
        centre, spread = self.estimates(rows, quantity, True) if corrected else (estimate, sd)
        se, spread = self.sigma * sd, self.sigma * spread
        if request.band == "prediction":
            weights = self.frame.schema.weights_at(rows)
            even = self.fit.dispersion / weights
            weights = weights / self.noise_variances(rows) if corrected or self.scatter else weights
            if not family.is_least_squares:
                mean = on_response_scale(bands.normal(estimate, se, request.level), family)
                return self._new_outcomes(mean, centre, spread, weights, request.level)
            se, spread = np.sqrt(se**2 + even), np.sqrt(spread**2 + self.fit.dispersion / weights)
        multiplier = student_quantile(self.dof(corrected), (1 + request.level) / 2)
        if request.band == "simultaneous":
            multiplier = max(multiplier, self.multiplier(quantity, corrected, request.level))
        reach = multiplier * spread
        band = Band(estimate, se, np.minimum(estimate, centre) - reach, np.maximum(estimate, centre) + reach)
        return band if request.quantity.scale == "link" else on_response_scale(band, family)

    def dof(self, corrected: bool) -> float:
        """The degrees of freedom of a band's t. The classical interval is a normal one.

        Correlated rows count for as many independent ones as would give the same fit the same optimism.
        """
        if corrected and self.fit.likelihood.errors is not None:
            return max(self.fit.noise_left / self.fit.inflation.optimism, _FEWEST_DOF)
        return self.df_residual if corrected and self.frame.schema.family.has_dispersion else math.inf

    @one_thread
    def draws(self, rows: Points, quantity: Quantity) -> Array:
        """The corrected curve plus draws of its sampling error."""
        check_size("The draws", DRAWS, rows.count, "Ask for fewer points.")
        errors = self.error_rows(rows, quantity, True).times(self.error_draws(quantity, True))
        return (
            self.estimates(rows, quantity, True)[0]
            + self.sigma * self._sigma_ratios(True)[: len(errors), None] * errors
        )

    def draw_batches(self, rows: Points, quantity: Quantity) -> Iterator[Array]:
        yield self.draws(rows, quantity)

    def multiplier(self, quantity: Quantity, corrected: bool, level: float) -> float:
        return float(np.quantile(self._largest(quantity, corrected), level))

    def path_table(self, search: Search, along: str, values: Any, unit: float = 1.0) -> dict[str, Array]:
        if not all(0 < value < 1e150 for value in values):
            raise SmoothError(f"Each {along} must be a finite number above zero. Remove the others.")
        table = search.table(float(value) / unit for value in values)
        names = ["edf", "df_residual", "rss", "cv", *CRITERIA]
        if not self.frame.schema.family.is_least_squares:
            table |= {"rss": table["squared_error"], "deviance": table["rss"]}
            names += ["deviance", "gcv_squared"]
        return {along: np.array(values)} | {name: table[name] for name in names}

    @remembered
    def _largest(self, quantity: Quantity, corrected: bool) -> Array:
        """`largest_errors`, with the doubt about σ."""
        largest = self.largest_errors(quantity, corrected)
        return largest * self._sigma_ratios(corrected)[: len(largest)]

    def largest_errors(self, quantity: Quantity, corrected: bool) -> Array:
        """Each draw's largest standardised error, in order."""

        def standardised(some: Points) -> bands.LinearRows:
            sd = self.estimates(some, quantity, corrected)[1]
            return self.error_rows(some, quantity, corrected).scaled(1 / (sd + 1e-300), float)

        rows = bands.rows_to_hold(self.frame.schema, quantity, self.grid, lambda: self.frame.used)
        return np.sort(bands.largest_deviations(standardised, rows.batches(128), self.error_draws(quantity, corrected)))

    def _sigma_ratios(self, corrected: bool) -> Array:
        """Draws of σ over its estimate."""
        return scale_ratios(self.dof(corrected), DRAWS, np.random.default_rng([self.seed, 1]))

    def _new_outcomes(self, mean: Band, centre: Array, spread: Array, weights: Array, level: float) -> Band:
        likelihood, scores = self.fit.likelihood, bands.normal_scores(128)
        shape = np.log([max(self.sigma, 1e-12)]) if likelihood.family.has_dispersion else likelihood.shape
        shapes = np.repeat(shape[:, None], len(scores), axis=1)

        def outcomes(rows: slice) -> Band:
            eta, own = centre[rows, None] + spread[rows, None] * scores, Band(*(column[rows] for column in mean))
            return new_observation(likelihood.family, own, eta, shapes, weights[rows], level)

        return Band(*joined(map(outcomes, chunks(len(centre), len(scores)))))
