"""Counts with too many zeros. A model for those changes what the terms mean, so it is on request."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from bayes_smooth.algebra.newton import STEP
from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.families import NegativeBinomial, Poisson

# The z-score at which `check()` speaks.
_CLEAR = 2.6


class ExcessZeros(Step):
    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        """The count of zeros against its fitted mean. Its variance is what the scores of the level and of θ leave."""
        frame, family, eta, shape = residuals.frame, residuals.frame.schema.family, residuals.eta, residuals.shape
        if (
            type(family) not in (Poisson, NegativeBinomial)
            or eta is None
            or shape is None
            or residuals.follows_correlation
        ):
            return
        y, w = frame.response, frame.weights
        chances = np.exp(family.log_density(0 * y, eta, w, shape))
        scores = [family.loss(y, eta, w, shape, 1)[1]]
        scores += [np.subtract(*(family.log_density(y, eta, w, shape + step) for step in (STEP, -STEP)))] * len(shape)
        excess, columns = (y == 0) - chances, np.column_stack(scores)
        if not np.isfinite(columns).all():
            return
        left = excess - columns @ np.linalg.lstsq(columns, excess)[0]
        seen, expected = int((y == 0).sum()), chances.sum()
        unit = math.sqrt(left @ left + 1)
        if seen > expected + _CLEAR * unit and residuals.model and residuals.covariance:
            # Shrunken random effects vary less than the true ones, and so expect too few zeros. So η is
            # spread by its own doubt, with the mean count kept.
            sd = np.sqrt(residuals.model.sample.design.quadratic(residuals.covariance()))
            centre = eta - (family.link == "log") * sd**2 / 2
            with np.errstate(all="ignore"):
                ends = [np.exp(family.log_density(0 * y, centre + sign * sd, w, shape)) for sign in (1, -1)]
            expected = np.fmin(ends, 1).sum() / 2
        z = (seen - expected - 0.5) / unit
        if z > _CLEAR and seen > 1.02 * expected:
            statement = (
                f"{seen:,} counts are zero, where the {family.name} fit expects {expected:,.0f}. The mean may still be "
                "right, but the chance of a zero and the prediction band are not."
            )
            remedy = 'zero="~ 1", or a formula for what makes a zero likelier'
            yield Finding("excess zeros", z > 4 and seen > 1.1 * expected, statement, remedy)
