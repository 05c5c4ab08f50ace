"""From a choice of model to the posterior of its coefficients, by the route that the method and the model allow."""

import math
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.correlation import SerialFit
from bayes_smooth.choose.methods import MCMC, NUTS, USUAL_DRAWS, Bayes, check_draws
from bayes_smooth.choose.noise_curve import NoiseCurve
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, preferring_jax
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.threads import one_thread
from bayes_smooth.modes.best import as_factored, factored_mode
from bayes_smooth.modes.factored import FactoredMode
from bayes_smooth.modes.general import LaplaceMode
from bayes_smooth.modes.least_squares import RestrictedMode
from bayes_smooth.modes.mode import Mode
from bayes_smooth.modes.one_lam import SpectrumMode
from bayes_smooth.posterior.draws import Draws
from bayes_smooth.posterior.expected import over_expected_nodes
from bayes_smooth.posterior.interface import CHAINS, DrawTable, Posterior
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.posterior.nodes import FactoredNode
from bayes_smooth.posterior.one_lam import Average, averaged
from bayes_smooth.posterior.priors import Prior, priors_for
from bayes_smooth.posterior.sampling import location_scale, nuts, sampler
from bayes_smooth.posterior.sampling.convergence import Convergence, monitor_for
from bayes_smooth.posterior.sampling.parts import Sampler, run_of_one_lam, sample_parts
from bayes_smooth.posterior.sampling.start import start_from, with_correlation
from bayes_smooth.posterior.several_lam import over_nodes

_MOST_SAMPLED_BORDER = 10_000_000


@dataclass(frozen=True)
class Inferred:
    """A `posterior`, with the deviance at its mean, the `priors` on λ, and the `mode` that it is or set out from.

    `sampling` is a sampler's verdict. `average` is the quadrature behind a mixture over one λ. `noise` is the curve for
    log σ, if that was sampled along with the coefficients.
    """

    posterior: Posterior
    deviance: float
    mode: Mode
    priors: tuple[Prior, ...]
    sampling: Convergence | None = None
    average: Average | None = None
    noise: NoiseCurve | None = None

    @property
    def converged(self) -> bool:
        return self.mode.converged if self.sampling is None else not self.sampling.trouble


@one_thread
def infer(choice: Choice) -> Inferred:
    """The posterior of the chosen model. That of linearised rows gets back their own family's shapes and deviance."""
    inferred = _routed(choice)
    if (linearised := choice.linearised) is None:
        return inferred
    posterior = inferred.posterior.with_shape(linearised.shape, linearised.widening)
    return replace(inferred, posterior=posterior, deviance=linearised.deviance(choice.model.layout, posterior.mean))


def _routed(choice: Choice) -> Inferred:
    """A criterion takes one λ as known. A Bayesian method integrates over λ, by nodes where it may and can."""
    method, model = choice.settings.method, choice.model
    # The prior measures a curve against the noise itself, and not against what whitening leaves of it.
    priors = priors_for(model if choice.serial is None else choice.serial.plain, choice.settings.priors)
    if not isinstance(method, Bayes):
        return _plug_in(choice.mode.polished().by(method), method, priors, choice.settings.seed)
    if method.draws > USUAL_DRAWS or isinstance(method, MCMC | NUTS):
        check_draws(method.draws, model.layout.penalty.size)
    if model.family.has_dispersion and (dof := model.residual_dof) < 3:
        raise SmoothError(
            f"{model.n} rows are too few for a posterior with a finite spread: this model needs at least "
            f'{model.n - dof + 3}. Add rows, or use method="reml".'
        )
    if isinstance(method, MCMC | NUTS):
        is_averaged = isinstance(choice.serial, SharedErrors) or (_has_one_lam_alone(choice) and choice.serial is None)
        return (_by_sampling_parts if is_averaged else _by_sampling)(choice, method, priors)
    if _has_one_lam_alone(choice):
        return _by_quadrature(choice, method, priors)
    if model.family.is_least_squares and not (model.layout.has_free_lam or choice.serial or _samples_noise(choice)):
        return _at_known_lam(choice, method, priors)
    by_nodes = _by_nodes if model.family.is_least_squares else _by_expected_nodes
    with suppress(np.linalg.LinAlgError):
        if not _samples_noise(choice) and (found := by_nodes(choice, method, priors)):
            return found
    # Nodes draw only the levels that a question needs, but a sampler holds them all.
    check_draws(method.draws, model.layout.penalty.size)
    return _by_sampling(choice, method, priors)


def _samples_noise(choice: Choice) -> bool:
    """A stated formula for σ has a joint posterior with the curve, unless the errors are also correlated."""
    return choice.rows.schema.noise is not None and choice.serial is None


def _has_one_lam_alone(choice: Choice) -> bool:
    return isinstance(choice.mode, SpectrumMode) and not _samples_noise(choice)


def _plug_in(mode: Mode, criterion: str, priors: tuple[Prior, ...], seed: int) -> Inferred:
    if isinstance(mode, SpectrumMode):
        spectrum, is_penalized = mode.spectrum, ~mode.model.layout.unpenalized
        posterior = Average.plug_in(spectrum, mode.log_lam, criterion).mixture(is_penalized, USUAL_DRAWS, seed)
        return Inferred(posterior, float(spectrum.rss(spectrum.shrinkage(mode.log_lam))[0]), mode, priors)
    assert isinstance(mode, FactoredMode)
    if not math.isfinite(mode.edf):
        raise np.linalg.LinAlgError("The search has run off to where the information overflows.")
    model = mode.model
    beyond_intercepts = mode.edf - len(model.family.predictors)
    if "skew" in model.family.predictors and model.n < thresholds.ROWS_FOR_SKEW * beyond_intercepts:
        raise SmoothError(
            f"By {criterion}, so few rows can make the skew far too large: there are {model.n} for terms with "
            f"{beyond_intercepts:.1f} degrees of freedom, and each needs {thresholds.ROWS_FOR_SKEW}. Use the default "
            "method or fewer terms, or transform the response and use the gaussian family."
        )
    dof = max(mode.df_residual, 1) if model.family.has_dispersion else math.inf
    parts = (_node(mode, criterion),)
    posterior = Mixture(parts, np.ones(1), dof, plug_in=True, count=USUAL_DRAWS, seed=seed, known_shape=mode.shape)
    return Inferred(posterior, mode.deviance, mode, priors)


def _node(mode: FactoredMode, criterion: str) -> FactoredNode:
    return FactoredNode(
        mode.coefficients, mode.factor, mode.influence, mode.log_lam, math.sqrt(mode.dispersion(criterion))
    )


def _at_known_lam(choice: Choice, method: Bayes, priors: tuple[Prior, ...]) -> Inferred:
    """With every λ given, the posterior of least squares is Student's t."""
    mode, dof = as_factored(choice.mode), choice.model.residual_dof
    posterior = Mixture(
        (_node(mode, "reml"),), np.ones(1), dof, plug_in=False, count=method.draws, seed=choice.settings.seed
    )
    return Inferred(posterior, mode.deviance, mode, priors)


def _by_quadrature(choice: Choice, method: Bayes, priors: tuple[Prior, ...]) -> Inferred:
    mode = choice.mode
    assert isinstance(mode, SpectrumMode)
    average = averaged(choice, mode, priors[0])
    posterior = average.mixture(~mode.model.layout.unpenalized, method.draws, choice.settings.seed)
    return Inferred(posterior, mode.spectrum.rss_at(posterior.mean), mode, priors, average=average)


def _by_nodes(choice: Choice, method: Bayes, priors: tuple[Prior, ...]) -> Inferred | None:
    """None if the nodes fail their check."""
    mode = as_factored(choice.mode)
    assert isinstance(mode, RestrictedMode)
    values, models, log_priors = (None, [mode.model], np.zeros(1)) if choice.serial is None else choice.serial.nodes()
    posterior = over_nodes(models, log_priors, priors, method.draws, choice.settings.seed, values, start=mode)
    if posterior is None:
        return None
    deviance = mode.model.rss_at(posterior.mean)
    return Inferred(posterior, deviance, mode, priors)


def _by_expected_nodes(choice: Choice, method: Bayes, priors: tuple[Prior, ...]) -> Inferred | None:
    """None if the posterior is too far from normal."""
    mode = choice.mode
    assert isinstance(mode, LaplaceMode)
    if (posterior := over_expected_nodes(mode, priors, method.draws, choice.settings.seed)) is None:
        return None
    mean, shape = posterior.mean, posterior.shape
    deviance = mode.model.summed(lambda batch: batch.deviance(mean, shape))
    # On few rows the quadratic can promise an almost perfect fit, far from the mode, which the rows do not bear out.
    at_mode, own = (mode.model.family.dispersion(one) for one in (mode.shape, shape))
    is_borne_out = deviance < 2 * mode.deviance + 3 * (len(mean) + 10) * at_mode and own > at_mode / 4
    return Inferred(posterior, deviance, mode, priors) if is_borne_out else None


def _sampler(method: Bayes) -> Sampler:
    return partial(nuts.sample, chains=method.chains) if isinstance(method, NUTS) else sampler.sample


def _by_sampling_parts(choice: Choice, method: Bayes, priors: tuple[Prior, ...]) -> Inferred:
    """Each rival penalty, and each rival for shared errors, is sampled for the share that its integral gives it."""
    mode, chains, seed = choice.mode, method.chains if isinstance(method, NUTS) else CHAINS, choice.settings.seed
    model, sample, monitor = mode.model, _sampler(method), monitor_for(mode.model)
    parts: Average | Mixture
    if isinstance(mode, SpectrumMode):
        parts = averaged(choice, mode, priors[0])
        runs = [run_of_one_lam(sample, one, mode.spectrum, monitor, parts.dof) for one in parts.integrals]
    elif (found := _by_nodes(choice, method, priors)) and isinstance(errors := choice.serial, SharedErrors):
        parts = cast(Mixture, found.posterior)
        modes = (_with_dense_border(errors.modes[round(at)]) for at in cast(Array, parts.serial))
        runs = [partial(sample, start_from(one, priors)) for one in modes]
    else:
        return _by_sampling(choice, method, priors)
    with preferring_jax():
        table, verdict = sample_parts(runs, parts.shares, parts.serial, monitor, method.draws, chains, seed)
    if not isinstance(mode, SpectrumMode):
        return _from_draws(table, verdict, _with_dense_border(mode), priors, seed)
    posterior = Draws(table, model.sums.gram, model.layout.penalty, seed)
    return Inferred(posterior, mode.spectrum.rss_at(posterior.mean), mode, priors, sampling=verdict)


def _by_sampling(choice: Choice, method: Bayes, priors: tuple[Prior, ...]) -> Inferred:
    mode, seed, noise = (
        _with_dense_border(choice.mode),
        choice.settings.seed,
        choice.noise if _samples_noise(choice) else None,
    )
    start = start_from(mode, priors) if noise is None else location_scale.joint_start(mode, noise, priors)
    if isinstance(choice.serial, SerialFit):
        start = with_correlation(start, choice.serial.estimate, *choice.serial.nodes()[:2])
    with preferring_jax() if isinstance(method, MCMC) else nullcontext():
        table, verdict = _sampler(method)(start, method.draws, seed)
    if choice.serial is not None and table.serial is None:
        # Shared errors come here only if they have a single rival.
        table = table._replace(serial=np.full(len(table.shape), float(choice.serial.estimate)))
    if noise is None:
        return _from_draws(table, verdict, mode, priors, seed)
    table, curve = location_scale.separated(mode.model, noise, table)
    return replace(_from_draws(table, verdict, mode, priors, seed), noise=curve)


def _with_dense_border(mode: Mode) -> FactoredMode:
    """The samplers advance several chains in one batch, which sparse matrices cannot hold."""
    model, layout = mode.model, mode.model.layout
    if not layout.crossed:
        return as_factored(mode)
    if layout.crossed * (layout.penalty.size - layout.crossed) > _MOST_SAMPLED_BORDER:
        raise SmoothError(
            f"This posterior needs a sampler, and {layout.grouped[0].label} beside {layout.dense[-1].label} has "
            'too many levels for one. Use method="reml".'
        )
    design, (corner, border, blocks) = model.sample.design._replace(crossed=0), model.sums.gram
    sums = model.sums._replace(gram=Arrow(corner, border.in_full(), blocks))
    return factored_mode(replace(model, sample=replace(model.sample, built_design=design), sums=sums))


@np.errstate(all="ignore")
def _gram_and_deviance(mode: LaplaceMode, mean: Array, shape: Array) -> tuple[Arrow, float]:
    if mode.model.family.is_simple:
        return mode.model.summed(lambda batch: batch.gram_and_deviance(mean, shape))
    return mode.likelihood.at(mean, shape).gram, mode.model.sample.deviance(mean, shape)


def _from_draws(
    table: DrawTable, verdict: Convergence, mode: FactoredMode, priors: tuple[Prior, ...], seed: int
) -> Inferred:
    model, mean, shape = mode.model, table.coefficients.mean(0), np.median(table.shape, axis=0)
    if model.family.is_least_squares:
        gram, deviance = model.sums.gram, model.rss_at(mean)
    else:
        gram, deviance = _gram_and_deviance(cast(LaplaceMode, mode), mean, shape)
        is_flat = not gram.diagonal().max() > 1e-30 * model.information.max()
        if is_flat or not deviance <= 1e9 * (mode.deviance + model.n):
            raise np.linalg.LinAlgError("The draws have run off to where the likelihood is flat, or all but zero.")
    table = table._replace(log_lam=np.clip(table.log_lam, model.log_lam_range[0], None))
    return Inferred(Draws(table, gram, model.layout.penalty, seed), deviance, mode, priors, sampling=verdict)
