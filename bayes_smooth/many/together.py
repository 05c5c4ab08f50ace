"""From curves to batches: the steps of `smooth`, each taken by many curves at once."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.many.batch import Batch
from bayes_smooth.many.curves import Curves
from bayes_smooth.many.noise import Noise, is_uneven, with_noise
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.rows import pieces, positions_by, take
from bayes_smooth.many.stack import Stack, sized
from bayes_smooth.model.frame import read_frame
from bayes_smooth.model.mixed import build_model
from bayes_smooth.penalized.spectrum import spectrum_from, variance_at
from bayes_smooth.posterior import exact
from bayes_smooth.posterior.blend import Blend
from bayes_smooth.posterior.priors import Prior, priors_for, sized_prior
from bayes_smooth.posterior.quadrature import Mixture

# A longer curve takes so long that the cost of a call no longer matters: on its own design, and on a shared one.
_MOST_POINTS = 2000, 10_000
# A stack costs about as much as this many curves alone, and a shared design of its own as this many in a stack.
_FEWEST, _FEWEST_SHARED = 3, 32
# The entries in the arrays of a stack, and the curves in a posterior.
_ENTRIES, _INTEGRATED = 1 << 20, 400


def batches(curves: Curves, chosen: Array, plan: Plan) -> list[Batch]:
    """Those of the `chosen` curves that are in no batch must be fitted alone."""

    def fitted(job: tuple[Array, bool], is_noisy: bool) -> tuple[list[Batch], list[Array]]:
        found, uneven = list[Batch](), list[Array]()
        # A curve that fails is told from the others by fitting each alone.
        with suppress(SmoothError, np.linalg.LinAlgError):
            for stack in sized(curves.rows(*job), plan):
                if is_noisy:
                    found += [batch for pair in with_noise(stack, plan) for batch in _finished(*pair, plan)]
                    continue
                is_even = ~is_uneven(stack, plan) if plan.tests_noise else np.ones(len(stack.log_lam), bool)
                uneven.append(stack.rows.curves[~is_even])
                found += [batch for even in stack.some(is_even) for batch in _finished(even, None, plan)]
        return found, uneven

    # The few curves with uneven noise are gathered from all the stacks, for a second round.
    found: list[Batch] = []
    for is_noisy in (False, True)[: 1 + (not plan.bayes.priors)]:
        done = list(in_parallel(partial(fitted, is_noisy=is_noisy), _jobs(curves, chosen, plan, is_noisy)))
        found += [batch for own, _ in done for batch in own]
        chosen = np.concatenate([chosen[:0], *(some for _, uneven in done for some in uneven)])
    return found


def _jobs(curves: Curves, chosen: Array, plan: Plan, is_noisy: bool) -> Iterator[tuple[Array, bool]]:
    """The curves of each stack, and whether they share a design. A user's prior may hang on the design."""
    if not len(chosen := chosen[(curves.counts[chosen] > 0) & (curves.counts[chosen] <= _MOST_POINTS[1])]):
        return
    groups, others = [], [chosen[:0]]
    for members in curves.by_design(chosen):
        can_mix = len(members) < _FEWEST_SHARED and curves.counts[members[0]] <= _MOST_POINTS[0]
        if can_mix and not plan.bayes.priors:
            others.append(members)
        else:
            groups.append((members, True))
    own = np.concatenate(others)
    own = own[curves.counts[own].argsort(kind="stable")]
    groups += [(own[alike], False) for alike in positions_by(np.log2(curves.counts[own] / 10) // 1).values()]
    for members, is_shared in groups:
        if len(members) >= _FEWEST:
            n = int(curves.counts[members[-1]])
            width = plan.sizer(0)(n, n).now + plan.options.style.extra_functions
            is_light = is_shared and not is_noisy and plan.method != "cv"
            entries = (n + width) * (8 if is_light else 100 if plan.method == "cv" else width)
            yield from (
                (piece, is_shared) for piece in pieces(members, max(_ENTRIES / entries, 2 * _FEWEST, 64 * is_light))
            )


def _finished(stack: Stack, noise: Noise | None, plan: Plan) -> Iterator[Batch]:
    """A curve that passes through every point, or that may need an adaptive penalty, is left to `smooth`."""
    if plan.method != "bayes":
        log_lam = stack.log_lam if plan.method == "reml" else stack.chosen(plan.method, plan)
        is_kept = (stack.spectrum.edf(stack.spectrum.shrinkage(log_lam)) <= stack.rows.n - 1)[:, 0]
        for kept in stack._replace(log_lam=log_lam).some(is_kept):
            yield _batch(kept, take(noise, is_kept), _at_one_lam(kept, plan))
        return
    may_adapt = plan.is_open and not plan.bayes.priors
    curves = (~stack.may_be_sharp()).nonzero()[0] if may_adapt else np.arange(len(stack.log_lam))
    # Curves of like smoothness need like numbers of nodes.
    for some in pieces(curves[stack.edf[curves].argsort()], _INTEGRATED):
        own = take(stack._replace(columns=stack.columns[:1]), some)
        yield _batch(own, take(noise, some), _integrated(own, plan))


def _batch(stack: Stack, noise: Noise | None, posterior: Mixture | Blend) -> Batch:
    curves = stack.rows.curves
    if isinstance(posterior, Blend):
        return Batch(curves, stack.space, posterior.parts, posterior.shares.T, noise)
    return Batch(curves, stack.space, (posterior,), np.ones((len(curves), 1)), noise)


def _at_one_lam(stack: Stack, plan: Plan) -> Mixture:
    variance, dof = variance_at(stack.spectrum, stack.log_lam, plan.method)
    rest = np.ones(variance.shape), np.sqrt(variance), np.maximum(dof, 1), None, True, plan.bayes.draws, plan.seed
    return Mixture(stack.spectrum, stack.space.roughness, stack.log_lam, *rest)


def _integrated(stack: Stack, plan: Plan) -> Mixture | Blend:
    space, sums, own = stack.space, stack.sums, stack.spectrum
    part = partial(
        exact.mixture_of, penalty=space.roughness, backend=plan.backend, count=plan.bayes.draws, seed=plan.seed
    )
    if not plan.has_free_lam:
        return part(own, stack.log_lam[:, 0])[0]
    if plan.bayes.priors:
        return part(own, _users_prior(stack, plan), is_rough=False)[0]
    rough, basis = slice(own.free, None), space.basis
    gram = sums.gram if own.rotation is not None else sums.gram[..., None] * np.eye(sums.gram.shape[1])
    prior = sized_prior(gram.diagonal(0, 1, 2)[:, rough] / space.roughness[:, rough], own.n)
    if not plan.is_open:
        return part(own, prior, is_rough=False)[0]
    stiffer = None
    if exact.can_be_stiffer(basis).all():
        root = exact.stiffer_root(basis, space.transform[..., rough], space.roughness[:, rough])
        stiffer = spectrum_from(sums._replace(gram=gram), space.roughness, own.n, plan.backend, root)
    return exact.over_orders(part, own, stiffer, prior)


def _users_prior(stack: Stack, plan: Plan) -> Prior:
    rows, schema = stack.rows, plan.schema
    data: Any = {"x": Column(rows.x[0], schema.predictors["x"].kind), "y": rows.y[0]}
    frame = read_frame(schema.formula, data, schema.family, rows.weights[0])
    return priors_for(build_model(frame, {0: stack.space.breaks.shape[1] - 2}), plan.bayes.priors)[0]
