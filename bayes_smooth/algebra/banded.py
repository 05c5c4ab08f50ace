"""The raw columns of many rows, kept as the few entries of each term that are not zero.

Products of two terms are summed within each pair of their cells, such as knot intervals. That takes 16
multiplications a row for two cubic splines, however many knots they have, and no value of x is rounded.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel

_ROWS = 1 << 15


class Block(NamedTuple):
    """Row i has `values[i]` in the columns `cell[i] + offsets`, or in all of them if there are no cells.

    The block's `width` columns begin at column `start` of the whole matrix.
    """

    values: Array
    width: int
    cell: Any = None
    offsets: Any = None
    start: int = 0

    @property
    def place(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def columns(self) -> Array:
        """A row for each cell."""
        if self.cell is None:
            return np.arange(self.width, dtype=np.int32)[None]
        return np.arange(self.width - self.offsets[-1], dtype=np.int32)[:, None] + np.int32(self.offsets)

    def rows(self, chosen: Any) -> "Block":
        """A slice, or an array of row numbers."""
        values = self.values[chosen] if isinstance(chosen, slice) else self.values.take(chosen, 0)
        return Block(values, self.width, None if self.cell is None else self.cell[chosen], *self[3:])

    def weighted(self, weights: Array) -> "Block":
        return self._replace(values=self.values * weights.repeat(self.values.shape[1]).reshape(self.values.shape))

    def crossed(self, other: "Block") -> "Block":
        """Each column times each of `other`'s."""
        offsets = (self.offsets[:, None] * other.width + other.offsets).ravel()
        values = np.multiply(self.values.T[:, None], other.values.T, order="C").reshape(len(offsets), -1).T
        return Block(values, self.width * other.width, self.cell * other.width + other.cell, offsets)

    def times(self, coefficients: Array) -> Array:
        if self.cell is None:
            return self.values @ coefficients
        return _row_sums(coefficients[self.columns].take(self.cell, 0), self)

    def matrix(self, transposed: bool = False) -> Any:
        return next(self.matrices(transposed))

    def matrices(self, *transposed: bool) -> Iterator[Any]:
        """The block or its transpose, for each of these choices. They share their entries."""
        if self.cell is None:
            return (self.values.T if turn else self.values for turn in transposed)
        values, columns = np.ascontiguousarray(self.values), self.columns.take(self.cell, 0)
        return (_sparse(values, columns, self.width, turn) for turn in transposed)

    def split_by(self, other: "Block", transposed: bool = False) -> tuple[Any, tuple[Array, Array]]:
        """This block with separate columns for each cell of `other`.

        Each such column, with each entry in a row of `other`, stands for one entry of selfᵀ other. Its position comes
        second. A block that shares its cells with `other` needs only the columns that occur in each.
        """
        theirs, count = other.columns, self.values.shape[1]
        if other.cell is None:
            return self.matrix(transposed), (np.arange(self.width)[:, None], theirs)
        if self.cell is other.cell:
            ours, numbers = self.columns, np.arange(len(theirs) * count, dtype=np.int32).reshape(-1, count)
            numbers = numbers.take(self.cell, 0)
        else:
            ours, firsts = np.arange(self.width)[None], np.arange(len(theirs), dtype=np.int32) * self.width
            numbers = firsts.repeat(count).reshape(-1, count).take(other.cell, 0)
            numbers += self.columns if self.cell is None else self.columns.take(self.cell, 0)
        matrix = _sparse(self.values, numbers, len(theirs) * ours.shape[1], transposed)
        return matrix, (ours[..., None], theirs[:, None])


@dataclass(frozen=True)
class Banded:
    """A matrix that is the sum of its blocks."""

    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, entries: Callable[[slice], list[Block]], n: int) -> "Banded":
        """`entries` gives the blocks for some rows."""
        blocks: list[Block] = []
        for one in entries(slice(1)):
            values, cell = np.empty((n, one.values.shape[1])), None if one.cell is None else np.empty(n, np.intp)
            blocks.append(one._replace(values=values, cell=cell, start=blocks[-1].place.stop if blocks else 0))

        def fill(rows: slice) -> None:
            for block, some in zip(blocks, entries(rows), strict=True):
                block.values[rows] = some.values
                if some.cell is not None:
                    block.cell[rows] = some.cell

        # Splines have four entries in a row, and suit the longest chunks. A plate has hundreds.
        list(in_parallel(fill, chunks(n, max(block.values.shape[1] for block in blocks) // 2)))
        return cls(tuple(blocks))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.blocks[0].values), max(block.place.stop for block in self.blocks)

    def __getitem__(self, rows: Any) -> "Banded":
        return Banded(tuple(block.rows(rows) for block in self.blocks))

    def __matmul__(self, matrix: Array) -> Array:
        def product(_: slice, some: Banded) -> Array:
            return _total(
                own @ matrix[block.place] for block, (own, _) in zip(some.blocks, some._matrices, strict=True)
            )

        return np.concatenate(list(self._by_rows(product)))

    def transpose_times(self, matrix: Array) -> Array:
        def product(rows: slice, some: Banded) -> Array:
            found = np.zeros((self.shape[1], *matrix.shape[1:]))
            for block, (_, turned) in zip(some.blocks, some._matrices, strict=True):
                found[block.place] += turned @ matrix[rows]
            return found

        return _total(self._by_rows(product))

    def gram(self, weights: Array) -> Array:
        def sums(rows: slice, some: Banded) -> Array:
            half, (left, right) = np.zeros((self.shape[1],) * 2), _sides(some.blocks, weights[rows])
            for at, block in enumerate(right):
                half[block.place, block.place] += _cross(left[at], block) / 2
                for other in left[at + 1 :]:
                    half[other.place, block.place] += _cross(other, block)
            return half + half.T

        return _total(self._by_rows(sums))

    def cross(self, other: Block, weights: Array) -> Array:
        """otherᵀ diag(weights) X."""
        weighted, found = other.weighted(weights), np.zeros((other.width, self.shape[1]))
        parts = in_parallel(lambda block: _cross(block, weighted).T, self.blocks)
        for block, part in zip(self.blocks, parts, strict=True):
            found[:, block.place] += part
        return found

    def quadratic(self, matrix: Array) -> Array:
        """xᵀ A x for each row."""

        def forms(_: slice, some: Banded) -> Iterator[Array]:
            for at, block in enumerate(some.blocks):
                product = _total(
                    _pulled(other, matrix[other.place, block.place] * (2 - (other is block)), block)
                    for other in some.blocks[at:]
                )
                yield _row_sums(product, block)

        return np.concatenate(list(self._by_rows(lambda rows, some: _total(forms(rows, some)))))

    def against(self, other: Block, matrix: Array) -> Array:
        """otherᵢᵀ A xᵢ for each row."""
        return _total(_row_sums(_pulled(other, matrix[:, block.place], block), block) for block in self.blocks)

    def combined(self, matrix: Any) -> "Banded":
        """matrix @ X, for a sparse matrix with few entries in a row. Each of those copies each block that has cells."""
        counts = np.diff(matrix.indptr)
        blocks = [block._replace(values=matrix @ block.values) for block in self.blocks if block.cell is None]
        for entry in range(counts.max()):
            at = matrix.indptr[:-1] + np.minimum(entry, counts - 1)
            rows, weights = matrix.indices[at], matrix.data[at] * (entry < counts)
            blocks += [block.rows(rows).weighted(weights) for block in self.blocks if block.cell is not None]
        return Banded(tuple(blocks))

    @cached_property
    def _matrices(self) -> list[tuple[Any, ...]]:
        """Each block as a matrix, and its transpose. A search multiplies by them many times."""
        return [tuple(block.matrices(False, True)) for block in self.blocks]

    def _by_rows(self, work: Callable[[slice, "Banded"], Array]) -> Iterator[Array]:
        """On slices so long that the work on their rows outweighs that on the pairs of cells."""
        *_, second, first = 0, *sorted(len(block.columns) for block in self.blocks)
        size = max(_ROWS, 4 * first * second, self.shape[1] ** 2 // 4)
        if size >= self.shape[0]:
            return iter([work(slice(None), self)])
        slices = (slice(start, start + size) for start in range(0, self.shape[0], size))
        return in_parallel(lambda rows: work(rows, self[rows]), slices)


def _cross(first: Block, second: Block) -> Array:
    """firstᵀ second."""
    if first.cell is None:
        return first.values.T @ second.values if second.cell is None else _cross(second, first).T
    matrix, (rows, columns) = first.split_by(second, transposed=True)
    places = (rows * second.width + columns).ravel()
    return np.bincount(places, (matrix @ second.values).ravel(), first.width * second.width).reshape(first.width, -1)


def _sides(blocks: tuple[Block, ...], weights: Array) -> tuple[Sequence[Block], Iterable[Block]]:
    """L and R, with LᵀR = XᵀWX. Each block is weighted once at most.

    If one is dense and wide, both sides take the roots of the weights, since a symmetric product is half the work.
    """
    if (weights == 1).all():
        return blocks, blocks
    if any(block.cell is None and block.width >= 16 for block in blocks) and weights.min() >= 0:
        roots = np.sqrt(weights)
        return (rooted := [block.weighted(roots) for block in blocks]), rooted
    return blocks, (block.weighted(weights) for block in blocks)


def _pulled(first: Block, matrix: Array, second: Block) -> Array:
    """For each row, the entries of firstᵢᵀ A in the columns that `second` has there."""
    split, places = first.split_by(second)
    return split @ matrix[places].reshape(split.shape[1], -1)


def _row_sums(product: Array, block: Block) -> Array:
    product *= block.values
    return product @ np.ones(product.shape[1])


def _total(parts: Iterator[Array]) -> Array:
    total = next(parts)
    for part in parts:
        total += part
    return total


def _sparse(values: Array, columns: Array, width: int, transposed: bool) -> Any:
    """SciPy's constructor is slow, and would copy a slice of a larger array, so the parts are set afterwards."""
    matrix = copy((_blank if len(values) <= _ROWS else _blank.__wrapped__)(*values.shape, width, transposed))
    matrix.data, matrix.indices = values.ravel(), columns.ravel()
    return matrix


@lru_cache(maxsize=64)
def _blank(rows: int, count: int, width: int, transposed: bool) -> Any:
    from scipy.sparse import csc_array, csr_array

    matrix = csc_array((width, rows)) if transposed else csr_array((rows, width))
    matrix.indptr = np.arange(0, rows * count + 1, count, dtype=np.int32 if rows * count < 2**31 else np.int64)
    return matrix
