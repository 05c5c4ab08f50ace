import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import bayes_smooth as bs


def table(n=120, seed=0):
    rng = np.random.default_rng(seed)
    x, z, w = rng.uniform(size=(3, n))
    data = pd.DataFrame({"x": x, "z": z, "w": w, "g": rng.choice(list("abc"), n), "id": np.arange(n) // 4})
    return data.assign(noise=rng.normal(0, 0.3, n), y=lambda d: np.sin(6 * x) + 2 * z + d["noise"])


def p_values(formula, data, **keywords):
    return bs.fit(formula, data, **{"method": "gcv"} | keywords).tests()


@pytest.mark.parametrize("kind", ["s", "lo"])
def test_a_curve_a_line_and_nothing_are_told_apart(kind):
    found = p_values(f"y ~ {kind}(x) + {kind}(z) + {kind}(w) + g", table())
    assert list(found.index) == [f"{kind}(x)", f"{kind}(z)", f"{kind}(w)", "g"]
    assert (found["p_effect"] < 1e-6).tolist() == [True, True, False, False]
    assert (found["p_nonlinear"] < 0.01).tolist() == [True, False, False, False]
    assert np.isnan(found["p_nonlinear"]["g"])


def test_the_method_and_the_span_do_not_matter():
    data = table().assign(y=lambda d: d["noise"] + (d["x"] - 0.5) ** 2)
    expected = p_values("y ~ s(x)", data, method="reml").to_numpy()
    for formula, method in [("s(x)", "bayes"), ("s(x, df=3)", "cv"), ("lo(x)", None), ("lo(x, span=0.2)", None)]:
        assert p_values(f"y ~ {formula}", data, method=method).to_numpy() == pytest.approx(expected, rel=0.05)


def test_the_shortcut_for_one_curve_agrees_with_the_general_route():
    data = table().assign(y=lambda d: d["noise"] + (d["x"] - 0.3) ** 2)
    flat, line, curve = (bs.fit(f"y ~ {terms}", data, method="reml", weights="w") for terms in ("1", "x", "s(x)"))
    general = [bs.anova(flat, curve).p_value, bs.anova(line, curve).p_value]
    assert curve.tests().iloc[0].tolist() == pytest.approx(general, rel=0.1)


@pytest.mark.parametrize("options", ["order=1", "order=3", "basis='truncated'"])
def test_a_line_is_the_null_whatever_the_penalty_leaves_free(options):
    data = table()
    line, bowl = (p_values(f"I({y} + noise) ~ s(x, {options})", data).iloc[0] for y in ("5 * x", "5 * x**2"))
    assert line["p_effect"] < 1e-6 and line["p_nonlinear"] > 0.05 and bowl["p_nonlinear"] < 1e-6


def test_a_factor_and_balanced_groups_get_the_f_test():
    data = table().assign(y=lambda d: d["noise"] + 0.15 * np.sin(d["id"]))
    for formula, column, within in (("g", "g", 1e-8), ("(1|id)", "id", 0.1)):
        expected = stats.f_oneway(*(rows["y"] for _, rows in data.groupby(column))).pvalue
        assert p_values(f"y ~ {formula}", data)["p_effect"][formula] == pytest.approx(expected, rel=within)


def test_many_balanced_groups_get_the_f_test():
    data = table(1600).assign(y=lambda d: d["noise"] + 0.1 * np.sin(d["id"]))
    expected = stats.f_oneway(*(rows["y"] for _, rows in data.groupby("id"))).pvalue
    assert p_values("y ~ (1|id)", data, method="reml")["p_effect"]["(1|id)"] == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize(
    "n, family, others",
    [(200, "gaussian", "s(z) + s(w)"), (1500, "gaussian", "s(z) + (1|g)"), (1500, "poisson", "s(z)")],
)
@pytest.mark.parametrize("overlap", [0, 3])
def test_the_fit_s_own_sums_give_the_tests_of_refitted_nulls(n, family, others, overlap):
    data = table(n).assign(x=lambda d: d["x"] + overlap * d["z"], v=lambda d: np.cos(d.index))
    x = data["x"] / (1 + overlap)
    eta = np.sin(6 * data["z"]) / 2 + (5 * np.sin(7 * x) + 2 * data["v"]) / n**0.5
    rng = np.random.default_rng(4)
    data["y"] = rng.normal(eta) if family == "gaussian" else rng.poisson(np.exp(eta))
    others = others.replace("s(z)", "s(z, k=10)").replace("s(w)", "s(w, k=10)")
    full, *nulls = (
        bs.fit(f"y ~ {others} + {terms}", data, family=family, method="reml")
        for terms in ("v + s(x, k=10)", "v", "v + x", "s(x, k=10)")
    )
    found, expected = full.tests(), [bs.anova(null, full).p_value for null in nulls]
    assert np.log([*found.loc["s(x)"], found["p_effect"]["v"]]) == pytest.approx(np.log(expected), rel=0.1, abs=0.1)


@pytest.mark.parametrize(
    "terms",
    [
        "g + s(x, by=g)",
        "s(z) + s(x, by=z)",
        "te(x, z)",
        "s(x, z)",
        "lo(x, z, w, id, span=0.9)",
        "0 + s(x)",
        "s(x, basis='cyclic', period=(0, 1))",
        "lo(x, robust=True) + z",
        "s(x) + z * g + (1|id)",
    ],
)
def test_every_kind_of_smooth_shows_the_wave(terms):
    found = p_values(f"y ~ {terms}", table(300))
    assert (found[found.index.str.contains(r"\(x")] < 0.01).all().all()
    assert found["p_effect"].between(0, 1).all()


def test_data_without_noise():
    x = np.arange(30.0)
    assert bs.smooth(x, 3 + 2 * x, method="reml").tests().iloc[0].tolist() == pytest.approx([0, 1], abs=1e-100)
    assert bs.smooth(x, 0 * x + 7, order=3, method="reml").tests().iloc[0].tolist() == [1, 1]


def test_one_event_at_a_far_point_is_weak_evidence():
    """Its score alone is ten standard errors."""
    x, y = np.append(np.linspace(0, 1, 199), 30), np.append(np.arange(199) % 100 == 50, True)
    assert bs.smooth(x, y, family="binomial", method="reml").tests()["p_effect"].iloc[0] > 1e-3


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_p_values_are_uniform_under_the_null(family):
    rng = np.random.default_rng(1)
    draw = {"gaussian": rng.normal, "binomial": lambda size: rng.binomial(1, 0.4, size), "poisson": rng.poisson}[family]
    fits = (bs.smooth(rng.uniform(size=60), draw(size=60), family=family, method="reml", k=10) for _ in range(120))
    assert stats.kstest([fit.tests()["p_effect"].iloc[0] for fit in fits], "uniform").pvalue > 0.01


def test_autocorrelation_is_not_taken_for_a_curve():
    x, y = np.arange(150), lfilter([1], [1, -0.85], np.random.default_rng(2).normal(size=150))
    naive, flat, curve = (
        p_values("y ~ s(x)", {"x": x, "y": y}),
        *(bs.fit(f"y ~ {terms}", {"x": x, "y": y}, method="reml", ar="x") for terms in ("1", "s(x)")),
    )
    assert naive["p_effect"].iloc[0] < 1e-6 and curve.tests()["p_effect"].iloc[0] > 0.05
    assert bs.anova(flat, curve).p_value == pytest.approx(curve.tests()["p_effect"].iloc[0])


@pytest.mark.parametrize(
    "terms, keywords", [("s(x)", {"family": "student", "method": "reml"}), ("lo(x, robust=True)", {})]
)
def test_a_typo_does_not_hide_a_curve_from_a_robust_fit(terms, keywords):
    data = table().assign(y=lambda d: (np.sin(6 * d["x"]) + d["noise"]).mask(d.index == 5, 1000))
    assert p_values("y ~ s(x)", data)["p_effect"].iloc[0] > 0.05
    assert p_values(f"y ~ {terms}", data, **keywords)["p_effect"].iloc[0] < 1e-10


@pytest.mark.parametrize(
    "keywords, noise, most",
    [
        ({"sigma": "~ s(x)"}, lambda rng, x: rng.normal(size=len(x)) * (1 + 4 * np.sin(np.pi * x) ** 2), 0.1),
        ({"ar": "x"}, lambda rng, x: lfilter([1], [1, -0.9], rng.normal(size=len(x) + 40))[40:], 0.11),
    ],
    ids=["uneven", "serial"],
)
def test_doubt_about_the_noise_is_not_taken_for_an_effect(keywords, noise, most):
    rng, x = np.random.default_rng(3), np.linspace(0, 1, 25)
    fits = (bs.fit("y ~ x", {"x": x, "y": noise(rng, x)}, method="reml", **keywords) for _ in range(150))
    assert np.mean([fit.tests()["p_effect"]["x"] < 0.05 for fit in fits]) < most


def test_a_bump_is_not_taken_for_uneven_noise():
    x = np.linspace(0, 1, 200)
    y = 6 * np.exp(-(((x - 0.3) / 0.025) ** 2)) + np.random.default_rng(0).normal(0, 0.3 * 6**x)
    fit = bs.smooth(x, y)
    assert fit.smoother.noise is not None and (fit.tests().iloc[0] < 1e-10).all()
