"""The arguments of `fit`, checked and read."""

import re
from dataclasses import replace
from typing import Any

from bayes_smooth.choose.settings import Settings
from bayes_smooth.core.arrays import BACKENDS
from bayes_smooth.core.errors import SmoothError, one_of, whole_number
from bayes_smooth.data.frame import Frame, read_frame
from bayes_smooth.families import as_family
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import Expression, column
from bayes_smooth.terms.parser import parse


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
) -> tuple[Frame, Settings]:
    """The rows to fit, from data in memory, and the settings to fit them with."""
    formula, settings = read_settings(formula, method, sigma, ar, seed, backend, noise)
    return read_frame(formula, data, as_family(family), weights, noise_formula(sigma), _serial_columns(ar)), settings


def read_settings(
    formula: Any, method: Any, sigma: Any, ar: Any, seed: Any, backend: Any, noise: Any
) -> tuple[Formula, Settings]:
    """The parsed formula and the settings, which need no data."""
    formula = formula if isinstance(formula, Formula) else parse(formula)
    seed, backend = whole_number("seed", seed, 0, 2**63), one_of("backend", backend, BACKENDS)
    noise = None if noise is None else one_of("noise", noise, ("auto", "plain"))
    return formula, Settings(method=method, sigma=sigma, ar=ar, seed=seed, backend=backend, noise=noise)


def selected(formula: Any) -> Formula:
    """The formula with `select` set in each smooth that does not say otherwise."""
    formula = formula if isinstance(formula, Formula) else parse(formula)
    if any(call.kind == "lo" for call in formula.smooths):
        raise SmoothError("select=True needs penalties, and lo() has none. Use s() in its place.")
    smooths = tuple(replace(call, options={"select": True, **call.options}) for call in formula.smooths)
    return replace(formula, smooths=smooths)


def variables_of(formula: str, sigma: Any, ar: Any) -> list[Expression]:
    """All that a call will read from its data, but for the weights."""
    formulas = filter(None, (parse(formula), noise_formula(sigma)))
    found = [variable for one in formulas for variable in (one.response, *one.variables()) if variable]
    return [*found, *_serial_columns(ar)]


def noise_formula(sigma: Any) -> Formula | None:
    """The formula for log σ, or None if `sigma` gives none that has a predictor."""
    if sigma is None or not (isinstance(sigma, str) and "~" in sigma):
        one_of("sigma", "auto" if sigma is None else sigma, ("constant", "auto", "~ s(x)"))
        return None
    if (formula := parse(sigma)).response is not None:
        raise SmoothError(f'The formula for sigma has nothing before its "~", as in "~ s(x)". It was {sigma!r}.')
    return formula if formula.variables() else None


def _serial_columns(ar: Any) -> tuple[Expression, ...]:
    if ar is None:
        return ()
    if not isinstance(ar, str):
        raise SmoothError(f'ar must name the time column, as in ar="day" or ar="day|subject", not {type(ar).__name__}.')
    time, _, groups = (part.strip(" `") for part in ar.partition("|"))
    return column(time), *(Expression(name, "factor", (name,)) for name in re.split(r"[ `]*[:+][ `]*", groups) if name)
