"""Nodes on the expected quadratic, against a grid and against the sampler."""

import warnings

import numpy as np
import pytest
from scipy.special import expit

import bayes_smooth as bs
from tests.simulated import in_ses


def test_a_skewed_posterior_equals_a_grid_where_the_modes_quadratic_is_wrong():
    x, y = np.linspace(-1, 1, 12), np.array([1, 2, 0, 1, 3, 2, 2, 3, 2, 4, 3, 5])
    a, b = (grid.ravel() for grid in np.meshgrid(np.linspace(-2, 2, 400), np.linspace(-1.5, 4, 400)))
    eta = a[:, None] + b[:, None] * x
    weights = np.exp((y * eta - np.exp(eta)).sum(1))
    fit, mode = (bs.fit("y ~ x", {"x": x, "y": y}, "poisson", method) for method in ("bayes", "reml"))
    assert fit.smoother.sampling is None
    for scale, values in (("link", eta), ("response", np.exp(eta))):
        mean = np.average(values, 0, weights)
        lower, upper = np.quantile(values, [0.025, 0.975], 0, weights=weights, method="inverted_cdf")
        se = np.sqrt(np.average((values - mean) ** 2, 0, weights))
        expected = {"estimate": mean, "se": se, "lower": lower, "upper": upper}
        assert in_ses(fit.predict(scale=scale), expected) < 0.05 < 0.25 < in_ses(mode.predict(scale=scale), expected)
    assert fit.fitted == pytest.approx(mean, rel=0.005)
    drawn = fit.smoother.training.model.sample.design.times(fit.smoother.posterior.draws.coefficients)[:, 0]
    assert np.mean((drawn - drawn.mean()) ** 3) / drawn.std() ** 3 < -0.2


@pytest.mark.parametrize(
    ("family", "n"), [("binomial", 400), ("poisson", 120), ("negative_binomial", 400), ("gamma", 100), ("student", 400)]
)
def test_the_nodes_equal_the_sampler(family, n):
    rng = np.random.default_rng(1)
    a, b = rng.uniform(size=(2, n))
    eta = np.sin(6 * a) + b / 2
    y = {
        "binomial": rng.binomial(1, expit(eta)),
        "poisson": rng.poisson(np.exp(eta + 0.5)),
        "negative_binomial": rng.negative_binomial(3, 3 / (3 + np.exp(eta + 1))),
        "gamma": rng.gamma(4, np.exp(eta)),
        "student": eta + 0.4 * rng.standard_t(3, n),
    }[family]
    data, methods = {"a": a, "b": b, "y": y}, ("bayes", bs.MCMC(draws=12_000))
    ours, theirs = (bs.fit("y ~ s(a, k=8) + s(b, k=6)", data, family, method) for method in methods)
    assert ours.smoother.sampling is None
    for band, expected in (
        (ours.predict(), theirs.predict()),
        (ours.curve("s(b)").predict(), theirs.curve("s(b)").predict()),
    ):
        assert in_ses(band, expected, ["estimate", "se"]) < 0.07 and in_ses(band, expected) < 0.2
    for name in {"sigma", "theta", "nu"} & set(theirs.smoothness_draws()):
        found, drawn = (np.log(fit.smoothness_draws()[name]) for fit in (ours, theirs))
        assert abs(found.mean() - drawn.mean()) < 0.2 * drawn.std() and found.std() == pytest.approx(
            drawn.std(), rel=0.15
        )


@pytest.mark.parametrize("family", ["binomial", "negative_binomial"])
def test_a_posterior_that_sets_out_from_a_rough_mode_has_the_tests_of_reml(family):
    rng = np.random.default_rng(2)
    a, b = rng.uniform(size=(2, 2000))
    eta = np.sin(6 * a) + b / 4
    y = rng.binomial(1, expit(eta)) if family == "binomial" else rng.negative_binomial(3, 3 / (3 + np.exp(eta)))
    bayes, reml = (
        bs.fit("y ~ s(a, k=10) + s(b, k=6)", {"a": a, "b": b, "y": y}, family, method) for method in ("bayes", "reml")
    )
    rough, exact = (fit.smoother.training.choice.mode for fit in (bayes, reml))
    assert rough.polished() is not rough and exact.polished() is exact
    assert rough.misfit() == pytest.approx(exact.misfit(), abs=0.1)
    assert rough.polished().coefficients == pytest.approx(exact.coefficients, abs=1e-3)
    assert np.log(bayes.tests().p_effect.to_numpy()) == pytest.approx(np.log(reml.tests().p_effect), rel=1e-3)


def test_a_level_whose_rows_disagree_is_left_to_the_sampler():
    rng = np.random.default_rng(1)
    x, is_rare = rng.uniform(size=600), np.arange(600) < 4
    y = np.append([0, 0.1, 5, 5.1], 0.4 * rng.standard_t(3, 596))
    data = {"x": x, "y": y, "h": np.where(is_rare, "b", "a")}
    with warnings.catch_warnings(action="ignore", category=bs.SmoothWarning):
        fit = bs.fit("y ~ x + h", data, "student", bs.Bayes(draws=40), backend="numpy")
    assert fit.smoother.sampling is not None


def test_a_stretch_of_zeros_is_left_to_the_sampler():
    x = np.linspace(0, 1, 200)
    y = np.random.default_rng(0).poisson(np.exp(2 - 60 * (x - 0.25) ** 2))
    assert "Collapsed sampler with HMC" in bs.smooth(x, y, family="poisson", k=8).summary()


def test_nodes_that_promise_a_perfect_fit_give_way_to_the_sampler():
    rng = np.random.default_rng(27)
    y = np.exp(2 * rng.normal(size=30)) * rng.gamma(5, 0.2, 30)
    with warnings.catch_warnings(action="ignore", category=bs.SmoothWarning):
        fit = bs.smooth(np.arange(30) // 3, y, family="gamma", method=bs.Bayes(draws=400), backend="numpy")
    assert fit.sigma > 0.5
