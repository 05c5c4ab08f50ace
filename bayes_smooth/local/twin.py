"""A local model's spline twin, and what the policy for splines finds in its noise."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_smooth.choose.policy import choose_if_noisy
from bayes_smooth.choose.scatter import Scatter
from bayes_smooth.choose.settings import Settings
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.correlated_rows import CorrelatedRows
from bayes_smooth.data.frame import Frame
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.formula.expression import Expression, product_label
from bayes_smooth.local.request import read_request
from bayes_smooth.modes.mode import Mode

# A local fit takes one account of the correlation, or none. On a short series a wavy curve passes for such noise, so
# independence must be less probable than this.
_DOUBT = 0.05
# Too little correlation costs a band more than too much, so the account is this quantile of the rivals.
_QUANTILE = 0.7


class FoundNoise(NamedTuple):
    """The `frame` has the family and the weights that allow for extra dispersion, by the `scatter` if it is binomial.

    `errors` are the one account of correlation that the fit takes from the `rivals`.
    """

    frame: Frame
    scatter: Scatter | None = None
    errors: CorrelatedRows | None = None
    rivals: SharedErrors | None = None


def found_noise(frame: Frame, response: Array, settings: Settings) -> FoundNoise | None:
    """What a default spline fit to this `response` would allow for; None if that is nothing, or it has no fit."""
    sigma = "constant" if settings.sigma == "constant" else None
    twin_settings = Settings(sigma=sigma, seed=settings.seed, noise="auto").for_splines(frame.schema.family)
    try:
        choice = choose_if_noisy(with_splines(replace(frame, response=response)), twin_settings)
    except (SmoothError, np.linalg.LinAlgError):
        return None
    if choice is None:
        return None
    rivals, errors = choice.serial if isinstance(choice.serial, SharedErrors) else None, None
    if rivals is not None and _is_clear(rivals):
        cells, sharing = rivals.cells, rivals.sharing(rivals.quantile(_QUANTILE))
        errors = CorrelatedRows(
            share=sharing.share,
            length=sharing.length,
            places=cells.of_rows(frame),
            times=cells.times,
            series=cells.ordering.series,
            most_edf=_most_edf(choice.unadapted.mode),
        )
    if errors is None and choice.scatter is None and choice.family == frame.schema.family:
        return None
    # The schema keeps the user's mean weight, which is that of a new observation.
    discounted = frame if choice.scatter is None else choice.scatter.applied_to(frame).sample
    frame = replace(discounted, schema=replace(frame.schema, family=choice.family))
    return FoundNoise(frame=frame, scatter=choice.scatter, errors=errors, rivals=rivals if errors else None)


def _is_clear(rivals: SharedErrors) -> bool:
    return bool(rivals.weights @ [not sharing.share for sharing in rivals.rivals.sharings] < _DOUBT)


def _most_edf(mode: Mode) -> float:
    """Well beyond the twin's, since a local fit of low degree needs more for the same curve."""
    layout = mode.model.layout
    penalized = {term.label: float(mode.term_edf(term)) for term in layout.owners}
    return 10 + float(layout.unpenalized.sum()) + 4 * sum(penalized.values())


def with_splines(frame: Frame, df: Mapping[str, float] | None = None) -> Frame:
    """With a spline of the same label in place of each `lo()`. `df` holds some of them at a stated smoothness."""
    return with_smooths(frame, [as_spline(frame, call, df) for call in frame.schema.formula.smooths])


def as_spline(frame: Frame, call: SmoothCall, df: Mapping[str, float] | None = None) -> SmoothCall:
    """Several predictors keep the scales that the local fit gives them."""
    if call.kind != "lo":
        return call
    variables = call.variables
    if len(variables) > 1:
        scales = (Expression("", "number", (scale,)) for scale in read_request(call, frame, False).scales)
        variables = tuple(Expression(one.label, "Div", (one, by)) for one, by in zip(variables, scales, strict=True))
    options = {"df": max(df[call.label], len(variables))} if df and call.label in df else {}
    return replace(call, variables=variables, options=options)


def with_smooths(frame: Frame, smooths: list[SmoothCall]) -> Frame:
    """The same rows under a formula with other smooths, which is written out again if their kinds have changed."""
    formula = replace(frame.schema.formula, smooths=tuple(smooths))
    if [call.kind for call in smooths] != [call.kind for call in frame.schema.formula.smooths]:
        terms = [call.label[:-1] + (f", by={call.by.label})" if call.by else ")") for call in smooths]
        terms += [product_label(term) for term in formula.parametric]
        terms += [effect.label for effect in formula.random] + [f"offset({one.label})" for one in formula.offsets]
        response = formula.response and formula.response.label
        formula = replace(formula, text=f"{response} ~ {' + '.join(['0'] * (not formula.intercept) + terms)}")
    return frame.under(formula=formula)
