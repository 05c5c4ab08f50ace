"""Forecasts against the conditional normal law, worked out with dense matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import ndtr
from scipy.stats import poisson

import bayes_smooth as bs

T = np.arange(150.0)


def errors(rho, seed=0, shape=150):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=shape))


def universal_kriging(y, covariance, sigma):
    """The mean and sd of each later value of a line plus errors, given `y`."""
    n, columns = len(y), np.vander(np.arange(len(covariance)), 2)
    solved, gain = (
        np.linalg.solve(covariance[:n, :n], columns[:n]),
        np.linalg.solve(covariance[:n, :n], covariance[:n, n:]).T,
    )
    spread, rest = np.linalg.inv(columns[:n].T @ solved), columns[n:] - gain @ columns[:n]
    variance = 1 - np.vecdot(gain, covariance[n:, :n]) + np.vecdot(rest @ spread, rest)
    return rest @ spread @ solved.T @ y + gain @ y, sigma * np.sqrt(variance)


@pytest.mark.parametrize("rho", [0.8, -0.6])
def test_a_stated_series_is_kriged(rho):
    y = 0.02 * T + errors(rho)
    fit, lags = bs.fit("y ~ t", {"t": T, "y": y}, ar="t", method="reml"), abs(np.subtract.outer(*[np.arange(154)] * 2))
    mean, sd = universal_kriging(y, fit.shapes["rho"] ** lags, fit.sigma)
    got = fit.predict(150 + np.arange(4), band="prediction")
    assert_allclose(got.estimate, mean, atol=1e-8)
    assert_allclose(got.se, sd, 0.015)
    assert fit.predict([149], band="prediction").estimate[0] == pytest.approx(fit.predict([149]).estimate[0])


def test_white_noise_is_filtered_out_of_the_last_residuals():
    y = 0.02 * T + errors(0.85) + 1.5 * errors(0, 1)
    fit = bs.fit("y ~ t", {"t": T, "y": y}, method="reml", noise="auto", sigma="constant")
    (sharing,), lags = (
        fit.smoother.training.choice.serial.rivals.sharings,
        abs(np.subtract.outer(*[np.arange(152)] * 2)),
    )
    mean, sd = universal_kriging(y, np.where(lags, sharing.share * sharing.correlation(lags), 1), fit.sigma)
    got = fit.predict([150, 151], band="prediction")
    assert 0.3 < sharing.share < 0.95
    assert_allclose(got.estimate, mean, atol=1e-4)
    assert_allclose(got.se, sd, 0.015)


def test_each_subject_goes_on_from_its_own_end_and_a_saved_model_does_too(tmp_path):
    noise, heights = errors(0.8, 2, (30, 41)), np.random.default_rng(3).normal(0, 2, (30, 1))
    data = pd.DataFrame(
        {"id": np.arange(30).repeat(41), "day": np.tile(np.arange(41), 30), "y": (noise + heights).ravel()}
    )
    fit, ahead = bs.fit("y ~ (1|id)", data[data.day < 40], ar="day|id"), data[data.day == 40]
    got, timeless = (fit.predict(new, band="prediction") for new in (ahead, ahead[["id"]]))
    assert np.std(got.estimate - heights[:, 0] - 0.8 * noise[:, 39]) < 0.25
    assert_allclose(got.se, 1, 0.1)
    assert (timeless.se > 1.5).all()
    stranger = pd.DataFrame({"id": [99], "day": [40]})
    assert_allclose(fit.predict(stranger, band="prediction"), fit.predict(stranger[["id"]], band="prediction"))
    fit.save(tmp_path / "fit.bsm")
    assert_allclose(bs.load(tmp_path / "fit.bsm").predict(ahead, band="prediction"), got)


def test_counts_go_on_from_a_high_run_and_stay_whole():
    scores = 0.6 * errors(0.8, 4)
    scores[-3:] = 2
    fit = bs.fit("y ~ t", {"t": T, "y": poisson.ppf(ndtr(scores), 20)}, "poisson", "reml", ar="t")
    soon, later = fit.predict([150, 220], band="prediction").to_numpy()
    assert soon[0] > fit.predict([150]).estimate[0] + 3 and soon[1] < 0.85 * later[1]
    assert (soon[2:] % 1 == 0).all()
