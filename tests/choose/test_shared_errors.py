"""Correlated errors that the call does not state."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import bayes_smooth as bs
from tests.simulated import in_ses, restricted_deviance

AT = np.linspace(0.02, 0.98, 40)


def curve(x):
    return np.sin(5 * x) + x


def ar(rng, n, rho=0.7):
    """With unit variance."""
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 100))[100:]


def series(rng, n=240):
    x = np.linspace(0, 1, n)
    return x, curve(x) + 0.4 * ar(rng, n)


def with_gaps(rng):
    x, y = series(rng, 400)
    kept = rng.uniform(size=400) < 0.6
    return x[kept], y[kept]


def measured_with_error(rng):
    x = np.linspace(0, 1, 400)
    return x, curve(x) + 0.3 * ar(rng, 400, 0.85) + rng.normal(0, 0.3, 400)


def replicates(rng):
    x = np.linspace(0, 1, 40).repeat(6)
    return x, curve(x) + rng.normal(0, 0.3, 40).repeat(6) + rng.normal(0, 0.15, 240)


def growing_noise(rng):
    x = np.linspace(0, 1, 400)
    return x, curve(x) + (0.1 + 0.5 * x) * ar(rng, 400)


DESIGNS = [series, with_gaps, measured_with_error, replicates, growing_noise]


def holds(fit, truth=curve):
    band = fit.predict(AT, band="simultaneous")
    return bool(((band.lower <= truth(AT)) & (truth(AT) <= band.upper)).all())


def covariance_of(fit, x):
    """The n × n correlation of the errors that a REML fit settled on."""
    errors = fit.smoother.training.choice.serial
    sharing = errors.sharing(errors.estimate)
    distance = abs(x[:, None] - x)
    common = np.where(distance == 0, 1, sharing.correlation(distance))
    return sharing.share * common + (1 - sharing.share) * np.eye(len(x))


@pytest.mark.parametrize("design", DESIGNS)
def test_the_default_band_holds_the_curve_where_a_plain_one_fails(design):
    data = [design(np.random.default_rng(seed)) for seed in range(12)]
    assert sum(holds(bs.smooth(x, y)) for x, y in data) >= 10
    assert sum(holds(bs.smooth(x, y, noise="plain")) for x, y in data) <= 6


@pytest.mark.parametrize("design", DESIGNS[:4])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_fit_is_dense_generalised_least_squares(design, is_weighted):
    x, y = design(rng := np.random.default_rng(1))
    weights = rng.uniform(0.7, 1.4, len(x)) if is_weighted else np.ones(len(x))
    fit = bs.smooth(x, y, weights=weights, k=10, method="reml", noise="auto", sigma="constant")
    form = bs.smooth(x, y, weights=weights, k=10, method="reml").mixed_model()
    errors, lam = covariance_of(fit, x) / np.sqrt(np.outer(weights, weights)), fit.terms.lam.iloc[0]
    columns, penalty = np.hstack([form.X, form.Z]), np.repeat([0, lam], [form.X.shape[1], form.Z.shape[1]])
    weighted = np.linalg.solve(errors, columns).T
    inverse = np.linalg.inv(weighted @ columns + np.diag(penalty))
    assert_allclose(fit.fitted, columns @ inverse @ weighted @ y, atol=1e-6)
    assert_allclose(fit.leverage, np.einsum("ij,ji->i", columns, inverse @ weighted), atol=1e-6)
    misfit = [restricted_deviance(y, form.X, errors + form.Z @ form.Z.T / (lam * by)) for by in (1, 0.9, 1.1)]
    assert misfit[0][0] < min(misfit[1][0], misfit[2][0])
    assert fit.sigma == pytest.approx(misfit[0][1] ** 0.5, rel=1e-5)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_order_of_the_rows_and_the_units_change_nothing(design):
    x, y = design(rng := np.random.default_rng(2))
    order, expected = rng.permutation(len(x)), bs.smooth(x, y).predict(AT)
    got = bs.smooth(3e4 * x[order] - 7, y[order] / 1e3).predict(3e4 * AT - 7)
    assert in_ses({name: got[name] * 1e3 for name in ("estimate", "se", "lower", "upper")}, expected) < 1e-3


def test_the_summary_says_what_was_found_and_the_checks_find_nothing_more():
    x, y = series(np.random.default_rng(0), 600)
    fit = bs.smooth(x, y)
    assert "correlated along x" in fit.summary() and "times as wide" in fit.summary()
    assert fit.shapes["rho"] == pytest.approx(0.7, abs=0.1) and not fit.check()
    assert "autocorrelation" in bs.smooth(x, y, noise="plain").check().table.name.values
    assert "share" in bs.smooth(*replicates(np.random.default_rng(0))).summary()


def test_independent_noise_nearly_always_keeps_the_plain_fit():
    x, rng = np.linspace(0, 1, 300), np.random.default_rng(0)
    responses = curve(x) + rng.normal(0, 0.4, (30, 300))
    gaps = [in_ses(bs.smooth(x, y).predict(AT), bs.smooth(x, y, noise="plain").predict(AT)) for y in responses]
    assert np.count_nonzero(gaps) <= 3 and max(gaps) < 1


@pytest.mark.parametrize(
    "truth",
    [
        lambda x: np.sin(60 * x),
        lambda x: curve(x) + 0.7 * np.sin(150 * x),
        lambda x: 3 * np.exp(-(((x - 0.3) / 0.01) ** 2)),
    ],
)
def test_many_cycles_a_season_or_a_spike_are_not_taken_for_noise(truth):
    x = np.linspace(0, 1, 600)
    fit = bs.smooth(x, truth(x) + np.random.default_rng(0).normal(0, 0.3, 600))
    assert np.sqrt(np.mean((fit.fitted - truth(x)) ** 2)) < 0.12


def test_each_subject_has_a_series_beside_another_term():
    rng, t, subject = np.random.default_rng(0), np.tile(np.linspace(0, 1, 50), 12), np.arange(12).repeat(50)
    z, errors = rng.uniform(size=600), np.concatenate([ar(rng, 50) for _ in range(12)])
    data = {"t": t, "z": z, "subject": subject, "y": curve(t) + z**2 + rng.normal(0, 0.5, 12)[subject] + 0.4 * errors}
    assert "along t, within subject" in bs.fit("y ~ s(t) + s(z) + (1 | subject)", data).summary()


def test_counts_with_a_correlated_rate_keep_their_mean_and_their_coverage():
    x, held = np.linspace(0, 1, 300), 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        fit = bs.smooth(x, rng.poisson(20 * np.exp(curve(x) + 0.4 * ar(rng, 300) - 0.08)), family="poisson")
        held += holds(fit, lambda x: 20 * np.exp(curve(x)))
    assert held >= 7 and "correlated" in fit.summary()


def test_stated_ar_takes_ties_and_counts():
    x, y = replicates(rng := np.random.default_rng(0))
    assert "share" in bs.fit("y ~ s(x)", {"x": x, "y": y}, ar="x", method="reml").summary()
    data = {"day": np.arange(300), "y": rng.poisson(30 * np.exp(0.4 * ar(rng, 300)))}
    stated, plain = (bs.fit("y ~ day", data, family="poisson", method="reml", ar=ar) for ar in ("day", None))
    assert (stated.predict().se > 3 * plain.predict().se).all()


def test_a_trend_is_seldom_found_in_a_series_that_has_none():
    data = ({"t": np.arange(200), "y": ar(np.random.default_rng(seed), 200, 0.6)} for seed in range(40))
    assert sum(bs.fit("y ~ s(t)", one).tests().p_effect.iloc[0] < 0.05 for one in data) <= 5


def test_a_long_series_in_partitions_agrees_with_the_same_rows_in_memory(monkeypatch):
    monkeypatch.setattr("bayes_smooth.core.thresholds.SAMPLED_ROWS", 3000)
    x, y = series(np.random.default_rng(0), 20_000)
    table = pd.DataFrame({"x": x, "y": y})
    whole, parted = (bs.fit("y ~ s(x)", data).predict({"x": AT}) for data in (table, dd.from_pandas(table, 4)))
    assert in_ses(parted, whole) < 0.5
    assert bs.smooth(x, y).shapes["rho"] == pytest.approx(0.7, abs=0.05)
    assert in_ses(whole, bs.fit("y ~ s(x)", table, ar="x").predict({"x": AT})) < 0.5


def test_an_unknown_noise_is_refused():
    with pytest.raises(bs.SmoothError, match="auto"):
        bs.smooth(*series(np.random.default_rng(0)), noise="ar")


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_comparison_scores_a_correlated_series_of_any_family(family):
    rng = np.random.default_rng(0)
    errors = ar(rng, 400, 0.7)
    y = errors > 0 if family == "binomial" else rng.poisson(10 * np.exp(errors / 2))
    fit = bs.smooth(np.arange(400), y, family=family)
    found = bs.compare({"default": fit, "line": bs.fit("y ~ x", {"x": np.arange(400), "y": y}, family, "reml")})
    assert found.table.loo["default"] < found.table.loo["line"] and "neighbouring rows" in " ".join(found.remarks)


@pytest.mark.parametrize("truth", [curve, lambda x: abs(x - 0.3)])
@pytest.mark.parametrize("is_even", [True, False])
def test_what_a_basis_misses_of_exact_data_is_not_noise(truth, is_even):
    x = np.linspace(0, 1, 400) if is_even else np.random.default_rng(0).uniform(size=400)
    fit = bs.smooth(x, truth(x), k=20)
    assert "rho" not in fit.shapes


def test_sums_in_pieces_give_the_same_fit(monkeypatch):
    x, y = series(np.random.default_rng(0), 20_000)
    expected = bs.smooth(x, y).predict(AT)
    monkeypatch.setattr("bayes_smooth.core.thresholds.ROWS_IN_A_PIECE", 3000)
    assert in_ses(bs.smooth(x, y).predict(AT), expected) < 1e-6


def test_spells_of_weather_in_a_seasonal_series_are_not_narrow_features():
    day, rng = np.arange(3000), np.random.default_rng(0)
    season = 12 * np.sin(day / 58)
    y = season + (3.5 + 2 * np.cos(day / 58)) * ar(rng, 3000)
    assert bs.smooth(day, y).edf < 1.3 * bs.fit("y ~ s(day)", {"day": day, "y": y}, ar="day").edf


@pytest.mark.parametrize("seed", range(6))
def test_a_very_skewed_gamma_series_does_not_send_the_fit_far_from_it(seed):
    rng = np.random.default_rng(seed)
    y = np.exp(2 * ar(rng, 80, 0.5)) * rng.gamma(5, 0.2, 80)
    fit = bs.smooth(np.arange(80), y, family="gamma", method="reml", noise="auto")
    assert fit.converged and 0.5 < np.mean(y / fit.fitted) < 2


def test_long_runs_of_yes_and_no_are_not_taken_for_exact_data():
    x, errors = np.linspace(0, 1, 1000), lfilter([0.19**0.5], [1, -0.9], np.random.default_rng(0).normal(size=1050))
    fit = bs.smooth(x, errors[50:] < 0.7 * np.sin(5 * x), family="binomial")
    assert fit.shapes["rho"] > 0.4 and fit.edf < 10
