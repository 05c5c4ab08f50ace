"""The raw columns of many rows, kept as the few entries of each term that are not zero.

Products of two terms are summed within each pair of their cells, such as knot intervals. That takes 16
multiplications a row for two cubic splines, however many knots they have, and no value of x is rounded.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.threads import in_parallel

# A term's column numbers (None for all of them) and values at some rows, each of shape (entries in a row, rows).
Entries = tuple[Any, Array]


class Block(NamedTuple):
    """Row i has `values[i]` in the `columns[i]`, which are its first plus the same offsets in every row.

    The block's `width` columns begin at column `start` of the whole matrix.
    """

    columns: Any
    values: Array
    width: int
    start: int = 0

    @property
    def place(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def cells(self) -> int:
        return 1 if self.columns is None else self.width

    @property
    def offsets(self) -> Array:
        return np.arange(self.width) if self.columns is None else self.columns[0] - self.columns[0, 0]

    def rows(self, chosen: Any) -> "Block":
        return Block(None if self.columns is None else self.columns[chosen], self.values[chosen], *self[2:])

    def matrix(self, other: "Block | None" = None) -> Any:
        """The term's columns. With `other`, each is split into one for every cell of that."""
        from scipy.sparse import csr_array

        (n, count), cells, columns = self.values.shape, 1 if other is None else other.cells, self.columns
        if columns is None and cells == 1:
            return self.values
        columns = np.tile(np.arange(count, dtype=np.int32), n) if columns is None else columns.ravel()
        if other is not None and cells > 1:
            columns = columns * cells + other.columns[:, 0].repeat(count)
        starts = np.arange(0, n * count + 1, count, dtype=np.int32 if n * count < 2**31 else np.int64)
        return csr_array((self.values.ravel(), columns, starts), shape=(n, self.width * cells))

    def gathered(self, sums: Array) -> Array:
        """From sums of shape (..., cells, entries in a row) to sums by column."""
        if self.columns is None:
            return sums[..., 0, :]
        total = np.zeros(sums.shape[:-1])
        for entry, offset in enumerate(self.offsets):
            total[..., offset:] += sums[..., : self.width - offset, entry]
        return total

    def scattered(self, by_column: Array) -> Array:
        """The reverse of `gathered`."""
        return by_column[..., np.minimum(np.arange(self.cells)[:, None] + self.offsets, self.width - 1)]


@dataclass(frozen=True)
class Banded:
    """A matrix that is the sum of its blocks."""

    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, entries: Callable[[slice], list[Entries]], widths: list[int], n: int) -> "Banded":
        """`entries` gives each term's for some rows."""
        blocks = [
            Block(
                None if numbers is None else np.empty((n, len(values)), np.int32),
                np.empty((n, len(values))),
                width,
                start,
            )
            for (numbers, values), width, start in zip(
                entries(slice(1)), widths, accumulate(widths, initial=0), strict=False
            )
        ]

        def fill(rows: slice) -> None:
            for block, (numbers, values) in zip(blocks, entries(rows), strict=True):
                if numbers is None:
                    block.values[rows] = values.T
                    continue
                for entry in range(len(values)):
                    block.values[rows, entry], block.columns[rows, entry] = values[entry], numbers[entry]

        # Splines have four entries in a row, and suit the longest chunks. A plate has hundreds.
        list(in_parallel(fill, chunks(n, max(block.values.shape[1] for block in blocks) // 2)))
        return cls(tuple(blocks))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.blocks[0].values), self.blocks[-1].place.stop

    def __getitem__(self, rows: Any) -> "Banded":
        return Banded(tuple(block.rows(rows) for block in self.blocks))

    def __matmul__(self, matrix: Array) -> Array:
        def product(_: slice, some: Banded) -> Array:
            return sum(block.matrix() @ matrix[block.place] for block in some.blocks)  # type: ignore[return-value]

        return np.concatenate(list(self._by_rows(product, 1 << 17)))

    def transpose_times(self, matrix: Array) -> Array:
        def product(rows: slice, some: Banded) -> Array:
            found = np.zeros((self.shape[1], *matrix.shape[1:]))
            for block in some.blocks:
                found[block.place] += block.matrix().T @ matrix[rows]
            return found

        return sum(self._by_rows(product, 1 << 17))  # type: ignore[return-value]

    def gram(self, weights: Array) -> Array:
        def sums(rows: slice, some: Banded) -> Array:
            half = np.zeros((self.shape[1],) * 2)
            for at, block in enumerate(some.blocks):
                weighted = _weighted(block, weights[rows])
                for other in some.blocks[at:]:
                    half[other.place, block.place] += _cross(other, weighted) / (1 + (other is block))
            return half + half.T

        return sum(self._by_rows(sums, self._rows_at_once))  # type: ignore[return-value]

    def cross(self, other: Block, weights: Array) -> Array:
        """otherᵀ diag(weights) X."""
        weighted, found = _weighted(other, weights), np.zeros((other.width, self.shape[1]))
        for block, sums in zip(
            self.blocks, in_parallel(lambda block: _cross(weighted, block), self.blocks), strict=True
        ):
            found[:, block.place] += sums
        return found

    def quadratic(self, matrix: Array) -> Array:
        """xᵀ A x for each row."""

        def forms(_: slice, some: Banded) -> Array:
            total = np.zeros(some.shape[0])
            for at, block in enumerate(some.blocks):
                pairs = [
                    (other, matrix[other.place, block.place] * (2 - (other is block))) for other in some.blocks[at:]
                ]
                total += _bilinear(pairs, block)
            return total

        return np.concatenate(list(self._by_rows(forms, self._rows_at_once)))

    def against(self, other: Block, matrix: Array) -> Array:
        """otherᵢᵀ A xᵢ for each row."""
        return sum(_bilinear([(other, matrix[:, block.place])], block) for block in self.blocks)  # type: ignore[return-value]

    def combined(self, matrix: Any) -> "Banded":
        """matrix @ X, for a sparse matrix with few entries in a row. Each of those makes its own copy of the blocks."""
        counts, blocks = np.diff(matrix.indptr), []
        for entry in range(counts.max()):
            at = matrix.indptr[:-1] + np.minimum(entry, counts - 1)
            blocks += [
                _weighted(block.rows(matrix.indices[at]), matrix.data[at] * (entry < counts)) for block in self.blocks
            ]
        return Banded(tuple(blocks))

    @property
    def _rows_at_once(self) -> int:
        """Enough that the work on the rows outweighs that on the cells."""
        return max(1 << 15, 2 * max(block.cells for block in self.blocks) ** 2)

    def _by_rows(self, work: Callable[[slice, "Banded"], Array], size: int) -> Iterator[Array]:
        slices = (slice(start, start + size) for start in range(0, self.shape[0], size))
        return in_parallel(lambda rows: work(rows, self[rows]), slices)


def _bilinear(pairs: list[tuple[Block, Array]], block: Block) -> Array:
    """Σ otherᵢᵀ A blockᵢ over the pairs (other, A), for each row i."""
    count = block.values.shape[1]
    product = sum(other.matrix(block) @ block.scattered(matrix).reshape(-1, count) for other, matrix in pairs)
    return np.einsum("nk,nk->n", product, block.values)


def _cross(first: Block, second: Block) -> Array:
    sums = first.matrix(second).T @ second.values
    return second.gathered(sums.reshape(first.width, second.cells, -1))


def _weighted(block: Block, weights: Array) -> Block:
    return block._replace(values=block.values * weights.repeat(block.values.shape[1]).reshape(block.values.shape))
