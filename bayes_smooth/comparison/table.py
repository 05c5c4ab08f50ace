"""The figures that a comparison gives for each fit."""

import math
from typing import Any

import numpy as np

from bayes_smooth.comparison.held_out import held_out
from bayes_smooth.comparison.methods import TimedFits
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.replicates import FittedNoise
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.response_scale import on_response_scale
from bayes_smooth.results.smoother import fitted_shape, mean_variances


def table_of(found: TimedFits) -> Any:
    """A row for each fit: its size, its noise model, its held-out score, and its band against the first one's."""
    import pandas as pd

    first = next(iter(found.fits.values()))
    frame, family = first.frame, first.schema.family
    shape = fitted_shape(first.smoother, family)
    bands, losses = [], []
    for fit in found.fits.values():
        band, own = fit.smoother.band(fit.frame.used, BandRequest()), fit.schema.family
        of_mean = BandRequest(Quantity(scale="response"))
        bands.append(fit.smoother.band(fit.frame.used, of_mean) if own.is_joint else on_response_scale(band, own))
        # Every method is scored by the first one's family and the user's weights, whatever its own noise model.
        with np.errstate(all="ignore"):
            eta = held_out(fit, band)
            if not all(one.schema.family.is_simple for one in found.fits.values()):
                # Such a family is more than its mean, so each fit is scored by its own density.
                shape, weights = (
                    fitted_shape(fit.smoother),
                    frame.weights / mean_variances(fit.smoother, fit.frame.used),
                )
                losses.append(-2 * fit.smoother.family.log_density(frame.response, eta, weights, shape))
                continue
            eta = eta if own == family else family.predictor(own.mean(eta).clip(*family.support))
            losses.append(family.deviance(frame.response, eta, frame.weights, shape))
    scored = np.array(losses)[:, ~np.isnan(losses).any(0)]
    scored = scored if scored.shape[1] > 1 else np.full((len(losses), 2), math.nan)
    excess = scored - scored[scored.mean(1).argmin()]
    slack = 1e-9 * abs(bands[0].estimate).max()
    low, high = bands[0].lower - slack, bands[0].upper + slack
    fits, terms = found.fits.values(), [list(fit.smoother.terms().values()) for fit in found.fits.values()]
    columns = {
        "edf": [fit.smoother.edf for fit in fits],
        **{
            name: [own[0].get(name, math.nan) if len(own) == 1 else math.nan for own in terms]
            for name in ("lam", "span")
        },
        "sigma": [fit.smoother.sigma if fit.schema.family.has_dispersion else math.nan for fit in fits],
        "noise": [_noise(fit) for fit in fits],
        "loo": scored.mean(1),
        "loo_diff": excess.mean(1),
        "loo_se": excess.std(1, ddof=1) / math.sqrt(scored.shape[1]),
        "width": [np.mean(band.upper - band.lower) for band in bands],
        "outside": [np.mean((band.estimate < low) | (band.estimate > high)) for band in bands],
        "seconds": [found.seconds.get(name, math.nan) for name in found.fits],
    }
    return pd.DataFrame(columns, list(found.fits))


def _noise(fit: FittedModel) -> str:
    smoother = fit.smoother
    family = FittedNoise.of(fit.frame, smoother).family
    words = ["uneven"] * (smoother.noise is not None) + ["overdispersed"] * bool(getattr(smoother, "scatter", None))
    words += [family.title] * (not family.is_least_squares)
    words += ["AR(1)" if fit.schema.serial else "correlated"] * (smoother.serial is not None)
    return " ".join(words) or "constant"
