"""An estimate lies inside a band that has some width, near the data and far from them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_smooth as bs
from bayes_smooth.algebra.design import Design
from bayes_smooth.families import FAMILIES
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results import bands
from bayes_smooth.results.new_observations import new_observation
from bayes_smooth.results.response_scale import sampled_moments

AT = np.array([-300, -20, -2, 0, 0.5, 1, 1.5, 3, 20, 300])
LINKED = [type(family)(link) for family in FAMILIES.values() if family.is_simple for link in family.links]
SAMPLED = [bs.Poisson(), bs.Gamma("inverse"), bs.Binomial(), bs.Poisson("identity")]


def rising(family):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=200)
    mean = 0.1 + 0.8 * x if family.support[1] == 1 else 3 + 9 * x
    shape = np.log([5.0] if family.name == "negative_binomial" else [0.3, 4])
    return {"x": x, "y": family.simulate(mean, 1.0, shape, rng)}


def assert_sound(fit):
    of_mean = fit.predict(AT)
    for band in ("pointwise", "simultaneous", "prediction"):
        for level in (0.05, 0.95):
            found = fit.predict(AT, level, band)
            assert np.isfinite(found.values).all()
            assert ((found.lower <= found.estimate) & (found.estimate <= found.upper)).all()
            assert (found.lower < found.upper).all()
            assert_allclose(found.estimate, of_mean.estimate, rtol=1e-9)
            assert (found.se >= of_mean.se * (1 - 1e-9)).all()
    assert_allclose(fit.fitted, fit.predict().estimate, rtol=1e-7)


@pytest.mark.parametrize("family", LINKED, ids=str)
def test_bands_at_one_lam(family):
    assert_sound(bs.fit("y ~ s(x, k=8)", rising(family), family, "reml"))


@pytest.mark.parametrize("family", [one for one in LINKED if one.name not in ("student", "tweedie", "beta")], ids=str)
def test_local_bands(family):
    assert_sound(bs.fit("y ~ lo(x, span=0.8, degree=1)", rising(family), family))


@pytest.mark.parametrize("family", SAMPLED, ids=str)
def test_sampled_bands_and_the_posterior_mean_within_the_data(family):
    fit = bs.fit("y ~ s(x, k=8)", rising(family), family, bs.MCMC(draws=1000))
    assert_sound(fit)
    assert_sound(bs.fit("y ~ s(x, k=8)", rising(family), family, bs.Bayes(draws=1000)))
    inside = np.linspace(0.01, 0.99, 20)
    means, found = fit.curve().draws(inside), fit.predict(inside)
    assert_allclose(found.estimate, means.mean(0), rtol=1e-10)
    assert_allclose(found.se, means.std(0, ddof=1), rtol=1e-10)


def test_a_skewed_estimate_is_continuous_and_well_inside_its_band():
    scores, sds = stats.norm.ppf((np.arange(4000) + 0.5) / 4000), np.linspace(0.01, 12, 1200)
    estimate = sampled_moments(sds[:, None] * scores, bs.Poisson())[0]
    assert_allclose(estimate[sds < 1], np.exp(sds[sds < 1] ** 2 / 2), rtol=2e-3)
    steps = np.diff(np.log(estimate))
    assert steps.min() > 0 and steps.max() < 0.03
    assert (np.log(estimate) < stats.norm.ppf(0.9) * sds).all()


@pytest.mark.parametrize("family", [bs.Poisson(), bs.NegativeBinomial(), bs.Gamma()], ids=str)
def test_a_vague_mean_rules_the_band_of_a_new_response(family):
    eta = 60 + 15 * stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[None]
    shape = np.full((1, 4000), 3.0 if family.name == "negative_binomial" else -2.0)
    found = new_observation(family, Band(*np.full((4, 1), np.exp(60))), eta, shape, np.ones(1), 0.9)
    assert_allclose(np.log([found.lower[0], found.upper[0]]), stats.norm.interval(0.9, 60, 15), atol=0.6)


def test_many_curves_hold_their_estimates_at_a_low_level():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 30)
    found = bs.smooth_many(x, x**2 + rng.normal(0, 0.3, (5, 30))).predict(AT, level=0.01)
    assert np.all((found["lower"] <= found["estimate"]) & (found["estimate"] <= found["upper"]))


def test_the_largest_deviations_do_not_depend_on_the_batches():
    rng = np.random.default_rng(0)
    rows, errors = rng.normal(size=(300, 5)), rng.normal(size=(40, 5))
    for batches in ([slice(None)], [slice(1), slice(1, 170), slice(170, None)]):
        found = bands.largest_deviations(Design(rows).rows, batches, errors)
        assert np.allclose(found, abs(errors @ rows.T).max(1))


def test_enough_of_many_rows_give_the_simultaneous_band_of_them_all(monkeypatch):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 6000))
    x[:3] = 1.1, 1.2, 1.3
    data = {"x": x, "z": z, "y": np.sin(6 * x) + np.cos(5 * z) + rng.normal(size=6000)}

    def critical():
        row = bs.fit("y ~ s(x, k=8) + s(z, k=8)", data, method="reml").predict(
            {"x": [0.5], "z": [0.5]}, band="simultaneous"
        )
        return ((row.upper - row.estimate) / row.se).item()

    of_all = critical()
    monkeypatch.setattr(bands, "_FIRST_ROWS", 256)
    assert 0 < abs(critical() - of_all) < 0.015
