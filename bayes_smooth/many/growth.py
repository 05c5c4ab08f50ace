"""Larger bases for the curves of a stack that need them. Most curves do if they are wiggly, or have little noise."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bayes_smooth.choose.step import Step
from bayes_smooth.core.arrays import Array
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.rows import CurveRows, take
from bayes_smooth.many.screens import SCREENS, basis_verdicts
from bayes_smooth.many.spaces import spaces
from bayes_smooth.many.stack import Stack
from bayes_smooth.modes.spectrum import score


def sized(rows: CurveRows, plan: Plan, earlier: Sequence[Step]) -> Iterator[Stack]:
    """The curves by the basis that `BasisSize` would give each. Those that are in none must be fitted alone.

    So must those that an `earlier` step flags on the first basis, and those that show a narrow feature on any.
    """
    tried: list[tuple[Stack, Array]] = []
    best, least = np.full(len(rows.y), -1), np.full(len(rows.y), np.inf)
    waiting = [(np.arange(len(rows.y)), 0)]
    while waiting:
        curves, knots = waiting.pop()
        some, before = take(rows, curves) if knots else rows, best[curves]
        best[curves] = -1
        for own, space, columns in spaces(some, plan.options, partial(plan.size, knots=knots)):
            stack, at = Stack.of(take(some, own), space, columns, plan), curves[own]
            misfit = (stack.rows.n * score(stack.spectrum, stack.log_lam, 1.0, "reml"))[:, 0]
            for step in () if knots else earlier:
                misfit[SCREENS[type(step)](stack, plan)] = np.nan
            is_limited, has_feature = basis_verdicts(stack, plan)
            misfit[has_feature] = np.nan
            is_better, is_plain = misfit < least[at] - 2, np.isfinite(misfit)
            best[at] = np.where(is_better, len(tried), np.where(is_plain, before[own], -1))
            least[at[is_better]] = misfit[is_better]
            tried.append((stack, at))
            if (is_growing := is_limited & is_plain).any():
                waiting.append((at[is_growing], 2 * (space.breaks.shape[1] - 2)))
    for number, (stack, at) in enumerate(tried):
        yield from stack.some(best[at] == number)
