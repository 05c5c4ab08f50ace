"""A finished local fit at one window: its rows' statistics, robust iterations, and what its bands need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_smooth.local.likelihood import Likelihood
from bayes_smooth.local.noise import Noise, uneven_noise
from bayes_smooth.local.polynomial import LocalPolynomial
from bayes_smooth.local.sample import Sample
from bayes_smooth.local.windows import Window

REWEIGHTINGS = 3


@dataclass(frozen=True)
class LocalFit:
    """Arrays over rows are in the sample's sorted order."""

    polynomial: LocalPolynomial

    @classmethod
    def of(cls, sample: Sample, window: Window, likelihood: Likelihood, robust: bool = False) -> "LocalFit":
        fit = cls(LocalPolynomial.of(sample, window, likelihood))
        for _ in range(REWEIGHTINGS * robust):
            if (scaled := bisquare_scaled(sample.y - fit.eta, sample.y)) is None:
                break
            # The floor lets a window that holds only outliers fall back on its plain fit.
            fit = cls(LocalPolynomial.of(sample, window, likelihood, np.maximum((1 - scaled**2) ** 2, 1e-10)))
        return fit

    @property
    def sample(self) -> Sample:
        return self.polynomial.sample

    @property
    def likelihood(self) -> Likelihood:
        return self.polynomial.likelihood

    @cached_property
    def rows(self) -> np.ndarray:
        """At each row: η, its sd in units of σ, and the influence."""
        return self.polynomial.at_rows()

    @cached_property
    def eta(self) -> np.ndarray:
        # A large fit is often wanted for its curve alone, at a third of the cost.
        is_alone = "rows" not in vars(self) and len(self.sample) > 20_000 and self.polynomial.is_tabulated
        return (self.polynomial.at_rows(1) if is_alone else self.rows)[0]

    @cached_property
    def leverage(self) -> np.ndarray:
        return np.minimum(self.rows[2] * self.polynomial.fitting_weights, 1)

    @cached_property
    def edf(self) -> float:
        return float(self.leverage.sum())

    @cached_property
    def freedom(self) -> np.ndarray:
        """The variance of each standardised residual, 1 − 2 S_ii + ‖l(x_i)‖², in units of σ²."""
        return np.maximum(1 - 2 * self.leverage + self.rows[1] ** 2 * self.working[1], 0)

    @cached_property
    def df_residual(self) -> float:
        return float(self.freedom.sum())

    @cached_property
    def deviance(self) -> float:
        return self.likelihood.deviance(self.sample.y, self.eta, self.sample.weights)

    @cached_property
    def working(self) -> tuple[np.ndarray, np.ndarray]:
        """Working responses and weights. A robust fit has pseudo-values: the data it would fit by least squares."""
        sample = self.sample
        if self.polynomial.robustness is not None:
            return pseudo_values(sample.y, self.eta), sample.weights
        if self.likelihood.family.is_linear:
            return sample.y, sample.weights
        response, information = self.likelihood.working(sample.y, self.eta)
        return response, information * sample.weights

    @cached_property
    def squares(self) -> np.ndarray:
        """The squared Pearson residuals."""
        return self.working[1] * np.square(self.working[0] - self.eta)

    @cached_property
    def dispersion(self) -> float:
        return float(self.squares.sum()) / max(self.df_residual, 1e-8) if self.likelihood.family.has_dispersion else 1.0

    @cached_property
    def noise(self) -> Noise | None:
        if not self.likelihood.family.has_dispersion:
            return None
        return uneven_noise(self.sample.x, self.squares / np.maximum(self.freedom, 0.05))

    def corrected(self, derivative: int = 0) -> LocalPolynomial:
        """The fit that the bands rest on: corrected for bias, with variances that follow the noise."""
        if derivative not in self._corrected:
            noise = None if self.noise is None else self.noise.factor(self.polynomial.nodes.x)
            self._corrected[derivative] = self.polynomial.corrected(derivative, noise)
        return self._corrected[derivative]

    @cached_property
    def _corrected(self) -> dict[int, LocalPolynomial]:
        return {}


def bisquare_scaled(residuals: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """|r| / (6 median |r|), capped at one; None if the median residual is about zero."""
    sizes = np.abs(residuals)
    cutoff = 6 * np.median(sizes)
    if cutoff <= 1e-7 * sizes.mean() + 1e-13 * np.median(np.abs(y)):
        return None
    return np.minimum(sizes / cutoff, 1)


def pseudo_values(y: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """f + ψ(r) / mean ψ′(r), for the bisquare's ψ."""
    if (scaled := bisquare_scaled(y - fitted, y)) is None:
        return y
    inside = 1 - scaled**2
    return fitted + (y - fitted) * inside**2 / np.mean(inside * (1 - 5 * scaled**2))
