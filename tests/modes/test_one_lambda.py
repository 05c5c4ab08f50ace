"""The first lecture's claims, against dense matrices, refits and simulation."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_smooth as bs
from tests.simulated import in_ses, restricted_deviance, wave

KNOTS = np.linspace(0.1, 0.9, 9)
CRITERIA = ["reml", "ml", "gcv", "cv", "cp", "aic", "aicc", "bic"]


def ridge(x, y, degree=1, **options):
    return bs.smooth(x, y, **{"basis": "truncated", "degree": degree, "knots": KNOTS, "method": "gcv"} | options)


def columns(x, degree):
    return np.hstack([x[:, None] ** np.arange(degree + 1), np.maximum(x[:, None] - KNOTS, 0) ** degree])


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_limits_of_lambda_are_least_squares_on_all_columns_and_a_polynomial(degree):
    x, y = wave()
    for lam, X in ((0, columns(x, degree)), (np.inf, columns(x, degree)[:, : degree + 1])):
        assert_allclose(ridge(x, y, degree, lam=lam).fitted, X @ np.linalg.lstsq(X, y)[0], atol=1e-7)


@given(st.integers(1, 3), st.floats(-8, 4))
def test_df_fit_lies_strictly_between_its_limits(degree, log_lam):
    fit = ridge(*wave(), degree, lam=10**log_lam)
    assert degree + 1 < fit.edf < degree + 1 + len(KNOTS)
    assert fit.n - fit.df_residual >= fit.edf - 1e-9


def test_the_linear_smoother_tools_equal_the_dense_formulas():
    (x, y), w = wave(), np.random.default_rng(1).uniform(0.5, 2, 120)
    X, fit, new = columns(x, 1), ridge(x, y, lam=0.05, weights=w), np.array([0.3, 0.6])
    solved = np.linalg.solve(X.T * w @ X + 0.05 * np.diag([0, 0] + [1] * 9), X.T * w)
    S = X @ solved
    assert_allclose(fit.smoother_matrix(), S, atol=1e-10)
    assert_allclose(fit.smoother_matrix(new), columns(new, 1) @ solved, atol=1e-10)
    assert_allclose(fit.leverage, np.diag(S))
    assert_allclose([fit.edf, fit.df_residual], [np.trace(S), 120 - 2 * np.trace(S) + np.trace(S @ S)])
    assert_allclose(fit.eigenvalues(), np.sort(np.linalg.eigvals(S).real)[::-1][:11], atol=1e-9)
    assert fit.rank == np.linalg.matrix_rank(S) == 11


@pytest.mark.parametrize("formula", ["y ~ s(x, {})", "y ~ z + s(x, {})", "y ~ s(x, {}) + s(z, k=6, lam=0.01)"])
def test_the_cv_shortcut_equals_real_refits(formula):
    (x, y), (z, w) = wave(30), np.random.default_rng(1).uniform(0.5, 2, (2, 30))
    data, formula = {"x": x, "y": y, "z": z}, formula.format(f"knots={KNOTS[1:-1].tolist()}, lam=0.001")
    # A tiny weight takes a row out and leaves the basis as it is.
    refits = [
        bs.fit(formula, data, method="gcv", weights=np.where(np.arange(30) == i, 1e-12, w)).fitted[i] for i in range(30)
    ]
    got = bs.fit(formula, data, method="gcv", weights=w).path("s(x)", lam=[0.001]).cv[0]
    assert got == pytest.approx(np.mean(w * (y - refits) ** 2), rel=1e-7)


def test_expected_rss_msse_and_mise_equal_simulation():
    (x, y), rng = wave(60), np.random.default_rng(1)
    truth, grid = lambda x: np.sin(2 * np.pi * x), np.linspace(x.min(), x.max(), 400)
    fit = ridge(x, y, lam=0.1)
    exact, ys = fit.accuracy(truth, sigma=0.3), truth(x) + rng.normal(0, 0.3, (20_000, 60))
    fits, curves = ys @ fit.smoother_matrix().T, ys @ fit.smoother_matrix(grid).T
    assert exact.expected_rss == pytest.approx(((ys - fits) ** 2).sum(1).mean(), rel=0.005)
    assert exact.msse == pytest.approx(((fits - truth(x)) ** 2).sum(1).mean(), rel=0.01)
    assert exact.mise == pytest.approx(np.trapezoid(((curves - truth(grid)) ** 2).mean(0), grid), rel=0.01)
    assert_allclose(exact.table.bias, fits.mean(0) - truth(x), atol=0.005)
    assert_allclose(fit.accuracy(truth, 0.3, grid).table.variance, curves.var(0), rtol=0.05)


def test_the_mixed_model_has_the_blups_and_the_reml_variances():
    x, y = wave()
    fit = ridge(x, y, method="reml")
    form = fit.mixed_model()
    assert_allclose(np.hstack([form.X, form.Z]), columns(x, 1))
    assert form.lam == pytest.approx(form.sigma**2 / form.sigma_b**2)
    V = form.sigma_b**2 * form.Z @ form.Z.T + form.sigma**2 * np.eye(120)
    assert_allclose(form.b, form.sigma_b**2 * form.Z.T @ np.linalg.solve(V, y - form.X @ form.beta), atol=1e-8)
    assert_allclose(form.X @ form.beta + form.Z @ form.b, fit.fitted)
    at = [
        restricted_deviance(y, form.X, form.Z @ form.Z.T / (form.lam * step) + np.eye(120)) for step in (0.99, 1, 1.01)
    ]
    assert at[0][0] > at[1][0] < at[2][0] and at[1][1] == pytest.approx(form.sigma**2)


@given(st.sampled_from(CRITERIA), st.integers(0, 500), st.sampled_from([0, 0.3, 1]))
def test_each_criterion_finds_its_global_optimum(method, seed, signal):
    x, y = wave(40, seed, sd=1)
    fit = bs.smooth(x, y + (signal - 1) * np.sin(2 * np.pi * x) + signal * np.sin(40 * x), k=18, method=method)
    chosen = fit.path(lam=[fit.terms.lam.iloc[0]])[method][0]
    assert chosen <= fit.path(lam=np.logspace(-14, 8, 1500))[method].min() + 1e-7


@pytest.mark.parametrize("method", CRITERIA)
def test_an_optimum_at_infinity_gives_the_line(method):
    x = np.linspace(0, 1, 100)
    y = x + np.tile([0.3, -0.3, -0.3, 0.3], 25)
    fit = bs.smooth(x, y, method=method)
    assert fit.converged and fit.edf == pytest.approx(2, abs=1e-4)
    assert_allclose(fit.fitted, np.polyval(np.polyfit(x, y, 1), x), atol=1e-6)


def test_the_criteria_follow_their_definitions():
    fit = bs.smooth(*wave(), method="reml")
    path, n = fit.path(), 120
    misfit, m, pilot = np.log(path.rss / n), path.edf + 1, fit.deviance / fit.df_residual
    assert_allclose(path.gcv, n * path.rss / (n - path.edf) ** 2)
    assert_allclose(path.cp, (path.rss + 2 * pilot * path.edf) / n)
    assert_allclose(
        [path.aic, path.aicc, path.bic], [misfit + 2 * m / n, misfit + 2 * m / (n - m - 1), misfit + np.log(n) * m / n]
    )
    assert np.trapezoid(path.posterior, np.log(path.lam)) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("method", ["bayes", "reml", "gcv"])
def test_jax_gives_the_same_numbers(method):
    on_jax, on_numpy = (bs.smooth(*wave(), method=method, backend=backend) for backend in ("jax", "numpy"))
    assert in_ses(on_jax.predict(band="simultaneous"), on_numpy.predict(band="simultaneous")) < 1e-5


@pytest.mark.parametrize("formula", ["y ~ s(x, k=10)", "y ~ s(x, k=10) + s(z, k=6)"])
def test_tiny_noise_on_a_large_signal_is_still_measured(formula):
    (x, z), noise = np.random.default_rng(0).uniform(size=(2, 500)), np.random.default_rng(1).normal(size=500)
    fit = bs.fit(formula, {"x": x, "z": z, "y": 1e6 * x**3 + 1e-3 * noise}, method="reml")
    assert fit.sigma == pytest.approx(1e-3 * noise.std(), rel=0.02)


@pytest.mark.parametrize("cycles", [1, 12, 60])
def test_the_basis_grows_only_as_the_signal_needs(cycles):
    rng = np.random.default_rng(cycles)
    x = rng.uniform(size=5000)
    truth = np.sin(2 * np.pi * cycles * x)
    fit = bs.smooth(x, truth + rng.normal(0, 0.5, 5000), method="reml")
    assert np.sqrt(np.mean((fit.fitted - truth) ** 2)) < 0.025 * np.sqrt(cycles) + 0.01
    assert fit.rank <= 44 + 12 * cycles


def test_the_myopic_search_follows_its_rule():
    x, y = wave(400)
    y, counts = y + np.sin(25 * x), [5, 10, 20, 40, 80]
    gcv = [
        400 * (fit := bs.smooth(x, y, knots=count, method="gcv")).deviance / (400 - fit.edf) ** 2 for count in counts
    ]
    stop = next(at for at in range(1, 5) if gcv[at] > 0.98 * gcv[at - 1])
    assert bs.smooth(x, y, knots="myopic", method="gcv").rank == 4 + counts[stop - (gcv[stop] > gcv[stop - 1])]


def test_nothing_n_by_n_is_formed_unless_asked_for():
    x, y = wave(60_000)
    tracemalloc.start()
    fit = bs.smooth(x, y, method="cv")
    assert fit.leverage.sum() == pytest.approx(fit.eigenvalues().sum()) and fit.accuracy(np.sin).msse > 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * 8 * len(x)
    with pytest.raises(bs.SmoothError, match="smoother_matrix"):
        fit.smoother_matrix()


def test_a_larger_basis_that_cannot_be_built_is_refused_only_if_it_is_needed(monkeypatch):
    x, y = wave(6000)
    assert bs.smooth(x**6, y, method="reml").sigma == pytest.approx(0.3, rel=0.3)
    monkeypatch.setattr("bayes_smooth.terms.planning.MOST_COLUMNS", 50)
    data = {"x": x, "z": x[::-1], "y": y + np.sin(150 * x)}
    with pytest.raises(bs.SmoothError, match="coefficients"):
        bs.fit("y ~ s(x) + s(z)", data, method="reml")


@pytest.mark.parametrize("term", ["s(x)", "s(x, k=12)"])
def test_directions_that_three_doses_cannot_see_stay_unseen_beside_other_terms(term):
    rng, dose = np.random.default_rng(0), np.repeat([0.0, 1, 2], 30)
    data = {"x": dose, "z": np.tile([-1.0, 1], 45), "y": np.sin(1.5 * dose) + rng.normal(0, 0.5, 90)}
    new = {"x": [0.5], "z": [0.0]}
    alone, beside = (bs.fit(f"y ~ {term}{more}", data, sigma="constant") for more in ("", " + z"))
    assert len(beside.smoother.training.choice.mode.spectrum.half) == 1
    assert_allclose(beside.predict(new)[["lower", "upper"]], alone.predict(new)[["lower", "upper"]], rtol=0.1)
