import numpy as np
import pytest
from definitions import KERNELS, smoother, wave
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.local.sample import CondensedRows, SortedRows
from bayes_smooth.local.windows import nearest

AT = np.linspace(0.05, 0.95, 7)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", [{"span": 0.3, "degree": 0}, {"bandwidth": 0.2, "degree": 2}, {"span": 2.0}])
def test_a_small_fit_is_its_definition(kernel, shape):
    x, y = wave(60)
    w, shape = 1 + x, shape | {"kernel": kernel}
    fit, S, L = bs.loess(x, y, weights=w, **shape), smoother(x, x, w, **shape), smoother(x, AT, w, **shape)
    df_residual = 60 - 2 * np.trace(S) + w @ S**2 @ (1 / w)
    sigma = np.sqrt(w @ (y - S @ y) ** 2 / df_residual)
    assert_allclose([fit.edf, fit.df_residual, fit.sigma], [np.trace(S), df_residual, sigma])
    assert_allclose(fit.predict(AT)[["estimate", "se"]].T, [L @ y, sigma * np.sqrt(L**2 @ (1 / w))], atol=1e-9)
    assert_allclose(fit.smoother_matrix(), S, atol=1e-9)
    assert_allclose(fit.leverage, np.diag(S))


@pytest.mark.parametrize("degree, derivative", [(1, 1), (3, 2), (10, 0), (10, 3)])
def test_derivatives_and_high_degrees(degree, derivative):
    x, y = wave(150)
    at = np.array([x.min(), 0.5, x.max()])
    got = bs.loess(x, y, span=0.9, degree=degree).curve(derivative=derivative).predict(at)
    assert (abs(got.estimate - smoother(x, at, 1, derivative, span=0.9, degree=degree) @ y) < 1e-4 * got.se).all()


def test_the_slope_of_a_transformed_predictor_is_in_its_column():
    x = np.linspace(1, 9, 80)
    fit = bs.fit("y ~ lo(log(x), span=0.5)", {"x": x, "y": 3 * np.log(x) + 1e-6 * np.sin(99 * x)})
    assert_allclose(fit.curve(derivative=1).predict([2, 6]).estimate, [1.5, 0.5], rtol=1e-4)


DESIGNS = {
    "even": lambda rng, n: rng.uniform(size=n),
    "skewed": lambda rng, n: rng.lognormal(size=n) / 4,
    "gap": lambda rng, n: rng.integers(0, 2, n) + rng.uniform(0, 0.3, n),
    "ties": lambda rng, n: rng.uniform(size=n).round(3),
    "far": lambda rng, n: np.append(rng.uniform(size=n - 1), 50),
}
LARGE = [(design, {"span": 0.25}) for design in DESIGNS] + [("even", {"span": 0.2, "kernel": name}) for name in KERNELS]
LARGE += [("gap", {"bandwidth": 0.1}), ("skewed", {"span": 0.4, "degree": 3}), ("ties", {"span": 0.5, "degree": 0})]
LARGE += [("skewed", {"span": 0.1, "degree": 2, "kernel": "uniform"})]


@pytest.mark.parametrize("design, shape", LARGE, ids=str)
def test_a_large_fit_is_within_two_percent_of_a_standard_error(design, shape):
    rng = np.random.default_rng(1)
    x = DESIGNS[design](rng, 24_000)
    y, w = np.sin(6 * x) + rng.normal(0, 0.1, len(x)), rng.uniform(0.5, 2, len(x))
    rows = np.append(np.arange(14), x.argmin())
    fit = bs.loess(x, y, weights=w, noise="plain", **shape)
    fitted, got, L = fit.fitted[rows], fit.predict(x[rows], bias="ignore"), smoother(x, x[rows], w, **shape)
    assert np.max(abs(got.estimate - L @ y) / got.se) < 0.02
    assert_allclose(got.se, fit.sigma * np.sqrt(L**2 @ (1 / w)), rtol=0.02)
    assert_allclose(fit.leverage[rows], L[np.arange(len(rows)), rows], rtol=0.02)
    assert_allclose(fitted, got.estimate, atol=1e-8)


@pytest.mark.parametrize("kernel", ["tricube", "uniform"])
def test_a_large_derivative_is_as_close(kernel):
    x, y = wave(5000)
    got = bs.loess(x, y, span=0.3, degree=2, kernel=kernel).curve(derivative=1).predict(AT)
    assert np.max(abs(got.estimate - smoother(x, AT, 1, 1, span=0.3, degree=2, kernel=kernel) @ y) / got.se) < 0.02


@given(st.integers(0, 10**6), st.integers(0, 3))
def test_nodes_keep_the_low_moments_of_their_rows(seed, digits):
    rng = np.random.default_rng(seed)
    sample = SortedRows.sort(rng.normal(size=200).round(digits), rng.normal(size=200), rng.uniform(0.1, 2, 200))
    nodes = CondensedRows.of(sample, sample.firsts[::5])
    assert (nodes.weights > 0).all() and (np.diff(nodes.x) > 0).all()
    assert_allclose(nodes.weights @ np.vander(nodes.x, 4), sample.weights @ np.vander(sample.x, 4), atol=1e-9)
    assert_allclose(*((one.weights * one.y) @ np.vander(one.x, 2) for one in (nodes, sample)), atol=1e-9)


@pytest.mark.parametrize("n, count", [(9, 1), (9, 9), (500, 77), (30_000, 4000)])
def test_the_distance_to_a_neighbour(n, count):
    x = np.sort(np.random.default_rng(n).normal(size=n).round(3))
    at, step = np.linspace(-5, 5, n), n // 50 + 1
    assert_allclose(nearest(x, count, at)[::step], [np.sort(abs(x - point))[count - 1] for point in at[::step]])


@pytest.mark.parametrize("distance", ["radial", "product"])
def test_several_predictors(distance):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(90, 3)) * [1, 10, 100]
    data = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": rng.normal(size=90)}
    scaled, widths = x / np.sort(x, axis=0)[9:-9].std(axis=0), x / [4, 50, 300]
    fit = bs.fit(f"y ~ lo(a, b, c, span=0.6, degree=2, distance='{distance}')", data)
    assert_allclose(fit.smoother_matrix(), smoother(scaled, scaled, span=0.6, degree=2, distance=distance), atol=1e-7)
    fit = bs.fit(f"y ~ lo(a, b, c, bandwidth=(4, 50, 300), distance='{distance}')", data)
    assert_allclose(fit.fitted, smoother(widths, widths, bandwidth=1, distance=distance) @ data["y"], atol=1e-7)
    assert fit.terms.iloc[0][["bandwidth", "bandwidth_2", "bandwidth_3"]].tolist() == [4, 50, 300]


def test_robust_iterations():
    x, y = wave()
    y[:6] += 20
    weights = 1.0
    for _ in range(4):
        fitted = smoother(x, x, weights, span=0.4) @ y
        weights = np.clip(1 - ((y - fitted) / (6 * np.median(abs(y - fitted)))) ** 2, 0, None) ** 2
    fit = bs.loess(x, y, span=0.4, robust=True)
    assert_allclose(fit.fitted, fitted, atol=1e-6)
    assert fit.sigma == pytest.approx(0.3, rel=0.25)


def test_a_window_widens_until_it_can_hold_the_polynomial():
    x = np.repeat([0.0, 1, 2, 10, 11], 4)
    y = x**2 + np.tile([-0.1, 0.1], 10)
    for shape in ({"span": 0.05}, {"bandwidth": 0.01}):
        got = bs.loess(x, y, **shape).predict([1, 1.25, 6])
        assert_allclose(got.estimate, [1, 1.75, 52], atol=0.2)
        assert (got.se > 0).all() and np.isfinite(got).all().all()
    assert_allclose(bs.loess(x, y, span=0.05, degree=0).fitted, x**2, atol=1e-12)


@pytest.mark.parametrize("n", [100, 5000])
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_beyond_the_data_the_last_polynomial_goes_on(n, degree):
    x, y = wave(n)
    fit = bs.loess(x, y, span=0.4, degree=degree)
    got = fit.predict(x.max() + np.array([1e-9, 0.1, 0.2, 0.3]))
    assert_allclose(np.diff(got.estimate, degree + 1), 0, atol=1e-6)
    assert got.estimate[0] == pytest.approx(fit.fitted[x.argmax()], abs=0.02 * got.se[0])
    assert (np.diff(got.upper - got.lower) > 0).all()


def test_predictors_that_move_together_still_reproduce_a_line():
    x, y = wave(60, sd=0.01)
    got = bs.fit("y ~ lo(a, b, span=0.5)", {"a": x, "b": 2 * x, "y": 1e6 + y})
    assert_allclose(got.fitted, 1e6 + bs.loess(x, y, span=0.5).fitted, atol=1e-6, rtol=0)


@pytest.mark.parametrize("shape", [{"span": 0.05}, {"span": 1.5}, {"span": 0.3, "distance": "product"}])
def test_many_rows_in_two_predictors(shape):
    rng = np.random.default_rng(2)
    x, y = rng.lognormal(size=(1500, 2)).round(2), rng.normal(size=1500)
    scaled, options = x / np.sort(x, axis=0)[150:-150].std(axis=0), ", ".join(f"{k}={v!r}" for k, v in shape.items())
    fit = bs.fit(f"y ~ lo(a, b, {options})", {"a": x[:, 0], "b": x[:, 1], "y": y})
    assert_allclose(fit.fitted[:60], smoother(scaled, scaled[:60], **shape) @ y, atol=1e-7)
