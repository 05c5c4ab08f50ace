"""A map from standard normal variables to the log λ and shapes, which makes their posterior nearly standard normal.

Each coordinate goes through the quantile function of a guess at its marginal posterior, after a linear map that
supplies the correlations. The guess affects only the sampler's speed, never its target.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, namespace
from bayes_smooth.posterior.priors import cumulative, quantiles

REACH, CELLS = 5.0, 500


class Transport(NamedTuple):
    """Tables over even steps of v = u @ root. `placing` puts the free coordinates among the `fixed` ones."""

    values: Array
    log_priors: Array
    root: Array
    placing: Array
    fixed: Array

    def apply(self, normal: Array) -> tuple[Array, Array]:
        """The whole position, and the log of its prior density times the Jacobian."""
        xp = namespace(normal)
        place = (normal @ self.root + REACH) * (CELLS / (2 * REACH))
        cell = xp.minimum(xp.maximum(place, 0), CELLS - 1).astype(int)
        share, at = place - cell, cell + xp.arange(normal.shape[-1]) * (CELLS + 1)
        start, prior = self.values[at], self.log_priors[at]
        rise = self.values[at + 1] - start
        log_density = prior + share * (self.log_priors[at + 1] - prior) + xp.log(rise)
        inside = (share >= 0) & (share <= 1)
        position = self.fixed + (start + inside * share * rise) @ self.placing
        return position, xp.where(inside, log_density, -xp.inf).sum(-1)


class Marginal(NamedTuple):
    """A guess at one coordinate's posterior `density` on a `grid`, with its prior."""

    grid: Array
    density: Array
    log_prior: Callable[[Array], Array]


@dataclass(frozen=True)
class Guess:
    """A marginal for each `free` coordinate of `position`, and the `correlation` of their normal scores."""

    position: Array
    free: Array
    marginals: tuple[Marginal, ...]
    correlation: Array

    @cached_property
    def transport(self) -> Transport:
        from scipy.special import ndtr

        probabilities = ndtr(np.linspace(-REACH, REACH, CELLS + 1))
        values = [quantiles(one.grid, one.density, probabilities) for one in self.marginals]
        log_priors = [one.log_prior(row) for one, row in zip(self.marginals, values, strict=True)]
        placing = np.eye(len(self.position))[self.free]
        fixed = self.position * (1 - placing.sum(0))
        root = np.linalg.cholesky(self.correlation).T
        return Transport(
            values=np.ravel(values), log_priors=np.ravel(log_priors), root=root, placing=placing, fixed=fixed
        )

    def learned_from(self, positions: Array) -> "Guess":
        """The guess, moved most of the way towards what a sampler has drawn."""
        from scipy.special import ndtri

        marginals, scores = [], []
        for (grid, density, log_prior), drawn in zip(self.marginals, positions[:, self.free].T, strict=True):
            # A kernel estimate in the present normal scores adapts its width to the shape of the density.
            on_grid = ndtri(np.clip(cumulative(grid, density), 1e-9, 1 - 1e-9))
            kernels = np.exp(-((on_grid[:, None] - np.interp(drawn, grid, on_grid)) ** 2) / (2 * 0.3**2)).mean(1)
            estimate = normalised(grid, kernels * np.gradient(on_grid, grid) + 1e-300)
            learned = 0.75 * estimate + 0.25 * density
            marginals.append(Marginal(grid, learned, log_prior))
            scores.append(ndtri(np.clip(np.interp(drawn, grid, cumulative(grid, learned)), 1e-4, 1 - 1e-4)))
        products = np.cov(scores).reshape(len(scores), -1) + 1e-6 * np.eye(len(scores))
        correlation = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
        # With many coordinates, the chance correlations of a short run would cost more than the real ones gain.
        weak = np.where(abs(correlation) < 0.25, 0, correlation)
        values, vectors = np.linalg.eigh(0.9 * weak + 0.1 * np.eye(len(scores)))
        return replace(self, marginals=tuple(marginals), correlation=vectors * np.maximum(values, 0.05) @ vectors.T)


def grid_around(centre: float, spread: float, low: float, high: float) -> Array:
    """Steps that are fine near the centre and widen with the distance from it."""
    spread = max(spread, 1e-9 * (high - low))
    first, last = np.arcsinh((np.array([low, high]) - centre) / spread)
    return np.clip(centre + spread * np.sinh(np.linspace(first, last, 241)), low, high)


def with_wider_tails(grid: Array, log_density: Array, spread: float) -> Array:
    """A density with heavier tails than the one given, so that nothing is out of the sampler's reach."""
    log_density = log_density - log_density.max()
    anywhere = 1 / (spread**2 + (grid - grid[log_density.argmax()]) ** 2)
    near, far = np.exp(0.9 * log_density), np.exp(0.25 * log_density)
    return 0.95 * normalised(grid, near) + 0.04 * normalised(grid, far) + 0.01 * normalised(grid, anywhere)


def normalised(grid: Array, density: Array) -> Array:
    return density / np.trapezoid(density, grid)
