"""The spline model on which a fit's terms are tested."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.policy import choose
from bayes_smooth.choose.settings import Settings
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Student
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.formula.expression import Expression
from bayes_smooth.local.request import read_request
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.spline_smoother import SplineSmoother


def reml_twin(frame: Frame, smoother: Smoother, df: Mapping[str, float] | None = None) -> Choice:
    """A spline fit's own model; or a local fit's, with a spline of the same label in place of each `lo()`.

    Whether a term has an effect does not depend on how it was smoothed, and a spline's test is not upset by the choice
    of a span. A robust fit's twin has Student noise. `df` holds some local terms at a stated smoothness.
    """
    if isinstance(smoother, SplineSmoother):
        return smoother.training.choice.unadapted
    local: Any = smoother
    frame = with_smooths(frame, [as_spline(frame, call, df) for call in frame.schema.formula.smooths])
    if local.fit.robustness is not None:
        frame = replace(frame, schema=replace(frame.schema, family=Student()))
    is_uneven = local.frame.schema.family.is_least_squares and local.follows_noise
    return choose(frame, Settings("reml", sigma="auto" if is_uneven else None)).unadapted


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
        terms += [":".join(variable.label for variable in term) for term in formula.parametric]
        terms += [effect.label for effect in formula.random] + [f"offset({one.label})" for one in formula.offsets]
        response = formula.response and formula.response.label
        formula = replace(formula, text=f"{response} ~ {' + '.join(['0'] * (not formula.intercept) + terms)}")
    return replace(frame, schema=replace(frame.schema, formula=formula))
