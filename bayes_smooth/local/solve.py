"""Many weighted least-squares problems at once."""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np

ILL_CONDITIONED = 1e7


@cache
def monomials(predictors: int, degree: int) -> tuple[tuple[int, ...], ...]:
    """Each term of a polynomial as the predictors that it multiplies, from the constant upwards."""
    orders = (itertools.combinations_with_replacement(range(predictors), order) for order in range(degree + 1))
    return tuple(itertools.chain.from_iterable(orders))


def powers(u: np.ndarray, degree: int) -> np.ndarray:
    """The monomials of `u`: from shape (predictors, targets, length) to (targets, terms, length)."""
    terms = monomials(len(u), degree)
    design = np.empty((len(terms), *u.shape[1:]))
    design[0], rows = 1, dict(zip(terms, design, strict=True))
    for term in terms[1:]:
        np.multiply(rows[term[:-1]], u[term[-1]], out=rows[term])
    return design.swapaxes(0, 1)


def least_squares(design: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each target, two factors of the map (XᵀWX)⁻¹XᵀW to the coefficients, and the first entry of (XᵀWX)⁻¹."""
    weighted = design * weights[:, None]
    is_small = design.shape[1] < 5  # Dot products then beat matrix products.
    information = np.vecdot(weighted[:, :, None], design[:, None]) if is_small else weighted @ design.swapaxes(1, 2)
    inverse, is_hard = inverted(information)
    corner = inverse[:, 0, 0].copy()
    if is_hard.any():
        inverse[is_hard] = np.eye(design.shape[1])
        weighted[is_hard], corner[is_hard] = _by_singular_values(design[is_hard], weights[is_hard])
    return inverse, weighted, corner


class SharedFits(NamedTuple):
    """Each window's `estimate`, and xᵀ(XᵀWX)⁻¹x at its centre. l(x) is its kernel times `solved` @ `weighted`."""

    estimate: np.ndarray
    influence: np.ndarray
    solved: np.ndarray
    weighted: np.ndarray
    is_hard: np.ndarray

    def weights(self, kernel: np.ndarray) -> np.ndarray:
        """l(x), in the precision of the kernel."""
        unit = self.weighted[0].max()
        found = (self.solved * unit).astype(kernel.dtype) @ (self.weighted / unit).astype(kernel.dtype)
        return np.multiply(found, kernel, out=found)


def shared_least_squares(
    places: np.ndarray, degree: int, weights: np.ndarray, kernel: np.ndarray, y: np.ndarray
) -> SharedFits:
    """For windows with the same nodes, where W is the nodes' `weights` times a row of the `kernel`.

    `places` has a row for each predictor. Its columns are the windows' targets, then their centres, then the nodes.
    """
    count, products = len(kernel), _products(len(places), degree)
    terms, design = len(products), powers(places[:, None], 2 * degree)[0]
    at, centres, weighted = design[:terms, :count], design[:terms, count : 2 * count], design[:, 2 * count :] * weights
    sums = kernel @ np.vstack([weighted, weighted[:terms] * y]).T
    inverse, is_hard = inverted(sums[:, products])
    solved, influence = np.einsum("tjk,kt->tj", inverse, at), np.einsum("jt,tjk,kt->t", centres, inverse, centres)
    return SharedFits(np.vecdot(solved, sums[:, -terms:]), influence, solved, weighted[:terms], is_hard)


@cache
def _products(predictors: int, degree: int) -> np.ndarray:
    """For each pair of monomials, the place of their product among those of twice the degree."""
    terms, every = monomials(predictors, degree), monomials(predictors, 2 * degree)
    places = {term: at for at, term in enumerate(every)}
    return np.array([[places[tuple(sorted(first + second))] for second in terms] for first in terms])


def coefficients(left: np.ndarray, right: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """From the factors that `least_squares` gives."""
    return np.vecdot(left, np.vecdot(right, responses[:, None])[:, None])


def combined(coefficients: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """For each target, the sum of its `terms` times its coefficients."""
    return (coefficients[:, None] @ terms)[:, 0]


def inverted(information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverses, and which of them have lost too many digits. The diagonals are nudged in place."""
    diagonal = np.einsum("tjj->tj", information)
    diagonal *= 1 + 1e-14
    diagonal += 1e-200
    inverse = np.linalg.inv(information)
    return inverse, (np.abs(np.einsum("tjj->tj", inverse) * diagonal) > ILL_CONDITIONED).any(axis=1)


def _by_singular_values(design: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The whole map and that entry, where XᵀWX is nearly singular. A constant is still reproduced exactly."""
    total = weights.sum(axis=1, keepdims=True)
    share, rest = (weights / total)[:, None], design[:, 1:]
    means, root = (rest * share).sum(axis=2, keepdims=True), np.sqrt(share)
    # Where the window cannot tell two terms apart, the grading gives the work to the one of lower order.
    norms = (np.linalg.norm(rest * root, axis=2) + 1e-100) * np.geomspace(1, 100, rest.shape[1])
    left, values, right = np.linalg.svd((rest - means) * root / norms[..., None], full_matrices=False)
    inverses = np.divide(1, values, out=np.zeros_like(values), where=values > 1e-12)
    pseudo = (left * inverses[:, None] / norms[..., None]) @ right
    slopes, pull = pseudo * root, means.swapaxes(1, 2) @ pseudo
    slopes -= slopes.sum(axis=2, keepdims=True) * share
    operator = np.concatenate([share - means.swapaxes(1, 2) @ slopes, slopes], axis=1)
    return operator, (1 + np.square(pull).sum(axis=(1, 2))) / total[:, 0]
