"""Arrowhead matrices and their Cholesky factors.

A mixed model's normal equations have a dense corner for the smooth and parametric columns. Its largest factor adds
one small block for each level, and a border between the two. Coefficients are ordered the same way: the p dense ones,
then q for each of the L levels. Vectors lie along the last axis, and leading axes are batches.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, namespace


class Arrow(NamedTuple):
    """A symmetric matrix: `corner` is (p, p), `border` (L, q, p) and `blocks` (L, q, q); the last two may be None."""

    corner: Array
    border: Any = None
    blocks: Any = None

    def diagonal(self) -> Array:
        dense = self.corner.diagonal()
        return dense if self.blocks is None else np.concatenate([dense, self.blocks.diagonal(0, 1, 2).ravel()])

    def scaled(self, factor: float) -> "Arrow":
        return Arrow(*(factor * part for part in self if part is not None))

    def plus(self, other: "Arrow") -> "Arrow":
        return Arrow(*(a + b for a, b in zip(self, other, strict=True) if a is not None))

    def plus_diagonal(self, diagonal: Array) -> "Arrow":
        dense, grouped = _split(diagonal, self.corner, self.blocks)
        corner = _plus_diagonal(self.corner, dense)
        return (
            Arrow(corner) if self.blocks is None else Arrow(corner, self.border, _plus_diagonal(self.blocks, grouped))
        )

    def times(self, vectors: Array) -> Array:
        dense, grouped = _split(vectors, self.corner, self.blocks)
        if self.blocks is None:
            return dense @ self.corner
        top = dense @ self.corner + _down(self.border, grouped)
        return _join(top, _across(self.border, dense) + _blockwise(self.blocks, grouped))

    def products(self, rows: Array) -> "Arrow":
        """The entries of rowsᵀ rows that lie within an arrowhead of this shape."""
        return _products(*_split(rows, self.corner, self.blocks))

    def trace_with(self, other: "Arrow") -> float:
        """tr(self · other)."""
        trace = np.vdot(self.corner, other.corner)
        if self.blocks is not None:
            trace += 2 * np.vdot(self.border, other.border) + np.vdot(self.blocks, other.blocks)
        return float(trace)

    def select(self, chosen: Array) -> "Arrow":
        """The rows and columns where `chosen` is true. The levels go or stay together."""
        dense = chosen[: len(self.corner)]
        corner = self.corner[dense][:, dense]
        return Arrow(corner, self.border[..., dense], self.blocks) if chosen[len(dense) :].any() else Arrow(corner)

    def without_blocks(self) -> Array:
        """The Schur complement: what is left of the corner once the levels are eliminated."""
        return _eliminate(self)[0]

    def factor(self) -> "Factor":
        schur, coupling, block_root = _eliminate(self)
        xp = namespace(schur)
        lower = xp.linalg.cholesky(schur) if xp is np else xp.linalg.cholesky(schur, symmetrize_input=False)
        return Factor(lower, coupling, block_root)

    def factor_of_inverse(self) -> "Factor":
        """The factor of the one arrowhead matrix whose inverse has these entries within the arrowhead.

        As a covariance, that inverse makes the levels independent given the dense coefficients. A ridge the size of
        the rounding error keeps it positive.
        """
        from scipy.linalg.lapack import dtrtri

        ridged = self.plus_diagonal(1e-13 * self.diagonal())
        lower = dtrtri(np.linalg.cholesky(ridged.corner[::-1, ::-1])[::-1, ::-1])[0].T
        if self.blocks is None:
            return Factor(lower)
        standard = self.border @ lower
        root = np.linalg.cholesky((ridged.blocks - standard @ standard.mT)[:, ::-1, ::-1])[:, ::-1, ::-1]
        return Factor(lower, -np.linalg.inv(root) @ standard @ lower.T, root.mT)


class Factor(NamedTuple):
    """K, with H = K Kᵀ: K = [[lower, couplingᵀ], [0, block_root⁻¹]]."""

    lower: Array
    coupling: Any = None
    block_root: Any = None

    def diagonal(self) -> Array:
        """One over the sd of each coefficient, given the dense ones after it or, for a level, all of those."""
        dense = self.lower.diagonal(0, -2, -1)
        return dense if self.coupling is None else _join(dense, 1 / self.block_root.diagonal(0, -2, -1))

    def log_determinant(self) -> Array:
        xp = namespace(self.lower)
        half = xp.log(self.lower.diagonal(0, -2, -1)).sum(-1)
        if self.coupling is not None:
            half = half - xp.log(self.block_root.diagonal(0, -2, -1)).sum((-2, -1))
        return 2 * half

    def whiten(self, vectors: Array) -> Array:
        """K⁻¹ v."""
        dense, grouped = _split(vectors, self.lower, self.block_root)
        if self.coupling is None:
            return _solve_lower(self.lower, dense, transposed=False)
        grouped = _blockwise(self.block_root, grouped)
        return _join(_solve_lower(self.lower, dense - _down(self.coupling, grouped), transposed=False), grouped)

    def colour(self, vectors: Array) -> Array:
        """K⁻ᵀ z, which has covariance H⁻¹ when z is standard normal."""
        dense, grouped = _split(vectors, self.lower, self.block_root)
        dense = _solve_lower(self.lower, dense, transposed=True)
        if self.coupling is None:
            return dense
        return _join(dense, _blockwise(self.block_root.mT, grouped - _across(self.coupling, dense)))

    def solve(self, vectors: Array) -> Array:
        return self.colour(self.whiten(vectors))

    def inverse(self) -> Arrow:
        """The entries of H⁻¹ that lie within the arrowhead. They are all that traces and leverages need."""
        found = _products(*_split(self.low_rank_root(), self.lower, self.block_root))
        return (
            found
            if self.coupling is None
            else found._replace(blocks=found.blocks + self.block_root.mT @ self.block_root)
        )

    def congruence(self, matrix: Arrow) -> Arrow:
        """K⁻¹ A K⁻ᵀ, so that tr(H⁻¹ A H⁻¹ B) is the trace of the product of two such."""
        dense, grouped = _split(self.whiten(matrix.times(self.low_rank_root())), self.lower, self.block_root)
        if self.coupling is None:
            return Arrow(dense)
        return Arrow(dense, np.moveaxis(grouped, 0, -1), self.block_root @ matrix.blocks @ self.block_root.mT)

    def diagonal_traces(self, inverse: Arrow, diagonals: Array) -> Array:
        """tr(H⁻¹ A H⁻¹ B) for each pair of diagonal matrices, far cheaper than by `congruence`."""
        dense, grouped = _split(diagonals, self.lower, self.block_root)
        traces = dense @ inverse.corner**2 @ dense.T
        if self.coupling is None:
            return traces
        mixed = _down(inverse.border**2, grouped) @ dense.T
        # Between different levels H⁻¹ has low rank; within one, the exact block replaces the low-rank part.
        root = _split(self.low_rank_root(), self.lower, self.block_root)[1]
        within = inverse.blocks**2 - np.einsum("klq,klr->lqr", root, root) ** 2
        flat_root, flat = root.reshape(len(root), -1), diagonals[:, len(root) :]
        between = np.zeros((len(flat), len(root) ** 2))
        for row in np.flatnonzero(flat.any(1)):
            between[row] = ((flat_root * flat[row]) @ flat_root.T).ravel()
        within_traces = _blockwise(within, grouped).reshape(flat.shape) @ flat.T
        return traces + mixed + mixed.T + between @ between.T + within_traces

    def low_rank_root(self) -> Array:
        """U, with H⁻¹ = UᵀU plus a block-diagonal part."""
        from scipy.linalg.lapack import dtrtri

        dense = dtrtri(self.lower.T)[0].T
        if self.coupling is None:
            return dense
        return _join(dense, -_blockwise(self.block_root.mT, _across(self.coupling, dense)))


def _products(dense: Array, grouped: Any) -> Arrow:
    if grouped is None:
        return Arrow(dense.T @ dense)
    return Arrow(dense.T @ dense, np.tensordot(grouped, dense, (0, 0)), np.einsum("klq,klr->lqr", grouped, grouped))


def _plus_diagonal(matrix: Array, diagonal: Array) -> Array:
    if (xp := namespace(diagonal)) is not np:
        return matrix + diagonal[..., None] * xp.eye(diagonal.shape[-1])
    total = np.empty((*diagonal.shape, diagonal.shape[-1]))
    total[...] = matrix
    np.einsum("...ii->...i", total)[...] += diagonal
    return total


def _eliminate(matrix: Arrow) -> tuple[Array, Any, Any]:
    if matrix.blocks is None:
        return matrix.corner, None, None
    xp = namespace(matrix.blocks)
    if matrix.blocks.shape[-1] == 1:
        root = 1 / xp.sqrt(matrix.blocks)
        coupling = root * matrix.border
    else:
        root = xp.linalg.inv(xp.linalg.cholesky(matrix.blocks))
        coupling = root @ matrix.border
    flat = _flat(coupling)
    return matrix.corner - flat.mT @ flat, coupling, root


def _solve_lower(lower: Array, vectors: Array, transposed: bool) -> Array:
    if namespace(lower) is not np:
        from jax.lax.linalg import triangular_solve

        solved: Any = triangular_solve(lower, vectors[..., None], left_side=True, lower=True, transpose_a=transposed)
        return solved[..., 0]
    if lower.ndim > 2:
        return np.array([_solve_lower(one, vector, transposed) for one, vector in zip(lower, vectors, strict=True)])
    from scipy.linalg.lapack import dtrtrs

    return dtrtrs(lower.T, vectors.T, trans=not transposed)[0].T


def _split(vectors: Array, corner: Array, blocks: Any) -> tuple[Array, Any]:
    if blocks is None:
        return vectors, None
    size = corner.shape[-1]
    return vectors[..., :size], vectors[..., size:].reshape(*vectors.shape[:-1], *blocks.shape[-3:-1])


def _join(dense: Array, grouped: Array) -> Array:
    return namespace(dense).concatenate([dense, grouped.reshape(*grouped.shape[:-2], -1)], axis=-1)


def _flat(border: Array) -> Array:
    return border.reshape(*border.shape[:-3], border.shape[-3] * border.shape[-2], border.shape[-1])


def each_times(vectors: Array, matrix: Array) -> Array:
    """Each vector times one shared matrix, or times its own."""
    return vectors @ matrix if matrix.ndim == 2 else (vectors[..., None, :] @ matrix)[..., 0, :]


def _across(border: Array, dense: Array) -> Array:
    product = each_times(dense, _flat(border).mT)
    return product.reshape(*product.shape[:-1], *border.shape[-3:-1])


def _down(border: Array, grouped: Array) -> Array:
    return each_times(grouped.reshape(*grouped.shape[:-2], border.shape[-3] * border.shape[-2]), _flat(border))


def _blockwise(blocks: Array, grouped: Array) -> Array:
    return (blocks * grouped[..., None, :]).sum(-1)
