"""Nodes and weights for integrals."""

from functools import cache

import numpy as np

from bayes_smooth.core.arrays import Array


@cache
def gauss_legendre(count: int) -> tuple[Array, Array]:
    """On [−1, 1]. Every caller gets the same two arrays, so none may write to them."""
    return np.polynomial.legendre.leggauss(count)


@cache
def gauss_hermite(count: int) -> tuple[Array, Array]:
    """For a mean under the standard normal law. Every caller gets the same two arrays, so none may write to them."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def shares_of(log_weights: Array) -> Array:
    """Weights that sum to one along the last axis, from their logs."""
    weights = np.exp(log_weights - log_weights.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)
