import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs

QUICK = bs.Bayes(draws=1000)


def skewed(n=200, seed=0, curve=np.log):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 1.8, n)
    return x, curve(x) + rng.normal(0, 0.3, n)


def wave(x):
    return np.sin(1.2 * np.log(x))


def is_warped(fit):
    return "is smoothed on that scale" in " ".join(str(fit).split())


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_a_curve_in_log_x_is_fitted_about_as_well_as_if_that_were_stated():
    x, y = skewed(curve=wave)
    fit, told = bs.smooth(x, y), bs.fit("y ~ s(log(x))", {"x": x, "y": y})
    assert is_warped(fit)
    assert rms(fit.fitted - wave(x)) < 1.2 * rms(told.fitted - wave(x))
    assert fit.predict().se.mean() < 1.2 * told.predict().se.mean()
    assert not fit.check()


def test_a_line_in_a_skewed_x_keeps_plain_x():
    x, y = skewed(curve=lambda x: 0.2 * x)
    fit = bs.smooth(x, y)
    assert not is_warped(fit)
    band = fit.predict(band="simultaneous")
    assert ((band.lower < 0.2 * x) & (0.2 * x < band.upper)).all()


def test_many_cycles_in_a_skewed_x_are_followed_into_the_tail():
    rng = np.random.default_rng(1)
    x = rng.exponential(size=1000)
    fit = bs.smooth(x, np.sin(8 * x) + rng.normal(0, 0.3, 1000))
    assert not is_warped(fit)
    assert rms((fit.fitted - np.sin(8 * x))[x > 3]) < 0.25


@pytest.mark.parametrize(("shift", "unit"), [(-50, 1), (3, 1e-7), (1e6, 1e5), (7, -2)])
def test_the_units_and_the_direction_of_x_do_not_matter(shift, unit):
    x, y = skewed(curve=wave)
    plain, moved = bs.smooth(x, y), bs.smooth(unit * (x + shift), y)
    assert_allclose(moved.predict().to_numpy(), plain.predict().to_numpy(), atol=2e-4)


def test_an_x_with_two_long_tails_is_warped_about_its_middle():
    rng = np.random.default_rng(0)
    x = rng.standard_cauchy(300)
    fit = bs.smooth(x, np.arcsinh(x) + rng.normal(0, 0.2, 300))
    assert is_warped(fit)
    assert rms(fit.fitted - np.arcsinh(x)) < 0.06


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_are_in_the_units_of_x(order, sign):
    x, y = skewed(curve=wave)
    fit, at = bs.smooth(sign * x, y), sign * np.array([-3, 0.11, 0.93, 7.3, 5000])
    lower, step = fit.curve(derivative=order - 1), 1e-5 * abs(at)
    above, below = (lower.predict(at + side * step).estimate.to_numpy() for side in (1, -1))
    assert_allclose(fit.curve(derivative=order).predict(at).estimate, (above - below) / (2 * step), rtol=1e-4)


def test_a_peak_is_in_the_units_of_x():
    x, y = skewed(400, curve=lambda x: 3 * np.exp(-(np.log(x / 2) ** 2) / 4))
    fit = bs.smooth(x, y)
    assert fit.curve().peak().estimate == pytest.approx(2, rel=0.15)
    assert_allclose(fit.curve().predict().index[[0, -1]], [x.min(), x.max()], rtol=0)


def test_predictions_far_beyond_the_data_stay_moderate():
    x, y = skewed()
    far = bs.smooth(x, y).predict([-1e9, -1, 0, 1e9])
    assert np.isfinite(far.to_numpy()).all()
    assert (np.diff(far.estimate) > 0).all()
    assert abs(far.estimate).max() < 50


def test_counts_beside_another_term_are_warped():
    rng = np.random.default_rng(0)
    x, z = 10 ** rng.uniform(-2, 3, 300), rng.uniform(size=300)
    eta = 2 + wave(x) + z
    fit = bs.fit("y ~ s(x) + s(z)", {"x": x, "z": z, "y": rng.poisson(np.exp(eta))}, family="poisson", method=QUICK)
    assert is_warped(fit)
    assert rms(np.log(fit.fitted) - eta) < 0.08


@pytest.mark.parametrize("formula", ["y ~ g + s(x, by=g)", "y ~ g + s(x) + s(x, by=g)"])
def test_the_curves_of_groups_share_a_warp(formula):
    x, y = skewed(300, curve=wave)
    is_second = np.arange(300) % 2
    data = {"x": x, "g": np.where(is_second, "b", "a"), "y": y + is_second * np.log(x) / 2}
    fit = bs.fit(formula, data, method=QUICK)
    assert is_warped(fit)
    assert rms(fit.fitted - wave(x) - is_second * np.log(x) / 2) < 0.1


def test_a_dask_frame_is_warped_as_rows_in_memory_are():
    dd = pytest.importorskip("dask.dataframe")
    x, y = skewed(110_000, curve=wave)
    table, at = pd.DataFrame({"x": x, "y": y + (y - wave(x)) * (x > 1)}), np.geomspace(0.02, 50, 20)
    fit, whole = bs.fit("y ~ s(x)", dd.from_pandas(table, npartitions=3)), bs.fit("y ~ s(x)", table)
    assert is_warped(fit)
    assert_allclose(fit.predict({"x": at}).estimate, wave(at), atol=0.04)
    assert_allclose(fit.predict({"x": at}).se, whole.predict({"x": at}).se, rtol=0.2)


def test_a_warped_fit_is_saved(tmp_path):
    fit, at = bs.smooth(*skewed()), [-1, 0.5, 1e4]
    fit.save(tmp_path / "fit.bsm")
    assert_allclose(bs.load(tmp_path / "fit.bsm").predict(at), fit.predict(at))


@pytest.mark.parametrize("stated", [{"method": "reml"}, {"k": 20}, {"order": 2}])
def test_check_blames_the_skew_where_x_is_kept_plain(stated):
    x, y = skewed(600, curve=lambda x: 2 * wave(x))
    fit = bs.smooth(x, y, **stated)
    names = [finding.name for finding in fit.check()]
    assert not is_warped(fit)
    assert names[0] == "skewed predictor"
    assert "autocorrelation" not in names


@pytest.mark.parametrize("option", [{"degree": 2}, {"basis": "natural"}, {"adaptive": False}], ids=str)
def test_an_option_that_does_not_pin_the_spline_leaves_the_scale_open(option):
    assert is_warped(bs.smooth(*skewed(), **option))


def test_a_line_in_log_x_is_not_a_line_in_x():
    assert bs.smooth(*skewed()).tests().p_nonlinear.item() < 1e-10


def test_choosing_a_warp_does_not_make_noise_significant():
    p = [bs.smooth(*skewed(60, seed, np.zeros_like)).tests().p_effect.item() for seed in range(400)]
    assert np.mean(np.less(p, 0.05)) < 0.075


def test_a_steep_power_law_has_an_effect_under_the_gamma_family():
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(1, 3, 60))
    assert bs.smooth(x, x**0.75 * rng.gamma(3, 1 / 3, 60), family="gamma").tests().p_effect.item() < 0.01
