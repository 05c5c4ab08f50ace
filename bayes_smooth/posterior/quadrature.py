"""The exact posterior of a Gaussian model with one λ: Student's t at each λ, and a quadrature over log λ."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.algebra.arrow import Arrow, each_times
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.solution import Influence
from bayes_smooth.modes.spectrum import Spectrum, score, scores
from bayes_smooth.posterior.marginals import StudentMixture
from bayes_smooth.posterior.priors import HalfStudent, Prior, quantiles
from bayes_smooth.posterior.types import Draws, log_mean_scale, scale_draws

# Nodes this far below the mode, in log density, hold about a millionth of the posterior.
_NEGLIGIBLE = 13.0


def log_posterior(spectrum: Spectrum, prior: Prior, log_lam: Array, backend: str = "numpy") -> Array:
    """Up to a constant. The restricted likelihood is the marginal one, under the flat priors on β and log σ."""
    return prior(log_lam) - spectrum.n / 2 * scores(spectrum, log_lam, 1.0, "reml", backend)


def bulk(spectrum: Spectrum, prior: Prior, backend: str = "numpy", depth: float = _NEGLIGIBLE) -> tuple[Any, Any]:
    """The range of log λ in which the log posterior is within `depth` of its top."""
    grid = spectrum.grid(1.0, beyond=(75, 24)) if isinstance(prior, HalfStudent) else np.linspace(*prior.support, 400)
    low, high, is_narrow = grid[..., 0], grid[..., -1], np.True_
    for _ in range(6):
        values = log_posterior(spectrum, prior, grid, backend)
        inside, last = values > values.max(-1, keepdims=True) - depth, grid.shape[-1] - 1
        step = (grid[..., last] - grid[..., 0]) / last * is_narrow
        low = low + step * np.maximum(inside.argmax(-1) - 1, 0)
        high = high - step * np.maximum(inside[..., ::-1].argmax(-1) - 1, 0)
        if not (is_narrow := is_narrow & (inside.sum(-1) <= 3)).any():
            break
        grid = np.linspace(low, high, 25, axis=-1)
    return low, high


def nodes(spectrum: Spectrum, prior: Prior | float, backend: str, is_rough: bool) -> tuple[Array, Array, Any]:
    """log λ, weights, and the log of the integral. A number for a prior is a fixed log λ.

    This is the midpoint rule, which for a smooth density that dies away converges faster than any power of the step.
    One part of a blend may be `is_rough`. Of many curves, those with fewer nodes end in weights of zero.
    """
    if not callable(prior):
        log_lam = np.asarray(prior)[..., None]
        return log_lam, np.ones(log_lam.shape), (-spectrum.n / 2 * score(spectrum, log_lam, 1.0, "reml"))[..., 0]
    low, high = bulk(spectrum, prior, backend, _NEGLIGIBLE / (1 + is_rough))
    # The log-likelihood's curvature in log λ is at most about half the edf. A step of one sd leaves an error of 10⁻⁸.
    step = np.minimum(0.7, (2 / spectrum.edf(spectrum.shrinkage(low[..., None]))[..., 0]) ** 0.5 * 1.2) * (1 + is_rough)
    least = (16 if isinstance(prior, HalfStudent) else 200) // (1 + 2 * is_rough)
    count = np.maximum((high - low) / step // 1 + 1, least)
    step, places = (high - low) / count, np.arange(0.5, count.max())
    log_lam = low[..., None] + step[..., None] * places
    values = log_posterior(spectrum, prior, log_lam, backend)
    weights = np.exp(values - (top := values.max(-1))[..., None]) * (places < count[..., None])
    return log_lam, weights / (total := weights.sum(-1))[..., None], top + np.log(total * step)


@dataclass(frozen=True)
class Mixture:
    """With probability weights[j], log λ is nodes[j] and σ is estimated by scales[j] on `dof` degrees.

    A single node is a fit at one λ. That is a `plug_in` estimate unless a Bayesian fit was told its λ.
    Many curves have a row of nodes, weights and scales each, and are summarised one at a time but for `mean`.
    """

    spectrum: Spectrum
    penalty: Array
    nodes: Array
    weights: Array
    scales: Array
    dof: Any
    prior: Prior | None
    plug_in: bool
    count: int
    seed: int

    @cached_property
    def _variances(self) -> Array:
        return self.spectrum.variances(self.nodes)

    @cached_property
    def _means(self) -> Array:
        return self._variances * (self.spectrum.seen * self.spectrum.target)[..., None, :]

    @cached_property
    def mean(self) -> Array:
        return self.spectrum.coefficients(each_times(self.weights, self._means))

    @property
    def shape(self) -> Array:
        return np.array([math.log(self.weights @ self.scales) + (0 if self.plug_in else log_mean_scale(self.dof))])

    @property
    def log_lam(self) -> Array:
        return self._log_lam_at(np.array([0.5]))

    def marginals(self, rows: Design, offset: Any = 0.0, noise: Any = None) -> StudentMixture:
        columns, spectrum = rows.dense().raw, self.spectrum
        base = spectrum.centre @ columns.T + offset
        columns = columns if spectrum.rotation is None else columns @ spectrum.rotation
        centres, variances = base + self._means @ columns.T, self._variances @ columns.T**2
        scales = self.scales[..., None] * (variances if noise is None else variances + noise) ** 0.5
        return StudentMixture(self.weights, centres.mT, scales.mT, self.dof, self.plug_in)

    @cached_property
    def influence(self) -> Influence:
        inverse = self.spectrum.covariance(self.weights @ self._variances)
        square = self.weights @ ((self._variances * self.spectrum.seen) ** 2).sum(1)
        return Influence(Arrow(inverse), self.weights @ self._edf(self.nodes), float(square))

    def solve(self, vectors: Array) -> Array:
        return vectors @ self.influence.inverse.corner

    def edf_draws(self) -> Array:
        return self._edf(self.draws.log_lam[:, 0])

    @cached_property
    def draws(self) -> Draws:
        """Independent, with λ stratified. Signs follow the data, so the draws do not depend on the linear algebra."""
        rotated, log_lam, scales = self.rotated_draws()
        return Draws(self.spectrum.coefficients(rotated), log_lam[:, None], np.log(scales)[:, None])

    def rotated_draws(self) -> tuple[Array, Array, Array]:
        """Of the spectrum's coordinates, log λ and σ."""
        spectrum, rng = self.spectrum, np.random.default_rng(self.seed)
        ranks, probabilities = rng.permutation(self.count), np.arange(self.count, dtype=float)
        probabilities[ranks] += rng.uniform(size=self.count)
        log_lam = self._log_lam_at(probabilities / self.count)[ranks]
        scales, variances = scale_draws(self.dof, self.count, rng), spectrum.variances(log_lam).T
        if self.prior is None:
            scales *= self.scales[0]
        else:
            # A column's shrinkage is λ · roughness · variance.
            pulls = spectrum.seen * spectrum.target**2 * spectrum.roughness
            scales *= np.sqrt((spectrum.floor + np.exp(log_lam) * (pulls @ variances)) / self.dof)
        rotated = rng.standard_normal(variances.shape)
        rotated *= scales
        rotated *= np.copysign(1, spectrum.target)[:, None]
        rotated *= np.sqrt(variances)
        variances *= (spectrum.seen * spectrum.target)[:, None]
        rotated += variances
        return rotated.T, log_lam, scales

    def _edf(self, log_lam: Array) -> Array:
        """Only one term is penalized, so its columns can share their total evenly."""
        rough = self.penalty > 0
        total = self.spectrum.edf(self.spectrum.shrinkage(log_lam)) - self.spectrum.free
        return np.where(rough, total[:, None] / rough.sum(), 1.0)

    def _log_lam_at(self, probabilities: Array) -> Array:
        if self.prior is None:
            return np.full(len(probabilities), self.nodes[0])
        half_step = (self.nodes[1] - self.nodes[0]) / 2
        grid = np.linspace(self.nodes[0] - half_step, self.nodes[-1] + half_step, 12 * len(self.nodes))
        values = log_posterior(self.spectrum, self.prior, grid)
        return quantiles(grid, np.exp(values - values.max()), probabilities)
