"""A Cox model's baseline hazard, and the survival curves that follow from it."""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.responses import STOP
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.expression import Columns
from bayes_smooth.modes.model import Model
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.bands import normal

# The slopes change slowly, so they are kept at about this many events, and at the first of each stratum.
_KNOTS = 2000


class Baseline(NamedTuple):
    """The cumulative hazard at η = 0, in steps at the `times` of the events.

    The `strata` are listed by their codes, in order. Stratum s has the steps from `starts[s]` on, and is followed up
    to `ends[s]`. The log hazard has the `variances` given the coefficients. From each of the steps `knots` on, it falls
    by that row of `slopes` times a change in the dense ones.
    """

    strata: Array
    starts: Array
    ends: Array
    times: Array
    log_hazards: Array
    variances: Array
    knots: Array
    slopes: Array

    def survival(
        self, posterior: Any, design: Design, offset: Array, strata: Array, times: Array, level: float
    ) -> Band:
        """For each row at its own time. The band is normal in the log of the cumulative hazard.

        It is NaN beyond the follow-up of the row's stratum.
        """
        own = np.minimum(self.strata.searchsorted(strata), len(self.strata) - 1)
        owners, ladder = (
            np.arange(len(self.strata)).repeat(np.diff(self.starts, append=len(self.times))),
            np.unique(self.times),
        )
        keys, wanted = (
            one * (len(ladder) + 1) + ladder.searchsorted(at, "right")
            for one, at in ((owners, self.times), (own, times))
        )
        step = keys.searchsorted(wanted, "right") - 1
        centre = (
            design.times(posterior.mean) + offset + np.where(step < self.starts[own], -np.inf, self.log_hazards[step])
        )
        moved = design._replace(raw=design.raw - self.slopes[self.knots.searchsorted(step, "right") - 1])
        sd = np.sqrt(posterior.sd(moved) ** 2 + self.variances[step])
        _, _, lower, upper = normal(centre, sd, level)
        hazard, *ends = np.exp(np.minimum([centre, upper, lower], 300))
        found = np.array([np.exp(-hazard), np.exp(-hazard) * hazard * sd, *np.exp(np.negative(ends))])
        return Band(*np.where((self.strata[own] == strata) & (times <= self.ends[own]), found, np.nan))


def stratum_codes(schema: Schema, columns: Columns, n: int) -> Array:
    codes = np.zeros(n, np.int64)
    for factor in schema.formula.strata:
        codes = codes * len(schema.extras[str(factor.key)].kind.levels) + factor.evaluate(columns).astype(np.int64)
    return codes


def baseline_of(model: Model, coefficients: Array, log_lam: Array) -> Baseline:
    """By Breslow's estimate, with Efron's rule for ties.

    Frailties that are kept in blocks add the variance of their mean, and are otherwise taken as known.
    """
    frame, sample, sets = model.frame, model.sample, model.sample.risk_sets
    eta, design = sample.predictor(coefficients), sample.design.dense()
    strata, places = np.unique(stratum_codes(frame.schema, frame.columns, frame.n), return_inverse=True)
    risks, owners, ends = sets.at(eta), places[sets.rows], np.full(len(strata), -np.inf)
    np.maximum.at(ends, places, frame.columns[STOP])
    starts = owners.searchsorted(np.arange(len(strata)))

    def running(values: Array) -> Array:
        """Sums from the first event of the same stratum, by doubling strides, so that no stratum rounds another."""
        values, stride = values.T.copy(), 1
        while (is_within := owners[stride:] == owners[:-stride]).any():
            values[stride:][is_within] += values[:-stride][is_within]
            stride *= 2
        return values.T

    if risks.totals.min() < 1e-150:
        raise SmoothError("The predictors sort the events perfectly, so there is no baseline hazard. Use fewer terms.")
    steps = sets.shares / risks.totals
    hazards, variances = running(steps), running(steps / risks.totals)
    variances /= hazards**2
    if design.level is not None:
        precisions = model.layout.penalty.at(log_lam).diagonal[design.width :][: design.values.shape[1]]
        variances += design.values.mean(0) ** 2 @ (1 / precisions) / len(design.levels)
    knots = np.union1d(np.arange(0, len(steps), 1 + len(steps) // _KNOTS), starts[starts < len(steps)])
    slopes = (running(risks.means(design.raw.T) * steps) / hazards).T[knots]
    return Baseline(
        strata, starts, ends, frame.columns[STOP][sets.rows], np.log(hazards) - eta.max(), variances, knots, slopes
    )
