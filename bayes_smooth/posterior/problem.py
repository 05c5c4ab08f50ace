"""A model made ready for sampling: the quadratic part of its likelihood, and a first guess at its posterior of λ."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.model.design import Sums
from bayes_smooth.model.mixed import MixedModel
from bayes_smooth.penalized.laplace import Laplace, Likelihood
from bayes_smooth.penalized.restricted import Restricted
from bayes_smooth.penalized.solution import Solution
from bayes_smooth.posterior.chain import Rows, Target
from bayes_smooth.posterior.priors import Prior
from bayes_smooth.posterior.transport import Guess, defended, grid_around, normalised


@dataclass(frozen=True)
class Problem:
    """`start` is the REML fit. Unless `exact`, the remainder is dropped and each shape is taken to be log-normal."""

    start: Solution
    priors: tuple[Prior, ...]
    sums: Sums
    guess: Guess
    exact: bool = True

    @property
    def model(self) -> MixedModel:
        return self.start.model

    @property
    def likelihood(self) -> Likelihood | None:
        return self.start.point.likelihood if isinstance(self.start.point, Laplace) else None

    @cached_property
    def target(self) -> Target:
        model = self.model
        dof = None if self.likelihood else np.float64(self.start.point.dof)
        rows = _padded(self.likelihood) if self.likelihood and self.exact else None
        return Target(self.sums, dof, model.layout.penalties, model.log_lam_range, self.guess.transport, rows)

    def relinearised(self, coefficients: Array, positions: Array) -> "Problem":
        """With the quadratic that suits these draws on average, which fits a skewed posterior better than the mode's."""
        assert self.likelihood is not None
        sums = linearise(self.likelihood, coefficients, positions[:, len(self.priors) :])
        return problem_for(self.start, self.priors, self.exact, sums, np.median(positions, axis=0))

    def log_weights(self, coefficients: Array, positions: Array) -> Array:
        """Of the exact posterior over the approximate one, at draws from the latter."""
        likelihood, shapes = self.likelihood, positions[:, len(self.priors) :]
        assert likelihood is not None
        total = (
            self.sums.at(coefficients) / 2 + (((shapes - self.start.shape) / shape_spreads(self.start)) ** 2).sum(1) / 2
        )
        for rows, eta in _predictors(likelihood, coefficients):
            y, weights, shape = likelihood.y[rows], likelihood.weights[rows], shapes.T[..., None]
            with np.errstate(all="ignore"):
                total -= likelihood.family.loss(y, eta, weights, shape)[0].sum(1)
            total -= likelihood.family.normaliser(y, weights, shape).sum(1) if len(shape) else 0
        return total


def problem_for(
    start: Solution, priors: tuple[Prior, ...], exact: bool, sums: Any = None, centre: Any = None
) -> Problem:
    """The guess for each λ is its posterior with the others held, after a few sweeps have found where to hold them."""
    model, point, count = start.model, start.point, len(priors)
    if sums is None:
        sums = (
            point.sums
            if isinstance(point, Restricted)
            else linearise(point.likelihood, point.coefficients[None], point.shape[None])
        )
    position = np.array(point.position if centre is None else centre)
    free = [at for at, term in enumerate(model.layout.owners) if term.lam is None and term.df is None]
    dof, log_dispersion = getattr(point, "dof", None), math.log(model.family.dispersion(start.shape))
    low, high = model.log_lam_range
    grids, densities, log_priors = [], [], []
    for _ in range(3):
        # A λ on the plateau would leave nothing of the data in the profile's low-rank update.
        here = Restricted.at(
            sums, model.layout.penalties, dof, np.clip(position[:count], low, high - 8) - log_dispersion
        )
        grids, densities, log_priors = [], [], [priors[at] for at in free]
        for at in free:
            bottom, top = max(priors[at].support[0], low[at] - 15), priors[at].support[1]
            spread = min(1.0, 2 / math.sqrt(len(model.half_points(at))), (top - bottom) / 200)
            grid = grid_around(min(max(position[at], bottom), top), spread, bottom, top)
            log_density = priors[at](grid) - here.profile(at, np.clip(grid, low[at], high[at]) - log_dispersion)
            position[at] = np.trapezoid(grid * normalised(grid, np.exp(log_density - log_density.max())), grid)
            grids.append(grid)
            densities.append(defended(grid, log_density, spread))
    for at, spread in enumerate(shape_spreads(start)):
        shape, mode = model.family.shapes[at], start.shape[at]
        grid = grid_around(mode, spread, max(shape.low, mode - 30), min(shape.high, mode + 30))
        free.append(count + at)
        grids.append(grid)
        densities.append(defended(grid, -(((grid - mode) / spread) ** 2) / 2, spread))
        log_priors.append(_shape_prior(start, at, None if exact else spread))
    guess = Guess(position, np.array(free, int), tuple(grids), tuple(densities), tuple(log_priors), np.eye(len(free)))
    return Problem(start, priors, sums, guess, exact)


def shape_spreads(start: Solution) -> Array:
    """The sd of each shape's log in Laplace's approximation."""
    point = start.point
    if not isinstance(point, Laplace) or not len(point.shape):
        return np.zeros(0)
    return 1 / np.sqrt(np.maximum(point.hessian().diagonal()[len(point.log_lam) :], 1 / 25))


def linearise(likelihood: Likelihood, coefficients: Array, shapes: Array) -> Sums:
    """The quadratic whose gradient and Hessian in each η are the means, over the draws, of those of −2 log-likelihood."""
    family, weights, pulls = likelihood.family, np.empty(len(likelihood.y)), np.empty(len(likelihood.y))
    offset, shape = np.broadcast_to(likelihood.offset, len(weights)), shapes.T[..., None]
    for rows, eta in _predictors(likelihood, coefficients):
        _, slope, curvature = family.loss(likelihood.y[rows], eta, likelihood.weights[rows], shape, 2)
        weights[rows] = np.maximum(curvature.mean(0), 0)
        pulls[rows] = weights[rows] * (eta.mean(0) - offset[rows]) - slope.mean(0)
    cross = likelihood.design.transpose_times(pulls)
    return Sums(likelihood.design.gram(weights), cross, np.float64(0), np.zeros(len(cross)))


def _predictors(likelihood: Likelihood, coefficients: Array) -> Any:
    offset = np.broadcast_to(likelihood.offset, len(likelihood.y))
    for rows in chunks(len(offset), 4 * len(coefficients)):
        yield rows, likelihood.design.rows(rows).times(coefficients) + offset[rows]


def _shape_prior(start: Solution, at: int, spread: float | None) -> Any:
    def log_density(values: Array) -> Array:
        shape = np.where(np.arange(len(start.shape))[:, None] == at, values, start.shape[:, None])
        stand_in = 0 if spread is None else ((values - start.shape[at]) / spread) ** 2 / 2
        return start.model.family.log_shape_prior(shape) - stand_in + np.zeros(len(values))

    return log_density


def _padded(likelihood: Likelihood) -> Rows:
    """Row counts are rounded up to four sizes in each doubling."""
    n = len(likelihood.y)
    step = max(32, 2 ** (n.bit_length() - 3))
    rows = np.arange(-(-n // step) * step)
    chosen, offset = np.minimum(rows, n - 1), np.broadcast_to(likelihood.offset, n)
    design = likelihood.design.dense().rows(chosen)
    return Rows(design, likelihood.y[chosen], likelihood.weights[chosen], offset[chosen], (rows < n).astype(float))
