"""One model fitted by every method, with the work shared between them."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.settings import Settings
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.engines import fit_frame, settings_of
from bayes_smooth.families import Gaussian
from bayes_smooth.families.student import Student
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.local.twin import as_spline, with_smooths
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.spline_smoother import SplineSmoother

METHODS = ("bayes", "reml", "gcv", "cv", "loess")


class TimedFits(NamedTuple):
    """Fits by name. Shared work counts in the `seconds` of each fit that needs it. `notes` say what was left out."""

    fits: Mapping[str, FittedModel]
    seconds: dict[str, float]
    notes: tuple[str, ...]


def fit_methods(frame: Frame, settings: Settings, methods: tuple[str, ...] = METHODS) -> TimedFits:
    """Each fit is the one that `fit` gives for that method. Only loess may be left out, if it has no such model."""
    fits, seconds, notes, choices = {}, dict[str, float](), [], list[Choice]()
    if not frame.schema.family.is_simple and (unfit := [name for name in methods if name in METHODS[2:4]]):
        methods = tuple(name for name in methods if name not in unfit)
        notes.append(f"{' and '.join(unfit)} cannot judge the {frame.schema.family.title} family, and are left out.")
    splines = with_smooths(frame, [_spline(frame, call) for call in frame.schema.formula.smooths])
    # Every spline method starts from the REML fit.
    for name in dict.fromkeys(["reml"] * bool(set(methods) - {"loess"}) + list(methods)):
        start = time.perf_counter() - seconds.get("reml", 0) * (name != "loess")
        try:
            if name == "loess":
                sigma = "constant" if settings.sigma == "constant" else None
                fits[name] = fit_frame(_local(frame), settings._replace(method=None, sigma=sigma))
            else:
                fits[name] = fit_frame(splines, settings._replace(method=name), choices)
                choices.append(fits[name].smoother.training.choice)  # type: ignore[attr-defined]
            seconds[name] = time.perf_counter() - start
        except SmoothError as refusal:
            if name != "loess":
                raise
            notes.append(f"loess is left out. {refusal}")
    return TimedFits({name: fits[name] for name in methods if name in fits}, seconds, tuple(notes))


def fit_beside(fit: FittedModel, seed: int = 0, methods: tuple[str, ...] = METHODS) -> TimedFits:
    """`fit` itself, and then its model by each of the other methods."""
    is_spline = isinstance(fit.smoother, SplineSmoother)
    own = fit.smoother.method if is_spline else "loess"
    frame, settings = fit.frame, settings_of(fit.smoother) if is_spline else Settings(seed=seed)
    others = fit_methods(frame, settings, tuple(name for name in methods if name != own))
    return others._replace(fits={own: fit, **others.fits})


def _spline(frame: Frame, call: SmoothCall) -> SmoothCall:
    if call.kind != "lo":
        return call
    if len(call.variables) > 3:
        raise SmoothError(f"No spline has as many predictors as {call.label}. Compare a mapping of local fits.")
    return replace(as_spline(frame, call), kind="s")


def _local(frame: Frame) -> Frame:
    """A term with `by` stays a spline. Student noise becomes a robust fit."""
    schema, smooths = frame.schema, frame.schema.formula.smooths
    options = {"robust": True} if isinstance(schema.family, Student) else {}
    calls = [call if call.by or call.kind == "lo" else SmoothCall("lo", call.variables, options) for call in smooths]
    if schema.serial or not any(call.kind == "lo" for call in calls):
        raise SmoothError("It takes neither ar nor by, and needs a smooth term.")
    return with_smooths(frame.under(family=Gaussian() if options else schema.family, noise=None), calls)
