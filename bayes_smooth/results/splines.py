"""Picks the route from a frame to a posterior, for models without local terms."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.choose.correlation import correlation_nodes
from bayes_smooth.choose.methods import BAYESIAN, NUTS, Bayes, check_draws
from bayes_smooth.choose.policy import treated
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.sharp import Profile, is_left_open, with_profiles
from bayes_smooth.core.errors import SmoothError, one_of, warn
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Family
from bayes_smooth.modes import selection
from bayes_smooth.modes.by_criterion import METHODS, by_criterion
from bayes_smooth.modes.pilot import Pilot
from bayes_smooth.modes.spectrum import variance_at
from bayes_smooth.posterior.exact import exact_posterior
from bayes_smooth.posterior.priors import priors_for
from bayes_smooth.posterior.quadrature import Mixture
from bayes_smooth.posterior.sampling import location_scale, nuts, sampler
from bayes_smooth.posterior.sampling.convergence import monitor_for
from bayes_smooth.posterior.sampling.start import start_from, with_correlation
from bayes_smooth.posterior.types import Normal, Sampled, log_mean_scale
from bayes_smooth.results.remarks import doubts, remarks
from bayes_smooth.results.spline_smoother import Correlation, SplineSmoother
from bayes_smooth.results.training import Training


def fit_splines(frame: Frame, settings: Settings, pilots: dict[float, Pilot] | None = None) -> SplineSmoother:
    """`pilots` keeps the frame's even-noise models by their share of the rows, for the next method to use."""
    method = method_for(frame.schema.family, settings)
    return from_pilot(treated(frame, method, settings, {} if pilots is None else pilots), method, settings)


def method_for(family: Family, settings: Settings) -> str | Bayes:
    method = settings.method or "bayes"
    if not isinstance(method, Bayes):
        method = BAYESIAN.get(one_of("method for splines", method, (*BAYESIAN, *METHODS)), method)
    return "gcv" if method == "gcv_squared" and family.is_least_squares else method


@one_thread
def from_pilot(twin: Pilot, method: str | Bayes, settings: Settings) -> SplineSmoother:
    family, chosen = twin.model.family, method.priors if isinstance(method, Bayes) else {}
    if isinstance(method, Bayes) and family.has_dispersion and (dof := selection.residual_dof(twin.model)) < 3:
        raise SmoothError(
            f"{twin.model.n} rows are too few for a posterior with a finite spread: this model needs at least "
            f'{twin.model.n - dof + 3}. Add rows, or use method="reml".'
        )
    pilot, profiles = with_profiles(twin, by_default=isinstance(method, Bayes) and not chosen)
    # The prior measures a curve against the noise itself, and not against what whitening leaves of it.
    unwhitened = pilot.model if pilot.serial is None else pilot.serial.plain
    training, layout = Training(pilot, twin, settings, priors_for(unwhitened, chosen)), pilot.model.layout
    check_draws(method.draws if isinstance(method, Bayes) else 0, layout.penalties.shape[1])
    has_joint_noise = pilot.model.frame.schema.noise is not None and pilot.serial is None
    is_exact = pilot.spectrum is not None and not has_joint_noise and not (isinstance(method, NUTS) and pilot.serial)
    if not isinstance(method, Bayes):
        smoother = _at_one_lam(training, method) if pilot.spectrum is None else _on_spectrum(training, method)
    elif is_exact:
        smoother = _by_quadrature(training, method, next(iter(profiles.values()), None))
    elif (
        isinstance(method, NUTS)
        or layout.has_free_lam
        or not family.is_least_squares
        or has_joint_noise
        or pilot.serial
    ):
        smoother = _by_sampling(training, method, has_joint_noise)
    else:
        smoother = _at_one_lam(training, method)
    for doubt in (found := doubts(smoother)):
        warn(doubt)
    notes = remarks(smoother, pilot.model.frame.schema.noise is not None) + found
    return replace(smoother, notes=notes, converged=smoother.converged and getattr(smoother.noise, "converged", True))


def _on_spectrum(training: Training, method: str) -> SplineSmoother:
    pilot, spectrum = training.pilot, training.pilot.spectrum
    assert spectrum is not None
    log_lam = np.array([pilot.log_lam(method)])
    rss, (variance, dof) = spectrum.rss(spectrum.shrinkage(log_lam)), variance_at(spectrum, log_lam, method)
    seed = training.settings.seed
    parts = log_lam, np.ones(1), np.sqrt(variance), max(dof.item(), 1), None, True, _draws(method), seed
    return _smoother(training, method, Mixture(spectrum, pilot.model.layout.penalties[0], *parts), float(rss[0]))


def _by_quadrature(training: Training, method: Bayes, profile: Profile | None) -> SplineSmoother:
    pilot, model, seed = training.pilot, training.model, training.settings.seed
    assert pilot.spectrum is not None
    prior = training.priors[0] if model.layout.has_free_lam else None
    exact = exact_posterior(pilot, prior, profile, is_left_open(model, model.layout.owners[0]), method.draws, seed)
    if not isinstance(method, NUTS):
        return _smoother(training, method, exact, pilot.spectrum.rss_at(exact.mean))
    draws, verdict = nuts.sample_parts(exact, pilot.spectrum, monitor_for(model), method.chains)
    posterior = Sampled(draws, model.sums.gram, model.layout.penalties, seed)
    return _smoother(
        training,
        method,
        posterior,
        pilot.spectrum.rss_at(posterior.mean),
        converged=not verdict.trouble,
        sampling=verdict,
    )


def _at_one_lam(training: Training, method: str | Bayes) -> SplineSmoother:
    criterion, pilot = "reml" if isinstance(method, Bayes) else method, training.pilot
    solution, family = by_criterion(pilot.solution, criterion), pilot.model.family
    scale, shape = math.sqrt(solution.dispersion(criterion)), solution.shape.copy()
    dof = max(solution.df_residual, 1) if family.has_dispersion else math.inf
    shape[: family.has_dispersion] = math.log(scale + 1e-300)
    if isinstance(method, Bayes):
        dof = selection.residual_dof(pilot.model)
        shape[0] += log_mean_scale(dof)
    parts = solution.log_lam, shape, scale, dof, not isinstance(method, Bayes), _draws(method), training.settings.seed
    posterior = Normal(solution.coefficients, solution.factor, solution.influence, *parts)
    return _smoother(
        replace(training, solution=solution), method, posterior, solution.deviance, converged=solution.converged
    )


def _by_sampling(training: Training, method: Bayes, has_joint_noise: bool) -> SplineSmoother:
    pilot, rest = training.pilot, dict[str, Any]()
    start = (
        location_scale.joint_start(pilot, training.priors)
        if has_joint_noise
        else start_from(pilot.solution, training.priors)
    )
    if pilot.serial is not None:
        start = with_correlation(start, pilot.serial.estimate, *correlation_nodes(pilot))
    if isinstance(method, NUTS):
        draws, verdict = nuts.sample(start, method.draws, method.chains, training.settings.seed)
    else:
        draws, verdict = sampler.sample(start, method.draws, training.settings.seed, training.settings.backend)
    if has_joint_noise:
        draws, rest["noise"] = location_scale.separated(pilot, draws)
    model, family = pilot.solution.model, pilot.model.family
    mean, shape = draws.coefficients.mean(0), np.median(draws.shape, axis=0)
    if family.is_least_squares:
        gram, deviance = model.sums.gram, max(float(model.sums.at(mean)), model.smallest_rss)
    else:
        gram, deviance = model.summed(lambda rows: rows.gram_and_deviance(mean, shape))
        if not gram.diagonal().max() > 1e-30 * model.information.max():
            raise np.linalg.LinAlgError("The draws have run off to where the likelihood is flat.")
    bounded = draws._replace(log_lam=np.clip(draws.log_lam, model.log_lam_range[0], None))
    posterior = Sampled(bounded, gram, model.layout.penalties, training.settings.seed)
    rest |= {"converged": not verdict.trouble, "sampling": verdict}
    return _smoother(replace(training, solution=pilot.solution), method, posterior, deviance, **rest)


def _draws(method: str | Bayes) -> int:
    return (method if isinstance(method, Bayes) else BAYESIAN["bayes"]).draws


def _smoother(training: Training, method: str | Bayes, posterior: Any, deviance: float, **rest: Any) -> SplineSmoother:
    pilot, model, name = training.pilot, training.model, method.name if isinstance(method, Bayes) else method
    rest = {
        "noise": pilot.noise and pilot.noise.curve,
        "serial": pilot.serial and _correlation(pilot, posterior),
    } | rest
    return SplineSmoother(model.frame.schema, model.layout, posterior, name, model.n, deviance, training, **rest)


def _correlation(pilot: Pilot, posterior: Any) -> Correlation:
    rho, estimate = pilot.serial.series.rho, pilot.serial.estimate
    if isinstance(posterior, Sampled):
        middle, *ends = np.quantile(posterior.draws.serial, [0.5, 0.025, 0.975])
    elif getattr(posterior, "serial", None) is not None:
        middle, *ends = np.interp(
            [0.5, 0.025, 0.975], posterior.shares.cumsum() - posterior.shares / 2, posterior.serial
        )
    else:
        middle, ends = estimate, [np.nan, np.nan]
    return Correlation(float(middle), *(float(rho(value)) for value in (middle, *ends)))
