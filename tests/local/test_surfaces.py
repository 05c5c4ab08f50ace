import numpy as np
import pytest
from definitions import likelihood, smoother
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.local.space import nearest_in_space


def points(design, n, predictors=2):
    """Each predictor has a trimmed sd of one, as `lo()` would make it."""
    rng = np.random.default_rng(0)
    x = {
        "even": rng.uniform(size=(n, predictors)),
        "skewed": rng.lognormal(size=(n, predictors)),
        "clustered": rng.normal(rng.integers(3, size=(n, 1)), 0.1, (n, predictors)),
        "tied": rng.integers([4, 900], size=(n, 2)).astype(float),
    }[design]
    x = x / np.sort(x, axis=0)[n // 10 : -n // 10].std(axis=0, ddof=1)
    return x, np.sin(x[:, 0] + np.cos(x[:, 1])), rng


def fitted(x, y, shape, **keywords):
    data, options = dict(zip("abc", x.T, strict=False)), ", ".join(f"{k}={v!r}" for k, v in shape.items())
    return bs.fit(f"y ~ lo({', '.join(data)}, {options})", data | {"y": y}, **keywords)


def at(x):
    return dict(zip("abc", x.T, strict=False))


@pytest.mark.parametrize(
    "design, n, predictors, shape",
    [
        ("even", 30_000, 2, {"span": 0.3}),
        ("even", 6000, 2, {"bandwidth": 1.5, "degree": 2}),
        ("even", 6000, 2, {"span": 0.5, "distance": "product"}),
        ("even", 30_000, 3, {"span": 1.0}),
        ("skewed", 6000, 2, {"span": 0.6}),
        ("clustered", 6000, 2, {"span": 0.4}),
        ("tied", 6000, 2, {"span": 0.7}),
    ],
)
def test_a_large_surface_is_within_five_percent_of_a_standard_error(design, n, predictors, shape):
    x, mean, rng = points(design, n, predictors)
    y = mean + rng.normal(0, 0.3, n)
    targets = x[[*range(8), *x.argmin(0), *x.argmax(0)]]
    fit, weights = fitted(x, y, shape), smoother(x, targets, **shape)
    found, se = fit.predict(at(targets)), fit.sigma * np.linalg.norm(weights, axis=1)
    assert (abs(found.estimate - weights @ y) < 0.05 * se).all()
    assert_allclose(found.se, se, rtol=0.005)


def test_sums_over_the_rows_are_those_of_the_smoother_matrix():
    x, mean, rng = points("skewed", 2100)
    y = mean + rng.normal(0, 0.3, len(x))
    fit = fitted(x, y, {"span": 0.4})
    matrix = fit.smoother_matrix()
    assert_allclose(matrix[:5], smoother(x, x[:5], span=0.4), atol=1e-6)
    freedom = len(x) - 2 * matrix.trace() + (matrix**2).sum()
    assert fit.edf == pytest.approx(matrix.trace(), rel=0.01)
    assert fit.sigma == pytest.approx(np.linalg.norm(y - matrix @ y) / freedom**0.5, rel=0.01)
    assert (abs(fit.fitted - matrix @ y) < 0.05 * fit.sigma * np.linalg.norm(matrix, axis=1)).all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_local_likelihood_on_many_rows(family):
    x, mean, rng = points("even", 6000)
    y = rng.binomial(1, 1 / (1 + np.exp(2 - mean))) if family == "binomial" else rng.poisson(np.exp(mean))
    found = fitted(x, y, {"span": 0.6}, family=family).predict(at(x[:5]), scale="link")
    estimate, se, _ = np.transpose([likelihood(family, x, y, target, span=0.6) for target in x[:5]])
    assert (abs(found.estimate - estimate) < 0.05 * se).all()
    assert_allclose(found.se, se, rtol=0.005)


def test_a_long_surface_is_interpolated_at_many_points_and_its_bands_hold():
    x, mean, rng = points("even", 21_000)
    fit = fitted(x, mean + rng.normal(0, 2, len(x)), {"span": 0.2})
    few = fit.predict(at(x[:300]), band="simultaneous")
    assert (abs(fit.fitted[:300] - few.estimate) < 0.05 * few.se).all()
    assert ((few.lower < mean[:300]) & (mean[:300] < few.upper)).all()


def test_a_large_surface_is_the_same_after_saving(tmp_path):
    x, mean, rng = points("even", 6000)
    fit = fitted(x, mean + rng.normal(0, 0.3, len(x)), {"span": 0.6})
    fit.save(tmp_path / "surface.bsm")
    again = bs.load(tmp_path / "surface.bsm")
    assert again.predict(at(x[:5]), band="simultaneous").equals(fit.predict(at(x[:5]), band="simultaneous"))
    assert "lo(a, b)" in again.summary() and len(again.path()) > 3


def test_a_robust_surface_on_many_rows_passes_over_outliers():
    x, _, rng = points("even", 2100)
    y = x @ [1, 2] + rng.normal(0, 0.01, len(x)) + 1e4 * (np.arange(len(x)) % 100 == 0)
    assert_allclose(
        fitted(x, y, {"span": 0.9, "robust": True}).predict(at(x[:20])).estimate, x[:20] @ [1, 2], atol=0.01
    )


@pytest.mark.parametrize("distance, order", [("radial", 2), ("product", np.inf)])
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_the_distance_to_a_neighbour_in_space(distance, order, dtype):
    x = points("skewed", 3000)[0].round(1)
    lengths = np.sort(np.linalg.norm(x[:300, None] - x, order, axis=2))
    for count in (1, 7, 900, 3000):
        assert_allclose(nearest_in_space(x.T, count, x[:300].T, distance, dtype), lengths[:, count - 1], rtol=1e-5)
