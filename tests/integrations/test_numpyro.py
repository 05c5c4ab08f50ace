import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from numpyro import handlers

import bayes_smooth as bs
from tests.data import wave


def test_the_columns_are_centred_scaled_and_give_the_same_fit():
    x, y = wave()
    free, rough = bs.Component(x, k=12).columns(x)
    assert_allclose([np.mean(free**2), np.mean((rough**2).sum(1)), abs(rough.mean(0)).max() + 1], 1)
    C, fit = np.hstack([np.ones((120, 1)), free, rough]), bs.smooth(x, y, k=12, method="reml")
    ridge = fit.terms.lam.iloc[0] * 120 / (fit.mixed_model().Z ** 2).sum()
    assert_allclose(C @ np.linalg.solve(C.T @ C + ridge * np.diag([0, 0] + [1] * 10), C.T @ y), fit.fitted)


def test_a_model_gets_named_sites_and_the_same_curve_at_new_points():
    x = wave()[0]
    component = bs.Component(x)

    def sites(at):
        return handlers.trace(
            handlers.seed(lambda: component.sample("f", at, sd=dist.HalfNormal(1.0)), jax.random.key(0))
        ).get_trace()

    assert set(sites(x)) == {"f", "f_sd", "f_z", "f_trend"}
    assert_allclose(sites(x[:3])["f"]["value"], sites(x)["f"]["value"][:3], atol=1e-5)
    with pytest.raises(bs.SmoothError, match="lam"):
        bs.Component(x, lam=1)
