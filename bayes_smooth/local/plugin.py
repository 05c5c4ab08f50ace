"""Bandwidths from the large-sample formulas, with the unknown curvature and noise estimated by pilot fits."""

import math
from dataclasses import replace

import numpy as np

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.local.fit import LocalFit
from bayes_smooth.local.kernels import KERNELS
from bayes_smooth.local.likelihood import Likelihood
from bayes_smooth.local.polynomial import LocalPolynomial
from bayes_smooth.local.sample import Sample
from bayes_smooth.local.theory import optimal_bandwidth
from bayes_smooth.local.windows import Window


def plugin_bandwidth(sample: Sample, kernel: str, likelihood: Likelihood) -> float:
    """The direct plug-in for a local linear fit (Ruppert, Sheather and Wand 1995), at most the range of x.

    Quartics fitted in blocks give the bandwidth for θ = mean f″²; θ gives the one for σ²; and both give the answer.
    The pilots have Gaussian kernels, and leave out the outer 1% of rows at each end.
    """
    kept = slice(len(sample) // 100, len(sample) - len(sample) // 100)
    x, y, weights = sample.x[kept], sample.y[kept], sample.weights[kept]
    if len(np.unique(x)) < 6:
        raise SmoothError('The plug-in bandwidth needs at least 6 distinct values of x. Use method="aicc".')
    n, extent = len(x), x[-1] - x[0]
    x, y = (x - x[0]) / extent, (y - y.mean()) / (y.std() or 1)
    unit = Sample(x, y, weights / weights.mean(), sample.order[kept])

    def pilot(bandwidth: float, degree: int) -> LocalFit:
        return LocalFit.of(unit, Window(None, min(bandwidth, 10), degree, "gaussian"), likelihood)

    noise, product = _blocked_quartics(unit)
    constant = (3 / 8 if product < 0 else 15 / 16) / math.sqrt(math.pi)
    curvature = pilot((constant * noise / (n * abs(product) + 1e-30)) ** (1 / 7), 3).polynomial
    roughness = float(np.square(curvature.evaluate(x[abs(x - 0.5) <= 0.45], 2, 1)).sum()) / n + 1e-30
    constant = 4 * (1 / 2 + 2 * math.sqrt(2) - 4 / math.sqrt(3)) / math.sqrt(2 * math.pi)
    noise = pilot((constant * (noise / (n * roughness)) ** 2) ** (1 / 9), 1).dispersion + 1e-30
    return float(extent * min(optimal_bandwidth(n, noise, roughness, kernel), 1))


def _blocked_quartics(sample: Sample) -> tuple[float, float]:
    """σ² and the mean of f″ f⁗, from separate quartics in up to five blocks. Mallows's Cp chooses how many."""
    n, found = len(sample), []
    for count in range(1, max(1, min(n // 20, 5)) + 1):
        rss = product = 0.0
        for rows in np.split(np.arange(n), n // count * np.arange(1, count)):
            x, y, w = sample.x[rows], sample.y[rows], sample.weights[rows]
            half = max((x[-1] - x[0]) / 2, 1e-12)
            t = (x - x[0]) / half - 1
            design = np.vander(t, 5)
            quartic = np.linalg.lstsq(design.T * w @ design, (w * y) @ design, rcond=1e-12)[0]
            rss += w @ np.square(y - design @ quartic)
            product += np.polyval(np.polyder(quartic, 2), t).sum() * 24 * quartic[0] / half**6
        found.append((rss + 1e-30, product / n, 5 * count))
    least_noise = found[-1][0] / (n - found[-1][2])
    rss, product, terms = min(found, key=lambda one: one[0] / least_noise + 2 * one[2])
    return rss / (n - terms), product


def varying_window(pilot: LocalFit) -> Window:
    """The pilot's window, shaped like the local optimum (variance / f^(p+1)²)^(1/(2p+3)), within a factor of four."""
    sample, window = pilot.sample, pilot.polynomial.window
    assert window.bandwidth is not None
    order = window.degree + 2 - window.degree % 2
    if sample.count <= order + 1:
        return window
    grid = np.linspace(sample.x[0], sample.x[-1], int(np.clip(8 * np.ptp(sample.x) / window.bandwidth, 50, 1000)))
    # In units of the bandwidth, so that a high derivative cannot overflow.
    unit = replace(sample, x=sample.x / window.bandwidth)
    rough = LocalPolynomial.of(unit, replace(window, bandwidth=1.5, degree=order), pilot.likelihood)
    # Averaging over a window keeps the bandwidth from soaring at each point of inflection.
    nearby = KERNELS[window.kernel].shape((grid[:, None] - grid) / (1.5 * window.bandwidth))
    nearby /= nearby.sum(axis=1, keepdims=True)
    derivative = rough.evaluate(grid / window.bandwidth, order, 1)[0]
    roughness = nearby @ np.square(derivative / (np.abs(derivative).max() or 1)) + 1e-12
    variance = pilot.polynomial.evaluate(grid)[1] ** 2 * (1 if pilot.noise is None else pilot.noise.factor(grid))
    log_factor = nearby @ np.log(variance / roughness) / (2 * order + 1)
    return replace(window, profile=np.stack([grid, np.exp(log_factor - np.median(log_factor)).clip(1 / 4, 4)]))
