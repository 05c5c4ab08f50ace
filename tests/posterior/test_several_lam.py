"""Weighted nodes over several λ, against a dense grid and against the sampler."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from scipy import stats

import bayes_smooth as bs
from bayes_smooth.algebra.arrowhead import Arrow
from tests.simulated import ar_noise, in_ses


def rows(n, seed=0, overlap=0.0):
    rng = np.random.default_rng(seed)
    a = rng.uniform(size=n)
    b = overlap * a + (1 - overlap) * rng.uniform(size=n)
    g = np.arange(n) % 30
    return {"a": a, "b": b, "g": g, "y": np.sin(6 * a) + b + rng.normal(0, 0.3, 30)[g] + rng.normal(0, 0.4, n)}


def on_a_grid(fit):
    """The band at the rows, the edf, σ, and the mean of each log λ, from every pair of values of two log λ."""
    model, priors = fit.smoother.training.model, fit.smoother.training.inferred.priors
    X, y, dof = model.sample.design.transposed_matrix().T, model.frame.response, model.residual_dof
    axes = [np.linspace(low + 15, high + 8, 70) for low, high in zip(*model.log_lam_range, strict=True)]
    grid, found = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2), []
    for log_lam in grid:
        precision = model.layout.penalty.at(log_lam).diagonal
        inverse = np.linalg.inv(X.T @ X + np.diag(precision))
        beta, leverage = inverse @ X.T @ y, np.vecdot(X @ inverse, X)
        rss = ((y - X @ beta) ** 2).sum() + precision @ beta**2
        volume = np.linalg.slogdet(inverse)[1] + np.log(precision[precision > 0]).sum()
        log_weight = (volume - dof * np.log(rss)) / 2 + priors[0](log_lam[0]) + priors[1](log_lam[1])
        found.append((log_weight, X @ beta, np.sqrt(rss / dof * leverage), leverage.sum()))
    log_weights, centres, scales, edf = map(np.array, zip(*found, strict=True))
    weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))
    mean, kept = weights @ centres, weights > 1e-6
    se = np.sqrt(weights @ ((centres - mean) ** 2 + scales**2 * dof / (dof - 2)))
    band = {"estimate": mean, "se": se}
    for name, share in (("lower", 0.025), ("upper", 0.975)):
        bound = mean + stats.norm.ppf(share) * se
        for _ in range(4):
            law = stats.t(dof, centres[kept], scales[kept])
            bound = bound - (weights[kept] @ law.cdf(bound) - share) / (weights[kept] @ law.pdf(bound))
        band[name] = bound
    return band, weights @ edf, weights @ grid


@pytest.mark.parametrize(
    ("formula", "overlap", "priors"),
    [
        ("y ~ s(a, k=8) + s(b, k=6)", 0.0, None),
        ("y ~ s(a, k=8) + s(b, k=6)", 0.95, None),
        ("y ~ s(a, k=8) + s(b, k=6)", 0.0, {"s(b)": dist.LogNormal(-4, 1.5)}),
        ("y ~ b + s(a, k=8) + (1|g)", 0.0, None),
        ("y ~ te(a, b, k=4)", 0.0, None),
    ],
)
def test_the_nodes_equal_a_dense_grid(formula, overlap, priors):
    fit = bs.fit(formula, rows(60, overlap=overlap), method=bs.Bayes(priors=priors), sigma="constant")
    (band, edf, log_lam), draws = on_a_grid(fit), fit.smoothness_draws()
    assert "averaged over λ, with no sampling" in fit.summary()
    assert in_ses(fit.predict(), band, ["estimate", "se"]) < 0.04
    assert in_ses(fit.predict(), band) < 0.15
    assert_allclose([fit.edf, draws.edf.mean()], edf, rtol=0.02)
    assert_allclose(np.log(draws.filter(like="lam ")).mean(), log_lam, atol=0.2)
    assert draws.edf.nunique() > 3000
    curves = fit.smoother.training.model.sample.design.times(fit.smoother.posterior.draws.coefficients)
    assert in_ses({"estimate": curves.mean(0), "se": curves.std(0)}, band, ["estimate", "se"]) < 0.08


def sampled(formula, data, **keywords):
    return bs.fit(formula, data, method=bs.MCMC(draws=12_000), sigma="constant", backend="numpy", **keywords)


def test_a_term_that_may_be_a_line_keeps_its_skewed_bounds():
    formula, data = "y ~ s(a, k=8) + s(b, k=8)", rows(100)
    ours = bs.fit(formula, data, sigma="constant").curve("s(b)").predict()
    theirs = sampled(formula, data).curve("s(b)").predict()
    assert abs((theirs.upper + theirs.lower - 2 * theirs.estimate) / theirs.se).max() > 0.4
    assert in_ses(ours, theirs) < 0.15


def test_many_lam_equal_the_sampler():
    data = rows(400)
    formula, data = "y ~ s(a, k=5, by=f)", data | {"f": (data["g"] % 15).astype(str)}
    fit = bs.fit(formula, data, sigma="constant")
    theirs = sampled(formula, data).predict()
    assert fit.smoother.sampling is None
    assert in_ses(fit.predict(), theirs, ["estimate", "se"]) < 0.06 and in_ses(fit.predict(), theirs) < 0.2


def test_a_stated_correlation_is_averaged_over_too():
    data, time = rows(80), np.arange(80)
    data |= {"t": time, "y": np.sin(6 * data["a"]) + 0.4 * ar_noise(np.random.default_rng(1), time, 0.6)}
    formula = "y ~ s(a, k=7) + s(b, k=5)"
    ours, theirs = bs.fit(formula, data, sigma="constant", ar="t"), sampled(formula, data, ar="t")
    assert ours.smoother.sampling is None
    assert in_ses(ours.predict(), theirs.predict(), ["estimate", "se"]) < 0.05
    assert ours.shapes["rho"] == pytest.approx(theirs.shapes["rho"], abs=0.01)


def test_the_band_does_not_depend_on_the_seed_the_units_or_the_order():
    formula, data = "y ~ s(a) + s(b) + (1|g)", rows(150)
    order = np.random.default_rng(0).permutation(150)
    other = {name: values[order] for name, values in data.items()}
    other |= {"a": 1000 * other["a"] + 5, "y": other["y"] / 64}
    moved = bs.fit(formula, other, seed=3, sigma="constant").predict() * 64
    assert in_ses(moved.iloc[order.argsort()].reset_index(), bs.fit(formula, data, sigma="constant").predict()) < 1e-4


def test_the_default_does_not_import_jax():
    code = """
import sys, numpy as np, bayes_smooth as bs
rng = np.random.default_rng(0)
a, b = rng.uniform(size=(2, 300))
for family in "gaussian", "poisson":
    bs.fit("y ~ s(a) + s(b)", {"a": a, "b": b, "y": rng.poisson(8 + 4 * np.sin(6 * a))}, family).predict()
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_arrowhead_of_an_inverse_gives_back_the_factor():
    rng = np.random.default_rng(0)
    matrix = Arrow(np.eye(3), np.zeros((4, 2, 3)), np.zeros((4, 2, 2))).products(rng.normal(size=(30, 11)))
    factor = matrix.plus_diagonal(np.full(11, 20.0)).factor()
    for found, expected in zip(factor.inverse().factor_of_inverse(), factor, strict=True):
        assert_allclose(found, expected, atol=1e-9)
