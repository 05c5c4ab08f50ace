"""The leave-one-out score beside real refits."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import bayes_smooth as bs
from bayes_smooth.comparison.held_out import held_out
from bayes_smooth.comparison.reweighting import by_quadrature
from bayes_smooth.results.request import BandRequest
from bayes_smooth.results.smoother import fitted_shape

pytestmark = pytest.mark.filterwarnings("ignore:The sampler did not converge")

MODELS = {
    "weights": {"weights": "w", "sigma": "constant"},
    "noise curve": {"sigma": "~ x"},
    "ar": {"ar": "t"},
    "student": {"family": "student"},
    "gamma": {"family": "gamma"},
    "binomial": {"family": "binomial", "weights": "w"},
    "poisson": {"family": "poisson"},
    "negative_binomial": {"family": "negative_binomial"},
}


def table(model):
    # On a shorter series, some refits leap to a line with a high ρ, which no local step can follow.
    n = 72 if model == "ar" else 36
    rng = np.random.default_rng(0)
    x, w, noise = np.linspace(0, 1, n), rng.integers(1, 9, n), rng.normal(size=n)
    curve = np.sin(6 * x)
    responses = {
        "weights": curve + 0.6 * noise / np.sqrt(w),
        "noise curve": curve + 0.1 * 6**x * noise,
        "ar": curve + lfilter([1], [1, -0.5], 0.3 * noise),
        "student": curve + 0.3 * rng.standard_t(3, n),
        "gamma": rng.gamma(4, np.exp(curve) / 4),
        "binomial": rng.binomial(w, expit(1.5 * curve)) / w,
        "poisson": rng.poisson(np.exp(1.5 + curve)),
        "negative_binomial": rng.negative_binomial(3, 3 / (3 + np.exp(2 + curve))),
    }
    return pd.DataFrame({"x": x, "t": np.arange(n), "w": w, "y": responses[model]})


def losses(fit, eta, rows):
    return fit.schema.family.deviance(
        fit.frame.response[rows], eta, fit.frame.weights[rows], fitted_shape(fit.smoother)
    )


def real_losses(fit, data, keywords, rows):
    means = []
    for row in rows:
        again = bs.fit(fit.schema.formula.text, data.drop(row), **keywords)
        mean = again.predict(data[max(row - 1, 0) : row + 1])["estimate"]
        carried = again.shapes["rho"] * (data["y"] - mean)[row - 1] if "ar" in keywords and row else 0
        means.append(mean[row] + carried)
    return losses(fit, fit.schema.family.predictor(np.array(means)), rows)


@pytest.mark.parametrize(
    "model, method",
    [
        *((model, "reml") for model in MODELS),
        *[("gamma", "gcv"), ("poisson", "cv"), ("ar", "gcv"), ("poisson", "loess"), ("gamma", "loess")],
    ],
)
def test_the_score_of_a_criterion_is_that_of_real_refits(model, method):
    data, keywords = table(model), MODELS[model] | {"method": None if method == "loess" else method}
    fit = bs.fit("y ~ lo(x)" if method == "loess" else "y ~ s(x, k=10)", data, **keywords)
    ours = losses(fit, held_out(fit, fit.smoother.band(fit.frame.used, BandRequest())), data.index)
    assert bs.compare({"fit": fit, "same": fit}).table["loo"]["fit"] == pytest.approx(ours.mean())
    # Refits are slow, so they are of every other row in order of loss, from the greatest. A series is within 5%
    # only as a whole.
    rows = np.argsort(-ours)[:: 1 if model == "ar" else 2]
    assert ours[rows].mean() == pytest.approx(real_losses(fit, data, keywords, rows).mean(), rel=0.05)


@pytest.mark.parametrize("model", MODELS)
def test_a_posterior_scores_its_most_telling_rows_as_real_refits_do(model):
    """Sampling is slow, so the refits are of the rows whose loss changes most when they are left out."""
    data, keywords = table(model), MODELS[model]
    fit = bs.fit("y ~ s(x, k=10)", data, **keywords)
    band = fit.smoother.band(fit.frame.used, BandRequest())
    ours, fitted = (losses(fit, eta, data.index) for eta in (held_out(fit, band), band.estimate))
    rows = np.argsort(fitted - ours)[:5]
    assert ours[rows].sum() == pytest.approx(real_losses(fit, data, keywords, rows).sum(), rel=0.1)


@pytest.mark.parametrize("method", ["bayes", "reml"])
def test_a_large_gamma_response_at_a_lonely_predictor(method):
    """Its own curvature is far above Fisher's weight, and one step from the fit overshoots."""
    data, keywords = table("gamma"), {"family": "gamma", "method": method}
    last = len(data)
    data.loc[last] = {"x": 1.15, "t": last, "w": 1, "y": 5.0}
    fit = bs.fit("y ~ s(x, k=10)", data, **keywords)
    ours = losses(fit, held_out(fit, fit.smoother.band(fit.frame.used, BandRequest()))[[last]], [last])
    assert ours == pytest.approx(real_losses(fit, data, keywords, [last]), rel=0.3)


def test_one_step_from_a_large_fit_costs_what_reweighting_does():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=1500)
    fit = bs.smooth(x, np.sin(6 * x) + rng.normal(size=1500), k=10, sigma="constant")
    band = fit.smoother.band(fit.frame.used, BandRequest())
    both = held_out(fit, band), by_quadrature(fit.smoother.training.model, fit.smoother.posterior)
    stepped, reweighted = (
        (losses(fit, eta, slice(None)) - losses(fit, band.estimate, slice(None))).sum() for eta in both
    )
    assert stepped != reweighted and stepped == pytest.approx(reweighted, rel=0.03)
