import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from scipy import optimize, stats

import bayes_smooth as bs
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.priors import HalfStudent, draw_log_lam, quantiles
from bayes_smooth.posterior.sampling import sampler
from bayes_smooth.posterior.sampling.convergence import Monitor
from bayes_smooth.posterior.sampling.diagnostics import health
from tests.posterior.ranks import CASES, TWO, least_p_value, ranks
from tests.simulated import in_ses, restricted_deviance, table, wave


@pytest.mark.parametrize(
    "prior",
    [dist.LogNormal(-5, 2), dist.LogNormal(-4, 0.02), dist.Uniform(0.01, 0.03), None],
    ids=lambda prior: type(prior).__name__,
)
def test_the_quadrature_equals_brute_force(prior):
    x, y = wave(20)
    fit = bs.smooth(x, y, k=9, sigma="constant", method=bs.Bayes(priors=prior and {"s(x)": prior}))
    form = fit.mixed_model()
    C, D = np.hstack([form.X, form.Z]), np.diag([0, 0] + [1] * 7)
    if prior is None:
        lam = np.exp(np.linspace(-18, 14, 600))
        size = np.sqrt((form.Z**2).sum() / 20 / lam)
        log_prior = stats.halfcauchy(scale=25).logpdf(size) + np.log(size)
    else:
        ends = np.log(np.asarray(prior.icdf(np.array([1e-6, 1 - 1e-6])), float))
        lam = np.exp(ends[0] + np.ptp(ends) * (np.arange(600) + 0.5) / 600)
        log_prior = np.asarray(prior.log_prob(lam)) + np.log(lam)
    deviances, variances = np.transpose(
        [restricted_deviance(y, form.X, np.eye(20) + form.Z @ form.Z.T / one) for one in lam]
    )
    weights = np.exp(log_prior - (deviances - deviances.min()) / 2)
    weights /= weights.sum()
    hats = np.array([C @ np.linalg.solve(C.T @ C + one * D, C.T) for one in lam])
    centres, scales = hats @ y, np.sqrt(variances[:, None] * hats.diagonal(0, 1, 2))
    mean = weights @ centres

    def bound(row, share):
        return optimize.brentq(lambda q: weights @ stats.t.cdf(q, 18, centres[:, row], scales[:, row]) - share, -9, 9)

    expected = {"estimate": mean, "se": np.sqrt(weights @ ((centres - mean) ** 2 + scales**2 * 18 / 16))}
    expected |= {name: [bound(row, share) for row in range(20)] for name, share in (("lower", 0.025), ("upper", 0.975))}
    assert in_ses(fit.predict(), expected) < 2e-3
    assert fit.edf == pytest.approx(weights @ np.trace(hats, 0, 1, 2), abs=2e-3)
    draws = fit.smoothness_draws()
    assert_allclose([draws.edf.mean(), draws.sigma.mean()], [fit.edf, fit.sigma], rtol=0.01)


@pytest.mark.parametrize(
    ("name", "repeats"),
    [
        ("nodes", 100),
        ("nodes, Gamma", 60),
        ("collapsed", 40),
        ("collapsed, AR(1)", 8),
        ("HMC, binomial", 40),
        ("NUTS", 20),
        ("Laplace mixture", 12),
    ],
)
def test_the_truths_rank_among_the_draws_is_uniform(name, repeats):
    assert least_p_value(ranks(CASES[name], repeats, 200)[0]) > 0.005


def test_short_chains_that_never_meet_are_not_converged():
    mixed, apart = np.random.default_rng(0).normal(size=(2, 20, 1))
    apart[10:] += 10
    monitor = Monitor(["s(x)"], np.ones((1, 1)), np.zeros(0, int), ["λ", "σ"])
    verdict = monitor.judge(DrawTable(mixed, apart, np.zeros((20, 1))), 2, "Gibbs")
    assert 1.3 < verdict.r_hat < 2.5 and verdict.trouble.startswith("λ has R-hat")


def test_the_collapsed_sampler_equals_the_quadrature_on_either_backend():
    data = table(40)
    exact = bs.fit("y ~ s(a, k=8)", data, sigma="constant").predict()
    for backend in ("numpy", "jax"):
        fit = bs.fit("y ~ s(a, k=8)", data, method="mcmc", sigma="constant", backend=backend)
        assert in_ses(fit.predict(), exact, ["estimate", "se"]) < 0.07
        assert fit.smoother.sampling.curve_ess > 1000 and fit.smoother.sampling.r_hat <= 1.01


@pytest.mark.parametrize("sampler", [bs.MCMC(), bs.NUTS(chains=2)], ids=lambda method: method.name)
def test_a_sampler_and_the_quadrature_average_over_the_same_penalties(sampler):
    exact, sampled = (bs.smooth(*wave(50), method=method) for method in (bs.Bayes(), sampler))
    assert len(exact.smoother.posterior.parts) == 3 and sampled.smoother.sampling.r_hat <= 1.01
    assert in_ses(sampled.predict(), exact.predict(), ["estimate", "se"]) < 0.07
    assert sampled.edf == pytest.approx(exact.edf, rel=0.03)
    assert exact.smoothness_draws().edf.mean() == pytest.approx(exact.edf, rel=0.01)


def test_hmc_equals_a_grid_where_laplace_is_wrong():
    x, y = np.linspace(-1, 1, 12), np.array([0, 0, 0, 0, 1, 0, 0, 1, 1, 1, 1, 1])
    a, b = (grid.ravel() for grid in np.meshgrid(np.linspace(-10, 10, 300), np.linspace(-8, 60, 600)))
    eta = a[:, None] + b[:, None] * x
    weights = np.exp((y * eta - np.logaddexp(0, eta)).sum(1))
    mean = np.average(b, weights=weights)
    sd = np.sqrt(np.average((b - mean) ** 2, weights=weights))
    slope, mode = (
        bs.fit("y ~ x", {"x": x, "y": y}, "binomial", method).coefficients.loc["x"]
        for method in (bs.Bayes(12_000), "reml")
    )
    assert (
        abs(slope.estimate - mean) < 0.08 * sd
        and slope.se == pytest.approx(sd, rel=0.08)
        and mode.estimate < mean - 0.4 * sd
    )


def test_student_mixes_when_an_outlier_has_a_stretch_of_the_curve_to_itself():
    x, y = wave(100, sd=0.5)
    for size in (1.5, 2.5, 4):
        fit = bs.smooth(np.append(x, 1.1), np.append(y, size), family="student", method=bs.Bayes(draws=800))
        assert fit.converged


def test_an_approximation_is_named_and_is_used_only_if_its_check_passes():
    data, short = table(2500, family="poisson"), bs.MCMC(draws=200)
    assert "Laplace mixture (an approximation; importance check" in bs.fit(TWO, data, "poisson", short).summary()
    sparse = table(2500, family="binomial", groups=800)
    sparse["y"] = np.where(sparse["g"] % 3, sparse["y"], sparse["g"] % 2)
    assert "with HMC" in bs.fit("y ~ a + (1|g)", sparse, "binomial", short).summary()


def test_a_run_that_has_not_mixed_says_so(monkeypatch):
    monkeypatch.setattr(sampler, "_MOST_THINNING", 1)
    monkeypatch.setattr(sampler.Chains, "tune", lambda chains, segment: setattr(chains, "fresh_share", 0.0))
    with pytest.warns(bs.SmoothWarning, match=r"did not converge: .* R-hat"):
        fit = bs.fit(
            "y ~ " + " + ".join(f"s(I(a + {at} * b + z**{at}), k=5)" for at in range(1, 13)),
            table(),
            method="mcmc",
            sigma="constant",
            backend="numpy",
        )
    assert not fit.converged and "NOT CONVERGED" in fit.summary() and "sampler health" in fit.check().table.name.values


def test_an_interrupt_stops_the_run_and_leaves_the_next_one_whole(monkeypatch):
    data, short, segment = table(), bs.MCMC(draws=400), sampler.Chains.segment
    before = bs.fit(TWO, data, method=short).fitted

    def interrupted(chains):
        segment(chains)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sampler.Chains, "segment", interrupted)
        bs.fit(TWO, data, method=short)
    assert np.array_equal(bs.fit(TWO, data, method=short).fitted, before)


def test_a_prior_on_the_edf_is_followed():
    fit = bs.smooth(*wave(30, sd=30), method=bs.Bayes(priors={"s(x)": bs.EdfPrior(dist.Normal(6, 0.3))}))
    edf = fit.smoothness_draws()["edf s(x)"]
    assert edf.mean() == pytest.approx(6, abs=0.1) and edf.std() == pytest.approx(0.3, rel=0.1)


def test_prior_curves_have_the_priors_size():
    x, y = wave()
    sizes = np.sqrt(np.mean(bs.smooth(x, y).prior_curves(x, count=4000) ** 2, axis=1))
    assert 0.6 * 25 < np.median(sizes) < 25


@pytest.mark.parametrize(
    ("priors", "words"),
    [({"s(z)": dist.LogNormal()}, "s\\(x\\)"), ({"s(x)": 3}, "NumPyro"), ({"s(x)": dist.Uniform(-2, -1)}, "no weight")],
)
def test_a_bad_prior_is_refused(priors, words):
    with pytest.raises(bs.SmoothError, match=words):
        bs.smooth(*wave(), method=bs.Bayes(priors=priors))


@pytest.fixture
def az():
    with warnings.catch_warnings(action="ignore"):
        __import__("arviz")
        yield sys.modules["arviz"]


def test_the_diagnostics_equal_arvizs(az):
    from scipy.signal import lfilter

    draws = lfilter([1], [1, -0.6], np.random.default_rng(0).standard_t(4, (4, 1000))) + np.arange(4)[:, None] / 10
    expected = [az.rhat(draws), az.ess(draws, method="bulk"), az.ess(draws, method="tail", prob=(0.05, 0.95))]
    assert_allclose(np.ravel(health(draws[None])), expected, rtol=0.01)


def test_arviz_summarises_and_compares(az):
    data, short = table(100), bs.Bayes(draws=800)
    fits = {
        "right": bs.fit("y ~ s(a) + f + (1|g)", data, method=short),
        "wrong": bs.fit("y ~ s(b)", data, method=short, ar="z"),
    }
    trees = {name: fit.to_arviz() for name, fit in fits.items()}
    summary, right = az.summary(trees["right"]), trees["right"]
    assert float(summary.loc["coefficients[f[T.q]]", "mean"]) == pytest.approx(
        fits["right"].coefficients.estimate["f[T.q]"], abs=0.01
    )
    assert list(az.compare(trees).index) == ["right", "wrong"]
    assert right.log_likelihood["y"].dims == ("chain", "draw", "row") and "rho" in trees["wrong"].posterior
    assert_allclose(right.posterior_predictive["y"].mean(["chain", "draw"]), fits["right"].fitted, atol=0.08)


@pytest.mark.parametrize(
    ("noise", "family"), [("student",) * 2, ("gaussian", "student"), ("poisson", "negative_binomial")]
)
def test_the_stand_in_for_the_shapes_gives_the_exact_samplers_posterior(noise, family, monkeypatch):
    data = table(2100, family=noise, groups=1)
    quick = bs.fit("y ~ s(a, k=8) + I((b - 0.5)**2) + f", data, family, "mcmc")
    assert "Laplace mixture" in quick.summary()
    monkeypatch.setattr("bayes_smooth.core.thresholds.ROWS_FOR_QUADRATIC", np.inf)
    exact = bs.fit("y ~ s(a, k=8) + I((b - 0.5)**2) + f", data, family, "mcmc")
    ours, theirs = (np.quantile(fit.smoother.posterior.draws.shape, [0.1, 0.5, 0.7], axis=0) for fit in (quick, exact))
    assert abs((ours - theirs) / exact.smoother.posterior.draws.shape.std(0)).max() < 0.2
    assert abs((quick.coefficients - exact.coefficients).div(exact.coefficients["se"], axis=0)).max().max() < 0.25


def test_theta_is_a_median_and_so_is_steady_near_the_poisson_limit():
    data = table(100, family="poisson", groups=1)
    fits = [bs.fit("y ~ s(a, k=6) + b + f", data, "negative_binomial", seed=seed) for seed in range(2)]
    assert fits[0].shapes["theta"] == pytest.approx(np.median(fits[0].smoothness_draws()["theta"]), rel=1e-3)
    assert fits[0].shapes["theta"] == pytest.approx(fits[1].shapes["theta"], rel=0.3)


def test_lanes_that_stay_at_their_chains_start_are_reported(monkeypatch):
    def stuck(target, normal, z, noise, *rest, **keywords):
        return advance(target, normal, z, noise._replace(keep=np.full_like(noise.keep, 1 - 1e-9)), *rest, **keywords)

    advance = sampler.advance
    monkeypatch.setattr(sampler, "advance", stuck)
    monkeypatch.setattr(sampler, "_MOST_THINNING", 1)
    with pytest.warns(bs.SmoothWarning, match="did not converge"):
        assert not bs.fit(TWO, table(), method="mcmc", sigma="constant", backend="numpy").converged


@pytest.mark.parametrize(("terms", "n", "repeats"), [(1, 6, 60), (4, 30, 8), (8, 60, 3)])
def test_few_rows_for_each_smooth_do_not_pull_the_noise_to_zero(terms, n, repeats):
    rng, held, sigmas = np.random.default_rng(5), [], []
    for _ in range(repeats):
        columns = {f"x{at}": rng.uniform(size=n) for at in range(terms)}
        truth = sum(np.sin(4 * x - at) for at, x in enumerate(columns.values()))
        formula = "y ~ " + " + ".join(f"s({name})" for name in columns)
        fit = bs.fit(formula, columns | {"y": truth + rng.normal(0, 0.5, n)}, sigma="constant")
        held.append(fit.predict().eval("lower < @truth < upper").mean())
        sigmas.append(fit.sigma)
    assert np.mean(held) > 0.9
    assert 0.38 < np.mean(sigmas) < 0.65


@pytest.mark.parametrize("rise", [1.0, 3.0])
def test_draws_from_the_default_prior_follow_its_density(rise):
    prior, grid = HalfStudent(centre=2.0, dof=5.0, rise=rise), np.linspace(-30, 50, 8001)
    drawn, shares = draw_log_lam(prior, 50_000, np.random.default_rng(0)), [0.1, 0.5, 0.9]
    assert_allclose(np.quantile(drawn, shares), quantiles(grid, np.exp(prior(grid)), shares), atol=0.08)
