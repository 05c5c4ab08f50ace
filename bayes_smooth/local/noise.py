"""Uneven noise, for the bands of a local fit: log σ² as a polynomial in each predictor's rank."""

from dataclasses import dataclass

import numpy as np

from bayes_smooth.choose.noise_test import uneven_along
from bayes_smooth.core import thresholds
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import column

DEGREES = (1, 2, 3, 4, 6, 9)


@dataclass(frozen=True)
class NoiseByRank:
    quantiles: np.ndarray
    """Of shape (predictors, levels). They turn x into ranks, so the noise stays level beyond the data."""
    coefficients: np.ndarray
    limits: np.ndarray
    """The least and greatest log σ² among the rows."""

    def factor(self, x: np.ndarray) -> np.ndarray:
        """σ²(x) as a multiple of the mean noise variance."""
        degree = (len(self.coefficients) - 1) // len(self.quantiles)
        return np.exp((_features(self.quantiles, x, degree) @ self.coefficients).clip(*self.limits))


def uneven_noise(x: np.ndarray, squares: np.ndarray) -> NoiseByRank | None:
    """A model for the squared standardised residuals, or None without evidence that their size depends on x.

    It is a gamma regression, whose degree is chosen by a penalty of three for each coefficient.
    """
    n, predictors = len(x), x[0].size
    degrees = [degree for degree in DEGREES if 15 * predictors * degree <= n]
    if not degrees or not _is_uneven(x.reshape(n, predictors), squares):
        return None
    squares, group = squares / squares.mean(), 1
    if x.ndim == 1 and (group := n // thresholds.POOLED_NOISE_ROWS + 1) > 1:
        # Sorted neighbours can be pooled.
        kept = n // group * group
        x, squares = x[group // 2 : kept : group], squares[:kept].reshape(-1, group).mean(axis=1)
    ordered = np.sort(x.reshape(len(x), -1), axis=0)
    quantiles = ordered[np.linspace(0, len(x) - 1, 17).round().astype(int)].T
    features = _features(quantiles, x, degrees[-1])
    # The ridge keeps the factor regular when ties leave fewer ranks than terms.
    whitener = np.linalg.inv(np.linalg.cholesky(features.T @ features + 1e-6 * np.eye(features.shape[1])))
    basis, sizes = features @ whitener.T, 1 + predictors * np.array(degrees)

    squares = np.maximum(squares, 1e-4)
    coefficients, best = np.zeros(0), (np.inf, np.zeros(0))
    for size in sizes:
        coefficients = np.append(coefficients, np.zeros(size - len(coefficients)))
        for _ in range(50):
            step = (squares * np.exp(-basis[:, :size] @ coefficients) - 1) @ basis[:, :size]
            change = np.abs(basis[:, :size] @ step).max()
            coefficients += step / (1 + change)
            if change < 0.02:
                break
        log_variance = basis[:, :size] @ coefficients
        score = group * np.sum(squares * np.exp(-log_variance) + log_variance) + 3 * size
        best = min(best, (score, coefficients @ whitener[:size, :size]), key=lambda pair: pair[0])
        if len(best[1]) + 2 * predictors <= size:
            break
    log_variance = features[:, : len(best[1])] @ best[1]
    return NoiseByRank(quantiles, best[1], np.array([log_variance.min(), log_variance.max()]))


def _is_uneven(x: np.ndarray, squares: np.ndarray) -> bool:
    """Whether the size of the residuals changes along any column of x."""
    if len(x) < thresholds.FEWEST_ROWS_FOR_NOISE or not np.ptp(squares) > 1e-9 * squares.mean():
        return False
    if len(x) > thresholds.SCREENED_ROWS:
        rows = np.random.default_rng(0).integers(len(x), size=thresholds.SCREENED_ROWS)
        x, squares = x[rows], squares[rows]
    columns = {f"x{at}": values for at, values in enumerate(x.T)}
    formula = Formula("", None, (), tuple((column(name),) for name in columns))
    return bool(uneven_along(formula, columns, np.sqrt(squares)))


def _features(quantiles: np.ndarray, x: np.ndarray, degree: int) -> np.ndarray:
    """A constant, then the Chebyshev polynomials of each predictor's rank, in order of degree."""
    levels = np.linspace(-1, 1, quantiles.shape[1])
    columns = x.reshape(len(x), len(quantiles)).T
    ranks = np.stack([np.interp(column, knots, levels) for column, knots in zip(columns, quantiles, strict=True)])
    terms = np.polynomial.chebyshev.chebvander(ranks, degree).T
    return np.column_stack([terms[0, :, 0], *terms[1:]])
