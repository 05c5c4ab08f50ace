"""Many small matrices at once, one for each level of a factor. They have shape (..., levels, q, q)."""

import numpy as np

from bayes_smooth.core.arrays import Array, namespace


def inverse_roots(blocks: Array) -> Array:
    """The inverse of each block's Cholesky factor.

    LAPACK takes microseconds to start on each small matrix, so NumPy eliminates one column of all of them at a time.
    """
    xp, count = namespace(blocks), blocks.shape[-1]
    if xp is not np:
        return 1 / xp.sqrt(blocks) if count == 1 else xp.linalg.inv(xp.linalg.cholesky(blocks))
    work = np.moveaxis(blocks.reshape(-1, count, count), 0, -1).copy()
    # Row k holds the inverse factor up to its diagonal, and what is left of the block after that.
    for k, row in enumerate(work):
        if not (pivot := row[k].copy()).min() > 0:
            raise np.linalg.LinAlgError("A level's block is not positive definite.")
        row[k] = 1
        row /= np.sqrt(pivot)
        work[k + 1 :, k] = 0
        work[k + 1 :] -= row[k + 1 :, None] * row
        row[k + 1 :] = 0
    return np.ascontiguousarray(np.moveaxis(work, -1, 0)).reshape(blocks.shape)


def block_products(left: Array, right: Array) -> Array:
    """left @ right. For many tiny matrices it is far quicker to work out one entry of all of them at a time."""
    (rows, shared), columns = left.shape[-2:], right.shape[-1]
    if namespace(left) is not np or rows * shared * columns > 18 or left.size < 1000:
        return left @ right
    found = np.empty((*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), rows, columns))
    for row, column in np.ndindex(rows, columns):
        total = left[..., row, 0] * right[..., 0, column]
        for at in range(1, shared):
            total += left[..., row, at] * right[..., at, column]
        found[..., row, column] = total
    return found


def blockwise(blocks: Array, grouped: Array) -> Array:
    """Each level's block times its vector."""
    if blocks.shape[-1] == 2 and blocks.ndim > grouped.ndim:
        return block_products(blocks, grouped[..., None])[..., 0]
    if blocks.shape[-1] <= 2:
        return sum(blocks[..., at] * grouped[..., at, None] for at in range(blocks.shape[-1]))  # type: ignore[return-value]
    if blocks.ndim == 3 and grouped.ndim == 3:
        return (grouped.swapaxes(0, 1) @ blocks.mT).swapaxes(0, 1)
    return namespace(blocks).einsum("...qr,...r->...q", blocks, grouped)


def outer_sums(grouped: Array) -> Array:
    """For each level, Σ v vᵀ over the first axis."""
    if grouped.shape[-1] == 1:
        return np.einsum("klq,klr->lqr", grouped, grouped)
    by_level = grouped.swapaxes(0, 1)
    return by_level.mT @ by_level
