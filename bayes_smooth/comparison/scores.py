"""A fit's `Scores`, from its rows."""

import math
import warnings
from contextlib import suppress

import numpy as np

from bayes_smooth.comparison.held_out import held_out
from bayes_smooth.comparison.joint_scores import null_predictors
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, SmoothWarning
from bayes_smooth.core.threads import one_thread
from bayes_smooth.data.frame import Frame
from bayes_smooth.families import Family
from bayes_smooth.inference.terms import term_tests
from bayes_smooth.inference.twin import reml_twin
from bayes_smooth.results.fitted_model import FittedModel, NoRows
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.scores import Scores
from bayes_smooth.results.spline_smoother import SplineSmoother

# In rows times penalized terms: beyond these, the rows' own held-out predictions, and then the tests, would take much
# longer than the fit. So would either with more than this edf.
_MOST_HELD_OUT, _MOST_TESTED, _MOST_EDF = 30_000, 1_000_000, 500


@one_thread
@np.errstate(all="ignore")
def scores_of(fit: FittedModel, is_patient: bool = False) -> Scores | None:
    """None for a fit to partitions, and for a file that has none. If it `is_patient`, a fit of any size is tested."""
    if isinstance(fit.rows, NoRows):
        return fit.kept_scores
    frame, smoother, family = fit.frame, fit.smoother, fit.smoother.family
    shape = family.unconstrained({"sigma": smoother.sigma + 1e-100, **smoother.shapes})

    def deviances(eta: Array) -> Array:
        return family.deviance(frame.response, eta, frame.weights, shape)

    if isinstance(smoother, SplineSmoother) and not family.is_simple:
        null, own = deviances(null_predictors(smoother)), deviances(smoother.at_rows)
    else:
        null, own = deviances(_constant(frame, family, shape)), deviances(_predictor(family, smoother.mean(frame.used)))
    left_out, how, p_values = own / max(1 - smoother.edf / fit.n, 0) ** 2, "by generalized cross-validation", None
    size = 0 if is_patient else fit.n * max(len(smoother.terms()), 1) if smoother.edf <= _MOST_EDF else math.inf
    # The fit has given its own warnings, and a summary does without whatever this model cannot have.
    with warnings.catch_warnings(action="ignore", category=SmoothWarning):
        if size <= _MOST_TESTED:
            p_values = {}
            with suppress(SmoothError, np.linalg.LinAlgError):
                p_values = term_tests(reml_twin(frame, smoother))
        if size <= _MOST_HELD_OUT:
            with suppress(SmoothError, np.linalg.LinAlgError):
                left_out = deviances(held_out(fit, smoother.band(frame.used, BandRequest())))
                how = "one at a time" + ", given the errors before them" * (smoother.serial is not None)
    is_scored = ~np.isnan(left_out)
    return Scores(
        explained=_explained(own, null),
        held_out=_explained(left_out[is_scored], null[is_scored]),
        held_out_deviance=float(left_out[is_scored].sum() / is_scored.sum()),
        how=how,
        p_values=p_values,
    )


def _explained(deviances: Array, null: Array) -> float:
    share = float(1 - deviances.sum() / null.sum())
    return share if math.isfinite(share) else math.nan


def _predictor(family: Family, mean: Array) -> Array:
    return family.predictor(np.clip(mean, *np.add(family.support, [1e-100, -1e-15])))


def _constant(frame: Frame, family: Family, shape: Array) -> Array:
    """η of the best constant, beside any offsets, by Fisher scoring."""
    y, weights, offset = frame.response, frame.weights, frame.schema.offset(frame.columns)
    eta = _predictor(family, np.full(frame.n, family.location(y, weights))) + offset - np.mean(offset)
    for _ in range(25 if np.ndim(offset) else 0):
        information = family.working_weights(eta, weights, shape)
        step = family.pearson(y, eta, weights, shape) @ np.sqrt(information) / information.sum()
        eta += step if family.link == "identity" else np.clip(step, -2, 2)
        if not step**2 * information.sum() > 1e-8 * family.dispersion(shape):
            break
    return eta
