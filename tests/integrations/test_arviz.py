import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayes_smooth as bs
from tests.simulated import wave

SHORT = bs.Bayes(draws=400)
X, Y = wave()
STEPS = X.argsort().argsort()
AXES = {
    "zoned": pd.date_range("2021-10-01", periods=120, tz="America/Chicago")[STEPS],
    "utc": pd.date_range("2021-10-01", periods=120, freq="7min", tz="UTC")[STEPS],
    "naive": pd.date_range("2021-10-01", periods=120, freq="h")[STEPS],
    "duration": pd.to_timedelta(STEPS, "min"),
    "finer than a label": pd.to_timedelta(STEPS // 20, "us"),
    "close numbers": 1e9 + X * 1e-3,
}
LEVELS = {
    "odd text": ["a/b", "ø, [é]", "50%", "n\\a"],
    "zoned": pd.date_range("2021-10-01", periods=4, tz="Asia/Tokyo"),
    "integers": [1, 2, 3, 4],
}


@pytest.fixture
def summarised_and_stored(tmp_path):
    def check(fit):
        tree = fit.to_arviz()
        with warnings.catch_warnings(action="ignore"):
            import arviz as az

            summary = az.summary(tree, kind="stats")
            tree.to_netcdf(str(tmp_path / "draws.nc"))
            stored = az.from_netcdf(str(tmp_path / "draws.nc"))
        variables = tree.posterior.data_vars
        assert summary.index.is_unique and len(summary) == sum(one[0, 0].size for one in variables.values())
        for group in ("posterior", "log_likelihood", "observed_data"):
            assert len(tree[group].data_vars)
            for name in tree[group].variables:
                assert_array_equal(stored[group][name], tree[group][name])
        return stored

    return check


@pytest.mark.parametrize("kind", AXES)
def test_every_kind_of_axis(kind, summarised_and_stored):
    stored = summarised_and_stored(bs.smooth(AXES[kind], Y, method=SHORT, sigma="constant"))
    if kind == "zoned":
        ends = stored.posterior["s(x) at"].values[[0, -1]]
        assert list(ends) == ["2021-10-01T00:00:00-05:00", "2022-01-28T00:00:00-06:00"]


@pytest.mark.parametrize("kind", LEVELS)
def test_every_kind_of_level(kind, summarised_and_stored):
    data = {"x": X, "y": Y, "g": pd.Index(LEVELS[kind])[np.arange(120) % 4]}
    summarised_and_stored(bs.fit("y ~ s(x, by=C(g), k=6) + (1|g)", data, method=SHORT, sigma="constant"))


@pytest.mark.parametrize("response", ["km/h", "term", "coefficient", "sigma", "row", "s(x) at"])
def test_a_response_named_like_something_else(response, summarised_and_stored):
    fit = bs.fit(f"`{response}` ~ s(x)", {"x": X, response: Y}, method=SHORT, sigma="constant")
    assert_array_equal(*summarised_and_stored(fit).observed_data.data_vars.values(), Y)


def test_names_that_differ_only_in_a_slash_stay_apart(summarised_and_stored):
    data = {"a/b": X, "a÷b": wave(seed=1)[0], "y": Y}
    stored = summarised_and_stored(bs.fit("y ~ s(`a/b`) + s(`a÷b`)", data, method=SHORT, sigma="constant"))
    assert sum(name.startswith("s(") for name in stored.posterior.data_vars) == 2
