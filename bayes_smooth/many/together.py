"""From curves to batches: the policy's steps, each screened for in many curves at once."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from bayes_smooth.choose.step import Step
from bayes_smooth.choose.steps.autocorrelation import Autocorrelation
from bayes_smooth.choose.steps.size import BasisSize
from bayes_smooth.choose.steps.uneven import UnevenNoise
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.stacked import take
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.many.correlated import evidence_for, settled
from bayes_smooth.many.curves import Curves
from bayes_smooth.many.growth import grown
from bayes_smooth.many.noise import with_noise
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.posteriors import finished
from bayes_smooth.many.rows import pieces, positions_by
from bayes_smooth.many.screens import SCREENS
from bayes_smooth.many.stack import Stack, stacks

# A stack costs about as much as this many curves alone, and a shared design of its own as this many in a stack.
_FEWEST, _FEWEST_SHARED = 3, 32
# The entries in the design matrices of a stack.
_ENTRIES = 1 << 20

# The curves that each kind of step was the first to flag.
Flagged = defaultdict[type[Step], list[int]]


def batches(curves: Curves, chosen: Array, plan: Plan) -> list[CurveBatch]:
    """Those of the `chosen` curves that are in no batch must be fitted alone."""
    if any(type(step) not in SCREENS for step in plan.steps):
        return []
    found, flagged = list[CurveBatch](), Flagged(list)
    # The few curves that a step flags are gathered from all the stacks, for a round that amends them together.
    rounds: list[type[Step] | None] = [None]
    rounds += [Autocorrelation] * (plan.method == "bayes" and plan.has_free_lam)
    rounds += [UnevenNoise] * (not plan.bayes.priors)
    for amended in rounds:
        jobs = _jobs(curves, chosen if amended is None else np.sort(flagged[amended]).astype(int), plan, amended)
        for own, later in in_parallel(partial(_fitted, curves, plan, amended), jobs):
            found += own
            for kind, waiting in later.items():
                flagged[kind] += waiting
    return found


def _fitted(
    curves: Curves, plan: Plan, amended: type[Step] | None, job: tuple[Array, bool]
) -> tuple[list[CurveBatch], Flagged]:
    """The batches of one job, whose curves were flagged by the step that is now `amended`; and those flagged anew."""
    found, flagged, kinds = list[CurveBatch](), Flagged(list), [type(step) for step in plan.steps]
    later = kinds if amended is None else kinds[kinds.index(amended) + 1 :]
    # A curve that fails is told from the others by fitting each alone.
    with suppress(SmoothError, np.linalg.LinAlgError):
        for first in stacks(curves.rows(*job), plan):
            if amended is UnevenNoise:
                found += _with_noise(first, later, plan)
                continue
            for stack in (_passed if amended is None else _with_errors)(first, later, plan, flagged):
                found += finished(stack, None, plan)
    return found, flagged


def _passed(stack: Stack, kinds: list[type[Step]], plan: Plan, flagged: Flagged | None = None) -> Iterator[Stack]:
    """The curves that none of these kinds of step flags, on bases that have grown as they need."""
    if not kinds:
        yield stack
        return
    if kinds[0] is BasisSize:
        kept = grown(stack, plan)
    else:
        kept = stack.some(~(is_flagged := SCREENS[kinds[0]](stack, plan)))
        if flagged is not None:
            flagged[kinds[0]] += stack.rows.curves[is_flagged].tolist()
    for own in kept:
        yield from _passed(own, kinds[1:], plan, flagged)


def _with_errors(first: Stack, later: list[type[Step]], plan: Plan, flagged: Flagged) -> Iterator[Stack]:
    """A curve that the fine verdict clears goes on with independent errors. Errors in bins are left to `smooth`."""
    if first.rows.n.max() <= thresholds.ROWS_FOR_BINS:
        evidence = evidence_for(first)
        is_correlated = np.isin(first.rows.curves, list(evidence))
        for stack in first.some(~is_correlated):
            yield from _passed(stack, later, plan, flagged)
        for stack in first.some(is_correlated):
            yield from settled(stack, evidence, plan, partial(_passed, kinds=later, plan=plan))


def _with_noise(first: Stack, later: list[type[Step]], plan: Plan) -> Iterator[CurveBatch]:
    for even in grown(first, plan):
        for uneven, noise in with_noise(even, plan):
            for stack in _passed(uneven, later, plan):
                yield from finished(stack, take(noise, np.isin(uneven.rows.curves, stack.rows.curves)), plan)


def _jobs(curves: Curves, chosen: Array, plan: Plan, amended: type[Step] | None) -> Iterator[tuple[Array, bool]]:
    """The curves of each stack, and whether they share a design. A user's prior may hang on the design."""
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
            yield from ((piece, is_shared) for piece in pieces(members, most))


def _room(n: int, is_shared: bool, plan: Plan) -> float:
    """The number of curves of n points that a stack has room for."""
    width = plan.size(n, n).now + plan.options.style.extra_functions
    if plan.method == "cv":
        # Each row is predicted at about a hundred values of λ.
        return max(_ENTRIES / (n + width) / max(width, 100), 2 * _FEWEST)
    return max(_ENTRIES / (n + width) / 8, 64) if is_shared else max(_ENTRIES / (n + width) / width, 2 * _FEWEST)
