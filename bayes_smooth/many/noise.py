"""Curves for log σ, for a stack of curves with uneven noise.

The test flags about 2 in 100 even curves, and each of those would cost as much alone as dozens do in a stack.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import each_times
from bayes_smooth.choose.noise_curve import NOISE_SHARE, has_run_away, noise_knots
from bayes_smooth.choose.noise_scoring import MOST_SWEEPS, Rules, Scoring, noise_sweep, on_diagonal
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.stacked import take
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.screens import basis_verdicts
from bayes_smooth.many.spaces import Space, spaces
from bayes_smooth.many.stack import Stack
from bayes_smooth.splines.basis import Style
from bayes_smooth.terms.options import SplineOptions
from bayes_smooth.terms.source import Size
from bayes_smooth.terms.spline import open_size


class NoiseCurves(NamedTuple):
    """log(σ(x) / σ) is the space's columns @ `mean`, kept between `low` and `high`. Each curve has a row."""

    space: Space
    mean: Array
    low: Array
    high: Array

    def variances(self, x: Array) -> Array:
        return np.exp(2 * np.clip(each_times(self.mean, self.space.columns(x).mT), self.low, self.high))


class _Design(NamedTuple):
    columns: Array

    def times(self, coefficients: Array) -> Array:
        return each_times(coefficients, self.columns.mT)

    def transpose_times(self, vectors: Array) -> Array:
        return each_times(vectors, self.columns)


def with_noise(even: Stack, plan: Plan) -> Iterator[tuple[Stack, NoiseCurves]]:
    """A curve is left out if its noise curve does not converge or runs away, or if its basis must then grow."""
    period = plan.options.period
    cubic = SplineOptions(Style("bspline" if period is None else "cyclic"), period=period)

    def size_for(n: int, distinct: int) -> Size:
        return open_size(cubic, {}, n, distinct, noise_knots(n), NOISE_SHARE, is_alone=True)

    unweighted = even.rows._replace(weights=np.sign(even.rows.weights))
    for own, space, columns in spaces(unweighted, cubic, size_for):
        # The scoring takes the first column for ones.
        stack = take(even, own)
        units = np.where(np.arange(columns.shape[-1]) == 0, np.sqrt(stack.rows.n), 1)
        space = space._replace(transform=space.transform * units[:, None], seen=space.seen * units**2)
        is_used = stack.rows.weights > 0
        columns = columns * units[:, None]
        mean = _scored(stack, space, columns * is_used[..., None], plan)
        for settled in stack.some(is_settled := np.isfinite(mean[:, 0])):
            own_space, own_mean, own_columns = take((space, mean, columns), is_settled)
            log_sd = Rules(0, True).floored(each_times(own_mean, own_columns.mT))
            noise = NoiseCurves(own_space, own_mean, log_sd.min(1, keepdims=True), log_sd.max(1, keepdims=True))
            weighted = _weighted(settled, log_sd, plan)
            is_kept = np.isfinite(weighted.log_lam[:, 0]) & ~basis_verdicts(weighted, plan)[0]
            is_kept &= ~has_run_away(log_sd, settled.residuals, weighted.dispersion)
            yield from ((kept, take(noise, is_kept)) for kept in weighted.some(is_kept))


def _scored(even: Stack, space: Space, columns: Array, plan: Plan) -> Array:
    """Each curve's coefficients for log σ, or NaN. It leaves the stack as soon as it has converged."""
    rules, curves = Rules(plan.settings.noise_tolerance, is_cautious=True), np.arange(len(even.log_lam))
    found = np.full((len(curves), columns.shape[-1]), np.nan)
    stack, state = even, Scoring(np.zeros(found.shape), np.zeros(even.rows.y.shape))
    for sweep in range(MOST_SWEEPS):
        is_used, choose = even.rows.weights > 0, on_diagonal(space.seen, space.roughness, rules.tolerance)
        squares, room = stack.residuals**2 / stack.dispersion, np.maximum(is_used - stack.leverage, 0)
        state = noise_sweep(sweep, state, squares, room, _Design(columns), choose, rules, is_used)
        is_done, is_going = state.moved < rules.tolerance, state.moved >= rules.tolerance
        found[curves[is_done]] = state.coefficients[is_done]
        if not is_going.any():
            break
        even, space, columns, state, curves = take((even, space, columns, state, curves), is_going)
        stack = _weighted(even, state.log_sd, plan)
    return found


def _weighted(even: Stack, log_sd: Array, plan: Plan) -> Stack:
    rows = even.rows._replace(weights=even.rows.weights * np.exp(-2 * log_sd))
    return Stack.of(rows, even.space, even.columns, plan, even.sums.centre)
