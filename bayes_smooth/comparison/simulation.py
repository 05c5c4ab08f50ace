"""Each method's error and coverage over new responses at the user's own predictors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_smooth.core.errors import SmoothError, number, whole_number
from bayes_smooth.curves.smoother import Request
from bayes_smooth.fitting.accuracy import truth_at
from bayes_smooth.fitting.fit import Fit
from bayes_smooth.model.frame import Frame


def simulate(
    first: Fit, refit: Callable[[Frame], dict[str, Fit]], truth: Any, sigma: float | None, repeats: int, seed: int
) -> Any:
    """See `Comparison.simulate`. The noise is that of the `first` fit."""
    import pandas as pd
    from tqdm import trange

    frame, family, smoother = first.frame, first.schema.family, first.smoother
    mean = smoother.mean(frame.used) if truth is None else truth_at(frame.schema, truth, frame.used)
    if ((mean < family.support[0]) | (mean > family.support[1])).any():
        raise SmoothError(f"The truth is the mean of a {family.name} response, and must lie within {family.support}.")
    if sigma is not None and not family.has_dispersion:
        raise SmoothError(f"The {family.name} family has no sigma. Leave it out.")
    shapes = {"sigma": first.sigma + 1e-300 if sigma is None else number("sigma", sigma, above=0), **first.shapes}
    shape = np.log([shapes[one.name] for one in family.shapes])
    rng, records = np.random.default_rng(whole_number("seed", seed, 0, 2**63)), []
    for _ in trange(whole_number("repeats", repeats, 2, 1_000_000), delay=2, disable=None, leave=False):
        response = family.simulate(mean, frame.weights, shape, rng).astype(float)
        for name, fit in refit(replace(frame, response=response)).items():
            each, whole = (
                fit.smoother.band(fit.frame.used, Request(band=band, scale="response"))
                for band in ("pointwise", "simultaneous")
            )
            held, held_whole = ((band.lower <= mean) & (mean <= band.upper) for band in (each, whole))
            error, width = np.mean((each.estimate - mean) ** 2), np.mean(each.upper - each.lower)
            records.append((name, error, held.mean(), held_whole.all(), width, fit.edf))
    runs = pd.DataFrame(records, columns=["method", "rmse", "coverage", "whole_curve", "width", "edf"])
    grouped = runs.groupby("method", sort=False)
    spread = {
        "edf_sd": grouped["edf"].std(),
        "edf_5%": grouped["edf"].quantile(0.05),
        "edf_95%": grouped["edf"].quantile(0.95),
    }
    return grouped.mean().assign(rmse=lambda table: np.sqrt(table["rmse"]), **spread).rename_axis(None)
