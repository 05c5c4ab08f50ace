"""Fitting a model that has a `lo()` term."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.steps.overdispersion import Overdispersion
from bayes_smooth.choose.steps.uneven import UnevenNoise
from bayes_smooth.core.criteria import CRITERIA
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.data.correlated_rows import CorrelatedRows
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Family
from bayes_smooth.local.additive_smoother import AdditiveSmoother
from bayes_smooth.local.fit import Fitted
from bayes_smooth.local.likelihood import LocalLikelihood
from bayes_smooth.local.lone_smoother import LoneSmoother
from bayes_smooth.local.request import LocalRequest, read_request, stands_alone
from bayes_smooth.local.screen import may_be_correlated, may_be_too_wide
from bayes_smooth.local.selection import lone_fit
from bayes_smooth.local.smoother import LocalSmoother
from bayes_smooth.local.sweeps import backfit
from bayes_smooth.local.twin import FoundNoise, found_noise
from bayes_smooth.results.noise_remarks import correlation_remark, dispersion_remarks

METHODS = (*CRITERIA, "gcv_squared", "cv", "plugin")
MOST_SHAPES = 6


def fit_local(frame: Frame, settings: Settings) -> LocalSmoother:
    family = frame.schema.family
    method = one_of(
        "method for a model with lo()", getattr(settings.method, "name", settings.method) or "aicc", METHODS
    )
    if family.has_heavy_tails:
        raise SmoothError(f"lo() has no {family.name} family. Against outliers, use lo(x, robust=True), or use s().")
    if settings.ar is not None or settings.sigma not in (None, "constant", "auto"):
        raise SmoothError("lo() takes neither ar nor a formula for sigma. Leave them out, or use s().")
    calls = [call for call in frame.schema.formula.smooths if call.kind == "lo"]
    requests = [read_request(call, frame, method == "plugin") for call in calls]

    fit_to = partial(_smoother, requests, method, settings)
    is_chosen = any(request.choice for request in requests)
    # Local likelihood at a stated window is a named estimator, which another family or other weights would change.
    if settings.is_noise_open and (is_chosen or family.is_least_squares or settings.noise == "auto"):
        smoother = _under_found_noise(fit_to, frame, settings, is_chosen)
    else:
        smoother = fit_to(frame, None)
    # A table has far fewer cells than rows, so such a fit need not count its degrees of freedom until they are wanted.
    is_tabulated = isinstance(smoother, LoneSmoother) and smoother.fit.polynomial.is_tabulated
    if family.has_dispersion and not is_tabulated and smoother.df_residual < 0.5:
        raise SmoothError(
            f"The fit passes through nearly all {frame.n} rows, which leaves nothing to estimate the noise from. "
            "Use more rows, a wider window or a lower degree."
        )
    return smoother


def _under_found_noise(
    fit_to: Callable[[Frame, CorrelatedRows | None], LocalSmoother], frame: Frame, settings: Settings, is_chosen: bool
) -> LocalSmoother:
    """The spline twin is asked about the noise, unless the residuals of the plain fit show no need.

    A search for the window would follow extra dispersion until no sign of it was left, so there the twin comes first.
    """
    is_dispersed = Overdispersion().is_open(frame.schema, settings)
    has_cases = frame.is_binary
    is_dispersed &= not has_cases or frame.used.weights is not None
    plain = None if is_dispersed and (is_chosen or has_cases) else fit_to(frame, None)
    is_suspect = plain is None or (is_dispersed and may_be_too_wide(plain.fit)) or may_be_correlated(frame, plain.fit)
    response = frame.response if plain is None else plain.clean_response
    if is_suspect and (found := found_noise(frame, response, settings)):
        smoother = fit_to(found.frame, found.errors)
        notes = _notes(smoother, found, frame)
        return replace(smoother, is_noise_open=True, scatter=found.scatter, noise_notes=notes)
    return replace(plain or fit_to(frame, None), is_noise_open=True)


def _notes(smoother: LocalSmoother, found: FoundNoise, stated: Frame) -> tuple[str, ...]:
    """The widening is against the same window with independent errors."""
    fit, said = smoother.fit, dispersion_remarks(stated.schema, found.frame, smoother.shapes, found.scatter)
    if found.rivals is not None:
        sigmas = fit.df_residual / fit.noise_left if stated.schema.family.has_dispersion else 1.0
        said.append(correlation_remark(stated.schema, found.rivals, sigmas * fit.inflation.variance))
    return tuple(said)


def _smoother(
    requests: list[LocalRequest], method: str, settings: Settings, frame: Frame, errors: CorrelatedRows | None
) -> LocalSmoother:
    formula, family = frame.schema.formula, frame.schema.family
    criterion, y, weights = "aicc" if method == "plugin" else method, frame.response, frame.used.weights
    common = frame, method, settings.seed, UnevenNoise().is_open(frame.schema, settings)
    if (is_lone := stands_alone(frame)) and formula.offsets:
        # In these families an offset can be moved into the data without changing the likelihood.
        offset = frame.schema.offset(frame.columns)
        if family.is_least_squares:
            y = y - offset
        else:
            y, weights = y / np.exp(offset), frame.weights * np.exp(offset * (family.name == "poisson"))
    if not is_lone:
        fit_with = partial(backfit, frame, requests, criterion)
        return AdditiveSmoother(*common, _shaped(fit_with, family, y, frame.weights, errors))
    (request,) = requests
    sample = request.sample(frame.columns, y, weights)
    fit = _shaped(partial(lone_fit, sample, request, criterion), family, sample.y, sample.weights, errors)
    return LoneSmoother(*common, fit, request)


def _shaped(
    fit_with: Callable[[LocalLikelihood], Fitted],
    family: Family,
    y: np.ndarray,
    weights: np.ndarray,
    errors: CorrelatedRows | None,
) -> Fitted:
    """The fit, in turn with the negative binomial's θ.

    θ starts from that of a constant mean, which is too low. Were it too high, the search for the window would chase
    the extra noise into narrow windows, where fits are slow and seldom converge.
    """
    likelihood = replace(LocalLikelihood.of(family, y, weights), errors=errors)
    if family.has_dispersion or not family.shapes:
        return fit_with(likelihood)
    likelihood = likelihood.reshaped(y, family.predictor(np.array([likelihood.anchor])), weights)[0]
    for _ in range(MOST_SHAPES):
        fit = fit_with(likelihood)
        likelihood, gain = likelihood.reshaped(y, fit.eta, weights)
        if gain < 0.1:
            break
    return fit
