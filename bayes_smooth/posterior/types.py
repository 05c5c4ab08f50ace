"""One interface to the coefficients' distribution, and its two plainest forms: one Gaussian, and draws."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayes_smooth.algebra.arrow import Arrow, Factor
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.threads import one_thread
from bayes_smooth.modes.solution import Influence, influence
from bayes_smooth.posterior.marginals import Sample, StudentMixture

CHAINS = 4


class Draws(NamedTuple):
    """A row for each draw, one chain after another. `shape` holds the logs of the family's shapes, such as σ.

    With AR(1) errors, `serial` is the number that sets their correlation.
    """

    coefficients: Array
    log_lam: Array
    shape: Array
    serial: Any = None


class Posterior(Protocol):
    @property
    def mean(self) -> Array: ...

    @property
    def shape(self) -> Array:
        """The logs of the estimates of the family's shapes. Of draws they are medians, since θ has no finite mean."""

    @property
    def log_lam(self) -> Array:
        """The chosen value, or the posterior median."""

    @property
    def influence(self) -> Influence:
        """Averaged over λ, where that is uncertain."""

    @property
    def draws(self) -> Draws: ...

    @property
    def seed(self) -> int: ...

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> StudentMixture | Sample:
        """Of rows @ coefficients + offset, plus Gaussian noise of variance σ² · `noise`."""

    def solve(self, vectors: Array) -> Array:
        """(XᵀWX + λD)⁻¹ v, averaged as `influence` is."""

    def edf_draws(self) -> Array:
        """Each coefficient's share of the edf, with a row for each draw."""


def mean_influence(parts: Iterable[Influence], shares: Iterable[float]) -> Influence:
    """A running sum, since each part may be large."""
    total = None
    for (inverse, edf, square), share in zip(parts, shares, strict=True):
        one = Influence(inverse.scaled(share), share * edf, share * square)
        total = one if total is None else Influence(total[0].plus(one[0]), total[1] + one[1], total[2] + one[2])
    assert total is not None
    return total


def log_mean_scale(dof: float) -> float:
    """log E(σ) / s, where σ² = dof · s² / χ²."""
    return math.log(dof / 2) / 2 + math.lgamma((dof - 1) / 2) - math.lgamma(dof / 2)


def scale_draws(dof: float, count: int, rng: np.random.Generator) -> Array:
    """Of σ / s. Below one degree of freedom they would overflow."""
    return np.ones(count) if math.isinf(dof) else np.sqrt(max(dof, 1) / rng.chisquare(max(dof, 1), count))


@dataclass(frozen=True)
class Normal:
    """Covariance scale² (K Kᵀ)⁻¹ at one λ, with Student's tails on `dof` degrees.

    It is a `plug_in` estimate, or else the exact posterior of a Gaussian model whose λ are all fixed.
    """

    mean: Array
    factor: Factor
    influence: Influence
    log_lam: Array
    shape: Array
    scale: float
    dof: float
    plug_in: bool
    count: int
    seed: int

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> StudentMixture:
        variances = np.maximum(rows.quadratic(self.influence.inverse), 0) + (0 if noise is None else noise)
        centres, scales = rows.times(self.mean) + offset, self.scale * np.sqrt(variances)
        return StudentMixture(np.ones(1), centres[:, None], scales[:, None], self.dof, self.plug_in)

    def solve(self, vectors: Array) -> Array:
        return self.factor.solve(vectors)

    def edf_draws(self) -> Array:
        return np.broadcast_to(self.influence.edf, (self.count, len(self.mean)))

    @cached_property
    def draws(self) -> Draws:
        rng = np.random.default_rng(self.seed)
        scales = self.scale * scale_draws(self.dof, self.count, rng)
        coefficients = self.mean + scales[:, None] * self.factor.colour(
            rng.standard_normal((self.count, len(self.mean)))
        )
        shape = np.tile(self.shape, (self.count, 1))
        if not math.isinf(self.dof):
            shape[:, 0] = np.log(np.maximum(scales, 1e-100))
        return Draws(coefficients, np.tile(self.log_lam, (self.count, 1)), shape)


@dataclass(frozen=True)
class Sampled:
    """Draws from a sampler. `gram` is XᵀWX at the posterior mean, and gives the linear smoother at each λ drawn."""

    draws: Draws
    gram: Arrow
    penalties: Array
    seed: int

    @cached_property
    def mean(self) -> Array:
        return self.draws.coefficients.mean(0)

    @cached_property
    def shape(self) -> Array:
        return np.median(self.draws.shape, axis=0)

    @cached_property
    def log_lam(self) -> Array:
        return np.median(self.draws.log_lam, axis=0)

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> Sample | StudentMixture:
        """The noise is not drawn, but integrated over exactly at each of about a thousand draws."""
        values = self.values(rows, offset)
        if noise is None:
            return Sample(np.ascontiguousarray(values.T))
        some = slice(0, None, max(1, len(values) // 1000))
        scales = np.exp(self.draws.shape[some, :1]) * np.sqrt(noise[some] if noise.ndim > 1 else noise)
        centres = values[some] - values[some].mean(0) + values.mean(0)
        return StudentMixture(np.full(len(scales), 1 / len(scales)), centres.T, scales.T, math.inf)

    def values(self, rows: Design, offset: Any) -> Array:
        """Of shape (draws, rows)."""
        values = rows.dense().times(self._by_coefficient)
        return values + offset if np.any(offset) else values

    def sd(self, rows: Design) -> Array:
        """That of `marginals`, without a pass over the draws."""
        return np.sqrt(np.maximum(rows.quadratic(self._covariance), 0))

    @cached_property
    def _covariance(self) -> Arrow:
        errors = self.draws.coefficients - self.mean
        return self.gram.products(errors).scaled(1 / (len(errors) - 1))

    @cached_property
    def _by_coefficient(self) -> Array:
        return np.asfortranarray(self.draws.coefficients)

    def _factors(self, log_lam: Array) -> Any:
        for row in log_lam:
            precision = np.exp(row) @ self.penalties
            yield self.gram.plus_diagonal(precision).factor(), precision

    @cached_property
    def _typical_log_lam(self) -> Array:
        """Each λ at evenly spaced ranks, paired as in a thinned chain. Averages over these few rows are accurate."""
        log_lam = self.draws.log_lam
        count = min(len(log_lam), 128 if len(self.gram.corner) < 200 else 32)
        places = ((np.arange(count) + 0.5) * len(log_lam) / count).astype(int)
        return np.take_along_axis(np.sort(log_lam, axis=0)[places], log_lam[places].argsort(0).argsort(0), axis=0)

    @cached_property
    @one_thread
    def influence(self) -> Influence:
        count = len(self._typical_log_lam)
        return mean_influence((influence(*pair) for pair in self._factors(self._typical_log_lam)), [1 / count] * count)

    def solve(self, vectors: Array) -> Array:
        total = sum((factor.solve(vectors) for factor, _ in self._factors(self._typical_log_lam)), 0 * vectors)
        return total / len(self._typical_log_lam)

    @one_thread
    def edf_draws(self) -> Array:
        return np.array([1 - p * factor.inverse().diagonal() for factor, p in self._factors(self.draws.log_lam)])
