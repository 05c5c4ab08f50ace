"""A large fit's quick bands against the full computation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.results import shortcuts
from tests.simulated import table, wave

TWO = "y ~ s(a, k=10) + s(b, k=10)"


def gaps(fit, new, monkeypatch, **keywords):
    """In standard errors, for each column."""
    quick = fit.predict(new, **keywords)
    with monkeypatch.context() as patch:
        patch.setattr("bayes_smooth.core.thresholds.ROWS_FOR_QUICK_BANDS", np.inf)
        full = fit.predict(new, **keywords)
    return abs(quick - full).div(full["se"], axis=0)


@pytest.mark.parametrize("options", [{}, {"method": "reml"}, {"degree": 1}, {"basis": "cyclic", "period": (0, 1)}])
@pytest.mark.parametrize("power", [1, 4])
def test_an_interpolated_band_equals_the_full_one_inside_and_beyond_the_data(power, options, monkeypatch):
    x, y = wave(6000)
    fit = bs.smooth(x**power, y, **options)
    for band in ("pointwise", "simultaneous", "prediction"):
        found = gaps(fit, np.append(x[:300] ** power, [-0.2, 1.3]), monkeypatch, band=band)
        assert 0 < found.max().max() < 3e-4, band


@pytest.mark.parametrize(("method", "least"), [("mcmc", 0.005), ("bayes", 0)])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_normal_posterior_is_summarised_by_its_moments(family, method, least, monkeypatch):
    data, sigma = table(8000, family=family), "constant" if family == "gaussian" else None
    fit = bs.fit(TWO, data, family, method, sigma=sigma)
    new = {name: values[:300] for name, values in data.items()}
    found = gaps(fit, new, monkeypatch)
    assert found[["estimate", "se"]].max().max() < 5e-3
    # What is left is the Monte Carlo error of a quantile of the draws, or the slight skew of the nodes.
    assert least < found["lower"].mean() < 0.06
    assert_allclose(fit.fitted[:300], fit.predict(new)["estimate"], rtol=1e-12)
    assert_allclose(fit.predict(new)[:3], fit.predict({name: values[:3] for name, values in new.items()}), rtol=1e-12)
    far = new | {"a": new["a"] + 5}
    assert gaps(fit, far, monkeypatch).max().max() == 0


def test_skewed_draws_keep_their_own_quantiles():
    data = table(60, family="poisson")
    fit = bs.fit("y ~ f", data | {"y": (data["y"] > 6) * 1.0}, "poisson", bs.Bayes(draws=2000))
    assert shortcuts.normal_below(fit.schema, fit.smoother.layout, fit.smoother.posterior) == 0


def test_the_sd_from_the_covariance_is_that_of_the_draws():
    fit = bs.fit("y ~ s(a, k=8) + (1|g) + (0 + z|g)", table(), method=bs.Bayes(draws=400), sigma="constant")
    design = fit.smoother.layout.design(fit.frame.columns, fit.n)
    assert_allclose(fit.smoother.posterior.sd(design), fit.predict()["se"], rtol=1e-9)


def test_new_observations_keep_their_own_weights(monkeypatch):
    x, y = wave(6000)
    data = {"x": x, "y": y, "w": np.tile([1.0, 4.0], 3000)}
    fit = bs.fit("y ~ s(x)", data, method="reml", weights="w")
    assert gaps(fit, {"x": x[:4], "w": [1, 2, 4, 100]}, monkeypatch, band="prediction").max().max() == 0
