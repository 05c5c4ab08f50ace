"""Splines or local regression, whichever the formula asks for."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.settings import Settings
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Beta, Quantile, Tweedie
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.fitted_splines import fit_splines
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.spline_smoother import SplineSmoother


def fit_frame(frame: Frame, settings: Settings, earlier: Iterable[Choice] = ()) -> FittedModel:
    """Fit rows that are in memory, and keep them beside the smoother."""
    smoother = smoother_for(frame, settings, earlier)
    return FittedModel(schema=frame.schema, smoother=smoother, n=frame.n, dropped=frame.dropped, rows=frame)


def smoother_for(frame: Frame, settings: Settings, earlier: Iterable[Choice] = ()) -> Smoother:
    """`earlier` are choices for the same rows by other methods, whose bases may serve."""
    with refusing_singular():
        if not frame.schema.formula.has_local_terms:
            return fit_splines(frame, settings, earlier)
        _refuse_beside_local(frame)
        from bayes_smooth.local.fitting import fit_local

        smoother: Any = fit_local(frame, settings)
    return smoother


def _refuse_beside_local(frame: Frame) -> None:
    if isinstance(family := frame.schema.family, Tweedie | Beta) or not family.is_simple:
        raise SmoothError(f"lo() has no {family.title} family. Use s() in its place.")
    if isinstance(family, Quantile):
        raise SmoothError("A quantile curve needs splines. Use s() in place of lo().")
    for call in frame.schema.formula.smooths:
        if call.kind != "lo" and (asked := [name for name in ("shape", "select") if call.options.get(name)]):
            raise SmoothError(f"{call.label} cannot have {asked[0]} beside lo(). Use s() in place of lo().")
    for effect in frame.schema.formula.random:
        if not effect.is_one_column:
            raise SmoothError(f"{effect.label} cannot stand beside lo(). Use s() in place of lo().")


@contextmanager
def refusing_singular() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise SmoothError(
            "The model cannot be told apart from a smaller one in floating point. Some predictor values or weights "
            "may be extreme against the rest: transform them, or use fewer terms."
        ) from error


def settings_of(smoother: Any) -> Settings:
    """The settings that would fit a smoother again."""
    if isinstance(smoother, SplineSmoother):
        return smoother.training.choice.settings
    sigma, noise = "auto" if smoother.follows_noise else "constant", "auto" if smoother.is_noise_open else "plain"
    return Settings(smoother.method, sigma, seed=smoother.seed, noise=noise)
