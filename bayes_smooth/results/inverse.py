"""Inverse prediction, or calibration: the value of a predictor that gave a newly observed response."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, subdivided
from bayes_smooth.core.columns import read_numbers
from bayes_smooth.core.errors import SmoothError, one_of, whole_number
from bayes_smooth.core.tables import index_of
from bayes_smooth.data.schema import Points
from bayes_smooth.results.curve_rows import grid_within
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.landmarks import zero_between
from bayes_smooth.results.prediction import needed_keys
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.request import request


def inverse_table(
    fit: FittedModel, y: Any, name: str | None, at: Any, level: float, replicates: int, within: Any
) -> Any:
    """The prediction band is inverted, so the interval covers at every true value, and needs no prior for it."""
    import pandas as pd

    schema, smoother = fit.schema, fit.smoother
    asked = request(schema, Quantity(scale="response"), level, "prediction")
    key, rows = rows_along(fit, name, at, within)
    asked = replace(asked, replicates=whole_number("replicates", replicates, 1, 10**6))
    if replicates > 1 and not smoother.family.is_simple:
        raise SmoothError(f"The {smoother.family.title} family has no law for a mean of readings. Give each by itself.")
    weights = np.full(rows.count, schema.mean_weight * replicates)
    estimate, _, lower, upper = smoother.band(replace(rows, weights=weights), asked)
    grid, values = rows.columns[key], read_numbers(y, "y")
    sign = 1 if estimate[-1] >= estimate[0] else -1
    found = np.full((len(values), 3), np.nan)
    for place in np.flatnonzero(~np.isnan(values)):
        holds = np.flatnonzero((lower <= (value := values[place])) & (value <= upper))
        crossings = np.flatnonzero(np.diff(estimate > value))
        inside = np.union1d(holds, crossings)
        if len(crossings) > 1 and (np.diff(inside[(crossings[0] <= inside) & (inside <= crossings[-1])]) > 1).any():
            raise SmoothError(
                f"The curve passes through {value:g} at several values of {key}. Choose a stretch, with within, or fit "
                'it with shape="increasing" or "decreasing".'
            )
        if len(crossings):
            found[place, 0] = _between(grid, estimate - value, crossings[len(crossings) // 2])
        margin = np.minimum(value - lower, upper - value)
        if len(holds):
            found[place, 1] = -np.inf if holds[0] == 0 else _between(grid, margin, holds[0] - 1)
            found[place, 2] = np.inf if holds[-1] == len(grid) - 1 else _between(grid, margin, holds[-1])
        elif len(crossings):
            # The band is so narrow that it passes y between two points of the grid.
            found[place, 1:] = sorted(_between(grid, bound - value, crossings[0]) for bound in (lower, upper))
        else:
            found[place, 1:] = (grid[-1], np.inf) if sign * (value - estimate[0]) > 0 else (-np.inf, grid[0])
    kind = schema.predictors[key].kind
    columns = (
        found.T if kind.name == "number" else [kind.restore(np.where(np.isinf(one), np.nan, one)) for one in found.T]
    )
    return pd.DataFrame(dict(zip(("estimate", "lower", "upper"), columns, strict=True)), index_of(y))


def _between(grid: Array, values: Array, cell: int) -> float:
    return zero_between(grid, cell, values[cell], values[cell + 1])


def rows_along(fit: FittedModel, name: str | None, at: Any, within: Any = None) -> tuple[str, Points]:
    """The predictor that is named, or else left out of `at`, and a fine grid of it with the others held."""
    schema, at = fit.schema, {} if at is None else at
    if not isinstance(at, Mapping) or any(np.ndim(value) for value in at.values()):
        raise SmoothError('at must give one value for each other predictor, as in {"plate": "A"}.')
    numeric = [key for key, one in schema.predictors.items() if one.kind.name != "factor" and one.name not in at]
    if name is None and len(numeric) != 1:
        raise SmoothError(f"Just one of the predictors {numeric} may vary. Give a value of each other one in at.")
    key = one_of("numeric predictor called", numeric[0] if name is None else name, numeric)
    grid = grid_within(schema, key, fit.smoother.grid(Quantity((key,))), within)
    grid = subdivided(grid, np.full(len(grid) - 1, 4))
    others = tuple(one for one in needed_keys(schema, fit.smoother, Quantity(), "prediction") if one != key)
    if lacking := [own for one in others if (own := schema.known_columns[one].name) not in at]:
        raise SmoothError(f"This depends on {', '.join(dict.fromkeys(lacking))} too. Give a value of each in at.")
    held = schema.read({other: [value] for other, value in at.items()}, others).columns if others else {}
    return key, Points({other: values.repeat(len(grid)) for other, values in held.items()} | {key: grid}, len(grid))
