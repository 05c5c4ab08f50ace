"""A regular wave that the usual penalty would smooth away."""

import numpy as np
import pytest
from scipy.signal import lfilter

import bayes_smooth as bs

FOLLOWED = "includes a regular wave"


def seasonal(x, cycles=32):
    return 2 * x + 0.5 * np.sin(2 * np.pi * cycles * x + 1)


def covered(band, truth):
    return np.mean((band.lower < truth) & (truth < band.upper))


@pytest.fixture(scope="module")
def series():
    x = np.linspace(0, 1, 500)
    y = seasonal(x) + np.random.default_rng(0).normal(0, 0.4, 500)
    return x, y, bs.smooth(x, y)


@pytest.mark.parametrize("case", ["even", "uneven", "correlated", "beside another"])
def test_the_curve_follows_it_on_few_degrees_of_freedom(case):
    rng = np.random.default_rng(1)
    x, z = np.sort(rng.uniform(size=500)) if case == "uneven" else np.linspace(0, 1, 500), rng.uniform(size=500)
    truth = seasonal(x) + z**2 * (case == "beside another")
    y = truth + lfilter([0.35], [1, -0.5 * (case == "correlated")], rng.normal(size=500))
    fit = bs.fit("y ~ s(x)" + " + s(z)" * (case == "beside another"), {"x": x, "y": y, "z": z})
    assert FOLLOWED in fit.summary() and fit.edf < 15
    assert np.std(fit.fitted - truth) < 0.1 and covered(fit.predict(band="simultaneous"), truth) == 1


def test_it_goes_on_beyond_the_data_and_in_a_saved_model(series, tmp_path):
    fit, later = series[2], np.linspace(0.99, 1.1, 5000)
    band = fit.predict(later)
    assert np.abs(band.estimate - seasonal(later)).max() < 0.25 and covered(band, seasonal(later)) > 0.9
    slopes = fit.curve(derivative=1).predict(later).estimate.to_numpy()
    assert slopes[600:-1] == pytest.approx(np.gradient(band.estimate, later)[600:-1], abs=0.05)
    assert fit.predict(later[:3]).to_numpy() == pytest.approx(band[:3].to_numpy(), rel=1e-9)
    fit.save(tmp_path / "model.bsm")
    assert bs.load(tmp_path / "model.bsm").predict(later).to_numpy() == pytest.approx(band.to_numpy(), rel=1e-9)


def test_units_order_and_company_do_not_matter(series):
    (x, y, fit), order = series, np.random.default_rng(0).permutation(500)
    moved = bs.smooth(2000 + 40 * x[order], 1e3 * y[order])
    assert moved.fitted / 1e3 == pytest.approx(fit.fitted[order], abs=1e-5)
    others = 2 * x + np.random.default_rng(1).normal(0, 0.4, (4, 500))
    assert bs.smooth_many(x, np.vstack([y, others])).predict(x)["estimate"][0] == pytest.approx(fit.fitted)


@pytest.mark.parametrize("change", ["stops", "slips", "wanders"])
def test_the_band_allows_for_one_that_is_not_quite_regular(change):
    x, shares = np.arange(600.0), []
    phase = x / 3 + {"stops": 0, "slips": x > 300, "wanders": 0.6 * np.sin(x / 70)}[change]
    truth = 0.55 * np.sin(phase) * (x < 400 if change == "stops" else 1)
    for seed in range(6):
        fit = bs.smooth(x, truth + np.random.default_rng(seed).normal(0, 0.5, 600))
        shares.append(covered(fit.predict(), truth))
    assert np.mean(shares) > 0.85


def test_a_strong_one_is_followed_as_any_curve_is():
    x = np.arange(400.0)
    fit = bs.smooth(x, np.sin(x / 2.5) + np.random.default_rng(0).normal(0, 0.01, 400))
    assert FOLLOWED not in fit.summary() and covered(fit.predict(), np.sin(x / 2.5)) > 0.9


def test_gaps_at_weekends_do_not_alias_the_week():
    x = np.flatnonzero(np.arange(700) % 7 < 5)
    fit = bs.smooth(x, 0.6 * np.sin(2 * np.pi * x / 7) + np.random.default_rng(0).normal(0, 0.5, 500), k=10)
    assert float(fit.check().findings[0].statement.split()[3]) == pytest.approx(x.max() / 7, abs=0.2)


def test_correlated_noise_is_not_taken_for_one():
    rng, x = np.random.default_rng(2), np.linspace(0, 1, 300)
    for _ in range(10):
        fit = bs.smooth(x, x + lfilter([1], [1, -0.8], rng.normal(size=300)))
        assert FOLLOWED not in fit.summary() and "regular wave" not in [one.name for one in fit.check()]


def test_one_that_is_too_quick_or_is_not_left_to_the_data_is_reported(series):
    x = np.linspace(0, 1, 1400)
    weekly = bs.smooth(x, seasonal(x, 200) + np.random.default_rng(3).normal(0, 0.4, 1400))
    for fit, cycles in ((weekly, "200.0"), (bs.smooth(*series[:2], k=10), "32.0")):
        (finding,) = fit.check()
        assert finding.name == "regular wave" and finding.serious and f"{cycles} regular cycles" in finding.statement
