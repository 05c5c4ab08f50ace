"""The test between two nested fits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import product_label
from bayes_smooth.inference.nested import Nested
from bayes_smooth.inference.twin import reml_twin
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.request import BandRequest


@dataclass(frozen=True, repr=False)
class Anova:
    """`p_value` is that of the smaller model as the null. `table` has each fit's edf, residual df and deviance."""

    p_value: float
    table: Any

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='{:.5g}'.format)}\n\np = {self.p_value:.2g}"


def nested_test(smaller: FittedModel, larger: FittedModel) -> Anova:
    """Test what `larger` adds to `smaller`, or refuse if it does not contain it. Both are fits to the same rows."""
    import pandas as pd

    small, large = smaller.schema.formula, larger.schema.formula
    kinds = {(fit.schema.family, fit.schema.serial, frozenset(fit.schema.formula.offsets)) for fit in (smaller, larger)}
    if len(kinds) > 1:
        raise SmoothError("The two fits have different families, offsets or ar, so they are not nested. Use compare().")
    # A smooth that both fits have, with different settings, is held at the smaller one's smoothness.
    changed = [call for call in large.smooths if repr(call) not in map(repr, small.smooths)]
    before, after = smaller.smoother.terms(), larger.smoother.terms()
    held = {call.label: before[call.label]["edf"] for call in changed if call.label in set(before) & set(after)}
    lost = [
        f"{name}: {label}"
        for name, one in small.others
        for label in _missing(one, dict(large.others).get(name, Formula("", None)))
    ]
    lost += ["the same strata"] * ({*small.strata} != {*large.strata})
    lost += _missing(small, large) + [label for label, edf in held.items() if after[label]["edf"] < edf - 1]
    if lost:
        raise SmoothError(
            f"{large.text!r} does not contain {lost[0]} as it stands in {small.text!r}, so the fits are not nested. "
            "Pass the smaller fit first, or use compare()."
        )
    twin = reml_twin(larger.frame, larger.smoother)
    null, full = reml_twin(smaller.frame, smaller.smoother, held).model, twin.model
    redone = {label for label, position in full.positions.items() if any(large.smooths[position] is c for c in changed)}
    plain = {term.label for term in full.layout.parametric}
    if null.family.predictors != full.family.predictors:
        raise SmoothError('Only one fit has found extra dispersion. Fit both with family="negative_binomial".')
    added = [term for term in full.layout.terms if term.label not in set(null.layout.places) - redone - plain]
    used = replace(full.frame.used, columns={**null.frame.columns, **full.frame.columns})
    frame = full.frame.under(formula=replace(full.frame.schema.formula, intercept=small.intercept))
    p_value = Nested(twin).adds(replace(frame, used=used), null.layout.terms, added)
    if math.isnan(p_value):
        raise SmoothError(f"{large.text!r} adds nothing to {small.text!r}. To see two methods together, use compare().")
    rows = [
        (fit.schema.formula.full_text, fit.smoother.edf, fit.smoother.df_residual, _stated_deviance(fit))
        for fit in (smaller, larger)
    ]
    return Anova(p_value, pd.DataFrame(rows, ["smaller", "larger"], ["formula", "edf", "df_residual", "deviance"]))


def _stated_deviance(fit: FittedModel) -> float:
    """Under the call's family and weights, since two fits may each have found their own dispersion."""
    frame, family = fit.frame, fit.schema.family
    if (
        family.shapes
        or not family.is_simple
        or (fit.smoother.family == family and getattr(fit.smoother, "scatter", None) is None)
    ):
        return fit.smoother.deviance
    eta = fit.smoother.band(frame.used, BandRequest()).estimate
    return float(family.deviance(frame.response, eta, frame.weights, np.zeros(0)).sum())


def check_same_rows(fits: Mapping[str, FittedModel]) -> None:
    """Refuse fits whose responses, weights or shared predictors differ."""
    (first_name, first), *others = ((name, fit.frame) for name, fit in fits.items())
    for name, frame in others:
        pairs = [(first.response, frame.response), (first.weights, frame.weights)]
        pairs += [(values, frame.columns[key]) for key, values in first.columns.items() if key in frame.columns]
        if not all(np.array_equal(*pair) for pair in pairs):
            raise SmoothError(
                f"The fits {first_name!r} ({first.n:,} rows) and {name!r} ({frame.n:,} rows) are on different rows or "
                "weights. Drop the rows with a missing value in any of their columns, and fit both to what is left."
            )


def _missing(small: Formula, large: Formula) -> list[str]:
    """The terms of `small` that `large` cannot reproduce. A smooth or a factor holds any function of its columns."""

    def names(variables: Any) -> set[str]:
        return {name for variable in variables if variable for name in variable.names}

    curves = [names((*call.variables, call.by)) for call in large.smooths]
    factors = [names(term) for term in large.parametric if all(one.operation == "factor" for one in term)]
    lost = [effect.label for effect in small.random if effect not in large.random]
    kept = [(call.label, call.by) for call in large.smooths]
    for call in small.smooths:
        own, is_kept = names((*call.variables, call.by)), (call.label, call.by) in kept
        if not (is_kept or any(own < curve for curve in curves) or any(own <= factor for factor in factors)):
            lost.append(call.label)
    for term in small.parametric:
        if set(term) not in map(set, large.parametric) and not any(names(term) <= one for one in curves + factors):
            lost.append(product_label(term))
    return lost + ["an intercept"] * (small.intercept > large.intercept)
