"""An average of one-λ posteriors, over the penalty's order or profile, or over an autocorrelation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.solution import Influence
from bayes_smooth.posterior.marginals import StudentMixture
from bayes_smooth.posterior.quadrature import Mixture
from bayes_smooth.posterior.types import Draws, mean_influence


@dataclass(frozen=True)
class Blend:
    """`parts[j]` has probability `shares[j]`. With AR(1) errors, `serial[j]` sets its correlation."""

    parts: tuple[Mixture, ...]
    shares: Array
    serial: Array | None = None

    @property
    def seed(self) -> int:
        return self.parts[0].seed

    @cached_property
    def mean(self) -> Array:
        return self.shares @ np.array([part.mean for part in self.parts])

    @cached_property
    def shape(self) -> Array:
        return np.log(self.shares @ np.exp([part.shape for part in self.parts]))

    @cached_property
    def log_lam(self) -> Array:
        nodes = np.concatenate([part.nodes for part in self.parts])
        order = nodes.argsort()
        weights = self._weights[order]
        return np.interp([0.5], weights.cumsum() - weights / 2, nodes[order])

    @cached_property
    def influence(self) -> Influence:
        return mean_influence([part.influence for part in self.parts], self.shares)

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> StudentMixture:
        rows = rows.dense()
        _, centres, scales, dof, _ = zip(*(part.marginals(rows, offset, noise) for part in self.parts), strict=True)
        return StudentMixture(self._weights, np.hstack(centres), np.hstack(scales), dof[0])

    def solve(self, vectors: Array) -> Array:
        return vectors @ self.influence.inverse.corner

    def edf_draws(self) -> Array:
        return np.concatenate([part.edf_draws() for part in self.drawn])[self._order]

    @cached_property
    def draws(self) -> Draws:
        columns = zip(*(part.draws[:3] for part in self.drawn), strict=True)
        coefficients, log_lam, shape = (np.concatenate(column)[self._order] for column in columns)
        if self.serial is None:
            return Draws(coefficients, log_lam, shape)
        return Draws(coefficients, log_lam, shape, self.serial.repeat([part.count for part in self.drawn])[self._order])

    @cached_property
    def _weights(self) -> Array:
        return np.concatenate([share * part.weights for share, part in zip(self.shares, self.parts, strict=True)])

    @cached_property
    def drawn(self) -> list[Mixture]:
        """The parts, each with its share of the draws and its own random numbers."""
        counts = np.diff(np.round(self.shares.cumsum() * self.parts[0].count), prepend=0).astype(int)
        seeds = np.random.default_rng(self.seed).integers(2**62, size=len(counts))
        return [
            replace(part, count=int(count), seed=int(seed))
            for part, count, seed in zip(self.parts, counts, seeds, strict=True)
        ]

    @cached_property
    def _order(self) -> Array:
        return np.random.default_rng(self.seed).permutation(self.parts[0].count)
