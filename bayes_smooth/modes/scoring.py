"""Fisher scoring, with λ chosen anew for each working problem. It is cheap, and ends close to the REML optimum."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.newton import Differenced, minimise
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.laplace import Laplace
from bayes_smooth.modes.likelihood import Expansion, Likelihood
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.observations import Observations
from bayes_smooth.modes.pseudo_rows import observations_for
from bayes_smooth.modes.restricted import Restricted

# The rows that take the first steps of a large fit.
_SOME = slice(0, None, 16)


class Scored(NamedTuple):
    """The last least-squares problem, and the likelihood at the coefficients and shapes that were reached."""

    working: Restricted
    fit: Expansion
    has_settled: bool = False


def working_dof(model: Model, n: int | None = None) -> int | None:
    """The degrees of freedom of a working problem's dispersion, if it has one, on all the rows or on n of them."""
    return model.residual_dof - model.n + (n or model.n) if model.family.has_dispersion else None


def scored(model: Model, likelihood: Likelihood, low: Array, high: Array, middle: Array) -> Scored:
    """Each log λ starts at `middle`, and stays from `low` to `high`."""
    if likelihood.partitioned is not None:
        return _from_sample(model, likelihood, low, high, middle)
    if not model.family.is_simple:
        return _from_start(model, likelihood, low, high, middle)
    rows, family, penalty, typical = likelihood.sample, model.family, model.layout.penalty, model.typical_response
    y, dof, has_settled = rows.y, working_dof(model, rows.n), False

    start = None
    if rows.n > thresholds.SAMPLED_START_PER_COEFFICIENT * penalty.size:
        with suppress(np.linalg.LinAlgError):
            start = scored(model, Likelihood(rows.rows(_SOME)), low, high, middle)
            fit = likelihood.at(start.fit.coefficients, start.fit.shape)
            start = start if _suits_all(rows, fit.sample.eta, fit.shape) else None
    if is_near := start is not None:
        log_lam, eta = start.working.position, fit.sample.eta
    else:
        # The start must be a member of the model, so that every step can be shortened towards it.
        log_lam, constant = middle, np.zeros(penalty.size)
        if model.frame.schema.formula.intercept:
            constant[0] = family.predictor(np.float64(typical)) - np.mean(model.sample.offset)
        fit = likelihood.at(constant, family.starting_shape(y, eta := rows.predictor(constant), rows.weights))
        # A share cannot stray far from a constant, whose weights are those of the model's own sums.
        if not (family.has_heavy_tails or (family.support == (0, 1) and 0.1 < typical < 0.9)):
            eta = family.predictor(((y if family.link == "identity" else np.maximum(y, 0)) + typical) / 2)

    for attempt in range(is_near, 30 if family.has_heavy_tails else 12):
        sums = fit.working() if attempt else rows.least_squares(eta, fit.shape)
        working = Restricted.at(sums, penalty, dof, log_lam)
        if attempt:
            working = (working.leap(low, high) if attempt == 1 else working).descend(low, high, 1e-2)[0]
        log_lam, precision = working.position, working.precision.scaled(1 / family.dispersion(fit.shape))
        value = np.nan_to_num(fit.penalized(precision), nan=np.inf)
        if (moved := likelihood.improve(fit, working.coefficients - fit.coefficients, value, precision)) is None:
            break
        fit, eta = moved, moved.sample.eta
        if family.shapes and not is_near:
            fit = fit.with_shape(family.starting_shape(y, eta, rows.weights))
        # From a sample's fit, η moves so little that one step leaves next to nothing.
        enough = max(2, (1e-2 if is_near else 1e-5) * len(y))
        if has_settled := attempt > 0 and value - moved.penalized(precision) < enough:
            break
    if family.shapes and likelihood.has_plenty(fit.coefficients):
        # This is close to REML's choice of the shapes, at a small part of the cost.
        edf = penalty.size - working.inverse.diagonal_with(working.precision).sum()
        misfit = Differenced(partial(rows.shape_misfit, fit.sample.eta, edf=edf), fit.shape)
        fit = fit.with_shape(minimise(Differenced.moved, misfit, *family.shape_limits, 1e-5)[0].position)
    return Scored(working, fit, has_settled)


@np.errstate(all="ignore")
def _from_start(model: Model, likelihood: Likelihood, low: Array, high: Array, middle: Array) -> Scored:
    """From the model's own start, or from the fit to some of its rows where that is better."""
    penalty, no_shapes = model.layout.penalty, np.zeros(0)

    def stepped(fit: Expansion, log_lam: Array, enough: float) -> Scored:
        for attempt in range(25):
            if attempt and "sigma" in model.family.predictors:
                change = fit.restricted(fit.expected_factor(penalty.at(log_lam))).tilt - fit.tilt
                fit = fit.with_tilt(fit.tilt + _tilt_share(fit) * change)
            working = Restricted.at(fit.working(), penalty, None, log_lam)
            # Far from the mode a working problem can promise much at a small λ, so λ falls only a little at a time.
            least = np.maximum(low, np.minimum(log_lam, middle) - 3)
            working = (working.leap(least, high) if attempt < 2 else working).descend(least, high, 1e-2)[0]
            log_lam, precision = working.position, working.precision
            value, promised = fit.penalized(precision), fit.penalized(precision.scaled(0)) + working.rss / 2
            fit = fit.likelihood.improve(fit, working.coefficients - fit.coefficients, value, precision) or fit
            if fit.penalized(precision) > promised + 2 * enough:
                # The step has overshot, and the next working problem would mislead.
                fit = (fit.likelihood.mode(precision, fit, None) or (fit,))[0]
            if not value - fit.penalized(precision) > enough:
                break
        return Scored(working, fit)

    fit = likelihood.at(model.start, no_shapes)
    if model.n > thresholds.SAMPLED_START_PER_COEFFICIENT * penalty.size:
        with suppress(np.linalg.LinAlgError, ValueError):
            some = replace(likelihood, sample=observations_for(model.sample.rows(_SOME)))
            working, own, _ = stepped(some.at(model.start, no_shapes), middle, 1)
            if (near := likelihood.at(own.coefficients, no_shapes)).sample.loss < fit.sample.loss:
                return stepped(near, working.position, 1e-2 * model.n)
    return stepped(fit, middle, 1)


def alternated(point: Laplace, low: Array, high: Array, precision: float) -> tuple[Laplace, bool]:
    """The mode at which λ is the best for the working problem there, and whether that was reached.

    It is the fixed point of Fellner and Schall's update (Wood and Fasiolo 2017), and needs only two derivatives.
    """
    most = np.append(np.ones(len(low)), _tilt_share(point.mode))
    shares, before, earlier = most, np.zeros(len(low)), 0.0
    for _ in range(40):
        restricted = point.mode.restricted(point.volume)
        working = Restricted.at(restricted.working(), point.penalty, None, point.position)
        is_at_mode = working.precision.form(point.coefficients) - working.rss < 10 * precision
        best = working.descend(low, high, precision / 10)[0]
        step, change = best.position - point.position, restricted.tilt - point.mode.tilt
        # A λ that swings back takes shorter steps, and ends at the edge between two optima if it must.
        swings = np.append(step * before < 0, most[-1] < 1 and np.sum(change * earlier) < 0)
        shares, before, earlier = np.where(swings, shares / 2, np.minimum(1.2 * shares, most)), step, change
        step = shares[:-1] * step
        if is_at_mode and (working.value - best.value < precision or abs(step).max(initial=0) < 0.01):
            return replace(point, mode=restricted), True
        point = replace(point, mode=point.mode.with_tilt(point.mode.tilt + shares[-1] * change))
        moves = (point.moved(point.position + step / 2**halvings) for halvings in (0, 2))
        if (moved := next(filter(None, moves), None)) is None:
            break
        point = moved
    return point, False


def _tilt_share(fit: Expansion) -> float:
    """How much of a step to a new tilt is taken. A skew's can change so fast that whole steps swing ever wider."""
    return 0.5 if "skew" in fit.likelihood.sample.family.predictors else 1.0


def _from_sample(model: Model, likelihood: Likelihood, low: Array, high: Array, middle: Array) -> Scored:
    """The sample's fit, then Newton's steps on all the rows, one pass each, until a step is short."""
    working, own, _ = scored(model, Likelihood(likelihood.sample), low, high, middle)
    fit, dispersion = likelihood.at(own.coefficients, own.shape), model.family.dispersion(own.shape)
    for _ in range(12):
        if not np.isfinite(fit.gradient).all():
            break
        # In the units of the deviance, as λ is. The sample has settled the dispersion closely enough to choose λ by.
        sums = fit.quadratic().mapped(lambda part: part * dispersion)
        sums = sums._replace(total=dispersion * model.n)
        working = Restricted.at(sums, working.penalty, working.dof and model.residual_dof, working.position)
        working = working.leap(low, high).descend(low, high, 1e-4)[0]
        precision = working.precision.scaled(1 / dispersion)
        value = fit.penalized(precision)
        fit = likelihood.improve(fit, working.coefficients - fit.coefficients, value, precision) or fit
        if value - fit.penalized(precision) < 1:
            break
    return Scored(working, fit)


def _suits_all(rows: Observations, eta: Array, shape: Array) -> bool:
    """Whether the fit to some rows serves the others. It can be wild at a rare level, or at every second row."""
    (losses,) = rows.loss(eta, shape)
    moved, own = eta - rows.offset, losses[_SOME]
    is_tame = np.ptp(moved) < 2 * np.ptp(moved[_SOME]) + 1e-300
    return bool(is_tame and losses.mean() < own.mean() + 6 * own.std() / np.sqrt(len(own)))
