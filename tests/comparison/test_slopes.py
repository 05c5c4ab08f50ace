import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_smooth as bs

X = np.linspace(0, 1, 300)
NOISE = np.random.default_rng(0).normal(0, 0.2, 300)


@pytest.mark.parametrize("smoother", [bs.smooth, lambda x, y: bs.loess(x, y, degree=2, span=0.4)])
def test_a_wave_rises_falls_and_rises(smoother):
    curve = smoother(X, 2 * np.sin(2 * np.pi * X) + NOISE).curve()
    slopes = curve.slopes()
    assert slopes["direction"].tolist() == ["rising", "falling", "rising"]
    assert 0.25 < slopes["start"][1] < 0.35 and 0.65 < slopes["end"][1] < 0.75
    assert curve.probability_rising(0.05, 0.35) == 1 and curve.probability_rising(0.3, 0.7) == 0
    assert curve.probability_rising(0.05, 0.35, throughout=True) < 0.01


def test_for_a_line_the_probability_is_that_of_the_t_test():
    y = 0.06 * X + NOISE
    expected = stats.linregress(X, y, alternative="less").pvalue
    assert bs.smooth(X, y, df=1, sigma="constant").curve().probability_rising(0, 1) == pytest.approx(expected, abs=0.02)


def test_no_slope_dates_and_bad_ends():
    assert bs.smooth(X, NOISE).curve().slopes().empty and bs.smooth(X, 0 * X + 5).curve().slopes().empty
    dates = pd.date_range("2020-01-01", periods=300)
    curve = bs.smooth(dates, 9 * X + NOISE).curve()
    assert curve.slopes().to_numpy().tolist() == [[dates[0], dates[-1], "rising"]]
    assert curve.probability_rising(dates[9], dates[99]) == 1
    with pytest.raises(bs.SmoothError, match="start before end"):
        curve.probability_rising(dates[99], dates[9])
