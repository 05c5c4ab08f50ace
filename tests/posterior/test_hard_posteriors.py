"""Ordinary data whose posteriors are hard to sample, or to judge."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import bayes_smooth as bs
from tests.simulated import in_ses


def test_a_slope_that_is_zero_in_some_rows_is_no_sign_of_trouble():
    rng = np.random.default_rng(0)
    day, who = np.tile(np.arange(8.0), 15), np.arange(15).repeat(8)
    y = rng.normal(0, 2, 15)[who] + rng.normal(1, 0.5, 15)[who] * day + rng.normal(size=120)
    fit = bs.fit("y ~ day + (1|who) + (0 + day|who)", {"y": y, "day": day, "who": who}, method="mcmc")
    assert fit.converged
    assert fit.smoother.sampling.curve_ess > 1000


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "binomial"])
def test_outcomes_that_are_off_and_then_switch_on(family):
    rng = np.random.default_rng(7)
    day = rng.uniform(0, 30, 600)
    rate = np.exp(-7 + 9.5 * expit(0.7 * (day - 18)))
    scatter = rng.gamma(3, 1 / 3, 600) if family == "negative_binomial" else 1
    y = rng.binomial(1, rate / (1 + rate)) if family == "binomial" else rng.poisson(rate * scatter)
    fit, reml = (bs.smooth(day, y, family=family, method=method) for method in ("bayes", "reml"))
    assert fit.converged
    assert 1e-6 < fit.predict([1]).upper[0] < 0.5
    assert abs(fit.coefficients.estimate.item() - reml.coefficients.estimate.item()) < 3 * reml.coefficients.se.item()


def test_columns_that_the_rows_barely_see_do_not_upset_the_sampler():
    rng = np.random.default_rng(1)
    x = rng.uniform(25, 70, 36).round(1)
    y = 0.5 * x**2 + rng.normal(0, x**2 / 15)
    nodes, drawn = (bs.smooth(x, y, method=method, backend="numpy") for method in ("bayes", "mcmc"))
    assert drawn.converged and drawn.sigma == pytest.approx(nodes.sigma, rel=0.02)


@pytest.mark.parametrize("formula", ["y ~ s(t, k=8)", "y ~ s(t, k=8) + s(z, k=5)"])
def test_the_sampler_averages_over_correlations_that_the_rows_leave_open(formula):
    rng = np.random.default_rng(3)
    t, z = np.arange(80.0), rng.uniform(size=80)
    data = {"t": t, "z": z, "y": np.sin(t / 15) + lfilter([0.4], [1, -0.5], rng.normal(size=80))}
    nodes, drawn = (bs.fit(formula, data, method=method, backend="numpy") for method in ("bayes", "mcmc"))
    assert drawn.converged and len(np.unique(drawn.smoother.posterior.draws.serial)) > 3
    assert in_ses(nodes.predict(), drawn.predict(), ["estimate", "se"]) < 0.1
