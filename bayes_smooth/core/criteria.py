"""Criteria for the smoothness of any linear smoother. Each is a mean, and lower is better."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, namespace


class Evidence(NamedTuple):
    """What a criterion judges. `dispersion` is σ², as Cp takes it; `known` says that it is not an estimate."""

    deviance: Any
    edf: Any
    n: int
    dispersion: Any = 1.0
    known: bool = False


def gcv(fit: Evidence) -> Array:
    """n D / (n − edf)², for the deviance D."""
    return _over(fit.n * fit.deviance, fit.n - fit.edf, power=2)


def cp(fit: Evidence) -> Array:
    """(D + 2 σ² edf) / n."""
    return (fit.deviance + 2 * fit.dispersion * fit.edf) / fit.n


def aic(fit: Evidence) -> Array:
    """misfit + 2 m / n, where m is edf, plus one for an estimated σ."""
    return _misfit(fit) + 2 * _parameters(fit) / fit.n


def aicc(fit: Evidence) -> Array:
    """misfit + 2 m / (n − m − 1) (Hurvich, Simonoff and Tsai 1998)."""
    return _misfit(fit) + _over(2 * _parameters(fit), fit.n - _parameters(fit) - 1)


def bic(fit: Evidence) -> Array:
    """misfit + log(n) m / n."""
    return _misfit(fit) + namespace(fit.deviance).log(fit.n) * _parameters(fit) / fit.n


def _misfit(fit: Evidence) -> Array:
    """−2 log-likelihood / n, up to a constant: D / n, or its log when σ is estimated."""
    return fit.deviance / fit.n if fit.known else namespace(fit.deviance).log(fit.deviance / fit.n)


def _parameters(fit: Evidence) -> Array:
    return fit.edf + (0 if fit.known else 1)


def _over(numerator: Array, room: Array, power: int = 1) -> Array:
    """numerator / roomᵖ, or infinity where the fit has used up the degrees of freedom."""
    xp = namespace(numerator)
    return xp.where(room > 1e-8, numerator / xp.maximum(room, 1e-8) ** power, xp.inf)


CRITERIA: dict[str, Callable[[Evidence], Array]] = {"gcv": gcv, "cp": cp, "aic": aic, "aicc": aicc, "bic": bic}
# These have the units of a squared error. Any other criterion is on the scale of −2 log-likelihood / n.
IN_SQUARES = ("gcv", "gcv_squared", "cv", "cp")


def in_valley(values: Array) -> Array:
    """Which values are local minima along the last axis. Its ends count."""
    padded = np.full((*values.shape[:-1], values.shape[-1] + 2), np.inf)
    padded[..., 1:-1] = values
    return (values < padded[..., :-2]) & (values <= padded[..., 2:])


def valleys(values: Array) -> Array:
    """The positions of a sequence's local minima, lowest first."""
    found = in_valley(values).nonzero()[0]
    return found[values[found].argsort()] if len(found) else np.array([len(values) - 1])


_NEARBY, _SIDES = np.linspace(-1, 1, 33), np.array([[-1], [0], [1]])


def global_minimum(objective: Callable[[Array], Array], grid: Array) -> float:
    """Where a vectorised function is least: an even grid finds its valleys, and the three best are refined."""
    nearby = _around(grid, valleys(objective(grid))[:3, None])
    values = objective(nearby)
    best = int(values.argmin())
    if 0 < best % len(_NEARBY) < len(_NEARBY) - 1 and grid[0] < nearby[best] < grid[-1]:
        left, middle, right = values[best - 1 : best + 2].tolist()
        if 0 < (curvature := left - 2 * middle + right) < np.inf:
            return float(nearby[best] + (nearby[best + 1] - nearby[best]) * (left - right) / (2 * curvature))
    return float(nearby[best])


def global_minima(objective: Callable[[Any, Array], Array], grid: Array) -> Array:
    """The same for many functions, where objective(rows, places) has a row for each one chosen.

    The functions with a valley at one place are refined together, since they can share most of the work.
    """
    is_valley = in_valley(objective(slice(None), grid))
    found, least = np.full(len(is_valley), grid[-1]), np.full(len(is_valley), np.inf)
    for place in np.flatnonzero(is_valley.any(0)):
        rows, nearby = is_valley[:, place].nonzero()[0], np.unique(_around(grid, place))
        values = objective(rows, nearby)
        best = values.argmin(1)
        left, middle, right = values[np.arange(len(rows)), np.clip(best + _SIDES, 0, len(nearby) - 1)]
        curvature = left - 2 * middle + right
        is_bowl = (best > 0) & (best < len(nearby) - 1) & (curvature > 0) & (curvature < np.inf)
        shift = np.divide(left - right, 2 * curvature, out=np.zeros(len(rows)), where=is_bowl)
        found[rows] = np.where(middle < least[rows], nearby[best] + (nearby[1] - nearby[0]) * shift, found[rows])
        least[rows] = np.minimum(least[rows], middle)
    return found


def _around(grid: Array, places: Any) -> Array:
    return np.minimum(np.maximum(grid[places] + (grid[1] - grid[0]) * _NEARBY, grid[0]), grid[-1]).ravel()
