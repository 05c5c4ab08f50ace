"""Effects against the slow, obvious way: set the column in every row, predict or draw, and average."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import bayes_smooth as bs

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.uniform(size=300), "z": RNG.normal(size=300), "id": np.arange(300) // 10})
DATA["g"], DATA["w"] = RNG.choice(list("abc"), 300), RNG.uniform(1, 3, 300)
ETA = np.sin(5 * DATA.x) + 0.6 * DATA.z + 0.5 * (DATA.g == "b") + RNG.normal(0, 0.6, 30)[DATA.id]
DATA = DATA.assign(y=5 + ETA + RNG.normal(0, 0.5, 300), event=RNG.binomial(1, expit(ETA)))
DATA["count"] = RNG.poisson(DATA.w * np.exp(ETA))
FEW, AT = bs.Bayes(draws=600), [0.15, 0.8]
MODELS = {
    "additive": ("event ~ s(x, k=6) + z + g", "binomial", "reml"),
    "bayes": ("event ~ s(x, k=6) + z + g", "binomial", FEW),
    "interacting": ("event ~ g + s(x, k=5, by=g) + x:z + z", bs.Binomial("probit"), "reml"),
    "mixed counts": ("count ~ s(x, k=6) + z + offset(log(w)) + (1|id)", "poisson", FEW),
    "random slopes": ("y ~ s(x, k=6) + z + g + (1|id) + (0 + x|id)", "gaussian", "reml"),
    "departures": ("count ~ s(x, k=5) + s(x, k=5, by=g) + z + (1 + x|id)", "poisson", "reml"),
    "pooled": ("y ~ s(x, k=6) + z + (1|id)", "gaussian", FEW),
    "sampled": ("y ~ s(x, k=6) + z + (1|id)", "gaussian", bs.MCMC(draws=600)),
    "backfitted": ("event ~ lo(x, span=0.7) + z", "binomial", None),
}


@cache
def fitted(kind):
    return bs.fit(*MODELS[kind][:1], DATA, *MODELS[kind][1:], noise="plain", backend="numpy")


def mean_draws(fit, **values):
    return fit.draws(DATA.assign(**values)).mean(1)


@pytest.mark.parametrize("kind", MODELS)
def test_each_draw_is_the_mean_of_that_draw_over_the_rows(kind):
    def assert_near(draws, expected, within):
        # A criterion's draws lie about its own estimate, which the next test checks, and not about their mean.
        shift = 0 if fit.method in ("bayes", "mcmc") else np.mean(draws - expected)
        assert np.sqrt(np.mean((draws - expected - shift) ** 2)) < within * expected.std()

    fit = fitted(kind)
    level, base = mean_draws(fit, x=0.8), mean_draws(fit, x=0.3)
    assert_near(fit.effect("x").draws([0.8])[:, 0], level, 0.15)
    assert_near(fit.effect("x", reference=0.3).draws([0.8])[:, 0], level - base, 0.1)
    assert_near(fit.effect("x", reference=0.3, contrast="ratio").draws([0.8])[:, 0], level / base, 0.1)
    assert_near(fit.effect("x", derivative=1).draws([0.8])[:, 0], (mean_draws(fit, x=0.8001) - level) / 1e-4, 0.1)
    assert fit.effect("x").predict([0.8]).se[0] == pytest.approx(level.std(), rel=0.08)
    slope = (mean_draws(fit, x=DATA.x + 1e-5) - mean_draws(fit, x=DATA.x - 1e-5)) / 2e-5
    assert fit.average_slopes().se["x"] == pytest.approx(slope.std(), rel=0.08)


@pytest.mark.parametrize("kind", ["additive", "interacting", "departures", "random slopes", "backfitted"])
def test_a_point_estimate_is_exactly_the_mean_prediction(kind):
    fit = fitted(kind)

    def mean(**values):
        return fit.predict(DATA.assign(**values)).estimate.mean()

    assert_allclose(fit.effect("x").predict(AT).estimate, [mean(x=x) for x in AT], 1e-10)
    assert_allclose(fit.effect("x", {"z": 1}).predict(AT).estimate, [mean(x=x, z=1) for x in AT], 1e-10)
    assert_allclose(fit.average_slopes().estimate["z"], (mean(z=DATA.z + 1e-4) - mean(z=DATA.z - 1e-4)) / 2e-4, 1e-5)


def test_a_factor_has_its_levels_and_a_marginal_odds_ratio():
    fit = fitted("additive")
    risks = fit.effect("g").predict().estimate
    assert list(risks.index) == list("abc")
    odds = fit.effect("g", reference="b", contrast="odds_ratio").predict(band="simultaneous")
    assert_allclose(odds.estimate, np.exp(logit(risks) - logit(risks["b"])))
    assert odds.loc["b"].tolist() == [1, 0, 1, 1]


def test_with_all_else_held_it_is_the_prediction_and_the_odds_ratio_is_the_coefficients():
    fit, held = fitted("additive"), {"z": 0.5, "g": "b"}
    assert_allclose(fit.effect("x", held).predict(AT), fit.predict(pd.DataFrame({"x": AT, **held})))
    odds = fit.effect("z", {"x": 0.2, "g": "a"}, reference=0, contrast="odds_ratio").predict([1])
    assert_allclose(odds[["estimate", "lower", "upper"]].iloc[0], np.exp(fit.coefficients.loc["z"].drop("se")))


@pytest.mark.parametrize("asked", [{}, {"reference": 0.3, "contrast": "ratio"}, {"reference": 0.3}, {"derivative": 1}])
def test_a_simultaneous_band_holds_its_share_of_whole_draws(asked):
    curve = fitted("bayes").effect("x", **asked)
    band, draws, each = curve.predict(band="simultaneous"), curve.draws(), curve.predict()
    assert 0.94 < ((band.lower.values <= draws) & (draws <= band.upper.values)).all(1).mean() < 0.97
    assert ((band.lower <= each.lower) & (each.lower <= each.estimate) & (each.upper <= band.upper)).all()
    assert_allclose(curve.predict(band.index[[7]], band="simultaneous"), band.iloc[[7]], 1e-6)


@pytest.mark.parametrize("term", ["s(x, k=6)", "lo(x, span=0.6, degree=2)"])
def test_a_whole_curve_is_on_the_response_scale_and_says_so(term):
    fit = bs.fit(f"event ~ {term}", DATA, "binomial", "gcv")
    found = fit.curve().crossing(0.5, within=(0.3, 0.9))
    assert fit.predict([found.estimate]).estimate[0] == pytest.approx(0.5, abs=1e-3)
    assert "response scale" in str(found) and "logit" in str(fit.curve(scale="link").crossing(within=(0.3, 0.9)))
    chance, slope = fit.predict(AT).estimate, fit.curve(derivative=1, scale="link").predict(AT).estimate
    assert_allclose(fit.curve(derivative=1).predict(AT).estimate, chance * (1 - chance) * slope, 1e-6)
    ratio = fit.effect("x", reference=AT[0], contrast="ratio").predict(AT[1:])
    assert ratio.estimate[0] == pytest.approx(chance[1] / chance[0])
    assert_allclose(fit.average_slopes().estimate, fit.curve(derivative=1).predict(DATA.x).estimate.mean(), 0.02)


@pytest.mark.parametrize("scale", ["response", "link"])
def test_a_missing_value_keeps_its_place(scale):
    curve = fitted("additive").effect("x", scale=scale)
    assert curve.predict([np.nan]).isna().all(axis=None) and np.isnan(curve.draws([np.nan])).all()
    assert curve.predict([np.nan, 0.5]).estimate.isna().tolist() == [True, False]


def test_trials_count_as_their_rows():
    rows = DATA.assign(x=DATA.x.round(1))
    table = rows.groupby(["x", "g"], as_index=False).agg(event=("event", "mean"), trials=("event", "size"))
    fits = (bs.fit("event ~ x + g", *one) for one in [(rows, "binomial", "ml"), (table, "binomial", "ml", "trials")])
    assert_allclose(*(fit.effect("g").predict().estimate for fit in fits), 1e-6)
    table = table.assign(yes=(yes := (table.event * table.trials).round()), no=table.trials - yes)
    counted = bs.fit("cbind(yes, no) ~ x + g", table, "binomial", "ml")
    assert_allclose(counted.effect("g", at=table).predict(), counted.effect("g").predict())


def test_a_saved_model_takes_values_to_hold_or_rows_to_average_over(tmp_path):
    (fit := fitted("mixed counts")).save(tmp_path / "fit.bsm")
    loaded, both = bs.load(tmp_path / "fit.bsm"), {"band": "simultaneous"}
    assert_allclose(loaded.effect("x", DATA).predict(AT, **both), fit.effect("x").predict(AT, **both))
    assert_allclose(loaded.average_slopes(DATA), fit.average_slopes())
    held = loaded.effect("x", {"z": 0}, exclude=["random", "offset(log(w))"])
    assert_allclose(held.draws(AT), fit.draws({"x": AT, "z": [0, 0], "w": [1, 1]}, exclude="random"))
    assert_allclose(*(one.predict(DATA.head(), exclude="random", **both) for one in (loaded, fit)))
    with pytest.raises(bs.SmoothError, match="no rows in which to find z"):
        loaded.effect("x")


@pytest.mark.parametrize(
    "kind, name, asked, message",
    [
        ("additive", "X", {}, "Did you mean 'x'"),
        ("additive", "x", {"at": {"G": "a"}}, "Did you mean 'g'"),
        ("additive", "x", {"at": {"g": ["a", "b"]}}, "several rows, but not z"),
        ("additive", "g", {"derivative": 1}, "factor"),
        ("additive", "g", {"reference": "d"}, "no level"),
        ("additive", "x", {"contrast": "ratio"}, "reference"),
        ("additive", "x", {"exclude": "s(x)"}, "Nothing that is left"),
        ("random slopes", "x", {"reference": 0, "contrast": "odds_ratio"}, "Only a probability"),
    ],
)
def test_what_makes_no_sense_is_refused(kind, name, asked, message):
    with pytest.raises(bs.SmoothError, match=message):
        fitted(kind).effect(name, **asked)


def test_far_beyond_the_data_is_said_unless_the_curve_is_periodic_or_it_is_an_offset():
    fit = fitted("mixed counts")
    fit.predict(DATA.head(1).assign(x=1.3, w=1e5))
    bs.smooth(DATA.x, DATA.y, basis="cyclic", period=(0, 1), method="reml").predict([7])
    for ask in (lambda: fit.predict(DATA.head(1).assign(x=3)), lambda: fit.effect("z", {"x": 3})):
        with pytest.warns(bs.SmoothWarning, match="x is far beyond the data in 1 row: it reaches 3"):
            ask()
