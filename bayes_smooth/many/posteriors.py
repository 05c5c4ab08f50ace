"""From a stack's REML fits to the method that was asked for."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_smooth.choose.methods import check_draws
from bayes_smooth.choose.shared_errors import LEAST_WEIGHT
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Column
from bayes_smooth.core.runs import run_starts
from bayes_smooth.core.stacked import take
from bayes_smooth.data.frame import read_frame
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.many.noise import NoiseCurves
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.rows import pieces
from bayes_smooth.many.stack import Stack
from bayes_smooth.modes.building import build_model
from bayes_smooth.modes.spectrum import spectrum_from
from bayes_smooth.posterior.one_lam import Average, over_orders, over_rivals, stiffer_root
from bayes_smooth.posterior.priors import Prior, priors_for, size_against_noise, sized_prior, total_of

# The curves in one quadrature.
_INTEGRATED = 1000


def finished(stack: Stack, noise: NoiseCurves | None, plan: Plan) -> Iterator[CurveBatch]:
    """The posteriors of curves that need no more amending. One that passes through every point is left to `smooth`."""
    if plan.method != "bayes":
        log_lam = stack.log_lam if plan.method == "reml" else stack.chosen(plan.method, plan)
        is_kept = (stack.spectrum.edf(stack.spectrum.shrinkage(log_lam)) <= stack.rows.n - 1)[:, 0]
        for kept in stack._replace(log_lam=log_lam).some(is_kept):
            yield _batch(kept, take(noise, is_kept), Average.plug_in(kept.spectrum, kept.log_lam, plan.method), plan)
        return
    check_draws(plan.bayes.draws, stack.columns.shape[-1])
    if stack.errors is not None:
        yield from _over_rivals(stack, plan)
        return
    # Curves of like smoothness need like numbers of nodes.
    for some in pieces(stack.edf.argsort(), _INTEGRATED):
        own = _lean(stack, some)
        yield _batch(own, take(noise, some), _integrated(own, plan), plan)


def _lean(stack: Stack, some: Array) -> Stack:
    """Some curves, without a copy of their columns, which no posterior reads."""
    return take(stack._replace(columns=stack.columns[:1]), some)


def _batch(
    stack: Stack, noise: NoiseCurves | None, average: Average, plan: Plan, starts: Array | None = None
) -> CurveBatch:
    is_correlated, starts = starts is not None, np.arange(stack.size) if starts is None else starts
    draws, seed = plan.bayes.draws, plan.settings.seed
    return CurveBatch(stack.rows.curves, stack.space, average, starts, noise, draws, seed, is_correlated)


def _integrated(stack: Stack, plan: Plan) -> Average:
    """Over λ unless it is given, and over the order of the penalty unless the spline is pinned."""
    sums, own, prior = stack.sums, stack.spectrum, _prior(stack, _halves(stack), stack.rows.n, plan)
    if plan.is_pinned:
        return Average.alone(own, prior if plan.has_free_lam else stack.log_lam)
    stiffer = None
    if (root := _stiffer_root(stack)) is not None:
        gram = sums.gram if sums.gram.ndim > 2 else sums.gram[..., None] * np.eye(sums.gram.shape[1])
        stiffer = spectrum_from(sums._replace(gram=gram), stack.space.roughness, own.n, root)
    return over_orders(own, stiffer, prior)


def _over_rivals(stack: Stack, plan: Plan) -> Iterator[CurveBatch]:
    """Over each curve's rivals for its errors, as well as over λ and the order of the penalty."""
    errors, rows = stack.errors, stack.rows
    assert errors is not None
    pairs, owners = errors.pairs, np.full(len(errors.pairs.weights), -1)
    for row, (start, end) in enumerate(zip(errors.starts, errors.ends, strict=True)):
        owners[start:end] = row
    kept = np.flatnonzero((owners >= 0) & (pairs.weights > LEAST_WEIGHT))
    fits, log_priors, owners = take((pairs.fits, pairs.log_priors, owners), kept)
    fits, root = fits._replace(sums=fits.sums._replace(owners=owners)), None if plan.is_pinned else _stiffer_root(stack)
    stiffer = None if root is None else fits.sums.spectrum(stack.space.roughness, rows.n, root)
    for some in pieces(np.arange(stack.size), _INTEGRATED / 10):
        own = np.arange(*owners.searchsorted([some[0], some[-1] + 1]))
        halves, n = take((_halves(stack), rows.n), owners[own])
        prior, size = _prior(stack, halves, n, plan), total_of(halves)
        average = over_rivals(*take((fits, stiffer), own), prior, size, log_priors[own], not plan.is_pinned)  # type: ignore[call-arg]
        yield _batch(_lean(stack, some), None, average, plan, run_starts(owners[own]))


def _halves(stack: Stack) -> Array:
    """The half-point of each penalized column on its own, with independent errors."""
    gram, rough = stack.sums.gram, slice(stack.spectrum.free, None)
    return (gram.diagonal(0, 1, 2) if gram.ndim > 2 else gram)[:, rough] / stack.space.roughness[:, rough]


def _prior(stack: Stack, halves: Array, n: Array, plan: Plan) -> Prior:
    if plan.bayes.priors:
        return _users_prior(stack, plan)
    return sized_prior(halves, n, size_against_noise(n - stack.spectrum.free))


def _stiffer_root(stack: Stack) -> Array | None:
    return stiffer_root(stack.space.basis, stack.space.transform, stack.space.roughness)


def _users_prior(stack: Stack, plan: Plan) -> Prior:
    rows, schema = stack.rows, plan.schema
    data: Any = {"x": Column(rows.x[0], schema.predictors["x"].kind), "y": rows.y[0]}
    frame = read_frame(schema.formula, data, schema.family, rows.weights[0])
    return priors_for(build_model(frame, {0: stack.space.breaks.shape[1] - 2}), plan.bayes.priors)[0]
