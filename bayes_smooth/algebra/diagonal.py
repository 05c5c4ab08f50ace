"""The Demmler-Reinsch form: one change of basis that makes both the data's Gram matrix and the penalty diagonal."""

import numpy as np

from bayes_smooth.core.arrays import Array, namespace


def diagonalise(gram: Array, root: Array, free: Array, rest: Array) -> tuple[Array, Array, Array]:
    """Returns T, g and s, with Tᵀ G T = diag(g) and Tᵀ RᵀR T = diag(s).

    The columns of `free` span the null space of the penalty RᵀR, and those of `rest` complete a basis. The first
    columns of T are `free` made orthonormal in order; the others follow from smooth to rough.

    The eigenproblem is posed against G + λ₀RᵀR, with λ₀ in the middle of the useful range. That matrix is well
    conditioned even when G is singular or the knots are very uneven, which neither of its parts is.
    Leading axes of G and R are separate problems.
    """
    xp = namespace(gram)
    null = free @ xp.linalg.inv(xp.linalg.cholesky(free.mT @ gram @ free)).mT
    rough, data = root @ rest, gram @ rest
    penalty, overlap, data = rough.mT @ rough, null.mT @ data, rest.mT @ data
    # The median is over the columns that have data. Were it rounding error, that error would pass for data.
    sizes, size = data.diagonal(0, -2, -1), rest.shape[-1]
    ratios = xp.sort(sizes * (sizes > 1e-12 * sizes.max(-1, keepdims=True)) / penalty.diagonal(0, -2, -1))
    middle = xp.take_along_axis(ratios, xp.minimum(((ratios <= 0).sum(-1, keepdims=True) + size) // 2, size - 1), -1)
    balance = size * xp.maximum(middle[..., 0], 1e-12 * ratios[..., -1]) + 1e-300
    data = data - overlap.mT @ overlap
    both = (data + balance[..., None, None] * penalty) * (1 + 1e-14 * xp.eye(size))
    whitener = xp.linalg.inv(xp.linalg.cholesky(both))
    seen, vectors = xp.linalg.eigh(whitener @ data @ whitener.mT)
    seen, vectors = seen[..., ::-1], whitener.mT @ vectors[..., ::-1].copy()
    rough, ones = rough @ vectors, xp.ones((*seen.shape[:-1], free.shape[-1]))
    return (
        xp.concatenate([null, (rest - null @ overlap) @ vectors], axis=-1),
        xp.concatenate([ones, xp.where(seen > 1e-13, seen, 0)], axis=-1),
        xp.concatenate([0 * ones, xp.einsum("...rk,...rk->...k", rough, rough)], axis=-1),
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
