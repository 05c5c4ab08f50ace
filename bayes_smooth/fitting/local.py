"""Fitting a model that has a `lo()` term."""

from dataclasses import replace

import numpy as np

from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.fitting.local_additive import AdditiveSmoother
from bayes_smooth.fitting.local_lone import LoneSmoother
from bayes_smooth.fitting.local_smoother import LocalSmoother
from bayes_smooth.fitting.settings import Settings
from bayes_smooth.local.fit import REWEIGHTINGS, LocalFit
from bayes_smooth.local.likelihood import Likelihood
from bayes_smooth.local.request import Request, read_request
from bayes_smooth.local.selection import choose_window
from bayes_smooth.local.sweeps import backfit
from bayes_smooth.model.frame import Frame

METHODS = ("aicc", "gcv", "gcv_squared", "cv", "cp", "aic", "bic", "plugin")
FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial", "gamma")


def fit_local(frame: Frame, settings: Settings) -> LocalSmoother:
    family = frame.schema.family
    method = one_of(
        "method for a model with lo()", getattr(settings.method, "name", settings.method) or "aicc", METHODS
    )
    if family.name not in FAMILIES:
        raise SmoothError(f"lo() has no {family.name} family. Against outliers, use lo(x, robust=True), or use s().")
    if settings.ar is not None or settings.sigma not in (None, "constant", "auto"):
        raise SmoothError("lo() takes neither ar nor a formula for sigma. Leave them out, or use s().")
    calls = [call for call in frame.schema.formula.smooths if call.kind == "lo"]
    requests = [read_request(call, frame, method == "plugin") for call in calls]

    smoother = _smoother(frame, requests, method, settings, None)
    if family.name == "negative_binomial":
        for _ in range(2):
            smoother = _smoother(frame, requests, method, settings, smoother.fit.best_shape())
    # A fit on many rows is left to count its degrees of freedom until they are wanted, if its windows are wide.
    if family.has_dispersion and not smoother.is_surely_smooth and smoother.df_residual < 0.5:
        raise SmoothError(
            f"The fit passes through nearly all {frame.n} rows, which leaves nothing to estimate the noise from. "
            "Use more rows, a wider window or a lower degree."
        )
    return smoother


def _smoother(
    frame: Frame, requests: list[Request], method: str, settings: Settings, shape: np.ndarray | None
) -> LocalSmoother:
    formula, family = frame.schema.formula, frame.schema.family
    criterion, y, weights = "aicc" if method == "plugin" else method, frame.response, frame.used.weights
    common = frame, method, settings.seed, settings.sigma != "constant"
    is_lone = len(formula.smooths) == 1 and formula.intercept and not formula.parametric and not formula.random
    if is_lone and formula.offsets:
        # In these families an offset can be moved into the data without changing the likelihood.
        offset = frame.schema.offset(frame.columns)
        if family.is_linear:
            y = y - offset
        elif is_lone := family.link == "log" and family.name in ("poisson", "gamma") and np.abs(offset).max() < 200:
            y, weights = y / np.exp(offset), frame.weights * np.exp(offset * (family.name == "poisson"))
    if not is_lone:
        likelihood = Likelihood.of(family, y, frame.weights, shape)
        return AdditiveSmoother(*common, backfit(frame, requests, likelihood, criterion))

    (request,) = requests
    sample, window = request.sample(frame.columns, y, weights), request.window
    likelihood = Likelihood.of(family, sample.y, sample.weights, shape)
    if request.choice is not None:
        window = choose_window(sample, request.window, likelihood, request.choice, criterion)
        for _ in range(REWEIGHTINGS * request.robust):
            cleaned = replace(sample, y=LocalFit.of(sample, window, likelihood, robust=True).pseudo_values())
            window = choose_window(cleaned, request.window, likelihood, request.choice, criterion)
    return LoneSmoother(*common, LocalFit.of(sample, window, likelihood, request.robust), request)
