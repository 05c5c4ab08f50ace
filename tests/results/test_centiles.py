import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_smooth as bs
from tests.responses import fitted, simulated

GRID = np.linspace(0.1, 0.9, 9)
LAWS = {
    "gaussian": lambda x: stats.norm(np.sin(5 * x), 0.2 + 0.6 * x),
    "skewed": lambda x: stats.gamma(2, np.sin(5 * x), 0.3),
    "gamma": lambda x: stats.gamma(5, 0, np.exp(np.sin(5 * x)) / 5),
    "poisson": lambda x: stats.poisson(8 * np.exp(np.sin(5 * x))),
}


def fit_of(name, n=1500):
    rng = np.random.default_rng(3)
    x = rng.uniform(size=n)
    return bs.smooth(x, LAWS[name](x).rvs(random_state=rng), family="gaussian" if name == "skewed" else name)


@pytest.mark.parametrize("name", LAWS)
def test_centiles_hold_the_true_quantiles_and_do_not_cross(name):
    fit, law = fit_of(name), LAWS[name](GRID)
    bands = {share: fit.quantile(share).predict(GRID, level=0.995) for share in (0.05, 0.5, 0.95)}
    for share, band in bands.items():
        assert ((band.lower <= law.ppf(share)) & (law.ppf(share) <= band.upper)).all()
        assert (abs(band.estimate - law.ppf(share)) <= 0.4 * law.std() + (name == "poisson")).all()
    assert (np.diff([band.estimate for band in bands.values()], axis=0) > 0).all()


@pytest.mark.parametrize("name", ["gaussian", "skewed", "gamma"])
def test_a_response_on_a_centile_curve_has_that_centile(name):
    fit = fit_of(name)
    table = fit.centile(GRID, fit.quantile(0.9).predict(GRID).estimate)
    assert_allclose(table.centile, 90, atol=0.5)
    assert_allclose(table.z, stats.norm.ppf(table.centile / 100))
    assert ((table.lower < table.z - 0.02) & (table.z + 0.02 < table.upper)).all()


def test_half_of_the_ties_count_as_below_and_missing_values_stay_missing():
    fit = fit_of("poisson")
    table, law = fit.centile([0.5, np.nan, 0.5], [14, 3, np.nan]), stats.poisson(fit.predict([0.5]).estimate[0])
    assert table.centile[0] == pytest.approx(100 * (law.cdf(13) + law.pmf(14) / 2), abs=0.1)
    assert table[1:].isna().all(axis=None)


@pytest.mark.parametrize("name", ["sinh_arcsinh", "beta", "zero_poisson", "ordinal"])
def test_about_the_right_share_of_new_rows_lie_below_a_centile_of_several_predictors(name):
    fit, new = fitted(name, simulated(name, 600), "s(a) + f", method="reml"), simulated(name, 400, seed=1)
    curve = fit.quantile(0.7).predict(new).estimate
    assert np.mean(new["y"] < curve) < 0.78 and np.mean(new["y"] <= curve) > 0.62
    assert fit.centile(new, new["y"]).centile.mean() == pytest.approx(50, abs=5)


def test_a_centile_reads_offsets_and_survives_saving(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(size=300), "base": rng.normal(size=300)})
    fit = bs.fit("y ~ s(x) + offset(base)", data.assign(y=data.base + data.x + rng.gamma(2, 0.3, 300)))
    fit.save(tmp_path / "model")
    new = {"x": [0.5, 0.5], "base": [0, 3]}
    own, saved = (one.quantile(0.9).predict(new) for one in (fit, bs.load(tmp_path / "model")))
    assert_allclose(own, saved)
    assert np.diff(own.estimate) == pytest.approx(3)


def test_a_chart_has_the_data_and_a_named_curve_for_each_share():
    (ax,) = fit_of("gaussian", 200).plot_centiles([0.1, 0.5, 0.9]).axes
    assert [text.get_text().strip() for text in ax.texts] == ["10", "50", "90"]
    assert len(ax.lines) == 4 and len(ax.lines[0].get_xdata()) == 200


def test_refusals_name_the_remedy():
    several = fitted("beta", simulated("beta", 100), "s(a) + f", method="reml")
    for call, words in (
        (lambda: fitted("cox", simulated("cox", 100), method="reml").quantile(0.5), "survival"),
        (lambda: several.quantile(90), "share"),
        (several.plot_centiles, "value of each in at"),
        (several.quantile(0.5).plot, "plot_centiles"),
        (lambda: several.centile({"a": [0.5], "f": ["p"]}, 8), "from 0 to 1"),
        (several.quantile(0.5).predict, "Pass a table"),
        (lambda: several.centile({"a": [0.5], "f": ["p"]}, [0.1, 0.2]), "one for each row"),
    ):
        with pytest.raises(bs.SmoothError, match=words):
            call()


def test_a_chart_of_one_group_shows_its_own_rows():
    data = simulated("beta", 100)
    (ax,) = fitted("beta", data, "s(a) + f", method="reml").plot_centiles(0.5, at={"f": "p"}).axes
    assert_allclose(ax.lines[0].get_ydata(), data["y"][data["f"] == "p"])


def test_a_transformed_response_is_read_from_the_rows():
    data = pd.DataFrame(simulated("gamma_scale", 200))
    fit = bs.fit("log(y) ~ s(a)", data, method="reml")
    assert_allclose(fit.centile(data).z, fit.residuals / fit.sigma, atol=1e-6)
    with pytest.raises(bs.SmoothError, match="leave y out"):
        fit.centile(data, data.y)


@pytest.mark.parametrize("effects", ["(1|g)", "(1 + a|g) + (1|h)", "(s(a)|g)"])
@pytest.mark.parametrize("is_skewed", [False, True])
def test_a_new_groups_effect_is_part_of_the_spread_of_its_centiles(effects, is_skewed):
    rng = np.random.default_rng(0)
    a, g, h = rng.uniform(size=600), np.arange(600) // 10, np.arange(600) % 20
    y = (
        rng.normal(size=60)[g] * (1 + a)
        + rng.normal(size=20)[h] / 4
        + rng.gamma(*[(400, 0.05), (1, 1)][is_skewed], 600)
    )
    fit = bs.fit(f"y ~ a + {effects}", {"a": a, "g": g, "h": h, "y": y}, method="reml", noise="auto")
    assert (fit.smoother.residual_law is not None) == is_skewed
    new = {"a": [0.1, 0.9, 0.9], "g": [-1, -1, -2], "h": [0, 0, -1]}
    found, band = fit.quantile(0.9).predict(new), fit.predict(new, 0.8, "prediction")
    assert (abs(found.estimate - band.upper) < 0.05 * band.se).all() and (found.se < 0.3 * band.se).all()
    assert_allclose(fit.centile(new, found.estimate).centile, 90)


def test_a_binomial_response_may_be_given_by_its_labels():
    x = np.linspace(0, 1, 40)
    fit = bs.fit("y ~ x", {"x": x, "y": pd.Categorical(["ill", "well"] * 20, ["well", "ill"])}, "binomial", "ml")
    assert_allclose(fit.centile(x[:2], ["ill", "well"]), fit.centile(x[:2], [1, 0]))
    with pytest.raises(bs.SmoothError, match="dead"):
        fit.centile([0.5], "dead")


def test_outside_least_squares_a_group_that_was_not_fitted_has_no_centiles():
    data = pd.DataFrame(simulated("sinh_arcsinh", 200, spread=2))
    fit = bs.fit("y ~ s(a) + (1|g)", data, "sinh_arcsinh", "reml")
    assert fit.centile(data).z.std() == pytest.approx(1, abs=0.1)
    with pytest.raises(bs.SmoothError, match="prediction"):
        fit.centile(data.assign(g=-1))
