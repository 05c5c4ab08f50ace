"""Criteria for the smoothness of any linear smoother. Each is a mean, and lower is better."""

from collections.abc import Callable
from typing import Any, NamedTuple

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


def left_out_errors(residuals: Array, leverage: Array) -> Array:
    """r / (1 − h): the working residual that each row would have if it were left out of the fit."""
    return residuals / namespace(leverage).maximum(1 - leverage, 1e-8)


def left_out_predictors(eta: Array, residuals: Array, leverage: Array) -> Array:
    """η − h r / (1 − h): each row's η without that row. It is exact for least squares, and else one Newton step."""
    return eta - leverage * left_out_errors(residuals, leverage)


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
