"""A factor with a curve for each level must also give each level its height."""

import numpy as np
import pytest

import bayes_smooth as bs
from tests.simulated import in_ses, table

DATA = table(300) | {"two": np.arange(300) % 2}


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("y ~ s(a, by=f)", "y ~ f + s(a, by=f)"),
        ("y ~ s(a, by=f) + s(b, by=f)", "y ~ f + s(a, by=f) + s(b, by=f)"),
        ("y ~ s(a, by=C(two))", "y ~ C(two) + s(a, by=C(two))"),
        ("y ~ 0 + s(a, by=f)", "y ~ 0 + f + s(a, by=f)"),
        ("y ~ te(a, b, by=f, k=4)", "y ~ f + te(a, b, by=f, k=4)"),
        ("y ~ z:f + s(a, by=f)", "y ~ f + z:f + s(a, by=f)"),
        ("y ~ s(a, by=f) + (0 + z|f)", "y ~ f + s(a, by=f) + (0 + z|f)"),
    ],
)
def test_the_factor_comes_in(short, full):
    got, expected = (bs.fit(formula, DATA, method="reml") for formula in (short, full))
    assert in_ses(got.predict(), expected.predict()) < 1e-8
    assert list(got.coefficients.index) == list(expected.coefficients.index)


@pytest.mark.parametrize("formula", ["y ~ s(a, by=f) + (1|f)", "y ~ s(a, by=z)", "y ~ s(a, by=one)"])
def test_nothing_else_does(formula):
    fit = bs.fit(formula, DATA | {"one": ["only"] * 300}, method="reml")
    assert list(fit.coefficients.index) == ["Intercept"]
