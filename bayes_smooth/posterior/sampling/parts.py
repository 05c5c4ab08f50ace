"""Samples a Gaussian model with one λ whose posterior is an average over rival penalties."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.design import Sums
from bayes_smooth.families import Gaussian
from bayes_smooth.modes.spectrum import Spectrum
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.one_lam import Average
from bayes_smooth.posterior.sampling.convergence import Convergence, Monitor
from bayes_smooth.posterior.sampling.start import Smoothness, Start, first_draws
from bayes_smooth.terms.penalty import Penalty

# From a start, a number of draws and a seed.
Sampler: TypeAlias = Callable[[Start, int, int], tuple[DrawTable, Convergence]]


def sample_parts(
    sample: Sampler, average: Average, usual: Spectrum, monitor: Monitor, count: int, chains: int, seed: int
) -> tuple[DrawTable, Convergence]:
    """A sampler cannot move between penalties, so it runs under each in turn, for that penalty's share of the draws.

    Each λ is reported as the one that gives the `usual` penalty the same edf.
    """
    parts, shares, rng, found, troubles = average.integrals, average.shares, np.random.default_rng(seed), [], []
    lengths = np.diff(np.round(shares.cumsum() * -(-count // chains)), prepend=0).astype(int)
    for part, length in (pair for pair in zip(parts, lengths, strict=True) if pair[1]):
        spectrum, (low, high) = part.spectrum, part.spectrum.grid()[[0, -1]]
        sums = Sums(Arrow(np.diag(spectrum.seen)), 0 * spectrum.seen, np.float64(spectrum.floor), spectrum.target)
        smoothness = Smoothness(
            value=float(part.weights @ part.log_lam),
            prior=part.prior,
            low=low - 10,
            high=high,
            size=len(spectrum.half),
            is_over_dispersion=False,
        )
        own = replace(monitor, rows=monitor.rows if spectrum.rotation is None else monitor.rows @ spectrum.rotation)
        penalty = Penalty(spectrum.roughness[None])
        start = Start(
            family=Gaussian(), sums=sums, dof=average.dof, penalty=penalty, smoothness=(smoothness,), monitor=own
        )
        draws, verdict = sample(start, chains * max(length, 50), int(rng.integers(2**62)))
        log_lam = draws.log_lam[:, 0]
        if spectrum is not usual:
            grid = usual.grid(0.05)[::-1]
            log_lam = np.interp(spectrum.edf(spectrum.shrinkage(log_lam)), usual.edf(usual.shrinkage(grid)), grid)
        columns = spectrum.coefficients(draws.coefficients), log_lam[:, None], draws.shape
        found.append([column.reshape(chains, -1, column.shape[1])[:, :length] for column in columns])
        troubles.append(verdict.trouble)
    # The parts take turns at random, and each keeps the order of its own draws.
    order = rng.permutation(np.arange(len(lengths)).repeat(lengths)).argsort(kind="stable").argsort()
    pooled = DrawTable(
        *(np.concatenate(np.concatenate(column, axis=1)[:, order]) for column in zip(*found, strict=True))
    )
    verdict = replace(monitor.judge(pooled, chains, verdict.sampler), draws=count, trouble=max(troubles, key=len))
    return first_draws(pooled, count), verdict
