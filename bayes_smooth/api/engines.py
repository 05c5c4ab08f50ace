"""Splines or local regression, whichever the formula asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bayes_smooth.choose.settings import Settings
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.local.fitting import fit_local
from bayes_smooth.modes.pilot import Pilot
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.results.splines import fit_splines


def smoother_for(frame: Frame, settings: Settings, pilots: dict[float, Pilot] | None = None) -> Smoother:
    """Calls on one frame may share `pilots`, as in `fit_splines`."""
    with refusing_singular():
        is_local = any(call.kind == "lo" for call in frame.schema.formula.smooths)
        smoother: Any = fit_local(frame, settings) if is_local else fit_splines(frame, settings, pilots)
    return smoother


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
    """Those that would fit it again."""
    if isinstance(smoother, SplineSmoother):
        return smoother.training.settings
    return Settings(smoother.method, "auto" if smoother.follows_noise else "constant", seed=smoother.seed)
