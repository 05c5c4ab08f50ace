"""The mixture of a version 1 file, which makes its draws as the release that wrote it did."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from bayes_smooth.core.arrays import Array, joined
from bayes_smooth.modes.spectrum import Spectrum
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.mixture import Mixture, scale_ratios
from bayes_smooth.posterior.nodes import DiagonalNodes
from bayes_smooth.posterior.priors import Prior, quantiles
from bayes_smooth.posterior.quadrature import log_posterior


@dataclass(frozen=True)
class FirstMixture(Mixture):
    """A version 1 file holds a seed in place of draws. This makes the draws that the seed stood for.

    They take λ from its exact density, for which each part has its spectrum and its prior among the `sources`. Those
    hold sums of the data, and are never saved again.
    """

    sources: tuple[tuple[Spectrum, Prior | None], ...] = ()

    @cached_property
    def log_lam(self) -> Array:
        return self._log_lam_at(0, np.array([0.5])) if len(self.parts) == 1 else super().log_lam

    @cached_property
    def draws(self) -> DrawTable:
        return self._table(*self._columns)

    def edf_draws(self, membership: Array) -> Array:
        """Only one term is penalized, so its columns share what it loses evenly."""
        (_, log_lam, _, owners), lost = self._columns, np.empty(self.count)
        for at, (spectrum, _) in enumerate(self.sources):
            lost[owners == at] = len(self.mean) - spectrum.edf(spectrum.shrinkage(log_lam[owners == at, 0]))
        is_penalized = cast(DiagonalNodes, self.parts[0]).is_penalized
        return (1 - np.outer(lost, is_penalized / is_penalized.sum())) @ membership

    @cached_property
    def _columns(self) -> tuple[Array, ...]:
        """Each draw's coefficients, log λ and σ, and the part that it came from."""
        if len(self.parts) == 1:
            return *self._drawn(0, self.count, self.seed), np.zeros(self.count, int)
        counts = np.diff(np.round(self.shares.cumsum() * self.count), prepend=0).astype(int)
        seeds, parts = np.random.default_rng(self.seed).integers(2**62, size=len(counts)), np.arange(len(counts))
        order = np.random.default_rng(self.seed).permutation(self.count)
        columns = (*joined(map(self._drawn, parts.tolist(), counts.tolist(), seeds.tolist())), parts.repeat(counts))
        return tuple(column[order] for column in columns)

    def _drawn(self, at: int, count: int, seed: int) -> tuple[Array, Array, Array]:
        (spectrum, prior), rng = self.sources[at], np.random.default_rng(seed)
        ranks, probabilities = rng.permutation(count), np.arange(count, dtype=float)
        probabilities[ranks] += rng.uniform(size=count)
        log_lam = self._log_lam_at(at, probabilities / count)[ranks]
        sigma, variances = scale_ratios(self.dof, count, rng), spectrum.variances(log_lam)
        rss = spectrum.penalized_rss(spectrum.shrinkage(log_lam))
        sigma *= self.parts[at].scales[0] if prior is None else np.sqrt(rss / self.dof)
        errors = (
            rng.standard_normal(variances.shape[::-1]).T * sigma[:, None] * np.copysign(variances**0.5, spectrum.target)
        )
        return spectrum.coefficients(variances * spectrum.seen * spectrum.target + errors), log_lam[:, None], sigma

    def _log_lam_at(self, at: int, probabilities: Array) -> Array:
        (spectrum, prior), nodes = self.sources[at], self.parts[at].log_lam
        if prior is None:
            return np.full(len(probabilities), nodes[0])
        margin = (nodes[1] - nodes[0]) / 2
        values = log_posterior(
            spectrum, prior, grid := np.linspace(nodes[0] - margin, nodes[-1] + margin, 12 * len(nodes))
        )
        return quantiles(grid, np.exp(values - values.max()), probabilities)
