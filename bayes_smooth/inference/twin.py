"""The spline model on which a fit's terms are tested."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.policy import choose
from bayes_smooth.choose.settings import Settings
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Student
from bayes_smooth.local.twin import with_splines
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.spline_smoother import SplineSmoother


def reml_twin(frame: Frame, smoother: Smoother, df: Mapping[str, float] | None = None) -> Choice:
    """A spline fit's own model; or a local fit's, with a spline of the same label in place of each `lo()`.

    Whether a term has an effect does not depend on how it was smoothed, and a spline's test is not upset by the choice
    of a span. A robust fit's twin has Student noise, or its pseudo-values if the errors are correlated. `df` holds
    some local terms at a stated smoothness.
    """
    if isinstance(smoother, SplineSmoother):
        choice = smoother.training.choice.unadapted
        return choice if (mode := choice.mode.polished()) is choice.mode else replace(choice, mode=mode)
    local: Any = smoother
    frame = with_splines(frame, df)
    if local.serial is not None:
        frame = replace(frame, response=local.clean_response)
    elif local.fit.robustness is not None:
        frame = frame.under(family=Student())
    is_uneven = local.frame.schema.family.is_least_squares and local.follows_noise
    sigma = "auto" if is_uneven else None if local.follows_noise else "constant"
    return choose(frame, Settings("reml", sigma=sigma, noise="auto" if local.is_noise_open else None)).unadapted
