"""Each method's error and coverage over new responses at the user's own predictors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.core.errors import SmoothError, number
from bayes_smooth.data.frame import Frame
from bayes_smooth.engines import settings_of, smoother_for
from bayes_smooth.inference.coverage import own_truth, trials
from bayes_smooth.results.accuracy import truth_at
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.smoother import Smoother


def simulate(fits: Mapping[str, FittedModel], truth: Any, sigma: float | None, repeats: int, seed: int) -> Any:
    """Refit each model to new responses about `truth`, and give a row of its error, coverage and edf."""
    import pandas as pd

    first = next(iter(fits.values()))
    frame, family = first.frame, first.schema.family
    if family.is_joint and truth is not None:
        raise SmoothError(f"A mean alone does not settle a {family.title} response. Leave truth out, to use the fit's.")
    mean = own_truth(frame, first.smoother) if truth is None else truth_at(frame.schema, truth, frame.used)
    if ((mean < family.support[0]) | (mean > family.support[1])).any():
        raise SmoothError(f"The truth is the mean of a {family.name} response, and must lie within {family.support}.")
    if sigma is not None and not family.has_dispersion:
        raise SmoothError(f"The {family.name} family has no sigma. Leave it out.")
    if any(fit.schema.family.support not in (family.support, (-np.inf, np.inf)) for fit in fits.values()):
        raise SmoothError(f"Not every fit's family can take a {family.name} response. Put the strictest one first.")

    def refit(new: Frame) -> dict[str, Smoother]:
        return {
            name: smoother_for(replace(fit.frame, response=new.response), settings_of(fit.smoother))
            for name, fit in fits.items()
        }

    sigma = first.smoother.sigma if sigma is None else number("sigma", sigma, above=0)
    records = [
        (name, np.mean((band.estimate - mean) ** 2), held.mean(), whole, np.mean(band.upper - band.lower), again.edf)
        for name, again, band, held, whole in trials(frame, first.smoother, refit, mean, sigma, repeats, 0.95, seed)
    ]
    runs = pd.DataFrame(records, columns=["method", "rmse", "coverage", "whole_curve", "width", "edf"])
    grouped = runs.groupby("method", sort=False)
    edf = grouped["edf"]
    spread = {"edf_sd": edf.std(), "edf_5%": edf.quantile(0.05), "edf_95%": edf.quantile(0.95)}
    return grouped.mean().assign(rmse=lambda table: np.sqrt(table["rmse"]), **spread).rename_axis(None)
