"""Outcomes that the model predicts perfectly, which would send coefficients to infinity."""

from dataclasses import replace

import numpy as np

from bayes_smooth.algebra.arrowhead import Factor
from bayes_smooth.algebra.diagonal import independent_columns
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.modes.likelihood import Expansion, Likelihood
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.observations import Observations


def observations_of(model: Model) -> tuple[Observations, int]:
    """The rows of the model's sample, and the number of them that are separated.

    Those rows alone get a weak conjugate prior, in the manner of Firth (1993): half an event, and for a proportion
    half a failure, for each coefficient that the data leave free. It is shared among them by leverage.
    """
    family, y, weights = model.family, model.frame.response, model.sample.weights
    observations = Observations.of(model.sample)
    observations = observations.knowing(model.sums.gram) if model.is_in_memory else observations
    on_edge = (y == family.support[0]) | (y == family.support[1])
    if not on_edge.any() or not model.layout.unpenalized.any():
        return observations, 0

    def unpenalized(rows: Observations) -> Observations:
        return replace(rows, family=replace(family, link=""), design=rows.design.select(model.layout.unpenalized))

    typical = model.typical_response
    if len(y) > thresholds.SEPARATION_SCREEN:
        # Rows that pin every coefficient down still do so among more rows.
        some = unpenalized(observations.rows(slice(0, None, 4 * len(y) // thresholds.SEPARATION_SCREEN)))
        gram = some.design.gram(some.weights)
        if (
            gram.diagonal().min() > 0
            and independent_columns(gram.without_blocks(), gram.corner.diagonal()).all()
            and not _running_away(some, typical).any()
        ):
            return observations, 0
    plain = unpenalized(observations)
    separated = on_edge & _running_away(plain, typical)
    if not separated.any():
        return observations, 0
    # With the other rows held fast, the leverages sum to the number of free directions.
    held = weights * np.where(separated, 1, 1e6)
    gram = plain.design.gram(held)
    inverse = gram.plus_diagonal(1e-13 * gram.diagonal()).factor().inverse()
    half = (
        np.where(separated, weights * plain.design.quadratic(inverse), 0)
        / 2
        * (typical if family.has_dispersion else 1)
    )
    trials = weights + 2 * half if family.support[1] == 1 else weights
    return replace(observations, y=(weights * y + half) / trials, weights=trials), int(separated.sum())


def softened(observations: Observations, eta: Array) -> Observations | None:
    """If a fitted curve sorts every outcome perfectly, the rows with one event and one failure shared out."""
    y, weights = observations.y, observations.weights
    if observations.family.support != (0, 1) or not np.array_equal(y, observations.family.mean(eta) > 0.5):
        return None
    share = 1 / weights.sum()
    return replace(observations, y=(y + share) / (1 + 2 * share), weights=weights * (1 + 2 * share))


def refuse_if_running_away(mode: Expansion, factor: Factor, precision: Precision, unpenalized: Array) -> None:
    """Rows in partitions get no weak prior. Under separation, a step that gains nothing still moves η by about one."""
    rows, step = mode.likelihood.sample, factor.solve(mode.gradient + precision.times(mode.coefficients))
    if not rows.family.has_dispersion and abs(rows.design.times(step * unpenalized)).max() > 0.5:
        raise SmoothError(
            "The unpenalized terms predict some rows perfectly (separation), which partitioned data do not allow. "
            "Merge or drop the level that has only one outcome, or make its factor a random effect, as in (1|g)."
        )


def _running_away(rows: Observations, typical: float) -> Array:
    """The rows whose η is still on the move long after Fisher scoring should have converged."""
    likelihood, shape = Likelihood(rows), np.zeros(len(rows.family.shapes))
    eta, fit, value = rows.family.predictor((rows.y + typical) / 2), likelihood.at(np.zeros(1), shape), np.inf
    for _ in range(18):
        sums = rows.least_squares(eta, shape)
        target = sums.gram.plus_diagonal(1e-12 * sums.gram.diagonal() + 1e-300).factor().solve(sums.cross)
        # The residuals that this step would leave are orthogonal to the columns. If it moves no η by as much as one,
        # they keep their signs, which rules separation out.
        if abs(rows.predictor(target) - eta).max() < 0.9:
            break
        if (moved := likelihood.improve(fit, target - fit.coefficients, value, Precision(0 * target))) is None:
            break
        moving = abs(moved.sample.eta - eta) > 0.02
        fit, eta, value = moved, moved.sample.eta, moved.sample.loss
        if not moving.any():
            break
    else:
        return moving
    return np.zeros(len(eta), bool)
