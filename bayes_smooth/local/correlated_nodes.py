"""What correlated errors do to a local polynomial in one predictor, in time linear in the rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.data.correlated_rows import CorrelatedRows
from bayes_smooth.local.polynomial import LocalPolynomial
from bayes_smooth.local.sample import CondensedRows


class NodeMoments(NamedTuple):
    """For some targets, in units of σ²: the estimate's variance under `independent` and under `correlated` errors.

    `with_cells` is its covariance with the common error of one cell for each target.
    """

    independent: Array
    correlated: Array
    with_cells: Array


@dataclass(frozen=True)
class CorrelatedNodes:
    """A node's error, over its sd, is √(1 − s) e + Pᵀu, where u holds the cells' common errors.

    P is the sparse matrix of `loadings`, with a row for each cell and a column for each node.
    """

    polynomial: LocalPolynomial
    errors: CorrelatedRows
    loadings: Any

    @classmethod
    def of(cls, polynomial: LocalPolynomial, errors: CorrelatedRows) -> "CorrelatedNodes":
        """A node's response lies on its block's least-squares line, so a row's part in it is linear in the row's x."""
        from scipy.sparse import csc_array

        sample, nodes = polynomial.sample, polynomial.nodes
        counts, blocks = np.diff(nodes.starts, append=len(sample)), np.arange(len(nodes.starts))
        first, last = nodes.block.searchsorted(blocks), nodes.block.searchsorted(blocks, side="right") - 1
        widths = np.where(nodes.x[last] > nodes.x[first], nodes.x[last] - nodes.x[first], np.inf)
        along = (sample.x - nodes.x[first].repeat(counts)) / widths.repeat(counts)
        roots = polynomial.fitting_weights / np.sqrt(sample.weights)
        parts = np.append(roots * (1 - along), roots * along)
        owners, cells = np.append(first.repeat(counts), last.repeat(counts)), np.tile(errors.places[sample.order], 2)
        parts /= np.sqrt(np.bincount(owners, parts * parts) + 1e-300)[owners]
        return cls(polynomial, errors, csc_array((parts, (cells, owners)), shape=(len(errors.times), len(nodes.x))))

    @classmethod
    def condensed(cls, polynomial: LocalPolynomial, errors: CorrelatedRows) -> "CorrelatedNodes":
        """For ratios of variances, a smooth kernel's few nodes serve the uniform kernel too."""
        if polynomial.is_summed:
            rows = replace(polynomial.sample, weights=polynomial.fitting_weights)
            nodes = CondensedRows.of(rows, replace(polynomial.window, kernel="epanechnikov").blocks(rows))
            polynomial = replace(polynomial, nodes=nodes, noise=None)
        return cls.of(polynomial, errors)

    def moments(self, at: Array, derivative: int = 0, cells: Array | None = None) -> NodeMoments:
        """At the sorted points `at`, with one of the `cells` for each, or else the first cell."""
        found, cells = np.empty((3, len(at))), np.zeros(len(at), np.intp) if cells is None else cells
        for targets, reached, weights in self.polynomial.blocks(at, derivative, True):
            pulls = self.loadings[:, reached] @ weights.T
            covariances, independent = self.errors.common_times(pulls), np.vecdot(weights, weights)
            correlated = (1 - self.errors.share) * independent + np.vecdot(pulls.T, covariances.T)
            found[:, targets] = independent, correlated, covariances[cells[targets], np.arange(len(weights))]
        return NodeMoments(*found)

    def coloured(self, independent: Array, rng: np.random.Generator) -> Array:
        """Draws of the nodes' errors, from `independent` standard ones with a row for each node."""
        result, count = independent * (1 - self.errors.share) ** 0.5, len(self.errors.times)
        for start in range(0, result.shape[1], 250):
            some = result[:, start : start + 250]
            some += self.loadings.T @ self.errors.filter.colour(rng.standard_normal((some.shape[1], count)).T)
        return result
