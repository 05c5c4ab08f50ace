"""The units of weights and of times change no fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from tests.responses import fitted, simulated


@pytest.mark.parametrize("unit", [1e-7, 1e7])
@pytest.mark.parametrize("keywords", [{}, {"family": "negative_binomial"}, {"zero": "~ 1"}], ids=str)
def test_a_rate_with_extra_dispersion_may_be_per_any_exposure(unit, keywords):
    data, keywords = pd.DataFrame(simulated("zero_negative_binomial", 200)), {"family": "poisson"} | keywords
    plain, rate = (
        bs.fit("y ~ a", data.assign(y=data.y / w, w=w), weights="w", method="reml", noise="auto", **keywords)
        for w in (1, unit)
    )
    assert_allclose(unit * rate.predict([0.5]), plain.predict([0.5]), rtol=1e-3)
    assert unit * rate.shapes["theta"] == pytest.approx(plain.shapes["theta"], rel=1e-2)


@pytest.mark.parametrize("unit", [1e-9, 1e5])
def test_the_weights_of_shares_may_have_any_size(unit):
    data = simulated("beta", 100)
    plain, weighted = (fitted("beta", data, "a", weights=np.full(100, w), method="reml") for w in (1, unit))
    assert_allclose(weighted.predict([0.5]), plain.predict([0.5]), rtol=1e-4)


def test_times_that_differ_by_rounding_are_tied():
    data = pd.DataFrame(simulated("cox", 100)).eval("time = ceil(10 * time)")
    whole, aged = data, data.eval("time = (60 * b + time / 10) - 60 * b")
    assert_allclose(*(fitted("cox", rows, "a", method="reml").coefficients for rows in (whole, aged)), rtol=1e-6)
