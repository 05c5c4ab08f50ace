from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import bayes_smooth as bs
from tests.simulated import ar_noise, in_ses, restricted_deviance, table, wave


def uneven(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return x, np.sin(6 * x) + rng.normal(0, 0.1 * np.exp(2 * x))


def test_a_noise_model_is_the_optimum_of_the_dense_restricted_likelihood():
    x, y = uneven(100)
    fit = bs.smooth(x, y, k=8, method="reml", sigma="~ x")
    form = fit.mixed_model()

    def criterion(p):
        return restricted_deviance(y, form.X, np.diag(np.exp(2 * p[0] * x)) + np.exp(p[1]) * form.Z @ form.Z.T)

    best = optimize.minimize(lambda p: criterion(p)[0], [2, 7], method="Nelder-Mead").x
    assert_allclose(fit.noise().estimate, np.sqrt(criterion(best)[1]) * np.exp(best[0] * x), rtol=2e-3)
    assert fit.sigma == pytest.approx(np.sqrt(np.mean(fit.noise().estimate ** 2)))


@pytest.mark.parametrize(
    "options", [{}, {"sigma": "~ s(x)"}, {"sigma": "~ s(x)", "family": "student", "method": "reml"}], ids=str
)
def test_the_noise_curve_is_recovered_and_widens_the_band(options):
    fit, at = (
        bs.smooth(*uneven(), **{"method": bs.Bayes(draws=800), "backend": "numpy"} | options),
        np.array([0.1, 0.9]),
    )
    noise, band = fit.noise(at, level=0.999), fit.predict(at, band="prediction")
    assert ((noise.lower < 0.1 * np.exp(2 * at)) & (0.1 * np.exp(2 * at) < noise.upper)).all()
    assert_allclose(band.upper - band.lower, 4.1 * noise.estimate, rtol=0.08)
    assert "log σ ~ s(x)" in fit.summary()
    assert abs(fit.curve("s(x)").predict(uneven()[0]).estimate.mean()) < 1e-9


def test_even_noise_nearly_always_keeps_the_constant_fit_even_with_heavy_tails():
    kept = []
    for seed in range(100):
        x, y = wave(150, seed, sd=0)
        y += 0.3 * np.random.default_rng(seed).standard_t(3 if seed % 2 else 1000, 150)
        kept.append(np.array_equal(bs.smooth(x, y).fitted, bs.smooth(x, y, sigma="constant").fitted))
    assert np.mean(kept) >= 0.95


@pytest.mark.parametrize("n", [200, 90_000])
def test_the_default_with_uneven_noise_ignores_units_order_and_seed(n):
    (x, y), at = uneven(n), np.linspace(0, 1, 7)
    order, plain = np.argsort(y), bs.smooth(x, y)
    moved = bs.smooth(1e9 + 1e4 * x[order], 1e-6 * y[order], seed=5).predict(1e9 + 1e4 * at)
    assert plain.smoother.noise is not None and in_ses(moved * 1e6, plain.predict(at)) < 1e-3


def test_a_response_with_a_floor_keeps_even_noise():
    x, y = wave(300)
    assert bs.smooth(x, np.maximum(y, 0)).smoother.noise is None


def test_several_terms_model_the_noise_only_where_it_changes():
    data = table(900)
    data["y"] = np.sin(6 * data["a"]) + np.random.default_rng(1).normal(
        0, np.exp(data["b"]) * np.where(data["f"] == "r", 0.6, 0.3)
    )
    assert "log σ ~ s(b) + f:" in bs.fit("y ~ s(a) + s(b) + f", data, method=bs.Bayes(draws=400)).summary()


def test_a_column_of_the_noise_alone_is_needed_only_for_new_observations():
    data = pd.DataFrame(table()).assign(z=lambda rows: rows.z.where(rows.index > 2))
    fit = bs.fit("y ~ s(a)", data, method="reml", sigma="~ z + (1|g)")
    assert fit.n == 237 and fit.predict([0.5]).notna().all().all()
    assert fit.predict(data, band="prediction").estimate.isna().sum() == 3
    with pytest.raises(bs.SmoothError, match="z"):
        fit.predict([0.5], band="prediction")


@pytest.mark.parametrize("spacing", ["gaps", "negative", "irregular"])
def test_ar_is_the_optimum_of_the_dense_restricted_likelihood(spacing):
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 60, 40) if spacing == "irregular" else rng.choice(55, 40, replace=False))
    noise = np.concatenate([ar_noise(rng, t, -0.5 if spacing == "negative" else 0.6) for _ in range(3)])
    data = pd.DataFrame({"t": np.tile(t, 3), "g": np.repeat(list("abc"), 40), "w": rng.uniform(0.5, 2, 120)})
    data = data.assign(y=2 * np.sin(data.t / 8) + noise / np.sqrt(data.w)).sample(frac=1, random_state=0)
    fit = bs.fit("y ~ s(t, k=8)", data, method="reml", weights="w", ar="t|g")
    form, (t, g, w, y) = fit.mixed_model(), (data[name].to_numpy() for name in "tgwy")

    def criterion(p):
        errors = p[0] ** abs(t[:, None] - t) * (g[:, None] == g) / np.sqrt(np.outer(w, w))
        return restricted_deviance(y, form.X, errors + np.exp(-p[1]) * form.Z @ form.Z.T)

    best = optimize.minimize(
        lambda p: criterion(p)[0], [fit.shapes["rho"] + 0.1, np.log(form.lam) + 1], method="Nelder-Mead"
    ).x
    assert_allclose([fit.shapes["rho"], np.log(form.lam), fit.sigma**2], [*best, criterion(best)[1]], rtol=2e-3)
    assert_allclose(fit.smoother_matrix() @ y, fit.fitted, atol=1e-9)
    assert_allclose(fit.smoother_matrix().diagonal(), fit.leverage, atol=1e-9)


def test_ar_finds_its_groups_in_the_formula_and_refuses_ties():
    rng, t = np.random.default_rng(0), np.arange(12)
    y = np.concatenate([ar_noise(rng, t, 0.6) + rng.normal() for _ in range(60)])
    data = {"y": y, "t": np.tile(t, 60), "g": np.repeat(np.arange(60), 12)}
    fit = bs.fit("y ~ s(t) + (1|g)", data, ar="t", method=bs.Bayes(draws=800))
    assert fit.smoother.serial.lower < 0.6 < fit.smoother.serial.upper and "within g" in fit.summary()
    with pytest.raises(bs.SmoothError, match=r'ar="t\|g"'):
        bs.fit("y ~ s(t)", data, ar="t")
    with pytest.raises(bs.SmoothError, match="gaussian family"):
        bs.fit("y ~ s(t)", data, "student", ar="t|g")


@pytest.mark.parametrize("method", ["bayes", "reml"])
def test_student_refuses_rows_without_noise(method):
    x = np.linspace(0, 1, 200)
    with pytest.raises(bs.SmoothError, match="fitted exactly"):
        bs.smooth(x, 2 * x + 1, family="student", method=method)


@pytest.mark.parametrize("n", [1000, 3000])
@pytest.mark.parametrize("seed", range(3))
def test_student_refuses_rows_that_are_mostly_exact(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    y = 3 * x + rng.standard_t(3, n) * (rng.uniform(size=n) > 0.9)
    with pytest.raises(bs.SmoothError, match="fitted exactly"):
        bs.smooth(x, y, family="student")


def test_student_fits_noise_that_is_tiny_beside_the_curve():
    x = np.linspace(0, 1, 200)
    y = 1e6 * x + 1e-3 * np.random.default_rng(0).standard_t(3, 200)
    assert bs.smooth(x, y, family="student", method="reml").sigma == pytest.approx(1e-3, rel=0.2)


def test_student_learns_its_degrees_of_freedom_and_shrugs_off_a_typo():
    x, y = wave(3000, sd=0)
    noisy = y + 0.2 * np.random.default_rng(0).standard_t(2, 3000)
    noisy[0] = 1e7
    fit = bs.smooth(x, noisy, family="student", method="reml")
    assert_allclose([fit.shapes["nu"], fit.sigma], [2, 0.2], rtol=0.12)
    assert abs(fit.fitted - y).max() < 0.1


def spike(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=500)
    truth = x + 3 * np.exp(-(((x - 0.3) / 0.03) ** 2))
    return x, truth + rng.normal(0, 0.4, 500), truth


@pytest.mark.parametrize("options", [{}, {"adaptive": True}, {"adaptive": True, "method": "reml"}], ids=str)
def test_an_adaptive_penalty_follows_a_spike_and_keeps_the_rest_flat(options):
    errors = []
    for x, y, truth in map(spike, range(4)):
        fit = bs.smooth(x, y, **options)
        errors.append([np.mean((one.fitted - truth) ** 2) for one in (fit, bs.smooth(x, y, adaptive=False))])
    assert np.mean(errors, axis=0)[0] < 0.7 * np.mean(errors, axis=0)[1] and "adaptive" in fit.summary()
    assert_allclose(fit.smoother_matrix() @ y, fit.fitted, atol=1e-7)
    assert fit.leverage.sum() == pytest.approx(fit.edf)
    assert in_ses(bs.smooth(1e6 * x[::-1], y[::-1], **options).predict(1e6 * x), fit.predict(x)) < 1e-3


def test_an_adaptive_penalty_and_ar_errors_work_together():
    x, y, truth = spike(0)
    assert np.mean((bs.smooth(x, y, adaptive=True, ar="x").fitted - truth) ** 2) < 0.01


def test_a_stated_basis_or_a_plain_curve_is_not_adapted():
    for fit in (bs.smooth(*spike(0)[:2], k=40), bs.smooth(*wave(500))):
        assert "adaptive" not in fit.summary()


def test_adaptive_terms_work_beside_others_and_in_other_families():
    x, _, truth = spike(0)
    rng = np.random.default_rng(0)
    data = {"x": x, "z": rng.uniform(size=500), "y": rng.poisson(np.exp(truth + 1))}
    fits = [bs.fit(f"y ~ s(x, k=45, adaptive={flag}) + s(z)", data, "poisson", "reml") for flag in (True, False)]
    adapted, even = (np.mean((np.log(fit.fitted) - truth - 1) ** 2) for fit in fits)
    assert adapted < 0.7 * even


@pytest.mark.parametrize("gaps", [[1], [1, 1, 1, 3], np.linspace(0.5, 2, 50)], ids=["even", "weekends", "uneven"])
@pytest.mark.parametrize("formula", ["y ~ s(a, k=8)", "y ~ s(a, k=8) + (1|g)"])
def test_the_sums_at_any_correlation_equal_those_of_the_whitened_rows(formula, gaps):
    data, rng = table(300), np.random.default_rng(0)
    data |= {"g": np.arange(300) // 10, "time": rng.choice(gaps, 300).cumsum(), "w": rng.uniform(0.5, 2, 300)}
    serial = bs.fit(formula, data, method="reml", ar="time", weights="w").smoother.training.choice.serial
    for one in (serial, replace(serial, weights=rng.uniform(0.5, 2, 300))):
        for a in (-1.5, 0.0, 0.4, 4.0):
            quick, whole = one.summary_at(a), one.model_at(a)
            for ours, theirs in zip(jax.tree.leaves(quick.sums), jax.tree.leaves(whole.sums), strict=True):
                assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10 * abs(theirs).max())
            assert quick.log_jacobian(True) == pytest.approx(whole.log_jacobian(True), abs=1e-7)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_noise_curve_of_an_exact_surface_stays_within_reach_of_the_residuals(seed):
    a, b = np.random.default_rng(seed).uniform(size=(2, 450))
    fit = bs.fit("y ~ s(a, b)", {"a": a, "b": b, "y": np.cos(5 * a) + np.sin(7 * b)})
    assert fit.converged
    assert fit.noise().estimate.max() < 4 * abs(fit.residuals).max() < 1
