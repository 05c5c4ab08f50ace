"""Fisher scoring for log σ on the residuals of a mean that is held. Leading axes are curves, each on its own course."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Sums
from bayes_smooth.algebra.minima import global_minimum
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.modes.search import search_range

# The least log(σ(x) / σ), which holds even where the data have no noise at all.
_QUIETEST, _QUIETEST_UNASKED = -6.0, -3.5
MOST_SWEEPS, _GLOBAL_SWEEPS = 40, 2
_WHOLE_RANGE, _NEARBY = np.arange(-48, 0.1, 0.5), np.arange(-2, 2.1, 0.5)


class Scoring(NamedTuple):
    """`strength` is a row's information about log σ, and `moved` the root mean square of the last change in it."""

    coefficients: Array
    log_sd: Array
    log_lam: Any = None
    strength: Any = None
    moved: Any = None


class Rules(NamedTuple):
    """`nu` is Student's degrees of freedom, if the noise has them.

    A model that was not asked for `is_cautious`. Heavy tails make its curve smoother, since they would otherwise give
    most weight to the stretches that happened to have no large error, and its floor is higher.
    """

    tolerance: float
    is_cautious: bool
    nu: float | None = None

    def floored(self, log_sd: Array) -> Array:
        return np.maximum(log_sd, _QUIETEST_UNASKED if self.is_cautious else _QUIETEST)


# From the state, the score and the number of the sweep: log λ, the penalty's diagonal, and a solver.
Chooser = Callable[[Scoring, Array, int], tuple[Array, Precision, Callable[[Array], Array]]]


def noise_sweep(
    sweep: int,
    state: Scoring,
    squares: Array,
    room: Array,
    design: Any,
    choose: Chooser,
    rules: Rules,
    used: Any = True,
) -> Scoring:
    """Choose λ, then take up to six steps. `squares` are of standardised residuals, and `room` is 1 − leverage.

    Rows that are not `used` are zero in both, and in the design.
    """

    def mean(values: Array) -> Array:
        return values.mean(-1, keepdims=True, where=used)

    nu = rules.nu or 1e12
    is_tempered = rules.is_cautious and sweep > 0 and rules.nu is None
    trust = trust_in(mean(squares), mean(squares**2)) if is_tempered else 1
    state = state._replace(strength=2 * trust * mean(room) * nu / (nu + 3))
    coefficients, log_sd, before, is_going = state.coefficients, state.log_sd, state.log_sd, np.True_
    for step in range(6):
        ratios = squares * np.exp(2 * (before - log_sd))
        cross = trust * design.transpose_times(ratios * (nu + 1) / (nu + ratios) - room)
        if step == 0:
            log_lam, precision, solve = choose(state, cross, sweep)
        move = solve(cross - precision.times(coefficients))
        change = design.times(move)
        rise, fall = change.max(-1, keepdims=True), -change.min(-1, keepdims=True)
        # Scoring overshoots where the noise was much underrated.
        share = is_going / (1 + np.maximum(rise, fall / 3))
        coefficients, log_sd = coefficients + share * move, rules.floored(log_sd + share * change)
        enough = np.maximum(rules.tolerance, abs(log_sd - before).max(-1, keepdims=True) / 10)
        if not (is_going := is_going & (np.maximum(rise, fall) >= enough)).any():
            break
    coefficients[..., :1] -= np.log(mean(np.exp(2 * log_sd))) / 2
    log_sd = rules.floored(design.times(coefficients))
    return Scoring(coefficients, log_sd, log_lam, state.strength, np.sqrt(mean((log_sd - before) ** 2))[..., 0])


def trust_in(second: Any, fourth: Any) -> Any:
    """From the residuals' moments. A square has twice its squared mean for a variance if the noise is normal."""
    return 2 / np.maximum(2, fourth / (second**2 + 1e-300) - 1)


def chooser_for(model: Model, tolerance: float) -> Chooser:
    """λ by REML for the working problem."""
    penalty, (low, high, middle) = model.layout.penalty, search_range(model)
    if model.is_diagonal and model.layout.has_free_lam:
        return on_diagonal(model.sums.gram.diagonal(), penalty.diagonals[0], tolerance)

    def choose(state: Scoring, cross: Array, sweep: int) -> Any:
        gram = model.sums.gram.scaled(state.strength.item())
        sums = Sums(gram, cross + gram.times(state.coefficients), 0.0, model.sums.centre)
        point = Restricted.at(sums, penalty, None, middle if state.log_lam is None else state.log_lam)
        point = point.leap(low, high) if sweep < _GLOBAL_SWEEPS else point.descend(low, high, tolerance / 10)[0]
        return point.position, point.precision, point.factor.solve

    return choose


def on_diagonal(seen: Array, roughness: Array, tolerance: float) -> Chooser:
    """One λ by REML for the working problem, where the Gram matrix and the penalty are these diagonals.

    With h = λ · roughness, each penalized column adds log(1 + seen / h) − cross² / (seen + h) to the criterion.
    """
    rough = slice(np.count_nonzero(roughness.reshape(-1, roughness.shape[-1])[0] == 0), None)
    high = np.log((seen[..., rough] / roughness[..., rough]).max(-1, keepdims=True)) + 16

    def choose(state: Scoring, cross: Array, sweep: int) -> Any:
        information, is_global = state.strength * seen, sweep < _GLOBAL_SWEEPS
        start = np.broadcast_to(high if is_global else state.log_lam, state.strength.shape)
        units = np.exp(start) * roughness[..., rough]
        half = information[..., rough] / units
        energy = (cross + information * state.coefficients)[..., rough] ** 2 / units

        def criterion(shift: Array, rows: Any = ...) -> Array:
            lam, own = np.exp(shift)[..., None], half[rows][..., None, :]
            return (np.log1p(own / lam) - energy[rows][..., None, :] / (own + lam)).sum(-1)

        # The window narrows, since λ can otherwise swing between two values for ever.
        grid = _WHOLE_RANGE if is_global else _NEARBY * 0.8 ** max(sweep - 4, 0)
        shift = np.asarray(global_minimum(criterion, grid))[..., None]
        if not is_global:
            # Where the criterion is flat, λ would creep on for many sweeps and gain nothing.
            shift *= criterion(0 * shift) - criterion(shift) > tolerance / 5
        log_lam = np.minimum(start + shift, high)
        precision = np.exp(log_lam) * roughness
        return log_lam, Precision(precision), lambda vector: vector / (information + precision)

    return choose
