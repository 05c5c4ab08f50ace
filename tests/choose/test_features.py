import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import expit

import bayes_smooth as bs
from bayes_smooth.choose import profiles

QUICK = bs.Bayes(draws=1000)


def bump(x, centre, sd):
    return np.exp(-(((x - centre) / sd) ** 2) / 2)


def said(fit):
    return " ".join(str(fit).split())


def test_a_narrow_peak_beside_a_term_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 4000))
    y = 1.5 * bump(x, 0.73, 0.0015) + np.cos(4 * z) + rng.normal(0, 0.15, 4000)
    fit = bs.fit("y ~ s(x) + s(z)", {"x": x, "z": z, "y": y}, method=QUICK)
    assert_allclose(fit.curve("s(x)").predict([0.2, 0.72, 0.73]).estimate, [0, 0, 1.5], atol=0.15)
    assert fit.sigma == pytest.approx(0.15, rel=0.03)
    assert "finer basis around x = 0.7" in said(fit)
    assert "uneven" not in said(fit)
    assert not fit.check()


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_narrow_peak_is_found_in_other_families(family):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=4000)
    eta = -1.5 + 4 * bump(x, 0.3, 0.005)
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))
    top, flat = bs.smooth(x, y, family=family, method=QUICK).predict([0.3, 0.7], scale="link").itertuples()
    assert top.estimate == pytest.approx(2.5, abs=0.9)
    assert flat.estimate == pytest.approx(-1.5, abs=0.2)


def test_a_faint_peak_on_a_line_is_followed_better_than_by_an_even_penalty():
    x, grid, errors = np.linspace(0, 1, 1000), np.linspace(0, 1, 200), []
    for seed in range(10):
        y = x + 0.5 * bump(x, 0.6, 0.02) + np.random.default_rng(seed).normal(0, 0.3, 1000)
        fits = bs.smooth(x, y), bs.smooth(x, y, adaptive=False)
        errors.append([fit.predict(grid).estimate - grid - 0.5 * bump(grid, 0.6, 0.02) for fit in fits])
    own, even = np.mean(np.square(errors), (0, 2))
    assert own < 0.55 * even


@pytest.mark.parametrize("seed", range(4))
def test_a_small_jump_is_found_and_its_band_stays_in_proportion(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=400)
    fit = bs.smooth(x, np.sin(3 * x) + (x > 0.4) + rng.normal(0, 0.3, 400))
    assert_allclose(fit.predict([0.37, 0.43]).estimate, np.sin([1.11, 1.29]) + np.arange(2), atol=0.25)
    assert fit.predict(np.linspace(0.3, 0.5, 500)).se.max() < 1


@pytest.mark.parametrize("seed", range(4))
def test_one_wild_row_is_reported_and_not_taken_for_a_feature(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=300)
    fit = bs.smooth(x, np.sin(6 * x) + rng.normal(0, 0.1 + 0.6 * x**2) + 100 * (np.arange(300) == 0))
    assert "finer basis" not in said(fit) and "Outliers:" in said(fit)


@pytest.mark.parametrize("seed", [1, 5])
def test_a_tall_peak_survives_among_spells_of_correlated_noise(seed):
    x, errors = np.arange(1000.0), lfilter([0.3], [1, -0.6], np.random.default_rng(seed).normal(size=1000))
    assert bs.smooth(x, 6 * np.exp(-(((x - 500) / 6) ** 2)) + errors).predict([500]).estimate.item() > 5


def test_a_peak_on_replicates_is_no_outlier_and_its_band_stays_in_proportion():
    x, rng = np.repeat(np.arange(100.0), 5), np.random.default_rng(14)
    peak = 2 * np.exp(-(((x - 50) / 0.8) ** 2))
    assert bs.smooth(x, rng.poisson(5 * np.exp(peak)), family="poisson").predict([50]).estimate.item() > 30
    assert bs.smooth(x, peak + rng.normal(0, 0.3, 500)).predict(np.linspace(45, 55, 101)).se.max() < 0.8


def test_several_peaks_each_get_knots_and_can_be_saved(tmp_path):
    rng = np.random.default_rng(1)
    x, centres = np.linspace(0, 1, 3000), np.array([0.15, 0.45, 0.9])
    fit = bs.smooth(x, bump(x[:, None], centres, 0.002) @ [2, -1, 1.5] + rng.normal(0, 0.1, 3000))
    assert_allclose(fit.predict(centres).estimate, [2, -1, 1.5], atol=0.15)
    assert fit.edf < 60
    fit.save(tmp_path / "fit.bsm")
    assert_allclose(bs.load(tmp_path / "fit.bsm").predict(centres), fit.predict(centres))


def test_a_peak_is_found_beside_many_random_intercepts():
    rng = np.random.default_rng(0)
    x, g = rng.uniform(size=1500), np.arange(1500) % 500
    y = 2 * np.exp(-(((x - 0.4) / 0.006) ** 2)) + rng.normal(size=500)[g] + rng.normal(0, 0.1, 1500)
    fit = bs.fit("y ~ s(x) + (1|g)", {"x": x, "g": g, "y": y})
    assert "finer basis around x = 0.4" in said(fit) or "finer basis around x = 0.39" in said(fit)


def test_a_profile_whose_search_ends_off_a_peak_is_not_used(monkeypatch):
    hessian = profiles._Joint.hessian
    monkeypatch.setattr(profiles, "minimise", lambda moved, start, *_: (start, False))
    monkeypatch.setattr(profiles._Joint, "hessian", lambda self: -hessian(self))
    x = np.linspace(0, 1, 200)
    fit = bs.smooth(x, np.sin(9 * x**3) + np.random.default_rng(0).normal(0, 0.1, 200), adaptive=True)
    assert np.isfinite(fit.edf) and "adaptive" not in said(fit)


def test_a_peak_in_one_group_is_found():
    rng = np.random.default_rng(2)
    x, is_second = rng.uniform(size=4000), np.arange(4000) % 2
    y = x + is_second * 2 * bump(x, 0.6, 0.003) + rng.normal(0, 0.2, 4000)
    fit = bs.fit("y ~ g + s(x, by=g)", {"x": x, "g": np.where(is_second, "b", "a"), "y": y}, method=QUICK)
    assert_allclose(fit.predict({"x": [0.6, 0.6], "g": ["a", "b"]}).estimate, [0.6, 2.6], atol=0.2)


def test_a_narrow_peak_is_found_in_a_dask_frame():
    dd = pytest.importorskip("dask.dataframe")
    rng = np.random.default_rng(0)
    x = rng.uniform(size=110_000)
    table = pd.DataFrame({"x": x, "y": x + bump(x, 0.4, 0.0003) + rng.normal(0, 0.2, len(x))})
    fit = bs.fit("y ~ s(x)", dd.from_pandas(table, npartitions=3))
    assert_allclose(fit.predict({"x": [0.39, 0.4]}).estimate, [0.39, 1.4], atol=0.1)


@pytest.mark.parametrize("kind", ["outliers", "loud stretch", "correlated"])
def test_noise_is_not_taken_for_a_feature(kind):
    x, count = np.linspace(0, 1, 800), 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        noise = {
            "outliers": rng.standard_t(2, 800),
            "loud stretch": rng.normal(size=800) * (1 + 6 * bump(x, 0.5, 0.02)),
            "correlated": lfilter([0.6], [1, -0.8], rng.normal(size=800)),
        }[kind]
        count += "finer basis" in said(bs.smooth(x, np.sin(5 * x) + 0.3 * noise))
    assert count <= 1


@pytest.mark.parametrize("seed", [0, 3])
def test_a_surface_that_uses_up_its_basis_gets_no_noise_curve(seed):
    x, z = np.random.default_rng(seed).uniform(size=(2, 150))
    data = {"x": x, "z": z, "y": np.sin(6 * x) + np.sin(6 * z)}
    assert_allclose(bs.fit("y ~ s(x, z)", data).fitted, bs.fit("y ~ s(x, z)", data, sigma="constant").fitted)


def test_many_curves_agree_with_one_where_x_is_skewed_or_a_peak_is_narrow():
    rng = np.random.default_rng(0)
    even = np.linspace(0, 1, 1000)
    for x, curve in [(1000**even, np.sin(6 * even)), (even, 2 * bump(even, 0.5, 0.003))]:
        y = np.array([0, 0, 1, 1])[:, None] * curve + rng.normal(0, 0.2, (4, 1000))
        assert_allclose(bs.smooth_many(x, y).fitted, [bs.smooth(x, one).fitted for one in y], atol=1e-4)
