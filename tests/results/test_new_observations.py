import numpy as np
import pytest

from bayes_smooth.families import FAMILIES
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.new_observations import new_observation


@pytest.mark.parametrize("name, trials", [("poisson", 1), ("negative_binomial", 1), ("binomial", 40)])
@pytest.mark.parametrize("sd", [0.01, 0.5])
def test_the_bounds_of_a_count_are_the_quantiles_of_its_mixture(name, trials, sd):
    family, rng = FAMILIES[name], np.random.default_rng(0)
    eta = np.linspace(-5, 3, 12)[:, None] + rng.normal(0, sd, (12, 128))
    shape, weights = rng.normal(1.5, 0.2, (len(family.shapes), 128)), np.full(12, float(trials))
    mean = family.mean(eta).mean(1)
    band = new_observation(family, Band(mean, 0 * mean, mean, mean), eta, shape, weights, 0.9)
    cdf = family.distribution(family.mean(eta), weights[:, None], shape).cdf(np.arange(150)[:, None, None]).mean(2)
    assert (band.lower * trials).round().tolist() == (cdf >= 0.05).argmax(0).tolist()
    assert (band.upper * trials).round().tolist() == (cdf >= 0.95).argmax(0).tolist()


@pytest.mark.parametrize("name", ["gamma", "student"])
@pytest.mark.parametrize("sd", [0.01, 5])
def test_the_bounds_of_a_measurement_are_the_quantiles_of_its_mixture(name, sd):
    family, rng = FAMILIES[name], np.random.default_rng(0)
    eta, shape = rng.normal(1, sd, (5, 128)), rng.normal([[-2], [1]], 0.2, (2, 128))[: len(family.shapes)]
    mean = family.mean(np.median(eta, axis=1))
    band = new_observation(family, Band(mean, 0 * mean, mean, mean), eta, shape, np.ones(5), 0.9)
    cdf = family.distribution(family.mean(eta), 1.0, shape).cdf(np.array(band[2:])[..., None]).mean(2)
    assert abs(cdf.T - [0.05, 0.95]).max() < 1e-7
