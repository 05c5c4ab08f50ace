"""The fit at each of many values of log λ, with the weights that make them stand for the posterior."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.quadrature import shares_of
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.factored import Influence, influence
from bayes_smooth.modes.restricted import solved
from bayes_smooth.posterior.conditionals import LamPosterior
from bayes_smooth.posterior.pooled import PooledNodes
from bayes_smooth.terms.layout import Layout

_BATCH_ENTRIES = 1 << 18


@dataclass(frozen=True)
class WeightedNodes:
    """Rows of free log λ, with the fit at each. `log_ratios` are of the posterior's density to the guessed one.

    `inverse` is the mean of H⁻¹ under the `weights`, `shares` that of each coefficient's edf, and `within` that of the
    covariance at a node. `variances` are of each coefficient given those after it, over σ². `edf` has a column for
    each term, and `terms` gives each coefficient's.
    """

    target: LamPosterior
    log_lam: Array
    log_guess: Array
    log_ratios: Array
    weights: Array
    means: Array
    variances: Array
    dispersions: Array
    edf: Array
    terms: Array
    inverse: Arrow
    shares: Array
    within: Arrow
    is_weighted: bool
    is_accurate: bool = True

    @cached_property
    def log_evidence(self) -> float:
        if not self.is_weighted:
            return float(self.log_ratios.mean())
        return float(np.logaddexp.reduce(self.log_ratios) - math.log(len(self.weights)))

    @property
    def noise(self) -> float:
        """The variance that uneven weights add to a mean, over the variance between the nodes."""
        return float(self.weights @ self.weights - 1 / len(self.weights))

    def shifted(self, layout: Layout, cross: Array, total: Array) -> "WeightedNodes":
        """The same nodes, each with its own row of `cross` and `total` added to those of the sums."""
        return evaluated(self.target, self.log_lam, self.log_guess, layout, self.is_weighted, (cross, total))

    def pooled(self) -> PooledNodes:
        """The part of a mixture that these nodes make, which keeps none of the data's sums."""
        shares = self.weights * self.dispersions
        return PooledNodes(
            weights=self.weights,
            log_lam=self.target.whole(self.log_lam),
            scales=np.sqrt(self.dispersions),
            means=self.means,
            variances=self.variances * (shares.sum() / (shares @ self.variances)),
            factor=self.within.scaled(1 / shares.sum()).factor_of_inverse(),
            influence=Influence(self.inverse, self.shares, self._trace_of_square()),
            edf=self.edf,
            terms=self.terms,
        )

    def _trace_of_square(self) -> float:
        """tr S − tr S² changes little with λ, so it is taken at the mean of each log λ."""
        target = self.target
        precision = target.penalty.at(self.weights @ np.clip(target.whole(self.log_lam), target.low, target.high))
        _, edf, square = influence(target.sums.gram.plus_penalty(precision).factor(), precision)
        return float(self.shares.sum() - edf.sum() + square)


def evaluated(
    target: LamPosterior,
    log_lam: Array,
    log_guess: Array,
    layout: Layout,
    is_weighted: bool,
    shifts: tuple[Array, Array] | None = None,
) -> WeightedNodes:
    """The nodes at these rows of free log λ, which were placed by a density whose log is `log_guess` there.

    The matrices are summed a batch of nodes at a time, in units of the greatest weight so far.

    `shifts` are added to the sums' `cross` and `total`, and have a row for each node.
    """
    sums, dof, count = target.sums, target.dof, len(log_lam)
    terms = np.empty(len(sums.cross), int)
    for at, place in enumerate(layout.places.values()):
        terms[place] = at
    terms = np.unique(terms, return_inverse=True)[1]
    membership = (terms[:, None] == np.arange(terms.max() + 1)).astype(float)
    log_ratios, means = target.log_prior(log_lam) - log_guess, np.empty((count, len(sums.cross)))
    dispersions, variances, edf = np.ones(count), np.empty(means.shape), np.empty((count, terms.max() + 1))
    totals: list[Any] = []
    top, step = -np.inf, 1 if layout.crossed else max(1, _BATCH_ENTRIES // (len(sums.cross) * len(sums.gram.corner)))
    positions = np.clip(target.whole(log_lam), target.low, target.high)
    for first in range(0, count, step):
        some: Any = slice(first, first + step) if step > 1 else first
        precisions, own = target.penalty.at(positions[some]), sums
        if shifts is not None:
            own = sums._replace(cross=sums.cross + shifts[0][some], total=sums.total + shifts[1][some])
        factors, whitened, rss, values = solved(own, precisions, dof, like=sums)
        if dof is not None:
            dispersions[some] = rss / dof
        log_ratios[some] -= values
        means[some], inverses = sums.centre + factors.colour(whitened), factors.inverse()
        shares = 1 - inverses.diagonal_with(precisions)
        variances[some], edf[some] = factors.diagonal() ** -2, shares @ membership
        log_weights = log_ratios[some] * is_weighted
        fall, top = math.exp(min(top - log_weights.max(), 0)), max(top, log_weights.max())
        weights, matrices = np.exp(log_weights - top), [part for part in inverses if part is not None]
        added = [weights.sum(), _weighed(weights, shares)]
        added += [_weighed(by, part) for by in (weights, weights * dispersions[some]) for part in matrices]
        totals = [fall * old + new for old, new in zip(totals, added, strict=True)] if totals else added
    if not np.isfinite(top):
        raise np.linalg.LinAlgError("No node has a finite weight.")
    _, share, *parts = (total * (1 / totals[0]) for total in totals)
    return WeightedNodes(
        target=target,
        log_lam=log_lam,
        log_guess=log_guess,
        log_ratios=log_ratios,
        weights=shares_of(log_ratios * is_weighted),
        means=means,
        variances=variances,
        dispersions=dispersions,
        edf=edf,
        terms=terms,
        is_weighted=is_weighted,
        inverse=Arrow(*parts[: len(parts) // 2]),
        shares=share,
        within=Arrow(*parts[len(parts) // 2 :]),
    )


def _weighed(weights: Array, values: Any) -> Any:
    """The weighted sum over a batch of nodes, or one node's values times its weight."""
    if not np.ndim(weights):
        return values * weights
    return (weights @ values.reshape(len(weights), -1)).reshape(values.shape[1:])
