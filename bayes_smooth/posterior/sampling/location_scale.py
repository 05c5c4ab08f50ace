"""The joint posterior of a curve and of the model for its noise, as one model with two linear predictors."""

import math
from dataclasses import replace

import numpy as np

from bayes_smooth.algebra.predictors import Predictors
from bayes_smooth.choose.noise_curve import NoiseCurve, NoiseFit
from bayes_smooth.core.arrays import Array, chunks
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
    """Where a sampler sets out for the mean and log σ together, from their separate fits.

    The noise's coefficients follow the mean's dense ones. Its intercept is left out, since σ plays that part.
    """
    model, own = mode.model, noise.model
    scale = own.sample.design._replace(transform=own.sample.design.transform[:, 1:])
    width, added = model.sample.design.width, scale.width
    rows = Observations(
        family=LocationScale(base=model.family),
        design=Predictors(first=model.sample.design, others=(scale,)),
        y=model.frame.response,
        weights=noise.even.sample.weights,
        offset=np.array([model.sample.offset + np.zeros(model.n), np.full(model.n, noise.curve.mean[0])]),
    )

    def widened(rows: Array, values: Array | float = 0.0) -> Array:
        """Values for the mean's coefficients, with `values` put in for the noise's."""
        return np.insert(rows, [width] * added, values, axis=-1)

    def placed(rows: Array, size: int) -> Array:
        """Values for the noise's coefficients, with zeros for the first `size` of the mean's."""
        return np.pad(rows[:, 1:], ((0, 0), (width, size - width)))

    own_priors = tuple(default_prior(own, at, LOG_SIGMA) for at in range(len(noise.log_lam)))
    smoothness = smoothness_of(model, mode.log_lam, priors, is_over_dispersion=True)
    smoothness += smoothness_of(own, noise.log_lam, own_priors, is_over_dispersion=False)
    penalties = [widened(model.layout.penalty.diagonals), placed(own.layout.penalty.diagonals, len(mode.coefficients))]
    # A level's effects move up if they lie beyond the dense coefficients, and the noise's own come after the mean's.
    mean_effects, noise_effects = model.layout.penalty.correlated, own.layout.penalty.correlated
    correlated = [one._replace(places=one.places + added * (one.places >= width)) for one in mean_effects]
    correlated += [
        one._replace(places=one.places + width - 1, lams=one.lams + len(priors), tilts=one.tilts + len(priors))
        for one in noise_effects
    ]
    penalty = Penalty(np.vstack(penalties), tuple(correlated))
    first, second = monitor_for(model), monitor_for(own)
    lam_names, shape_names = first.hyper_names[: len(priors)], first.hyper_names[len(priors) :]
    monitor = Monitor(
        names=[f"the noise's {name}" for name in second.names[1:]] + first.names,
        rows=np.vstack([placed(second.rows[1:], width), widened(first.rows)]),
        levels=first.levels + added,
        hyper_names=[*lam_names, *["λ of the noise"] * len(own_priors), *shape_names],
    )
    coefficients = widened(mode.coefficients, noise.curve.mean[1:])
    shape = np.append(math.log(mode.dispersion()) / 2, mode.shape[1:])
    return Start.linearised(Likelihood(rows).at(coefficients, shape), mode.edf, penalty, smoothness, monitor)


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
    of_mean = np.delete(draws.coefficients, own, axis=1)
    return DrawTable(coefficients=of_mean, log_lam=draws.log_lam[:, : len(model.layout.owners)], shape=shape), curve
