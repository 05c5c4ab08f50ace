import numpy as np
import pandas as pd
import pytest

import bayes_smooth as bs
from tests.simulated import ar_noise, table

X = np.linspace(0, 1, 300)
CURVE = np.sin(6 * X)


def trouble(name):
    """A response with one thing wrong, and the arguments of the fit that misses it."""
    rng = np.random.default_rng(1)
    noise = rng.normal(0, 0.3, 300)
    return {
        "basis size": (np.sin(40 * X) + noise, {"k": 10}),
        "uneven noise": (CURVE + noise * (0.2 + 2 * X), {}),
        "outliers": (CURVE + noise + 6 * (np.arange(300) % 60 == 7), {}),
        "autocorrelation": (CURVE + 0.3 * ar_noise(rng, np.arange(300), 0.5), {}),
        "overdispersion": (rng.poisson(np.exp(2 + CURVE) * rng.gamma(2, 0.5, 300)), {"family": "poisson"}),
    }[name]


@pytest.mark.parametrize("name", ["basis size", "uneven noise", "outliers", "autocorrelation", "overdispersion"])
def test_each_trouble_is_found_and_its_remedy_mends_it(name):
    y, options = trouble(name)
    fit = bs.smooth(X, y, method="reml", **options)
    finding = next(one for one in fit.check() if one.name == name)
    assert finding.serious and "band" in finding.statement and finding.remedy in " ".join(fit.summary().split())
    argument, value = finding.remedy.split(" in ")[0].split("=")
    mended = bs.smooth(X, y, method="reml", **options | {argument: int(value) if value.isdigit() else value.strip('"')})
    assert not [one for one in mended.check() if one.serious]


def test_overdispersion_is_not_hidden_by_a_basis_that_grows_to_follow_it():
    fit = bs.smooth(
        X,
        np.random.default_rng(0).poisson(np.exp(5 + CURVE) * np.random.default_rng(1).gamma(2, 0.5, 300)),
        family="poisson",
        method="reml",
    )
    assert fit.edf < 45 and "overdispersion" in fit.check().table.name.values


def test_binary_rows_that_come_in_runs_get_a_remedy_that_their_family_allows():
    rng, village = np.random.default_rng(0), np.arange(600) // 15
    x = rng.uniform(size=600)
    data = {"x": x, "village": village, "y": rng.logistic(size=600) < x + rng.normal(0, 2, 40)[village]}
    (finding,) = bs.fit("y ~ s(x)", data, family="binomial", method="reml").check()
    assert finding.name == "autocorrelation" and "(1|group)" in finding.remedy
    assert not bs.fit("y ~ s(x) + (1|village)", data, family="binomial", method="reml").check()


def test_rows_sorted_by_the_response_are_not_autocorrelated():
    y = CURVE + np.random.default_rng(0).normal(0, 0.3, 300)
    assert not bs.smooth(X[y.argsort()], np.sort(y)).check()


def test_concurvity_is_found():
    data = table()
    data["near"] = data["a"] + np.random.default_rng(0).normal(0, 0.01, 240)
    assert "concurvity" in bs.fit("y ~ s(a) + s(near)", data, method="reml").check().table.name.values


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ s(a)", "gaussian"),
        ("y ~ lo(a)", "gaussian"),
        ("y ~ s(a) + s(b) + f + (1|g)", "gaussian"),
        ("y ~ s(a) + s(b) + f + (1|g)", "poisson"),
    ],
)
def test_clean_data_pass_nine_times_in_ten(formula, family):
    quiet = []
    for seed in range(50):
        data = table(int(40 * 1.06**seed) + 60 * ("g" in formula), seed, family)
        if "g" not in formula:
            data["y"] = np.sin(6 * data["a"]) + np.random.default_rng(seed + 99).normal(0, 0.4, len(data["a"]))
        quiet.append(not bs.fit(formula, data, family, "reml" if "g" in formula else None).check())
    assert np.mean(quiet) >= 0.9


def test_the_residual_plot_draws_its_table():
    checks = bs.smooth(X, trouble("outliers")[0]).check()
    drawn = checks.plot().axes[0].lines[0]
    assert np.array_equal(drawn.get_ydata(), checks.residuals.residual)


@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ lo(x)"])
@pytest.mark.parametrize("missing", [[], [3, 200]])
def test_the_residuals_keep_the_index_of_the_rows_used(formula, missing):
    y = CURVE + np.random.default_rng(0).normal(0, 0.3, 300)
    y[missing] = np.nan
    data = pd.DataFrame({"x": X, "y": y}, pd.date_range("2024-01-01", periods=300, name="day")[::-1])
    fit = bs.fit(formula, data)
    residuals = fit.check().residuals
    pd.testing.assert_index_equal(residuals.index, data.dropna().index)
    assert np.allclose(residuals.fitted, fit.predict(data).estimate[residuals.index])


def test_coverage_counts_the_bands_that_hold():
    fit = bs.smooth(X, 2 * X + np.random.default_rng(0).normal(0, 0.3, 300), lam=np.inf, method="reml")
    found = fit.coverage(300, level=0.8)
    assert found.pointwise == pytest.approx(0.8, abs=0.05) and found.whole_curve == pytest.approx(0.8, abs=0.06)
    assert found.by_row.shape == (300,) and "300 refits" in repr(found)
