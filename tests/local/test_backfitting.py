import numpy as np
import pytest
from definitions import backfit, working
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.local import sweeps
from bayes_smooth.local.backfitting import WorkingEquations, converged_fit
from bayes_smooth.local.likelihood import NotConverged

FIXED = "y ~ lo(a, span=0.4) + lo(b, span=0.7) + g"


def table(n=150, seed=0):
    rng = np.random.default_rng(seed)
    a, g = rng.uniform(size=n), rng.integers(0, 2, n)
    b = 0.4 * a + 0.6 * rng.uniform(size=n)
    truth = np.sin(6 * a) + 4 * (b - 0.5) ** 2 + 0.5 * g
    return {"a": a, "b": b, "g": g, "truth": truth, "y": truth + rng.normal(0, 0.3, n), "id": np.arange(n) % 30}


def by_iteration(data, y, weights, size="span"):
    return backfit(np.vander(data["g"], 2), [(data["a"], {size: 0.4}), (data["b"], {size: 0.7})], y, weights)


# A span's radius is jagged on few rows, and the spline that holds the term irons that out.
@pytest.mark.parametrize("size, within", [("bandwidth", 0.02), ("span", 0.1)])
def test_the_solved_fit_is_the_limit_of_backfitting(size, within):
    data = table()
    w = 1 + data["a"]
    fit, S = bs.fit(FIXED.replace("span", size), data, weights=w), by_iteration(data, np.eye(150), w, size)
    got = fit.predict(data)
    assert np.max(abs(got.estimate - S @ data["y"]) / got.se) < within
    assert_allclose(got.se, fit.sigma * np.sqrt(S**2 @ (1 / w)), rtol=0.02)
    assert_allclose([fit.edf, fit.df_residual], [np.trace(S), 150 - 2 * np.trace(S) + w @ S**2 @ (1 / w)], rtol=0.005)
    assert_allclose(fit.smoother_matrix() @ data["y"], fit.fitted)
    assert_allclose(np.diag(fit.smoother_matrix()), fit.leverage)


def test_local_scoring_is_a_fixed_point_of_weighted_backfitting():
    data = table(250)
    data["y"] = np.random.default_rng(1).binomial(1, 1 / (1 + np.exp(-data["truth"])))
    got = bs.fit(FIXED, data, family="binomial").predict(scale="link")
    again = by_iteration(data, *working("binomial", data["y"], got.estimate.to_numpy()))
    assert np.max(abs(got.estimate - again) / got.se) < 0.1


@pytest.mark.parametrize(
    "formula, method",
    [
        ("y ~ lo(a) + lo(b) + g", None),
        ("y ~ lo(a) + s(b) + g + (1|id)", "gcv"),
        ("y ~ lo(a, bandwidth='local') + s(b, df=3) + g", "cv"),
        ("y ~ lo(a, b, degree=2) + g", None),
        ("y ~ lo(a) + lo(b) + g", "plugin"),
        ("y ~ a + lo(a, robust=True) + lo(b) + g", "bic"),
        ("y ~ lo(a) + lo(b, degree=0) + g", "cp"),
    ],
)
def test_any_mix_of_terms_finds_the_truth_on_new_rows(formula, method):
    fit, new = bs.fit(formula, table(300), method=method), table(200, seed=5)
    got = fit.predict(new)
    assert np.std(got.estimate - new["truth"]) < 0.12
    assert np.mean((got.lower < new["truth"]) & (new["truth"] < got.upper)) > 0.9
    assert fit.coefficients.loc["g", "lower"] < 0.5 < fit.coefficients.loc["g", "upper"]
    assert fit.edf == pytest.approx(fit.terms.edf.sum() + len(fit.coefficients))
    assert "df=3" not in formula or fit.terms.edf["s(b)"] == pytest.approx(3, abs=0.05)


def test_each_span_follows_its_own_curve_past_the_first_basis():
    data = table(1200)
    data["y"] = data["y"] + np.sin(30 * data["a"])
    spans = bs.fit("y ~ lo(a) + lo(b) + g", data).terms.span
    assert spans["lo(a)"] < 0.1 and spans["lo(b)"] > 0.25


def test_components_are_centred_and_add_up():
    data = table()
    fit = bs.fit(FIXED, data)
    curves = [fit.curve(f"lo({name})").predict(data[name]).estimate for name in "ab"]
    intercept, slope = fit.coefficients.estimate
    assert_allclose(np.mean(curves, axis=1), 0, atol=1e-8)
    assert_allclose(intercept + slope * data["g"] + sum(curves), fit.fitted)
    assert fit.curve("lo(a)").peak().estimate == pytest.approx(np.pi / 12, abs=0.05)
    assert len(fit.plot().axes) >= 3


def test_a_path_refits_the_whole_model():
    data = table()
    fit = bs.fit("y ~ lo(a, span=0.4) + s(b, lam=0.01) + g", data)
    assert fit.path("lo(a)", span=[0.6]).edf[0] == pytest.approx(
        bs.fit("y ~ lo(a, span=0.6) + s(b, lam=0.01) + g", data).edf
    )
    assert fit.path("s(b)", lam=[0.01]).rss[0] == pytest.approx(fit.deviance)
    assert fit.path("lo(a)").edf.is_monotonic_decreasing


def test_an_unseen_group_has_the_extra_spread():
    data = table(300)
    data["y"] = data["y"] + np.random.default_rng(2).normal(size=30)[data["id"]]
    fit = bs.fit("y ~ lo(a) + g + (1|id)", data)
    known, unseen = fit.predict({"a": [0.5, 0.5], "g": [0, 0], "id": [1, 99]}).se
    assert known < 0.2 and unseen == pytest.approx(fit.terms.sd["(1|id)"], rel=0.1)


def test_a_search_goes_on_above_a_window_that_does_not_converge(monkeypatch):
    def fussy(model, likelihood, windows, *rest):
        if windows[0].size < 0.35:
            raise NotConverged("No fit.")
        return converged_fit(model, likelihood, windows, *rest)

    data = table(300)
    data["y"] = np.random.default_rng(1).poisson(20 * np.exp(data["truth"]))
    assert bs.fit("y ~ lo(a) + g", data, family="poisson").terms.span["lo(a)"] < 0.35
    monkeypatch.setattr(sweeps, "converged_fit", fussy)
    assert 0.35 <= bs.fit("y ~ lo(a) + g", data, family="poisson").terms.span["lo(a)"] < 0.5


def test_very_overdispersed_counts_are_not_chased_into_narrow_windows(monkeypatch):
    data, tried = table(300), []
    data["y"] = np.random.default_rng(0).negative_binomial(0.3, 0.3 / (0.3 + 1e5 * np.exp(np.sin(6 * data["a"]))))
    monkeypatch.setattr(sweeps, "converged_fit", lambda *given: tried.extend(given[2]) or converged_fit(*given))
    fit = bs.fit("y ~ lo(a) + lo(b)", data, family="negative_binomial")
    assert fit.shapes["theta"] == pytest.approx(0.3, rel=0.2) and min(window.size for window in tried) > 0.2


@pytest.mark.parametrize("terms", ["lo(a, robust=True) + s(b)", "lo(a) + g + (1|id) + (0 + b|id)"])
def test_sums_of_squares_agree_with_the_rows(terms):
    data = table(400) | {"id": np.arange(400) % 80}
    fit = bs.fit(f"y ~ {terms}", data)
    S, inner = fit.smoother_matrix(), fit.smoother.fit
    assert_allclose(fit.leverage, np.diag(S), atol=1e-7)
    assert fit.df_residual == pytest.approx(inner.freedom.sum())
    step = WorkingEquations(inner).step(inner, 0, 0.5)
    assert step.deviance == pytest.approx(np.sum((data["y"] - step.eta) ** 2))
