"""From curves to batches: the policy's steps, each screened for in many curves at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.step import Step
from bayes_smooth.choose.steps.autocorrelation import Autocorrelation
from bayes_smooth.choose.steps.size import BasisSize
from bayes_smooth.choose.steps.uneven import UnevenNoise
from bayes_smooth.choose.steps.waves import RegularWaves
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.stacked import take
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.many.correlated import evidence_for, is_beaten, with_errors
from bayes_smooth.many.curves import Curves
from bayes_smooth.many.growth import grown
from bayes_smooth.many.noise import NoiseCurves, with_noise
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.posteriors import finished
from bayes_smooth.many.rows import pieces, positions_by
from bayes_smooth.many.screens import SCREENS, basis_verdicts, pattern_of
from bayes_smooth.many.stack import Stack, stacks

# A stack costs about as much as this many curves alone, and a shared design of its own as this many in a stack.
_FEWEST, _FEWEST_SHARED = 3, 32
# The entries in the design matrices of a stack.
_ENTRIES = 1 << 20

# The curves that each kind of step was the first to flag.
Flagged = defaultdict[type[Step], list[int]]
# A stack that needs no more amending, with its curves for σ if it has them.
Settled = tuple[Stack, NoiseCurves | None]


class _Job(NamedTuple):
    """The `curves` of a stack, whether they share a design, and the step that flagged them and is now `amended`."""

    curves: Array
    is_shared: bool
    amended: type[Step] | None


def batches(curves: Curves, chosen: Array, plan: Plan) -> list[CurveBatch]:
    """Those of the `chosen` curves that are in no batch must be fitted alone."""
    if any(step not in SCREENS for step in plan.steps):
        return []
    found, flagged, fitted = list[CurveBatch](), Flagged(list), partial(_fitted, curves, plan)
    for own, later in in_parallel(fitted, _jobs(curves, chosen, plan, None)):
        found += own
        for kind, waiting in later.items():
            flagged[kind] += waiting
    # The few curves that a step flags are gathered from all the stacks, for a second round that amends them together.
    amended: list[type[Step]] = [Autocorrelation] * (plan.method == "bayes" and plan.has_free_lam)
    amended += [UnevenNoise] * (not plan.bayes.priors)
    jobs = (job for kind in amended for job in _jobs(curves, np.sort(flagged[kind]).astype(int), plan, kind))
    return found + [batch for own, _ in in_parallel(fitted, jobs) for batch in own]


def _fitted(curves: Curves, plan: Plan, job: _Job) -> tuple[list[CurveBatch], Flagged]:
    """The batches of one job, and the curves that it has flagged."""
    found, flagged = list[CurveBatch](), Flagged(list)
    # A curve that fails is told from the others by fitting each alone.
    with suppress(SmoothError, np.linalg.LinAlgError):
        for first in stacks(curves.rows(job.curves, job.is_shared), plan):
            if job.amended is None:
                settled: Iterator[Settled] = ((stack, None) for stack in _passed(first, plan.steps, plan, flagged))
            else:
                settled = (_uneven if job.amended is UnevenNoise else _correlated)(first, plan)
            for stack, noise in settled:
                found += finished(stack, noise, plan)
    return found, flagged


def _after(kind: type[Step], plan: Plan) -> Sequence[type[Step]]:
    return plan.steps[plan.steps.index(kind) + 1 :]


def _passed(stack: Stack, kinds: Sequence[type[Step]], plan: Plan, flagged: Flagged | None = None) -> Iterator[Stack]:
    """The curves that none of these kinds of step flags, on bases that have grown as they need."""
    if not kinds:
        yield stack
        return
    if kinds[0] is RegularWaves and not plan.is_pinned:
        # `BasisSize` will look at the same pattern.
        stack = stack._replace(pattern=pattern_of(stack))
    if kinds[0] is BasisSize:
        kept = grown(stack, plan)
    else:
        kept = stack.some(~(is_flagged := SCREENS[kinds[0]](stack, plan)))
        if flagged is not None:
            flagged[kinds[0]] += stack.rows.curves[is_flagged].tolist()
    for own in kept:
        yield from _passed(own, kinds[1:], plan, flagged)


def _correlated(first: Stack, plan: Plan) -> Iterator[Settled]:
    """Each curve with correlated errors, unless the fine verdict clears it, or a finer basis explains it better.

    Errors in bins are left to `smooth`.
    """
    if first.rows.n.max() > thresholds.ROWS_FOR_BINS:
        return
    # A narrow feature is looked for before the errors are, under the plain model.
    for stack in first.some(~basis_verdicts(first, plan)[1]):
        yield from _contested(stack, plan)


def _contested(first: Stack, plan: Plan) -> Iterator[Settled]:
    """A curve that a later step drops on either side of the contest is left to `smooth`."""
    evidence, later, flagged = evidence_for(first), _after(Autocorrelation, plan), Flagged(list)
    certain, plain = [curve for curve, own in evidence.items() if own.is_certain], list[Settled]()
    for some in first.some(~np.isin(first.rows.curves, certain)):
        plain += [(stack, None) for stack in _passed(some, later, plan, flagged)]
    for some in first.some(np.isin(first.rows.curves, flagged[UnevenNoise]) & (not plan.bayes.priors)):
        plain += _uneven(some, plan)
    scores = {
        curve: (stack.knots, misfit)
        for stack, _ in plain
        for curve, misfit in zip(stack.rows.curves, stack.misfit, strict=True)
    }
    independent = list(scores.keys() - evidence.keys())
    for some in first.some(np.isin(first.rows.curves, [*certain, *(scores.keys() & evidence.keys())])):
        for stack in (one for own in with_errors(some, evidence, plan) for one in _passed(own, later, plan)):
            independent += stack.rows.curves[has_lost := is_beaten(stack, scores)].tolist()
            yield from ((kept, None) for kept in stack.some(~has_lost))
    for stack, noise in plain:
        is_kept = np.isin(stack.rows.curves, independent)
        yield from ((kept, take(noise, is_kept)) for kept in stack.some(is_kept))


def _uneven(first: Stack, plan: Plan) -> Iterator[Settled]:
    for even in grown(first, plan):
        for uneven, noise in with_noise(even, plan):
            for stack in _passed(uneven, _after(UnevenNoise, plan), plan):
                yield stack, take(noise, np.isin(uneven.rows.curves, stack.rows.curves))


def _jobs(curves: Curves, chosen: Array, plan: Plan, amended: type[Step] | None) -> Iterator[_Job]:
    """Curves with different designs stay apart under a user's prior, which may hang on the design."""
    counts = curves.counts[chosen]
    if not len(chosen := chosen[(counts > 0) & (counts <= thresholds.STACKED_ROWS_ON_SHARED_DESIGN)]):
        return
    groups, others, fewest = [], [chosen[:0]], _FEWEST if amended is Autocorrelation else _FEWEST_SHARED
    for members in curves.by_design(chosen):
        can_mix = len(members) < fewest and curves.counts[members[0]] <= thresholds.STACKED_ROWS
        if can_mix and not plan.bayes.priors:
            others.append(members)
        else:
            groups.append((members, True))
    own = np.concatenate(others)
    own = own[curves.counts[own].argsort(kind="stable")]
    groups += [(own[alike], False) for alike in positions_by(np.log2(curves.counts[own] / 10) // 1).values()]
    for members, is_shared in groups:
        if len(members) >= _FEWEST:
            most = _room(int(curves.counts[members[-1]]), is_shared and amended is not UnevenNoise, plan)
            yield from (_Job(piece, is_shared, amended) for piece in pieces(members, most))


def _room(n: int, is_shared: bool, plan: Plan) -> float:
    """The number of curves of n points that a stack has room for."""
    width = plan.size(n, n).now + plan.options.style.extra_functions
    if plan.method == "cv":
        # Each row is predicted at about a hundred values of λ.
        return max(_ENTRIES / (n + width) / max(width, 100), 2 * _FEWEST)
    return max(_ENTRIES / (n + width) / 4, 64) if is_shared else max(_ENTRIES / (n + width) / width, 2 * _FEWEST)
