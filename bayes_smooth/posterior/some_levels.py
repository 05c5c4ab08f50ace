"""A posterior for only some levels of a vast factor, whose draws are those of the whole without making them all."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Factor
from bayes_smooth.algebra.border import SparseBorder
from bayes_smooth.core.arrays import Array
from bayes_smooth.posterior.pooled import PooledNodes

# With more draws of the levels' coefficients than this, each level's are made when they are needed.
MOST_LEVEL_DRAWS = 10_000_000


class NormalsByLevel(NamedTuple):
    """Stands in for a generator. After the `width` dense coefficients, each of the `levels` has a stream of its own."""

    rng: np.random.Generator
    levels: Array
    width: int

    def standard_normal(self, shape: tuple[int, int]) -> Array:
        count, size = shape
        normal, each = np.empty((size, count)), (size - self.width) // max(len(self.levels), 1)
        self.rng.standard_normal(out=normal[: self.width])
        key = self.rng.integers(2**62)
        for level, own in zip(self.levels, normal[self.width :].reshape(len(self.levels), each, count), strict=True):
            np.random.default_rng([key, level]).standard_normal(out=own)
        return normal.T


def of_levels(part: Any, levels: Array) -> Any:
    """A part of a mixture for the dense coefficients and these levels. It serves for draws alone."""
    kept, factor = kept_places(part.factor, levels), factor_of_levels(part.factor, levels)
    if isinstance(part, PooledNodes):
        return replace(part, means=part.means[:, kept], variances=part.variances[:, kept], factor=factor)
    return part._replace(mean=part.mean[kept], factor=factor)


def kept_places(factor: Factor, levels: Array) -> Array:
    width, each = len(factor.lower), factor.block_root.shape[-1]
    return np.append(np.arange(width), width + levels[:, None] * each + np.arange(each))


def factor_of_levels(factor: Factor, levels: Array) -> Factor:
    """Levels are independent given the dense coefficients, so to leave some out changes nothing else."""
    lower, coupling, root = factor
    if not len(levels):
        return Factor(lower)
    return Factor(
        lower, coupling.of_levels(levels) if isinstance(coupling, SparseBorder) else coupling[levels], root[levels]
    )
