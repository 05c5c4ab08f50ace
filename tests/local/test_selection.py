import numpy as np
import pytest
from definitions import smoother, wave
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.local.fit import LocalFit
from bayes_smooth.local.likelihood import LocalLikelihood
from bayes_smooth.local.neighbours import Neighbours
from bayes_smooth.local.sample import SortedRows
from bayes_smooth.local.windows import Window


def test_the_path_holds_each_definition():
    x, y = wave(80)
    (row,) = bs.loess(x, y).path(span=[0.4]).itertuples()
    S = smoother(x, x, span=0.4)
    residuals, edf = y - S @ y, np.trace(S)
    rss, misfit = residuals @ residuals, np.log(np.mean(residuals**2))
    assert_allclose([row.edf, row.rss, row.gcv], [edf, rss, 80 * rss / (80 - edf) ** 2])
    assert_allclose(
        [row.cv, row.aicc], [np.mean((residuals / (1 - np.diag(S))) ** 2), misfit + 2 * (edf + 1) / (78 - edf)]
    )


@pytest.mark.parametrize("method", ["cv", "gcv", "cp", "aic", "aicc", "bic"])
@pytest.mark.parametrize("along, options", [("span", {}), ("bandwidth", {"bandwidth": "auto"})])
def test_the_chosen_window_is_as_good_as_any_on_a_fine_grid(method, along, options):
    fit = bs.loess(*wave(100), method=method, **options)
    scores = fit.path(**{along: [fit.terms[along].iloc[0], *np.geomspace(0.08, 1, 30)]})[method]
    assert scores[0] < scores.min() + 0.003 * (1 if "ic" in method else scores.min())


@given(st.integers(0, 10**6), st.floats(0.01, 1), st.integers(1, 4), st.sampled_from(["tricube", "triangular"]))
def test_ordered_neighbours_give_the_general_fit(seed, span, digits, kernel):
    x, y = wave(50, seed)
    sample, window = SortedRows.sort(x.round(digits), y, 1 + x), Window(span, kernel=kernel)
    quick = Neighbours(sample, window, LocalLikelihood.least_squares()).fit(span)
    general = LocalFit.of(sample, window, LocalLikelihood.least_squares())
    assert_allclose([quick.eta, quick.leverage], [general.eta, general.leverage], atol=1e-9)


def test_a_large_search_goes_past_a_flat_criterion_to_a_fast_wave():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=4000)
    truth = np.sin(80 * np.pi * x)
    assert np.std(bs.loess(x, truth + rng.normal(0, 0.3, 4000)).fitted - truth) < 0.12


def test_outliers_do_not_flatten_a_robust_choice():
    x, y = wave(200)
    y[:10] += 1000
    assert np.std(bs.loess(x, y, robust=True).fitted - np.sin(6 * x)) < 0.1


# From R 4, with KernSmooth 2.23:
# i <- 1:n; x <- ((i * 0.6180339887) %% 1)^power; dpill(x, sin(6 * x) + 0.5 * sin(i^2))
@pytest.mark.parametrize(
    "n, power, expected", [(60, 1, 0.05439), (300, 1, 0.04278), (300, 2, 0.04760), (5000, 1, 0.02581)]
)
def test_the_plug_in_is_near_that_of_kernsmooth(n, power, expected):
    i = np.arange(1, n + 1)
    x = (i * 0.6180339887 % 1) ** power
    fit = bs.loess(x, np.sin(6 * x) + 0.5 * np.sin(i**2), method="plugin", kernel="gaussian")
    assert fit.terms.bandwidth.iloc[0] == pytest.approx(expected, rel=0.03)


def test_the_plug_in_approaches_the_optimum_for_its_kernel():
    best = bs.local.theory.optimal_bandwidth(50_000, 0.3**2, 36**2 * (1 / 2 - np.sin(12) / 24))
    assert bs.loess(*wave(50_000), method="plugin").terms.bandwidth.iloc[0] == pytest.approx(best, rel=0.06)


def test_a_local_bandwidth_narrows_at_a_spike_and_errs_less():
    rng = np.random.default_rng(4)
    x = rng.uniform(size=1500)
    truth = x + 2 * np.exp(-2000 * (x - 0.5) ** 2)
    y = truth + rng.normal(0, 0.3, 1500)
    local, constant = (bs.loess(x, y, bandwidth=choice) for choice in ("local", "auto"))
    assert np.mean((local.fitted - truth) ** 2) < 0.8 * np.mean((constant.fitted - truth) ** 2)
    flat, spike = local.predict([0.2, 0.5]).se
    assert spike > 1.3 * flat
