"""The design of a model with several linear predictors."""

from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, namespace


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

    def dense(self) -> "Predictors":
        return Predictors(self.first.dense(), tuple(block.dense() for block in self.others))

    def rows(self, chosen: slice | Array) -> "Predictors":
        return Predictors(self.first.rows(chosen), tuple(block.rows(chosen) for block in self.others))

    def times(self, coefficients: Array) -> Array:
        """Each linear predictor, for coefficients along the last axis."""
        xp, ends = namespace(coefficients), np.cumsum([block.width for block in (self.first, *self.others)])
        dense, *others, grouped = xp.split(coefficients, ends, axis=-1)
        first = self.first.times(xp.concatenate([dense, grouped], axis=-1))
        return xp.stack([first, *(block.times(own) for block, own in zip(self.others, others, strict=True))], axis=-2)

    def transpose_times(self, vectors: Array) -> Array:
        """Xₖᵀ vₖ for each predictor k, in the order of the coefficients."""
        first, width = self.first.transpose_times(vectors[..., 0, :]), self.first.width
        others = [block.transpose_times(vectors[..., at, :]) for at, block in enumerate(self.others, 1)]
        return namespace(first).concatenate([first[..., :width], *others, first[..., width:]], axis=-1)

    def gram(self, weights: Array) -> Arrow:
        """Xₖᵀ diag(weightsₖ) Xₖ for each predictor k, with zeros between the predictors."""
        from scipy.linalg import block_diag

        first, *others = (block.gram(own) for block, own in zip((self.first, *self.others), weights, strict=True))
        corner = block_diag(first.corner, *(gram.corner for gram in others))
        if first.blocks is None:
            return Arrow(corner)
        border = np.pad(first.border, ((0, 0), (0, 0), (0, len(corner) - self.first.width)))
        return Arrow(corner, border, first.blocks)
