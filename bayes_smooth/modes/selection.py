"""The choice of many λ by REML, or by a stated df."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.algebra.newton import minimise
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.modes.laplace import Laplace
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.modes.scoring import scored
from bayes_smooth.modes.solution import Solution
from bayes_smooth.terms.layout import Term


def residual_dof(model: Model) -> int:
    """The rows less the unpenalized coefficients."""
    free = int(model.layout.unpenalized.sum())
    if model.n <= free and model.family.has_dispersion:
        raise SmoothError(
            f"The model has {free} unpenalized coefficients and only {model.n} rows, so nothing is left to estimate "
            "the noise from. Use fewer terms, or more rows."
        )
    return model.n - free


def fixed_log_lam(model: Model) -> Array:
    """Each log λ that the user set, kept within the range that can be computed; NaN for the others."""
    given = [value for term in model.layout.terms for value in term.lam or [np.nan] * len(term.penalties)]
    return np.clip(np.log(np.maximum(given, 1e-300)), *model.log_lam_range)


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


def search_range(model: Model) -> tuple[Array, Array, Array]:
    """The least and greatest value of each log λ, and one between them at which its term is fairly flexible."""
    low, high = _bounds(model, fixed_log_lam(model))
    return low, high, np.array([np.log(_upper_third(model.half_points(at))) for at in range(len(low))]).clip(low, high)


def by_reml(model: Model, likelihood: Likelihood | None) -> Solution:
    solution = _least_squares(model) if likelihood is None else _general(model, likelihood, *search_range(model))
    return with_fixed_df(solution, _descend)


def _upper_third(values: Array) -> float:
    return float(np.sort(values)[2 * len(values) // 3])


def _bounds(model: Model, fixed: Array) -> tuple[Array, Array]:
    low, high = (np.where(np.isnan(fixed), end, fixed) for end in model.log_lam_range)
    return low, high


def held_bounds(solution: Solution) -> tuple[Array, Array]:
    """Bounds for the whole position, which hold each λ that `lam` or `df` fixes where it is."""
    model = solution.model
    is_fixed = [not term.is_free for term in model.layout.owners]
    return _with_shapes(model, *_bounds(model, np.where(is_fixed, solution.log_lam, np.nan)))


def _with_shapes(model: Model, low: Array, high: Array) -> tuple[Array, Array]:
    if model.family.is_least_squares:
        return low, high
    least, most = model.family.shape_limits
    return np.append(low, least), np.append(high, most)


def _descend(solution: Solution, low: Array, high: Array) -> Solution:
    point = solution.point
    precision = 1e-4 if isinstance(point, Laplace) and point.likelihood.is_large else 1e-7
    return Solution(solution.model, *minimise(type(point).moved, point, low, high, precision))


def _least_squares(model: Model) -> Solution:
    start = None
    for _ in range(5):
        low, high, middle = search_range(model)
        point = Restricted.at(
            model.sums, model.layout.penalties, residual_dof(model), middle if start is None else start
        )
        point = point.leap(low, high)
        (best, *_), converged = point.optima(low, high, middle)
        if best.rss > 1e-7 * model.sums.total:
            break
        model, start = model.centred_on(best.coefficients), best.position
    return Solution(model, best, converged or best.rss < 1e4 * model.smallest_rss)


def _general(model: Model, likelihood: Likelihood, low: Array, high: Array, middle: Array) -> Solution:
    """The last working problem shows where the optima lie. Newton's method on the exact criterion does the rest."""
    family, penalties, y = model.family, model.layout.penalties, likelihood.y
    dof = residual_dof(model) if family.has_dispersion else None
    working, coefficients, shape = scored(model, likelihood, dof, low, high, middle)
    near = working.sums.gram.plus_diagonal(working.parts.sum(0)).scaled(1 / family.dispersion(shape)).factor()

    def polished(starts: list[Array]) -> list[Solution]:
        points = [Laplace.at(likelihood, penalties, np.append(start, shape), coefficients, near) for start in starts]
        return [_descend(Solution(model, point), *_with_shapes(model, low, high)) for point in points if point]

    rivals = working.optima(low, high, middle, 1e-4)[0]
    # The more rows there are for each coefficient, the better the working problem ranks them.
    margin = min(2, 100 * len(coefficients) / len(y))
    found = polished([rival.position for rival in rivals[:4] if rival.value <= rivals[0].value + margin])
    if not any(solution.converged for solution in found):
        found += polished([middle, high])
    if not found and not family.is_robust:
        raise SmoothError(
            f"No fit was found with the {family.link} link, which must keep the mean inside its range. "
            f"Use the {family.links[0]} link, or fewer terms."
        )
    best = min(found, key=lambda solution: solution.point.value, default=None)
    # With heavy tails, the likelihood grows without end as σ shrinks onto rows that can be fitted exactly.
    least = 1e-15 * np.mean(abs(y) * np.sqrt(likelihood.weights)) + 1e-70 if family.is_robust else 0
    if best is None or (family.is_robust and np.exp(best.shape[0]) < least):
        raise SmoothError(
            "No Student fit was found. Its scale shrinks to zero if many rows can be fitted exactly, being tied or "
            "few. Use the gaussian family, or a count family. If the response is merely tiny, rescale it."
        )
    return best


def with_fixed_df(solution: Solution, optimise: Callable[[Solution, Array, Array], Solution]) -> Solution:
    """A term's edf depends a little on the other λ, so its own is solved for and the others chosen again, in turn."""
    layout = solution.model.layout
    for _ in range(30 if any(term.df is not None for term in layout.terms) else 0):
        before = solution.influence.edf
        for term in layout.terms:
            solution = solution if term.df is None else _at_df(solution, term)
        if abs(solution.influence.edf - before).sum() < 1e-5:
            break
        solution = optimise(solution, *held_bounds(solution))
    return solution


def _at_df(solution: Solution, term: Term) -> Solution:
    """A tensor's margins move together, each measured from the λ that first bites."""
    layout, (low, high) = solution.model.layout, solution.model.log_lam_range
    own = np.flatnonzero([owner is term for owner in layout.owners])

    def at(shift: float) -> Any:
        position = solution.point.position.copy()
        position[own] = high[own] + shift
        return solution.moved(position)

    def edf_at(shift: float) -> float:
        trial = at(shift)
        return float(term.penalties.shape[1] if trial is None else trial.influence.edf[layout.places[term.label]].sum())

    return at(log_lam_for_df(term, edf_at, (low - high)[own].min() + 10, 0.0)) or replace(solution, converged=False)
