import numpy as np
import pytest
from definitions import likelihood
from numpy.testing import assert_allclose

import bayes_smooth as bs

DRAW = {
    "binomial": lambda rng, eta: rng.binomial(1, 1 / (1 + np.exp(-eta))),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "gamma": lambda rng, eta: rng.gamma(3, np.exp(eta) / 3),
}


def outcomes(family, n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return x, DRAW[family](rng, np.sin(6 * x))


@pytest.mark.parametrize("family", DRAW)
@pytest.mark.parametrize("n, within", [(150, 1e-3), (4000, 0.02)])
def test_local_likelihood_is_its_definition(family, n, within):
    x, y = outcomes(family, n)
    fit = bs.loess(x, y, span=0.5, family=family)
    estimate, sd, influence = np.array([likelihood(family, x, y, target, span=0.5) for target in x[:8]]).T
    got = fit.predict(x[:8], scale="link")
    assert np.max(abs(got.estimate - estimate) / got.se) < within
    assert_allclose(got.se, fit.sigma * sd, rtol=within)
    assert_allclose(fit.leverage[:8], influence, rtol=within)
    assert fit.sigma == pytest.approx(3**-0.5 if family == "gamma" else 1, rel=0.15)


def test_cross_validated_deviance_is_close_to_refitting():
    x, y = outcomes("poisson", 80)
    left_out = np.array(
        [likelihood("poisson", np.delete(x, i), np.delete(y, i), x[i], bandwidth=0.4)[0] for i in range(80)]
    )
    deviance = 2 * (y * (np.log(np.maximum(y, 1)) - left_out) - y + np.exp(left_out))
    fit = bs.loess(x, y, bandwidth=0.4, family="poisson")
    (row,) = fit.path(bandwidth=[0.4]).itertuples()
    assert row.cv == pytest.approx(deviance.mean(), rel=0.01)
    assert_allclose(
        [row.gcv, row.gcv_squared], 80 * np.array([fit.deviance, sum(fit.residuals**2)]) / (80 - fit.edf) ** 2
    )


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("formula", ["y ~ lo(x, span=0.2)", "y ~ lo(x, span=0.2) + z"])
def test_a_window_of_zeros_gives_a_small_positive_mean(family, formula):
    x, y = outcomes(family, 300)
    data = {"x": x, "y": y * (x > 0.5), "z": np.arange(300) % 2}
    got = bs.fit(formula, data, family=family).predict({"x": [0.2], "z": [0]}).iloc[0]
    assert 0 <= got.lower < got.estimate < 0.03 < got.upper < np.inf


def test_separated_outcomes_give_probabilities():
    x = np.linspace(0, 1, 60)
    got = bs.loess(x, x > 0.5, family="binomial").predict([0.1, 0.9])
    assert 0 < got.estimate[0] < 0.1 and 0.9 < got.estimate[1] < 1


def test_an_exposure_is_a_weight_on_the_rate():
    x, y = outcomes("poisson", 100)
    hours = np.random.default_rng(1).uniform(1, 3, 100)
    fit = bs.fit("y ~ lo(x, span=0.5) + offset(log(hours))", {"x": x, "y": y, "hours": hours}, family="poisson")
    rate = bs.loess(x, y / hours, span=0.5, family="poisson", weights=hours)
    assert_allclose(fit.fitted, hours * rate.fitted, rtol=1e-6)
    assert_allclose(fit.predict({"x": [0.5], "hours": [10]}), 10 * rate.predict([0.5]), rtol=1e-6)


@pytest.mark.parametrize("family", [bs.Binomial("probit"), bs.Poisson("sqrt"), bs.Gamma("inverse")], ids=str)
def test_a_line_on_another_link_is_reproduced(family):
    x = np.linspace(0, 1, 50)
    fit = bs.loess(x, family.mean(0.5 + x), span=0.3, family=family, weights=np.full(50, 20))
    assert_allclose(fit.predict(scale="link").estimate, 0.5 + x, atol=1e-4)


def test_the_negative_binomial_finds_its_theta():
    rng = np.random.default_rng(3)
    x = rng.uniform(size=1500)
    y = rng.poisson(rng.gamma(4, 5 * np.exp(np.sin(6 * x)) / 4))
    fit = bs.loess(x, y, span=0.25, family="negative_binomial")
    assert fit.shapes["theta"] == pytest.approx(4, rel=0.2)
    band = fit.predict(x[:200], band="prediction")
    assert 0.93 < np.mean((band.lower <= y[:200]) & (y[:200] <= band.upper)) < 1
