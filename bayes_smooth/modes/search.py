"""What every search for λ shares: its bounds, and the λ that a stated df fixes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.modes.model import Model
from bayes_smooth.terms.layout import Term

# A `FactoredMode`, whose own searches are built from these.
Movable = TypeVar("Movable", bound=Any)


def search_range(model: Model) -> tuple[Array, Array, Array]:
    """The least and greatest value of each log λ, and one between them at which its term is fairly flexible."""
    given = np.clip(np.log(np.maximum(model.layout.given_lam, 1e-300)), *model.log_lam_range)
    low, high = _bounds(model, given)
    is_tilt = model.layout.penalty.is_tilt
    middle = [0.0 if is_tilt[at] else np.log(_upper_third(model.half_points(at))) for at in range(len(low))]
    return low, high, np.clip(middle, low, high)


def held_bounds(model: Model, log_lam: Array) -> tuple[Array, Array]:
    """Bounds for the whole position, which hold each λ that `lam` or `df` fixes where it is."""
    is_fixed = [not term.is_free for term in model.layout.owners]
    return with_shapes(model, *_bounds(model, np.where(is_fixed, log_lam, np.nan)))


def with_shapes(model: Model, low: Array, high: Array) -> tuple[Array, Array]:
    """Bounds on log λ, followed by those of the shapes that are searched for with it."""
    if model.family.is_least_squares:
        return low, high
    least, most = model.family.shape_limits
    return np.append(low, least), np.append(high, most)


def log_lam_for_df(term: Term, edf_at: Callable[[float], float], low: float, high: float) -> float:
    """The log λ at which a term has the `df` that it asks for."""
    from scipy.optimize import brentq

    assert term.df is not None
    most, least = edf_at(low), edf_at(high)
    if not least - 1e-4 <= term.df <= most + 1e-4:
        raise SmoothError(
            f"{term.label} can have df from {least:.3g} to {most:.3g} with these data and this basis, "
            f"not {term.df:g}. Change df{', or raise k' if term.df > most else ''}."
        )
    if least < term.df < most:
        return float(brentq(lambda log_lam: edf_at(log_lam) - term.df, low, high, xtol=1e-9))
    return high if term.df <= least else low


def with_fixed_df(mode: Movable, optimise: Callable[[Movable, Array, Array], Movable]) -> Movable:
    """A term's edf depends a little on the other λ, so its own is solved for and the others chosen again, in turn."""
    layout = mode.model.layout
    for _ in range(30 if any(term.df is not None for term in layout.terms) else 0):
        before = mode.influence.edf
        for term in layout.terms:
            mode = mode if term.df is None or not len(term.penalties) else _at_df(mode, term)
        if abs(mode.influence.edf - before).sum() < 1e-5:
            break
        mode = optimise(mode, *held_bounds(mode.model, mode.log_lam))
    return mode


def _at_df(mode: Movable, term: Term) -> Movable:
    """A tensor's margins move together, each measured from the λ that first bites."""
    low, high = mode.model.log_lam_range
    own = mode.model.layout.penalties_of(term)

    def at(shift: float) -> Any:
        return mode.moved_at(own, high[own] + shift)

    def edf_at(shift: float) -> float:
        trial = at(shift)
        return float(term.penalties.shape[1] if trial is None else trial.term_edf(term))

    return at(log_lam_for_df(term, edf_at, (low - high)[own].min() + 10, 0.0)) or replace(mode, converged=False)


def _upper_third(values: Array) -> float:
    return float(np.sort(values)[2 * len(values) // 3])


def _bounds(model: Model, fixed: Array) -> tuple[Array, Array]:
    low, high = (np.where(np.isnan(fixed), end, fixed) for end in model.log_lam_range)
    return low, high
