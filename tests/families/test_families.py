import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayes_smooth as bs
from bayes_smooth.families import FAMILIES, Family
from tests.families.inverse_gaussian import InverseGaussian

SIMPLE = [family for family in (*FAMILIES.values(), InverseGaussian()) if family.is_simple]
EVERY = [type(family)(link) for family in SIMPLE for link in family.links]
every_family = pytest.mark.parametrize("family", EVERY, ids=lambda family: f"{family.name}-{family.link}")


def case(family, n=6):
    rng, shape = (
        np.random.default_rng(0),
        np.array([1.5] if family.name == "beta" else [-0.4, 1.5][: len(family.shapes)]),
    )
    mean, w = rng.uniform(0.2, 0.8, n), rng.integers(1, 5, n).astype(float)
    return family.simulate(mean, w, shape, rng).astype(float), family.predictor(mean), w, shape


@every_family
def test_four_derivatives_equal_autodiffs(family):
    y, eta, w, shape = case(family)
    with jax.enable_x64(True):
        for order, ours in enumerate(family.loss(y, eta, w, shape, 4)[1:]):
            theirs = jax.jvp(
                lambda e, k=order: family.loss(y, e, w, jax.numpy.array(shape), k)[k], (eta,), (np.ones(6),)
            )[1]
            assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


@every_family
def test_the_density_equals_that_of_the_law(family):
    y, eta, w, shape = case(family)
    law = family.distribution(family.mean(eta), w, shape)
    if family.name == "tweedie":
        mass = np.where(y > 0, (law.cdf(y * (1 + 1e-4)) - law.cdf(y * (1 - 1e-4))) / (2e-4 * y + (y == 0)), law.cdf(0))
        expected = np.log(mass)
    else:
        expected = law.logpmf(np.round(y * family.multiple(w))) if hasattr(law, "pmf") else law.logpdf(y)
    assert_allclose(family.log_density(y, eta, w, shape), expected, atol=1e-6 * (family.name == "tweedie"))


@every_family
def test_the_working_weight_is_the_mean_curvature(family):
    y, eta, w, shape = case(family, 100_000)
    expected = family.working_weights(eta, w, shape) / family.dispersion(shape)
    assert np.mean(family.loss(y, eta, w, shape, 2)[2] / expected) == pytest.approx(1, abs=0.02)
    assert np.mean(family.pearson(y, eta, w, shape) ** 2) == pytest.approx(family.dispersion(shape), rel=0.03)
    assert_allclose(family.mean_slope(eta), (family.mean(eta + 1e-6) - family.mean(eta - 1e-6)) / 2e-6, rtol=1e-6)


def test_a_family_that_lacks_a_part_cannot_be_made():
    with pytest.raises(TypeError, match="normaliser"):
        Family()


@pytest.mark.parametrize("method", ["reml", "bayes"])
def test_a_new_family_needs_only_its_file_and_its_place_in_the_list(method, monkeypatch):
    family, x = InverseGaussian(), np.linspace(0, 1, 300)
    monkeypatch.setitem(FAMILIES, family.name, family)
    truth = np.exp(np.sin(6 * x))
    y = family.simulate(truth, 1.0, family.unconstrained({"spread": 0.3}), np.random.default_rng(0))
    fit = bs.fit("y ~ s(x)", {"x": x, "y": y}, family="inverse_gaussian", method=method)
    curve, new = fit.predict(band="simultaneous"), fit.predict(band="prediction")
    assert fit.converged and ((curve.lower < truth) & (truth < curve.upper)).all()
    assert ((new.lower < y) & (y < new.upper)).mean() == pytest.approx(0.95, abs=0.03)
    assert fit.shapes["spread"] == pytest.approx(0.3, rel=0.15)


def test_a_binary_response_may_be_numbers_booleans_or_labels():
    x = np.linspace(0, 1, 80)
    y = np.random.default_rng(0).uniform(size=80) < x
    fits = [bs.smooth(x, one, family="binomial", method="reml").fitted for one in (y, y * 1, np.where(y, "yes", "no"))]
    assert_allclose(fits, [fits[0]] * 3)
    with pytest.raises(bs.SmoothError, match="trials"):
        bs.smooth(x, x, family="binomial")


@pytest.mark.parametrize("nu", [3, 79, 81, 1000])
def test_students_normaliser_holds_its_digits_towards_the_normal_limit(nu):
    ours = bs.Student().normaliser(np.zeros(1), np.ones(1), np.log([1, nu]))
    assert_allclose(ours, np.log(nu) / 2 + special.betaln(0.5, nu / 2), rtol=1e-12)
