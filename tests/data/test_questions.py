"""What could be read in two ways is asked about, and what R spells otherwise is spelt out."""

import numpy as np
import pandas as pd
import pytest

import bayes_smooth as bs

X = np.linspace(0, 1, 60)
DATA = pd.DataFrame({"x": X, "arm": np.arange(60) % 3, "y": X + np.random.default_rng(0).normal(size=60)})
DATA["treated"] = DATA.arm % 2


@pytest.mark.parametrize("by", ["arm", "treated"])
def test_a_by_column_of_a_few_whole_numbers(by):
    with pytest.raises(bs.SmoothError, match=rf"by=C\({by}\).*by=I\({by}\)"):
        bs.fit(f"y ~ s(x, by={by})", DATA)
    assert list(bs.fit(f"y ~ s(x, by=I({by}))", DATA, method="reml").terms.index) == [f"s(x):I({by})"]


def test_zeros_and_ones_beside_a_shared_curve_are_a_difference():
    assert "s(x):treated" in bs.fit("y ~ s(x) + s(x, by=treated)", DATA, method="reml").terms.index


@pytest.mark.parametrize("levels", [[1, 2, 3], ["low", "middle", "high"]])
def test_ordered_categories_are_not_taken_for_measurements(levels):
    data = DATA.assign(y=pd.Categorical.from_codes(DATA.arm, levels, ordered=True))
    with pytest.raises(bs.SmoothError, match='family="ordinal"'):
        bs.fit("y ~ s(x)", data)
    if levels[0] == 1:
        assert bs.fit("I(y) ~ 1", data, method="reml").fitted[0] == pytest.approx(2)


@pytest.mark.parametrize(
    "name, ours",
    [("quasipoisson", '"poisson"'), ("cox.ph", '"cox".*Surv'), ("nb()", "negative_b"), ("poisson()", "brackets")],
)
def test_a_family_of_r(name, ours):
    with pytest.raises(bs.SmoothError, match=ours):
        bs.fit("y ~ s(x)", DATA, name)
