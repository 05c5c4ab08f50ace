import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_smooth as bs
from bayes_smooth.algebra.risk_sets import RiskSets
from bayes_smooth.families import SinhArcsinh
from bayes_smooth.families.gamma_scale import GammaScale
from bayes_smooth.families.log_gamma import log_gamma
from bayes_smooth.families.zero_inflated import ZeroInflatedNegativeBinomial, ZeroInflatedPoisson

JOINT = [GammaScale(), SinhArcsinh(), ZeroInflatedPoisson(), ZeroInflatedNegativeBinomial()]
every_family = pytest.mark.parametrize("family", JOINT, ids=lambda family: family.title)
NONE = np.zeros(0)


def case(family, n):
    rng = np.random.default_rng(0)
    eta, w = rng.uniform(-0.6, 0.6, (len(family.predictors), n)), rng.integers(1, 4, n).astype(float)
    # The weights of this family count cases, and are no part of its law.
    w = w * (family.name != "sinh_arcsinh") + (family.name == "sinh_arcsinh")
    return family.simulate(eta, w, NONE, rng), eta, w


@every_family
def test_two_derivatives_equal_autodiffs(family):
    y, eta, w = case(family, 8)
    _, slope, second = family.loss(y, eta, w, NONE, 2)

    def loss(eta):
        return family.loss(y, eta, w, NONE)[0].sum()

    with jax.enable_x64(True):
        gradient, hessian = jax.jit(lambda eta: (jax.grad(loss)(eta), jax.hessian(loss)(eta)))(eta)
    assert_allclose(slope, gradient, atol=1e-9)
    assert_allclose(second, np.einsum("injn->ijn", hessian), atol=1e-9)


@every_family
def test_the_law_has_the_density_the_moments_and_the_information(family):
    y, eta, w = case(family, 40_000)
    law, counts = family.distribution(eta, w, NONE), y * family.multiple(w)
    if hasattr(law, "pmf"):
        mass, within = law.pmf(counts.round()), law.cdf(counts.round()) - law.pmf(counts.round()) / 2
    else:
        mass, within = (law.cdf(y + 1e-6 * abs(y)) - law.cdf(y - 1e-6 * abs(y))) / (2e-6 * abs(y)), law.cdf(y)
    assert_allclose(np.exp(family.log_density(y, eta, w, NONE)), mass, rtol=1e-4)
    assert_allclose(law.ppf(within), counts, rtol=1e-6)
    assert_allclose(law.mean(), family.mean(eta) * family.multiple(w))
    assert np.mean((counts - law.mean()) ** 2 / law.var()) == pytest.approx(1, abs=0.06)
    assert_allclose(family.loss(y, eta, w, NONE, 2)[2].mean(-1), family.information(eta, w).mean(-1), 0.05, 0.02)


def test_the_rows_that_stand_for_categories_have_four_right_derivatives():
    y, eta, w = np.array([1.0, 1, -1, -1]), np.array([-3, 2, 0.1, 4]), np.arange(1.0, 5)
    ours, loss = bs.Ordinal().fitting_loss(y, eta, w, NONE, 4), bs.Ordinal().fitting_loss
    with jax.enable_x64(True):
        theirs = jax.jit(lambda eta: jax.jvp(lambda e: loss(y, e, w, NONE, 3), (eta,), (np.ones(4),))[1])(eta)
    assert_allclose(ours[1:], theirs, rtol=1e-9)


def test_the_partial_likelihood_is_efrons_and_its_slopes_are_autodiffs():
    rng, n = np.random.default_rng(0), 40
    start, strata, event = rng.integers(0, 4, n), rng.integers(0, 2, n), rng.integers(0, 2, n)
    stop, eta, w = start + rng.integers(1, 4, n), rng.normal(size=n), rng.uniform(1, 2, n)
    sets, sizes, expected = RiskSets.of(start, stop, event, strata, w), w * np.exp(eta), -(w * event) @ eta
    for stratum, time in set(zip(strata[event > 0], stop[event > 0], strict=True)):
        at_risk = (strata == stratum) & (start < time) & (time <= stop)
        tied = at_risk & (stop == time) & (event > 0)
        expected += w[tied].mean() * np.log(sizes @ at_risk - np.arange(tied.sum()) / tied.sum() * (sizes @ tied)).sum()
    risks = sets.at(eta)
    assert risks.losses.sum() == pytest.approx(expected)
    assert sets.padded(64, 32).at(np.resize(eta, 64)).losses.sum() == pytest.approx(expected)
    with jax.enable_x64(True):
        gradient = jax.grad(lambda eta: jax.tree.map(jax.numpy.asarray, sets).at(eta).losses.sum())
        slope, second = jax.jit(lambda eta: (gradient(eta), jax.jacfwd(gradient)(eta)))(eta)
    assert_allclose(risks.hazards - sets.died, slope, atol=1e-10)
    assert_allclose(np.diag(risks.hazards) - risks.shared_out(risks.means(np.eye(n))), second, atol=1e-10)


def test_log_gamma_and_its_derivatives_equal_scipys():
    x = np.geomspace(1e-6, 1e9, 60)
    expected = [special.gammaln(x), *(special.polygamma(order, x) for order in range(4))]
    assert_allclose(log_gamma(x, 4), expected, rtol=2e-7, atol=1e-11)


@pytest.mark.parametrize("power", [1.1, 1.5, 1.95])
@pytest.mark.parametrize("sigma", [0.004, 0.1, 2])
def test_tweedies_series_hold_from_few_amounts_to_very_many(power, sigma):
    family, one = bs.Tweedie(), np.ones(1)
    shape = family.unconstrained({"sigma": sigma, "power": power})
    law = family.distribution(one, 1.0, shape)
    y = family.simulate(np.ones(1500), 1.0, shape, np.random.default_rng(0))
    count = np.arange(1, int(law.rate[0] + 12 * law.rate[0] ** 0.5 + 80))[:, None]
    some = y[y > 0][:3]
    exact = special.logsumexp(
        stats.poisson.logpmf(count, law.rate) + stats.gamma.logpdf(some, count * law.alpha, 0, law.scale), 0
    )
    assert_allclose(family.log_density(some, 0 * one, one, shape), exact, atol=1e-6)
    assert_allclose(law.ppf(law.cdf(some)), some, rtol=1e-5)
    nodes, weights, counts = family.tally(y, np.ones(len(y)))
    assert counts @ family.normaliser(nodes, weights, shape) == pytest.approx(
        family.normaliser(y, one, shape).sum(), abs=0.02
    )
