"""A fit's `Scores`, from its rows."""

import math
import warnings
from contextlib import suppress

import numpy as np

from bayes_smooth.comparison.held_out import held_out
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, SmoothWarning
from bayes_smooth.core.threads import one_thread
from bayes_smooth.families import Cox
from bayes_smooth.inference.terms import term_tests
from bayes_smooth.inference.twin import reml_twin
from bayes_smooth.results.fitted_model import FittedModel, NoRows
from bayes_smooth.results.null_model import constant_predictor, null_predictors
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.response_scale import predictor_of
from bayes_smooth.results.scores import Scores
from bayes_smooth.results.smoother import fitted_shape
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
    shape = fitted_shape(smoother)

    def deviances(eta: Array) -> Array:
        return family.deviance(frame.response, eta, frame.weights, shape)

    if isinstance(smoother, SplineSmoother) and not family.is_simple:
        null, own = deviances(null_predictors(smoother)), deviances(smoother.at_rows)
    else:
        null = deviances(constant_predictor(frame, family, shape))
        own = deviances(predictor_of(family, smoother.mean(frame.used)))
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
    # A constant response leaves nothing to explain, unless times or offsets set its rows apart.
    is_set_apart = isinstance(family, Cox) or (frame.schema.formula.offsets and frame.response.any())
    null = null if is_set_apart or np.ptp(frame.response) else np.zeros(fit.n)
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
