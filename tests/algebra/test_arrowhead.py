import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayes_smooth.algebra.design import Design
from bayes_smooth.algebra.diagonal import diagonalise
from bayes_smooth.algebra.minima import global_minimum
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core.arrays import run, using_backend


def design(seed, levels, per_level):
    rng, n = np.random.default_rng(seed), 40
    made = Design(rng.normal(size=(n, 6)), rng.normal(size=(6, 4)))
    if levels:
        made = Design(*made[:2], rng.integers(levels, size=n), rng.normal(size=(n, per_level)), np.arange(levels))
    return made, made.transposed_matrix().T, rng


@given(st.integers(0, 99), st.integers(0, 7), st.integers(1, 3))
def test_arrowhead_algebra_equals_dense_algebra(seed, levels, per_level):
    made, X, rng = design(seed, levels, per_level)
    w, other, diagonals = rng.uniform(0.5, 2, 40), rng.normal(size=40), rng.uniform(0.5, 2, (2, X.shape[1]))
    factor = made.gram(w).plus_diagonal(diagonals[0]).factor()
    inverse, vectors = np.linalg.inv(X.T * w @ X + np.diag(diagonals[0])), rng.normal(size=(3, X.shape[1]))

    assert_allclose(made.times(vectors), vectors @ X.T)
    assert_allclose(made.transpose_times(np.array([w, other])), np.array([w, other]) @ X)
    assert_allclose(factor.solve(vectors), vectors @ inverse, atol=1e-10)
    assert_allclose(factor.log_determinant(), -np.linalg.slogdet(inverse)[1])
    assert_allclose(made.quadratic(factor.inverse()), np.diag(X @ inverse @ X.T))
    diagonals[:, made.width :] = np.tile(diagonals[:, made.width : made.width + per_level], levels)
    traces = [[np.trace(inverse * a @ inverse * b) for a in diagonals] for b in diagonals]
    assert_allclose(factor.traces(factor.inverse(), Precision(diagonals)), traces)
    whitened, product = factor.congruence(made.gram(other)), inverse @ X.T * other @ X
    assert_allclose(whitened.trace_with(whitened), np.trace(product @ product))


def solved(gram, diagonals, vectors):
    return gram.plus_diagonal(diagonals).factor().solve(vectors)


@pytest.mark.parametrize("per_level", [1, 2])
def test_a_batch_on_jax_equals_one_at_a_time_on_numpy(per_level):
    made, X, rng = design(0, 5, per_level)
    gram, (diagonals, vectors) = made.gram(np.ones(40)), rng.uniform(1, 2, (2, 3, X.shape[1]))
    each = [solved(gram, *pair) for pair in zip(diagonals, vectors, strict=True)]
    for backend in ("numpy", "jax"):
        with using_backend(backend):
            assert_allclose(run(solved, gram, diagonals, vectors), each, atol=1e-12)


@given(st.integers(0, 99), st.integers(3, 30))
def test_both_matrices_become_diagonal_even_with_too_few_rows(seed, n):
    X, root = np.random.default_rng(seed).normal(size=(n, 9)), np.diff(np.eye(9), axis=0)
    T, seen, roughness = diagonalise(X.T @ X, root, np.ones((9, 1)), np.eye(9)[:, 1:])
    assert_allclose(T.T @ X.T @ X @ T, np.diag(seen), atol=1e-10)
    assert_allclose(T.T @ root.T @ root @ T, np.diag(roughness), atol=1e-10)
    assert np.count_nonzero(seen) == min(n, 9)


def test_the_penalty_becomes_diagonal_when_most_columns_have_no_data():
    gram, root = np.diag((np.arange(40) < 12) * 3.0), np.diff(np.eye(40), axis=0)
    T, _, roughness = diagonalise(gram, root, np.ones((40, 1)), np.eye(40)[:, 1:])
    scaled = root @ T[:, 1:] / np.sqrt(roughness[1:])
    assert_allclose(scaled.T @ scaled, np.eye(39), atol=1e-9)


def test_a_narrow_valley_between_grid_points_beats_a_wide_one():
    def objective(x):
        return np.minimum(0.01 * (x + 5) ** 2, 2 * (x - 3.26) ** 2 - 0.05)

    assert global_minimum(objective, np.arange(-10, 10, 0.5)) == pytest.approx(3.26, abs=1e-6)
