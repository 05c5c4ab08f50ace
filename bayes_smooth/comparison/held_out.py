"""Each row's prediction from the other rows, with the smoothness chosen again without it.

The usual shortcut keeps the λ that the row helped to choose, which flatters whichever method minimised it.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.criteria import CRITERIA, IN_SQUARES, Evidence
from bayes_smooth.core.linalg import Arrow
from bayes_smooth.curves.marginals import Band
from bayes_smooth.fitting.fit import Fit
from bayes_smooth.fitting.local_smoother import LocalSmoother
from bayes_smooth.fitting.methods import BAYESIAN
from bayes_smooth.fitting.spline_smoother import SplineSmoother
from bayes_smooth.local.likelihood import NotConverged
from bayes_smooth.model.mixed import MixedModel
from bayes_smooth.penalized.solution import Solution
from bayes_smooth.penalized.spectrum import score
from bayes_smooth.posterior.blend import Blend
from bayes_smooth.posterior.quadrature import Mixture

# Either step changes a term's edf by about a third.
_LOG_LAM_STEP, _WINDOW_STEP = 1.25, 1.35


class Trial(NamedTuple):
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
        return self.residuals / np.maximum(1 - self.leverage, 1e-8)

    @property
    def left_out(self) -> Array:
        return self.eta - self.leverage * self.errors


def held_out(fit: Fit, band: Band) -> Array:
    """η for each row used, given the fit's `band` at them. NaN marks a row that the others say nothing about.

    With AR(1) errors it is the row's innovation that is left out, so the prediction draws on the error before it.
    """
    smoother: Any = fit.smoother
    dispersion = fit.sigma**2 + 1e-300
    whitener = smoother.training.model.frame.whitener if isinstance(smoother, SplineSmoother) else None
    if fit.method in BAYESIAN and whitener is None and isinstance(smoother.posterior, Mixture | Blend):
        return _by_quadrature(smoother.training.model, smoother.posterior)
    if fit.method in BAYESIAN:
        centre = _posterior(smoother)
        # The variance that the doubt about λ adds is also a pull of the row on its own prediction, to first order.
        extra = centre.weights * band.se**2 / dispersion - centre.leverage if whitener is None else 0
        limit = abs(centre.leverage)
        moves = -centre.errors * np.clip(extra / np.maximum(1 - centre.leverage, 1e-8), -limit, limit)
    else:
        centre, *others = _spline_trials(smoother) if isinstance(smoother, SplineSmoother) else _local_trials(smoother)
        pairs = zip(others[::2], others[1::2], strict=True)
        moves = sum(_move(centre, low, high, fit.method, dispersion, fit) for low, high in pairs if low and high)
    eta = band.estimate + centre.left_out - centre.eta + moves
    if whitener is not None:
        eta = fit.frame.response - (centre.errors - moves) / whitener.diagonal()
    return np.where(centre.leverage < 1 - 1e-6, eta, np.nan)


def _by_quadrature(model: MixedModel, posterior: Mixture | Blend) -> Array:
    """Exact: without a row, each node's weight is divided by its Student density for that row."""
    variances = np.concatenate([part.scales for part in getattr(posterior, "parts", [posterior])]) ** 2
    found = np.empty(model.n)
    for rows in chunks(model.n, len(variances)):
        y, weights = model.frame.response[rows, None], model.weights[rows, None]
        offset = model.offset[rows] if np.ndim(model.offset) else 0.0
        shares, centres, scales, dof, _ = posterior.marginals(model.design.rows(rows), offset)
        room = np.maximum(1 - weights * scales**2 / variances, 1e-12)
        errors = (y - centres) / room
        left = np.maximum(1 - weights * errors**2 * room / (dof * variances), 1e-12)
        logs = np.log(shares * np.sqrt(variances) + 1e-300) - (np.log(room) + (dof - 1) * np.log(left)) / 2
        shares = np.exp(logs - logs.max(1, keepdims=True))
        found[rows] = np.where(room.max(1) > 1e-6, y[:, 0] - np.vecdot(shares, errors) / shares.sum(1), np.nan)
    return found


def _move(centre: Trial, low: Trial, high: Trial, method: str, dispersion: float, fit: Fit) -> Array:
    """The change in each prediction when one smoothness takes a Newton step on the criterion less that row's loss."""

    def criterion(trial: Trial) -> float:
        """On the scale of a deviance over its dispersion."""
        if method in ("reml", "ml"):
            return fit.n * trial.restricted
        if method == "cv":
            errors = centre.errors + centre.left_out - trial.left_out
            return float((centre.weights * (centre.leverage < 1 - 1e-6)) @ errors**2) / dispersion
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


def _linearised(model: MixedModel, eta: Array, shape: Array, variances: Array, *figures: float) -> Trial:
    """With the observed information, which for heavy tails is far from the expected. `variances` are η's, over σ²."""
    _, slopes, curvatures = model.family.loss(model.frame.response, eta, model.weights, shape, 2)
    curvatures = np.where(curvatures == 0, 1e-100, curvatures)
    weights = curvatures * model.family.dispersion(shape)
    return Trial(eta, -slopes / curvatures, weights, weights * variances, *figures)


def _posterior(smoother: SplineSmoother) -> Trial:
    model, posterior = smoother.training.model, smoother.posterior
    eta, variances = model.design.times(posterior.mean), model.design.quadratic(posterior.influence.inverse)
    return _linearised(model, eta + model.offset, posterior.shape, variances, smoother.deviance)


def _spline_trials(smoother: SplineSmoother) -> Iterator[Any]:
    """The fit itself, then one on each side of it for every λ that the data chose; None where there is no fit."""
    model, spectrum, solution = smoother.training.model, smoother.training.pilot.spectrum, smoother.training.solution
    free = [at for at, term in enumerate(model.layout.owners) if term.is_free]
    likelihood = "ml" if smoother.method == "ml" else "reml"
    if solution is None and spectrum is not None:
        log_lam = smoother.posterior.log_lam + _LOG_LAM_STEP * np.array([0, -1, 1] if free else [0])
        variances = spectrum.variances(log_lam)
        leverage = [model.design.quadratic(Arrow(inverse)) for inverse in spectrum.covariance(variances)]
        etas = model.design.times(spectrum.coefficients(variances * spectrum.seen * spectrum.target)) + model.offset
        figures = spectrum.rss(spectrum.shrinkage(log_lam)), score(spectrum, log_lam, 1.0, likelihood)
        for eta, own, *rest in zip(etas, leverage, *figures, strict=True):
            yield Trial(eta, model.frame.response - eta, model.weights, model.weights * own, *rest)
        return

    def trial(one: Solution) -> Trial:
        variances = model.design.quadratic(one.point.factor.inverse()) / model.family.dispersion(one.shape)
        return _linearised(model, one.eta, one.shape, variances, one.deviance, one.score(likelihood))

    assert solution is not None
    yield trial(solution)
    for step in _LOG_LAM_STEP * np.eye(len(solution.point.position))[free]:
        for moved in map(solution.moved, (solution.point.position - step, solution.point.position + step)):
            yield moved and trial(moved)


def _local_trials(smoother: LocalSmoother) -> Iterator[Any]:
    """As `_spline_trials`, for each window and λ that the data chose."""
    for make in (lambda: smoother.fit, *smoother.rivals(_WINDOW_STEP, math.exp(_LOG_LAM_STEP))):
        try:
            fit = make()
            # A robust fit's working residuals already hold its outliers down, so its leverage must not do so again.
            (response, weights), leverage = fit.working, np.minimum(fit.influence * fit.sample.weights, 1)
            eta, residuals, weights, leverage = map(fit.sample.unsort, (fit.eta, response - fit.eta, weights, leverage))
            yield Trial(eta, residuals, weights, leverage, fit.deviance)
        except NotConverged:
            yield None
