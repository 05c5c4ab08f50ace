"""What an engine hands to a `Fit`. Splines and local fits each implement it."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.schema import Points
from bayes_smooth.families import Family
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.request import BandRequest


class Smoother(Protocol):
    """A fitted function of the predictors, which gives any `Quantity` with its band and draws."""

    @property
    def method(self) -> str: ...

    @property
    def edf(self) -> float: ...

    @property
    def df_residual(self) -> float: ...

    @property
    def sigma(self) -> float: ...

    @property
    def deviance(self) -> float: ...

    @property
    def converged(self) -> bool: ...

    @property
    def sampling(self) -> Any:
        """The sampler's diagnostics, or None."""

    @property
    def noise(self) -> Any:
        """The fitted curve for uneven noise, or None."""

    @property
    def serial(self) -> Any:
        """The fitted AR(1) correlation, or None."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the summary."""

    @property
    def family(self) -> Family:
        """The one that was fitted, which the data may have chosen in place of the call's."""

    @property
    def shapes(self) -> Mapping[str, float]:
        """The family's parameters other than σ, such as θ."""

    @property
    def curves(self) -> Mapping[str, tuple[str, ...]]:
        """The columns that each smooth term depends on, by label."""

    def terms(self) -> Mapping[str, Mapping[str, float]]:
        """By label: "edf", and whichever of "lam", "sd", "span" and "bandwidth" apply."""

    def coefficients(self, level: float) -> tuple[list[str], Band]: ...

    def mean(self, rows: Points) -> Array:
        """The estimate on the response scale, without the cost of a band."""

    def band(self, rows: Points, request: BandRequest) -> Band:
        """The estimate, its se and its bounds. No row's result depends on the other rows."""

    def draws(self, rows: Points, quantity: Quantity) -> Array:
        """Draws of the curve on the link scale, of shape (draws, rows). Draw i is the same curve at every call."""

    def predictors(self, rows: Points, quantity: Quantity) -> Array:
        """Every linear predictor of a quantity, as the family takes them: at the estimate, and then in each draw."""

    @property
    def draw_count(self) -> int:
        """The most draws that `draws` gives."""

    def draw_batches(self, rows: Points, quantity: Quantity) -> Iterator[Array]:
        """The `draws`, a few whole curves at a time."""

    def noise_variances(self, rows: Points) -> Any:
        """σ²(x) / σ², with a row for each draw if the noise curve was sampled."""

    def grid(self, quantity: Quantity) -> Array:
        """Increasing values across the data's range, close enough to resolve a curve of one predictor."""

    def period(self, quantity: Quantity) -> float | None: ...

    def leverage(self) -> Array:
        """The diagonal of the smoother matrix, for each row used."""

    def smoother_matrix(self, rows: Points) -> Array:
        """The weight of each response in the estimate at each of `rows`: shape (rows, rows used)."""

    def respond(self, rows: Points, y: Array) -> tuple[Array, Array]:
        """For Gaussian fits, with no n × n matrix: Σ l_i y_i at `rows`, and the variance over σ², Σ l_i² / w_i."""

    def eigenvalues(self) -> Array:
        """The smoother matrix's eigenvalues, largest first. Those that are zero by construction may be left out."""

    def path(self, term: str | None, along: str | None, values: Array | None) -> Mapping[str, Any]:
        """The columns of `Fit.path`. `along` is "lam", "span" or "bandwidth" when `values` are given."""


def fitted_shape(smoother: Smoother, family: Family | None = None, sigma: float | None = None) -> Array:
    """The estimates of σ and the other shapes, as the methods of the fitted family take them, or of another.

    A `sigma` that is given takes the place of the fitted one.
    """
    sigma = smoother.sigma + 1e-100 if sigma is None else sigma
    return (family or smoother.family).unconstrained({"sigma": sigma, **smoother.shapes})


def mean_variances(smoother: Any, rows: Points) -> Array:
    """The `noise_variances`, averaged over the draws if they have any."""
    return np.atleast_2d(smoother.noise_variances(rows)).mean(0)


def check_spline_path(along: str | None) -> None:
    """Refuse a path of a spline along anything but its λ."""
    if along not in (None, "lam"):
        raise SmoothError(f"A spline has no {along}. Give lam, or nothing for the whole path.")
