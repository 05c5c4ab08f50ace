"""The border of an arrowhead: q rows for each level of the largest factor, and a column for each dense coefficient.

It is an array of shape (..., levels, q, p), or else a `SparseBorder`. The functions here take either.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.algebra.blocks import block_products
from bayes_smooth.core.arrays import Array, chunks


@dataclass(frozen=True)
class SparseBorder:
    """The `dense` first columns, then the `sparse` ones of other large factors, with few of whose levels a level meets.

    `sparse` is a SciPy CSR array, with a row for each of a level's q in turn.
    """

    dense: Array
    sparse: Any

    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, int, int]:
        levels, each, width = self.dense.shape
        return levels, each, width + self.sparse.shape[1]

    def __mul__(self, factor: float) -> "SparseBorder":
        return SparseBorder(self.dense * factor, self.sparse * factor)

    __rmul__ = __mul__

    def __add__(self, other: "SparseBorder") -> "SparseBorder":
        return SparseBorder(self.dense + other.dense, self.sparse + other.sparse)

    def __matmul__(self, transform: Array) -> "SparseBorder":
        """After a change of basis that leaves the sparse columns alone."""
        return replace(self, dense=self.dense @ transform[: self.dense.shape[-1], : -self.sparse.shape[1]])

    def columns(self, chosen: Array) -> "SparseBorder | Array":
        dense, sparse = np.split(chosen, [self.dense.shape[-1]])
        return SparseBorder(self.dense[..., dense], self.sparse[:, sparse]) if sparse.any() else self.dense[..., dense]

    def of_levels(self, levels: Array) -> "SparseBorder":
        each = self.dense.shape[1]
        return SparseBorder(self.dense[levels], self.sparse[(levels[:, None] * each + np.arange(each)).ravel()])

    def in_full(self) -> Array:
        return np.concatenate([self.dense, self.sparse.toarray().reshape(*self.dense.shape[:2], -1)], -1)

    def product_entries(self, matrix: Array, rows: Array, columns: Array) -> Array:
        """(self @ matrix)[rows, columns] for a symmetric matrix, without that whole product."""
        dense, width = _flat(self.dense), self.dense.shape[-1]
        found, leading = np.empty(len(rows)), np.ascontiguousarray(matrix[:, :width])
        for some in chunks(len(rows), 1 + self.sparse.nnz // len(dense) // 4):
            own, wanted = self.sparse[rows[some]], columns[some]
            own.data = own.data * matrix[wanted.repeat(np.diff(own.indptr)), width + own.indices]
            found[some] = own.sum(1) + np.vecdot(dense[rows[some]], leading[wanted])
        return found


@dataclass(frozen=True)
class Regression:
    """A covariance's border, which is −`gain` times its corner, and is too large to write out.

    Covariances are averaged by scaling and adding them. Their gains are then averaged by the same `weight`.
    """

    gain: SparseBorder
    weight: float = 1.0

    __array_ufunc__ = None

    def __mul__(self, factor: float) -> "Regression":
        return Regression(self.gain, self.weight * float(factor))

    __rmul__ = __mul__

    def __add__(self, other: "Regression") -> "Regression":
        if not other.weight or not self.weight:
            return self if self.weight else other
        total = self.weight + other.weight
        return Regression(self.gain * (self.weight / total) + other.gain * (other.weight / total), total)


def by_blocks(blocks: Array, border: Any) -> Any:
    """Each level's block, or one for them all, times its rows."""
    if not isinstance(border, SparseBorder):
        return blocks * border if blocks.shape[-1] == 1 else block_products(blocks, border)
    from scipy.sparse import bsr_array

    (levels, each, _), sparse = border.shape, border.sparse.copy()
    blocks = np.broadcast_to(blocks, (levels, each, each))
    if each == 1:
        sparse.data *= blocks.ravel().repeat(np.diff(sparse.indptr))
    else:
        sparse = bsr_array((blocks.copy(), np.arange(levels), np.arange(levels + 1))).tocsr() @ sparse
    return SparseBorder(by_blocks(blocks, border.dense), sparse)


def across(border: Any, dense: Array) -> Array:
    """The border times vectors of dense coefficients, in the shape (..., levels, q)."""
    if isinstance(border, SparseBorder):
        first, rest = np.split(dense, [border.dense.shape[-1]], -1)
        return across(border.dense, first) + (border.sparse @ rest.T).T.reshape(*dense.shape[:-1], *border.shape[:2])
    product = each_times(dense, _flat(border).mT)
    return product.reshape(*product.shape[:-1], *border.shape[-3:-1])


def down(border: Any, grouped: Array) -> Array:
    """Its transpose times vectors of shape (..., levels, q)."""
    flat = grouped.reshape(*grouped.shape[:-2], border.shape[-3] * border.shape[-2])
    if isinstance(border, SparseBorder):
        return np.concatenate([down(border.dense, grouped), flat @ border.sparse], -1)
    return each_times(flat, _flat(border))


def inner(first: Any, second: Any) -> Array:
    """firstᵀ second, which must be symmetric."""
    if not isinstance(first, SparseBorder):
        flat = _flat(first)
        # BLAS's symmetric product is slow on very few columns.
        return flat.mT @ (_flat(second) if second is not first else flat if flat.shape[-1] > 4 else flat * 1)
    mixed = first.sparse.T @ _flat(second.dense)
    return np.block([[inner(first.dense, second.dense), mixed.T], [mixed, (first.sparse.T @ second.sparse).toarray()]])


def regressed(gain: Any, corner: Array) -> tuple[Any, Array]:
    """The border and the blocks, if levels move by −gain times dense coefficients that have this covariance."""
    if not isinstance(gain, SparseBorder):
        border = (_flat(gain) @ -corner).reshape(gain.shape)
        return border, -(np.vecdot(border, gain)[..., None] if gain.shape[-2] == 1 else block_products(border, gain.mT))
    (levels, each, width), entries = gain.dense.shape, gain.sparse.tocoo()
    blocks = np.einsum("klq,lrk->lqr", across(gain, corner[:width]), gain.dense)
    for at in range(each):
        pulled = gain.product_entries(corner, entries.row // each * each + at, width + entries.col)
        blocks[:, at] += np.bincount(entries.row, entries.data * pulled, levels * each).reshape(levels, each)
    return Regression(gain), blocks


def each_times(vectors: Array, matrix: Array) -> Array:
    """Each vector times one shared matrix, or times its own."""
    return vectors @ matrix if matrix.ndim == 2 else (vectors[..., None, :] @ matrix)[..., 0, :]


def _flat(border: Array) -> Array:
    return border.reshape(*border.shape[:-3], border.shape[-3] * border.shape[-2], border.shape[-1])
