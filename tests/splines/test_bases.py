import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.interpolate import BSpline, RBFInterpolator, make_smoothing_spline

import bayes_smooth as bs
from tests.simulated import in_ses, wave

X = np.linspace(1, 4, 61)
KNOTS = [1.4, 1.5, 2.2, 2.9, 3.1, 3.6]


@given(st.integers(1, 7), st.integers(0, 3), st.sampled_from([50, 3000]))
def test_bsplines_equal_scipys(degree, derivative, n):
    x, basis = np.random.default_rng(n).uniform(1, 4, n), bs.basis(X, knots=KNOTS, degree=degree)
    theirs = BSpline(np.r_[[1] * (degree + 1), KNOTS, [4] * (degree + 1)], np.eye(len(KNOTS) + degree + 1), degree)
    # Some releases of SciPy crash on a derivative beyond the degree.
    assert_allclose(basis.evaluate(x, derivative), theirs(x, derivative) if derivative <= degree else 0, atol=1e-7)


@pytest.mark.parametrize("degree", range(5))
def test_bsplines_are_truncated_powers_times_an_invertible_matrix(degree):
    """The lecture's X_B = X L."""
    beyond = X[:, None] - KNOTS
    truncated = np.hstack([X[:, None] ** np.arange(degree + 1), np.where(beyond >= 0, beyond**degree, 0)])
    basis = bs.basis(X, knots=KNOTS, degree=degree, basis="truncated")
    assert_allclose(basis.evaluate(X), truncated, atol=1e-9)
    L = np.linalg.inv(basis.in_bsplines())
    assert_allclose(truncated @ L, bs.basis(X, knots=KNOTS, degree=degree).evaluate(X), atol=1e-8)
    assert_allclose(basis.penalty_matrix(), np.diag([0] * (degree + 1) + [1] * 6), atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"order": 1},
        {"order": 3},
        {"degree": 5, "order": 4},
        {"basis": "natural"},
        {"basis": "radial", "order": 3},
        {"basis": "cyclic", "period": (1, 4)},
        {"basis": "truncated", "penalty": "derivative"},
    ],
    ids=str,
)
def test_the_derivative_penalty_is_its_integral(options):
    basis = bs.basis(X, knots=KNOTS, **options)
    c = np.random.default_rng(0).normal(size=len(basis.penalty_matrix()))
    integral = quad(lambda x: (basis.evaluate([x], basis.style.order) @ c)[0] ** 2, 1, 4, points=KNOTS)[0]
    assert c @ basis.penalty_matrix() @ c == pytest.approx(integral, rel=1e-7)


@given(
    st.sampled_from(["bspline", "truncated", "natural", "radial", "cyclic"]),
    st.sampled_from([1, 3, 5]),
    st.sampled_from(["derivative", "ridge", "difference"]),
)
def test_a_fit_is_the_lectures_ridge_regression(name, degree, penalty):
    x, y = wave()
    penalty = "derivative" if name == "radial" or (name, penalty) == ("natural", "difference") else penalty
    options = {
        "basis": name,
        "degree": degree,
        "penalty": penalty,
        "k": 11,
        "period": (0, 1) if name == "cyclic" else None,
    }
    basis, lam = bs.basis(x, **options), {"derivative": 1e-5, "ridge": 0.05**degree, "difference": 0.5}[penalty]
    B = basis.evaluate(x)
    assert B.shape[1] == 11
    expected = B @ np.linalg.solve(B.T @ B + lam * basis.penalty_matrix(), B.T @ y)
    assert_allclose(bs.smooth(x, y, lam=lam, method="gcv", **options).fitted, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["bspline", "natural", "radial"])
def test_a_knot_at_every_point_gives_the_smoothing_spline(name):
    x, y = np.sort(wave(25)[0]), wave(25)[1]
    fit = bs.smooth(x, y, basis=name, knots=x[1:-1], lam=1e-3, method="reml")
    assert_allclose(fit.fitted, make_smoothing_spline(x, y, lam=1e-3)(x), atol=1e-7)


def test_a_full_thin_plate_equals_scipys():
    a, b, y = np.random.default_rng(0).uniform(0, 3, (3, 30))
    fit = bs.fit("y ~ s(a, b, k=30, lam=0.01)", {"y": y, "a": a, "b": b}, method="reml")
    points = np.column_stack([a, b])
    assert_allclose(fit.fitted, RBFInterpolator(points, y, smoothing=8 * np.pi * 0.01)(points), atol=1e-7)


def test_a_tensor_leaves_a_bilinear_surface_alone_and_ignores_units():
    a, b, noise = np.random.default_rng(0).uniform(size=(3, 200))
    stiff = bs.fit("y ~ te(a, b, lam=(1e12, 1e12))", {"y": noise, "a": a, "b": b}, method="reml")
    plane = np.column_stack([np.ones(200), a, b, a * b])
    assert_allclose(stiff.fitted, plane @ np.linalg.lstsq(plane, noise)[0], atol=1e-5)
    y = np.sin(5 * a) * b + noise
    plain, scaled = (bs.fit("y ~ te(a, b)", {"y": y, "a": a, "b": unit * b}, method="reml") for unit in (1, 1e6))
    assert in_ses(scaled.predict(), plain.predict()) < 1e-3


def test_a_cyclic_curve_wraps_smoothly():
    fit = bs.smooth(*wave(), basis="cyclic", period=(0, 1))
    for derivative in range(3):
        ends = fit.curve(derivative=derivative).predict([1e-9, 1 - 1e-9, 3 + 1e-9]).estimate
        assert_allclose(ends, ends[0], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("far", [30, -1e3, 1e6, 1e9])
@pytest.mark.parametrize("options", [{}, {"method": "reml", "k": 20}, {"method": "gcv"}], ids=str)
def test_one_far_point_does_not_flatten_the_rest(far, options):
    x, y = wave(200)
    fit = bs.smooth(np.append(x, far), np.append(y, 0), **options)
    assert np.sqrt(np.mean((fit.fitted[:-1] - np.sin(2 * np.pi * x)) ** 2)) < 0.1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"basis": "cyclic"}, "period"),
        ({"basis": "natural", "degree": 2}, "odd degree"),
        ({"degree": 1, "order": 2}, "Raise degree"),
        ({"knots": [0.5, 2]}, "interior"),
        ({"k": 3}, "from 4"),
        ({"k": 9, "knots": 4}, "Keep one"),
        ({"basis": "spline"}, "bspline"),
        ({"lam": -1}, "zero or more"),
        ({"df": 50, "k": 10}, "raise k"),
        ({"nots": 5}, "knots"),
        ({"k": 10**6}, "2,000"),
        ({"adaptive": "yes"}, "True or False"),
        ({"method": "rml"}, "reml"),
        ({"sigma": "varying"}, "auto"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused_with_its_remedy(options, words):
    with pytest.raises(bs.SmoothError, match=words):
        bs.smooth(*wave(), **options)
