"""The model for the noise that a call asks for, or that its data call for."""

from functools import partial

import numpy as np

from bayes_smooth.choose.correlation import with_correlation
from bayes_smooth.choose.methods import Bayes
from bayes_smooth.choose.noise_curve import has_run_away, with_noise, with_noise_of
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.size import sized
from bayes_smooth.choose.uneven import formula_if_uneven
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.formula.calls import Formula
from bayes_smooth.modes.pilot import Pilot


def treated(frame: Frame, method: str | Bayes, settings: Settings, pilots: dict[float, Pilot]) -> Pilot:
    """The sized model, with its rows weighted and whitened. `pilots` is as in `fit_splines`."""
    schema, family, is_bayes = frame.schema, frame.schema.family, isinstance(method, Bayes)
    is_auto, share = tests_noise(frame, is_bayes, settings), share_for(method)
    if (is_auto or schema.noise) and not (family.is_least_squares or family.is_robust):
        raise SmoothError(
            f"sigma is for Gaussian or Student noise, not {family.name} with the {family.link} link. Leave it out."
        )
    if schema.serial and not family.is_least_squares:
        raise SmoothError(f"ar is for Gaussian noise with the identity link, not {family.name}. Leave it out.")
    treat = partial(_treat, criterion="ml" if method == "ml" else "reml", tolerance=noise_tolerance(is_bayes))
    if schema.serial or schema.noise:
        pilot = sized(frame, share, settings.backend, partial(treat, noise=schema.noise))
    else:
        pilot = _shared(frame, share, settings.backend, pilots)
    if is_auto and (noise := formula_if_uneven(pilot)):
        even, pilot = pilot, treat(pilot, noise)
        if has_run_away(np.array(pilot.noise.curve.limits), even.residuals, pilot.dispersion):
            return even
        again = partial(treat, noise=noise) if schema.serial else partial(with_noise_of, pilot)
        return sized(frame, share, settings.backend, again, start=pilot)
    return pilot


def tests_noise(frame: Frame, is_bayes: bool, settings: Settings) -> bool:
    return settings.sigma == "auto" or (settings.sigma is None and is_bayes and frame.schema.family.is_least_squares)


def noise_tolerance(is_bayes: bool) -> float:
    """The root mean square change in log σ at which its fit stops. A posterior needs less than a reported estimate."""
    return 0.03 if is_bayes else 0.001


def share_for(method: str | Bayes) -> float:
    """A criterion of prediction error can run off to interpolation when the basis is nearly as large as the data."""
    return 1.0 if isinstance(method, Bayes) or method in ("bayes", "reml", "ml") else 0.5


def _treat(pilot: Pilot, noise: Formula | None, criterion: str, tolerance: float) -> Pilot:
    """With both, it is the AR(1) innovations whose sd varies."""
    is_serial = bool(pilot.model.frame.schema.serial)
    if is_serial and pilot.serial is None:
        pilot = with_correlation(pilot, criterion)
    if noise is not None:
        pilot = with_noise(pilot, noise, tolerance)
    return with_correlation(pilot, criterion) if is_serial and noise is not None else pilot


def _shared(frame: Frame, share: float, backend: str, pilots: dict[float, Pilot]) -> Pilot:
    """A model serves for a smaller share too, if each basis is already within it."""
    if share not in pilots:
        widths = [term.source.width for term in pilots[1].model.layout.terms] if 1 in pilots else [frame.n]
        pilots[share] = pilots[1] if max(widths) <= share * frame.n - 2 else sized(frame, share, backend)
    return pilots[share]
