"""Interpolation of a local fit in one predictor, on cells that are split until it is accurate.

A nearest-neighbour radius h(x) is jagged, and so is the fit, which no grid of modest size can follow. But the fit is
a smooth function of x and h together. So each cell has a polynomial in t, the place within the cell, and in r, the
departure of h from its chord across the cell; and h itself is always exact.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

TOLERANCE = 0.002  # At the trial points, in standard errors. Between them the error is up to five times as large.

_T = np.concatenate([-np.cos(np.linspace(0, np.pi, 7)), np.tile([-0.85, 0, 0.85], 2)])
_R = np.repeat([0.0, -1, 1], [7, 3, 3])
_TERMS = np.stack([_T**4, _T**3, _T**2, _T, _T**0, _R * _T**2, _R * _T, _R, _R**2])
_PROJECTIONS = np.linalg.pinv(_TERMS), np.linalg.pinv(_TERMS[:, :7])
_PROBES = np.linspace(-1, 1, 25)


@dataclass(frozen=True)
class Interpolant:
    edges: np.ndarray
    chords: np.ndarray
    """For each cell: its centre, its half-width, and the level and slope of its chord."""
    coefficients: np.ndarray
    """Of shape (quantities, terms, cells); NaN in a cell with too few rows to be worth interpolating."""

    @classmethod
    def build(
        cls,
        exact: Callable[[np.ndarray, np.ndarray], np.ndarray],
        radius: Callable[[np.ndarray], np.ndarray],
        edges: np.ndarray,
        x: np.ndarray,
        sigma: float,
        tolerance: float,
        is_constant: bool,
    ) -> "Interpolant":
        """Tabulate `exact(x, radius)`, whose rows are an estimate, its sd in units of `sigma`, and other scales.

        A radius that `is_constant` needs no trials off its chord.
        """
        trials = slice(7 if is_constant else None)
        t, r, terms, projection = _T[trials], _R[trials], _TERMS[:, trials], _PROJECTIONS[is_constant]
        left, right, finished = edges[:-1], edges[1:], []
        while len(left):
            centre, half = (left + right) / 2, (right - left) / 2
            radii = radius((centre[:, None] + half[:, None] * _PROBES).ravel()).reshape(len(left), -1)
            level, slope = (radii[:, -1:] + radii[:, :1]) / 2, (radii[:, -1:] - radii[:, :1]) / 2
            departure = np.abs(radii - level - slope * _PROBES).max(axis=1, keepdims=True)
            departure = np.maximum(1.3 * departure, 1e-4 * np.maximum(level, half[:, None]))
            trial_radii = np.maximum(level + slope * t + departure * r, 0)
            values = exact((centre[:, None] + half[:, None] * t).ravel(), trial_radii.ravel())
            values = values.reshape(-1, *trial_radii.shape)
            coefficients = values @ projection
            scales = np.concatenate([sigma * values[1:2], values[1:]])
            is_good = (np.abs(coefficients @ terms - values) <= tolerance * scales).all(axis=(0, 2))
            is_done = is_good | (np.searchsorted(x, right) - np.searchsorted(x, left) <= 3 * len(_T))
            coefficients[..., 5:] /= departure
            coefficients[..., 8:] /= departure
            coefficients[:, ~is_good] = np.nan
            chords = np.stack([left, centre, half, level[:, 0], slope[:, 0]])
            finished.append((chords[:, is_done], coefficients.swapaxes(1, 2)[..., is_done]))
            left, right = np.append(left[~is_done], centre[~is_done]), np.append(centre[~is_done], right[~is_done])
        chords, coefficients = (np.concatenate(parts, axis=-1) for parts in zip(*finished, strict=True))
        order = np.argsort(chords[0])
        return cls(np.append(chords[0, order], np.inf), chords[1:, order], coefficients[..., order])

    def read(self, at: np.ndarray, radius: np.ndarray, values: np.ndarray) -> None:
        """Fill the rows of `values` with the first quantities at the sorted points `at`, which lie within the table."""
        ends = at.searchsorted(self.edges)
        counts = ends[1:] - ends[:-1]
        centre, half, level, slope = self.chords
        t = (at - centre.repeat(counts)) / half.repeat(counts)
        r = radius - level.repeat(counts) - slope.repeat(counts) * t

        def polynomial(coefficients: np.ndarray) -> np.ndarray:
            result = coefficients[0].repeat(counts)
            for row in coefficients[1:]:
                result *= t
                result += row.repeat(counts)
            return result

        for row, terms in zip(values, self.coefficients, strict=False):
            np.multiply(polynomial(terms[5:8]) + r * terms[8].repeat(counts), r, out=row)
            row += polynomial(terms[:5])
