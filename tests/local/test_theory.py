import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.local import theory
from bayes_smooth.local.kernels import KERNELS


def variance_constant(kernel, degree):
    return theory.equivalent_moment(kernel, 0, degree, power=2)


@pytest.mark.parametrize("kernel", KERNELS)
def test_variance_rises_only_from_odd_to_even_degree(kernel):
    v = [variance_constant(kernel, degree) for degree in range(4)]
    mu2, mu4 = (theory.moment(kernel, order) for order in (2, 4))
    nu0, nu2, nu4 = (theory.moment(kernel, order, power=2) for order in (0, 2, 4))
    assert theory.moment(kernel, 0) == pytest.approx(1)
    assert_allclose(v[:2], nu0)
    assert_allclose(v[2:], (mu4**2 * nu0 - 2 * mu2 * mu4 * nu2 + mu2**2 * nu4) / (mu4 - mu2**2) ** 2)
    assert v[2] > v[1]


@pytest.mark.parametrize(
    "kernel, degree, derivative, value",
    [("epanechnikov", 1, 0, 1.719), ("gaussian", 1, 0, 0.776), ("uniform", 1, 0, 1.351), ("epanechnikov", 2, 1, 2.275)],
)
def test_bandwidth_constants(kernel, degree, derivative, value):
    assert theory.bandwidth_constant(kernel, degree, derivative) == pytest.approx(value, abs=5e-4)


@pytest.mark.parametrize("boundary", [0, 0.3, 0.7, math.inf])
@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_an_equivalent_kernel_picks_out_its_own_power(boundary, derivative):
    moments = [theory.equivalent_moment("epanechnikov", order, 2, derivative, boundary=boundary) for order in range(3)]
    assert_allclose(moments, np.arange(3) == derivative, atol=1e-9)


@pytest.mark.parametrize("boundary", [0.3, 2])
def test_the_weights_approach_the_equivalent_kernel(boundary):
    n, h = 4000, 0.2
    x, target = (np.arange(n) + 0.5) / n, 1 - boundary * h
    row = bs.loess(x, np.sin(999 * x), bandwidth=h, degree=2).smoother_matrix([target])[0]
    assert_allclose(row * n * h, theory.equivalent_kernel((x - target) / h, degree=2, boundary=boundary), atol=1e-3)


@pytest.mark.parametrize("degree, derivative", [(0, 0), (1, 0), (2, 0), (3, 0), (1, 1), (2, 1), (2, 2)])
@pytest.mark.parametrize("boundary", [0.3, math.inf])
def test_exact_bias_and_variance_approach_the_asymptotic_ones(degree, derivative, boundary):
    """f(x) = exp(2x), and x has density 2x / 3 on [1, 2]. The curve's derivatives are 2ᵏ f."""
    errors = []
    for n, h in ((500, 0.3), (20_000, 0.03)):
        x, target = np.sqrt(1 + 3 * (np.arange(n) + 0.5) / n), max(1.5, 2 - boundary * h)
        f, shape = math.exp(2 * target), ("triweight", degree, derivative, boundary)
        fit = bs.loess(x, np.exp(2 * x), bandwidth=h, degree=degree, kernel="triweight")
        estimate, sd, _ = fit.smoother.fit.polynomial.exact(np.array([target]), derivative)[:, 0]
        bias = theory.asymptotic_bias(h, 2 ** (degree + 1) * f, *shape, 2 ** (degree + 2) * f, 1 / target)
        variance = theory.asymptotic_variance(h, n, 1, 2 * target / 3, *shape)
        errors.append(abs(np.array([(estimate - 2**derivative * f) / bias, sd**2 / variance]) - 1))
    assert (errors[1] < np.minimum(errors[0], 0.04)).all()


def test_a_local_line_loses_the_boundary_bias_of_a_local_constant():
    x = np.linspace(0, 1, 2001)

    def bias(degree, h):
        return bs.loess(x, np.exp(x), bandwidth=h, degree=degree).fitted[0] - 1

    assert bias(0, 0.1) / bias(0, 0.05) == pytest.approx(2, rel=0.05)
    assert bias(1, 0.1) / bias(1, 0.05) == pytest.approx(4, rel=0.05)
    assert abs(bias(1, 0.05)) < abs(bias(0, 0.05)) / 100


@pytest.mark.parametrize("degree, derivative", [(1, 0), (3, 0), (2, 1)])
def test_the_optimal_bandwidth_has_the_least_asymptotic_error(degree, derivative):
    shape = ("biweight", degree, derivative)

    def error(h):
        return theory.asymptotic_bias(h, 7, *shape) ** 2 + theory.asymptotic_variance(h, 500, 0.3, 2, *shape)

    best = float(theory.optimal_bandwidth(500, 0.3 / 2, 7**2, *shape))
    assert error(best) < min(error(best * 1.001), error(best / 1.001))


def test_formulas_that_do_not_apply_are_refused():
    with pytest.raises(bs.SmoothError, match="odd"):
        theory.bandwidth_constant(degree=2)
    with pytest.raises(bs.SmoothError, match="following_derivative"):
        theory.asymptotic_bias(0.1, 1, degree=2)
