"""A Bayesian fit's prediction of each row from the others.

Given λ and the noise, the prediction has a closed form. Their posterior without the row is the full one, divided by the
density of that row given the others.
"""

from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.quadrature import shares_of
from bayes_smooth.core.arrays import Array, chunks, joined
from bayes_smooth.core.runs import middle_places
from bayes_smooth.families import Family
from bayes_smooth.modes.model import Model
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.results.bands import normal
from bayes_smooth.results.response_scale import normal_moments

# The draws of λ that are used. With many rows each costs more, and one row moves λ less.
_MOST_NODES, _LEAST_NODES, _ROWS_TIMES_NODES = 128, 8, 64_000
_LOSS_DRAWS = 500
_WIDEST_LOG = 1.5


class Quadratic(NamedTuple):
    """Each row's loss, times the dispersion, as slope · δ + weight · δ² / 2, where δ = η − `eta`."""

    eta: Array
    slopes: Array
    weights: Array


def by_quadrature(model: Model, posterior: Mixture) -> Array:
    """η without each row, exactly: a node's weight is divided by its Student density for that row."""
    variances = posterior.scales**2
    found = np.empty(model.n)
    for rows in chunks(model.n, len(variances)):
        y, weights = model.frame.response[rows, None], model.sample.weights[rows, None]
        offset = model.sample.offset[rows] if np.ndim(model.sample.offset) else 0.0
        shares, centres, scales, dof, _ = posterior.marginals(model.sample.design.rows(rows), offset)
        room = np.maximum(1 - weights * scales**2 / variances, 1e-12)
        errors = (y - centres) / room
        left = np.maximum(1 - weights * errors**2 * room / (dof * variances), 1e-12)
        logs = np.log(shares * np.sqrt(variances) + 1e-300) - (np.log(room) + (dof - 1) * np.log(left)) / 2
        found[rows] = np.where(room.max(1) > 1e-6, y[:, 0] - np.vecdot(shares_of(logs), errors), np.nan)
    return found


def by_draws(model: Model, mean: Array, draws: DrawTable) -> Array:
    """η of each row's mean response without that row, from a posterior's `mean` and `draws`.

    Only λ and the shapes are reweighted. The coefficients are integrated out, since their own importance weights have
    no finite variance at the rows that matter most.
    """
    family, design, y = model.family, model.sample.design, model.frame.response
    eta, slopes, weights = _expected_loss(model, mean, draws)
    gram, gradient = design.gram(weights), design.transpose_times(slopes)
    nodes = _spread(draws, int(np.clip(_ROWS_TIMES_NODES // model.n, _LEAST_NODES, _MOST_NODES)))
    fitted, most_room, moments = np.zeros(model.n), np.zeros(model.n), np.zeros((2, model.n))
    log_total = np.full(model.n, -np.inf)
    for log_lam, shape in zip(draws.log_lam[nodes], draws.shape[nodes], strict=True):
        precision = model.layout.penalty.at(log_lam)
        factor = gram.plus_penalty(precision).factor()
        shift, variances = (
            -design.times(factor.solve(gradient + precision.times(mean))),
            design.quadratic(factor.inverse()),
        )
        room, pull = np.maximum(1 - weights * variances, 1e-12), slopes + weights * shift
        misfit = shift * (slopes + pull) + variances * pull**2 / room
        log_share = (misfit / family.dispersion(shape) - np.log(room)) / 2
        log_share -= family.log_density(y, eta, model.sample.weights, shape)
        log_total = np.logaddexp(log_total, log_share)
        step = shift + variances * pull / room
        own = np.array([step, step**2 + family.dispersion(shape) * variances / room])
        moments += np.exp(log_share - log_total) * (own - moments)
        fitted, most_room = fitted + shift / len(nodes), np.maximum(most_room, room)
    # Taken as a change from the fit at the same nodes, so that their sampling error cancels.
    centre, sd = eta + moments[0] - fitted, np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0))
    return np.where(most_room > 1e-6, of_mean_response(family, centre, sd), np.nan)


def of_mean_response(family: Family, centre: Array, sd: Array) -> Array:
    """The link of the mean response, which is what a Bayesian fit predicts, where η is normal.

    Under an inverse link there is no such mean, and under a log link that of a vague η is all tail.
    """
    if family.link in ("identity", "inverse"):
        return centre
    sd = np.minimum(sd, _WIDEST_LOG) if family.link == "log" else sd
    with np.errstate(all="ignore"):
        found = family.predictor(normal_moments(normal(centre, sd, 0.95), family)[0])
    return np.where(np.isfinite(found), found, centre)


def _expected_loss(model: Model, mean: Array, draws: DrawTable) -> Quadratic:
    """The rows' own slopes and curvatures, averaged over the posterior. Fisher's weights would miss how a row pulls."""
    family, y, eta = model.family, model.frame.response, model.sample.predictor(mean)
    if family.is_least_squares:
        return Quadratic(eta, model.sample.weights * (eta - y), model.sample.weights)
    some = slice(0, None, max(1, len(draws.shape) // _LOSS_DRAWS))
    coefficients, shape = draws.coefficients[some], draws.shape[some].T[..., None]
    offset = model.sample.offset + np.zeros(model.n)

    def averaged(rows: slice) -> list[Array]:
        drawn = model.sample.design.rows(rows).dense().times(coefficients) + offset[rows]
        derivatives = family.loss(y[rows], drawn, model.sample.weights[rows], shape, 2)[1:]
        return [np.mean(one * family.dispersion(shape), 0) for one in derivatives]

    slopes, weights = joined(map(averaged, chunks(model.n, len(coefficients))))
    # Under heavy tails a far row's curvature is negative, which at a small λ would leave the curve unbounded.
    return Quadratic(eta, slopes, np.maximum(weights, 1e-6 * abs(weights)))


def _spread(draws: DrawTable, count: int) -> Array:
    """The places of `count` draws, at even ranks of the total log λ.

    With AR(1) errors the rows are whitened at the middle ρ, so only draws near it serve. Those with a high ρ have a
    stiff curve, which fits badly there and would take all the weight.
    """
    order = draws.log_lam.sum(1).argsort(kind="stable")
    if draws.serial is not None:
        gaps = abs(draws.serial - np.median(draws.serial))
        order = order[gaps[order] <= np.median(gaps)]
    return order[middle_places(len(order), count)]
