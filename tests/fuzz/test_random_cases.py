"""The short run. long.py beside this file is the long one."""

from collections import Counter

import numpy as np
import pytest
import random_cases

import bayes_smooth as bs
from bayes_smooth.posterior.sampling import sampler


@pytest.mark.parametrize("name, count", [("awkward_data", 12), ("mutated_formula", 300), ("damaged_model", 300)])
def test_every_case_ends_in_a_finite_result_or_a_refusal(name, count):
    outcomes = Counter(random_cases.outcome(getattr(random_cases, name), seed) for seed in range(count))
    assert min(outcomes["result"], outcomes["refusal"]) > count / 40


@pytest.mark.parametrize("seed", [272, 844, 1641, 2574, 2705, 2719, 2776, 2801, 100142])
def test_cases_from_the_long_run(seed):
    assert random_cases.outcome(random_cases.awkward_data, seed) in ("result", "refusal")


@pytest.mark.parametrize("seed", range(3))
def test_a_long_series_ends_in_a_finite_result(seed):
    assert random_cases.outcome(random_cases.long_series, seed) == "result"


def test_a_noise_curve_with_no_residuals_is_refused():
    x = np.arange(15) ** 6
    with pytest.raises(bs.SmoothError):
        bs.fit("y ~ s(x, lam=0)", {"x": x, "y": np.sin(x)}, sigma="~ s(x)", method="reml")


@pytest.mark.filterwarnings("ignore::bayes_smooth.SmoothWarning")
def test_draws_that_run_off_are_refused(monkeypatch):
    monkeypatch.setattr(sampler, "_MOST_THINNING", 8)
    y, w = np.array([0, 1, 0, 1, 1, 0, 0, 0]), [1.1e4, 0.71, 89, 0.016, 3200, 0.37, 0.22, 4.5e-7]
    with pytest.raises(bs.SmoothError):
        bs.fit("y ~ s(x, lam=0)", {"x": np.arange(8), "y": y}, "binomial", bs.Bayes(draws=40), w, backend="numpy")
