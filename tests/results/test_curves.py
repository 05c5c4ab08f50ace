import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import bayes_smooth as bs
from bayes_smooth.posterior.marginals import StudentMixture
from tests.simulated import table, wave


@given(
    st.integers(0, 999),
    st.sampled_from([3, 8, 200]),
    st.sampled_from([0.1, 0.5, 0.95, 0.999]),
    st.sampled_from([0.3, 5]),
)
def test_mixture_bounds_equal_a_root_finders(seed, dof, level, apart):
    rng = np.random.default_rng(seed)
    weights, centres, scales = rng.dirichlet(np.ones(5)), rng.normal(0, apart, (2, 5)), rng.lognormal(0, 0.5, (2, 5))
    band = StudentMixture(weights, centres, scales, dof).band(level)
    for row in range(2):
        for bound, share, outer in ((band.lower, (1 - level) / 2, min), (band.upper, (1 + level) / 2, max)):
            gap = lambda q: stats.t.cdf(q, dof, centres[row], scales[row]) @ weights - share  # noqa: B023, E731
            expected = outer(optimize.brentq(gap, -1e3, 1e3), weights @ centres[row])
            assert bound[row] == pytest.approx(expected, abs=1e-3 * band.se[row])


@pytest.mark.parametrize("method", ["bayes", "reml"])
def test_the_simultaneous_band_holds_its_share_of_whole_draws(method):
    curve = bs.smooth(*wave(), method=method).curve()
    x = np.linspace(*curve.predict().index[[0, -1]], 777)
    draws, band, point = curve.draws(x), curve.predict(x, 0.9, "simultaneous"), curve.predict(x, 0.9)
    assert ((band.lower.values <= draws) & (draws <= band.upper.values)).all(1).mean() == pytest.approx(0.9, abs=0.01)
    assert ((point.lower.values <= draws) & (draws <= point.upper.values)).mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "student", "negative_binomial"])
def test_the_prediction_band_holds_new_observations(family):
    data = pd.DataFrame(table(2600, family=family))
    band = bs.fit("y ~ s(a) + f", data[:2000], family, "reml").predict(data[2000:], 0.8, "prediction")
    y = data.y[2000:]
    # A count may fall on a bound.
    assert (
        ((band.lower < y) & (y < band.upper)).mean() - 0.05
        < 0.8
        < ((band.lower <= y) & (y <= band.upper)).mean() + 0.05
    )


@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ s(log(x + 1))", "y ~ x + I(x**2) + s(x, k=8)"])
@pytest.mark.parametrize("derivative", [1, 2])
def test_derivatives_equal_differences(formula, derivative):
    x, y = wave()
    fit, at = bs.fit(formula, {"x": x, "y": y}, method="reml"), np.array([0.21, 0.52, 0.77, 1.3])
    below = [fit.curve(derivative=derivative - 1).predict(at + step).estimate for step in (1e-3, -1e-3)]
    assert_allclose(
        fit.curve(derivative=derivative).predict(at).estimate, (below[0] - below[1]) / 2e-3, rtol=5e-3, atol=5e-3
    )


def test_landmark_intervals_cover():
    held = []
    for seed in range(40):
        curve = bs.smooth(*wave(300, seed), method=bs.Bayes(draws=500)).curve()
        found = curve.peak(), curve.trough(), curve.crossing(0, within=(0.2, 0.8))
        held.append([one.lower < truth < one.upper for one, truth in zip(found, (0.25, 0.75, 0.5), strict=True)])
    assert (np.mean(held, axis=0) >= 0.85).all()
    assert_allclose([one.estimate for one in curve.crossings(0.5)], [1 / 12, 5 / 12], atol=0.03)


def test_a_missing_landmark_is_said_plainly():
    x, y = wave()
    curve = bs.smooth(x, 10 * x + y / 10).curve()
    with pytest.warns(bs.SmoothWarning, match="do not establish a peak"):
        peak = curve.peak()
    assert np.isnan(peak.estimate) and not peak.supported and peak.probability < 0.05
    with pytest.warns(bs.SmoothWarning, match="crossing of 50"):
        assert np.isnan(curve.crossing(50).estimate)
    assert curve.crossings(50) == []


def test_a_cyclic_peak_may_sit_on_the_seam():
    x, y = wave(400)
    peak = bs.smooth((x - 0.25) % 1, y, basis="cyclic", period=(0, 1)).curve().peak()
    assert peak.supported and peak.upper - peak.lower < 0.15 and min(peak.estimate, 1 - peak.estimate) < 0.04


def test_a_cyclic_crossing_may_sit_on_the_seam():
    found = bs.smooth(*wave(400), basis="cyclic", period=(0, 1)).curve().crossings(0)
    assert len(found) == 2 and all(one.supported and 0.01 < one.upper - one.lower < 0.06 for one in found)


def test_dates_come_back_as_dates_in_their_zone():
    days = pd.date_range("2024-01-01", periods=200, tz="Europe/Paris")
    y = -(((np.arange(200) - 120) / 60) ** 2) + np.random.default_rng(0).normal(0, 0.1, 200)
    peak = bs.smooth(days, y, knots=["2024-02-01", "2024-04-01", "2024-06-01"]).curve().peak()
    assert peak.lower < peak.estimate < peak.upper and abs(peak.estimate - days[120]) < pd.Timedelta(days=4)
    assert str(peak.estimate.tz) == "Europe/Paris"


def test_a_difference_is_that_of_the_two_predictions():
    fit, at = bs.fit("y ~ f + s(a, by=f) + s(b)", table(), method="reml"), np.linspace(0.1, 0.9, 5)
    q, p = (fit.predict({"a": at, "b": at, "f": [level] * 5}) for level in "qp")
    gap = fit.difference("f", "q", "p")
    assert_allclose(gap.predict(at).estimate, q.estimate - p.estimate)
    assert_allclose(gap.predict(at).se, gap.draws(at).std(0), rtol=0.05)
    assert (gap.predict(at, band="simultaneous").lower < gap.predict(at).lower).all()
