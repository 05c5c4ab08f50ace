"""Samples a posterior that is an average over rival penalties, or over rival models for the errors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Sums
from bayes_smooth.core.arrays import Array
from bayes_smooth.families import Gaussian
from bayes_smooth.modes.spectrum import BELOW_RANGE, Spectrum
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.quadrature import Integral
from bayes_smooth.posterior.sampling.convergence import Convergence, Monitor
from bayes_smooth.posterior.sampling.start import Smoothness, Start, first_draws
from bayes_smooth.terms.penalty import Penalty

# From a start, a number of draws and a seed.
Sampler: TypeAlias = Callable[[Start, int, int], tuple[DrawTable, Convergence]]


# One part's draws, from their number and a seed.
Run: TypeAlias = Callable[[int, int], tuple[DrawTable, Convergence]]


def sample_parts(
    runs: Sequence[Run], shares: Array, serial: Array | None, monitor: Monitor, count: int, chains: int, seed: int
) -> tuple[DrawTable, Convergence]:
    """A sampler cannot move between rivals, so it runs under each in turn, for that rival's share of the draws.

    `serial` has the number that sets each one's correlation.
    """
    rng, found, troubles = np.random.default_rng(seed), [], []
    lengths = np.diff(np.round(shares.cumsum() * -(-count // chains)), prepend=0).astype(int)
    for run, length in (pair for pair in zip(runs, lengths, strict=True) if pair[1]):
        draws, verdict = run(chains * max(length, 50), int(rng.integers(2**62)))
        found.append([column.reshape(chains, -1, column.shape[1])[:, :length] for column in draws[:3]])
        troubles.append(verdict.trouble)
    # The parts take turns at random, and each keeps the order of its own draws.
    turns = rng.permutation(np.arange(len(lengths)).repeat(lengths))
    order = turns.argsort(kind="stable").argsort()
    pooled = DrawTable(
        *(np.concatenate(np.concatenate(column, axis=1)[:, order]) for column in zip(*found, strict=True))
    )
    verdict = replace(monitor.judge(pooled, chains, verdict.sampler), draws=count, trouble=max(troubles, key=len))
    pooled = pooled._replace(serial=None if serial is None else np.tile(serial[turns], chains))
    return first_draws(pooled, count), verdict


def run_of_one_lam(sample: Sampler, part: Integral, usual: Spectrum, monitor: Monitor, dof: float) -> Run:
    """The run under one integral's penalty. Each λ is reported as the one that gives the `usual` penalty its edf."""
    spectrum, (low, high) = part.spectrum, part.spectrum.grid()[[0, -1]]
    # A column that the data barely see has a vast target, so the sums are taken about a typical fit.
    seen, typical = spectrum.seen, part.weights @ part.log_lam
    centre = spectrum.variances(np.array([typical]))[0] * seen * spectrum.target
    rest = spectrum.target - centre
    sums = Sums(Arrow(np.diag(seen)), seen * rest, spectrum.floor + seen @ rest**2, centre)
    smoothness = Smoothness(
        value=float(typical),
        prior=part.prior,
        low=low - BELOW_RANGE,
        high=high,
        size=len(spectrum.half),
        is_over_dispersion=False,
    )
    own = replace(monitor, rows=monitor.rows if spectrum.rotation is None else monitor.rows @ spectrum.rotation)
    penalty = Penalty(spectrum.roughness[None])
    start = Start(family=Gaussian(), sums=sums, dof=dof, penalty=penalty, smoothness=(smoothness,), monitor=own)

    def run(count: int, seed: int) -> tuple[DrawTable, Convergence]:
        draws, verdict = sample(start, count, seed)
        log_lam = draws.log_lam[:, 0]
        if spectrum is not usual:
            grid = usual.grid(0.05)[::-1]
            log_lam = np.interp(spectrum.edf(spectrum.shrinkage(log_lam)), usual.edf(usual.shrinkage(grid)), grid)
        return DrawTable(spectrum.coefficients(draws.coefficients), log_lam[:, None], draws.shape), verdict

    return run
