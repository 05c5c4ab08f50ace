import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from bayes_smooth.algebra.design import Design
from bayes_smooth.algebra.predictors import Predictors


@pytest.mark.parametrize("levels", [0, 4])
def test_a_design_of_three_predictors_equals_its_block_diagonal_matrix(levels):
    rng, n = np.random.default_rng(0), 30
    first, *others = (Design(rng.normal(size=(n, 5)), rng.normal(size=(5, width))) for width in (4, 3, 2))
    if levels:
        first = first._replace(level=np.arange(n) % levels, values=rng.normal(size=(n, 2)), levels=np.arange(levels))
    design, own = Predictors(first, tuple(others)), first.transposed_matrix().T
    dense = block_diag(own[:, :4], *(block.dense().raw for block in others))
    matrix = np.hstack([dense, np.pad(own[:, 4:], ((0, 2 * n), (0, 0)))])
    coefficients, weights = rng.normal(size=(7, matrix.shape[1])), rng.uniform(size=(3, n))
    eta = (coefficients @ matrix.T).reshape(7, 3, n)
    assert_allclose(design.times(coefficients), eta)
    assert_allclose(design.dense().rows(slice(5, 9)).times(coefficients[0]), eta[0, :, 5:9])
    assert_allclose(design.transpose_times(eta), eta.reshape(7, -1) @ matrix)
    assert_allclose(design.gram(weights).times(coefficients), (eta * weights).reshape(7, -1) @ matrix)
