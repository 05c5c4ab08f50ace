"""The law of a new response at any rows: at the estimate, and in each posterior draw."""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.families import Family
from bayes_smooth.results.quantity import PREDICTION, Quantity
from bayes_smooth.results.smoother import Smoother, fitted_shape


class ResponseLaw(NamedTuple):
    """The linear predictors `eta`, the `shape` and the rows' `weights` over their relative variances.

    Each has a first axis, after that of the shapes, for the estimate and then the draws.
    """

    family: Family
    eta: Array
    shape: Array
    weights: Array

    @property
    def law(self) -> Any:
        """That of y times `multiple`, with SciPy's methods. Its parameters have the shape (1 + draws, rows)."""
        return self.family.distribution(self.family.inverse_link(self.eta), self.weights, self.shape)

    @property
    def multiple(self) -> Any:
        return self.family.multiple(self.weights[0])

    def at(self, chosen: slice) -> "ResponseLaw":
        """Some of the estimate, which is number 0, and the draws."""
        return ResponseLaw(self.family, self.eta[chosen], self.shape[:, chosen], self.weights[chosen])

    def of_draws(self) -> "ResponseLaw":
        return self.at(slice(1, None))


def response_law(
    schema: Schema, smoother: Smoother, rows: Points, quantity: Quantity = PREDICTION, most: int | None = None
) -> ResponseLaw:
    """With every predictor, shape and noise curve in step, in at `most` so many draws. It holds draws × rows numbers.

    A `quantity` other than the prediction may exclude terms, or be the curve of a whole fit. A local fit holds its
    shapes at their estimates.
    """
    family, eta = smoother.family, smoother.predictors(rows, quantity.on_link_scale())
    shape = fitted_shape(smoother)[:, None].repeat(len(eta), 1)
    if (posterior := getattr(smoother, "posterior", None)) is not None and family.shapes:
        shape[:, 1:] = posterior.without_levels.draws.shape.T
    variances = np.atleast_2d(smoother.noise_variances(rows))
    variances = variances if len(variances) == 1 else np.vstack([variances.mean(0), variances])
    weights = np.broadcast_to(schema.weights_at(rows) / variances, (len(eta), rows.count))
    step = 1 if most is None else -(-(len(eta) - 1) // most)
    return ResponseLaw(family, eta, shape[..., None], weights).at(slice(None, None, step))
