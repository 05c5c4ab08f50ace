"""The exact error of a linear smoother, when the true curve is known and the smoothness is held fixed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.algebra.quadrature import gauss_legendre
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import read_column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.smoother import Smoother


@dataclass(frozen=True)
class Accuracy:
    """`table` has `bias` = E f̂ − f, `variance` and `mse` at each point.

    `msse` = ‖(S − I)f‖² + σ² tr SSᵀ is the sum of `mse` over the rows used, and `mise` its integral over the range of
    x, which needs the truth as a function. `expected_rss` = ‖(S − I)f‖² + σ² df_res, with the fit's weights.
    """

    table: Any
    msse: float
    mise: float
    expected_rss: float


def accuracy(frame: Frame, smoother: Smoother, truth: Any, sigma: float, at: Any) -> Accuracy:
    import pandas as pd

    schema, keys = frame.schema, tuple(frame.schema.predictors)
    if not schema.family.is_least_squares or (at is not None and not callable(truth)):
        raise SmoothError(
            "accuracy() needs a Gaussian fit, and the truth as its value at each row. With one predictor the truth may "
            "be a function of it, which `at` requires."
        )

    def errors(rows: Points) -> Array:
        expected, variance = smoother.respond(rows, at_rows)
        bias = expected - truth_at(schema, truth, rows)
        return np.column_stack([bias, sigma**2 * variance, bias**2 + sigma**2 * variance])

    at_rows, mise = truth_at(schema, truth, frame.used), np.nan
    own = errors(frame.used)
    if callable(truth):
        grid, (nodes, weights) = smoother.grid(Quantity(keys)), gauss_legendre(4)
        half = np.diff(grid)[:, None] / 2
        x = (grid[:-1, None] + half * (1 + nodes)).ravel()
        mise = float(errors(Points({keys[0]: x}, len(x)))[:, 2] @ (half * weights).ravel())
    rows = frame.used if at is None else schema.read(at)
    table = pd.DataFrame(rows.spread(own if at is None else errors(rows)), rows.index, ["bias", "variance", "mse"])
    expected_rss = frame.weights @ own[:, 0] ** 2 + sigma**2 * smoother.df_residual
    return Accuracy(table, float(own[:, 2].sum()), float(mise), float(expected_rss))


def truth_at(schema: Schema, truth: Any, rows: Points) -> Array:
    """A true curve at `rows`, from a function of the one predictor or from its value at each row."""
    given = truth
    if callable(truth):
        if len(schema.predictors) != 1:
            raise SmoothError("The truth can be a function only with one predictor. Give its value at each row.")
        ((key, predictor),) = schema.predictors.items()
        given = truth(predictor.kind.restore(rows.columns[key]))
    values = read_column(given if np.ndim(given) else np.full(rows.count, given), "truth").numbers("truth")
    if rows.present is not None and len(values) == len(rows.present):
        values = values[rows.present]
    if len(values) != rows.count or not np.isfinite(values).all():
        raise SmoothError(f"The truth must be {rows.count:,} finite values, one for each row. It has {len(values):,}.")
    return values
