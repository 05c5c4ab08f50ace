import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import bayes_smooth as bs
from bayes_smooth.comparison.held_out import held_out
from bayes_smooth.results.request import BandRequest

METHODS = ["bayes", "reml", "gcv", "cv", "loess"]


def wave(n=80, seed=0, sd=0.3):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, n))
    return pd.DataFrame({"x": x, "z": z, "y": np.sin(6 * x) + rng.normal(0, sd, n)})


@pytest.mark.parametrize("n, terms", [(25, "s(x)"), (200, "s(x)"), (80, "s(x) + z")])
def test_each_row_is_the_fit_that_the_method_gives_alone(n, terms):
    data = wave(n)
    result = bs.compare(f"y ~ {terms}", data)
    assert list(result.table.index) == METHODS
    for name, row in result.table.iterrows():
        formula, method = (terms.replace("s(", "lo("), None) if name == "loess" else (terms, name)
        alone = bs.fit(f"y ~ {formula}", data, method=method)
        band, term = alone.predict(), alone.terms.iloc[0]
        assert result.fits[name].schema.formula.text == f"y ~ {formula}"
        expected = [alone.edf, alone.sigma, np.mean(band["upper"] - band["lower"])]
        assert row[["edf", "sigma", "width"]].tolist() == pytest.approx(expected)
        assert row[size := "span" if name == "loess" else "lam"] == pytest.approx(term[size])


@pytest.mark.parametrize("terms", ["s(x, lam=0.01, knots=[0.3, 0.6])", "lo(x, bandwidth=0.3)"])
def test_at_a_fixed_smoothness_the_score_is_that_of_real_refits(terms):
    data = wave(40)
    # Rows at both ends are doubled, so that no refit has another range.
    data = pd.concat([data, data.loc[[data["x"].idxmin(), data["x"].idxmax()]]], ignore_index=True)
    fit, line = (bs.fit(f"y ~ {one}", data, method="gcv", weights="z") for one in (terms, "x"))
    refits = [
        bs.fit(f"y ~ {terms}", data.drop(row), method="gcv", weights="z").predict(data.loc[[row]]) for row in data.index
    ]
    losses = data["z"] * (data["y"] - pd.concat(refits)["estimate"]) ** 2
    table = bs.compare({"curve": fit, "line": line}).table
    excess = data["z"] * (line.residuals / (1 - line.leverage)) ** 2 - losses
    assert table["loo"]["curve"] == pytest.approx(losses.mean(), rel=1e-6)
    assert table.loc["line", ["loo_diff", "loo_se"]].tolist() == pytest.approx([excess.mean(), excess.sem()], rel=1e-6)


@pytest.mark.parametrize(
    "method, family", [("bayes", "gaussian"), ("reml", "gaussian"), ("gcv", "gaussian"), ("reml", "poisson")]
)
def test_with_a_chosen_smoothness_it_is_nearer_to_real_refits_than_the_shortcut(method, family):
    data = wave(60, seed=1)
    if family == "poisson":
        data["y"] = np.random.default_rng(0).poisson(30 * np.exp(np.sin(6 * data["x"]) / 2))
    options = {"knots": np.linspace(0.15, 0.85, 9), "method": method, "family": family, "sigma": "constant"}
    options |= {} if family == "gaussian" else {"sigma": None}
    rows = data.index[data["x"].between(0.1, 0.9)]
    real = [
        bs.smooth(*data.drop(row)[["x", "y"]].to_numpy().T, **options).predict([data["x"][row]], scale="link")
        for row in rows
    ]
    fit = bs.smooth(data["x"], data["y"], **options)
    fixed = bs.smooth(data["x"], data["y"], **options, lam=fit.terms["lam"].iloc[0])
    ours, shortcut = (held_out(one, one.smoother.band(one.frame.used, BandRequest()))[rows] for one in (fit, fixed))
    real = pd.concat(real)["estimate"].to_numpy()
    assert np.linalg.norm(ours - real) < 0.8 * np.linalg.norm(shortcut - real)


@settings(max_examples=8)
@given(st.integers(0, 99), st.floats(1e-6, 1e6))
def test_the_units_and_the_order_of_the_rows_do_not_matter(seed, unit):
    data = wave(seed=seed)
    plain, moved = (bs.compare("y ~ s(x)", one).table for one in (data, (data * unit).iloc[::-1]))
    assert moved["edf"].tolist() == pytest.approx(plain["edf"].tolist(), rel=1e-3)
    assert (moved["loo"] / unit**2).tolist() == pytest.approx(plain["loo"].tolist(), rel=1e-3)


def test_the_verdict_says_where():
    days = np.arange(200)
    bump = np.exp(-(((days - 120) / 4) ** 2)) + np.random.default_rng(0).normal(0, 0.03, 200)
    dates = pd.date_range("2021-01-01", periods=200)
    result = bs.compare(
        {"free": bs.smooth(dates, bump, method="reml"), "stiff": bs.smooth(dates, bump, df=8, method="reml")}
    )
    assert ((result.departures["start"] < dates[120]) & (dates[120] < result.departures["end"])).sum() == 1
    assert result.verdict.startswith("stiff leaves the 95% band of free at") and "where x is 2021-0" in result.verdict
    assert bs.compare("y ~ s(x)", wave(), methods=["reml", "ml"]).verdict.startswith("The methods agree")


def test_different_noise_models_are_shown():
    data = wave(400).assign(y=lambda d: np.sin(6 * d["x"]) + (d["y"] - np.sin(6 * d["x"])) * 8 ** d["x"])
    result = bs.compare("y ~ s(x)", data)
    assert result.table["noise"]["reml"] == "constant" != result.table["noise"]["loess"]
    assert "The noise models differ" in str(result)


def test_a_gcv_curve_with_two_valleys_is_pointed_out():
    x = np.linspace(0, 1, 100)
    y = x + 0.35 * np.sin(8 * np.pi * x) + np.tile([0.5, -0.5], 50)
    assert "GCV has two valleys" in str(bs.compare("y ~ s(x)", {"x": x, "y": y}))


def test_other_families_several_terms_and_one_given_fit():
    data = wave(150).assign(y=lambda d: np.random.default_rng(0).poisson(np.exp(1 + np.sin(6 * d["x"]))))
    fit = bs.fit("y ~ lo(x, span=0.4) + s(z, k=6)", data, family="poisson")
    result = bs.compare(fit, methods=["reml", "gcv", "loess"])
    assert list(result.fits) == ["loess", "reml", "gcv"] and result.fits["loess"] is fit
    assert result.table["loo"].between(fit.deviance / 150, 1.5).all() and len(result.terms) == 6
    assert [set(view.curves.table["group"]) for view in result.plot_data()] == [set(result.fits)] * 2


def test_a_model_that_loess_cannot_fit_says_so():
    result = bs.compare("y ~ s(x, by=z)", wave())
    assert list(result.fits) == METHODS[:4] and "loess is left out" in str(result)


def test_simulation_matches_the_exact_error():
    data, truth = wave(), lambda x: np.sin(6 * x)
    result = bs.compare("y ~ s(x, df=6)", data, methods=["reml", "loess"])
    table = result.simulate(truth, sigma=0.5, repeats=60)
    exact = np.sqrt(result.fits["reml"].accuracy(truth, 0.5).msse / 80)
    assert table["rmse"]["reml"] == pytest.approx(exact, rel=0.12)
    assert table["edf_sd"]["reml"] < 1e-6 < table["edf_sd"]["loess"] and (table["coverage"] > 0.9).all()
    assert result.simulate(repeats=2).equals(result.simulate(repeats=2))


def test_refusals():
    data = wave()
    fit, other = (bs.smooth(one["x"], one["y"]) for one in (data, data[1:]))
    counts = bs.compare("y ~ s(x)", data.assign(y=np.arange(80) % 3), family="poisson", methods=["reml", "gcv"])
    for call, message in [
        (lambda: bs.compare({"a": fit, "b": other}), "different rows"),
        (lambda: bs.compare({"a": fit}), "at least two"),
        (lambda: bs.compare({"a": fit, "b": 3}), "not a fit"),
        (lambda: bs.compare(fit, data), "already have their data"),
        (lambda: bs.compare("y ~ s(x)", data, methods=["reml", "gvc"]), "gcv"),
        (lambda: bs.compare("y ~ s(x)", data, famly="poisson"), "family"),
        (lambda: counts.simulate(truth=lambda x: x - 1), "must lie within"),
        (lambda: counts.simulate(sigma=1), "no sigma"),
    ]:
        with pytest.raises(bs.SmoothError, match=message):
            call()


def test_with_correlated_errors_the_score_is_that_of_the_innovations():
    x, innovations = np.arange(300), np.random.default_rng(0).normal(0, 0.3, 300)
    data = {"x": x, "y": np.sin(x / 50) + lfilter([1], [1, -0.7], innovations)}
    result = bs.compare("y ~ s(x)", data, ar="x", methods=["bayes", "reml", "loess"])
    assert result.table["noise"].tolist() == ["AR(1)"] * 2 and "loess is left out" in str(result)
    assert result.table["loo"].tolist() == pytest.approx([np.mean(innovations**2)] * 2, rel=0.06)


def test_student_noise_is_set_beside_a_robust_loess():
    data = wave().assign(y=lambda d: d["y"].mask(d.index == 5, 1000))
    table = bs.compare("y ~ s(x)", data, family="student", methods=["reml", "loess"]).table
    assert table["outside"]["loess"] < 0.1 and table["loo"].max() < 1.2 * table["loo"].min()


def test_simulation_keeps_a_local_fits_uneven_noise():
    data = wave(300).assign(y=lambda d: np.random.default_rng(0).normal(size=300) * 20 ** d["x"])
    table = bs.compare(bs.loess(data["x"], data["y"]), methods=["loess", "reml"]).simulate(repeats=10)
    assert table["coverage"]["loess"] > 0.9
