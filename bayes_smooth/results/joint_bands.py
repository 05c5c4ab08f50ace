"""Bands on the response scale of a family with several linear predictors, other than those read from its draws."""

from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, chunks, joined
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.results.new_observations import mixture_quantile
from bayes_smooth.results.outcomes import unbounded
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.response_law import response_law
from bayes_smooth.results.response_scale import with_width

# A curvature that shifts the mean by this many sds moves a 95% bound by about as much as the draws' own error does.
_MOST_SHIFT = 0.015
# The draws over which a new response's law is averaged.
_MIXED = 200


def nearly_linear(smoother: Any, rows: Points, quantity: Quantity, level: float) -> Array:
    """The columns of a band by the delta method, on the scale on which the outcome is unbounded.

    It is the band of a fit by a criterion. It also serves a large Bayesian fit, but is NaN where the outcome is bent.
    """
    posterior, family, outcome = smoother.posterior, smoother.family, quantity.outcome
    if not isinstance(posterior, Mixture) or not (posterior.plug_in or smoother.n > thresholds.ROWS_FOR_QUICK_BANDS):
        return np.full((4, rows.count), np.nan)
    link = unbounded(support := outcome.support(family))

    def batch(some: Points) -> Array:
        designs = smoother.designs(some, quantity.on_link_scale())
        eta = np.array([design.times(posterior.mean) + offset for design, offset in designs])
        sd = np.array([posterior.sd(design) for design, _ in designs]) * (1e-3 if posterior.plug_in else 1) + 1e-100
        steps = np.eye(len(eta))[..., None] * sd
        middle, above, below = (link.forward(outcome.of(family, one)) for one in (eta, eta + steps, eta - steps))
        first, *others = (
            one.scaled(slope, float) for (one, _), slope in zip(designs, (above - below) / (2 * sd), strict=True)
        )
        linear = first._replace(raw=sum((one.raw for one in others), first.raw))
        shifts = ((above + below) / 2 - middle) * (not posterior.plug_in)
        band = posterior.marginals(linear, middle + shifts.sum(0) - linear.times(posterior.mean)).band(level)
        estimate, ends = link.inverse(band.estimate), link.inverse(np.array(band[2:])).clip(*support)
        sides = link.inverse(band.estimate + np.array([[1], [-1]]) * band.se * (1e-3 if posterior.plug_in else 1))
        se = (sides[0] - sides[1]) / (2e-3 if posterior.plug_in else 2)
        found = Band(estimate if posterior.plug_in else sides.mean(0), se, *ends).holding_estimate()
        return np.where(abs(shifts).sum(0) <= _MOST_SHIFT * band.se, found, np.nan)

    return np.hstack([batch(some) for some in rows.batches(32)])


def new_joint_observation(
    schema: Schema, smoother: Any, rows: Points, quantity: Quantity, mean: Band, level: float
) -> Band:
    """The band of a new response, from that of its `mean`. Its law is averaged over some of the draws, and inverted."""

    def batch(some: Points) -> list[Array]:
        own = response_law(schema, smoother, some, quantity, _MIXED).of_draws()
        law = own.law
        bounds = [
            mixture_quantile(partial(_mean_cdf, law), p, law.ppf(p).T, hasattr(law, "pmf"))
            for p in ((1 - level) / 2, (1 + level) / 2)
        ]
        return [one / own.multiple for one in (np.sqrt(law.var().mean(0)), *bounds)]

    noise, *bounds = joined(batch(rows.at(some)) for some in chunks(rows.count, 1024))
    return with_width(Band(mean.estimate, np.hypot(noise, mean.se), *bounds), smoother.family)


def _mean_cdf(law: Any, y: Array) -> Array:
    return law.cdf(y).mean(0)
