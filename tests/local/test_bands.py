import numpy as np
import pytest
from definitions import smoother, wave
from numpy.testing import assert_allclose
from scipy.stats import t

import bayes_smooth as bs
from bayes_smooth.local.noise import uneven_noise

AT = np.linspace(0.05, 0.95, 19)


@pytest.mark.parametrize("degree, higher", [(0, 2), (1, 2), (2, 4)])
def test_the_band_rests_on_the_next_degree_that_changes_the_bias(degree, higher):
    x, y = wave()
    fit = bs.loess(x, y, span=0.5, degree=degree, sigma="constant")
    got, L = fit.predict(AT), smoother(x, AT, span=0.5, degree=higher)
    reach = t.ppf(0.975, fit.df_residual) * fit.sigma * np.linalg.norm(L, axis=1)
    assert_allclose(got.lower, np.minimum(got.estimate, L @ y) - reach)
    assert_allclose(got.upper, np.maximum(got.estimate, L @ y) + reach)
    classical = fit.predict(AT, bias="ignore")
    assert_allclose(classical.upper, got.estimate + 1.959964 * got.se, rtol=1e-5)


def test_default_bands_cover_the_true_curve_where_classical_ones_do_not():
    held = []
    for seed in range(120):
        fit, truth = bs.loess(*wave(100, seed)), np.sin(6 * AT)
        bands = fit.predict(AT), fit.predict(AT, band="simultaneous"), fit.predict(AT, bias="ignore")
        held.append([(band.lower < truth) & (truth < band.upper) for band in bands])
    pointwise, whole, classical = np.swapaxes(held, 0, 1)
    assert pointwise.mean() > 0.95 and whole.all(axis=1).mean() > 0.93 and classical.mean() < 0.93


@pytest.mark.parametrize("formula", ["y ~ lo(x, span=0.3)", "y ~ lo(x, z, span=0.4)", "y ~ lo(x, span=0.3) + z"])
def test_the_simultaneous_multiplier_matches_simulation(formula):
    x, y = wave(200)
    fit = bs.fit(formula, {"x": x, "y": y, "z": wave(200, 1)[0]})
    S, band = fit.smoother_matrix(), fit.predict(band="simultaneous", bias="ignore")
    errors = S @ np.random.default_rng(0).normal(size=(200, 4000)) / np.linalg.norm(S, axis=1)[:, None]
    assert_allclose((band.upper - band.estimate) / band.se, np.quantile(abs(errors).max(axis=0), 0.95), rtol=0.04)


@pytest.mark.parametrize("formula, n", [("y ~ lo(x)", 400), ("y ~ lo(x)", 20_000), ("y ~ lo(x) + z", 400)])
def test_bands_follow_uneven_noise(formula, n):
    rng = np.random.default_rng(0)
    x, new = rng.uniform(size=n), {"x": np.array([0.2, 0.8]), "z": [0, 0]}
    data = {"x": x, "z": rng.normal(size=n), "y": np.sin(6 * x) + rng.normal(0, 0.1 + x**2)}
    fit = bs.fit(formula, data)
    band = fit.predict(new, band="prediction")
    assert_allclose((band.upper - band.lower) / (2 * 1.96), 0.1 + new["x"] ** 2, rtol=0.35)
    assert "uneven" in fit.summary() and "uneven" not in bs.fit(formula, data, sigma="constant").summary()
    quiet, loud = (lambda band: band.upper - band.lower)(fit.predict(new))
    assert loud > 2.5 * quiet


@pytest.mark.parametrize("dof", [4, 100])
def test_even_noise_is_seldom_called_uneven(dof):
    rng = np.random.default_rng(dof)
    x = np.sort(rng.uniform(size=200))
    assert np.mean([uneven_noise(x, rng.standard_t(dof, 200) ** 2) is not None for _ in range(300)]) < 0.06


def test_draws_have_the_spread_of_the_corrected_fit_and_are_whole_curves():
    x, y = wave()
    fit = bs.loess(x, y, span=0.4, sigma="constant")
    draws, L = fit.curve().draws(AT), smoother(x, AT, span=0.4, degree=2)
    assert_allclose(np.cov(draws.T), fit.sigma**2 * L @ L.T, atol=0.002)
    assert_allclose(draws.mean(axis=0), L @ y, atol=0.01)
    assert_allclose(fit.curve().draws(AT[3:4]), draws[:, 3:4])
