"""A model made ready for sampling: the quadratic part of its likelihood, and a first guess at its posterior of λ."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.observations import Observations
from bayes_smooth.modes.restricted import Restricted
from bayes_smooth.modes.risk_rows import RiskRows
from bayes_smooth.posterior.conditionals import below_plateau, profile_grid
from bayes_smooth.posterior.sampling.chain import PaddedRows, Target
from bayes_smooth.posterior.sampling.quadratic import linearise, over_rows
from bayes_smooth.posterior.sampling.start import Start
from bayes_smooth.posterior.sampling.transport import Guess, Marginal, grid_around, normalised, with_wider_tails


@dataclass(frozen=True)
class Problem:
    """A sampler's start, with a guess at the posterior of its position.

    Unless it is `exact`, the likelihood is replaced by quadratics in the coefficients and in the shapes.
    """

    start: Start
    guess: Guess
    exact: bool

    @cached_property
    def target(self) -> Target:
        start = self.start
        low, high, is_over_dispersion = _limits(start)
        return Target(
            sums=start.sums,
            dof=None if start.dof is None else np.float64(start.dof),
            penalty=start.penalty,
            low=low,
            high=high,
            is_over_dispersion=is_over_dispersion,
            transport=self.guess.transport,
            rows=_padded(start.likelihood) if start.likelihood and self.exact else None,
            stand_in=None if self.exact else start.stand_in,
            serial=start.serial,
        )

    def relinearised(self, coefficients: Array, positions: Array) -> "Problem":
        """With the quadratic that suits these draws on average. It fits a skewed posterior better than the mode's."""
        assert self.start.likelihood is not None
        # Where a count or a chance is near zero, the posterior has a wall on one side and is open on the other. The
        # wall dominates the plain mean of the curvature, and trajectories would then barely enter the open side.
        power = 0.2 if self.exact and not self.start.family.has_dispersion else 1
        sums = linearise(self.start.likelihood, coefficients, positions[:, len(self.start.smoothness) :], power)
        return problem_for(replace(self.start, sums=sums), self.exact, np.median(positions, axis=0))

    def log_weights(self, coefficients: Array, positions: Array) -> Array:
        """The log ratio of the exact posterior to the approximate one, at draws from the latter."""
        likelihood, shapes = self.start.likelihood, positions[:, len(self.start.smoothness) :].T
        assert likelihood is not None

        def loss(some: Observations, eta: Array) -> Array:
            return some.family.fitting_loss(some.y, eta, some.weights, shapes[..., None])[0].sum(1)

        def total(rows: Observations) -> Any:
            if isinstance(rows, RiskRows):
                return np.array([rows.total_loss(rows.predictor(one), shapes) for one in coefficients])
            return sum(over_rows(rows, coefficients, loss)) + (rows.normaliser(shapes[..., None]) if len(shapes) else 0)

        with np.errstate(all="ignore"):
            exact = -likelihood.summed(total)
        stand_in = self.start.stand_in
        return exact + self.start.sums.at(coefficients) / 2 + (0 if stand_in is None else stand_in.misfit(shapes.T))


def problem_for(start: Start, exact: bool, centre: Array | None = None) -> Problem:
    """The guess for each λ is its posterior with the others held, after a few sweeps have found where to hold them."""
    count, (low, high, scaled) = len(start.smoothness), _limits(start)
    modes = [one.value for one in start.smoothness] + [one.mode for one in start.extras]
    position = np.array(modes if centre is None else centre)
    shifts = 2 * scaled * position[count] if scaled.any() else scaled
    marginals: dict[int, Marginal] = {}
    top = below_plateau(high, start.penalty)
    for _ in range(3):
        here = Restricted.at(start.sums, start.penalty, start.dof, np.clip(position[:count], low, top) - shifts)
        for at, one in enumerate(start.smoothness):
            if (prior := one.prior) is not None:
                grid, spread = profile_grid(prior, position[at], low[at], one.size)
                log_density = prior(grid) - here.profile(at, np.clip(grid, low[at], high[at]) - shifts[at])
                position[at] = np.trapezoid(grid * normalised(grid, np.exp(log_density - log_density.max())), grid)
                marginals[at] = Marginal(grid, with_wider_tails(grid, log_density, spread), prior)
    for at, extra in enumerate(start.extras, count):
        grid = grid_around(extra.mode, extra.spread, extra.low, extra.high)
        log_density = extra.log_likelihood(grid) + extra.log_prior(grid)
        marginals[at] = Marginal(grid, with_wider_tails(grid, log_density, extra.spread), extra.log_prior)
    free = np.array(list(marginals), int)
    guess = Guess(position=position, free=free, marginals=tuple(marginals.values()), correlation=np.eye(len(free)))
    return Problem(start, guess, exact)


def _limits(start: Start) -> Array:
    """Three rows: each log λ's lower limit, its upper limit, and whether it is over the dispersion."""
    return np.array([(one.low, one.high, one.is_over_dispersion) for one in start.smoothness]).reshape(-1, 3).T


def _padded(likelihood: Likelihood) -> PaddedRows:
    if likelihood.partitioned is not None:
        raise SmoothError(
            "The posterior is too far from normal to be sampled from sums, as when groups have few rows or events. "
            'Use method="reml", or fit a part that fits in memory.'
        )
    sample, found = likelihood.sample, _padded_rows(likelihood.sample)
    if isinstance(sample, RiskRows):
        found = found._replace(risk=sample.sets.padded(len(found.y), _padded_size(len(sample.sets.rows), 1)))
    if sample.family.shapes:
        y, weights, counts = sample.tally
        extra = 0, min(_padded_size(len(y), 1), max(len(found.y), len(y))) - len(y)
        weights = np.pad(np.broadcast_to(weights, y.shape), extra, "edge")
        found = found._replace(tally=(np.pad(y, extra, "edge"), weights, np.pad(counts.astype(float), extra)))
    return found._replace(pseudo=likelihood.pseudo and _padded_rows(likelihood.pseudo))


def _padded_rows(sample: Observations) -> PaddedRows:
    """The rows, repeated from the first."""
    rows = np.arange(_padded_size(n := sample.n, 3))
    chosen = rows % n
    return PaddedRows(
        design=sample.design.dense().rows(chosen),
        y=sample.y[chosen],
        weights=sample.weights[chosen],
        offset=(sample.offset + np.zeros(n))[..., chosen],
        counted=(rows < n).astype(float),
    )


def _padded_size(count: int, digits: int) -> int:
    """The least number from `count` on that has only so many leading binary digits, and is a multiple of 32."""
    step = max(32, 2 ** (count.bit_length() - digits))
    return -(-count // step) * step
