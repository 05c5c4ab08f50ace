"""The integral over one log λ of a least-squares model's posterior."""

from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.spectrum import Spectrum, score, scores
from bayes_smooth.posterior.nodes import DiagonalNodes
from bayes_smooth.posterior.priors import HalfStudent, Prior

# Nodes this far below the mode, in log density, hold about a millionth of the posterior.
_NEGLIGIBLE = 13.0


def log_posterior(spectrum: Spectrum, prior: Prior, log_lam: Array) -> Array:
    """The log density of log λ, up to a constant. Under flat priors on β and log σ, REML is the marginal likelihood."""
    return prior(log_lam) - spectrum.n / 2 * scores(spectrum, log_lam, 1.0, "reml")


def bulk(spectrum: Spectrum, prior: Prior, depth: float = _NEGLIGIBLE) -> tuple[Any, Any]:
    """The range of log λ in which the log posterior is within `depth` of its top."""
    grid = spectrum.grid(1.0, beyond=(75, 24)) if isinstance(prior, HalfStudent) else np.linspace(*prior.support, 400)
    low, high, is_narrow = grid[..., 0], grid[..., -1], np.True_
    for _ in range(6):
        values = log_posterior(spectrum, prior, grid)
        inside, last = values > values.max(-1, keepdims=True) - depth, grid.shape[-1] - 1
        step = (grid[..., last] - grid[..., 0]) / last * is_narrow
        low = low + step * np.maximum(inside.argmax(-1) - 1, 0)
        high = high - step * np.maximum(inside[..., ::-1].argmax(-1) - 1, 0)
        if not (is_narrow := is_narrow & (inside.sum(-1) <= 3)).any():
            break
        grid = np.linspace(low, high, 25, axis=-1)
    return low, high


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
    """
    if not callable(prior):
        log_evidence = (-spectrum.n / 2 * score(spectrum, prior, 1.0, "reml"))[..., 0]
        return Integral(spectrum, None, prior, np.ones(prior.shape), _scales(spectrum, prior), log_evidence)
    low, high = bulk(spectrum, prior, _NEGLIGIBLE / (1 + is_rough))
    # The log-likelihood's curvature in log λ is at most about half the edf. A step of one sd leaves an error of 10⁻⁸.
    step = np.minimum(0.7, (2 / spectrum.edf(spectrum.shrinkage(low[..., None]))[..., 0]) ** 0.5 * 1.2) * (1 + is_rough)
    least = (16 if isinstance(prior, HalfStudent) else 200) // (1 + 2 * is_rough)
    count = np.maximum((high - low) / step // 1 + 1, least)
    step, places = (high - low) / count, np.arange(0.5, count.max())
    log_lam = low[..., None] + step[..., None] * places
    values = log_posterior(spectrum, prior, log_lam)
    weights = np.exp(values - (top := values.max(-1))[..., None]) * (places < count[..., None])
    total = weights.sum(-1)
    return Integral(
        spectrum, prior, log_lam, weights / total[..., None], _scales(spectrum, log_lam), top + np.log(total * step)
    )


def _scales(spectrum: Spectrum, log_lam: Array) -> Array:
    return np.sqrt(spectrum.penalized_rss(spectrum.shrinkage(log_lam)) / (spectrum.n - spectrum.free))
