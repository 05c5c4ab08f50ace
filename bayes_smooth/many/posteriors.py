"""From a stack's REML fits to the method that was asked for."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_smooth.choose.methods import check_draws
from bayes_smooth.core.columns import Column
from bayes_smooth.data.frame import read_frame
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.many.noise import NoiseCurves
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.rows import pieces, take
from bayes_smooth.many.stack import Stack
from bayes_smooth.modes.building import build_model
from bayes_smooth.modes.spectrum import spectrum_from
from bayes_smooth.posterior.one_lam import Average, can_be_stiffer, over_orders, stiffer_root
from bayes_smooth.posterior.priors import Prior, priors_for, size_against_noise, sized_prior
from bayes_smooth.posterior.quadrature import integrate

# The curves in one quadrature.
_INTEGRATED = 400


def finished(stack: Stack, noise: NoiseCurves | None, plan: Plan) -> Iterator[CurveBatch]:
    """The posteriors of curves that need no more amending. One that passes through every point is left to `smooth`."""
    if plan.method != "bayes":
        log_lam = stack.log_lam if plan.method == "reml" else stack.chosen(plan.method, plan)
        is_kept = (stack.spectrum.edf(stack.spectrum.shrinkage(log_lam)) <= stack.rows.n - 1)[:, 0]
        for kept in stack._replace(log_lam=log_lam).some(is_kept):
            yield _batch(kept, take(noise, is_kept), Average.plug_in(kept.spectrum, kept.log_lam, plan.method), plan)
        return
    check_draws(plan.bayes.draws, stack.columns.shape[-1])
    # Curves of like smoothness need like numbers of nodes.
    for some in pieces(stack.edf.argsort(), _INTEGRATED):
        own = take(stack._replace(columns=stack.columns[:1]), some)
        yield _batch(own, take(noise, some), _integrated(own, plan), plan)


def _batch(stack: Stack, noise: NoiseCurves | None, average: Average, plan: Plan) -> CurveBatch:
    return CurveBatch(stack.rows.curves, stack.space, average, noise, plan.bayes.draws, plan.settings.seed)


def _integrated(stack: Stack, plan: Plan) -> Average:
    """Over λ unless it is given, and over the order of the penalty unless the spline is pinned."""
    space, sums, own = stack.space, stack.sums, stack.spectrum
    rough, basis = slice(own.free, None), space.basis
    gram = sums.gram if own.rotation is not None else sums.gram[..., None] * np.eye(sums.gram.shape[1])
    halves = gram.diagonal(0, 1, 2)[:, rough] / space.roughness[:, rough]
    default = sized_prior(halves, own.n, size_against_noise(own.n - own.free))
    prior = _users_prior(stack, plan) if plan.bayes.priors else default
    if plan.is_pinned:
        over_lam = prior if plan.has_free_lam else stack.log_lam
        return Average((integrate(own, over_lam, is_rough=False),), np.ones(stack.log_lam.shape))
    stiffer = None
    if can_be_stiffer(basis).all():
        root = stiffer_root(basis, space.transform[..., rough], space.roughness[:, rough])
        stiffer = spectrum_from(sums._replace(gram=gram), space.roughness, own.n, root)
    return over_orders(own, stiffer, prior)


def _users_prior(stack: Stack, plan: Plan) -> Prior:
    rows, schema = stack.rows, plan.schema
    data: Any = {"x": Column(rows.x[0], schema.predictors["x"].kind), "y": rows.y[0]}
    frame = read_frame(schema.formula, data, schema.family, rows.weights[0])
    return priors_for(build_model(frame, {0: stack.space.breaks.shape[1] - 2}), plan.bayes.priors)[0]
