"""Quantile curves, and prediction bands under noise that is not normal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_smooth as bs
from tests.simulated import in_ses

GRID, GAMMA = np.linspace(0.02, 0.98, 25), stats.gamma(2, scale=0.3)


def skewed(n, seed=0, law=GAMMA):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return (
        x,
        np.sin(5 * x) + (0.5 + x) * law.rvs(n, random_state=rng),
        lambda share: np.sin(5 * GRID) + (0.5 + GRID) * law.ppf(share),
    )


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("law", [GAMMA, stats.cauchy(0, 0.05)], ids=["skewed", "no mean"])
def test_a_quantile_curve_holds_the_truth_and_has_its_share_below_it(share, law):
    x, y, truth = skewed(1500, law=law)
    fit = bs.smooth(x, y, family=bs.Quantile(share))
    band = fit.predict(GRID, level=0.999, band="simultaneous")
    assert fit.converged and np.mean(y < fit.fitted) == pytest.approx(share, abs=0.02)
    assert ((band.lower < truth(share)) & (truth(share) < band.upper)).all() and band.se.mean() < 0.09


def test_a_quantile_follows_units_and_signs_and_is_saved(tmp_path):
    x, y, _ = skewed(300)
    fit, mirrored = bs.smooth(x, y, family=bs.Quantile(0.8)), bs.smooth(x, -100 * y, family=bs.Quantile(0.2))
    got, expected = mirrored.predict(GRID) / 100, fit.predict(GRID)
    assert in_ses(got.assign(estimate=-got.estimate), expected, ("estimate", "se")) < 1e-3
    fit.save(tmp_path / "m.bsm")
    assert_allclose(bs.load(tmp_path / "m.bsm").predict(GRID), expected)
    assert fit.tests().p_nonlinear["s(x)"] < 1e-6 and "0.8 quantile of y" in fit.report(compare=False)


def test_what_a_quantile_curve_cannot_do_is_refused():
    x, y, _ = skewed(60)
    for call, says in (
        (lambda: bs.Quantile(1), "share"),
        (lambda: bs.smooth(x, y, family=bs.Quantile(0.99)), "fewer than 2"),
        (lambda: bs.smooth(x, 0 * y, family=bs.Quantile(0.5)), "tied"),
        (lambda: bs.loess(x, y, family=bs.Quantile(0.5)), "needs splines"),
        (lambda: bs.smooth(x, y, family=bs.Quantile(0.5)).predict(band="prediction"), "no distribution"),
    ):
        with pytest.raises(bs.SmoothError, match=says):
            call()


def test_the_default_prediction_band_follows_skewed_noise_and_a_plain_one_does_not(tmp_path):
    (x, y, _), (new_x, new_y, _) = skewed(1000), skewed(10_000, seed=1)
    fit = bs.smooth(x, y)
    band, plain = (one.predict(new_x, band="prediction") for one in (fit, bs.smooth(x, y, noise="plain")))
    assert_allclose([np.mean(new_y < band.lower), np.mean(new_y > band.upper)], 0.025, atol=0.012)
    assert np.mean(new_y < plain.lower) < 0.005
    fit.save(tmp_path / "m.bsm")
    assert_allclose(bs.load(tmp_path / "m.bsm").predict(new_x[:5], band="prediction"), band[:5])
    together = bs.smooth_many(x, np.array([y, y, y])).predict(new_x[:5], band="prediction")
    assert_allclose(together["lower"][2], band.lower[:5])


def test_a_quantile_along_a_skewed_x_has_a_summary():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2, 80)
    assert bs.smooth(x, np.log(x) + rng.normal(size=80), family=bs.Quantile(0.5), k=6, method="reml").summary()
