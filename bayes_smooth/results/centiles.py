"""From the arguments of `quantile`, `centile` and `plot_centiles` to their curves, table and chart."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.columns import read_column, read_numbers, recode
from bayes_smooth.core.errors import SmoothError, number
from bayes_smooth.core.tables import is_table, read_table
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.responses import evaluated
from bayes_smooth.families import Cox, Ordinal, Quantile
from bayes_smooth.posterior.marginals import Band, central
from bayes_smooth.results.curve import Curve
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.inverse import rows_along
from bayes_smooth.results.prediction import needed_keys, read_rows
from bayes_smooth.results.quantity import PREDICTION, Quantity, level_code
from bayes_smooth.results.response_quantiles import Centile, shares_below
from bayes_smooth.results.tables import band_table
from bayes_smooth.results.wording import axis_label, response_label


def quantile_curve(fit: FittedModel, share: float) -> Curve:
    family = fit.smoother.family
    if isinstance(family, Cox | Quantile):
        remedy = "survival()" if isinstance(family, Cox) else "predict(), or fit another share"
        raise SmoothError(f"The {family.name} family has no law for a new response. Use {remedy}.")
    keys = tuple(dict.fromkeys(needed_keys(fit.schema, fit.smoother, PREDICTION, "prediction")))
    if not keys:
        raise SmoothError('This fit has no predictor, and so no curve. Use predict(band="prediction").')
    return Curve(fit, Quantity(keys, scale="response", outcome=Centile(number("share", share, 0, 1))))


@one_thread
def centile_table(fit: FittedModel, new: Any, y: Any, level: float) -> Any:
    from scipy.special import ndtri

    rows = read_rows(quantile_curve(fit, 0.5).answer, new)[1]
    if len(values := _responses(fit, new, y)) != rows.given_count:
        raise SmoothError(f"y has {len(values):,} values, for {rows.given_count:,} rows. Give one for each row.")
    values, found = values if rows.present is None else values[rows.present], np.full((4, rows.count), np.nan)
    known = np.flatnonzero(~np.isnan(values))
    for some in (known[part] for part in chunks(len(known), 1024)) if len(known) else ():
        shares = shares_below(fit.schema, fit.smoother, rows.at(some), values[some])
        scores = ndtri(shares.clip(1e-15, 1 - 1e-15))
        lower, upper = central(np.sort(scores[1:].T, axis=1), level)
        found[:, some] = 100 * shares[0], scores[0], np.minimum(lower, scores[0]), np.maximum(upper, scores[0])
    return band_table(Band(*found), rows).set_axis(["centile", "z", "lower", "upper"], axis=1)


def centile_chart(fit: FittedModel, shares: Any, at: Any, level: float | None, ax: Any) -> Any:
    """It shows the rows that have the values in `at`."""
    import pandas as pd

    from bayes_smooth.plots.centiles import draw_centiles

    shares = np.unique(read_numbers(shares, "shares"))
    if not (curves := {share: quantile_curve(fit, share) for share in shares}):
        raise SmoothError("A chart needs at least one share. Give some, such as [0.03, 0.5, 0.97].")
    key, rows = rows_along(fit, None, at)
    rows, restore, points = rows.at(slice(None, None, 4)), fit.schema.predictors[key].kind.restore, None
    rows = replace(rows, index=restore(rows.columns[key]))
    tables = {share: curve.predict(rows, 0.95 if level is None else level) for share, curve in curves.items()}
    if isinstance(frame := fit.rows, Frame):
        held = (frame.columns[other] == values[0] for other, values in rows.columns.items() if other != key)
        own = np.all([np.ones(frame.n, bool), *held], axis=0)
        points = pd.DataFrame({"x": restore(frame.columns[key][own]), "y": frame.response[own]})
    return draw_centiles(tables, points, axis_label(fit.schema, key), response_label(fit.schema), level, ax)


def _responses(fit: FittedModel, new: Any, y: Any) -> Array:
    """As numbers on the model's own scale, with NaN for a missing one. A response that has labels may be given so."""
    family, response = fit.smoother.family, fit.schema.formula.response
    assert response is not None
    if y is None and is_table(new):
        column = evaluated(response, read_table(new, response.names)[0])
    elif y is None or not response.key:
        remedy = f"Pass a table that also has {', '.join(response.names)}" + ", and leave y out" * (y is not None)
        raise SmoothError(f"The response is {response.label}. {remedy}.")
    else:
        column = read_column(y if np.ndim(y) else [y], "y")
    labels = family.categories if isinstance(family, Ordinal) else getattr(family, "labels", ())
    if labels and column.kind.levels:
        codes = np.array([level_code(one, tuple(labels), "y") for one in column.kind.levels])
        return recode(column.values, family.values[codes] if isinstance(family, Ordinal) else codes)
    values, (low, high) = column.numbers("y"), family.support
    if ((values < low) | (values > high)).any():
        raise SmoothError(f"A {family.title} response lies from {low:g} to {high:g}, and some of y do not. Check it.")
    return values
