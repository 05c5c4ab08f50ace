"""The Demmler-Reinsch form: one change of basis that makes both the data's Gram matrix and the penalty diagonal."""

import numpy as np

from bayes_smooth.core.arrays import Array, namespace


def diagonalise(gram: Array, root: Array, free: Array, rest: Array) -> tuple[Array, Array, Array]:
    """Returns T, g and s, with Tᵀ G T = diag(g) and Tᵀ RᵀR T = diag(s).

    The columns of `free` span the null space of the penalty RᵀR, and those of `rest` complete a basis. The first
    columns of T are `free` made orthonormal in order; the others follow from smooth to rough.

    The eigenproblem is posed against G + λ₀RᵀR, with λ₀ in the middle of the useful range. That matrix is well
    conditioned even when G is singular or the knots are very uneven, which neither of its parts is.
    """
    xp = namespace(gram)
    null = free @ xp.linalg.inv(xp.linalg.cholesky(free.T @ gram @ free)).T
    rough = root @ rest
    sizes = (rough * rough).sum(0)
    data = gram @ rest
    overlap = null.T @ data
    ratios = xp.sort((rest * data).sum(0) / sizes)
    balance = len(sizes) * xp.maximum(ratios[len(sizes) // 2], 1e-12 * ratios[-1]) + 1e-300
    data = rest.T @ data - overlap.T @ overlap
    both = data + balance * (rough.T @ rough)
    whitener = xp.linalg.inv(xp.linalg.cholesky(both + 1e-14 * xp.diag(both.diagonal())))
    seen, vectors = xp.linalg.eigh(whitener @ data @ whitener.T)
    seen, vectors = seen[::-1], whitener.T @ vectors[:, ::-1]
    rough = rough @ vectors
    return (
        xp.concatenate([null, (rest - null @ overlap) @ vectors], axis=1),
        xp.concatenate([xp.ones(free.shape[1]), xp.where(seen > 1e-13, seen, 0)]),
        xp.concatenate([xp.zeros(free.shape[1]), (rough * rough).sum(0)]),
    )


def independent_columns(gram: Array, sizes: Array) -> Array:
    """Which columns add a direction to those before them. `sizes` are their squared lengths before any projection."""
    remaining, keep = gram.copy(), np.zeros(len(gram), bool)
    for column in range(len(gram)):
        pivot = remaining[column, column]
        if pivot > 1e-10 * sizes[column]:
            keep[column] = True
            remaining -= np.outer(remaining[column], remaining[column] / pivot)
    return keep
