import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.families.location_scale import LocationScale

both = pytest.mark.parametrize("family", [LocationScale(base=bs.Gaussian()), LocationScale(base=bs.Student())])


def case(family, n):
    rng, shape = np.random.default_rng(0), np.array([-0.4, 1.5][: len(family.shapes)])
    eta, w = rng.uniform(-0.5, 0.5, (2, n)), rng.uniform(1, 3, n)
    return family.simulate(family.inverse_link(eta), np.ones(n), shape, rng), eta, w, shape


@both
def test_the_density_and_two_derivatives_equal_scipys_and_autodiffs(family):
    y, eta, w, shape = case(family, 6)
    assert_allclose(family.log_density(y, eta, w, shape), family.distribution(eta, w, shape).logpdf(y))
    assert_allclose(family.mean(eta), family.distribution(eta, w, shape).mean())
    _, slope, second = family.loss(y, eta, w, shape, 2)
    with jax.enable_x64(True):

        def loss(eta):
            return family.loss(y, eta, w, jax.numpy.array(shape))[0].sum()

        assert_allclose(slope, jax.jit(jax.grad(loss))(eta))
        assert_allclose(second, np.einsum("injn->ijn", jax.jit(jax.hessian(loss))(eta)))
    assert_allclose(family.own_curvatures(second), [second[0, 0], second[1, 1]])


@both
def test_the_information_is_the_mean_curvature(family):
    (y, eta, _, shape), w = case(family, 100_000), np.ones(100_000)
    expected = family.working_weights(eta, w, shape) / family.dispersion(shape)
    assert_allclose(family.loss(y, eta, w, shape, 2)[2].mean(-1), expected.mean(-1), atol=0.04)
    assert np.mean(family.pearson(y, eta, w, shape) ** 2) == pytest.approx(family.dispersion(shape), rel=0.03)
