"""Larger bases for the curves of a stack that need them. Most curves do if they are wiggly, or have little noise."""

from collections.abc import Iterator

import numpy as np

from bayes_smooth.choose.foresight import WORTH_GROWING
from bayes_smooth.core.arrays import Array
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.screens import basis_verdicts
from bayes_smooth.many.stack import Stack, stacks
from bayes_smooth.many.whitening import whitened


def grown(first: Stack, plan: Plan) -> Iterator[Stack]:
    """The curves by the basis that `BasisSize` would give each. Those that are in none must be fitted alone.

    Such are those that show a narrow feature on any basis.
    """
    tried: list[tuple[Stack, Array]] = []
    best, least = np.full(first.size, -1), np.full(first.size, np.inf)
    waiting, order = [(first, best.copy())], first.rows.curves.argsort()
    while waiting:
        stack, before = waiting.pop()
        at, misfit = order[first.rows.curves.searchsorted(stack.rows.curves, sorter=order)], stack.misfit
        is_better = misfit < least[at] - WORTH_GROWING
        best[at] = np.where(is_better, len(tried), before[at])
        least[at[is_better]] = misfit[is_better]
        is_limited, has_feature = basis_verdicts(stack, plan)
        best[at[has_feature]] = -1
        tried.append((stack, at))
        for growing in stack.some(is_growing := is_limited & ~has_feature):
            before, best[at[is_growing]] = best.copy(), -1
            waiting += [(larger, before) for larger in resized(growing, 2 * stack.knots, plan)]
    for number, (stack, at) in enumerate(tried):
        yield from stack.some(best[at] == number)


def resized(stack: Stack, knots: int, plan: Plan) -> Iterator[Stack]:
    """On bases with as many of these `knots` as each curve has room for, under the same rivals for the errors."""
    for larger in stacks(stack.rows, plan, knots):
        yield from [larger] if stack.errors is None else whitened(larger, stack.errors.pairs.evidence)
