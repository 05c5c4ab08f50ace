"""Extra dispersion and sampling weights that the call does not state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, xlogy

import bayes_smooth as bs
from tests.simulated import in_ses

AT = np.linspace(0.02, 0.98, 30)
QUICK = {"method": "reml", "noise": "auto"}


def eta(x):
    return np.sin(5 * x)


def proportions(seed, correlation):
    rng = np.random.default_rng(seed)
    x, trials = rng.uniform(size=400), rng.integers(5, 60, 400)
    chance, size = expit(eta(x)), 1 / correlation - 1
    return x, rng.binomial(trials, rng.beta(chance * size, (1 - chance) * size)) / trials, trials


def test_counts_that_vary_too_much_get_the_negative_binomial_fit():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=300)
    y = rng.poisson(10 * np.exp(eta(x)) * rng.gamma(2, 1 / 2, 300))
    fit, told = (bs.smooth(x, y, family=family, **QUICK) for family in ("poisson", "negative_binomial"))
    assert in_ses(fit.predict(AT), told.predict(AT)) < 0.01
    assert "negative_binomial (log link)" in fit.summary() and not fit.check()
    assert "theta" not in bs.smooth(x, y, family="poisson", method="reml").shapes


def test_true_poisson_counts_of_a_wiggly_curve_stay_poisson():
    x, rngs = np.linspace(0, 1, 400), map(np.random.default_rng, range(10))
    fits = [bs.smooth(x, rng.poisson(30 * np.exp(np.sin(50 * x))), family="poisson", **QUICK) for rng in rngs]
    assert sum("theta" in fit.shapes for fit in fits) <= 1


def test_the_correlation_within_proportions_is_recovered_and_discounts_their_trials():
    x, y, trials = proportions(0, 0.15)
    fit = bs.smooth(x, y, weights=trials, family="binomial", **QUICK)
    told = bs.smooth(x, y, weights=trials / (1 + 0.15 * (trials - 1)), family="binomial", method="reml")
    assert_allclose(fit.predict(AT).se, told.predict(AT).se, rtol=0.1)
    assert "trials count for less" in fit.summary()


def test_a_prediction_band_of_proportions_holds_new_ones():
    x, y, trials = proportions(0, 0.15)
    fit = bs.fit("y ~ s(x)", {"x": x, "y": y, "trials": trials}, weights="trials", family="binomial", **QUICK)
    x, y, trials = proportions(1, 0.15)
    band = fit.predict({"x": x, "trials": trials}, band="prediction")
    assert 0.92 < np.mean((band.lower <= y) & (y <= band.upper)) < 0.995


def test_a_frequency_table_is_the_rows_that_it_counts():
    rng = np.random.default_rng(0)
    x = rng.integers(40, size=4000) / 39
    y = rng.binomial(1, expit(eta(x)))
    cells, counts = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)
    table = bs.smooth(*cells.T, weights=counts, family="binomial", k=10, **QUICK)
    assert in_ses(table.predict(AT), bs.smooth(x, y, family="binomial", k=10, **QUICK).predict(AT)) < 0.05


@pytest.mark.parametrize("are_whole", [False, True])
def test_the_size_of_sampling_weights_does_not_matter(are_whole):
    rng = np.random.default_rng(0)
    x, weights = rng.uniform(size=600), rng.lognormal(5, 0.5, 600)
    y, weights = rng.binomial(1, expit(eta(x))), weights.round() if are_whole else weights
    fit, tenfold = (bs.smooth(x, y, weights=by * weights, family="binomial", **QUICK) for by in (1, 10))
    told = bs.smooth(x, y, weights=weights * weights.sum() / (weights @ weights), family="binomial", method="reml")
    assert in_ses(fit.predict(AT), told.predict(AT)) < 0.01 and in_ses(tenfold.predict(AT), told.predict(AT)) < 0.01
    assert "sampling weights" in fit.summary()


def test_equal_sampling_weights_that_sum_to_one_are_no_weights():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=300)
    y = rng.binomial(1, expit(eta(x)))
    fit = bs.smooth(x, y, weights=np.full(300, 1 / 300), family="binomial", **QUICK)
    assert in_ses(fit.predict(AT), bs.smooth(x, y, family="binomial", **QUICK).predict(AT)) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_sparse_bursts_of_counts_are_dispersion_and_not_peaks(seed):
    rng = np.random.default_rng(seed)
    fit = bs.smooth(np.arange(100), (rng.uniform(size=100) < 0.15) * rng.poisson(20, 100), family="poisson")
    band = fit.predict([25, 50, 75])
    assert fit.edf < 6 and fit.shapes["theta"] < 0.3
    assert ((band.lower < 3) & (band.upper > 3) & (band.upper < 100)).all()


def test_a_few_wild_counts_are_not_interpolated():
    fit = bs.smooth(np.arange(10), [1, 40, 3, 0, 62, 2, 11, 90, 0, 25], family="poisson", **QUICK)
    assert fit.edf < 4 and "theta" in fit.shapes


def test_anova_gives_deviances_of_one_family():
    x = np.random.default_rng(0).uniform(size=200)
    data = {"x": x, "y": np.random.default_rng(1).poisson(np.exp(2 + eta(x)))}
    fits = [bs.fit(formula, data, "poisson", **QUICK) for formula in ("y ~ x", "y ~ s(x)")]
    assert ["theta" in fit.shapes for fit in fits] == [True, False]
    expected = [2 * (xlogy(data["y"], data["y"] / fit.fitted) - data["y"] + fit.fitted).sum() for fit in fits]
    assert_allclose(bs.anova(*fits).table.deviance, expected)
