import contextlib
import pickle

import numpy as np
import pytest
from definitions import KERNELS, wave
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_smooth as bs

X, Y = wave(60)
DATA = {"x": X, "z": wave(60, 1)[0], "y": Y, "count": np.arange(60) % 4, "two": np.arange(60) % 2, "one": np.ones(60)}


@pytest.mark.parametrize(
    "formula, keywords, words",
    [
        ("y ~ lo(x, span=0.5, bandwidth=1)", {}, "Keep one"),
        ("y ~ lo(x, span=0)", {}, "above 0"),
        ("y ~ lo(x, spam=1)", {}, "span"),
        ("y ~ lo(x, kernel='tricub')", {}, "tricube"),
        ("y ~ lo(x, z, bandwidth=(1, 2, 3))", {}, "one value, or 2"),
        ("y ~ lo(x, z, bandwidth='local')", {}, "one predictor"),
        ("y ~ lo(x, one)", {}, "only one value"),
        ("y ~ lo(x, by=two)", {}, "by"),
        ("y ~ lo(x, robust=2)", {}, "robust=True"),
        ("y ~ lo(two, degree=2)", {}, "at least 3 distinct"),
        ("y ~ lo(two) + x", {}, "plain terms"),
        ("y ~ 0 + lo(x)", {}, "intercept"),
        ("y ~ lo(x, span=0.01)", {}, "passes through"),
        ("y ~ lo(x)", {"method": "reml"}, "aicc"),
        ("y ~ lo(x, degree=2)", {"method": "plugin"}, "plug-in"),
        ("y ~ lo(x)", {"sigma": "~ s(x)"}, "sigma"),
        ("count ~ lo(x, robust=True)", {"family": "poisson"}, "gaussian"),
    ],
)
def test_refusals_name_the_cause(formula, keywords, words):
    with pytest.raises(bs.SmoothError, match=words):
        bs.fit(formula, DATA, **keywords)


def test_what_a_local_fit_lacks_is_refused():
    fit = bs.loess(X, Y)
    with pytest.raises(bs.SmoothError, match="degree=3"):
        fit.curve(derivative=2).predict()
    with pytest.raises(bs.SmoothError, match="no lam"):
        fit.path(lam=[1])
    with pytest.raises(bs.SmoothError, match="above zero"):
        fit.path(span=[0])


@pytest.mark.parametrize(
    "formula",
    ["y ~ lo(x, z) + w", "y ~ lo(x, z, w, v)", "y ~ lo(x, z, kernel='uniform')", "y ~ lo(x, kernel='uniform') + z"],
)
def test_quadratic_work_is_refused_on_many_rows(formula):
    with pytest.raises(bs.SmoothError, match="20,000 rows"):
        bs.fit(formula, dict.fromkeys("vwxyz", np.arange(20_001)))


FORMULAS = ["y ~ lo(x)", "y ~ lo(x, bandwidth='local')", "y ~ lo(x, z)", "y ~ lo(x) + lo(z)", "y ~ lo(x, robust=True)"]


@settings(max_examples=15)
@given(st.sampled_from(FORMULAS), st.integers(-40, 40), st.integers(-40, 40), st.integers(0, 1000))
def test_units_and_row_order_do_not_matter(formula, x_power, y_power, seed):
    order = np.random.default_rng(seed).permutation(60)
    moved = {"x": (X[order] + 3) * 10.0**x_power, "z": DATA["z"][order], "y": (Y[order] - 7) * 10.0**y_power}
    got = bs.fit(formula, moved).predict() / 10.0**y_power + [7, 0, 7, 7]
    assert_allclose(got, bs.fit(formula, DATA).predict().iloc[order], atol=1e-5)


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_fit_survives_pickling(formula):
    fit = bs.fit(formula, DATA)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(band="simultaneous"), fit.predict(band="simultaneous"))


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(2, 30),
    family=st.sampled_from(["gaussian", "binomial", "poisson", "gamma"]),
    formula=st.sampled_from(["y ~ lo(x, {})", "y ~ lo(x, z, {})", "y ~ lo(x, {}) + z"]),
    size=st.sampled_from(["span=None", "span=0.1", "bandwidth=0.3", "bandwidth='auto'"]),
    degree=st.integers(0, 3),
    kernel=st.sampled_from(list(KERNELS)),
)
def test_awkward_data_give_a_finite_fit_or_a_refusal(seed, n, family, formula, size, degree, kernel):
    rng = np.random.default_rng(seed)
    x, z = (rng.normal(size=n).round(rng.choice([0, 8])) * 10.0 ** rng.choice([-12, 0, 12]) for _ in "xz")
    x[0] *= rng.choice([1, 1e9])
    y = {"binomial": rng.random(n) < rng.random(), "poisson": rng.poisson(0.5, n)}.get(family, rng.lognormal(size=n))
    options = f"{size}, degree={degree}, kernel='{kernel}'"
    with contextlib.suppress(bs.SmoothError):
        got = bs.fit(formula.format(options), {"x": x, "z": z, "y": y}, family=family).predict(band="simultaneous")
        assert np.isfinite(got).all().all() and (got.lower <= got.estimate).all() and (got.estimate <= got.upper).all()
