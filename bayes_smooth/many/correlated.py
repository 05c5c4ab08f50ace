"""Curves with correlated errors: the `Autocorrelation` step, for a whole stack."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from bayes_smooth.choose.orderings import are_widespread
from bayes_smooth.choose.periodogram import Periodogram, expected_widening, verdict
from bayes_smooth.choose.shared_errors import Rivals, is_beyond_doubt, knots_to_follow, log_odds_of_sharing
from bayes_smooth.choose.steps.autocorrelation import WORTH_WIDENING
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.stacked import one_row, take
from bayes_smooth.data.cells import Cells
from bayes_smooth.many.growth import resized
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.rows import positions_by
from bayes_smooth.many.screens import periodograms
from bayes_smooth.many.stack import Stack
from bayes_smooth.many.whitening import Evidence, whitened


def evidence_for(stack: Stack) -> dict[int, Evidence]:
    """By curve, for those whose errors are worth a model."""
    found = {}
    for own, cells, gram, means in periodograms(stack):
        for row, power, mean in zip(own.tolist(), gram.power, means, strict=True):
            lone = Periodogram(gram.bands, power)
            if expected_widening(lone) > WORTH_WIDENING and (rough := verdict(lone)).widening > WORTH_WIDENING:
                # The periodogram's cells may be those of another curve, whose x has the same ties.
                own_cells = Cells.along(stack.rows.x[row, : stack.rows.n[row, 0]]) if len(stack.rows.x) > 1 else cells
                mean_square = (mean @ mean + power[-1]) / cells.counts.sum()
                is_certain = is_beyond_doubt(rough) and are_widespread(cells, mean, mean_square)
                found[stack.rows.curves[row]] = Evidence(Rivals.of(own_cells, rough, True), rough, is_certain)
    return found


def settled(
    first: Stack, evidence: dict[int, Evidence], plan: Plan, later: Callable[[Stack], Iterator[Stack]]
) -> Iterator[Stack]:
    """Each curve with correlated errors, or else with a finer basis if that explains its residuals better.

    `later` takes a stack through the steps that follow. A curve that it drops on either side is left to `smooth`.
    """
    is_open = np.array([not evidence[curve].is_certain for curve in first.rows.curves])
    plain = [stack for some in first.some(is_open) for stack in later(some)]
    rivals = {curve: (stack.knots, misfit) for stack in plain for curve, misfit in _by_curve(stack, stack.misfit)}
    is_wanted = np.isin(first.rows.curves, list(rivals)) | ~is_open
    beaten = []
    amended = (stack for some in first.some(is_wanted) for stack in _amended(some, evidence, plan))
    for stack in chain.from_iterable(map(later, amended)):
        assert stack.errors is not None
        is_kept = np.ones(stack.size, bool)
        for row, curve in enumerate(stack.rows.curves):
            if curve in rivals and (rival := rivals[curve])[0] != stack.knots:
                own, log_weights = evidence[curve], stack.errors.log_weights(row)
                is_kept[row] = log_odds_of_sharing(own.rivals, log_weights, own.verdict, rival[1]) > 0
        beaten += stack.rows.curves[~is_kept].tolist()
        yield from stack.some(is_kept)
    for stack in plain:
        yield from stack.some(np.isin(stack.rows.curves, beaten))


def _amended(first: Stack, evidence: dict[int, Evidence], plan: Plan) -> Iterator[Stack]:
    """Under their rivals, on bases that are large enough for their signals."""

    def knots_for(row: int, own: Evidence) -> int:
        most = plan.size(one_row(first.rows.n, row).item(), len(own.rivals.cells.counts)).most
        return knots_to_follow(own.verdict, first.knots, most)

    wanted = (knots_for(row, evidence[curve]) for row, curve in enumerate(first.rows.curves))
    for knots, rows in positions_by(wanted).items():
        some = take(first, rows)
        for stack in [some] if knots == first.knots else resized(some, knots, plan):
            yield from whitened(stack, evidence)


def _by_curve(stack: Stack, values: Array) -> Iterator[tuple[int, float]]:
    return zip(stack.rows.curves.tolist(), values.tolist(), strict=True)
