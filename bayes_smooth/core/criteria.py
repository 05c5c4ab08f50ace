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
    dispersion: float = 1.0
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


def valleys(values: Array) -> Array:
    """The positions of a sequence's local minima, lowest first. Its ends count."""
    padded = np.concatenate([[np.inf], values, [np.inf]])
    found = ((values < padded[:-2]) & (values <= padded[2:])).nonzero()[0]
    return found[values[found].argsort()] if len(found) else np.array([len(values) - 1])


_NEARBY = np.linspace(-1, 1, 33)


def global_minimum(objective: Callable[[Array], Array], grid: Array) -> float:
    """Where a vectorised function is least: an even grid finds its valleys, and the three best are refined."""
    centres = grid[valleys(objective(grid))[:3], None]
    nearby = np.minimum(np.maximum(centres + (grid[1] - grid[0]) * _NEARBY, grid[0]), grid[-1]).ravel()
    values = objective(nearby)
    best = int(values.argmin())
    if 0 < best % len(_NEARBY) < len(_NEARBY) - 1 and grid[0] < nearby[best] < grid[-1]:
        left, middle, right = values[best - 1 : best + 2].tolist()
        if 0 < (curvature := left - 2 * middle + right) < np.inf:
            return float(nearby[best] + (nearby[best + 1] - nearby[best]) * (left - right) / (2 * curvature))
    return float(nearby[best])
