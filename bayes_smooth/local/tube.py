"""The tube formula: the multiplier that makes a band hold over a whole curve."""

import math

import numpy as np

from bayes_smooth.local.polynomial import LocalPolynomial


def tube_length(polynomial: LocalPolynomial, grid: np.ndarray, derivative: int) -> float:
    """κ, the length of the path that l(x) / ‖l(x)‖ traces on the unit sphere as x runs along the grid."""
    angles = []
    for found in polynomial.weights(grid, derivative):
        unit = found.scaled()
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        # Each window's weights are lined up with those of the window before it.
        place = found.nodes[1:] - found.nodes[:-1, :1]
        before = np.take_along_axis(unit[:-1], place.clip(0, unit.shape[1] - 1), axis=1)
        cosines = np.vecdot(before * ((place >= 0) & (place < unit.shape[1])), unit[1:])
        angles.append(np.arccos(cosines.clip(-1, 1)))
    return float(np.concatenate(angles).mean() * (len(grid) - 1))


def tube_multiplier(length: float, dof: float, level: float) -> float:
    """The c at which κ/π (1 + c²/ν)^(−ν/2) + 2 P(t_ν > c) falls to 1 − level (Sun and Loader 1994)."""
    from scipy.optimize import brentq
    from scipy.special import stdtr

    dof = min(dof, 1e8)

    def excess(log_c: float) -> float:
        c = math.exp(log_c)
        return length / math.pi * math.exp(-dof / 2 * math.log1p(c**2 / dof)) + 2 * stdtr(dof, -c) - (1 - level)

    return math.exp(brentq(excess, -50, 70, xtol=1e-11) if excess(70) < 0 else 70)
