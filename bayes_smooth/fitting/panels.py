"""The tables behind `Fit.plot`."""

from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.curves.bands import on_response_scale
from bayes_smooth.curves.marginals import Band
from bayes_smooth.curves.smoother import Part, Request, Smoother
from bayes_smooth.fitting.spline_smoother import SplineSmoother
from bayes_smooth.fitting.tables import band_table, request
from bayes_smooth.fitting.training import NoRows
from bayes_smooth.model.frame import Frame, Points
from bayes_smooth.plots.panels import Panel

_SURFACE_SIDE, _MOST_GROUPS = 50, 7


def panels(
    frame: Frame, smoother: Smoother, term: str | None, level: float, band: str, scale: str | None
) -> list[Panel]:
    """The whole fit if it is one curve, or one for each of a few groups. Otherwise, each term."""
    if isinstance(frame, NoRows):
        schema = smoother.schema  # type: ignore[attr-defined]
        nothing = Points(dict.fromkeys(schema.predictors, np.zeros(0)), 0)
        frame = Frame(schema, nothing, np.zeros(0), nothing)
    schema, formula = frame.schema, frame.schema.formula
    asked = request(None, level, band, scale or "response", "allow")
    numeric = [key for key, predictor in schema.predictors.items() if predictor.kind.name != "factor"]
    groups = np.prod([len(predictor.kind.levels) or 1 for predictor in schema.predictors.values()])
    if (
        term is None
        and len(numeric) == 1
        and len(schema.predictors) <= 2
        and groups <= _MOST_GROUPS
        and not formula.random
    ):
        return [_whole(frame, smoother, numeric[0], asked)]
    effects = [effect.label for effect in formula.random] + ["coefficients"] * bool(
        formula.parametric or not smoother.curves
    )
    labels = [*smoother.curves, *effects]
    chosen = (
        [one_of("term", term, labels)]
        if term is not None
        else [one for one in labels if len(smoother.curves.get(one, ())) < 3]
    )
    if not chosen or len(smoother.curves.get(chosen[0], ())) > 2:
        raise SmoothError("A term with more than two predictors cannot be drawn. Use predict() along a slice of it.")
    found = []
    for label in chosen:
        if label in smoother.curves:
            part = Part(smoother.curves[label], label)
            found.append(_term(frame, smoother, request(part, level, band, "link", "allow"), scale == "response"))
        else:
            found.append(_effects(smoother, label, level))
    return found


def _whole(frame: Frame, smoother: Smoother, key: str, asked: Request) -> Panel:
    schema, grid = frame.schema, smoother.grid(Part((key,)))
    columns, points = {key: grid}, {"x": _restored(frame, key, frame.columns[key]), "y": frame.response}
    table: dict[str, Any] = {"x": _restored(frame, key, grid)}
    for factor in set(schema.predictors) - {key}:
        count = len(schema.predictors[factor].kind.levels)
        columns = {key: np.tile(grid, count), factor: np.repeat(np.arange(count, dtype=float), len(grid))}
        table = {"x": _restored(frame, key, columns[key]), "group": _restored(frame, factor, columns[factor])}
        points["group"] = _restored(frame, factor, frame.columns[factor])
    name = str(schema.formula.response and schema.formula.response.label)
    if asked.scale == "link" and not schema.family.is_linear:
        name, points = f"{schema.family.link}({name})", {column: values[:0] for column, values in points.items()}
    band = smoother.band(Points(columns, len(columns[key])), asked)
    return Panel("curve", _axis(frame, key), name, _band_label(asked), band_table(band).assign(**table), _table(points))


def _term(frame: Frame, smoother: Smoother, asked: Request, on_response: bool) -> Panel:
    """On the response scale, a term is added to the mean linear predictor and then transformed."""
    part, family = asked.part, frame.schema.family
    assert part is not None and part.term is not None
    multiplier = _multiplier(frame, smoother, part.term)
    own = multiplier != 0
    observed = {key: frame.columns[key][own] for key in part.columns}
    if len(part.columns) == 1:
        columns = {part.columns[0]: smoother.grid(part)}
    else:
        known = frame.schema.predictors
        ends = [(x.min(), x.max()) if frame.n else (known[key].low, known[key].high) for key, x in observed.items()]
        sides = np.meshgrid(*(np.linspace(low, high, _SURFACE_SIDE) for low, high in ends))
        columns = {key: side.ravel() for key, side in zip(part.columns, sides, strict=True)}
    band, name = smoother.band(Points(columns, len(columns[part.columns[0]])), asked), part.term
    mean = np.clip(smoother.mean(frame.used), *np.add(family.support, [1e-12, -1e-12]))
    eta = family.predictor(mean)
    if on_response:
        if not frame.n:
            raise SmoothError("A term needs the training rows on the response scale. Leave out scale, or fit again.")
        band = on_response_scale(
            Band(band.estimate + eta.mean(), band.se, band.lower + eta.mean(), band.upper + eta.mean()), family
        )
        name = str(frame.schema.formula.response and frame.schema.formula.response.label)
    table, points = (
        {axis: _restored(frame, key, values[key]) for axis, key in zip("xy", part.columns, strict=False)}
        for values in (columns, observed)
    )
    labels = [_axis(frame, key) for key in part.columns]
    if len(labels) == 2:
        far = _far_from(np.column_stack(list(observed.values())), np.column_stack(list(columns.values())))
        shown = band_table(Band(*np.where(far, np.nan, band))).assign(**table)
        return Panel("surface", labels[0], labels[1], _band_label(asked), shown, _table(points), name)
    # The grid resolves the curve, so interpolating it gives the term at every row at little cost.
    partial = np.interp(observed[part.columns[0]], columns[part.columns[0]], band.estimate)
    working = frame.response - mean
    if frame.n and not on_response and not family.is_linear:
        # An unlikely outcome has a vast working residual and little weight, so each is scaled by its root weight.
        weights = family.working_weights(eta, 1.0, np.zeros(len(family.shapes)))
        working *= np.sqrt(weights / weights.mean()) / family.mean_slope(eta)
    points["y"] = partial + working[own] / multiplier[own]
    return Panel("curve", labels[0], name, _band_label(asked), band_table(band).assign(**table), _table(points))


def _effects(smoother: Any, label: str, level: float) -> Panel:
    names, band = smoother.coefficients(level) if label == "coefficients" else smoother.effects(label, level)
    table = band_table(band).assign(x=[str(name) for name in names])
    table = (
        table.sort_values("estimate")
        if label != "coefficients"
        else table[(table["x"] != "Intercept") | (len(table) == 1)]
    )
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


def _restored(frame: Frame, key: str, values: Array) -> Any:
    return frame.schema.predictors[key].kind.restore(values)


def _axis(frame: Frame, key: str) -> str:
    return key + " (days)" * (frame.schema.predictors[key].kind.name == "duration")


def _band_label(asked: Request) -> str:
    return f"{100 * asked.level:g}% {asked.band} band"


def _table(columns: dict[str, Any]) -> Any:
    import pandas as pd

    return pd.DataFrame(columns)
