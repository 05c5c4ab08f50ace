"""The short run. long.py beside this file is the long one."""

from collections import Counter

import numpy as np
import pytest
import random_cases

import bayes_smooth as bs
from bayes_smooth.choose.linearised import Linearised
from bayes_smooth.posterior.sampling import sampler

ONCE_FAULTY = [123, 272, 293, 844, 941, 1075, 1641, 1958, 2396, 2574, 2705, 2719, 2776, 2801]
ONCE_FAULTY += [3568, 4269, 5233, 5720, 8011, 100142]


@pytest.mark.parametrize("name, count", [("awkward_data", 12), ("mutated_formula", 300), ("damaged_model", 300)])
def test_every_case_ends_in_a_finite_result_or_a_refusal(name, count):
    outcomes = Counter(random_cases.outcome(getattr(random_cases, name), seed) for seed in range(count))
    assert min(outcomes["result"], outcomes["refusal"]) > count / 40


@pytest.mark.parametrize("seed", ONCE_FAULTY)
def test_cases_from_the_long_run(seed):
    assert random_cases.outcome(random_cases.awkward_data, seed) in ("result", "refusal")


@pytest.mark.parametrize("seed", [0, 1, 2, 156, 249, 467])
def test_a_long_series_ends_in_a_finite_result(seed):
    assert random_cases.outcome(random_cases.long_series, seed) == "result"


def test_chains_that_stand_still_have_not_converged(monkeypatch):
    def rejecting(*arguments, **keywords):
        normal, z, record = run(*arguments, **keywords)
        return normal, z, record._replace(accepted=np.zeros_like(record.accepted))

    run, x = sampler.run, np.linspace(0, 1, 30)
    monkeypatch.setattr(sampler, "run", rejecting)
    monkeypatch.setattr(sampler, "_MOST_STEPS", 3)
    with pytest.warns(bs.SmoothWarning):
        fit = bs.fit("y ~ x", {"x": x, "y": x > 0.9}, "binomial", bs.Bayes(draws=40), backend="numpy")
    assert not fit.converged


def test_a_shape_that_fits_far_worse_than_a_constant_is_refused():
    x = np.linspace(0, 1, 20)
    with pytest.raises(bs.SmoothError, match="too far from the shape of s"):
        bs.smooth(x, np.where(x > 0.5, 60_000, 0), family="poisson", shape="convex", method="reml")


def test_a_noise_curve_with_no_residuals_is_refused():
    x = np.arange(15) ** 6
    with pytest.raises(bs.SmoothError):
        bs.fit("y ~ s(x, lam=0)", {"x": x, "y": np.sin(x)}, sigma="~ s(x)", method="reml")


@pytest.mark.filterwarnings("ignore::bayes_smooth.SmoothWarning")
def test_weights_of_ten_orders_on_separated_rows_give_a_finite_fit_that_has_not_converged(monkeypatch):
    monkeypatch.setattr(sampler, "_MOST_THINNING", 8)
    y, w = np.array([0, 1, 0, 1, 1, 0, 0, 0]), [1.1e4, 0.71, 89, 0.016, 3200, 0.37, 0.22, 4.5e-7]
    fit = bs.fit("y ~ s(x, lam=0)", {"x": np.arange(8), "y": y}, "binomial", bs.Bayes(draws=40), w, backend="numpy")
    random_cases.assert_finite(fit)
    assert not fit.converged


def test_a_linearised_fit_that_overflows_is_refused():
    model = bs.fit("y ~ x", {"x": [0.0, 1, 2, 3, 4], "y": [1, 2, 4, 9, 15]}, family="poisson", method="reml")
    choice = model.smoother.origin.choice
    with pytest.raises(bs.SmoothError, match="ran off to infinity"):
        Linearised(choice.rows, np.zeros(0)).deviance(choice.model.layout, 1e4 * choice.mode.coefficients)
