"""The joint posterior of a curve and of the model for its noise, as one model with two rows for each observation."""

import math
from dataclasses import replace

import numpy as np

from bayes_smooth.choose.noise_curve import NoiseCurve, NoiseFit
from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.data.series import combination
from bayes_smooth.families.location_scale import LocationScale
from bayes_smooth.modes.factored import FactoredMode
from bayes_smooth.modes.likelihood import Likelihood
from bayes_smooth.modes.model import Model
from bayes_smooth.modes.observations import Observations
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.priors import LOG_SIGMA, Prior, default_prior
from bayes_smooth.posterior.sampling.convergence import Monitor, monitor_for
from bayes_smooth.posterior.sampling.start import Start, smoothness_of
from bayes_smooth.terms.penalty import Penalty

_ROWS = 2000


def joint_start(mode: FactoredMode, noise: NoiseFit, priors: tuple[Prior, ...]) -> Start:
    """The noise's coefficients follow the mean's dense ones. Its intercept is left out, since σ plays that part."""
    model, own = mode.model, noise.model
    scale, twice = own.sample.design, np.arange(model.n).repeat(2)
    scale = scale._replace(transform=scale.transform[:, 1:])
    width, added = model.sample.design.width, scale.width
    mean, scale = (
        design.combined(combination(model.n, [twice], [np.tile(turn, model.n)]))
        for design, turn in ((model.sample.design, [1.0, 0.0]), (scale, [0.0, 1.0]))
    )
    offset = np.column_stack([model.sample.offset + np.zeros(model.n), np.full(model.n, noise.curve.mean[0])]).ravel()
    family = LocationScale(base=model.family)
    rows = Observations(
        family, mean.beside(scale), model.frame.response.repeat(2), noise.even.sample.weights.repeat(2), offset
    )

    def widened(rows: Array, values: Array | float = 0.0) -> Array:
        return np.insert(rows, [width] * added, values, axis=-1)

    def placed(rows: Array, size: int) -> Array:
        return np.pad(rows[:, 1:], ((0, 0), (width, size - width)))

    own_priors = tuple(default_prior(own, at, LOG_SIGMA) for at in range(len(noise.log_lam)))
    smoothness = smoothness_of(model, mode.log_lam, priors, True)
    smoothness += smoothness_of(own, noise.log_lam, own_priors, False)
    penalties = [widened(model.layout.penalty.diagonals), placed(own.layout.penalty.diagonals, len(mode.coefficients))]
    first, second = monitor_for(model), monitor_for(own)
    monitor = Monitor(
        [f"the noise's {name}" for name in second.names[1:]] + first.names,
        np.vstack([placed(second.rows[1:], width), widened(first.rows)]),
        first.levels + added,
        [*first.hyper_names[: len(priors)], *["λ of the noise"] * len(own_priors), *first.hyper_names[len(priors) :]],
    )
    coefficients = widened(mode.coefficients, noise.curve.mean[1:])
    shape = np.append(math.log(mode.dispersion()) / 2, mode.shape[1:])
    return Start.linearised(
        Likelihood(rows).at(coefficients, shape), mode.edf, Penalty(np.vstack(penalties)), smoothness, monitor
    )


def separated(model: Model, noise: NoiseFit, draws: DrawTable) -> tuple[DrawTable, NoiseCurve]:
    """The mean's draws, with σ as the noise's root mean square, and the noise curve relative to it."""
    width, count, design = model.layout.transform.shape[1], len(draws.shape), noise.model.sample.design
    own = slice(width, width + len(noise.curve.mean) - 1)
    coefficients = np.column_stack([np.full(count, noise.curve.mean[0]), draws.coefficients[:, own]])
    # A draw's level is the mean curve's times a ratio, for which rows at even ranks of that curve stand for all.
    middle = design.times(coefficients.mean(0))
    rows = middle.argsort()[np.linspace(0, design.n - 1, min(design.n, _ROWS)).round().astype(int)]
    squares, low, high = np.zeros(count), np.inf, -np.inf
    for some in chunks(len(rows), count):
        log_sd = design.rows(rows[some]).dense().times(coefficients)
        squares, low, high = squares + np.exp(2 * log_sd).sum(1), min(low, log_sd.min()), max(high, log_sd.max())
    level = np.log(squares / np.exp(2 * middle[rows]).sum() * np.exp(2 * middle).mean()) / 2
    coefficients[:, 0] -= level
    shape, mean = draws.shape.copy(), coefficients.mean(0)
    shape[:, 0] += level
    limits = float(low - level.max()), float(high - level.min())
    curve = replace(
        noise.curve,
        mean=mean,
        spread=(coefficients - mean) / math.sqrt(count),
        limits=limits,
        is_sampled=True,
        converged=True,
    )
    return DrawTable(
        np.delete(draws.coefficients, own, axis=1), draws.log_lam[:, : len(model.layout.owners)], shape
    ), curve
