"""The choice of many λ by a criterion other than REML."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.criteria import CRITERIA, IN_SQUARES
from bayes_smooth.modes.search import Movable, held_bounds, with_fixed_df

METHODS = ("reml", "ml", "cv", "gcv_squared", *CRITERIA)
_FAILED = 1e12


def by_criterion(start: Movable, criterion: str, dispersion: float) -> Movable:
    """Continue from the mode by REML to the optimum of another criterion. `dispersion` is the σ² of Cp."""

    def score(trial: Movable) -> float:
        """On the scale of a log-likelihood, whatever the units of y."""
        value = trial.score(criterion, dispersion)
        return trial.model.n * (np.log(value) if criterion in IN_SQUARES else value)

    def optimise(mode: Movable, low: Array, high: Array) -> Movable:
        if criterion != "ml":
            # These criteria cannot judge a shape, so it keeps its REML value.
            shapes = slice(len(mode.log_lam), None)
            low[shapes] = high[shapes] = mode.point.position[shapes]
        return _search(mode, score, low, high)

    return with_fixed_df(optimise(start, *held_bounds(start.model, start.log_lam)), optimise)


def _search(start: Movable, score: Callable[[Movable], float], low: Array, high: Array) -> Movable:
    """Quasi-Newton descents, each restarted from the best place on a coarse scan of every λ in turn."""
    from scipy.optimize import minimize

    free, best, least = np.flatnonzero(low < high), start, score(start)
    origin = least if np.isfinite(least) else 0.0
    # The first step is the gradient, and the curvature in log σ is about 2n, so unscaled it lands far off.
    unit = np.where((free == len(start.log_lam)) & start.model.family.has_dispersion, np.sqrt(2 * start.model.n), 1)

    def objective(values: Array) -> float:
        nonlocal best, least
        trial = best.moved_at(free, values)
        value = np.inf if trial is None else score(trial)
        if trial is not None and value < least:
            best, least = trial, value
        return min(value - origin, _FAILED)

    for _ in range(6 if len(free) else 0):
        options = {"eps": 3e-4, "ftol": 1e-13, "gtol": 1e-4, "maxiter": 200}
        first, bounds = best.point.position[free] * unit, np.c_[low, high][free] * unit[:, None]
        minimize(lambda values: objective(values / unit), first, method="L-BFGS-B", bounds=bounds, options=options)
        before = least
        for at, penalty in enumerate(free[free < len(start.log_lam)]):
            here = best.point.position[free]
            # A tilt's range is too short for this grid to have any point but its end.
            for place in np.append(high[penalty], np.arange(high[penalty] - 12, low[penalty] + 19, -1.0)):
                # Once no mode is found, none will be at a smaller λ, and each failure is slow.
                if objective(np.where(np.arange(len(free)) == at, place, here)) == _FAILED and place < here[at]:
                    break
        if not least < before - 1e-4:
            return replace(best, converged=bool(np.isfinite(least)))
    return replace(best, converged=not len(free))
