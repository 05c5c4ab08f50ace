"""The model for the noise that a call states, in `ar` and in a formula for `sigma`."""

from dataclasses import replace
from functools import partial

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.correlation import fit_correlation
from bayes_smooth.choose.noise_curve import fit_noise_curve
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.rows import Rows
from bayes_smooth.data.series import series_of
from bayes_smooth.formula.calls import Formula


def with_stated_noise(rows: Rows, settings: Settings) -> Choice:
    """The first choice, with its rows weighted and whitened as the call asks."""
    schema, family = rows.schema, rows.schema.family
    if (settings.sigma == "auto" or schema.noise) and not (family.is_least_squares or family.has_heavy_tails):
        raise SmoothError(
            f"sigma is for Gaussian or Student noise and for the gamma and sinh_arcsinh families, not "
            f"{family.name} with the {family.link} link. Leave it out."
        )
    if schema.serial and family.has_heavy_tails:
        raise SmoothError(f"ar is not for the {family.name} family. Leave it out, or use the gaussian family.")
    choice = Choice.first(rows, settings, {})
    # Tied times and other families are left to the step for autocorrelation, whose errors have white noise too.
    if schema.serial and family.is_least_squares and series_of(rows.sample) is not None:
        choice = choice.fitted_by(_correlated)
    return choice if schema.noise is None else with_noise_curve(choice, schema.noise)


def with_noise_curve(choice: Choice, formula: Formula) -> Choice:
    """Beside AR(1) errors it is the innovations whose sd varies, and ρ is then fitted again."""
    return choice.fitted_by(partial(_uneven, formula), *[_correlated] * (choice.serial is not None))


def _uneven(formula: Formula, choice: Choice) -> Choice:
    mode, noise = fit_noise_curve(choice.mode, formula, choice.settings.noise_tolerance)
    return replace(choice, mode=mode, noise=noise)


def _correlated(choice: Choice) -> Choice:
    assert not isinstance(choice.serial, SharedErrors)
    mode, serial = fit_correlation(choice.model, choice.serial, choice.settings.noise_criterion)
    return replace(choice, mode=mode, serial=serial)
