"""A design matrix, and the sums of squares that are all that least squares needs from it."""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, chunks, namespace, sum_by
from bayes_smooth.core.linalg import Arrow, Factor


class Sums(NamedTuple):
    """The residual sum of squares as a quadratic: total − 2 δᵀcross + δᵀ gram δ, where δ = coefficients − centre."""

    gram: Arrow
    cross: Array
    total: Any
    centre: Array

    def penalized(self, precision: Array) -> tuple[Factor, Array, Array]:
        """With Σ precision · coefficients² added: the factor K of the Hessian, Kᵀδ at the minimum, and the minimum."""
        factor = self.gram.plus_diagonal(precision).factor()
        pull = precision * self.centre
        whitened = factor.whiten(self.cross - pull)
        return factor, whitened, self.total + (pull * self.centre).sum(-1) - (whitened**2).sum(-1)

    def at(self, coefficients: Array) -> Array:
        step = coefficients - self.centre
        return self.total + ((self.gram.times(step) - 2 * self.cross) * step).sum(-1)


class Design(NamedTuple):
    """The columns `raw @ transform`, then the columns of one large factor.

    `raw` is dense, or sparse when it would be large. Row i has the q `values[i]` in the columns of its `level[i]`,
    which is one of `len(levels)`. A transform of None is the identity.
    """

    raw: Any
    transform: Any = None
    level: Any = None
    values: Any = None
    levels: Any = None

    @property
    def n(self) -> int:
        return self.raw.shape[0]

    @property
    def width(self) -> int:
        """The number of columns before the large factor's."""
        return (self.raw if self.transform is None else self.transform).shape[1]

    def dense(self) -> "Design":
        if self.transform is None:
            return self
        return self._replace(raw=self.raw @ self.transform, transform=None)

    def rows(self, chosen: Any) -> "Design":
        if self.level is None:
            return self._replace(raw=self.raw[chosen])
        return self._replace(raw=self.raw[chosen], level=self.level[chosen], values=self.values[chosen])

    def select(self, chosen: Array) -> "Design":
        """The columns where `chosen` is true, as in `Arrow.select`."""
        dense = Design(self.raw @ self.transform[:, chosen[: self.width]])
        return self._replace(raw=dense.raw, transform=None) if chosen[self.width :].any() else dense

    def scaled(self, factors: Array, dtype: Any) -> "Design":
        """A dense design with each row multiplied by its factor."""
        raw, values = (
            part if part is None else (part * factors[:, None]).astype(dtype) for part in (self.raw, self.values)
        )
        return self._replace(raw=raw, values=values)

    def combined(self, matrix: Any) -> "Design":
        """matrix @ X, for a sparse matrix that only combines rows of one level."""
        return self._replace(raw=matrix @ self.raw, values=None if self.level is None else matrix @ self.values)

    def times(self, coefficients: Array) -> Array:
        """X β, for β along the last axis."""
        dense = coefficients[..., : self.width]
        if self.transform is None:
            product = dense @ self.raw.T
        else:
            product = (self.raw @ (self.transform @ dense.T)).T
        if self.level is not None:
            count = self.values.shape[1]
            for column in range(count):
                product = product + coefficients[..., self.width + self.level * count + column] * self.values[:, column]
        return product

    def transpose_times(self, vectors: Array) -> Array:
        """Xᵀ v, for v along the last axis."""
        dense = vectors @ self.raw if self.transform is None else (self.raw.T @ vectors.T).T @ self.transform
        if self.level is None:
            return dense
        grouped = sum_by(self.level, (self.values.T * vectors[..., None, :]).T, len(self.levels))
        return namespace(dense).concatenate([dense, grouped.reshape(-1, *vectors.shape[:-1]).T], axis=-1)

    def gram(self, weights: Array) -> Arrow:
        """Xᵀ diag(weights) X."""
        corner = np.zeros((self.raw.shape[1],) * 2)
        roots = np.sqrt(weights) if weights.min() >= 0 else None
        for rows in chunks(self.n, self.raw.shape[1]):
            block = self._block(rows)
            if roots is None:
                corner += block.T @ (block * weights[rows, None])
            else:
                block = block * roots[rows, None]
                corner += block.T @ block
        gram = Arrow(corner)
        if self.level is not None:
            weighted = self.values * weights[:, None]
            blocks = sum_by(self.level, weighted[:, :, None] * self.values[:, None], len(self.levels))
            gram = Arrow(corner, np.stack([self._level_sums(column) for column in weighted.T], axis=1), blocks)
        return gram if self.transform is None else transformed(gram, self.transform)

    def quadratic(self, matrix: Arrow) -> Array:
        """xᵀ A x for each row x."""
        transform = np.eye(self.width) if self.transform is None else self.transform
        corner, found = transform @ matrix.corner @ transform.T, np.empty(self.n)
        border = None if self.level is None else matrix.border @ transform.T
        for rows in chunks(self.n, self.raw.shape[1]):
            block = self._block(rows)
            product = block @ corner
            if border is not None:
                product += 2 * np.einsum("nq,nqk->nk", self.values[rows], border[self.level[rows]])
            found[rows] = np.einsum("nk,nk->n", product, block)
        if border is not None:
            found += np.einsum("nq,nqr,nr->n", self.values, matrix.blocks[self.level], self.values)
        return found

    def transposed_matrix(self) -> Array:
        """Xᵀ in full."""
        matrix = self.dense().raw.T
        if self.level is None:
            return matrix
        grouped = np.zeros((len(self.levels), self.values.shape[1], self.n))
        grouped[self.level, :, np.arange(self.n)] = self.values
        return np.vstack([matrix, grouped.reshape(-1, self.n)])

    def _block(self, rows: slice) -> Array:
        return self.raw[rows] if isinstance(self.raw, np.ndarray) else self.raw[rows].toarray()

    def _level_sums(self, weights: Array) -> Array:
        from scipy.sparse import csc_array

        membership = csc_array((weights, self.level, np.arange(self.n + 1)), shape=(len(self.levels), self.n))
        return membership @ self.raw if isinstance(self.raw, np.ndarray) else (membership.tocsr() @ self.raw).toarray()


def transformed(gram: Arrow, transform: Array) -> Arrow:
    """Tᵀ G T, with a ridge the size of its rounding error, so that it stays positive when G is singular."""
    corner = transform.T @ gram.corner @ transform
    corner.flat[:: len(corner) + 1] += 1e-14 * (abs(gram.corner.diagonal()) @ transform**2)
    return Arrow(corner) if gram.blocks is None else Arrow(corner, gram.border @ transform, gram.blocks)


def assemble(parts: list[tuple[Any, Array]], widths: list[int], n: int) -> Any:
    """Terms' raw columns, side by side. A part is (column numbers or None for all, values), each of shape (q, n)."""
    starts, width = np.cumsum([0, *widths]), sum(widths)
    if n * width <= 1 << 21 or all(numbers is None for numbers, _ in parts):
        matrix, row_starts = np.zeros((n, width)), np.arange(n) * width
        for start, (numbers, values) in zip(starts, parts, strict=False):
            if numbers is None:
                matrix[:, start : start + len(values)] = values.T
            else:
                matrix.ravel()[numbers + (row_starts + start)] = values
        return matrix
    from scipy.sparse import csr_array

    count = sum(len(values) for _, values in parts)
    index = np.int32 if n * count < 2**31 else np.int64
    entries, columns, done = np.empty((n, count)), np.empty((n, count), index), 0
    for start, (numbers, values) in zip(starts, parts, strict=False):
        entries[:, done : done + len(values)] = values.T
        columns[:, done : done + len(values)] = start + (np.arange(len(values)) if numbers is None else numbers.T)
        done += len(values)
    return csr_array((entries.ravel(), columns.ravel(), np.arange(n + 1, dtype=index) * count), shape=(n, width))
