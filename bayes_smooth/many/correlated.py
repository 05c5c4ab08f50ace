"""Curves with correlated errors: the `Autocorrelation` step, for a whole stack."""

from collections.abc import Iterator

import numpy as np

from bayes_smooth.choose.orderings import are_widespread, is_noise_free
from bayes_smooth.choose.periodogram import Periodogram
from bayes_smooth.choose.shared_errors import Rivals, is_beyond_doubt, knots_to_follow, log_odds_of_sharing
from bayes_smooth.choose.steps.autocorrelation import worthwhile_verdict
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.stacked import one_row, take
from bayes_smooth.data.cells import Cells
from bayes_smooth.many.growth import resized
from bayes_smooth.many.plan import Plan
from bayes_smooth.many.rivals import CurveRivals
from bayes_smooth.many.rows import positions_by
from bayes_smooth.many.screens import periodograms
from bayes_smooth.many.stack import Stack
from bayes_smooth.many.whitening import whitened


def evidence_for(stack: Stack) -> dict[int, CurveRivals]:
    """By curve, for those whose errors are worth a model."""
    found = {}
    for own, cells, gram, means in periodograms(stack):
        for row, power, mean in zip(own.tolist(), gram.power, means, strict=True):
            if rough := worthwhile_verdict(Periodogram(gram.bands, power)):
                # The periodogram's cells may be those of another curve, whose x has the same ties.
                own_cells = Cells.along(stack.rows.x[row, : stack.rows.n[row, 0]]) if len(stack.rows.x) > 1 else cells
                if is_noise_free(own_cells, mean):
                    continue
                mean_square = (mean @ mean + power[-1]) / cells.counts.sum()
                is_certain = is_beyond_doubt(rough) and are_widespread(cells, mean, mean_square)
                found[stack.rows.curves[row]] = CurveRivals(Rivals.of(own_cells, rough, True), rough, is_certain)
    return found


def is_beaten(amended: Stack, plain: dict[int, tuple[int, float]]) -> Array:
    """Whether each curve's residuals are better explained by independent errors on another basis.

    `plain` has the knots and the misfit of that fit, for each curve whose correlation is not certain.
    """
    errors, found = amended.errors, np.zeros(amended.size, bool)
    assert errors is not None
    for row, (curve, misfit) in enumerate(zip(amended.rows.curves, amended.misfit, strict=True)):
        if curve in plain and plain[curve][0] != amended.knots:
            own, excess = errors.pairs.evidence[curve], plain[curve][1] - misfit
            found[row] = log_odds_of_sharing(own.rivals, errors.log_weights(row), own.verdict, excess) <= 0
    return found


def with_errors(first: Stack, evidence: dict[int, CurveRivals], plan: Plan) -> Iterator[Stack]:
    """Under their rivals, on bases that are large enough for their signals."""

    def knots_for(row: int, own: CurveRivals) -> int:
        most = plan.size(one_row(first.rows.n, row).item(), len(own.rivals.cells.counts)).most
        return knots_to_follow(own.verdict, first.knots, most)

    wanted = (knots_for(row, evidence[curve]) for row, curve in enumerate(first.rows.curves))
    for knots, rows in positions_by(wanted).items():
        some = take(first, rows)
        for stack in [some] if knots == first.knots else resized(some, knots, plan):
            yield from whitened(stack, evidence)
