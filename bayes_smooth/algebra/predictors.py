"""The design of a model with several linear predictors."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.banded import Banded
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.core.runs import side_by_side


class Predictors(NamedTuple):
    """One block of columns for each of K linear predictors. Values for the rows have shape (..., K, rows).

    Only the `first` may have a large factor. The coefficients are its dense ones, then each of the `others`', then the
    large factor's, so that the Gram matrix is an arrowhead.
    """

    first: Design
    others: tuple[Design, ...]

    @property
    def n(self) -> int:
        return self.first.n

    @property
    def blocks(self) -> tuple[Design, ...]:
        return self.first, *self.others

    @property
    def places(self) -> list[slice]:
        """Where each block's dense coefficients stand."""
        return side_by_side(block.width for block in self.blocks)

    def alone(self, at: int) -> Design:
        """One predictor's rows, over all the coefficients."""
        block, places = self.blocks[at], self.places
        transform = np.zeros((block.raw.shape[1], places[-1].stop))
        transform[:, places[at]] = block.whole_transform
        return block._replace(transform=transform)

    def dense(self) -> "Predictors":
        return Predictors(self.first.dense(), tuple(block.dense() for block in self.others))

    def rows(self, chosen: slice | Array) -> "Predictors":
        return Predictors(self.first.rows(chosen), tuple(block.rows(chosen) for block in self.others))

    def times(self, coefficients: Array) -> Array:
        """Each linear predictor, for coefficients along the last axis."""
        xp, ends = namespace(coefficients), np.cumsum([block.width for block in self.blocks])
        dense, *others, grouped = xp.split(coefficients, ends, axis=-1)
        first = self.first.times(xp.concatenate([dense, grouped], axis=-1))
        return xp.stack([first, *(block.times(own) for block, own in zip(self.others, others, strict=True))], axis=-2)

    def transpose_times(self, vectors: Array) -> Array:
        """Xₖᵀ vₖ for each predictor k, in the order of the coefficients."""
        first, width = self.first.transpose_times(vectors[..., 0, :]), self.first.width
        others = [block.transpose_times(vectors[..., at, :]) for at, block in enumerate(self.others, 1)]
        return namespace(first).concatenate([first[..., :width], *others, first[..., width:]], axis=-1)

    def gram(self, weights: Array) -> Arrow:
        """Xₖᵀ diag(weightsₖⱼ) Xⱼ for each pair of predictors. Weights of shape (K, rows) are zero between them."""
        blocks, places, is_diagonal = self.blocks, self.places, weights.ndim == 2
        grams = [block.gram(weights[at] if is_diagonal else weights[at, at]) for at, block in enumerate(blocks)]
        corner, (_, border, levels) = np.zeros((places[-1].stop,) * 2), grams[0]
        if levels is not None:
            border = np.pad(border, ((0, 0), (0, 0), (0, len(corner) - self.first.width)))
        for place, gram in zip(places, grams, strict=True):
            corner[place, place] = gram.corner
        for k, j in () if is_diagonal else combinations(range(len(blocks)), 2):
            corner[places[k], places[j]] = cross = _cross(blocks[k], blocks[j], weights[k, j])
            corner[places[j], places[k]] = cross.T
            for at, column in enumerate(blocks[k].level_columns()):
                border[:, at, places[j]] = blocks[j].banded.cross(column, weights[k, j]) @ blocks[j].whole_transform
        return Arrow(corner, border, levels)

    def quadratic(self, matrix: Arrow) -> Array:
        """xₖᵀ A xⱼ for each row and each pair of predictors, in the shape (K, K, rows)."""
        blocks, places = self.blocks, self.places
        found = np.empty((len(blocks), len(blocks), self.n))
        for at, (block, place) in enumerate(zip(blocks, places, strict=True)):
            border = None if block.level is None else matrix.border[..., place]
            found[at, at] = block.quadratic(Arrow(matrix.corner[place, place], border, matrix.blocks))
        for k, j in combinations(range(len(blocks)), 2):
            own = _bilinear(blocks[k], blocks[j], matrix.corner[places[k], places[j]])
            for at, column in enumerate(blocks[k].level_columns()):
                own += blocks[j].banded.against(column, matrix.border[:, at, places[j]] @ blocks[j].whole_transform.T)
            found[k, j] = found[j, k] = own
        return found


def _cross(first: Design, second: Design, weights: Array) -> Array:
    """firstᵀ diag(weights) second, for the dense columns."""
    if isinstance(first.raw, Banded) or isinstance(second.raw, Banded):
        raw = np.vstack([first.banded.cross(block, weights) for block in second.banded.blocks]).T
    else:
        raw = first.raw.T @ (second.raw * weights[:, None])
    return first.whole_transform.T @ raw @ second.whole_transform


def _bilinear(first: Design, second: Design, matrix: Array) -> Array:
    """xᵀ A m for each row x of `first` and m of `second`, for the dense columns."""
    matrix = first.whole_transform @ matrix @ second.whole_transform.T
    if isinstance(first.raw, Banded) and isinstance(second.raw, Banded):
        return np.sum([first.raw.against(block, matrix[:, block.place].T) for block in second.raw.blocks], 0)
    if isinstance(second.raw, Banded):
        return np.vecdot(first.raw, second.raw @ matrix.T)
    return np.vecdot(first.raw @ matrix, second.raw)
