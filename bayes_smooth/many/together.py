"""From curves to batches: the steps of `smooth`, each taken by many curves at once."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.many.batch import CurveBatch
from bayes_smooth.many.curves import Curves
from bayes_smooth.many.noise import is_uneven, with_noise
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.posteriors import finished
from bayes_smooth.many.rows import pieces, positions_by
from bayes_smooth.many.stack import sized

# A longer curve takes so long that the cost of a call no longer matters: on its own design, and on a shared one.
_MOST_POINTS = 2000, 10_000
# A stack costs about as much as this many curves alone, and a shared design of its own as this many in a stack.
_FEWEST, _FEWEST_SHARED = 3, 32
# The entries in the design matrices of a stack.
_ENTRIES = 1 << 20


def batches(curves: Curves, chosen: Array, plan: Plan) -> list[CurveBatch]:
    """Those of the `chosen` curves that are in no batch must be fitted alone."""

    def fitted(job: tuple[Array, bool], is_noisy: bool) -> tuple[list[CurveBatch], list[Array]]:
        found, uneven = list[CurveBatch](), list[Array]()
        # A curve that fails is told from the others by fitting each alone.
        with suppress(SmoothError, np.linalg.LinAlgError):
            for stack in sized(curves.rows(*job), plan):
                if is_noisy:
                    found += [batch for pair in with_noise(stack, plan) for batch in finished(*pair, plan)]
                    continue
                is_even = ~is_uneven(stack, plan) if plan.tests_noise else np.ones(len(stack.log_lam), bool)
                uneven.append(stack.rows.curves[~is_even])
                found += [batch for even in stack.some(is_even) for batch in finished(even, None, plan)]
        return found, uneven

    # The few curves with uneven noise are gathered from all the stacks for a second round, if the prior is the usual.
    found: list[CurveBatch] = []
    for is_noisy in (False,) if plan.bayes.priors else (False, True):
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
            most = _room(int(curves.counts[members[-1]]), is_shared and not is_noisy, plan)
            yield from ((piece, is_shared) for piece in pieces(members, most))


def _room(n: int, is_shared: bool, plan: Plan) -> float:
    """For so many curves of n points in a stack."""
    width = plan.sizer(0)(n, n).now + plan.options.style.extra_functions
    if plan.method == "cv":
        # Each row is predicted at about a hundred values of λ.
        return max(_ENTRIES / (n + width) / max(width, 100), 2 * _FEWEST)
    return max(_ENTRIES / (n + width) / 8, 64) if is_shared else max(_ENTRIES / (n + width) / width, 2 * _FEWEST)
