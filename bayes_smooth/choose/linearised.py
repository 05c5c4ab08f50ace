"""Any family as weighted least squares about a fitted mean, so that its errors can be correlated.

The working response has the link of the mean of y for its own mean, whatever the correlation. So the fit is that of
generalised estimating equations (Liang and Zeger 1986), and still predicts the mean of y.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayes_smooth.algebra.newton import Differenced, minimise
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.rows import Rows
from bayes_smooth.families import Gaussian
from bayes_smooth.modes.model import Batch, Model
from bayes_smooth.modes.observations import Observations
from bayes_smooth.terms.layout import Layout


@dataclass(frozen=True)
class Linearised:
    """The `rows` under their own family, and the logs of that family's shapes at the fitted mean.

    The fit has `converged` once that of the working rows is the mean about which they were made. Its posterior is
    stretched by the factor `widening`.
    """

    rows: Rows
    shape: Array
    converged: bool = False
    widening: float = 1.0

    def about(self, model: Model, coefficients: Array) -> tuple["Linearised", Model]:
        """With the shapes estimated again at these coefficients; and the model's columns on the working rows."""
        family, shape = self.rows.schema.family, self.shape
        if family.shapes:
            sample = Observations.of(Batch(self.rows.sample, model.layout, model.sample.design))
            misfit = Differenced(partial(sample.shape_misfit, sample.predictor(coefficients), edf=0), shape)
            shape = minimise(Differenced.moved, misfit, *family.shape_limits, 1e-3)[0].position
        return Linearised(self.rows, shape), model.on(
            self.rows.changed(partial(_working, model.layout, coefficients, shape))
        )

    def deviance(self, layout: Layout, coefficients: Array) -> float:
        """That of the rows' own family. Estimating equations have no loss to hold them, and can run off."""

        @np.errstate(all="ignore")
        def total(frame: Frame) -> float:
            return Batch(frame, layout).deviance_at(layout.predictor_at(frame, coefficients), shape)

        shape = self.shape
        if not np.isfinite(deviance := self.rows.summed(total, 1)):
            raise SmoothError(
                "The fit under correlated errors ran off to infinity. Leave ar out, use fewer terms, or look for a "
                "wild value among the predictors."
            )
        return float(deviance)


def _working(layout: Layout, coefficients: Array, shape: Array, frame: Frame) -> Frame:
    family, eta = frame.schema.family, layout.predictor_at(frame, coefficients)
    with np.errstate(all="ignore"):
        weights = family.working_weights(eta, frame.weights, shape)
        steps = family.pearson(frame.response, eta, frame.weights, shape) / np.sqrt(weights)
    # A row whose mean is at the edge of its range says nothing.
    is_inside = np.isfinite(steps) & (weights > 1e-100)
    moved = replace(frame.under(family=Gaussian()), response=eta + np.where(is_inside, steps, 0))
    return moved.weighted(np.where(is_inside, weights, 1e-100))
