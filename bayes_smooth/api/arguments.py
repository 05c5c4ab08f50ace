"""The arguments of `fit`, checked and read."""

import re
from dataclasses import replace
from typing import Any

from bayes_smooth.choose.settings import Settings
from bayes_smooth.core.arrays import BACKENDS
from bayes_smooth.core.errors import SmoothError, checked_seed, one_of
from bayes_smooth.data.frame import Frame, read_frame
from bayes_smooth.families import Binomial, Family, Gamma, NegativeBinomial, Poisson, as_family
from bayes_smooth.families.cox import Cox
from bayes_smooth.families.gamma_scale import GammaScale
from bayes_smooth.families.ordinal import Ordinal
from bayes_smooth.families.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import Expression, column, factor
from bayes_smooth.formula.parameters import along_the_same, checked_for, with_others
from bayes_smooth.terms.parser import parse

_WITH_ZEROS: dict[type, type[Family]] = {Poisson: ZeroInflatedPoisson, NegativeBinomial: ZeroInflatedNegativeBinomial}


def read_call(
    formula: Any,
    data: Any,
    family: Any,
    method: Any,
    weights: Any,
    sigma: Any,
    ar: Any,
    seed: Any,
    backend: Any,
    noise: Any,
    **others: Any,
) -> tuple[Frame, Settings]:
    """The rows to fit, from data in memory, and the settings to fit them with. `others` are as in `read_model`."""
    formula, settings = read_settings(formula, method, sigma, ar, seed, backend, noise)
    formula, family, settings = read_model(formula, family, settings, **others)
    return read_frame(formula, data, family, weights, stated_noise(settings.sigma), _serial_columns(ar)), settings


def read_model(formula: Formula, family: Any, settings: Settings, **others: Any) -> tuple[Formula, Family, Settings]:
    """The family that the call asks for, and the formula with those of the `others`: "zero", "skew" and "tails".

    Where σ is a linear predictor of the family, its formula moves there from the settings.
    """
    family, sigma = as_family(family), settings.sigma
    given = {name: text for name, text in others.items() if text is not None}
    for name, text in given.items():
        if not isinstance(text, str) or "~" not in text:
            raise SmoothError(f'{name} must be a formula, such as "~ 1" or "~ s(x)", not {text!r}.')
    formulas, of_sigma = {name: checked_for(name, parse(text)) for name, text in given.items()}, stated_noise(sigma)
    if "zero" in given and (inflated := _WITH_ZEROS.get(type(family))):
        family = _with_log_link(inflated, family, "zero")
    if type(family) is Gamma and (of_sigma or sigma == "auto"):
        family = _with_log_link(GammaScale, family, "sigma")
    if odd := [name for name in given if name not in family.predictors]:
        suited = "poisson or negative_binomial" if odd[0] == "zero" else "sinh_arcsinh"
        raise SmoothError(f"{odd[0]} is for the {suited} family, not for {family.name}. Leave it out, or change that.")
    if "sigma" in family.predictors:
        is_open = sigma == "auto" or (sigma is None and settings.noise != "plain")
        formulas |= {"sigma": of_sigma or along_the_same(formula)} if of_sigma or is_open else {}
        settings = settings._replace(sigma=None if is_open or of_sigma else sigma)
    _check_form(formula, family, settings)
    ordered = {name: formulas[name] for name in family.predictors if name in formulas}
    return with_others(formula, ordered) if ordered else formula, family, settings


def _with_log_link(joint: type[Family], family: Family, keyword: str) -> Family:
    if family.link != "log":
        raise SmoothError(f"{keyword} needs the log link, not {family.link}. Leave out one or the other.")
    return joint()


def _check_form(formula: Formula, family: Family, settings: Settings) -> None:
    """Refuse a response or a term that the family does not take."""
    kind, is_cox = formula.response and formula.response.operation, isinstance(family, Cox)
    if (kind == "Surv" or formula.strata) and not is_cox:
        raise SmoothError(f'Surv() and strata() are for times to an event. Use family="cox", not {family.name}.')
    if is_cox and kind != "Surv":
        raise SmoothError('The cox family needs a time and an event. Write "Surv(time, event) ~ ...".')
    if kind == "cbind" and not isinstance(family, Binomial):
        raise SmoothError(f'cbind() counts successes and failures. Use family="binomial", not {family.name}.')
    if family.is_simple:
        return
    model = f"the {family.title} family"
    if settings.ar is not None:
        raise SmoothError(f"ar is not for {model}. Leave it out, and allow for groups with (1|g).")
    if not formula.intercept and (is_cox or isinstance(family, Ordinal)):
        raise SmoothError(f"The {family.name} family has a baseline of its own. Leave 0 or -1 out of the formula.")


def read_settings(
    formula: Any, method: Any, sigma: Any, ar: Any, seed: Any, backend: Any, noise: Any
) -> tuple[Formula, Settings]:
    """The parsed formula and the settings, which need no data."""
    formula = parse(formula)
    seed, backend = checked_seed(seed), one_of("backend", backend, BACKENDS)
    noise = None if noise is None else one_of("noise", noise, ("auto", "plain"))
    return formula, Settings(method=method, sigma=sigma, ar=ar, seed=seed, backend=backend, noise=noise)


def selected(formula: Any) -> Formula:
    """The formula with `select` set in each smooth that does not say otherwise."""
    formula = parse(formula)
    if formula.has_local_terms:
        raise SmoothError("select=True needs penalties, and lo() has none. Use s() in its place.")
    smooths = tuple(replace(call, options={"select": True, **call.options}) for call in formula.smooths)
    return replace(formula, smooths=smooths)


def formulas_of(formula: str, sigma: Any, *others: Any) -> list[Formula]:
    """Those of a call. `others` are further formulas, or None."""
    return [one for one in (parse(formula), stated_noise(sigma), *map(parse, filter(None, others))) if one]


def variables_of(formulas: list[Formula], ar: Any) -> list[Expression]:
    """All that a call will read from its data, but for the weights."""
    found = [variable for one in formulas for variable in (one.response, *one.variables(), *one.strata) if variable]
    return [*found, *_serial_columns(ar)]


def stated_noise(sigma: Any) -> Formula | None:
    """The formula for log σ, or None if `sigma` gives none that has a predictor."""
    if sigma is None or not (isinstance(sigma, str) and "~" in sigma):
        one_of("sigma", "auto" if sigma is None else sigma, ("constant", "auto", "~ s(x)"))
        return None
    formula = checked_for("sigma", parse(sigma))
    return formula if formula.variables() else None


def _serial_columns(ar: Any) -> tuple[Expression, ...]:
    if ar is None:
        return ()
    if not isinstance(ar, str):
        raise SmoothError(f'ar must name the time column, as in ar="day" or ar="day|subject", not {type(ar).__name__}.')
    time, _, groups = (part.strip(" `") for part in ar.partition("|"))
    return column(time), *map(factor, filter(None, re.split(r"[ `]*[:+][ `]*", groups)))
