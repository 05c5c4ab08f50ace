"""Hazard ratios that change with time, which Cox's model takes to be constant."""

from collections.abc import Collection, Iterator

import numpy as np

from bayes_smooth.choose.step import Finding, Residuals, Step
from bayes_smooth.core.arrays import Array
from bayes_smooth.data.responses import STOP
from bayes_smooth.families import Cox
from bayes_smooth.modes.model import Model
from bayes_smooth.terms.levels import Levels
from bayes_smooth.terms.parametric import Parametric

# The least change in a log hazard ratio from the first event to the last, for one sd of its term, that is worth a word.
_LEAST_DRIFT = 0.1


class ProportionalHazards(Step):
    def findings(self, residuals: Residuals, found: Collection[str]) -> Iterator[Finding]:
        """Each term is judged at 1% over their number."""
        model, coefficients = residuals.model, residuals.coefficients
        if model is None or coefficients is None or not isinstance(model.family, Cox):
            return
        tests = drifts(model, coefficients)
        for name, (p, drift) in tests.items():
            if p * len(tests) < 0.01 and drift > _LEAST_DRIFT:
                statement = (
                    f"The effect of {name} changes with time (p = {p:.1g}), so the hazards are not proportional. Its "
                    "hazard ratio is an average over the follow-up, and the survival curves are biased."
                )
                remedy = "strata() for a factor, or start-stop rows with the term in each period"
                yield Finding(
                    "proportional hazards", p * len(tests) < 0.001 and drift > 3 * _LEAST_DRIFT, statement, remedy
                )


def drifts(model: Model, coefficients: Array) -> dict[str, tuple[float, float]]:
    """For each parametric column and each fitted curve: the p-value of a trend in its effect along the ranks of the
    events' times, by Grambsch and Therneau's (1994) score test; and the size of that trend.
    """
    from scipy.special import chdtrc
    from scipy.stats import rankdata

    frame, sets, found = model.frame, model.sample.risk_sets, dict[str, Array]()
    for term in model.layout.dense:
        if isinstance(term.source, Parametric):
            found |= dict(zip(term.source.names[1:], term.source.plain(frame.columns, frame.n)[1:], strict=True))
        elif not isinstance(term.source, Levels):
            found[term.label] = term.times(frame.columns, frame.n, coefficients[model.layout.places[term.label]])
    found = {name: (one - one.mean()) / one.std() for name, one in found.items() if one.std() > 0}
    if not found:
        return {}
    values, risks = np.array(list(found.values())), sets.at(model.sample.predictor(coefficients))
    means, ranks = risks.means(values), rankdata(frame.columns[STOP][sets.rows]) / len(sets.rows)
    residuals = sets.died[sets.rows] * values[:, sets.rows] - sets.shares * means
    plain, mixed, trend = (
        values * risks.shared_out(ranks**power) @ values.T - means * (sets.shares * ranks**power) @ means.T
        for power in range(3)
    )
    gains = mixed @ np.linalg.pinv(plain, hermitian=True)
    scores, variances = residuals @ ranks - gains @ residuals.sum(1), (trend - gains @ mixed).diagonal()
    variances = np.where(variances > 1e-9 * trend.diagonal(), variances, np.inf)
    return dict(zip(found, zip(chdtrc(1, scores**2 / variances), abs(scores) / variances, strict=True), strict=True))
