"""What every posterior of the coefficients offers. There are two kinds: a `Mixture` and `Draws`."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.factored import Influence
from bayes_smooth.posterior.marginals import Sample, Skewed, StudentMixture

CHAINS = 4


class DrawTable(NamedTuple):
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
    def draws(self) -> DrawTable: ...

    @property
    def count(self) -> int:
        """The number of draws, which is known before they are made."""

    @property
    def seed(self) -> int: ...

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> StudentMixture | Skewed | Sample:
        """The distribution of rows @ coefficients + offset, plus Gaussian noise of variance σ² · `noise`."""

    def with_shape(self, shape: Array, widening: float) -> "Posterior":
        """The same coefficients, so many times as uncertain, for a family whose shapes are known to be these."""

    def sd(self, rows: Design) -> Array:
        """The sd of rows @ coefficients."""

    def solve(self, vectors: Array) -> Array:
        """(XᵀWX + P)⁻¹ v, averaged as `influence` is."""

    def edf_draws(self, membership: Array) -> Array:
        """For each draw, the edf of the coefficients that each column of `membership` marks."""

    def narrowed(self, rows: Any) -> "tuple[Posterior, Any]":
        """A posterior that has the same draws at these rows, and the rows for it. It may lack levels that they do."""

    @property
    def without_levels(self) -> "Posterior":
        """One with the same draws of the dense coefficients, of λ and of the shapes. It may lack a factor's levels."""


def mean_influence(parts: Iterable[Influence], shares: Iterable[float]) -> Influence:
    """A running sum, since each part may be large."""
    total = None
    for (inverse, edf, square), share in zip(parts, shares, strict=True):
        one = Influence(inverse.scaled(share), share * edf, share * square)
        total = one if total is None else Influence(total[0].plus(one[0]), total[1] + one[1], total[2] + one[2])
    assert total is not None
    return total
