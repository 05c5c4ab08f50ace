"""From curves to batches: the policy's steps, each screened for in many curves at once."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from bayes_smooth.choose.step import Step
from bayes_smooth.choose.steps.size import BasisSize
from bayes_smooth.choose.steps.uneven import UnevenNoise
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.many.curves import Curves
from bayes_smooth.many.growth import sized
from bayes_smooth.many.noise import NoiseCurves, with_noise
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.posteriors import finished
from bayes_smooth.many.rows import pieces, positions_by, take
from bayes_smooth.many.screens import SCREENS
from bayes_smooth.many.stack import Stack, stacks

# A stack costs about as much as this many curves alone, and a shared design of its own as this many in a stack.
_FEWEST, _FEWEST_SHARED = 3, 32
# The entries in the design matrices of a stack.
_ENTRIES = 1 << 20


def batches(curves: Curves, chosen: Array, plan: Plan) -> list[CurveBatch]:
    """Those of the `chosen` curves that are in no batch must be fitted alone."""
    if any(type(step) not in SCREENS for step in plan.steps):
        return []
    found: list[CurveBatch] = []
    # The few curves with uneven noise are gathered from all the stacks for a second round, if the prior is the usual.
    for is_noisy in (False,) if plan.bayes.priors else (False, True):
        done = list(in_parallel(partial(_fitted, curves, plan, is_noisy), _jobs(curves, chosen, plan, is_noisy)))
        found += [batch for own, _ in done for batch in own]
        chosen = np.array([curve for _, uneven in done for curve in uneven], int)
    return found


def _fitted(curves: Curves, plan: Plan, is_noisy: bool, job: tuple[Array, bool]) -> tuple[list[CurveBatch], list[int]]:
    """The batches of one job, and its curves that wait for a noise curve. If it `is_noisy`, they all get one now."""
    found, uneven, steps = list[CurveBatch](), list[int](), plan.steps
    first_stacks, kinds = stacks, [type(step) for step in steps]
    if BasisSize in kinds:
        first_stacks, steps = (
            partial(sized, earlier=steps[: kinds.index(BasisSize)]),
            steps[kinds.index(BasisSize) + 1 :],
        )
    if is_noisy:
        steps = steps[[type(step) for step in steps].index(UnevenNoise) + 1 :]
    # A curve that fails is told from the others by fitting each alone.
    with suppress(SmoothError, np.linalg.LinAlgError):
        for first in first_stacks(curves.rows(*job), plan):
            for stack, noise in with_noise(first, plan) if is_noisy else [(first, None)]:
                found += _screened(stack, noise, steps, plan, uneven)
    return found, uneven


def _screened(
    stack: Stack, noise: NoiseCurves | None, steps: tuple[Step, ...], plan: Plan, uneven: list[int]
) -> list[CurveBatch]:
    """The batches of the curves that none of the steps flags. Those first flagged for their noise join `uneven`."""
    for step in steps:
        is_flagged = SCREENS[type(step)](stack, plan)
        if isinstance(step, UnevenNoise):
            uneven += stack.rows.curves[is_flagged].tolist()
        if is_flagged.all():
            return []
        if is_flagged.any():
            stack, noise = take((stack, noise), ~is_flagged)
    return list(finished(stack, noise, plan))


def _jobs(curves: Curves, chosen: Array, plan: Plan, is_noisy: bool) -> Iterator[tuple[Array, bool]]:
    """The curves of each stack, and whether they share a design. A user's prior may hang on the design."""
    counts = curves.counts[chosen]
    if not len(chosen := chosen[(counts > 0) & (counts <= thresholds.STACKED_ROWS_ON_SHARED_DESIGN)]):
        return
    groups, others = [], [chosen[:0]]
    for members in curves.by_design(chosen):
        can_mix = len(members) < _FEWEST_SHARED and curves.counts[members[0]] <= thresholds.STACKED_ROWS
        if can_mix and not plan.bayes.priors:
            others.append(members)
        else:
            groups.append((members, True))
    own = np.concatenate(others)
    own = own[curves.counts[own].argsort(kind="stable")]
    groups += [(own[alike], False) for alike in positions_by(np.log2(curves.counts[own] / 10) // 1).values()]
    for members, is_shared in groups:
        if len(members) >= _FEWEST:
            most = _room(int(curves.counts[members[-1]]), is_shared and not is_noisy, plan)
            yield from ((piece, is_shared) for piece in pieces(members, most))


def _room(n: int, is_shared: bool, plan: Plan) -> float:
    """The number of curves of n points that a stack has room for."""
    width = plan.size(n, n).now + plan.options.style.extra_functions
    if plan.method == "cv":
        # Each row is predicted at about a hundred values of λ.
        return max(_ENTRIES / (n + width) / max(width, 100), 2 * _FEWEST)
    return max(_ENTRIES / (n + width) / 8, 64) if is_shared else max(_ENTRIES / (n + width) / width, 2 * _FEWEST)
