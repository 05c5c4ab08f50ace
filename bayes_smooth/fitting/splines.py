"""Picks the route from a frame to a posterior, for models without local terms."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.core.errors import SmoothError, one_of, warn
from bayes_smooth.core.threads import one_thread
from bayes_smooth.fitting.methods import BAYESIAN, NUTS, Bayes
from bayes_smooth.fitting.settings import Settings
from bayes_smooth.fitting.spline_smoother import SplineSmoother
from bayes_smooth.fitting.training import Training
from bayes_smooth.model.frame import Frame
from bayes_smooth.penalized import selection
from bayes_smooth.penalized.sizing import Pilot, sized
from bayes_smooth.penalized.solution import Solution
from bayes_smooth.posterior import nuts, quadrature, sampler
from bayes_smooth.posterior.priors import Prior, priors_for
from bayes_smooth.posterior.types import Normal, Sampled, log_mean_scale


def fit_splines(frame: Frame, settings: Settings, pilots: dict[float, Pilot] | None = None) -> SplineSmoother:
    """`pilots` keeps the frame's models by their share of the rows, for the next method to use."""
    method = settings.method or "bayes"
    if not isinstance(method, Bayes):
        method = BAYESIAN.get(one_of("method for splines", method, (*BAYESIAN, *selection.METHODS)), method)
    one_of("sigma", settings.sigma or "constant", ("constant",))
    # A criterion of prediction error can run off to interpolation when the basis is nearly as large as the data.
    share = 1.0 if isinstance(method, Bayes) or method in ("reml", "ml") else 0.5
    return smoother_from(_shared(frame, share, settings.backend, {} if pilots is None else pilots), method, settings)


def _shared(frame: Frame, share: float, backend: str, pilots: dict[float, Pilot]) -> Pilot:
    """A model serves for a smaller share too, if each basis is already within it."""
    if share not in pilots:
        widths = [term.source.width for term in pilots[1].model.layout.terms] if 1 in pilots else [frame.n]
        pilots[share] = pilots[1] if max(widths) <= share * frame.n - 2 else sized(frame, share, backend)
    return pilots[share]


@one_thread
def smoother_from(pilot: Pilot, method: str | Bayes, settings: Settings) -> SplineSmoother:
    """Any number of methods can share one pilot."""
    model = pilot.model
    if method == "gcv_squared" and model.family.is_linear:
        method = "gcv"
    if isinstance(method, Bayes) and model.family.has_dispersion and selection.residual_dof(model) < 3:
        raise SmoothError(
            f"{model.n} rows are too few for a posterior with a finite spread: this model needs at least "
            f'{model.n - selection.residual_dof(model) + 3}. Add rows, or use method="reml".'
        )
    priors = priors_for(model, method.priors if isinstance(method, Bayes) else {})
    if pilot.spectrum is not None and not isinstance(method, NUTS):
        smoother = _by_spectrum(pilot, method, priors, settings)
    elif isinstance(method, Bayes) and (isinstance(method, NUTS) or not model.family.is_linear or _has_free_lam(pilot)):
        smoother = _by_sampling(pilot, method, priors, settings)
    else:
        smoother = _at_one_lam(pilot, method, priors, settings)
    doubts = _doubts(smoother, pilot)
    for doubt in doubts:
        warn(doubt)
    return replace(smoother, doubts=doubts) if doubts else smoother


def _has_free_lam(pilot: Pilot) -> bool:
    return any(term.lam is None and term.df is None for term in pilot.model.layout.owners)


def _by_spectrum(pilot: Pilot, method: str | Bayes, priors: tuple[Prior, ...], settings: Settings) -> SplineSmoother:
    model, spectrum, is_bayes = pilot.model, pilot.spectrum, isinstance(method, Bayes)
    assert spectrum is not None
    prior = priors[0] if is_bayes and _has_free_lam(pilot) else None
    if prior is not None:
        nodes, weights = quadrature.nodes(spectrum, prior, settings.backend)
    else:
        nodes, weights = np.array([pilot.log_lam("reml" if isinstance(method, Bayes) else method)]), np.ones(1)
    shrinkage = spectrum.shrinkage(nodes)
    dof = float(spectrum.n - spectrum.free) if is_bayes else max(float(spectrum.df_residual(shrinkage)[0]), 1e-8)
    if is_bayes or method in ("reml", "ml"):
        variances = spectrum.penalized_rss(shrinkage) / (spectrum.n - (0 if method == "ml" else spectrum.free))
    else:
        variances = spectrum.rss(shrinkage) / dof
    parts = nodes, weights, np.sqrt(variances), max(dof, 1), prior, not is_bayes, _draws(method), settings.seed
    posterior = quadrature.Mixture(spectrum, model.layout.penalties[0], *parts)
    return _smoother(Training(pilot, priors), method, posterior, float(spectrum.rss(weights @ shrinkage)))


def _at_one_lam(pilot: Pilot, method: str | Bayes, priors: tuple[Prior, ...], settings: Settings) -> SplineSmoother:
    criterion, family = "reml" if isinstance(method, Bayes) else method, pilot.model.family
    solution = selection.by_criterion(pilot.solution, criterion)
    scale, shape = math.sqrt(solution.dispersion(criterion)), solution.shape.copy()
    dof = max(solution.df_residual, 1) if family.has_dispersion else math.inf
    shape[: family.has_dispersion] = math.log(scale + 1e-300)
    if isinstance(method, Bayes):
        dof = selection.residual_dof(pilot.model)
        shape[0] += log_mean_scale(dof)
    parts = solution.log_lam, shape, scale, dof, not isinstance(method, Bayes), _draws(method), settings.seed
    posterior = Normal(solution.coefficients, solution.factor, solution.influence, *parts)
    return _smoother(
        Training(pilot, priors, solution), method, posterior, solution.deviance, converged=solution.converged
    )


def _by_sampling(pilot: Pilot, method: Bayes, priors: tuple[Prior, ...], settings: Settings) -> SplineSmoother:
    start = pilot.solution
    if isinstance(method, NUTS):
        draws, verdict = nuts.sample(start, priors, method.draws, method.chains, settings.seed)
    else:
        draws, verdict = sampler.sample(start, priors, method.draws, settings.seed, settings.backend)
    model, family = start.model, start.model.family
    mean, shape = draws.coefficients.mean(0), np.median(draws.shape, axis=0)
    if family.is_linear:
        gram, deviance = model.sums.gram, max(float(model.sums.at(mean)), model.smallest_rss)
    else:
        eta = model.predictor(mean)
        gram = model.design.gram(family.working_weights(eta, model.weights, shape))
        deviance = float(family.deviance(model.frame.response, eta, model.weights, shape).sum())
    bounded = draws._replace(log_lam=np.clip(draws.log_lam, model.log_lam_range[0], None))
    posterior = Sampled(bounded, gram, model.layout.penalties, settings.seed)
    return _smoother(
        Training(pilot, priors, start), method, posterior, deviance, converged=not verdict.trouble, sampling=verdict
    )


def _draws(method: str | Bayes) -> int:
    return (method if isinstance(method, Bayes) else BAYESIAN["bayes"]).draws


def _smoother(training: Training, method: str | Bayes, posterior: Any, deviance: float, **rest: Any) -> SplineSmoother:
    model, name = training.pilot.model, method.name if isinstance(method, Bayes) else method
    return SplineSmoother(model.frame.schema, model.layout, posterior, name, model.n, deviance, training, **rest)


def _doubts(smoother: SplineSmoother, pilot: Pilot) -> tuple[str, ...]:
    doubts = []
    if smoother.sampling is not None and smoother.sampling.trouble:
        doubts.append(
            f"The sampler did not converge: {smoother.sampling.trouble}. The data may say little about that term. "
            "Give it a tighter prior or a smaller k, or remove it."
        )
    elif not smoother.converged:
        doubts.append(f'The search for λ by {smoother.method} did not converge. Use fewer terms, or method="bayes".')
    if separated := pilot.likelihood[1]:
        doubts.append(
            f"The unpenalized terms predict {separated:,} rows perfectly (separation), so a weak prior keeps their "
            "coefficients finite. Those coefficients' sizes reflect that prior: only their direction is evidence."
        )
    solution: Solution | None = smoother.training and smoother.training.solution
    is_chosen = smoother.method not in (*BAYESIAN, "reml") and _has_free_lam(pilot)
    if is_chosen and (solution or len(smoother.posterior.mean) >= smoother.n - 1) and smoother.edf > smoother.n - 1:
        doubts.append(f'{smoother.method} chose to pass through every point. Lower k, or use method="bayes".')
    return tuple(doubts)
