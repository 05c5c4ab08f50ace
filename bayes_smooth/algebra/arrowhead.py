"""Arrowhead matrices and their Cholesky factors.

A mixed model's normal equations have a dense corner for the smooth and parametric columns. Its largest factor adds
one small block for each level, and a border between the two. Coefficients are ordered the same way: the p dense ones,
then q for each of the L levels. Vectors lie along the last axis, and leading axes are batches.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.blocks import blockwise, inverse_roots, outer_sums
from bayes_smooth.algebra.border import Regression, SparseBorder, across, by_blocks, down, inner, regressed
from bayes_smooth.algebra.border import each_times as each_times
from bayes_smooth.algebra.precision import LevelLink, Precision, added_at
from bayes_smooth.core.arrays import Array, namespace


class Arrow(NamedTuple):
    """A symmetric matrix: `corner` is (p, p), `border` (L, q, p) and `blocks` (L, q, q); the last two may be None.

    Beside other large factors the border is a `SparseBorder`, or in a covariance a `Regression`.
    """

    corner: Array
    border: Any = None
    blocks: Any = None

    @classmethod
    def of_shape(cls, size: int, blocks: tuple[int, int] | None) -> "Arrow":
        """One that has a shape and no entries, for `size` coefficients, with so many `blocks` of so many each."""
        levels, each = blocks or (0, 0)
        dense = size - levels * each
        shapes = [(dense, dense)] + [(levels, each, dense), (levels, each, each)] * bool(blocks)
        return cls(*(np.broadcast_to(np.nan, shape) for shape in shapes))

    @property
    def block_counts(self) -> tuple[int, int] | None:
        return None if self.blocks is None else self.blocks.shape[:2]

    def diagonal(self) -> Array:
        dense = self.corner.diagonal(0, -2, -1)
        return dense if self.blocks is None else _join(dense, self.blocks.diagonal(0, -2, -1))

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
                blocks = added_at(blocks, _within(slots), matrix[..., None, :, :])
        return Arrow(corner, border, blocks)

    def linked(self, places: Array, slots: Array | None) -> Array:
        """Each level's r × r entries at the `places` and `slots` of a `LevelLink`."""
        if slots is None:
            return self.corner[..., places[:, :, None], places[:, None]]
        return self.blocks[_within(slots)]

    def entries(self, like: Precision, left: Array, right: Array) -> Precision:
        """Of this matrix plus the symmetric part of left rightᵀ, those that `like.trace_with` takes."""

        def summed(link: LevelLink) -> LevelLink:
            outer = left[link.places].T @ right[link.places]
            return link._replace(matrix=self.linked(link.places, link.slots).sum(0) + (outer + outer.T) / 2)

        return Precision(self.diagonal() + left * right, tuple(map(summed, like.links)))

    def diagonal_with(self, precision: Precision) -> Array:
        """The diagonal of this matrix times `precision`."""
        diagonal = self.diagonal() * precision.diagonal
        for places, slots, matrix in precision.links:
            linked = self.linked(places, slots)
            diagonal[..., places] += sum(linked[..., at] * matrix[..., None, :, at] for at in range(places.shape[1]))
        return diagonal

    def times(self, vectors: Array) -> Array:
        dense, grouped = _split(vectors, self.corner, self.blocks)
        if self.blocks is None:
            return dense @ self.corner
        top = dense @ self.corner + down(self.border, grouped)
        return _join(top, across(self.border, dense) + blockwise(self.blocks, grouped))

    def products(self, rows: Array) -> "Arrow":
        """The entries of rowsᵀ rows that lie within an arrowhead of this shape."""
        dense, grouped = _split(rows, self.corner, self.blocks)
        if grouped is None:
            return Arrow(dense.T @ dense)
        border = 0 * self.border if isinstance(self.border, Regression) else np.tensordot(grouped, dense, (0, 0))
        return Arrow(dense.T @ dense, border, outer_sums(grouped))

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
        if not chosen[len(dense) :].any():
            return Arrow(corner)
        border = self.border.columns(dense) if isinstance(self.border, SparseBorder) else self.border[..., dense]
        return Arrow(corner, border, self.blocks)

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
        ridged = self.plus_diagonal(1e-13 * self.diagonal())
        lower = _inverted_triangle(np.linalg.cholesky(ridged.corner[::-1, ::-1])[::-1, ::-1].T)
        if self.blocks is None:
            return Factor(lower)
        if isinstance(self.border, Regression):
            gain, shared = self.border.gain, regressed(self.border.gain, self.corner)[1]
        else:
            standard = self.border @ lower
            gain, shared = -standard @ lower.T, standard @ standard.mT
        root = np.linalg.cholesky((ridged.blocks - shared)[:, ::-1, ::-1])[:, ::-1, ::-1]
        return Factor(lower, by_blocks(np.linalg.inv(root), gain), root.mT)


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
        grouped = blockwise(self.block_root, grouped)
        return _join(_solve_lower(self.lower, dense - down(self.coupling, grouped), transposed=False), grouped)

    def colour(self, vectors: Array) -> Array:
        """K⁻ᵀ z, which has covariance H⁻¹ when z is standard normal."""
        dense, grouped = _split(vectors, self.lower, self.block_root)
        dense = _solve_lower(self.lower, dense, transposed=True)
        if self.coupling is None:
            return dense
        return _join(dense, blockwise(self.block_root.mT, grouped - across(self.coupling, dense)))

    def solve(self, vectors: Array) -> Array:
        return self.colour(self.whiten(vectors))

    def inverse(self) -> Arrow:
        """The entries of H⁻¹ that lie within the arrowhead. They are all that traces and leverages need."""
        root = _inverted_triangle(self.lower)
        corner = root.mT @ root
        if self.coupling is None:
            return Arrow(corner)
        border, shared = regressed(self.gain, corner)
        return Arrow(corner, border, self._conditional_blocks() + shared)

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
        # Where the covariance is in the units of a vast y, its squares would overflow.
        unit = corner.trace() + 1e-300
        traces = (unit * dense) @ (corner / unit) ** 2 @ (unit * dense).T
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
    def gain(self) -> Any:
        """Each level's mean moves by −gain times any move in the dense coefficients."""
        return by_blocks(self.block_root.mT, self.coupling)

    def _conditional_blocks(self) -> Array:
        """Each level's covariance, given the dense coefficients."""
        return by_blocks(self.block_root.mT, self.block_root)

    def low_rank_root(self) -> Array:
        """U, with H⁻¹ = UᵀU plus a block-diagonal part."""
        dense = _inverted_triangle(self.lower)
        return dense if self.coupling is None else _join(dense, -across(self.gain, dense))


def _within(slots: Array) -> tuple[Any, ...]:
    """The index of these slots' rows and columns in each block. They are neighbours, and a slice is quicker."""
    if not isinstance(slots, np.ndarray):
        return ..., slots[:, None], slots
    return ..., *[slice(slots[0], slots[-1] + 1)] * 2


def _inverted_triangle(lower: Array) -> Array:
    from scipy.linalg.lapack import dtrtri

    return dtrtri(lower.T)[0].T if lower.ndim == 2 else np.array([dtrtri(one)[0].T for one in lower.mT])


def _through_levels(gain: Any, block: Array) -> Array:
    """gainᵀ A gain, where every level of A has this `block`. Only the rows that it acts on are multiplied."""
    if len(acted := np.flatnonzero(block.any(0))) < len(block) and not isinstance(gain, SparseBorder):
        gain, block = gain[:, acted], block[acted[:, None], acted]
    return inner(gain, by_blocks(block, gain))


def _pair_traces(matrices: Array) -> Array:
    """tr(A B) for each pair along the first axis, summed over any other leading axes."""
    return matrices.reshape(len(matrices), -1) @ matrices.mT.reshape(len(matrices), -1).T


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
    root = inverse_roots(matrix.blocks)
    coupling = by_blocks(root, matrix.border)
    return matrix.corner - inner(coupling, coupling), coupling, root


def _solve_lower(lower: Array, vectors: Array, transposed: bool) -> Array:
    if namespace(lower) is not np:
        from jax.lax.linalg import triangular_solve

        solved: Any = triangular_solve(lower, vectors[..., None], left_side=True, lower=True, transpose_a=transposed)
        return solved[..., 0]
    from scipy.linalg.lapack import dtrtrs

    if lower.ndim > 2:
        return np.array(
            [dtrtrs(one, vector, 0, not transposed)[0] for one, vector in zip(lower.mT, vectors, strict=True)]
        )
    return dtrtrs(lower.T, vectors.T, trans=not transposed)[0].T


def _split(vectors: Array, corner: Array, blocks: Any) -> tuple[Array, Any]:
    if blocks is None:
        return vectors, None
    size = corner.shape[-1]
    return vectors[..., :size], vectors[..., size:].reshape(*vectors.shape[:-1], *blocks.shape[-3:-1])


def _join(dense: Array, grouped: Array) -> Array:
    return namespace(dense).concatenate(
        [dense, grouped.reshape(*grouped.shape[:-2], math.prod(grouped.shape[-2:]))], axis=-1
    )
