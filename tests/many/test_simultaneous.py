import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.many.chance import Chance
from bayes_smooth.posterior.marginals import StudentMixture, student_tail
from bayes_smooth.posterior.mixture import scale_ratios
from bayes_smooth.results.bands import widened


@pytest.mark.parametrize(("low", "high"), [(1, 3), (8, 8.5), (90, 95), (20, 2000)])
def test_each_dof_gets_the_random_numbers_that_it_would_draw_itself(low, high):
    dofs = np.random.default_rng(0).uniform(low, high, 40).repeat(2)
    chance = Chance.of(3, 1000, dofs, 2)
    for dof, sigma, normals in zip(dofs, chance.sigma, chance.normals, strict=True):
        rng = np.random.default_rng(3)
        assert_allclose(sigma, scale_ratios(dof, 1000, rng), rtol=3e-7)
        assert_allclose(normals, rng.standard_normal(2000), rtol=1e-7)


@pytest.mark.parametrize("method", ["bayes", "reml"])
def test_no_draw_that_matters_is_screened_out(method):
    """The curves range from a line to many waves, around a gap in x, and take several steps."""
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 0.4, 40), rng.uniform(0.7, 1, 40))
    y, at = np.sin(np.linspace(0, 25, 24)[:, None] * x) + rng.normal(0, 0.3, (24, 80)), [0.2, 0.55]
    many = bs.smooth_many(x, y, method=method, noise="plain")
    together = many.predict(at, band="simultaneous")
    assert sum(len(batch.curves) for batch in many._batches) >= 18
    for upper, fit in zip(together["upper"], many, strict=True):
        alone = fit.predict(at, band="simultaneous")
        assert_allclose(upper / alone.se, alone.upper / alone.se, rtol=0, atol=1e-5)


def test_a_pointwise_bound_is_found_wherever_it_may_lie_beyond_the_reach():
    """A rare component far below the others pulls the lower bound out to about 4.5 standard errors."""
    mixture = StudentMixture(np.array([0.96, 0.04]), np.array([[0.0, -20.0]]), np.ones((1, 2)), 30.0)
    tail = student_tail(30.0, 0.95, is_mixed=True)
    for reach in np.array([[2.0], [4.0], [6.0]]):
        assert_allclose(widened(mixture.band_to(tail, reach), reach), widened(mixture.band(0.95), reach))
