"""A part of a mixture whose nodes share one factor, so that it takes little more room than a single node."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.factored import Influence
from bayes_smooth.posterior.marginals import nodes_at, weighted_quantiles


@dataclass(frozen=True)
class PooledNodes:
    """Nodes over any number of log λ. Node j has the probability weights[j], and σ is estimated there by scales[j].

    Its coefficients have the `means[j]`, and the covariance σ² K⁻ᵀ diag(variances[j]) K⁻¹ for the one `factor` K. That
    is only near the node's own covariance, but the average over the nodes is exact, and so is every standard error.
    `edf` has a column for each term, and `terms` gives each coefficient's.
    """

    weights: Array
    log_lam: Array
    scales: Array
    means: Array
    variances: Array
    factor: Factor
    influence: Influence
    edf: Array
    terms: Array

    @property
    def mean(self) -> Array:
        return self.weights @ self.means

    def moments(self, rows: Design) -> tuple[Array, Array]:
        """The mean of rows @ coefficients, and its variance over σ², with a row for each node."""
        width = len(self.factor.lower)
        if isinstance(rows, Design):
            squares = Factor(self.factor.lower).whiten(rows.less_levels(self._gain)).T ** 2
        else:
            squares = rows.times(self._root) ** 2
        variances = self.variances[:, :width] @ squares
        if self.factor.coupling is not None:
            of_levels = np.maximum(rows.quadratic(self._covariance) - squares.sum(0), 0)
            variances += self._level_variances[:, None] * of_levels
        return rows.times(self.means), variances

    def covariance_about(self, centre: Array, inflation: float) -> Arrow:
        """The mean square of the coefficients less `centre`, if the mean of σ² is `inflation` times its estimate."""
        within = self._covariance.scaled(inflation * self.weights @ self.scales**2)
        return total_covariance(within, self.means - centre, self.weights)

    def solve(self, vectors: Array) -> Array:
        return self._mean_factor.solve(vectors)

    def drawn(self, nodes: Array, sigma: Array, rng: np.random.Generator) -> Array:
        """A row of coefficients for each of these nodes."""
        normal = rng.standard_normal((len(nodes), self.means.shape[1]))
        normal *= np.sqrt(self.variances)[nodes]
        normal *= sigma[:, None]
        return self.means[nodes] + self.factor.colour(normal)

    def log_lam_at(self, probabilities: Array) -> Array:
        return self._spread(self.log_lam, probabilities, is_falling=False)

    def edf_at(self, probabilities: Array) -> Array:
        """Each coefficient's even share of its term's edf, at the log λ that `log_lam_at` gives."""
        return (self._spread(self.edf, probabilities, is_falling=True) / np.bincount(self.terms))[:, self.terms]

    def _spread(self, columns: Array, probabilities: Array, is_falling: bool) -> Array:
        """A row of `columns` for each probability, which picks a node and a place within that node's share.

        In every column the place is interpolated between the node's neighbours, so that no two rows are alike.
        """
        ends, nodes = self.weights.cumsum(), nodes_at(self.weights, probabilities)
        rest = np.clip(ends[nodes] - probabilities, 0, self.weights[nodes])
        rest = self.weights[nodes] - rest if is_falling else rest
        found = np.empty((len(nodes), columns.shape[1]))
        for at, values in enumerate(columns.T):
            order = values.argsort()
            ranks = self.weights[order].cumsum()[order.argsort()]
            found[:, at] = weighted_quantiles(values, self.weights, ranks[nodes] - rest)
        return found

    @cached_property
    def _gain(self) -> Any:
        return None if self.factor.coupling is None else self.factor.gain

    @cached_property
    def _root(self) -> Array:
        return self.factor.low_rank_root()

    @cached_property
    def _covariance(self) -> Arrow:
        return self.factor.inverse()

    @cached_property
    def _level_variances(self) -> Array:
        return self.variances[:, len(self.factor.lower) :].mean(1)

    @cached_property
    def _mean_factor(self) -> Factor:
        return self.influence.inverse.factor_of_inverse()


def total_covariance(within: Arrow, shifts: Array, weights: Array) -> Arrow:
    """The mean covariance `within` the nodes, plus that between them. `shifts` are their means, less the centre."""
    return within.plus(within.products(shifts * np.sqrt(weights)[:, None]))
