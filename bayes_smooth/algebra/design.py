"""A design matrix, and the sums of squares that are all that least squares needs from it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.algebra.banded import Banded, Block
from bayes_smooth.algebra.border import Regression, SparseBorder, across
from bayes_smooth.algebra.precision import Precision
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array, chunks, namespace, sum_by


class Sums(NamedTuple):
    """The residual sum of squares as a quadratic: total − 2 δᵀcross + δᵀ gram δ, where δ = coefficients − centre."""

    gram: Arrow
    cross: Array
    total: Any
    centre: Array

    def plus_penalty(self, precision: Precision) -> "Sums":
        """With βᵀPβ added."""
        pull = precision.times(self.centre)
        total = self.total + (pull * self.centre).sum(-1)
        return Sums(self.gram.plus_penalty(precision), self.cross - pull, total, self.centre)

    def penalized(self, precision: Precision) -> tuple[Factor, Array, Array]:
        """With βᵀPβ added: the factor K of the Hessian, Kᵀδ at the minimum, and the minimum."""
        gram, cross, total, _ = self.plus_penalty(precision)
        factor = gram.factor()
        whitened = factor.whiten(cross)
        return factor, whitened, total - (whitened**2).sum(-1)

    def at(self, coefficients: Array) -> Array:
        step = coefficients - self.centre
        return self.total + ((self.gram.times(step) - 2 * self.cross) * step).sum(-1)

    def floored(self, rss: Any) -> Any:
        """A minimum of these sums, raised to the rounding error of the subtraction that gave it."""
        return namespace(rss).maximum(rss, 1e-14 * self.total + 1e-250)

    def is_cancelled(self, rss: Any) -> bool:
        """Whether a minimum of these sums is so small that it has lost half its digits."""
        return not rss > 1e-7 * self.total

    def turned(self, own: Array, matrix: Array) -> "Sums":
        """For new coefficients c, where the old ones at the dense positions `own` are matrix @ c."""
        cross, centre = self.cross.copy(), self.centre.copy()
        cross[own], centre[own] = cross[own] @ matrix, np.linalg.solve(matrix, centre[own])
        return Sums(transformed(self.gram, embedded(matrix, own, len(self.gram.corner))), cross, self.total, centre)

    def plus(self, other: "Sums") -> "Sums":
        """With the sums of other rows, about the same centre."""
        return Sums(self.gram.plus(other.gram), self.cross + other.cross, self.total + other.total, self.centre)

    def mapped(self, linear: Callable[[Array], Array]) -> "Sums":
        """With a linear function applied to each of the sums."""
        gram = Arrow(*(linear(part) for part in self.gram if part is not None))
        return Sums(gram, linear(self.cross), linear(self.total), self.centre)


def stacked(each: Sequence[Sums]) -> Sums:
    """Sums about one centre, along a new first axis."""
    grams, crosses, totals, centres = zip(*each, strict=True)
    gram = Arrow(*(np.array(part) for part in zip(*grams, strict=True) if part[0] is not None))
    return Sums(gram, np.array(crosses), np.array(totals), centres[0])


class Design(NamedTuple):
    """The columns `raw @ transform`, then the columns of one large factor.

    `raw` is dense, or `Banded` when it would be large. Row i has the q `values[i]` in the columns of its `level[i]`,
    which is one of `len(levels)`. A transform of None is the identity. The last `crossed` columns before the large
    factor's are those of other large factors, which the transform leaves alone, and whose border is kept sparse.
    """

    raw: Any
    transform: Any = None
    level: Any = None
    values: Any = None
    levels: Any = None
    crossed: int = 0

    @property
    def n(self) -> int:
        return self.raw.shape[0]

    @property
    def width(self) -> int:
        """The number of columns before the large factor's."""
        return (self.raw if self.transform is None else self.transform).shape[1]

    @property
    def whole_transform(self) -> Array:
        """The `transform` as a matrix, even where it is the identity."""
        return np.eye(self.width) if self.transform is None else self.transform

    @property
    def banded(self) -> Banded:
        """The `raw` columns, as one block if they are dense."""
        return self.raw if isinstance(self.raw, Banded) else Banded((Block(self.raw, self.raw.shape[1]),))

    def level_columns(self) -> list[Block]:
        """A block for each of a level's columns, and none if there is no large factor."""
        columns = () if self.level is None else self.values.T
        return [Block(column[:, None].copy(), len(self.levels), self.level, np.arange(1)) for column in columns]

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
        return self._replace(raw=dense.raw, transform=None, crossed=0) if chosen[self.width :].any() else dense

    def scaled(self, factors: Array, dtype: Any) -> "Design":
        """Each row of a dense design times its factor."""
        raw, values = (
            None if part is None else (part * factors[:, None]).astype(dtype) for part in (self.raw, self.values)
        )
        return self._replace(raw=raw, values=values)

    def combined(self, matrix: Any) -> "Design":
        """matrix @ X, for a sparse matrix that only combines rows of one level, or for a `CellWhitener`."""
        if hasattr(matrix, "applied_to"):
            return matrix.applied_to(self)
        moved = self._replace(raw=self.raw.combined(matrix) if isinstance(self.raw, Banded) else matrix @ self.raw)
        if self.level is None:
            return moved
        return moved._replace(level=self.level[matrix.indices[matrix.indptr[:-1]]], values=matrix @ self.values)

    def times(self, coefficients: Array) -> Array:
        """X β, for β along the last axis."""
        dense = coefficients[..., : self.width]
        dense = dense if self.transform is None else dense @ self.transform.T
        if self.level is None and not isinstance(self.raw, Banded) and (dense.ndim == 1 or len(dense) < 256):
            return dense @ self.raw.T
        # Many draws are best in Fortran order: each row's then lie together, and each level's are fetched in one piece.
        product, count = (self.raw @ dense.T).T, 0 if self.level is None else self.values.shape[1]
        for column in range(count):
            product += coefficients.T[self.width + self.level * count + column].T * self.values[:, column]
        return product

    def transpose_times(self, vectors: Array) -> Array:
        """Xᵀ v, for v along the last axis."""
        dense = self.raw.transpose_times(vectors.T).T if isinstance(self.raw, Banded) else vectors @ self.raw
        dense = dense if self.transform is None else dense @ self.transform
        if self.level is None:
            return dense
        grouped = sum_by(self.level, (self.values.T * vectors[..., None, :]).T, len(self.levels))
        return namespace(dense).concatenate([dense, grouped.reshape(-1, *vectors.shape[:-1]).T], axis=-1)

    def gram(self, weights: Array) -> Arrow:
        """Xᵀ diag(weights) X."""
        gram = Arrow(self.raw.gram(weights) if isinstance(self.raw, Banded) else _dense_gram(self.raw, weights))
        if self.level is not None:
            own, (first, crossed) = Banded((Block(self.values, self.values.shape[1]),)), self._parts()
            columns = self.level_columns()
            border, blocks = (np.stack([part.cross(one, weights) for one in columns], 1) for part in (first, own))
            if self.crossed:
                sparse = self._levels_matrix(weights).T @ crossed
                border = SparseBorder(border, sparse.tocsr())  # type: ignore[assignment]
            gram = Arrow(gram.corner, border, blocks)
        return gram if self.transform is None else transformed(gram, self.transform)

    def sums(self, residuals: Array, weights: Array, centre: Array) -> Sums:
        """For the residuals of the coefficients `centre`."""
        return Sums(self.gram(weights), *self.cross_and_total(residuals, weights), centre)

    def cross_and_total(self, residuals: Array, weights: Array) -> tuple[Array, float]:
        """XᵀWr and rᵀWr."""
        weighted = weights * residuals
        return self.transpose_times(weighted), weighted @ residuals

    def raw_sums_by(self, group: Array, count: int, weights: Array) -> Array:
        """The weighted sum of the `raw` rows in each of `count` groups."""
        if not isinstance(self.raw, Banded):
            return sum_by(group, self.raw * weights[:, None], count)
        return self.raw.cross(Block(np.ones((self.n, 1)), count, group, np.arange(1)), weights)

    def quadratic(self, matrix: Arrow) -> Array:
        """xᵀ A x for each row x."""
        transform = self.whole_transform
        corner, raw = _congruent(matrix.corner, transform.T, self.crossed), self.raw
        if isinstance(raw, Banded):
            found = raw.quadratic(corner)
        else:
            found = np.concatenate(
                [np.einsum("nk,nk->n", raw[rows] @ corner, raw[rows]) for rows in chunks(*raw.shape)]
            )
        if self.level is not None:
            found += 2 * self._through_border(matrix, transform)
            for at in range(self.values.shape[1]):
                found += self.values[:, at] * np.vecdot(matrix.blocks[:, at][self.level], self.values)
        return found

    def bilinear(self, other: "Design", matrix: Arrow) -> Array:
        """xᵀ A m for each row x, and the row m of `other`. Both are dense, and have each row in the same level."""
        found = np.einsum("nk,nk->n", self.raw @ matrix.corner, other.raw)
        if self.level is not None:
            border = matrix.border[self.level]
            found += sum(np.einsum("nq,nqk,nk->n", a.values, border, b.raw) for a, b in ((self, other), (other, self)))
            found += np.einsum("nq,nqr,nr->n", self.values, matrix.blocks[self.level], other.values)
        return found

    def transposed_matrix(self) -> Array:
        """Xᵀ in full."""
        matrix = self.dense().raw.T
        if self.level is None:
            return matrix
        grouped = np.zeros((len(self.levels), self.values.shape[1], self.n))
        grouped[self.level, :, np.arange(self.n)] = self.values
        return np.vstack([matrix, grouped.reshape(-1, self.n)])

    def less_levels(self, gain: Any) -> Array:
        """Each row's dense columns, less gainᵀ times its level's: all that it takes from the dense coefficients."""
        dense = self.dense().raw
        if self.level is None or gain is None:
            return dense
        own = gain.of_levels(self.level).in_full() if isinstance(gain, SparseBorder) else gain[self.level]
        return dense - np.einsum("nq,nqk->nk", self.values, own)

    def _through_border(self, matrix: Arrow, transform: Array) -> Array:
        """zᵀ B x for each row, where x has its dense columns and z its level's, and B is that level's border."""
        if not isinstance(matrix.border, Regression):
            whole, each = self.banded, enumerate(self.level_columns())
            return sum(whole.against(one, matrix.border[:, at] @ transform.T) for at, one in each)  # type: ignore[return-value]
        gain, count = matrix.border.gain, matrix.border.gain.dense.shape[-1]
        first, crossed = self._replace(crossed=self.width - count)._parts()
        leading = across(gain, transform[: first.shape[1], :count] @ matrix.corner[:count])
        found, entries = np.zeros(self.n), crossed.tocoo()
        for at, column in enumerate(self.level_columns()):
            found -= first.against(column, leading[..., at].T)
            rows = self.level[entries.row] * gain.shape[1] + at
            pulled = entries.data * gain.product_entries(matrix.corner, rows, count + entries.col)
            found -= self.values[:, at] * np.bincount(entries.row, pulled, self.n)
        return found

    def _parts(self) -> tuple[Banded, Any]:
        """The raw columns before the `crossed` ones, and those as a sparse matrix."""
        raw, end = self.raw, self.raw.shape[1] - self.crossed
        if not self.crossed:
            return self.banded, None
        from scipy.sparse import csr_array, eye_array

        if not isinstance(raw, Banded):
            return Banded((Block(raw[:, :end], end),)), csr_array(raw[:, end:])
        later = (block for block in raw.blocks if block.start >= end)
        crossed = sum(block.matrix() @ eye_array(block.width, self.crossed, k=block.start - end) for block in later)
        return Banded(tuple(block for block in raw.blocks if block.start < end)), crossed

    def _levels_matrix(self, weights: Array) -> Any:
        each = self.values.shape[1]
        return (
            Block(self.values, len(self.levels) * each, self.level * each, np.arange(each)).weighted(weights).matrix()
        )


def _dense_gram(matrix: Array, weights: Array) -> Array:
    """Weights that are not negative allow a symmetric product, which is half the work."""
    total, roots = np.zeros((matrix.shape[1],) * 2), np.sqrt(weights) if weights.min() >= 0 else None
    for rows in chunks(*matrix.shape):
        weighted = matrix[rows] * (weights if roots is None else roots)[rows, None]
        total += (matrix[rows] if roots is None else weighted).T @ weighted
    return total


def _congruent(matrix: Array, transform: Array, crossed: int) -> Array:
    """Tᵀ A T, where T is the identity in its last `crossed` rows and columns."""
    if not crossed:
        return transform.T @ matrix @ transform
    own = transform[:-crossed, :-crossed]
    mixed = matrix[-crossed:, :-crossed] @ own
    return np.block([[own.T @ matrix[:-crossed, :-crossed] @ own, mixed.T], [mixed, matrix[-crossed:, -crossed:]]])


def embedded(matrix: Array, own: Array, size: int) -> Array:
    """The identity of this size, with `matrix` in the rows and columns `own`."""
    whole = np.eye(size)
    whole[own[:, None], own] = matrix
    return whole


def transformed(gram: Arrow, transform: Array) -> Arrow:
    """Tᵀ G T, with a ridge the size of its rounding error, so that it stays positive when G is singular."""
    crossed = gram.border.sparse.shape[1] if isinstance(gram.border, SparseBorder) else 0
    corner = _congruent(gram.corner, transform, crossed)
    corner.flat[:: len(corner) + 1] += 1e-14 * (abs(gram.corner.diagonal()) @ transform**2)
    return Arrow(corner) if gram.blocks is None else Arrow(corner, gram.border @ transform, gram.blocks)


def assemble(entries: Callable[[slice], list[Block]], width: int, n: int, may_be_banded: bool) -> Array | Banded:
    """Terms' raw columns, side by side, `width` in all. `entries` gives the blocks for some rows."""
    if may_be_banded and n * width > thresholds.BANDED_ENTRIES and n > thresholds.BANDED_ROWS:
        return Banded.of(entries, n)
    matrix, row_starts, start = np.zeros((n, width)), np.arange(n) * width, 0
    for block in entries(slice(n)):
        if block.cell is None:
            matrix[:, start : start + block.width] = block.values
        else:
            matrix.ravel()[block.offsets[:, None] + (row_starts + start + block.cell)] = block.values.T
        start += block.width
    return matrix
