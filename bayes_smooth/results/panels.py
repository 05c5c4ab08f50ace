"""The tables behind `Fit.plot`."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Points
from bayes_smooth.plots.panels import Panel
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.fitted_model import FittedModel, NoRows
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.request import BandRequest, request
from bayes_smooth.results.response_scale import on_response_scale
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.spline_smoother import SplineSmoother
from bayes_smooth.results.tables import band_table

_SURFACE_SIDE, _MOST_GROUPS = 50, 7


def panels(
    fit: FittedModel, term: str | None = None, level: float = 0.95, band: str = "pointwise", scale: str | None = None
) -> list[Panel]:
    """The whole fit if it is one curve, or one for each of a few groups. Otherwise, each term."""
    frame, smoother = fit.rows, fit.smoother
    if isinstance(frame, NoRows):
        nothing = Points(dict.fromkeys(fit.schema.predictors, np.zeros(0)), 0)
        frame = Frame(fit.schema, nothing, np.zeros(0), nothing)
    predictors, formula = frame.schema.predictors, frame.schema.formula
    asked = request(fit.schema, Quantity(scale=scale or "response"), level, band)
    numeric = [key for key, predictor in predictors.items() if predictor.kind.name != "factor"]
    groups = np.prod([len(predictor.kind.levels) or 1 for predictor in predictors.values()])
    if term is None and len(numeric) == 1 and len(predictors) <= 2 and groups <= _MOST_GROUPS and not formula.random:
        return [_whole(frame, smoother, numeric[0], asked)]
    labels = [*smoother.curves, *(effect.label for effect in formula.random)]
    labels += ["coefficients"] * bool(formula.parametric or not smoother.curves)
    chosen = labels if term is None else [one_of("term", term, labels)]
    if not (chosen := [label for label in chosen if len(smoother.curves.get(label, ())) < 3]):
        raise SmoothError("A term with more than two predictors cannot be drawn. Use predict() along a slice of it.")
    # A pass over the rows, which the terms share and a surface on the link scale does not need.
    mean = cache(lambda: np.clip(smoother.mean(frame.used), *np.add(frame.schema.family.support, [1e-12, -1e-12])))

    def panel(label: str) -> Panel:
        if label not in smoother.curves:
            return _effects(smoother, label, level)
        own = request(fit.schema, Quantity(smoother.curves[label], term=label), level, band)
        return _term(frame, smoother, own, scale == "response", mean)

    return list(map(panel, chosen))


def _whole(frame: Frame, smoother: Smoother, key: str, asked: BandRequest) -> Panel:
    schema, grid = frame.schema, smoother.grid(Quantity((key,)))
    columns, axes = {key: grid}, {"x": key}
    for factor in set(schema.predictors) - {key}:
        count, axes["group"] = len(schema.predictors[factor].kind.levels), factor
        columns = {key: np.tile(grid, count), factor: np.repeat(np.arange(count, dtype=float), len(grid))}
    name, points = _response(frame), _restored(frame, axes, frame.columns).assign(y=frame.response)
    if asked.quantity.scale == "link" and not schema.family.is_least_squares:
        name, points = f"{schema.family.link}({name})", points[:0]
    table = band_table(smoother.band(Points(columns, len(columns[key])), asked)).join(_restored(frame, axes, columns))
    return Panel("curve", _axis(frame, key), name, _band_label(asked), table, points)


def _term(frame: Frame, smoother: Smoother, asked: BandRequest, on_response: bool, mean: Callable[[], Array]) -> Panel:
    """On the response scale, a term is added to the mean linear predictor and then transformed."""
    quantity, family = asked.quantity, frame.schema.family
    assert quantity.term is not None
    multiplier = _multiplier(frame, smoother, quantity.term)
    own, axes = multiplier != 0, dict(zip("xy", quantity.columns, strict=False))
    observed = {key: frame.columns[key][own] for key in quantity.columns}
    columns = {axes["x"]: smoother.grid(quantity)} if len(axes) == 1 else _mesh(frame, observed)
    band, name = smoother.band(Points(columns, len(columns[axes["x"]])), asked), quantity.term
    if on_response:
        if not frame.n:
            raise SmoothError("A term needs the training rows on the response scale. Leave out scale, or fit again.")
        centre, name = family.predictor(mean()).mean(), _response(frame)
        band = on_response_scale(
            Band(band.estimate + centre, band.se, band.lower + centre, band.upper + centre), family
        )
    labels, points = [_axis(frame, key) for key in quantity.columns], _restored(frame, axes, observed)
    if len(axes) == 2:
        far = _far_from(np.column_stack(list(observed.values())), np.column_stack(list(columns.values())))
        table = band_table(Band(*np.where(far, np.nan, band))).join(_restored(frame, axes, columns))
        return Panel("surface", labels[0], labels[1], _band_label(asked), table, points, name)
    residuals = frame.response - mean()
    if frame.n and not on_response and not family.is_least_squares:
        # An unlikely outcome has a vast working residual and little weight, so each is scaled by its root weight.
        weights = family.working_weights(eta := family.predictor(mean()), 1.0, np.zeros(len(family.shapes)))
        residuals *= np.sqrt(weights / weights.mean()) / family.mean_slope(eta)
    # The grid resolves the curve, so interpolating it gives the term at every row at little cost.
    points["y"] = np.interp(observed[axes["x"]], columns[axes["x"]], band.estimate) + residuals[own] / multiplier[own]
    table = band_table(band).join(_restored(frame, axes, columns))
    return Panel("curve", labels[0], name, _band_label(asked), table, points)


def _mesh(frame: Frame, observed: dict[str, Array]) -> dict[str, Array]:
    known = frame.schema.predictors
    ends = [(x.min(), x.max()) if frame.n else (known[key].low, known[key].high) for key, x in observed.items()]
    sides = np.meshgrid(*(np.linspace(low, high, _SURFACE_SIDE) for low, high in ends))
    return {key: side.ravel() for key, side in zip(observed, sides, strict=True)}


def _effects(smoother: Any, label: str, level: float) -> Panel:
    names, band = smoother.coefficients(level) if label == "coefficients" else smoother.effects(label, level)
    table = band_table(band).assign(x=[str(name) for name in names])
    if label != "coefficients":
        table = table.sort_values("estimate")
    elif len(table) > 1:
        table = table[table["x"] != "Intercept"]
    return Panel("effects", label, "", f"{100 * level:g}% intervals", table)


def _multiplier(frame: Frame, smoother: Smoother, label: str) -> Array:
    value = smoother.layout.term(label).multiplier(frame.columns) if isinstance(smoother, SplineSmoother) else 1.0
    return np.broadcast_to(value, frame.n)


def _far_from(observed: Array, points: Array) -> Array:
    """A surface is not drawn more than a tenth of the picture away from the data."""
    from scipy.spatial import KDTree

    if not len(observed):
        return np.zeros(len(points), bool)
    span = np.ptp(observed, axis=0)
    return KDTree(observed[:: len(observed) // 50_000 + 1] / span).query(points / span)[0] > 0.1


def _restored(frame: Frame, axes: dict[str, str], columns: Mapping[str, Array]) -> Any:
    """A table with a column for each axis, in the user's own kind of value."""
    import pandas as pd

    return pd.DataFrame({axis: frame.schema.predictors[key].kind.restore(columns[key]) for axis, key in axes.items()})


def _response(frame: Frame) -> str:
    return str(frame.schema.formula.response and frame.schema.formula.response.label)


def _axis(frame: Frame, key: str) -> str:
    return key + " (days)" * (frame.schema.predictors[key].kind.name == "duration")


def _band_label(asked: BandRequest) -> str:
    return f"{100 * asked.level:g}% {asked.band} band"
