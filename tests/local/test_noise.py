"""Correlated errors and extra dispersion in local fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import bayes_smooth as bs


def curve(x):
    return np.sin(5 * x) + x


def ar1(rng, n, rho):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 100))[100:]


def series(seed=0, n=200, rho=0.6):
    x = np.linspace(0, 1, n)
    return x, curve(x) + 0.4 * ar1(np.random.default_rng(seed), n, rho)


def replicates(seed=0):
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, 40).repeat(5)
    return x, curve(x) + 0.3 * rng.normal(size=40).repeat(5) + 0.2 * rng.normal(size=200)


def counts(seed=0):
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, 150)
    return x, rng.poisson(np.exp(2 + 0.6 * curve(x)) * rng.gamma(3, 1 / 3, 150))


def proportions(seed=0):
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, 150)
    chance = 1 / (1 + np.exp(-curve(x)))
    return x, rng.binomial(30, rng.beta(6 * chance, 6 * (1 - chance))) / 30


def said(fit):
    return " ".join(fit.summary().split())


def correlation_matrix(fit, time, group=0):
    errors = fit.smoother.fit.likelihood.errors
    distance, is_together = abs(time - time[:, None]), np.equal.outer(group, group)
    common = np.exp(-distance / errors.length) if errors.length else distance == 0
    return (1 - errors.share) * np.eye(len(time)) + errors.share * common * is_together


def assert_sandwich(fit, correlation, weights, tolerance):
    """σ and `se` are those of the dense smoother matrix under this correlation."""
    smoother, covariance = fit.smoother_matrix(), correlation / np.sqrt(np.outer(weights, weights))
    leaves = np.eye(fit.n) - smoother
    sigma = np.sqrt(weights @ fit.residuals**2 / (weights @ np.vecdot(leaves @ covariance, leaves)))
    assert_allclose(fit.sigma, sigma, rtol=tolerance)
    assert_allclose(fit.predict().se, sigma * np.sqrt(np.vecdot(smoother @ covariance, smoother)), rtol=tolerance)


@pytest.mark.parametrize("make", [series, replicates])
def test_the_band_holds_and_the_span_leaves_the_noise_alone(make):
    held, edf = [], []
    for seed in range(20):
        x, y = make(seed)
        band = (fit := bs.loess(x, y)).predict(band="simultaneous")
        held.append(((band.lower <= curve(x)) & (curve(x) <= band.upper)).all())
        edf.append(fit.edf)
    assert sum(held) >= 18
    assert np.median(edf) < 9 < 20 < bs.loess(x, y, noise="plain").edf


@pytest.mark.parametrize(("n", "options"), [(150, {}), (900, {}), (900, {"kernel": "uniform"}), (150, {"degree": 2})])
def test_se_is_the_dense_sandwich_with_gaps_ties_and_weights(n, options):
    rng = np.random.default_rng(1)
    slots, weights = rng.integers(2 * n, size=n), rng.uniform(0.5, 2, n)
    x = slots / (2 * n)
    y = curve(x) + (0.4 * ar1(rng, 2 * n, 0.85)[slots] + 0.1 * rng.normal(size=n)) / np.sqrt(weights)
    fit = bs.loess(x, y, span=0.5, weights=weights, **options)
    assert_sandwich(fit, correlation_matrix(fit, x), weights, 0.01)


def test_a_backfitted_model_has_the_dense_sandwich_within_groups():
    rng = np.random.default_rng(2)
    t, g, z = np.tile(np.linspace(0, 1, 80), 3), np.arange(3).repeat(80), rng.uniform(size=240)
    y = curve(t) + np.cos(4 * z) + g + 0.4 * np.concatenate([ar1(rng, 80, 0.7) for _ in range(3)])
    fit = bs.fit("y ~ lo(t) + lo(z) + g", {"t": t, "z": z, "g": g.astype(str), "y": y})
    assert "correlated along t, within g" in said(fit)
    assert_sandwich(fit, correlation_matrix(fit, t, g), np.ones(240), 1e-6)


@pytest.mark.parametrize("formula", ["y ~ lo(x)", "y ~ lo(x, robust=True)", "y ~ lo(log(x + 1))", "y ~ lo(x) + lo(z)"])
def test_draws_have_the_spread_of_the_band(formula):
    x, y = series(3, 400)
    data = {"x": x, "y": y, "z": np.random.default_rng(0).uniform(size=400)}
    fit = bs.fit(formula, data)
    assert "The errors are correlated along x" in said(fit)
    assert fit.edf < 15
    term, at = fit.curve(formula[4:].split(" + lo")[0].replace(", robust=True", "")), [0.0, 0.3, 0.7]
    band, draws = term.predict(at), np.asarray(term.draws(at))
    reach = np.minimum(band.upper - band.estimate, band.estimate - band.lower)
    assert_allclose(np.ptp(np.quantile(draws, [0.025, 0.975], axis=0), axis=0) / 2, reach, rtol=0.08)


def test_a_stated_span_keeps_its_estimate_and_widens_its_band():
    x, y = series(4)
    auto, plain = (bs.loess(x, y, span=0.3, noise=noise) for noise in (None, "plain"))
    assert_allclose(auto.fitted, plain.fitted)
    assert 1.5 < (auto.predict().se / plain.predict().se).mean() < 2.8
    new = auto.predict(band="prediction")
    assert ((new.lower < y) & (y < new.upper)).mean() > 0.93 and (new.upper - new.lower).mean() < 2.4


def test_the_path_is_least_at_the_chosen_span():
    fit = bs.loess(*series(5))
    path = fit.path()
    assert path.span[path.aicc.argmin()] == fit.terms.span.iloc[0]


def test_a_long_series_is_modelled_in_bins():
    x, y = series(6, 30_000, 0.8)
    fit, plain = bs.loess(x, y), bs.loess(x, y, span=0.1, noise="plain")
    assert fit.edf < 40
    ratio = bs.loess(x, y, span=0.1).predict([0.5]).se / plain.predict([0.5]).se
    assert_allclose(ratio, np.sqrt(1.8 / 0.2), rtol=0.15)


def test_the_order_of_the_rows_does_not_matter():
    x, y = replicates(1)
    order = np.random.default_rng(0).permutation(len(x))
    assert_allclose(bs.loess(x[order], y[order]).predict([0.1, 0.6]), bs.loess(x, y).predict([0.1, 0.6]), rtol=1e-5)


def test_independent_noise_nearly_always_leaves_the_fit_alone():
    pairs = [[bs.loess(*series(seed, 150, 0), method=method) for method in (None, "aicc")] for seed in range(30)]
    assert sum(one.predict().equals(other.predict()) for one, other in pairs) >= 27


def test_overdispersed_counts_are_negative_binomial():
    x, y = counts()
    fit, told = bs.loess(x, y, family="poisson"), bs.loess(x, y, family="negative_binomial")
    assert "taken as negative binomial" in said(fit) and not fit.check()
    assert_allclose(fit.predict(band="prediction"), told.predict(band="prediction"))


@pytest.mark.parametrize("span", [None, 0.5])
def test_overdispersed_proportions_count_for_less(span):
    x, y = proportions()
    fit = bs.loess(
        x, y, family="binomial", weights=np.full(150, 30), **({"span": span, "noise": "auto"} if span else {})
    )
    plain = bs.loess(x, y, family="binomial", weights=np.full(150, 30), span=fit.terms.span.iloc[0], noise="plain")
    assert_allclose((fit.predict().se / plain.predict().se).mean(), np.sqrt(1 + 29 / 7), rtol=0.15)
    new = fit.predict(band="prediction")
    assert ((new.lower <= y) & (y <= new.upper)).mean() > 0.92 and not fit.check()


CASES = {
    "series": (series, {}, "autocorrelation", "correlated"),
    "counts": (counts, {"family": "poisson"}, "overdispersion", "negative_binomial"),
    "proportions": (proportions, {"family": "binomial", "weights": np.full(150, 30)}, "overdispersion", "overdis"),
}


@pytest.mark.parametrize(("make", "options", "finding", "word"), CASES.values(), ids=CASES)
def test_everything_after_the_fit_has_its_noise_model(make, options, finding, word, tmp_path):
    x, y = make()
    fit, plain = (bs.loess(x, y, span=0.4, noise=noise, **options) for noise in ("auto", "plain"))
    assert finding in [one.name for one in plain.check()] and not fit.check()
    assert fit.coverage(repeats=6).pointwise > 0.9
    table = bs.compare({"auto": fit, "plain": plain}).table
    assert word in table.noise["auto"] and word not in table.noise["plain"]
    assert "makes the band about" in fit.report(compare=False)
    fit.save(tmp_path / "fit")
    loaded = bs.load(tmp_path / "fit")
    assert said(loaded) == said(fit)
    for band in ("simultaneous", "prediction"):
        pd.testing.assert_frame_equal(loaded.predict([0.2, 0.9], band=band), fit.predict([0.2, 0.9], band=band))


def test_the_remedy_for_a_plain_fit_is_to_open_its_noise():
    (finding,) = bs.loess(*series(), span=0.4, method="gcv").check()
    assert finding.remedy == 'noise="auto"'
    assert not bs.loess(*series(), span=0.4, method="gcv", noise="auto").check()


def test_a_series_without_a_trend_is_seldom_given_one():
    x = np.linspace(0, 1, 200)
    fits = (bs.loess(x, ar1(np.random.default_rng(seed), 200, 0.6), span=0.6) for seed in range(12))
    assert sum(fit.tests().iloc[0, -2] < 0.05 for fit in fits) <= 2
