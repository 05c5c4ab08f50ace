"""From the arguments of `quantile`, `centile` and `plot_centiles` to their curves, table and chart."""

from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.columns import read_column
from bayes_smooth.core.errors import SmoothError, number
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Cox, Ordinal, Quantile
from bayes_smooth.posterior.marginals import central
from bayes_smooth.results.curve import Curve, given_count
from bayes_smooth.results.fitted_model import FittedModel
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
    if len(values := _responses(fit, y)) != given_count(rows):
        raise SmoothError(f"y has {len(values):,} values, for {given_count(rows):,} rows. Give one for each row.")
    values, found = values if rows.present is None else values[rows.present], np.full((4, rows.count), np.nan)
    known = np.flatnonzero(~np.isnan(values))
    for some in (known[part] for part in chunks(len(known), 1024)) if len(known) else ():
        shares = shares_below(fit.schema, fit.smoother, rows.at(some), values[some])
        scores = ndtri(shares.clip(1e-15, 1 - 1e-15))
        lower, upper = central(np.sort(scores[1:].T, axis=1), level)
        found[:, some] = 100 * shares[0], scores[0], np.minimum(lower, scores[0]), np.maximum(upper, scores[0])
    return band_table(found, rows).set_axis(["centile", "z", "lower", "upper"], axis=1)


def centile_chart(fit: FittedModel, shares: Any, level: float | None, ax: Any) -> Any:
    import pandas as pd

    from bayes_smooth.plots.centiles import draw_centiles

    curves = {share: quantile_curve(fit, share) for share in np.unique(read_column(shares, "shares").numbers("shares"))}
    if not curves or len(keys := next(iter(curves.values())).quantity.columns) > 1:
        raise SmoothError("A chart needs some shares, and a fit of one predictor. Use quantile(share).predict(rows).")
    tables = {share: curve.predict(level=level or 0.95) for share, curve in curves.items()}
    points, kind = None, fit.schema.predictors[keys[0]].kind
    if isinstance(fit.rows, Frame):
        points = pd.DataFrame({"x": kind.restore(fit.rows.columns[keys[0]]), "y": fit.rows.response})
    return draw_centiles(tables, points, axis_label(fit.schema, keys[0]), response_label(fit.schema), level, ax)


def _responses(fit: FittedModel, y: Any) -> Array:
    """As numbers, with NaN for a missing one. An ordinal response may be given by its labels."""
    column = read_column(y if np.ndim(y) else [y], "y")
    if not isinstance(family := fit.smoother.family, Ordinal):
        return column.numbers("y")
    labels = column.as_factor()
    values = family.values[[level_code(one, tuple(family.categories), "y") for one in labels.kind.levels]]
    return np.append(values, np.nan)[np.nan_to_num(labels.values, nan=len(values)).astype(int)]
