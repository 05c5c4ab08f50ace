"""Outcomes that the model predicts perfectly, which would send coefficients to infinity."""

from dataclasses import replace

import numpy as np

from bayes_smooth.algebra.diagonal import independent_columns
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.model import Model, typical_response


def likelihood_of(model: Model) -> tuple[Likelihood, int]:
    """The model's likelihood, and the number of separated rows.

    Those rows alone get a weak conjugate prior, in the manner of Firth (1993): half an event, and for a proportion
    half a failure, for each coefficient that the data leave free. It is shared among them by leverage.
    """
    family, y, weights = model.family, model.frame.response, model.weights
    likelihood = Likelihood(family, model.design, y, weights, model.offset)
    on_edge = (y == family.support[0]) | (y == family.support[1])
    if not on_edge.any() or not model.layout.unpenalized.any():
        return likelihood, 0

    def unpenalized(rows: Likelihood) -> Likelihood:
        return replace(rows, family=type(family)(), design=rows.design.select(model.layout.unpenalized))

    typical = typical_response(model.frame)
    if model.n > 40_000:
        # Rows that pin every coefficient down still do so among more rows.
        some = unpenalized(likelihood.rows(slice(0, None, model.n // 10_000)))
        gram = some.design.gram(some.weights)
        if (
            gram.diagonal().min() > 0
            and independent_columns(gram.without_blocks(), gram.corner.diagonal()).all()
            and not _running_away(some, typical).any()
        ):
            return likelihood, 0
    plain = unpenalized(likelihood)
    separated = on_edge & _running_away(plain, typical)
    if not separated.any():
        return likelihood, 0
    # With the other rows held fast, the leverages sum to the number of free directions.
    held = weights * np.where(separated, 1, 1e6)
    gram = plain.design.gram(held)
    inverse = gram.plus_diagonal(1e-13 * gram.diagonal()).factor().inverse()
    half = np.where(separated, weights * plain.design.quadratic(inverse), 0) / 2
    trials = weights + 2 * half if family.support[1] == 1 else weights
    return replace(likelihood, y=(weights * y + half) / trials, weights=trials), int(separated.sum())


def softened(likelihood: Likelihood, eta: Array) -> Likelihood | None:
    """If a fitted curve sorts every outcome perfectly, the likelihood with one event and one failure shared out."""
    y, weights = likelihood.y, likelihood.weights
    if likelihood.family.support != (0, 1) or not np.array_equal(y, likelihood.family.mean(eta) > 0.5):
        return None
    share = 1 / weights.sum()
    return replace(likelihood, y=(y + share) / (1 + 2 * share), weights=weights * (1 + 2 * share))


def _running_away(likelihood: Likelihood, typical: float) -> Array:
    """The rows whose η is still on the move long after Fisher scoring should have converged."""
    shape = np.zeros(len(likelihood.family.shapes))
    eta = likelihood.family.predictor((likelihood.y + typical) / 2)
    coefficients, value = np.zeros(1), np.inf
    for _ in range(18):
        sums = likelihood.least_squares(eta, shape)
        target = sums.gram.plus_diagonal(1e-12 * sums.gram.diagonal() + 1e-300).factor().solve(sums.cross)
        moved = likelihood.improve(coefficients, target - coefficients, value, np.zeros(len(target)), shape)
        if moved is None:
            break
        moving = abs(moved[1] - eta) > 0.02
        coefficients, eta, value = moved
        if not moving.any():
            break
    else:
        return moving
    return np.zeros(len(eta), bool)
