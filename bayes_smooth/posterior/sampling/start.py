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
    """One log λ, fixed if it has no `prior`. It acts between `low` and `high`, on `size` coefficients.

    If it `is_over_dispersion`, the coefficients' prior precision is λ / σ².
    """

    value: float
    prior: Prior | None
    low: float
    high: float
    size: int
    is_over_dispersion: bool


class Hyperparameter(NamedTuple):
    """A shape or a correlation, which follows the log λ in a position, with its rough mode, sd and log-likelihood."""

    mode: float
    spread: float
    low: float
    high: float
    log_prior: Callable[[Array], Array]
    log_likelihood: Callable[[Array], Array]


@dataclass(frozen=True, kw_only=True)
class Start:
    """A model for a sampler. `sums` is −2 times its log-likelihood, or a quadratic that is close to that.

    Least squares has no `likelihood`, and its σ is integrated out on `dof` degrees. With AR(1) errors, `serial` has the
    sums for each correlation. A position holds the log λ of `smoothness`, and then the `extras`.
    """

    family: Family
    sums: Sums
    penalty: Penalty
    smoothness: tuple[Smoothness, ...]
    monitor: Monitor
    dof: float | None = None
    likelihood: Likelihood | None = None
    extras: tuple[Hyperparameter, ...] = ()
    stand_in: StandIn | None = None
    serial: SerialSums | None = None

    @classmethod
    def linearised(
        cls, fit: Expansion, edf: float, penalty: Penalty, smoothness: tuple[Smoothness, ...], monitor: Monitor
    ) -> "Start":
        """With the likelihood replaced by its quadratic about a fit that has `edf` degrees of freedom."""
        likelihood, family = fit.likelihood, fit.likelihood.family
        found = stand_in(likelihood, fit.coefficients, fit.shape, edf) if family.shapes else None
        sums = linearise(likelihood, fit.coefficients[None], (fit.shape if found is None else found.mode)[None])
        extras = () if found is None else tuple(_shape(family, found, at) for at in range(len(fit.shape)))
        return cls(
            family=family,
            sums=sums,
            penalty=penalty,
            smoothness=smoothness,
            monitor=monitor,
            likelihood=likelihood,
            extras=extras,
            stand_in=found,
        )

    def draws(self, coefficients: Array, positions: Array, log_sigma: Array) -> DrawTable:
        """A sampler's output, sorted into a table. Only least squares draws `log_sigma` apart from its position."""
        log_lam, extras = np.split(positions, [len(self.smoothness)], axis=1)
        if self.likelihood is not None:
            return DrawTable(coefficients, log_lam, extras)
        return DrawTable(coefficients, log_lam, log_sigma[:, None], extras[:, 0] if self.serial else None)


def first_draws(draws: DrawTable, count: int) -> DrawTable:
    return DrawTable._make(None if column is None else column[:count] for column in draws)


def smoothness_of(
    model: Model, log_lam: Array, priors: tuple[Prior, ...], *, is_over_dispersion: bool
) -> tuple[Smoothness, ...]:
    (low, high), penalty = model.log_lam_range, model.layout.penalty
    counts, is_tilt = penalty.counts, penalty.is_tilt
    return tuple(
        Smoothness(
            value=log_lam[at],
            prior=priors[at] if term.is_free else None,
            low=low[at],
            high=high[at],
            size=counts[at],
            is_over_dispersion=is_over_dispersion and not is_tilt[at],
        )
        for at, term in enumerate(model.layout.owners)
    )


def start_from(mode: FactoredMode, priors: tuple[Prior, ...]) -> Start:
    model, point, family = mode.model, mode.point, mode.model.family
    is_over_dispersion = family.has_dispersion and not family.is_least_squares
    smoothness = smoothness_of(model, mode.log_lam, priors, is_over_dispersion=is_over_dispersion)
    penalty, monitor = model.layout.penalty, monitor_for(model)
    if isinstance(point, Laplace):
        return Start.linearised(point.mode, mode.edf if family.shapes else 0.0, penalty, smoothness, monitor)
    return Start(family=family, sums=point.sums, dof=point.dof, penalty=penalty, smoothness=smoothness, monitor=monitor)


def with_correlation(start: Start, estimate: float, nodes: Array, models: list[Model]) -> Start:
    """The number that sets the AR(1) correlation becomes one more coordinate."""
    jacobians = np.array([model.log_jacobian(restricted=False) for model in models])
    table = SerialSums(nodes=nodes, sums=stacked([model.sums for model in models]), log_jacobians=jacobians)
    mode, spread = np.clip(estimate, nodes[0], nodes[-1]), np.ptp(nodes) / 10
    correlation = Hyperparameter(
        mode=mode,
        spread=spread,
        low=nodes[0],
        high=nodes[-1],
        log_prior=serial.log_prior,
        log_likelihood=lambda values: -(((values - mode) / spread) ** 2) / 2,
    )
    return replace(start, sums=models[len(models) // 2].sums, extras=(correlation,), serial=table)


def _shape(family: Family, found: StandIn, at: int) -> Hyperparameter:
    mode, shape = found.mode[at], family.shapes[at]
    return Hyperparameter(
        mode=mode,
        spread=found.spread(at),
        low=max(shape.low, mode - 30),
        high=min(shape.high, mode + 30),
        log_prior=shape.log_prior,
        log_likelihood=partial(found.log_marginal, at),
    )
