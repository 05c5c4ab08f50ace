"""A difference between two groups against the two predictions that it stands for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs

CURVES = "y ~ s(x, by=C(g), k=5)"
MODELS = [
    (f"{CURVES} + (1|g)", 4),
    (f"{CURVES} + (1|g) + (0 + x|g) + (0 + z|g)", 4),
    (f"{CURVES} + (1|g/h)", 3),
    (f"{CURVES} + (1|g/h) + (0 + x|g:h)", 6),
    (f"{CURVES} + C(g) + g:z + offset(g * x**2) + offset(z)", 3),
    (f"{CURVES} + (1|g) + (0 + x|g)", 26),
    ("y ~ s(x) + C(g)", 120),
    ("y ~ s(x) + (1|g) + (0 + g|h)", 5),
    ("y ~ lo(z, span=0.8) + s(x, by=C(g), k=5) + (1|g) + offset(g * x)", 3),
]


def groups(levels):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 480))
    g, h = 1 + np.arange(480) % levels, rng.choice(list("abcdef"), 480)
    own = rng.normal(size=(levels + 1, 7))
    y = np.sin(5 * x) + own[g, 0] * (1 + x) + own[g, 1 + np.unique(h, return_inverse=True)[1]] * (1 + x) + g / levels
    return pd.DataFrame({"x": x, "z": z, "g": g, "h": h, "y": y + rng.normal(0, 0.3, 480)})


def new_rows():
    return pd.DataFrame({"x": [0.2, 0.5, 0.9, 0.4], "z": [0.1, 0.7, 0.3, 0.5], "h": ["a", "c", "f", "new"]})


def gap(fit, new):
    return fit.predict(new.assign(g=3), scale="link").estimate - fit.predict(new.assign(g=1), scale="link").estimate


@pytest.mark.parametrize("formula, levels", MODELS)
def test_a_difference_is_that_of_two_predictions(formula, levels, tmp_path):
    is_local = "lo(" in formula
    fit, new = bs.fit(formula, groups(levels), method=None if is_local else "reml"), new_rows()
    curve = fit.difference("g", 3, 1)
    found = curve.predict(new)
    assert_allclose(found.estimate, gap(fit, new), atol=1e-8)
    assert_allclose(fit.difference("g", 3, 3).predict(new), 0, atol=1e-6)
    if not is_local:
        # The two predictions' errors are correlated, so the variance needs the whole inverse.
        rows = [fit.schema.read(new.assign(g=g)) for g in (3, 1)]
        first, second = (fit.smoother.layout.design(one.columns, 4).transposed_matrix().T for one in rows)
        variances = (fit.smoother.posterior.solve(first - second) * (first - second)).sum(1)
        assert_allclose(found.se, fit.sigma * np.sqrt(variances), rtol=1e-5)
        assert_allclose(curve.draws(new).std(0), found.se, rtol=0.1)
        assert (abs(curve.draws(new).mean(0) - found.estimate) < 0.1 * found.se).all()
    if levels < 10 and "by=" in formula:
        fit.save(tmp_path / "fit.bsm")
        loaded = bs.load(tmp_path / "fit.bsm").difference("g", 3, 1)
        assert_allclose(loaded.predict(new, band="simultaneous"), curve.predict(new, band="simultaneous"))


@pytest.mark.parametrize("formula", [f"{CURVES} + (1|g/h) + (0 + x|g:h) + offset(g * x**2)", "y ~ s(x) + (0 + x|g)"])
def test_a_differences_slope_has_the_random_slopes_and_offsets(formula):
    fit, new = bs.fit(formula, groups(6), method="reml"), new_rows()
    slope = (gap(fit, new.assign(x=new.x + 1e-4)) - gap(fit, new.assign(x=new.x - 1e-4))) / 2e-4
    assert_allclose(fit.difference("g", 3, 1, derivative=1).predict(new).estimate, slope, atol=1e-4)


def test_without_a_nested_factor_the_difference_is_that_for_a_new_group():
    fit, new = bs.fit(f"{CURVES} + (1|g/h)", groups(6), method="reml"), new_rows()
    assert_allclose(fit.difference("g", 3, 1).predict(new.x).estimate, gap(fit, new.assign(h="new")), atol=1e-8)


def test_a_sampled_difference_between_blocks_holds_its_share_of_draws():
    fit = bs.fit("y ~ s(x, k=6) + (1|g) + (0 + x|g)", groups(40), method=bs.Bayes(draws=1000), sigma="constant")
    curve, new = fit.difference("g", 3, 1), new_rows()
    assert_allclose(curve.predict(new).estimate, gap(fit, new), atol=1e-8)
    band, draws = curve.predict(level=0.9, band="simultaneous"), curve.draws()
    assert ((band.lower.values <= draws) & (draws <= band.upper.values)).all(1).mean() == pytest.approx(0.9, abs=0.02)
    assert curve.probability_rising(0.1, 0.9) == np.mean(np.diff(curve.draws([0.1, 0.9])) > 0)


@pytest.mark.parametrize(
    "levels, first, second",
    [
        ([1, 2, 3], "3", np.float64(1)),
        (["01", "02", "03"], 3, 1.0),
        (pd.date_range("2024-01-01", periods=3), pd.Timestamp("2024-01-03"), "2024-01-01"),
    ],
)
def test_levels_may_be_given_in_another_type(levels, first, second):
    data = groups(3).assign(g=lambda data: np.asarray(levels)[data.g - 1])
    fit, new = bs.fit(CURVES, data, method="reml"), new_rows()
    last, earliest = (fit.predict(new.assign(g=levels[at])).estimate for at in (2, 0))
    assert_allclose(fit.difference("g", first, second).predict(new).estimate, last - earliest, atol=1e-8)
    for absent in (4, "4", None, [1]):
        with pytest.raises(bs.SmoothError, match="no level of g"):
            fit.difference("g", absent, second)
