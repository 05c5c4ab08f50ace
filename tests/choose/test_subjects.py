"""Subjects' own slopes and curves by default, and what a fit with such terms can do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from tests.simulated import in_ses, subjects

FORMULA, GRID = "y ~ s(t) + (1|who)", {"t": np.linspace(0.05, 0.95, 10)}


def test_the_default_gives_subjects_the_curves_that_they_have():
    data = subjects(25, 12)
    fit, told, plain = (
        bs.fit(formula, data, noise=noise)
        for formula, noise in ((FORMULA, None), ("y ~ s(t) + (s(t)|who)", None), (FORMULA, "plain"))
    )
    assert in_ses(fit.predict(GRID, exclude="random"), told.predict(GRID, exclude="random")) < 0.05
    assert (fit.curve("s(t)").predict(GRID).se > plain.curve("s(t)").predict(GRID).se).mean() > 0.5
    assert list(fit.terms.index) == ["s(t)", "(1|who)"] and fit.terms.sd.notna().all()
    assert list(fit.random_effects("(1|who)").index) == list(range(25))
    assert "each has a curve in t" in " ".join(fit.summary().split())
    assert "(s(t)|who) in place of (1|who)" in plain.check().table.remedy.tolist()


def test_parallel_subjects_seldom_gain_anything_and_those_with_two_rows_gain_slopes():
    def gained(data):
        return len(bs.fit(FORMULA, data).variance_components()) > 1

    assert sum(gained(subjects(20, 8, seed, slope=0, bend=0)) for seed in range(12)) <= 2
    names = bs.fit(FORMULA, subjects(300, 2, bend=0, slope=2)).variance_components().loc["(1|who)"].index
    assert list(names) == ["sd of Intercept", "sd of t", "correlation of Intercept and t"]


@pytest.mark.parametrize("method", ["reml", "bayes"])
def test_variance_components_hold_the_truth_in_the_users_units(method, tmp_path):
    data = subjects(150, 8, bend=0)
    fit = bs.fit("y ~ s(t) + (t|who)", data.assign(t=10 * data.t), method=method)
    table, truth = fit.variance_components(0.99), [0.4, 0.04 * 2**0.5, 0.5**0.5]
    assert ((table.lower < truth) & (truth < table.upper)).all()
    assert_allclose(table.se / [0.027, 0.0042, 0.06], 1, atol=0.35)
    fit.save(tmp_path / "m.bsm")
    assert_allclose(bs.load(tmp_path / "m.bsm").variance_components(0.99), table)


def test_a_fit_with_random_curves_does_all_that_others_do():
    data = subjects(12, 10).assign(arm=lambda table: np.where(table.who % 2, "a", "b"))
    fit = bs.fit("y ~ arm + s(t) + (s(t)|who)", data, method=bs.Bayes(draws=200))
    assert fit.tests().p_effect["(s(t)|who)"] < 1e-6
    assert "(s(t)|who) sd of curve" in fit.smoothness_draws() and "(s(t)|who) sd of t" in fit.to_arviz().posterior
    form = fit.mixed_model()
    assert_allclose(form.X @ form.beta + form.Z @ form.b, fit.fitted, atol=1e-8)
    (panel,) = fit.plot_data("(s(t)|who)")
    own = panel.subjects[panel.subjects.group == "3"]
    rows = {"t": own.x, "who": np.full(len(own), 3), "arm": np.full(len(own), "a")}
    assert_allclose(own.y, fit.predict(rows).estimate - fit.predict(rows, exclude="random").estimate, atol=1e-8)
    assert len(fit.plot().axes) == 2
    with pytest.raises(bs.SmoothError, match="beside lo"):
        bs.fit("y ~ lo(t) + (t|who)", data)


def test_a_factor_may_vary_within_groups():
    rng, who, side = np.random.default_rng(0), np.arange(400) // 10, np.arange(400) % 2
    y = rng.normal(0, 1, 40)[who] + side * rng.normal(1, 0.5, 40)[who] + rng.normal(0, 0.2, 400)
    fit = bs.fit("y ~ f + (f|who)", {"y": y, "who": who, "f": np.array(["l", "r"])[side]}, method="reml")
    differences = pd.Series(y).groupby([who, side]).mean().unstack().diff(axis=1)[1]
    assert fit.coefficients.se["f[T.r]"] == pytest.approx(differences.sem(), rel=1e-3)


def test_the_draws_of_a_few_levels_are_those_of_them_all():
    data = subjects(1300, 3, family="poisson", bend=0, slope=0.3)
    fit = bs.fit("y ~ t + (t|who)", data, "poisson", "reml")
    few, posterior = fit.draws(data[30:36], scale="link"), fit.smoother.posterior
    assert posterior.without_levels is not posterior
    design = fit.smoother.layout.design(fit.frame.columns, fit.n).rows(slice(30, 36))
    assert_allclose(few, design.times(posterior.draws.coefficients), atol=1e-9)
    assert_allclose(few.std(0), fit.predict(data[30:36], scale="link").se, rtol=0.05)


def test_selection_gives_each_term_its_probabilities():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(size=(600, 3)), columns=["curved", "straight", "idle"])
    data["y"] = np.sin(5 * data.curved) + data.straight + rng.normal(0, 0.3, 600)
    table = bs.fit("y ~ s(curved) + s(straight) + s(idle)", data, select=True).terms[["p_curve", "p_line", "p_nothing"]]
    assert_allclose(table.sum(axis=1), 1)
    assert (np.diag(table) > 0.7).all()


@pytest.mark.parametrize("term", ["s(x, period=(0, 1))", "s(x, degree=1)"])
@pytest.mark.parametrize("height, likeliest", [(0, "p_nothing"), (1, "p_curve")])
def test_selection_of_a_lone_curve_that_has_no_line(term, height, likeliest):
    rng = np.random.default_rng(0)
    y = height * np.sin(2 * np.pi * (x := rng.uniform(size=200))) + rng.normal(0, 0.3, 200)
    assert bs.fit(f"y ~ {term}", {"x": x, "y": y}, select=True).terms[likeliest].item() > 0.7


def test_the_sd_of_a_random_curve_is_that_of_a_new_subjects_departure_from_its_line():
    rng, t = np.random.default_rng(0), np.linspace(-1, 1, 20)
    y = rng.normal(size=(150, 1)) * t**2 + rng.normal(size=(150, 1)) + rng.normal(0, 0.1, (150, 20))
    data = {"who": np.repeat(np.arange(150), 20), "t": np.tile(t, 150), "y": y.ravel()}
    fit = bs.fit("y ~ s(t) + (s(t)|who)", data, method="reml")
    own = (fit.draws({"t": t, "who": [-1] * 20}) - fit.draws({"t": t}, exclude="random")).T
    bends = own - np.polynomial.polynomial.polyval(t, np.polynomial.polynomial.polyfit(t, own, 1)).T
    assert fit.variance_components().estimate["(s(t)|who)", "sd of curve"] == pytest.approx(bends.std(), rel=0.05)


def test_an_intercept_beside_a_slope_along_dates_is_the_mean_height():
    rng, days = np.random.default_rng(0), np.arange(10)
    heights = rng.normal(size=(60, 1))
    y = heights + rng.normal(0, 0.2, (60, 1)) * (days - 4.5) + rng.normal(0, 0.1, (60, 10))
    data = {
        "who": np.repeat(np.arange(60), 10),
        "on": np.datetime64("2024-01-01") + np.tile(days, 60).astype("m8[D]"),
        "y": y.ravel(),
    }
    table = bs.fit("y ~ on + (on|who)", data, method="reml").variance_components()
    assert table.estimate["(on|who)", "sd of Intercept"] == pytest.approx(heights.std(), rel=0.05)
