"""The posteriors of curves that were fitted together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.stacked import copied_out, take
from bayes_smooth.many.noise import NoiseCurves
from bayes_smooth.many.rows import filled_runs
from bayes_smooth.many.spaces import Space
from bayes_smooth.modes.spectrum import Spectrum, times
from bayes_smooth.posterior.marginals import weighted_quantiles
from bayes_smooth.posterior.mixture import log_mean_scale
from bayes_smooth.posterior.one_lam import Average, pivot_of, pivot_within
from bayes_smooth.posterior.quadrature import Integral


@dataclass(frozen=True)
class CurveBatch:
    """Arrays have a row for each of `curves`, or one that all share. Each curve has `count` draws from the `seed`.

    In the `average`, a curve with correlated errors has a row for each rival. `starts` are each curve's first rows.
    """

    curves: Array
    space: Space
    average: Average
    starts: Array
    noise: NoiseCurves | None
    count: int
    seed: int
    is_correlated: bool = False

    @property
    def is_penalized(self) -> Array:
        return self.space.roughness[0] > 0

    @cached_property
    def members(self) -> tuple[Array, Array]:
        """Each curve's rows of the average, filled up with its last; and their shares, which are then zero."""
        rows, is_own = filled_runs(self.starts, self._rivals)
        return rows, self.average.shares[rows] * is_own[..., None]

    @property
    def dof(self) -> Array:
        """The degrees of freedom of σ, as a column."""
        return np.broadcast_to(self.average.dof, (len(self.average.shares), 1))[self.starts]

    @property
    def owners(self) -> Array:
        """The place of the curve that each row of the average belongs to."""
        return np.arange(len(self.starts)).repeat(self._rivals)

    def some(self, chosen: Array) -> "CurveBatch":
        """The batch of some curves, given by their places in this one."""
        members, is_own = filled_runs(self.starts[chosen], self._rivals[chosen])
        space, noise = take((self.space, self.noise), chosen)
        average, starts = take(self.average, members[is_own]), np.append(0, is_own.sum(1).cumsum()[:-1])
        return replace(self, curves=self.curves[chosen], space=space, average=average, starts=starts, noise=noise)

    def edf(self) -> Array:
        return self._mean_of([one.spectrum.edf(one.spectrum.shrinkage(one.log_lam)) for one in self.average.integrals])

    def sigma(self) -> Array:
        average, (dofs, places) = self.average, np.unique(self.dof[:, 0], return_inverse=True)
        inflation = np.exp([log_mean_scale(dof) for dof in dofs])[places] if average.plug_in_dof is None else 1
        return self._mean_of([one.scales for one in average.integrals]) * inflation

    def lam(self) -> Array:
        """The posterior median, with each order of penalty in the units that the curve's own pivot sets."""
        integrals, (rows, shares) = self.average.integrals, self.members
        if integrals[0].prior is None:
            return np.exp(integrals[0].log_lam[:, 0])
        log_lam = np.hstack([one.log_lam + _shift(integrals[0], one.spectrum) for one in integrals])[rows]
        weights = np.concatenate([one.weights[rows] * shares[..., [at]] for at, one in enumerate(integrals)], -1)
        log_lam, weights = log_lam.reshape(len(rows), -1), weights.reshape(len(rows), -1)
        # Nodes that only fill up a row must not stand between the others.
        return np.exp(weighted_quantiles(np.where(weights > 0, log_lam, log_lam.max() + 1), weights, 0.5))

    def mean(self, x: Array) -> Array:
        """Each curve's estimate, at a row of x for each or one for all."""
        integrals = self.average.integrals
        each = [
            copied_out(one.spectrum).estimate(times(one.weights, one.spectrum.variances(one.log_lam)))
            for one in integrals
        ]
        coefficients = np.add.reduceat(np.einsum("cp,pck->ck", self.average.shares, each), self.starts)
        return times(coefficients, self.space.columns(x).mT)

    def counts(self) -> Array:
        """The number of nodes that have weight in each row of the average, with a column for each integral."""
        counts = [(one.weights > 0).cumsum(1).argmax(1) + 1 for one in self.average.integrals]
        return np.array(counts).T * (self.average.shares > 0)

    @cached_property
    def _rivals(self) -> Array:
        """The number of each curve's rows in the average."""
        return np.diff(self.starts, append=len(self.average.shares))

    def _mean_of(self, values: list[Array]) -> Array:
        each = [np.vecdot(one.weights, own) for one, own in zip(self.average.integrals, values, strict=True)]
        return np.add.reduceat((self.average.shares.T * each).sum(0), self.starts)


def _shift(usual: Integral, other: Spectrum) -> Array:
    at = pivot_within(pivot_of(usual), usual.spectrum, other)[:, None]
    return np.log(np.take_along_axis(usual.spectrum.half, at, 1) / np.take_along_axis(other.half, at, 1))
