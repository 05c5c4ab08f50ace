"""Curves with a known shape, and inverse prediction from them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit

import bayes_smooth as bs
from bayes_smooth.splines.cone import SHAPES, Cone

RNG = np.random.default_rng(0)
X, NOISE, WIDE = RNG.uniform(size=200), RNG.normal(0, 0.3, 200), np.linspace(-0.2, 1.2, 141)
EACH = [*SHAPES, ["increasing", "concave"], ["convex", "increasing"], ["decreasing", "convex"]]


def breaks_shape(curves, shape):
    names = [shape] if isinstance(shape, str) else shape
    return max(-(sign * np.diff(curves, order)).min() for order, sign in map(SHAPES.get, names)) > 1e-8


@pytest.mark.parametrize("shape", EACH, ids=str)
def test_the_nearest_curve_is_that_of_a_general_solver(shape):
    rng, names = np.random.default_rng(1), (shape,) if isinstance(shape, str) else tuple(shape)
    cone, rows = Cone(names, np.arange(7.0), rng.uniform(0.2, 2, 7)), rng.normal(size=(3, 7))
    conditions = np.vstack([sign * np.diff(np.eye(7), order, 0) for order, sign in map(SHAPES.get, names)])
    for row, found in zip(rows, cone.nearest(rows), strict=True):
        best = optimize.minimize(
            lambda c, row=row: cone.masses @ (c - row) ** 2,
            0 * row,
            constraints=optimize.LinearConstraint(conditions, 0),
            tol=1e-12,
        )
        assert_allclose(found, best.x, atol=1e-5)


@pytest.mark.parametrize("shape", EACH, ids=str)
def test_the_estimate_and_every_draw_have_the_shape_even_against_the_data(shape):
    fit = bs.smooth(X, np.sin(9 * X) + NOISE, shape=shape, method=bs.Bayes(draws=400))
    assert not breaks_shape(np.vstack([fit.predict(WIDE).estimate, fit.draws(WIDE)]), shape)
    assert fit.fitted.mean() == pytest.approx(np.mean(np.sin(9 * X) + NOISE), abs=0.02)
    assert "shape" in fit.check().table.name.tolist()


@pytest.mark.parametrize(
    ("family", "method"), [("binomial", "bayes"), ("poisson", "reml"), (bs.Quantile(0.8), "bayes")]
)
def test_each_group_has_the_shape_beside_other_terms_in_any_family(family, method, tmp_path):
    rng, g = np.random.default_rng(2), np.array(["a", "b"])[np.arange(200) % 2]
    z = rng.uniform(size=200)
    eta = np.where(g == "a", 3 * np.maximum(X - 0.5, 0), 0) + np.sin(5 * z) / 2
    y = {"binomial": rng.uniform(size=200) < expit(eta), "poisson": rng.poisson(np.exp(eta))}.get(family, eta + NOISE)
    fit = bs.fit("y ~ s(x, by=g, shape='increasing') + s(z)", {"x": X, "y": y, "z": z, "g": g}, family, method)
    fit.save(tmp_path / "m.bsm")
    for group in "ab":
        rows = {"x": WIDE, "z": np.full(141, 0.3), "g": np.full(141, group)}
        assert not breaks_shape(np.vstack([fit.predict(rows).to_numpy().T[[0, 2, 3]], fit.draws(rows)]), "increasing")
        assert_allclose(bs.load(tmp_path / "m.bsm").predict(rows), fit.predict(rows))
    assert "shape" not in fit.check().table.name.tolist()


def test_a_flat_curve_is_not_pushed_into_a_slope():
    fit = bs.smooth(X, NOISE - 0.1 * X, shape="increasing")
    assert np.ptp(fit.fitted) < 0.03
    assert (np.ptp(fit.draws([0.1, 0.9]), axis=1) < 1e-9).mean() > 0.3


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        ("s(x, shape='rising')", "increasing"),
        ("s(x, shape=['convex', 'concave'])", "one bend"),
        ("s(x, shape='convex', basis='natural')", "bspline"),
        ("x + s(x, shape='convex')", "shares its line"),
        ("lo(z) + s(x, shape='convex')", "beside lo"),
    ],
)
def test_a_shape_that_cannot_be_is_refused(formula, says):
    with pytest.raises(bs.SmoothError, match=says):
        bs.fit(f"y ~ {formula}", {"x": X, "y": NOISE, "z": X[::-1]})


def test_the_inverse_of_a_line_is_fiellers_interval():
    from scipy import stats

    y = 1 + 4 * X + NOISE
    found = bs.fit("y ~ x", {"x": X, "y": y}, noise="plain").inverse([3.0, np.nan, 0.9, 9], replicates=3)
    line, reach = stats.linregress(X, y), stats.t.ppf(0.975, 198)
    variance = np.sum((y - line.intercept - line.slope * X) ** 2) / 198

    def margin(x):
        sd = np.sqrt(variance * (1 / 3 + 1 / 200 + (x - X.mean()) ** 2 / (200 * X.var())))
        return abs(3 - line.intercept - line.slope * x) - reach * sd

    middle = (3 - line.intercept) / line.slope
    assert_allclose(
        found.iloc[0], [middle, optimize.brentq(margin, 0, middle), optimize.brentq(margin, middle, 1)], atol=1e-4
    )
    assert found.iloc[1].isna().all() and found.lower[2] == -np.inf and 0 < found.upper[2] < 0.1
    assert (found.lower[3], found.upper[3]) == (X.max(), np.inf)


def test_inverse_intervals_hold_the_true_doses_and_a_curve_that_turns_back_is_asked_about():
    rng = np.random.default_rng(3)
    doses = rng.uniform(0.2, 0.8, 400)
    fit = bs.smooth(X, 5 * expit(8 * (0.5 - X)) + NOISE, shape="decreasing")
    found = fit.inverse(5 * expit(8 * (0.5 - doses)) + rng.normal(0, 0.3, 400))
    assert 0.92 < ((found.lower < doses) & (doses < found.upper)).mean() < 0.98
    hump = bs.smooth(X, 5 * np.sin(3 * X) + NOISE)
    with pytest.raises(bs.SmoothError, match="within"):
        hump.inverse(2.5)
    assert hump.inverse(2.5, within=(0.6, 1)).estimate[0] == pytest.approx(5 * np.pi / 18, abs=0.02)


def test_the_simultaneous_band_of_a_shaped_slope_keeps_its_sign_and_finds_the_rise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 300)
    fit = bs.smooth(x, np.tanh(x - 5) + 0.2 * rng.normal(size=300), shape="increasing")
    band = fit.curve(derivative=1).predict(band="simultaneous")
    truth = np.cosh(band.index - 5) ** -2
    assert band.lower.min() > -1e-9 and ((band.lower <= truth) & (truth <= band.upper)).all()
    ((start, end, direction),) = fit.curve().slopes().to_numpy()
    assert start < 4.3 and end > 5.7 and direction == "rising"


def test_the_mean_of_replicates_is_less_skewed_than_one_reading():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 5000)
    fit = bs.smooth(x, x + rng.exponential(size=5000))
    found = fit.inverse(5 + rng.exponential(size=(1000, 25)).mean(1), replicates=25)
    assert 0.01 < np.mean(found.upper < 5) < 0.05 and 0.01 < np.mean(found.lower > 5) < 0.05


@pytest.mark.parametrize("shape", ["increasing", ["increasing", "concave"]], ids=str)
def test_a_shape_costs_no_accuracy_on_doses_that_are_far_apart(shape, tmp_path):
    dose = np.repeat([0, 0.1, 1, 10, 100, 1000], 10)
    y = dose / (dose + 5.5) + NOISE[:60] / 6
    free, fit = (bs.smooth(dose, y, shape=one, method="reml") for one in (None, shape))
    assert abs(fit.fitted - free.fitted).max() < 0.03
    fit.save(tmp_path / "m.bsm")
    assert not breaks_shape(bs.load(tmp_path / "m.bsm").draws(np.linspace(0, 1000, 50)), shape)


@pytest.mark.filterwarnings("ignore::bayes_smooth.SmoothWarning")
def test_a_far_row_whose_outcome_is_certain_does_not_drag_the_others():
    x, y = np.append(X[:60], 1e9), np.append(X[:60] + NOISE[:60] > 0.5, True)
    free, fit = (bs.smooth(x, y, shape=one, family="binomial", method="reml") for one in (None, "increasing"))
    assert fit.deviance < free.deviance + 3


def test_a_curve_that_has_been_given_a_shape_is_not_moved_again():
    rng = np.random.default_rng(0)
    cone = Cone(("concave",), np.array([0, 1, 3, 6, 9, 11, 12]) / 12, rng.uniform(0.2, 2, 7))
    once = cone.nearest(rng.normal(size=(4000, 7)))
    assert_allclose(cone.nearest(once), once, atol=1e-9)
