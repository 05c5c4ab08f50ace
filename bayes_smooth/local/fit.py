"""What every local fit knows about its own rows; and the fit of one `lo()` alone, with its robust iterations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.core.memory import remembered
from bayes_smooth.core.runs import middle_places
from bayes_smooth.local.correlated_nodes import CorrelatedNodes
from bayes_smooth.local.likelihood import LocalLikelihood
from bayes_smooth.local.noise import NoiseByRank, uneven_noise
from bayes_smooth.local.polynomial import LocalPolynomial
from bayes_smooth.local.sample import SortedRows
from bayes_smooth.local.surface import LocalSurface, polynomial_kind
from bayes_smooth.local.windows import Window

REWEIGHTINGS = 3
# So many rows stand for the rest in the ratios of an `Inflation`.
_PROBED_ROWS = 60


class Inflation(NamedTuple):
    """What errors with the correlation matrix R do to a smoother S, against independent ones.

    `optimism` is tr SR / tr S, for how closely the fit follows its own noise. `variance` is tr SRSᵀ / tr SSᵀ.
    """

    optimism: float = 1.0
    variance: float = 1.0


@dataclass(frozen=True)
class RowFit:
    """Arrays over rows are in the sample's order. `robustness` is a factor on each row's weight, or None."""

    sample: SortedRows
    likelihood: LocalLikelihood
    robustness: np.ndarray | None

    @cached_property
    def eta(self) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def close_eta(self) -> np.ndarray:
        """η row by row, where `eta` itself need only serve for sums over the rows."""
        return self.eta

    @cached_property
    def sd(self) -> np.ndarray:
        """The standard deviation of η, in units of σ."""
        raise NotImplementedError

    @cached_property
    def influence(self) -> np.ndarray:
        """The leverage that each row would have at unit weight."""
        raise NotImplementedError

    def correlated_inflation(self) -> Inflation:
        """Under the likelihood's `errors`."""
        raise NotImplementedError

    @cached_property
    def inflation(self) -> Inflation:
        return Inflation() if self.likelihood.errors is None else self.correlated_inflation()

    @property
    def optimism(self) -> float:
        """tr SR, which a criterion charges in place of the edf (Francisco-Fernández and Opsomer 2005)."""
        return self.edf * self.inflation.optimism

    @cached_property
    def noise_left(self) -> float:
        """The expected sum of `squares` over σ², n − 2 tr SR + tr SRSᵀ."""
        if self.likelihood.errors is None:
            return self.df_residual
        n = len(self.sample)
        left = n - 2 * self.optimism + self.inflation.variance * (self.df_residual - n + 2 * self.edf)
        return max(left, self.df_residual / 100)

    @cached_property
    def leverage(self) -> np.ndarray:
        return np.minimum(self.influence * self.sample.weights_under(self.robustness), 1)

    @cached_property
    def edf(self) -> float:
        return float(self.leverage.sum())

    @cached_property
    def freedom(self) -> np.ndarray:
        """The variance of each standardised residual, 1 − 2 S_ii + ‖l(x_i)‖², in units of σ²."""
        return np.maximum(1 - 2 * self.leverage + self.sd**2 * self.working[1], 0)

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
        if self.likelihood.family.is_least_squares:
            return sample.y if self.robustness is None else self.pseudo_values(), sample.weights
        response, information = self.likelihood.working(sample.y, self.eta)
        return response, information * sample.weights

    @cached_property
    def squares(self) -> np.ndarray:
        """The squared Pearson residuals."""
        return self.working[1] * np.square(self.working[0] - self.eta)

    @cached_property
    def dispersion(self) -> float:
        """A fit absorbs much of correlated noise, so the shapes of a family for counts then understate it."""
        if not self.likelihood.family.has_dispersion and self.likelihood.errors is None:
            return 1.0
        ratio = float(self.squares.sum()) / max(self.noise_left, 1e-8)
        return ratio if self.likelihood.family.has_dispersion else max(ratio, 1.0)

    @cached_property
    def noise(self) -> NoiseByRank | None:
        if not self.likelihood.family.has_dispersion:
            return None
        if self.likelihood.errors is not None:
            return uneven_noise(self.sample.x, self.whitened_residuals()[self.sample.order] ** 2)
        return uneven_noise(self.sample.x, self.squares / np.maximum(self.freedom, 0.05))

    def whitened_residuals(self) -> np.ndarray:
        """Pearson's residuals without the correlation of the likelihood's `errors`, in the order of the frame."""
        assert self.likelihood.errors is not None
        response, weights = map(self.sample.unsort, self.working)
        return self.likelihood.errors.whitener(weights) @ (response - self.sample.unsort(self.eta))

    def bisquare(self) -> np.ndarray | None:
        """(1 − (r / (6 median |r|))²)₊², for the residuals r; None if the median residual is about zero."""
        sizes = np.abs(self.sample.y - self.close_eta)
        cutoff, responses = 6 * np.median(sizes), np.abs(self.sample.y)
        room = cutoff - 1e-7 * sizes.mean()
        if room <= 1e-13 * responses.max() and room <= 1e-13 * np.median(responses):
            return None
        # The floor lets a window that holds only outliers fall back on its plain fit.
        return np.maximum(1 - np.minimum(sizes / cutoff, 1) ** 2, 1e-5) ** 2

    def pseudo_values(self) -> np.ndarray:
        """η + ψ(r) / mean ψ′(r), for the bisquare's ψ."""
        if (weights := self.bisquare()) is None:
            return self.sample.y
        return self.close_eta + (self.sample.y - self.close_eta) * weights / np.mean(5 * weights - 4 * np.sqrt(weights))


Fitted = TypeVar("Fitted", bound=RowFit)


def reweighted(fit: Fitted, refit: Callable[[np.ndarray], Fitted]) -> Fitted:
    """The robust iterations. `refit` takes a factor on each row's weight."""
    for _ in range(REWEIGHTINGS):
        if (robustness := fit.bisquare()) is None:
            break
        fit = refit(robustness)
    return fit


@dataclass(frozen=True)
class LocalFit(RowFit):
    polynomial: LocalPolynomial

    @classmethod
    def of(cls, sample: SortedRows, window: Window, likelihood: LocalLikelihood, robust: bool = False) -> "LocalFit":
        def fit(robustness: np.ndarray | None) -> "LocalFit":
            return cls(
                sample,
                likelihood,
                robustness,
                polynomial_kind(sample, window).of(sample, window, likelihood, robustness),
            )

        return reweighted(fit(None), fit) if robust else fit(None)

    @cached_property
    def rows(self) -> np.ndarray:
        """η, `sd` and `influence`."""
        return (
            self.polynomial.roughly_at_rows()
            if isinstance(self.polynomial, LocalSurface)
            else self.polynomial.at_rows()
        )

    @cached_property
    def close_rows(self) -> np.ndarray:
        return self.polynomial.at_rows() if isinstance(self.polynomial, LocalSurface) else self.rows

    @cached_property
    def close_eta(self) -> np.ndarray:
        return self.close_rows[0] if isinstance(self.polynomial, LocalSurface) else self.eta

    @cached_property
    def eta(self) -> np.ndarray:
        # A large fit is often wanted for its curve alone, at a third of the cost.
        is_long = len(self.sample) > thresholds.LONG_LOCAL_FIT
        is_alone = is_long and "rows" not in vars(self) and self.polynomial.is_tabulated
        return (self.polynomial.at_rows(1) if is_alone else self.rows)[0]

    @cached_property
    def sd(self) -> np.ndarray:
        return self.rows[1]

    @cached_property
    def influence(self) -> np.ndarray:
        return self.rows[2]

    def correlated_inflation(self) -> Inflation:
        errors, n = self.likelihood.errors, len(self.sample)
        assert errors is not None
        rows = np.unique(middle_places(n, _PROBED_ROWS))
        nodes, weights = CorrelatedNodes.condensed(self.polynomial, errors), self.working[1][rows]
        found = nodes.moments(self.sample.x[rows], cells=errors.places[self.sample.order[rows]])
        shared = np.sqrt(weights) @ found.with_cells / (self.influence[rows] @ self.sample.weights[rows])
        return Inflation(
            optimism=max(1 - errors.share + shared, 1.0),
            variance=(weights @ found.correlated) / (weights @ found.independent),
        )

    @remembered
    def corrected(self, derivative: int, follows_noise: bool) -> LocalPolynomial:
        """The fit that the bands rest on."""
        noise = self.noise.factor(self.polynomial.nodes.x) if follows_noise and self.noise else None
        return self.polynomial.corrected(derivative, noise)
