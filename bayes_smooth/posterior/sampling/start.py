"""What a sampler is given: a model, and the REML fit from which it sets out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_smooth.algebra.design import Sums, stacked
from bayes_smooth.core.arrays import Array
from bayes_smooth.data import series as serial
from bayes_smooth.families import Family
from bayes_smooth.modes.factored import FactoredMode
from bayes_smooth.modes.laplace import Laplace
from bayes_smooth.modes.likelihood import Expansion, Likelihood
from bayes_smooth.modes.model import Model
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.priors import Prior
from bayes_smooth.posterior.sampling.chain import SerialSums
from bayes_smooth.posterior.sampling.convergence import Monitor, monitor_for
from bayes_smooth.posterior.sampling.quadratic import linearise
from bayes_smooth.posterior.sampling.shapes import StandIn, stand_in
from bayes_smooth.terms.penalty import Penalty


class Smoothness(NamedTuple):
    """One log λ, fixed if it has no `prior`. It acts between `low` and `high`, on `size` coefficients."""

    value: float
    prior: Prior | None
    low: float
    high: float
    size: int
    is_over_dispersion: bool


class Extra(NamedTuple):
    """A coordinate after the log λ, with a rough mode, sd and log-likelihood."""

    mode: float
    spread: float
    low: float
    high: float
    log_prior: Callable[[Array], Array]
    log_likelihood: Callable[[Array], Array]


@dataclass(frozen=True)
class Start:
    """Least squares has no `likelihood`, and its σ is integrated out on `dof` degrees. `sums` is as in `Target`."""

    family: Family
    likelihood: Likelihood | None
    sums: Sums
    dof: float | None
    penalty: Penalty
    smoothness: tuple[Smoothness, ...]
    monitor: Monitor
    extras: tuple[Extra, ...] = ()
    stand_in: StandIn | None = None
    stack: SerialSums | None = None

    @classmethod
    def linearised(
        cls, fit: Expansion, edf: float, penalty: Penalty, smoothness: tuple[Smoothness, ...], monitor: Monitor
    ) -> "Start":
        """With the likelihood replaced by its quadratic about a fit that has `edf` degrees of freedom."""
        likelihood, family = fit.likelihood, fit.likelihood.family
        found = stand_in(likelihood, fit.coefficients, fit.shape, edf) if family.shapes else None
        sums = linearise(likelihood, fit.coefficients[None], (fit.shape if found is None else found.mode)[None])
        extras = () if found is None else tuple(_shape(family, found, at) for at in range(len(fit.shape)))
        return cls(family, likelihood, sums, None, penalty, smoothness, monitor, extras=extras, stand_in=found)

    def draws(self, coefficients: Array, positions: Array, log_sigma: Array) -> DrawTable:
        log_lam, extras = np.split(positions, [len(self.smoothness)], axis=1)
        if self.likelihood is not None:
            return DrawTable(coefficients, log_lam, extras)
        return DrawTable(coefficients, log_lam, log_sigma[:, None], extras[:, 0] if self.stack else None)


def smoothness_of(model: Model, log_lam: Array, priors: tuple[Prior, ...], scaled: bool) -> tuple[Smoothness, ...]:
    low, high = model.log_lam_range
    free = [term.is_free for term in model.layout.owners]
    return tuple(
        Smoothness(log_lam[at], priors[at] if free[at] else None, low[at], high[at], len(model.half_points(at)), scaled)
        for at in range(len(priors))
    )


def start_from(mode: FactoredMode, priors: tuple[Prior, ...]) -> Start:
    model, point, family = mode.model, mode.point, mode.model.family
    smoothness = smoothness_of(model, mode.log_lam, priors, family.has_dispersion and not family.is_least_squares)
    common = model.layout.penalty, smoothness, monitor_for(model)
    if not isinstance(point, Laplace):
        return Start(family, None, point.sums, point.dof, *common)
    edf = mode.edf if family.shapes else 0.0
    return Start.linearised(point.mode, edf, *common)


def with_correlation(start: Start, estimate: float, nodes: Array, models: list[Model]) -> Start:
    """The number that sets the AR(1) correlation becomes one more coordinate."""
    jacobians = np.array([model.log_jacobian(restricted=False) for model in models])
    stack = SerialSums(nodes, stacked([model.sums for model in models]), jacobians)
    mode, spread = np.clip(estimate, nodes[0], nodes[-1]), np.ptp(nodes) / 10
    extra = Extra(mode, spread, nodes[0], nodes[-1], serial.log_prior, lambda a: -(((a - mode) / spread) ** 2) / 2)
    return replace(start, sums=models[len(models) // 2].sums, extras=(extra,), stack=stack)


def _shape(family: Family, found: StandIn, at: int) -> Extra:
    def log_prior(values: Array) -> Array:
        shape = np.where(np.arange(len(found.mode))[:, None] == at, values, found.mode[:, None])
        return family.log_shape_prior(shape) + np.zeros(len(values))

    mode, spread, (_, low, high) = found.mode[at], min(found.variances[at] ** 0.5, 1), family.shapes[at]
    return Extra(mode, spread, max(low, mode - 30), min(high, mode + 30), log_prior, partial(found.log_marginal, at))
