import numpy as np
import pytest

import bayes_smooth as bs
from bayes_smooth.choose.choice import Choice
from bayes_smooth.choose.foresight import Foreseen
from bayes_smooth.choose.steps import size


def fitted_with_count(monkeypatch, *call, **keywords):
    """The fit, and the number of larger bases that it built."""
    built, resized = [], Choice.resized
    with monkeypatch.context() as patch:
        patch.setattr(Choice, "resized", lambda choice, *rest: built.append(rest) or resized(choice, *rest))
        return bs.fit(*call, method="reml", **keywords), len(built)


@pytest.mark.parametrize(
    ("formula", "family", "n", "rate", "builds"),
    [
        ("y ~ s(a) + s(b)", "gaussian", 20_000, 6, 0),
        ("y ~ s(a) + s(b)", "gaussian", 8000, 90, 1),
        ("y ~ s(a) + s(b)", "poisson", 5000, 50, 1),
        ("y ~ s(a)", "gaussian", 60_000, 100, 1),
    ],
)
def test_only_the_basis_that_doubling_would_keep_is_built(monkeypatch, formula, family, n, rate, builds):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(size=(2, n))
    eta = np.sin(rate * a) + b * ("s(b)" in formula)
    data = {"a": a, "b": b, "y": rng.poisson(np.exp(eta + 1)) if family == "poisson" else rng.normal(eta, 0.4)}
    quick, count = fitted_with_count(monkeypatch, formula, data, family)
    monkeypatch.setattr(size, "foreseen", lambda choice, growing: Foreseen(growing, are_last=False))
    slow, doublings = fitted_with_count(monkeypatch, formula, data, family)
    assert count == builds < doublings
    assert quick.fitted == pytest.approx(slow.fitted, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("formula", ["y ~ te(a, b)", "y ~ s(a, b)"])
def test_a_surface_grows_as_far_in_fewer_passes(monkeypatch, formula):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(size=(2, 20_000))
    truth = np.sin(9 * a) * np.cos(8 * b)
    data = {"a": a, "b": b, "y": rng.normal(truth, 2)}
    quick, count = fitted_with_count(monkeypatch, formula, data)
    monkeypatch.setattr(size, "foreseen", lambda choice, growing: Foreseen(growing, are_last=False))
    slow, doublings = fitted_with_count(monkeypatch, formula, data)
    assert count < doublings
    assert np.std(quick.fitted - truth) < 1.05 * np.std(slow.fitted - truth)
