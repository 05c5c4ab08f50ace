"""Fixed points that fill the unit cube evenly, for integrals in several dimensions."""

from functools import lru_cache

import numpy as np

from bayes_smooth.core.arrays import Array


@lru_cache(maxsize=64)
def even_points(count: int, dimensions: int) -> Array:
    """`count` rows, a power of two. Each column holds the middle of each of `count` equal steps once.

    They are a shifted lattice, built a column at a time (Sloan and Reztsov 2002). Past a quarter as many columns as
    rows a lattice repeats itself, so further ones are shuffled. Callers share the array, so none may write to it.
    """
    rng, steps = np.random.default_rng(0), np.arange(count)
    candidates = steps[1 : count // 2 : 2, None] * steps % count
    bernoulli = (candidates / count - 0.5) ** 2 - 1 / 12
    points, product = np.empty((count, dimensions)), np.ones(count)
    for column in range(dimensions):
        if column < len(candidates):
            best = (bernoulli @ product).round(9).argmin()
            product *= 1 + 2 * bernoulli[best]
            points[:, column] = (candidates[best] + rng.integers(count)) % count
        else:
            points[:, column] = rng.permutation(count)
    return (points + 0.5) / count
