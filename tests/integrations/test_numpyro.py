from contextlib import ExitStack

import jax
import numpy as np
import numpyro
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from numpyro import handlers

import bayes_smooth as bs
from tests.simulated import wave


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


def traced(component, x, *plates, **priors):
    def model():
        with ExitStack() as stack:
            for arguments in plates:
                stack.enter_context(numpyro.plate(*arguments))
            component.sample("f", x, **priors)

    return handlers.trace(handlers.seed(model, 0)).get_trace()


@pytest.mark.parametrize("n", [120, 11])
def test_the_plate_of_the_rows_leaves_one_curve(n):
    """Eleven is also the number of columns."""
    x = wave(n)[0]
    component = bs.Component(wave()[0], k=13)
    outside, inside = traced(component, x), traced(component, x, ("rows", n))
    for name in outside:
        assert inside[name]["value"].shape == outside[name]["value"].shape
        assert_allclose(inside[name]["value"], outside[name]["value"])


def test_a_subsample_of_the_rows_does_not_scale_the_prior():
    x = wave()[0]
    sites = traced(bs.Component(x), x, ("rows", 120, 30))
    assert sites["f"]["value"].shape == (120,) and sites["f_z"]["scale"] is None


@pytest.mark.parametrize(
    ("plates", "shape"),
    [
        ([("groups", 3)], (3, 120)),
        ([("groups", 3, None, -2)], (3, 120)),
        ([("rows", 120), ("groups", 3)], (3, 120)),
        ([("groups", 3), ("rows", 120)], (120, 3)),
    ],
)
def test_another_plate_gets_a_curve_for_each_member(plates, shape):
    x = wave()[0]
    component = bs.Component(x)
    # Student's sampler would be compiled again for each shape.
    trace = traced(component, x, *plates, sd=dist.HalfNormal(1.0))
    sites = {name: np.asarray(site["value"]) for name, site in trace.items()}
    free, rough = component.columns(x)
    members = zip(*(sites[name].reshape(3, -1) for name in ("f_sd", "f_z", "f_trend")), strict=True)
    expected = np.array([sd * (rough @ z) + free @ trend for sd, z, trend in members])
    assert sites["f"].shape == shape
    assert_allclose(sites["f"], expected if shape[0] == 3 else expected.T, atol=1e-4)
