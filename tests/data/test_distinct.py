from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayes_smooth.data.partitioned import distinct

SPREADS = [np.arange(1e5), np.arange(1e5) / 86_400 + 19_000, np.exp(np.arange(1e5) / 1e4)]


def summary(*partitions):
    return reduce(distinct.Distinct.merged, (distinct.Distinct.of(one[:, None]) for one in partitions)).values()


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(distinct, "MOST_DISTINCT", 10_000)
    monkeypatch.setattr(distinct, "_STEPS", 4096)


@settings(max_examples=30)
@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=40), st.integers(1, 39))
def test_few_values_are_all_kept_however_they_are_split(values, cut):
    values, cut = np.array(values), min(cut, len(values) - 1)
    assert_array_equal(summary(values[cut:], values[:cut]), np.unique(values))


@pytest.mark.parametrize("values", SPREADS)
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_many_values_keep_their_quantiles(values, is_shuffled, small_limits):
    rng = np.random.default_rng(0)
    parts = np.array_split(rng.permutation(values) if is_shuffled else values, 7)
    found = summary(*(part.repeat(rng.integers(1, 4, len(part))) for part in parts))
    assert_allclose(values.searchsorted(found) / 1e5, np.linspace(0, 1, len(found)), atol=2e-4)
    assert (found[0], found[-1]) == (values[0], values[-1])


@pytest.mark.parametrize("values", SPREADS)
def test_many_values_that_recur_in_other_partitions_are_thinned_evenly(values, small_limits):
    found = summary(values[:60_000], values[:30_000], values[50_000:])
    assert_allclose(values.searchsorted(found) / 1e5, np.linspace(0, 1, len(found)), atol=0.02)
    assert_array_equal(found, summary(values[::-1], values[::3]))
    assert (found[0], found[-1]) == (values[0], values[-1])
