"""Ordinary data whose posteriors are hard to sample, or to judge."""

import numpy as np
import pytest
from scipy.special import expit

import bayes_smooth as bs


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
