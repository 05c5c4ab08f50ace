"""The families of docs/families.md, through the public interface."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

import bayes_smooth as bs
from bayes_smooth.families.compound import CompoundPoisson
from bayes_smooth.results.response_law import response_law
from tests.responses import CURVES, RESPONSES, fitted, simulated

every_family = pytest.mark.parametrize("name", RESPONSES)
SHAPES = {
    "tweedie": {"power": 1.5},
    "beta": {"phi": 8},
    "zero_negative_binomial": {"theta": 4},
    "ordinal": {"cut 2|3": 1.2, "cut 3|4": 2.4},
}


@cache
def example(name, method=None):
    data = pd.DataFrame(simulated(name, 600))
    return data, fitted(name, data, method=method or bs.Bayes(draws=400))


@every_family
def test_the_default_holds_the_curve_with_no_chain_and_finds_nothing_amiss(name):
    data, fit = example(name)
    band = fit.curve("s(a)").predict(band="simultaneous")
    truth = CURVES[0](band.index) - CURVES[0](data.a).mean()
    assert fit.converged and fit.smoother.sampling is None and not fit.check()
    assert ((band.lower < truth) & (truth < band.upper)).all()
    assert {key: fit.shapes[key] for key in SHAPES.get(name, {})} == pytest.approx(SHAPES.get(name, {}), rel=0.12)
    assert fit.tests().p_effect["s(a)"] < 1e-3
    assert abs(fit.check().residuals.residual.std() - 1) < 0.08


@pytest.mark.parametrize("name", [name for name in RESPONSES if name != "cox"])
def test_new_observations_follow_their_law(name):
    fit, new = example(name)[1], pd.DataFrame(simulated(name, 300, seed=1))
    band, mean = fit.predict(new[:60], band="prediction", level=0.8), fit.predict(new[:60])
    assert ((band.lower <= new.y[:60]) & (new.y[:60] <= band.upper)).mean() > 0.7 and (band.se > mean.se).all()
    law = response_law(fit.schema, fit.smoother, fit.schema.read(new), most=2).at(slice(1)).law
    assert np.mean(new.y < law.ppf(0.7)[0]) - 0.08 < 0.7 < np.mean(new.y <= law.ppf(0.7)[0]) + 0.08


@pytest.mark.parametrize("name", ["ordinal", "zero_poisson", "sinh_arcsinh"])
def test_an_effect_is_the_mean_of_the_predictions_and_survives_saving(name, tmp_path):
    data = pd.DataFrame(simulated(name, 300, smooths=2, spread=0.3))
    fit = fitted(name, data, "s(a, k=6) + b + (1|g)", method="reml")
    assert fit.effect("a").predict([0.3]).estimate[0] == pytest.approx(fit.predict(data.assign(a=0.3)).estimate.mean())
    assert_allclose(fit.fitted, fit.predict().estimate)
    assert_allclose(fit.draws(data[:3]).std(0), fit.predict(data[:3]).se, rtol=0.1)
    fit.save(tmp_path / "model.bsm")
    assert_allclose(bs.load(tmp_path / "model.bsm").predict(data[:3]), fit.predict(data[:3]))


def test_an_ordinal_fit_is_the_maximum_of_its_likelihood():
    data = pd.DataFrame(simulated("ordinal", 300))
    labels = ["none", "mild", "bad", "awful"]
    data["grade"] = pd.Categorical.from_codes(data.y.astype(int) - 1, labels, ordered=True)

    def chances(values):
        return -np.diff(expit(values[0] + values[1] * data.a.to_numpy()[:, None] - [-np.inf, 0, *values[2:], np.inf]))

    best = minimize(lambda values: -np.log(chances(values)[data.index, data.grade.cat.codes]).sum(), [0, 0, 1, 2]).x
    fit = bs.fit("grade ~ a", data, family="ordinal", method="reml")
    assert_allclose(fit.coefficients.estimate, best, atol=1e-4)
    table = fit.probabilities()
    assert list(table.estimate.unstack()) == labels and (table.lower > 0).all() and (table.upper < 1).all()
    assert_allclose(table.estimate.unstack(), chances(best), atol=1e-4)
    text = bs.fit("grade ~ a", data.astype({"grade": str}), family=bs.Ordinal(categories=labels), method="reml")
    assert_allclose(text.fitted, fit.fitted)
    with pytest.raises(bs.SmoothError, match="no stated order"):
        bs.fit("grade ~ a", data.astype({"grade": str}), family="ordinal")
    with pytest.warns(bs.SmoothWarning, match="No row has grade = 'bad'"):
        assert len(bs.fit("grade ~ a", data[data.y != 3], family="ordinal", method="reml").probabilities([0.5])) == 3


def test_cox_agrees_with_coxph_under_ties_strata_and_late_entry():
    """The figures are those of R's survival package, with `coxph` and `survfit(conf.type="log-log")`."""
    data = pd.DataFrame(simulated("cox", 200)).eval("stop = ceil(10 * time)").eval("start = floor(b * c * stop)")
    fit = bs.fit("Surv(start, stop, y) ~ a + b + strata(f)", data, family="cox", method="reml")
    assert_allclose(fit.coefficients[["estimate", "se"]], [[-1.14149, 0.31335], [1.1894, 0.332155]], rtol=1e-4)
    curve = fit.survival({"a": [0.3], "b": [0.5], "f": ["q"]}, [0, 3, 12, 999])
    assert_allclose(
        curve[["estimate", "lower", "upper"]],
        [[1, 1, 1], [0.773726, 0.626621, 0.868664], [0.314733, 0.193403, 0.443347], [np.nan] * 3],
        rtol=1e-4,
    )
    assert abs(fit.residuals.sum()) < 1e-6 and fit.edf == pytest.approx(2)


def test_frailties_in_blocks_give_the_fit_of_dense_ones():
    data = pd.DataFrame(simulated("cox", 1010, spread=0.6))
    blocked, dense = (fitted("cox", rows, "a + (1|g)", method="reml") for rows in (data[:1000], data[:990]))
    assert blocked.smoother.layout.grouped and not dense.smoother.layout.grouped and blocked.converged
    assert_allclose(blocked.coefficients.se, dense.coefficients.se, rtol=0.02)
    assert blocked.terms.sd.item() == pytest.approx(dense.terms.sd.item(), rel=0.03)


def test_check_notices_excess_zeros_and_hazards_that_cross():
    data = simulated("zero_negative_binomial", 600)
    assert "excess zeros" in [one.name for one in bs.fit("y ~ s(a)", data, family="poisson").check()]
    rng, treated = np.random.default_rng(0), np.arange(300) % 2
    table = {"time": rng.weibull(np.where(treated, 0.6, 2)), "event": np.ones(300), "treated": treated}
    (finding,) = bs.fit("Surv(time, event) ~ treated", table, family="cox", method="reml").check()
    assert finding.name == "proportional hazards" and "treated" in finding.statement


def _in_groups(levels, each):
    rng, g = np.random.default_rng(0), np.arange(levels * each) // each
    x = rng.uniform(size=len(g))
    return rng, {"g": g, "x": x}, np.sin(6 * x) + rng.normal(0, 0.6, levels)[g]


def test_check_finds_nothing_amiss_in_small_groups_of_counts_or_of_heavy_tails():
    rng, data, eta = _in_groups(2000, 4)
    responses = {"poisson": rng.poisson(np.exp(eta + 1)), "student": eta + 0.4 * rng.standard_t(3, len(eta))}
    for family, y in responses.items():
        assert not bs.fit("y ~ s(x) + (1|g)", data | {"y": y}, family, "reml").check()
    fewer = responses["poisson"] * (rng.uniform(size=len(eta)) > 0.15)
    bent = responses["student"] + rng.normal(size=2000)[data["g"]] * data["x"]
    for family, y, name in [("poisson", fewer, "excess zeros"), ("student", bent, "groups' own curves")]:
        assert name in bs.fit("y ~ s(x) + (1|g)", data | {"y": y}, family, "reml").check().table.name.tolist()


def _skewed_in_groups(levels, each):
    rng, data, eta = _in_groups(levels, each)
    return data | {"y": eta + 0.4 * np.sinh(np.arcsinh(rng.normal(size=len(eta))) + 0.5)}


def test_groups_do_not_inflate_remls_skew():
    def fit(levels, each):
        data = _skewed_in_groups(levels, each)
        return bs.fit("y ~ s(x, k=10) + (1|g)", data, "sinh_arcsinh", "reml", sigma="constant")

    assert fit(150, 10).shapes == pytest.approx({"skew": 0.5, "tails": 1}, abs=0.15)
    with pytest.raises(bs.SmoothError, match="so few rows"):
        fit(200, 6)


@pytest.mark.parametrize(
    ("formula", "levels", "each"), [("y ~ s(x) + (1|g)", 20, 6), ("y ~ s(x) + g", 20, 10), ("y ~ s(x)", 1, 40)]
)
def test_reml_refuses_a_skew_on_too_few_rows_whatever_the_terms(formula, levels, each):
    data = _skewed_in_groups(levels, each)
    with pytest.raises(bs.SmoothError, match="so few rows"):
        bs.fit(formula, data | {"g": data["g"].astype(str)}, "sinh_arcsinh", "reml")


def test_extra_zeros_have_their_probability_and_leave_room_for_dispersion():
    fit = fitted("zero_poisson", simulated("zero_negative_binomial", 600))
    band, truth = fit.parameter("zero", [0.1, 0.9]), expit(np.array([0.1, 0.9]) - 1.5)
    assert "theta" in fit.shapes and ((band.lower < truth) & (truth < band.upper)).all()
    assert_allclose(example("gamma_scale")[1].noise([0.2, 0.8]).estimate, 0.3 * np.exp([0.2, 0.8]), rtol=0.12)


@pytest.mark.parametrize("name", ["tweedie", "gamma_scale", "sinh_arcsinh"])
def test_units_do_not_matter(name):
    data, fit = example(name)
    other = fitted(name, data.assign(y=1e6 * data.y), method=bs.Bayes(draws=400))
    assert_allclose(other.predict([0.3]) / 1e6, fit.predict([0.3]), rtol=2e-3)


@pytest.mark.parametrize("name", ["cox", "ordinal", "zero_poisson", "tweedie"])
def test_a_level_with_one_outcome_gets_a_weak_prior(name):
    data = pd.DataFrame(simulated(name, 200)).eval("rare = g == 0")
    data.loc[data.rare, "y"] = data.y.min()
    with pytest.warns(bs.SmoothWarning, match="separation"):
        estimate, se, *_ = fitted(name, data, "a + rare", method="reml").coefficients.iloc[1 if name == "cox" else 2]
    assert -8 < estimate < -1 and se < 3


def test_tails_cannot_grow_until_the_scale_collapses():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 400)
    data = {"x": x, "y": 3 * np.sin(12 * x) * (x > 0.26) + rng.normal(0, np.where(x < 0.26, 0.001, 1))}
    fit = bs.fit("y ~ s(x, k=20)", data, family="sinh_arcsinh", sigma="constant", method="reml")
    assert fit.edf > 10 and fit.shapes["tails"] < 4.5


def test_successes_and_failures_are_a_proportion_and_its_trials():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 40)
    trials = rng.integers(0, 9, 40)
    data = pd.DataFrame({"x": x, "yes": rng.binomial(trials, expit(2 * x - 1)), "n": trials}).eval("p = yes / n")
    counted = bs.fit("cbind(yes, n - yes) ~ x", data, family="binomial", method="reml")
    shares = bs.fit("p ~ x", data, family="binomial", weights="n", method="reml")
    assert_allclose(counted.predict(data, band="prediction"), shares.predict(data, band="prediction"))


def test_a_binomial_fit_keeps_its_two_labels():
    data = pd.DataFrame(simulated("cox", 60))
    fit = bs.fit("f ~ a", data, family="binomial", method="reml")
    assert fit.schema.family.labels == ("p", "q")


def test_a_few_exact_shares_are_taken_as_rounded():
    data = simulated("beta", 200)
    with pytest.warns(bs.SmoothWarning, match="exactly 0 or 1"):
        rounded = fitted("beta", data | {"y": data["y"] * (data["y"] > 0.05)}, method="reml")
    assert_allclose(rounded.fitted, fitted("beta", data, method="reml").fitted, atol=0.02)


@pytest.mark.parametrize(
    ("formula", "keywords", "words"),
    [
        ("Surv(time, 0 * y) ~ a", {"family": "cox"}, "No row has an event"),
        ("Surv(time - 1, y) ~ a", {"family": "cox"}, "times of zero or more"),
        ("Surv(b, time, y) ~ a", {"family": "cox"}, "each stop after its start"),
        ("Surv(time, g) ~ a", {"family": "cox"}, "event that is 0 or 1"),
        ("Surv(time, y) ~ f + strata(f)", {"family": "cox"}, "does not vary"),
        ("Surv(time, y) ~ a:strata(f)", {"family": "cox"}, "interaction"),
        ("Surv(time, y) ~ lo(a)", {"family": "cox"}, "lo"),
        ("Surv(time, y) ~ s(a)", {"family": "cox", "method": "gcv"}, "gcv is not for"),
        ("Surv(time, y) ~ a", {}, 'family="cox"'),
        ("time ~ a", {"family": "cox"}, "Surv"),
        ("cbind(y, y - 1) ~ a", {"family": "binomial"}, "counts of successes"),
        ("cbind(y, g) ~ a", {}, "binomial"),
        ("I(0 * y) ~ a", {"family": "tweedie"}, "zero in every row"),
        ("I(0 * y) ~ a", {"family": "poisson", "zero": "~ 1"}, "zero in every row"),
        ("I(1 + y) ~ a", {"family": "poisson", "zero": "~ 1"}, "no zeros"),
        ("y ~ a", {"zero": "~ 1"}, "zero is for"),
        ("y ~ a", {"family": "poisson", "zero": True}, "must be a formula"),
        ("y ~ a", {"family": "beta"}, "cannot produce"),
        ("I(0 * y) ~ a", {"family": "ordinal"}, "from 2 to"),
        ("b ~ a", {"family": "ordinal"}, "whole numbers"),
    ],
)
def test_bad_input_is_refused_in_words(formula, keywords, words):
    with pytest.raises(bs.SmoothError, match=words):
        bs.fit(formula, simulated("cox", 60), **keywords)


@pytest.mark.parametrize("rate", [1e8, 1e10, 1e20])
def test_a_compound_of_very_many_variables_has_normal_quantiles(rate):
    law = CompoundPoisson(np.array([rate]), np.array([2.0]), np.array([0.5]))
    assert (law.ppf(0.975) - law.mean()) / np.sqrt(law.var()) == pytest.approx(1.96, abs=0.01)
