"""Each row's prediction from the other rows, with the smoothness chosen again without it.

The usual shortcut keeps the λ that the row helped to choose, which flatters whichever method minimised it.
"""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.choose.methods import BAYESIAN
from bayes_smooth.comparison import joint_scores
from bayes_smooth.comparison.reweighting import by_draws, by_quadrature, of_mean_response
from bayes_smooth.comparison.serial import serial_errors
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.criteria import CRITERIA, IN_SQUARES, Evidence, left_out_errors, left_out_predictors
from bayes_smooth.core.errors import SmoothError, SmoothWarning
from bayes_smooth.engines import settings_of, smoother_for
from bayes_smooth.local.likelihood import NotConverged
from bayes_smooth.local.smoother import LocalSmoother
from bayes_smooth.modes.factored import FactoredMode
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.one_lam import SpectrumMode
from bayes_smooth.modes.spectrum import score
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.smoother import fitted_shape
from bayes_smooth.results.spline_smoother import SplineSmoother

# Either step changes a term's edf by about a third.
_LOG_LAM_STEP, _WINDOW_STEP = 1.25, 1.35
# A row is fitted again if leaving it out adds this share of the whole deviance.
_REFIT_SHARE, _MOST_REFITS = 0.04, 3
# With this many rows for each degree of freedom, and none of more leverage, one step away from a row is enough.
_ROWS_PER_EDF, _SLIGHT_LEVERAGE = 100, 0.1


class Linearisation(NamedTuple):
    """A fit at one smoothness: η, working residuals and weights, and leverage. `restricted` is REML's or ML's score."""

    eta: Array
    residuals: Array
    weights: Array
    leverage: Array
    deviance: float
    restricted: float = math.nan

    @property
    def errors(self) -> Array:
        """The working residuals that the rows would have if each were left out."""
        return left_out_errors(self.residuals, self.leverage)

    @property
    def left_out(self) -> Array:
        return left_out_predictors(self.eta, self.residuals, self.leverage)

    @property
    def is_predictable(self) -> Array:
        """Whether the other rows say anything about each row."""
        return self.leverage < 1 - 1e-6


def held_out(fit: FittedModel, band: Band) -> Array:
    """η for each row used, given the fit's `band` at them. NaN marks a row that the others say nothing about.

    With AR(1) errors the prediction draws on the error before the row.
    """
    smoother: Any = fit.smoother
    if not smoother.family.is_simple:
        return joint_scores.left_out(smoother)
    model = smoother.training.model if isinstance(smoother, SplineSmoother) else None
    is_serial = model is not None and model.frame.whitener is not None
    if model is None and smoother.serial is not None:
        return _beside_correlated_rows(smoother, band.estimate)
    if model is None or smoother.method not in BAYESIAN:
        centre, *others = _local_trials(smoother) if model is None else _spline_trials(smoother)
        pairs, dispersion = zip(others[::2], others[1::2], strict=True), smoother.sigma**2 + 1e-300
        moves = sum(_move(centre, low, high, smoother.method, dispersion, fit) for low, high in pairs if low and high)
        eta = centre.left_out + moves + (0 if is_serial else band.estimate - centre.eta)
        eta = np.where(centre.is_predictable, eta, np.nan)
        eta = eta if fit.schema.family.is_least_squares or is_serial else _with_refits(fit, band.estimate, eta)
    elif (stepped := _by_one_step(smoother, band)) is not None:
        eta = stepped
    elif isinstance(smoother.posterior, Mixture) and smoother.training.inferred.average and not is_serial:
        eta = by_quadrature(model, smoother.posterior)
    else:
        draws, choice = smoother.posterior.draws, smoother.training.choice
        if choice.linearised is not None:
            # The model is least squares on working rows, whose σ is not among the family's shapes.
            draws = draws._replace(shape=np.full((len(draws.shape), 1), math.log(choice.mode.dispersion()) / 2))
        eta = by_draws(model, smoother.posterior.mean, draws)
    if not is_serial:
        return eta
    # Outside least squares, this is the working response.
    return smoother.training.choice.rows.response - serial_errors(smoother, eta)


def _by_one_step(smoother: SplineSmoother, band: Band) -> Array | None:
    """For a posterior that no one row sways much, and otherwise None.

    To first order a row moves its η in proportion to the posterior variance, which has the doubt about λ in it.
    """
    model, shape = smoother.training.model, smoother.posterior.shape
    if model.n < _ROWS_PER_EDF * smoother.edf or smoother.serial is not None or smoother.training.choice.linearised:
        return None
    step = _linearised(model, band.estimate, shape, band.se**2 / model.family.dispersion(shape), smoother.deviance)
    is_slight = abs(step.leverage).max() < _SLIGHT_LEVERAGE
    return of_mean_response(model.family, step.left_out, band.se) if is_slight else None


def _beside_correlated_rows(smoother: LocalSmoother, fitted: Array) -> Array:
    """For a local fit, with its window held. The errors of the rows before each one help to predict it."""
    trial, errors = next(_local_trials(smoother)), smoother.fit.likelihood.errors
    assert errors is not None
    whitener = errors.whitener(trial.weights)
    innovations = whitener @ trial.residuals / whitener.diagonal()
    eta = fitted + trial.residuals - left_out_errors(innovations, trial.leverage)
    return np.where(trial.is_predictable, eta, np.nan)


def _with_refits(fit: FittedModel, fitted: Array, left_out: Array) -> Array:
    """`left_out`, with real refits at the few rows whose step away from the `fitted` η is too long to be linear."""
    frame, family, found = fit.frame, fit.schema.family, left_out.copy()
    shape = fitted_shape(fit.smoother, family)
    with np.errstate(all="ignore"):
        before, after = (family.deviance(frame.response, eta, frame.weights, shape) for eta in (fitted, left_out))
        shares = np.nan_to_num((after - before) / np.nansum(before))
    # A fit that all but passes through its rows is slow, and three refits would say little of it.
    most = _MOST_REFITS if fit.smoother.edf < frame.n / 2 else 0
    for row in np.argsort(-shares)[: min(most, int((shares > _REFIT_SHARE).sum()))]:
        rest = frame.at(np.delete(np.arange(frame.n), row))
        # The fit has given its own warnings. If the other rows cannot be fitted, the linear step stands.
        with warnings.catch_warnings(action="ignore", category=SmoothWarning), suppress(SmoothError):
            again = smoother_for(rest, settings_of(fit.smoother))
            found[row] = again.band(frame.used.at(np.array([row])), BandRequest()).estimate[0]
    return found


def _move(
    centre: Linearisation, low: Linearisation, high: Linearisation, method: str, dispersion: float, fit: FittedModel
) -> Array:
    """The change in each prediction when one smoothness takes a Newton step on the criterion less that row's loss."""

    def criterion(trial: Linearisation) -> float:
        """The method's score, on the scale of a deviance over its dispersion."""
        if method in ("reml", "ml"):
            return fit.n * trial.restricted
        if method == "cv":
            errors = centre.errors + centre.left_out - trial.left_out
            return float((centre.weights * centre.is_predictable) @ errors**2) / dispersion
        is_known = not fit.schema.family.has_dispersion
        evidence = Evidence(np.float64(trial.deviance + 1e-300), trial.leverage.sum(), fit.n, dispersion, is_known)
        value = fit.n * float(CRITERIA.get(method, CRITERIA["gcv"])(evidence))
        return value if method in CRITERIA and method not in IN_SQUARES else value / dispersion

    before, here, after = map(criterion, (low, centre, high))
    if not math.isfinite(before + after):
        return np.zeros(fit.n)
    tilt, curvature = (after - before) / 2, max(before - 2 * here + after, 1e-6)
    slopes = (high.left_out - low.left_out) / 2
    pulls = -2 * centre.weights * centre.errors * slopes / dispersion
    return slopes * (np.clip((pulls - tilt) / curvature, -1, 1) - np.clip(-tilt / curvature, -1, 1))


def _linearised(model: Model, eta: Array, shape: Array, variances: Array, *figures: float) -> Linearisation:
    """A fit at η, weighted by the observed information, which for heavy tails is far from the expected.

    `variances` are those of η, over σ².
    """
    _, slopes, curvatures = model.family.loss(model.frame.response, eta, model.sample.weights, shape, 2)
    curvatures = np.where(curvatures == 0, 1e-100, curvatures)
    weights = curvatures * model.family.dispersion(shape)
    return Linearisation(eta, -slopes / curvatures, weights, weights * variances, *figures)


def _spline_trials(smoother: SplineSmoother) -> Iterator[Any]:
    """The fit itself, then one on each side of it for every λ that the data chose; None where there is no fit."""
    model, mode = smoother.training.model, smoother.training.inferred.mode
    free = [at for at, term in enumerate(model.layout.owners) if term.is_free]
    likelihood = "ml" if smoother.method == "ml" else "reml"
    if isinstance(mode, SpectrumMode):
        spectrum = mode.spectrum
        log_lam = smoother.posterior.log_lam + _LOG_LAM_STEP * np.array([0, -1, 1] if free else [0])
        variances = spectrum.variances(log_lam)
        leverage = [model.sample.design.quadratic(Arrow(inverse)) for inverse in spectrum.covariance(variances)]
        etas = model.sample.design.times(spectrum.estimate(variances)) + model.sample.offset
        figures = spectrum.rss(spectrum.shrinkage(log_lam)), score(spectrum, log_lam, 1.0, likelihood)
        for eta, own, *rest in zip(etas, leverage, *figures, strict=True):
            yield Linearisation(
                eta, model.frame.response - eta, model.sample.weights, model.sample.weights * own, *rest
            )
        return

    def trial(one: FactoredMode) -> Linearisation:
        variances = model.sample.design.quadratic(one.point.factor.inverse()) / model.family.dispersion(one.shape)
        return _linearised(model, one.eta, one.shape, variances, one.deviance, one.score(likelihood))

    assert isinstance(mode, FactoredMode)
    yield trial(mode)
    for step in _LOG_LAM_STEP * np.eye(len(mode.point.position))[free]:
        for moved in map(mode.moved, (mode.point.position - step, mode.point.position + step)):
            yield moved and trial(moved)


def _local_trials(smoother: LocalSmoother) -> Iterator[Any]:
    """The fit itself, then one on each side of every window and λ that the data chose; None where there is no fit."""
    for make in (lambda: smoother.fit, *smoother.rivals(_WINDOW_STEP, math.exp(_LOG_LAM_STEP))):
        try:
            fit = make()
            # A robust fit's working residuals already hold its outliers down, so its leverage must not do so again.
            (response, weights), leverage = fit.working, np.minimum(fit.influence * fit.sample.weights, 1)
            eta, residuals, weights, leverage = map(fit.sample.unsort, (fit.eta, response - fit.eta, weights, leverage))
            yield Linearisation(eta, residuals, weights, leverage, fit.deviance)
        except NotConverged:
            yield None
