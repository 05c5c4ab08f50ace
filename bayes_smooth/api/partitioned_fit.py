"""`fit` for a Dask frame."""

from dataclasses import replace
from typing import Any

from bayes_smooth.api.fit import Fit
from bayes_smooth.choose.methods import NUTS
from bayes_smooth.choose.settings import Settings
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.frame import read_frame
from bayes_smooth.data.partitioned.rows import Partitions, read_partitions
from bayes_smooth.engines import refusing_singular
from bayes_smooth.families import Family
from bayes_smooth.formula.calls import Formula
from bayes_smooth.inference.checks import findings
from bayes_smooth.results.fitted_model import NoRows
from bayes_smooth.results.fitted_splines import fit_splines

_IN_PARTITIONS = (
    "This needs all the training rows at once, and they are in partitions. "
    "Fit a part that fits in memory, such as data.sample(frac=0.01).compute()."
)


def fit_partitions(
    formula: Formula, data: Any, family: Family, weights: Any, settings: Settings, noise: Formula | None
) -> Fit:
    """The checks of the residuals are made on the sample at once, and their serious findings become notes."""
    _check_supported(formula, family, weights, settings, noise)
    rows, dropped = read_partitions(formula, data, family, weights, settings.seed)
    with refusing_singular():
        smoother = fit_splines(rows, settings)
    notes = [str(one) for one in findings(rows.sample, smoother) if one.serious]
    if isinstance(rows, Partitions):
        uses = "the evidence of uneven noise and " * (smoother.noise is not None) + "the checks of the residuals"
        passes = f"Fitted in {len(rows.passes)} passes over {len(rows.parts):,} partitions."
        notes.insert(0, f"{passes} A seeded sample of {rows.sample.n:,} rows gave {uses}.")
    absent = NoRows(_IN_PARTITIONS, input=data, sample=rows.sample.used)
    smoother = replace(smoother, origin=absent, notes=(*smoother.notes, *notes))
    return Fit(schema=rows.schema, smoother=smoother, n=rows.n, dropped=dropped, rows=absent)


def _check_supported(formula: Formula, family: Family, weights: Any, settings: Settings, noise: Formula | None) -> None:
    """The same calls are refused at every size, so that a trial on a few rows tells what will work on all."""
    if formula.response is None:
        read_frame(formula, {}, family)
    if not (weights is None or isinstance(weights, str)):
        raise SmoothError('The weights of a Dask frame must be one of its columns. Name it, as in weights="w".')
    has_df = any(call.options.get("df") for call in formula.smooths)
    unsupported = {
        "lo()": formula.has_local_terms,
        "ar": settings.ar is not None,
        "A formula for sigma": noise is not None,
        f"The {family.title} family": family.has_heavy_tails or not family.is_simple,
        "cbind(), in place of a proportion and its weights,": bool(formula.trial_names),
        f"df with the {family.name} family": has_df and not family.is_least_squares,
    }
    if not unsupported["lo()"]:
        method = settings.for_splines(family).method
        name = getattr(method, "name", method)
        needs_rows = (
            isinstance(method, NUTS)
            or name == "cv"
            or not (family.is_least_squares or name in ("bayes", "mcmc", "reml"))
        )
        unsupported[f"The method {name} with the {family.name} family"] = needs_rows
    for what in (what for what, is_asked in unsupported.items() if is_asked):
        raise SmoothError(f"{what} is not available for partitioned data. Leave it out, or fit rows in memory.")
