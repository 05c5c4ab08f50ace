"""The posterior of each log λ with the others held. Their product is a guess at the joint posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_smooth.algebra.design import Sums
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.restricted import Restricted, is_shared
from bayes_smooth.posterior.priors import Prior
from bayes_smooth.posterior.sampling.transport import grid_around
from bayes_smooth.terms.penalty import Penalty

_MOST_SWEEPS = 8


def below_plateau(high: Array, penalty: Penalty) -> Array:
    """The greatest log λ to take a profile from. Nearer to `high`, its low-rank update keeps nothing of the data."""
    return high - 8.0 * ~penalty.is_tilt


def profile_grid(prior: Prior, centre: float, low: float, count: int) -> tuple[Array, float]:
    """A grid over the prior's support for a log λ on `count` coefficients, and the spread within which it is fine."""
    least, most = max(prior.support[0], low - 15), prior.support[1]
    spread = min(1.0, 2 / math.sqrt(count), (most - least) / 200)
    return grid_around(min(max(centre, least), most), spread, least, most), spread


@dataclass(frozen=True)
class LamPosterior:
    """The posterior of the log λ that are `free`, for a likelihood whose −2 log is the quadratic `sums` over σ².

    σ is integrated out on `dof` degrees, or is 1 if that is None. The other log λ stay as in `held`. Beyond `low` and
    `high` the likelihood is level. There is one of the `priors` for every λ.
    """

    sums: Sums
    dof: float | None
    penalty: Penalty
    priors: Sequence[Prior]
    free: Array
    held: Array
    low: Array
    high: Array

    def whole(self, free_log_lam: Array) -> Array:
        """With the fixed log λ put in their places."""
        log_lam = np.tile(self.held, (*free_log_lam.shape[:-1], 1))
        log_lam[..., self.free] = free_log_lam
        return log_lam

    def log_prior(self, free_log_lam: Array) -> Array:
        each = (self.priors[at](values) for at, values in zip(self.free, free_log_lam.T, strict=True))
        return sum(each, np.zeros(len(free_log_lam)))

    def grids_around(self, centre: Array) -> Array:
        """A row for each free log λ, which covers its prior's support and is fine near the `centre`."""
        each, counts = zip(self.free, centre, strict=True), self.penalty.counts
        grids = [profile_grid(self.priors[at], middle, self.low[at], counts[at])[0] for at, middle in each]
        return np.array(grids).reshape(len(centre), -1 if len(centre) else 2)

    def given(self, centre: Array, grids: Array) -> "Conditionals":
        """The posterior of each free log λ on its grid, with the others at `centre`."""
        top = below_plateau(self.high, self.penalty)
        position = self.whole(np.clip(centre, self.low[self.free], top[self.free]))
        here, rows = Restricted.at(self.sums, self.penalty, self.dof, position), []
        for at, grid in zip(self.free, grids, strict=True):
            coarse, cells = grid[::3], (grid[1:] + grid[:-1]) / 2
            profile = here.profile(at, np.clip(coarse, self.low[at], self.high[at]))
            rows.append(self.priors[at](cells) - np.interp(cells, coarse, profile))
        return Conditionals(grids, np.reshape(rows, grids[:, 1:].shape), -here.value)

    def settled(self, centre: Array) -> "Conditionals":
        """The conditionals about a centre that has been moved to their medians, which may take a few sweeps."""
        if self._are_apart():
            return self.given(centre, self.grids_around(centre))
        for sweep in range(_MOST_SWEEPS):
            found = self.given(centre, self.grids_around(centre))
            lower, median, upper = found.quartiles
            if (abs(median - centre) < (upper - lower) / 3).all():
                break
            # Terms that can stand in for each other would swap places at every full step.
            centre = median if sweep < 2 else (centre + median) / 2
        return found

    def _are_apart(self) -> bool:
        """Whether the terms explain such different things, from so many rows, that one λ says little of another."""
        gram, acts = self.sums.gram, self.penalty.diagonals > 0
        if gram.blocks is not None or self.penalty.correlated or acts.sum(0).max(initial=0) > 1:
            return False
        is_ample = self.dof is None or self.dof > 10 * self.penalty.size
        return is_ample and not any(is_shared(gram, self.penalty, which) for which in self.free)


@dataclass(frozen=True)
class Conditionals:
    """Independent densities, each level between the edges in its row of `grids`. They need not be normalised.

    The joint log posterior is about `log_base` plus the sum of the `log_densities`.
    """

    grids: Array
    log_densities: Array
    log_base: float

    @cached_property
    def log_totals(self) -> Array:
        """The log of each density's integral."""
        top = self.log_densities.max(1)
        return top + np.log(np.vecdot(np.exp(self.log_densities - top[:, None]), np.diff(self.grids)))

    @property
    def log_evidence(self) -> float:
        """The log of the joint posterior's integral, if the log λ were independent."""
        return self.log_base + float(self.log_totals.sum())

    @property
    def medians(self) -> Array:
        return self.quartiles[1]

    @cached_property
    def quartiles(self) -> Array:
        return self.quantiles(np.tile([[0.25], [0.5], [0.75]], len(self.grids)))

    def tempered(self, power: float) -> "Conditionals":
        return replace(self, log_densities=power * self.log_densities)

    def quantiles(self, probabilities: Array) -> Array:
        """Log λ, for probabilities with a column for each."""
        masses = np.exp(self.log_densities - self.log_totals[:, None]) * np.diff(self.grids)
        totals = np.hstack([np.zeros((len(masses), 1)), masses.cumsum(1)])
        found = [np.interp(*each) for each in zip(probabilities.T, totals, self.grids, strict=True)]
        return np.reshape(found, probabilities.T.shape).T

    def log_density(self, log_lam: Array) -> Array:
        """Of the normalised product, at each row."""
        each = zip(self.grids, self.log_densities, log_lam.T, strict=True)
        return sum(row[grid[1:-1].searchsorted(values)] for grid, row, values in each) - self.log_totals.sum()
