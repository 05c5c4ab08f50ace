"""The banded design against the same columns as a plain matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_smooth as bs
from bayes_smooth.algebra.banded import Banded
from bayes_smooth.data.series import combination
from bayes_smooth.terms.layout import Layout
from tests.simulated import table

FORMULAS = [
    "y ~ s(a, k=8) + s(b, k=9, degree=2) + z + f",
    "y ~ f + s(a, by=f, k=7) + s(b, by=z, k=6)",
    "y ~ te(a, b, k=[5, 6], by=f) + s(z, k=6, basis='cyclic', period=(0, 1))",
    "y ~ s(z, k=6) + s(a, b, k=12, by=f)",
    "y ~ s(a, k=6) + (1|f) + (1|g) + (0 + z|g)",
]


def both_designs(layout, frame, monkeypatch):
    plain = layout.design(frame.columns, frame.n)
    monkeypatch.setattr("bayes_smooth.terms.layout.assemble", lambda entries, _, n, __: Banded.of(entries, n))
    monkeypatch.setattr("bayes_smooth.algebra.banded._ROWS", 100)
    assert not isinstance(plain.raw, Banded)
    return layout.design(frame.columns, frame.n), plain.transposed_matrix().T


def assert_same(design, matrix):
    rng = np.random.default_rng(0)
    weights, coefficients = rng.normal(size=len(matrix)), rng.normal(size=(3, matrix.shape[1]))
    close = {"rtol": 1e-9, "atol": 1e-9 * abs(matrix).max() ** 2}
    assert_allclose(design.times(coefficients), coefficients @ matrix.T, **close)
    assert_allclose(design.transpose_times(weights), weights @ matrix, **close)
    gram = design.gram(weights)
    whole = gram.times(np.eye(matrix.shape[1]))
    assert_allclose(whole, matrix.T * weights @ matrix, **close)
    assert_allclose(design.quadratic(gram), ((matrix @ whole) * matrix).sum(1), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("formula", FORMULAS)
def test_banded_products_equal_dense_ones(formula, monkeypatch):
    fit = bs.fit(formula, table(400), method="reml")
    design, matrix = both_designs(fit.smoother.layout, fit.frame, monkeypatch)
    assert_same(design, matrix)
    rows = np.random.default_rng(1).integers(400, size=150)
    assert_same(design.rows(rows), matrix[rows])
    # Rows are combined only within one level of the large factor.
    first = np.unique(fit.frame.columns.get("factor:g", np.zeros(400)), return_index=True, return_inverse=True)
    mixing = combination(400, [rows, first[1][first[2]][rows]], [np.full(150, 2.0), np.linspace(-1, 1, 150)])
    assert_same(design.combined(mixing), mixing @ matrix)


def test_levels_share_a_block_in_any_order_and_with_one_left_out(monkeypatch):
    fit = bs.fit("y ~ f + s(a, by=f, k=7)", table(400), method="reml")
    parametric, *levels = fit.smoother.layout.dense
    layout = Layout((parametric, levels[2], levels[0]))
    design, _ = both_designs(layout, fit.frame, monkeypatch)
    assert len(design.raw.blocks) == 2
    columns = [term.entries(fit.frame.columns, 400).matrix() @ term.transform for term in layout.dense]
    assert_same(design, np.hstack(columns))
