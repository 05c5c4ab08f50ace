"""Arrowhead matrices and their Cholesky factors.

A mixed model's normal equations have a dense corner for the smooth and parametric columns. Its largest factor adds
one small block for each level, and a border between the two. Coefficients are ordered the same way: the p dense ones,
then q for each of the L levels. Vectors lie along the last axis, and leading axes are batches.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.precision import Link, Precision, added_at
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

    def plus_penalty(self, precision: Precision) -> "Arrow":
        corner, border, blocks = self.plus_diagonal(precision.diagonal)
        for places, slots, matrix in precision.links:
            if slots is None:
                corner = added_at(corner, (..., places[:, :, None], places[:, None]), matrix[..., None, :, :])
            else:
                blocks = added_at(blocks, (..., slots[:, None], slots), matrix[..., None, :, :])
        return Arrow(corner, border, blocks)

    def linked(self, places: Array, slots: Array | None) -> Array:
        """Each level's r × r entries at the `places` and `slots` of a `Link`."""
        if slots is None:
            return self.corner[places[:, :, None], places[:, None]]
        return self.blocks[:, slots[:, None], slots]

    def entries(self, like: Precision, left: Array, right: Array) -> Precision:
        """Of this matrix plus the symmetric part of left rightᵀ, those that `like.trace_with` takes."""

        def summed(link: Link) -> Link:
            outer = left[link.places].T @ right[link.places]
            return link._replace(matrix=self.linked(link.places, link.slots).sum(0) + (outer + outer.T) / 2)

        return Precision(self.diagonal() + left * right, tuple(map(summed, like.links)))

    def diagonal_with(self, precision: Precision) -> Array:
        """The diagonal of this matrix times `precision`."""
        diagonal = self.diagonal() * precision.diagonal
        for places, slots, matrix in precision.links:
            diagonal[places] += (self.linked(places, slots) * matrix).sum(-1)
        return diagonal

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
        root = _inverted_triangle(self.lower)
        corner = root.T @ root
        if self.coupling is None:
            return Arrow(corner)
        gain = self.gain
        border = (_flat(gain) @ -corner).reshape(gain.shape)
        shared = np.vecdot(border, gain)[..., None] if border.shape[1] == 1 else border @ gain.mT
        return Arrow(corner, border, self._conditional_blocks() - shared)

    def congruence(self, matrix: Arrow) -> Arrow:
        """K⁻¹ A K⁻ᵀ, so that tr(H⁻¹ A H⁻¹ B) is the trace of the product of two such."""
        dense, grouped = _split(self.whiten(matrix.times(self.low_rank_root())), self.lower, self.block_root)
        if self.coupling is None:
            return Arrow(dense)
        return Arrow(dense, np.moveaxis(grouped, 0, -1), self.block_root @ matrix.blocks @ self.block_root.mT)

    def traces(self, inverse: Arrow, parts: Precision) -> Array:
        """tr(H⁻¹ A H⁻¹ B) for each pair in a batch of penalties, far cheaper than by `congruence`.

        Let C be the corner of the `inverse`, W a level's block, and R the part of that which it shares with the dense
        coefficients. The trace is tr(C M_A C M_B) + Σ tr(W A W B − R A R B), where M_A = A + gainᵀ A gain.
        A penalty must treat all the levels alike.
        """
        dense, grouped = _split(parts.diagonal, self.lower, self.block_root)
        corner = inverse.corner
        traces = dense @ corner**2 @ dense.T
        is_plain = np.ones(len(dense), bool) if grouped is None else ~grouped[:, 0].any(1)
        for link in parts.links:
            is_plain &= ~link.matrix.any((1, 2))
        if is_plain.all():
            return traces
        rest = np.flatnonzero(~is_plain)
        corners, blocks = self.written_out(parts.at(rest))
        if blocks is not None:
            gain = self.gain
            corners += [_through_levels(gain, block) for block in blocks]
        pulled = corner @ corners
        traces[rest] = (pulled * corner).sum(-1) @ dense.T
        traces[:, rest] = traces[rest].T
        among = _pair_traces(pulled)
        if blocks is not None:
            shared = inverse.blocks - self._conditional_blocks()
            for sign, own in ((1, inverse.blocks), (-1, shared)):
                among += sign * _pair_traces((own.reshape(-1, own.shape[-1]) @ blocks).reshape(-1, *own.shape))
        traces[rest[:, None], rest] = among
        return traces

    def written_out(self, precision: Precision) -> tuple[Array, Any]:
        """A penalty's corner in full, and the one block that all the levels have."""
        width, count = self.lower.shape[-1], 0 if self.coupling is None else self.block_root.shape[-1]
        zero = Arrow(np.zeros((width, width)), None, np.zeros((1, count, count)) if count else None)
        corner, _, blocks = zero.plus_penalty(precision.with_diagonal(precision.diagonal[..., : width + count]))
        return corner, None if blocks is None else blocks[..., 0, :, :]

    @property
    def gain(self) -> Array:
        """Each level's mean moves by −gain times any move in the dense coefficients."""
        return _by_blocks(self.block_root.mT, self.coupling)

    def _conditional_blocks(self) -> Array:
        """Each level's covariance, given the dense coefficients."""
        return _by_blocks(self.block_root.mT, self.block_root)

    def low_rank_root(self) -> Array:
        """U, with H⁻¹ = UᵀU plus a block-diagonal part."""
        dense = _inverted_triangle(self.lower)
        return dense if self.coupling is None else _join(dense, -_across(self.gain, dense))


def _inverted_triangle(lower: Array) -> Array:
    from scipy.linalg.lapack import dtrtri

    return dtrtri(lower.T)[0].T


def _through_levels(gain: Array, block: Array) -> Array:
    """gainᵀ A gain, where every level of A has this `block`. Only the rows that it acts on are multiplied."""
    acted = np.flatnonzero(block.any(0))
    gain = gain[:, acted] if len(acted) < len(block) else gain
    return _flat(gain).T @ _flat(_by_blocks(block[acted[:, None], acted], gain))


def _pair_traces(matrices: Array) -> Array:
    """tr(A B) for each pair along the first axis, summed over any other leading axes."""
    return matrices.reshape(len(matrices), -1) @ matrices.mT.reshape(len(matrices), -1).T


def _products(dense: Array, grouped: Any) -> Arrow:
    if grouped is None:
        return Arrow(dense.T @ dense)
    return Arrow(dense.T @ dense, np.tensordot(grouped, dense, (0, 0)), _outer_sums(grouped))


def _outer_sums(grouped: Array) -> Array:
    if grouped.shape[-1] == 1:
        return np.einsum("klq,klr->lqr", grouped, grouped)
    by_level = grouped.swapaxes(0, 1)
    return by_level.mT @ by_level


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
    root = _inverse_roots(matrix.blocks)
    coupling = _by_blocks(root, matrix.border)
    flat = _flat(coupling)
    return matrix.corner - flat.mT @ flat, coupling, root


def _inverse_roots(blocks: Array) -> Array:
    """The inverse of each block's Cholesky factor.

    LAPACK takes microseconds to start on each small matrix, so NumPy eliminates one column of all of them at a time.
    """
    xp, count = namespace(blocks), blocks.shape[-1]
    if xp is not np:
        return 1 / xp.sqrt(blocks) if count == 1 else xp.linalg.inv(xp.linalg.cholesky(blocks))
    work = np.moveaxis(blocks.reshape(-1, count, count), 0, -1).copy()
    # Row k holds the inverse factor up to its diagonal, and what is left of the block after that.
    for k, row in enumerate(work):
        if not (pivot := row[k].copy()).min() > 0:
            raise np.linalg.LinAlgError("A level's block is not positive definite.")
        row[k] = 1
        row /= np.sqrt(pivot)
        work[k + 1 :, k] = 0
        work[k + 1 :] -= row[k + 1 :, None] * row
        row[k + 1 :] = 0
    return np.ascontiguousarray(np.moveaxis(work, -1, 0)).reshape(blocks.shape)


def _by_blocks(blocks: Array, rows: Array) -> Array:
    """Each level's block times its rows."""
    return blocks * rows if blocks.shape[-1] == 1 else blocks @ rows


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
    if blocks.shape[-1] <= 2:
        return sum(blocks[..., at] * grouped[..., at, None] for at in range(blocks.shape[-1]))  # type: ignore[return-value]
    if blocks.ndim == 3 and grouped.ndim == 3:
        return (grouped.swapaxes(0, 1) @ blocks.mT).swapaxes(0, 1)
    return namespace(blocks).einsum("...qr,...r->...q", blocks, grouped)
