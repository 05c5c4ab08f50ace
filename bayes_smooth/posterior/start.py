"""What a sampler is given: a model, and the REML fit from which it sets out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.linalg import Arrow
from bayes_smooth.core.threads import in_parallel
from bayes_smooth.families import Family
from bayes_smooth.model import serial
from bayes_smooth.model.design import Sums
from bayes_smooth.model.mixed import MixedModel
from bayes_smooth.penalized.laplace import Laplace
from bayes_smooth.penalized.likelihood import Likelihood
from bayes_smooth.penalized.solution import Solution
from bayes_smooth.posterior.chain import Stack
from bayes_smooth.posterior.convergence import Monitor, monitor_for
from bayes_smooth.posterior.priors import Prior
from bayes_smooth.posterior.types import Draws


class Smoothness(NamedTuple):
    """One log λ, fixed if it has no `prior`. It acts between `low` and `high`, on `size` coefficients."""

    value: float
    prior: Prior | None
    low: float
    high: float
    size: int
    is_over_dispersion: bool


class Extra(NamedTuple):
    """A coordinate after the log λ, with its mode and sd in Laplace's approximation."""

    mode: float
    spread: float
    low: float
    high: float
    log_prior: Callable[[Array], Array]


@dataclass(frozen=True)
class Start:
    """Least squares has no `likelihood`, and its σ is integrated out on `dof` degrees. `sums` is as in `Target`."""

    family: Family
    likelihood: Likelihood | None
    sums: Sums
    dof: float | None
    penalties: Array
    smoothness: tuple[Smoothness, ...]
    extras: tuple[Extra, ...]
    monitor: Monitor
    stack: Stack | None = None

    def draws(self, coefficients: Array, positions: Array, log_sigma: Array) -> Draws:
        log_lam, extras = np.split(positions, [len(self.smoothness)], axis=1)
        if self.likelihood is not None:
            return Draws(coefficients, log_lam, extras)
        return Draws(coefficients, log_lam, log_sigma[:, None], extras[:, 0] if self.stack else None)


def smoothness_of(model: MixedModel, log_lam: Array, priors: tuple[Prior, ...], scaled: bool) -> tuple[Smoothness, ...]:
    low, high = model.log_lam_range
    free = [term.lam is None and term.df is None for term in model.layout.owners]
    return tuple(
        Smoothness(log_lam[at], priors[at] if free[at] else None, low[at], high[at], len(model.half_points(at)), scaled)
        for at in range(len(priors))
    )


def start_from(solution: Solution, priors: tuple[Prior, ...]) -> Start:
    model, point, family = solution.model, solution.point, solution.model.family
    smoothness = smoothness_of(model, solution.log_lam, priors, family.has_dispersion and not family.is_linear)
    common = model.layout.penalties, smoothness, shapes_of(solution), monitor_for(model)
    if not isinstance(point, Laplace):
        return Start(family, None, point.sums, point.dof, *common)
    sums = linearise(point.likelihood, point.coefficients[None], point.shape[None])
    return Start(family, point.likelihood, sums, None, *common)


def shapes_of(solution: Solution) -> tuple[Extra, ...]:
    point, family = solution.point, solution.model.family
    if not isinstance(point, Laplace) or not family.shapes:
        return ()
    spreads = 1 / np.sqrt(np.maximum(point.hessian().diagonal()[len(point.log_lam) :], 1 / 25))
    return tuple(
        Extra(
            mode,
            spread,
            max(shape.low, mode - 30),
            min(shape.high, mode + 30),
            partial(_shape_prior, family, point.shape, at),
        )
        for at, (shape, mode, spread) in enumerate(zip(family.shapes, point.shape, spreads, strict=True))
    )


def with_correlation(start: Start, estimate: float, nodes: Array, models: list[MixedModel]) -> Start:
    """The number that sets the AR(1) correlation becomes one more coordinate."""
    grams, crosses, totals, centres = zip(*(model.sums for model in models), strict=True)
    gram = Arrow(*(np.array(part) for part in zip(*grams, strict=True) if part[0] is not None))
    jacobians = np.array([model.log_jacobian(restricted=False) for model in models])
    stack = Stack(nodes, Sums(gram, np.array(crosses), np.array(totals), centres[0]), jacobians)
    extra = Extra(np.clip(estimate, nodes[0], nodes[-1]), np.ptp(nodes) / 10, nodes[0], nodes[-1], serial.log_prior)
    return replace(start, sums=models[len(models) // 2].sums, extras=(extra,), stack=stack)


def linearise(likelihood: Likelihood, coefficients: Array, shapes: Array, power: float = 1) -> Sums:
    """The quadratic whose gradient and Hessian in each η are the means over the draws of −2 log-likelihood's.

    The Hessian's is a power mean.
    """
    return likelihood.summed(partial(_linearised, coefficients=coefficients, shapes=shapes, power=power))


def _linearised(likelihood: Likelihood, coefficients: Array, shapes: Array, power: float) -> Sums:
    def expansion(some: Likelihood, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            _, slope, curvature = some.family.loss(some.y, eta, some.weights, shapes.T[..., None], 2)
        if np.isinf(curvature).any():
            raise np.linalg.LinAlgError("The draws are so spread that the likelihood overflows.")
        weights = np.maximum(curvature.mean(0) if power == 1 else (curvature.clip(0) ** power).mean(0), 0)
        weights **= 1 / power
        if some.family.is_robust:
            # A row with a slope and no curvature would promise the quadratic an endless gain as λ falls.
            weights = np.maximum(weights, slope.mean(0) ** 2 / 2)
        return np.array([weights, weights * (eta.mean(0) - some.offset) - slope.mean(0)])

    weights, pulls = np.hstack(over_rows(likelihood, coefficients, expansion))
    # Taken about the intercept, the sums stay small however far y is from zero.
    centre = np.zeros(coefficients.shape[1])
    centre[0] = coefficients[:, 0].mean()
    cross = likelihood.design.transpose_times(pulls - weights * likelihood.design.times(centre))
    return Sums(likelihood.design.gram(weights), cross, np.float64(0), centre)


def over_rows(likelihood: Likelihood, coefficients: Array, work: Callable[[Likelihood, Array], Any]) -> list[Any]:
    """`work` on each slice of the rows, given their η for each draw."""

    def one(rows: slice) -> Any:
        some = likelihood.rows(rows)
        return work(some, np.ascontiguousarray(some.predictor(coefficients)))

    return list(in_parallel(one, chunks(len(likelihood.y), len(coefficients) // 4)))


def _shape_prior(family: Family, modes: Array, at: int, values: Array) -> Array:
    shape = np.where(np.arange(len(modes))[:, None] == at, values, modes[:, None])
    return family.log_shape_prior(shape) + np.zeros(len(values))
