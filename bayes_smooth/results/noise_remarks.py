"""What a summary says of extra dispersion and of correlated errors."""

import math
from collections.abc import Mapping

import numpy as np

from bayes_smooth.choose.correlation import SerialFit
from bayes_smooth.choose.scatter import Scatter
from bayes_smooth.choose.shared_errors import SharedErrors
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Schema
from bayes_smooth.results.spline_smoother import SplineSmoother


def noise_remarks(smoother: SplineSmoother, stated: Schema) -> list[str]:
    """A sentence for each thing that was found or `stated` in the call, with what it did to the band."""
    choice = smoother.training.choice
    if choice.rows.schema is stated and choice.serial is None:
        return []
    said = dispersion_remarks(stated, (choice.linearised or choice).rows.sample, smoother.shapes, choice.scatter)
    if isinstance(choice.serial, SerialFit):
        said.append(_stated_series(smoother, choice.serial))
    elif choice.serial is not None:
        said.append(_shared_errors(smoother, choice.serial))
    return said


def dispersion_remarks(
    stated: Schema, fitted: Frame, shapes: Mapping[str, float], scatter: Scatter | None
) -> list[str]:
    """For rows that were `fitted` under another family than the `stated` one, or discounted by a `scatter`."""
    said = []
    if fitted.schema.family.name != stated.family.name:
        ratio = 1 + np.average(fitted.response, weights=fitted.weights) / shapes["theta"]
        found = f"The counts vary {ratio:,.1f} times as much as Poisson's"
        said.append(f"{found}, so they are taken as negative binomial{_wider(ratio)}.")
    if scatter is not None:
        ratio = scatter.variances(stated.mean_weight)
        if scatter.correlation:
            found = f"The proportions vary {ratio:.3g} times as much as binomial ones, so their trials count for less"
            said.append(f"{found}{_wider(ratio)}.")
        else:
            said.append(
                "The weights are not counts of cases, so they are taken as sampling weights, and the band is that of "
                f"{stated.mean_weight / ratio:.2g} cases for each row."
            )
    return said


def _wider(variance_ratio: float) -> str:
    return f", which makes the band about {math.sqrt(variance_ratio):.2g} times as wide"


def _stated_series(smoother: SplineSmoother, errors: SerialFit) -> str:
    time, series, fitted = smoother.schema.serial[0], errors.series, smoother.serial
    assert fitted is not None
    interval = "" if np.isnan(fitted.lower) else f" (95% interval {fitted.lower:.3g} to {fitted.upper:.3g})"
    said = (
        f"The errors are AR(1) in {time}{_within(smoother.schema, series.groups)}, with ρ = {fitted.rho:.3g}{interval}."
    )
    if not math.isclose(series.unit, 1):
        unit = "unit" if smoother.schema.extras[time].kind.name == "number" else "day"
        near = float(series.correlation(fitted.number, 1.0))
        said += f" That is across one {unit}. Rows {series.unit:.3g} {unit}s apart have a correlation of {near:.2f}."
    return said


def _shared_errors(smoother: SplineSmoother, errors: SharedErrors) -> str:
    """The widening is that of the mean variance of the fit, against a fit with independent errors at the same λ."""
    plain, posterior = errors.plain, smoother.posterior
    independent = plain.sums.gram.plus_penalty(plain.layout.penalty.at(posterior.log_lam)).factor().inverse()
    ratio = plain.sums.gram.trace_with(posterior.influence.inverse) / plain.sums.gram.trace_with(independent)
    return correlation_remark(smoother.schema, errors, ratio)


def correlation_remark(schema: Schema, errors: SharedErrors, variance_ratio: float) -> str:
    """For a fit whose variance these errors multiply by `variance_ratio`."""
    cells = errors.cells
    alike = [(weight, one) for weight, one in zip(errors.weights, errors.rivals.sharings, strict=True) if one.share]
    if (chance := sum(weight for weight, _ in alike)) < 0.05:
        return "The errors show no correlation."
    gap = cells.usual_gap
    share, near = (
        np.sum([weight * one.share * np.array([1, one.correlation(gap)]) for weight, one in alike], 0) / chance
    )
    where = _name(schema, cells.ordering.key) + _within(schema, cells.ordering.groups)
    if cells.are_bins:
        found = f"The errors are correlated along {where}"
    elif cells.has_ties:
        found = f"Rows with the same {where} share {share:.0%} of their error's variance"
        found += f", and neighbours {near:.0%}" * bool(near > 0.05)
    else:
        found = f"The errors are correlated along {where} ({near:.2f} between neighbours)"
    doubt = f", with probability {chance:.2f}" * bool(chance < 0.99)
    return f"{found}{doubt}. The fit allows for that{_wider(variance_ratio)}."


def _within(schema: Schema, groups: tuple[str, ...]) -> str:
    return f", within {' and '.join(_name(schema, key) for key in groups)}" if groups else ""


def _name(schema: Schema, key: str) -> str:
    return schema.known_columns[key].name
