"""The integral over one log λ of a least-squares model's posterior."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.spectrum import Spectrum, log_likelihood
from bayes_smooth.posterior.nodes import DiagonalNodes
from bayes_smooth.posterior.priors import HalfStudent, Prior

# Nodes this far below the mode, in log density, hold about a millionth of the posterior.
_NEGLIGIBLE = 13.0


class _Rule(NamedTuple):
    """The first `step`, the least effective number of `nodes`, 1 / Σ weight², and the `depth` of the last that is kept.

    A normal density with 2.3 such nodes has them 1.5 sds apart, and its integral is then right to one part in 2,000.
    """

    step: float
    nodes: float
    depth: float


_FINE, _ROUGH = _Rule(0.7, 6.0, _NEGLIGIBLE), _Rule(1.0, 2.3, 9.0)
# A user's prior may end abruptly, so it has this many times as many nodes.
_FOR_EDGES = 25


def log_posterior(spectrum: Spectrum, prior: Prior, log_lam: Array) -> Array:
    """The log density of log λ, up to a constant. Under flat priors on β and log σ, REML is the marginal likelihood."""
    return prior(log_lam) + log_likelihood(spectrum, log_lam)[0]


def bulk(spectrum: Spectrum, prior: Prior) -> tuple[float, float]:
    """The range of log λ that holds all but a negligible part of the posterior."""
    log_lam = integrate(spectrum, prior, is_rough=False).log_lam
    margin = 1.5 * (log_lam[1] - log_lam[0])
    return max(log_lam[0] - margin, prior.support[0]), min(log_lam[-1] + margin, prior.support[1])


class Integral(NamedTuple):
    """Even steps of log λ with their posterior `weights` and estimates of σ, and the log marginal likelihood.

    With no `prior`, λ is fixed, and there is one step. Of many curves, those with fewer steps end in weights of zero.
    """

    spectrum: Spectrum
    prior: Prior | None
    log_lam: Array
    weights: Array
    scales: Array
    log_evidence: Any

    def nodes(self, is_penalized: Array) -> DiagonalNodes:
        """The coefficients' distribution at each step."""
        return DiagonalNodes.of(self.spectrum, self.log_lam, self.weights, self.scales, is_penalized)


def integrate(spectrum: Spectrum, prior: Prior | Array, is_rough: bool = True) -> Integral:
    """An array in place of the prior is a fixed log λ. One of several integrals that are averaged may be rough.

    This is the midpoint rule, which for a smooth density that dies away converges faster than any power of the step.
    It starts on a wide grid, and closes in on the posterior until that has enough nodes. Each curve stops by itself.
    """
    if not callable(prior):
        values, rss = log_likelihood(spectrum, prior)
        return Integral(spectrum, None, prior, np.ones(prior.shape), _scales(spectrum, rss), values[..., 0])
    step: Any
    step, nodes, depth = _ROUGH if is_rough else _FINE
    if isinstance(prior, HalfStudent):
        # The log prior falls by half a unit for each of log λ. Below its half-point, so does each column's part.
        below = math.log(np.asarray(spectrum.n).max()) + 7 + 2 * depth / (spectrum.half.shape[-1] + 1)
        log_lam = spectrum.grid(step, beyond=(below, 2 * depth + 4))
    else:
        step, nodes = np.ptp(prior.support) / 400, nodes * _FOR_EDGES
        log_lam = prior.support[0] + step * np.arange(0.5, 400)
    start, count, is_done = log_lam[..., 0], np.intp(log_lam.shape[-1]), np.False_
    for rounds_left in range(12, -1, -1):
        width, (values, rss) = log_lam.shape[-1], log_likelihood(spectrum, log_lam)
        values += prior(log_lam)
        if count.ndim:
            values[np.arange(width) >= count[..., None]] = -np.inf
        top = values.max(-1)
        weights = np.exp(np.maximum(values - top[..., None], -300))
        # On few rows σ changes so much with λ that a light node can still hold much of the variance.
        spreads, effective = weights * rss, weights.sum(-1) ** 2 / np.vecdot(weights, weights)
        inside = np.maximum(weights, spreads / spreads.max(-1, keepdims=True)) > math.exp(-depth)
        first, end = inside.argmax(-1), width - inside[..., ::-1].argmax(-1)
        if (is_done := is_done | (effective >= nodes)).all() or not rounds_left:
            break
        # The cells of the nodes that matter, and one more at each end, are cut into finer cells.
        first, end = first - (~is_done & (first > 0)), end + (~is_done & (end < count))
        count = np.ceil((end - first) * (1 + ~is_done * (1.2 * nodes / effective - 1)))
        finer = step * (end - first) / count
        start, step = start + step * (first - 0.5) + finer / 2, finer
        log_lam = start[..., None] + step[..., None] * np.minimum(np.arange(count.max()), count[..., None])
    if weights.ndim == 1:
        log_lam, weights, rss = log_lam[first:end], weights[first:end], rss[first:end]
    else:
        kept, rows = first[:, None] + np.arange((end - first).max()), np.arange(len(weights))[:, None]
        places = np.minimum(kept, end[:, None] - 1)
        log_lam = start[..., None] + np.asarray(step)[..., None] * kept
        weights, rss = weights[rows, places] * (kept == places), rss[rows, places]
    total = weights.sum(-1)
    return Integral(
        spectrum, prior, log_lam, weights / total[..., None], _scales(spectrum, rss), top + np.log(total * step)
    )


def _scales(spectrum: Spectrum, rss: Array) -> Array:
    return np.sqrt(rss / (spectrum.n - spectrum.free))
