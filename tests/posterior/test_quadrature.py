import numpy as np
import pytest

import bayes_smooth as bs
from bayes_smooth.modes.spectrum import log_likelihood


@pytest.mark.parametrize(
    ("n", "cycles", "sd"), [(6, 0, 1e-3), (8, 1, 0), (12, 1, 1e-3), (60, 0, 1), (200, 1, 0.3), (2000, 12, 1e-4)]
)
def test_each_penaltys_nodes_agree_with_a_dense_grid(n, cycles, sd):
    rng = np.random.default_rng(n)
    x = rng.uniform(size=n)
    fit = bs.smooth(x, x + np.sin(2 * np.pi * cycles * x) + rng.normal(0, sd, n), adaptive=False, noise="plain")
    for one in fit.smoother.training.inferred.average.integrals:
        spectrum, grid = one.spectrum, one.log_lam[0] + np.arange(-60, 80, 0.02)
        values, rss = log_likelihood(spectrum, grid)
        values += one.prior(grid)
        weights = np.exp(values - (total := np.logaddexp.reduce(values)))
        assert one.log_evidence == pytest.approx(total + np.log(0.02), abs=5e-3)
        assert one.weights @ one.scales**2 == pytest.approx(weights @ rss / (n - 2), rel=5e-3)
        edf = one.weights @ spectrum.edf(spectrum.shrinkage(one.log_lam))
        assert edf == pytest.approx(weights @ spectrum.edf(spectrum.shrinkage(grid)), rel=3e-3)
