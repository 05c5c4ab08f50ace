"""Quick bands for a large fit. Each is checked against the full computation, which serves wherever the check fails."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.choose.methods import USUAL_DRAWS
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.posterior.draws import Draws
from bayes_smooth.posterior.interface import Posterior
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.bands import normal
from bayes_smooth.terms.layout import Layout, Term

# In standard errors: about what the search for a mixture's quantile leaves.
_TOLERANCE = 1e-4
# In each interval. Every other one fixes a polynomial of degree six, which is that of a cubic spline's variance.
_NODES = 13
# A skewness of 0.07 moves a 95% bound by 0.03 standard errors. Chance moves a quantile of 4,000 draws by 0.04.
_PROBES, _SKEWNESS, _KURTOSIS = 256, 0.07, 0.25
_BOUND_GAP = 0.04


class BandTable(NamedTuple):
    """Between two knots of a lone spline, the estimate and its variance are polynomials.

    The bounds' distances from the estimate, in standard errors, barely change there, and are interpolated too.
    `pieces` has those four along its first axis, then powers and intervals. It is NaN where the check failed.
    """

    term: Term
    pieces: Array

    @staticmethod
    def suits(term: Term) -> bool:
        return term.source.variables[0].key is not None and term.basis.splines.degree <= 3

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore")
    def of(cls, term: Term, exact: Callable[[Points], Band]) -> "BandTable":
        # Every other node fixes the polynomials, and those between check them.
        breaks, count = term.basis.splines.breaks, _NODES
        t = -np.cos(np.pi * (np.arange(count) + 0.5) / count)
        x = (breaks[:-1] + np.diff(breaks) * (t[:, None] + 1) / 2).ravel()
        x = x if term.warp is None else term.warp.inverse(x)
        estimate, se, lower, upper = np.reshape(exact(Points({term.names[0]: x}, len(x))), (4, count, -1))
        values = np.array([estimate, se**2, (estimate - lower) / se, (upper - estimate) / se])
        powers = np.vander(t, len(t[::2]))
        pieces = np.linalg.inv(powers[::2]) @ values[:, ::2]
        errors = abs(powers @ pieces - values) / [se, se**2, *np.ones((2, *se.shape))]
        return cls(term, np.where(errors.max((0, 1)) <= _TOLERANCE, pieces, np.nan))

    def band(self, rows: Points) -> Band:
        interval, t = self.term.basis.splines.locate(self.term.spline.axis(rows.columns))
        found = np.where(abs(t) <= 1 + 1e-9, self.pieces[:, 0].take(interval, 1), np.nan)
        for power in range(1, self.pieces.shape[1]):
            found *= t
            found += self.pieces[:, power].take(interval, 1)
        estimate, se = found[0], np.sqrt(found[1])
        return Band(estimate, se, estimate - found[2] * se, estimate + found[3] * se)


def normal_below(schema: Schema, layout: Layout, posterior: Posterior) -> float:
    """The standard error up to which η is normal, to within the Monte Carlo error of the usual draws; or zero.

    It is judged at random rows within the predictors' ranges. Where the data are thin, the error is larger.
    """
    rng, columns = np.random.default_rng(0), {}
    for key, one in schema.predictors.items():
        is_factor = one.kind.name == "factor"
        values = rng.uniform(one.low, one.high + is_factor, _PROBES)
        columns[key] = np.floor(values) if is_factor else values
    try:
        probes = layout.design(columns, _PROBES).dense()
    except SmoothError:
        # An expression of several columns need not be finite at such rows.
        return 0.0
    sd, departures = _of_draws(posterior, probes) if isinstance(posterior, Draws) else _of_nodes(posterior, probes)
    for limit in (sd.max(), np.median(sd)):
        within = departures[:, sd <= limit]
        if (within**2).mean(1).max() < 1 and abs(within).max() < 4:
            return float(limit)
    return 0.0


def _of_draws(posterior: Draws, probes: Design) -> tuple[Array, Array]:
    """The sd at each row, and the skewness and kurtosis there as multiples of what chance allows."""
    coefficients = posterior.draws.coefficients
    draws = probes.times(coefficients[:: max(len(coefficients) // USUAL_DRAWS, 1)])
    sd = draws.std(0)
    standard = (draws - draws.mean(0)) / (sd + 1e-300)
    squares = standard * standard
    return sd, np.array([(squares * standard).mean(0) / _SKEWNESS, ((squares * squares).mean(0) - 3) / _KURTOSIS])


def _of_nodes(posterior: Posterior, probes: Design) -> tuple[Array, Array]:
    """The sd at each row, and how far its 95% bounds lie from a normal law's, as multiples of what is allowed."""
    band = posterior.marginals(probes).band(0.95)
    gaps = np.subtract(band[2:], normal(band.estimate, band.se, 0.95)[2:])
    return band.se, gaps / (_BOUND_GAP * band.se + 1e-300)
