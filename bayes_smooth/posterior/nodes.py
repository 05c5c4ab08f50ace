"""The parts of a mixture. At each node λ is fixed, and the coefficients are normal given σ.

A part holds the means and covariances that predictions need, and none of the sums of the data.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow, Factor, each_times
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.factored import Influence
from bayes_smooth.modes.spectrum import Spectrum, covariance_from, times, turned_back
from bayes_smooth.posterior.priors import quantiles

# The points between two nodes at which the density of log λ is interpolated.
_FINER = 8


class DiagonalNodes(NamedTuple):
    """Even steps of one log λ, in coordinates a that are independent at every step.

    The coefficients are centre + rotation @ a, and a rotation of None is the identity. At node j, which has the
    probability weights[j] within this part, a has the `means[j]`, and the `variances[j]` times σ². σ is estimated
    there by scales[j]. `edf` and `squares` are tr S and tr S², and λ acts where `is_penalized` is true.

    For many curves each array has a first axis with a row for each, or with one that all share.
    """

    weights: Array
    log_lam: Array
    scales: Array
    means: Array
    variances: Array
    edf: Array
    squares: Array
    is_penalized: Array
    centre: Array
    rotation: Any = None

    @classmethod
    def of(
        cls, spectrum: Spectrum, log_lam: Array, weights: Array, scales: Array, is_penalized: Array
    ) -> "DiagonalNodes":
        variances = spectrum.variances(log_lam)
        kept = variances * spectrum.seen[..., None, :]
        return cls(
            weights=weights,
            log_lam=log_lam,
            scales=scales,
            means=kept * spectrum.target[..., None, :],
            variances=variances,
            edf=kept.sum(-1),
            squares=(kept * kept).sum(-1),
            is_penalized=is_penalized,
            centre=spectrum.centre,
            rotation=spectrum.rotation,
        )

    @property
    def mean(self) -> Array:
        return self._coefficients(each_times(self.weights, self.means))

    @property
    def spreads(self) -> Array:
        """The sds of a, over σ, by which it is drawn. Their signs follow the data, and not the linear algebra."""
        return np.copysign(np.sqrt(self.variances), self.means[..., :1, :])

    @property
    def influence(self) -> Influence:
        inverse = covariance_from(self.rotation, self.weights @ self.variances)
        return Influence(Arrow(inverse), self._shared_out(self.weights @ self.edf), float(self.weights @ self.squares))

    def moments(self, rows: Design) -> tuple[Array, Array]:
        """The mean of rows @ coefficients, and its variance over σ², with a row for each node."""
        columns = rows.dense().raw.mT
        base = times(self.centre, columns)[..., None, :]
        columns = columns if self.rotation is None else self.rotation.mT @ columns
        means = table_times(self.means, columns)
        means += base
        return means, table_times(self.variances, columns * columns)

    def solve(self, vectors: Array) -> Array:
        return vectors @ self.influence.inverse.corner

    def drawn(self, nodes: Array, sigma: Array, rng: np.random.Generator) -> Array:
        """A row of coefficients for each of these nodes."""
        rotated = rng.standard_normal((self.means.shape[1], len(nodes)))
        rotated *= sigma
        rotated *= self.spreads.T.take(nodes, 1)
        rotated += self.means.T.take(nodes, 1)
        return self._coefficients(rotated.T)

    def log_lam_at(self, probabilities: Array) -> Array:
        """Quantiles of log λ, as a column. Its log density is smooth, so it is interpolated between the nodes."""
        if len(self.log_lam) == 1:
            return np.full((len(probabilities), 1), self.log_lam[0])
        margin = (self.log_lam[1] - self.log_lam[0]) / 2
        grid = np.linspace(self.log_lam[0] - margin, self.log_lam[-1] + margin, _FINER * len(self.log_lam) + 1)
        density = np.exp(np.interp(grid, self.log_lam, np.log(self.weights + 1e-300)))
        return quantiles(grid, density, probabilities)[:, None]

    def edf_at(self, probabilities: Array) -> Array:
        """Each coefficient's share of the edf, at these quantiles of log λ."""
        return self._shared_out(np.exp(np.interp(self.log_lam_at(probabilities), self.log_lam, np.log(self.edf))))

    def _coefficients(self, rotated: Array) -> Array:
        return self.centre + turned_back(self.rotation, rotated)

    def _shared_out(self, edf: Array) -> Array:
        """Only one term is penalized, so its columns can share their total evenly."""
        count = self.is_penalized.sum()
        return np.where(self.is_penalized, (edf - (len(self.is_penalized) - count)) / count, 1.0)


def table_times(tables: Array, columns: Array) -> Array:
    """Each curve's table times its columns. If they all share those, that is a single product."""
    if columns.ndim == 2 or len(columns) > 1:
        return tables @ columns
    return (tables.reshape(-1, tables.shape[-1]) @ columns[0]).reshape(*tables.shape[:-1], -1)


class FactoredNode(NamedTuple):
    """One node, with any number of λ, at which the covariance is σ² (K Kᵀ)⁻¹ for the `factor` K."""

    mean: Array
    factor: Factor
    influence: Influence
    log_lam: Array
    scale: float

    @property
    def weights(self) -> Array:
        return np.ones(1)

    @property
    def scales(self) -> Array:
        return np.array([self.scale])

    def moments(self, rows: Design) -> tuple[Array, Array]:
        """The mean of rows @ coefficients, and its variance over σ², each as one row."""
        return rows.times(self.mean)[None], np.maximum(rows.quadratic(self.influence.inverse), 0)[None]

    def solve(self, vectors: Array) -> Array:
        return self.factor.solve(vectors)

    def drawn(self, nodes: Array, sigma: Array, rng: np.random.Generator) -> Array:
        return self.mean + sigma[:, None] * self.factor.colour(rng.standard_normal((len(nodes), len(self.mean))))

    def log_lam_at(self, probabilities: Array) -> Array:
        return np.tile(self.log_lam, (len(probabilities), 1))

    def edf_at(self, probabilities: Array) -> Array:
        return np.broadcast_to(self.influence.edf, (len(probabilities), len(self.mean)))
