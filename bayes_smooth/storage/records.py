"""Everything that a model file may hold. docs/file-format.md says what each record means, and how to change one."""

from typing import Any

from bayes_smooth.choose.noise_curve import NoiseCurve
from bayes_smooth.choose.scatter import Scatter
from bayes_smooth.posterior.sampling.convergence import Convergence
from bayes_smooth.results.baseline import Baseline
from bayes_smooth.results.fitted_model import SAVED, FittedModel
from bayes_smooth.results.forecasts import SeriesEnds
from bayes_smooth.results.quantity import Contrast, Quantity
from bayes_smooth.results.residual_law import ResidualLaw
from bayes_smooth.results.scores import Scores
from bayes_smooth.results.spline_smoother import Correlation, SplineSmoother
from bayes_smooth.storage.columns import COLUMNS
from bayes_smooth.storage.inputs import INPUTS
from bayes_smooth.storage.local_fits import LOCAL_FITS
from bayes_smooth.storage.posteriors import POSTERIORS
from bayes_smooth.storage.record import record

VERSION = 2


def _model(inputs: Any, fit: Any, rows: Any, scores: Any = None, **same: Any) -> FittedModel:
    return FittedModel(schema=inputs, smoother=fit, rows=SAVED if rows is None else rows, kept_scores=scores, **same)


def _spline_fit(inputs: Any, terms: Any, **same: Any) -> SplineSmoother:
    return SplineSmoother(schema=inputs, layout=terms, origin=SAVED, **same)


def _curve(contrast: Any, **same: Any) -> Quantity:
    return Quantity(contrast=contrast and Contrast(*contrast), **same)


_MODELS = [
    record(
        "model",
        FittedModel,
        "n dropped",
        _model,
        inputs="schema",
        fit="smoother",
        rows=lambda model: None if model.rows is SAVED else model.rows,
        scores="kept_scores",
    ),
    record("scores", Scores, "explained held_out held_out_deviance how p_values"),
    record(
        "spline_fit",
        SplineSmoother,
        "posterior priors noise serial scatter ends kept_spread kept_law kept_baseline deviations "
        "method n deviance converged sampling notes",
        _spline_fit,
        inputs="schema",
        terms="layout",
    ),
    record("noise_curve", NoiseCurve, "formula layout mean spread limits is_sampled converged"),
    record("correlation", Correlation, "number rho lower upper numbers rhos"),
    record(
        "series_ends",
        SeriesEnds,
        "keys codes times unit numbers correlations explained errors raw level values are_scaled",
    ),
    record("residual_law", ResidualLaw, "scores values"),
    record("baseline", Baseline, "strata starts ends times log_hazards variances knots slopes"),
    record("scatter", Scatter, "correlation factor"),
    record(
        "curve",
        Quantity,
        "columns term derivative exclude scale predictor",
        _curve,
        contrast=lambda curve: curve.contrast and tuple(curve.contrast),
    ),
    record("sampler", Convergence, "sampler chains draws r_hat curve_ess lam_ess trouble"),
]

RECORDS = {one.name: one for one in (*_MODELS, *INPUTS, *COLUMNS, *POSTERIORS, *LOCAL_FITS)}


def built(name: str, fields: dict[str, Any]) -> Any:
    """The object that a record stands for."""
    return RECORDS[name].build(**fields)
