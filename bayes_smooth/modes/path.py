"""Every criterion along one λ."""

import math

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.criteria import CRITERIA
from bayes_smooth.modes.factored import FactoredMode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.spectrum import Spectrum, along

_SCORES = ("cv", *CRITERIA, "reml", "ml")


def usual_grid(model: Model, penalty: int, centre: float, count: int) -> Array:
    """log λ from almost no smoothing to almost the unpenalized fit, and at least two units each side of `centre`."""
    halves, (low, high) = model.half_points(penalty), model.log_lam_range
    first, last = min(math.log(halves.min()) - 3, centre - 2), max(math.log(halves.max()) + 6, centre + 2)
    return np.linspace(max(first, low[penalty]), min(last, high[penalty]), count)


def spectrum_path(model: Model, spectrum: Spectrum, log_lam: Array) -> dict[str, Array]:
    shrinkage = spectrum.shrinkage(log_lam)
    sizes = {
        "edf": spectrum.edf(shrinkage),
        "df_residual": spectrum.df_residual(shrinkage),
        "rss": spectrum.rss(shrinkage),
    }
    return sizes | {name: along(model, spectrum, name)(log_lam) for name in _SCORES}


def modes_along(mode: FactoredMode, penalty: int, log_lam: Array) -> list[FactoredMode | None]:
    """The other λ and the shapes are held. Each fit starts from its smoother neighbour's."""
    found: list[FactoredMode | None] = [None] * len(log_lam)
    for at in np.argsort(-log_lam):
        found[at] = mode.moved_at(penalty, log_lam[at])
        mode = found[at] or mode
    return found


def factored_path(reml: FactoredMode, modes: list[FactoredMode | None]) -> dict[str, Array]:
    """NaN marks a λ at which no fit could be found."""
    is_least_squares, dispersion = reml.model.family.is_least_squares, reml.dispersion("cp")
    sizes = ("edf", "df_residual", "rss") + (() if is_least_squares else ("deviance",))
    table = {name: [getattr(one, name, np.nan) for one in modes] for name in sizes}
    scores = _SCORES + (() if is_least_squares else ("gcv_squared",))
    for name in scores if reml.model.family.is_simple else ("reml", "ml"):
        table[name] = [one.score(name, dispersion) if one else np.nan for one in modes]
    return {name: np.array(values) for name, values in table.items()}
