"""Bandwidths from the large-sample formulas, with the unknown curvature and noise estimated by pilot fits."""

import math
from dataclasses import replace
from itertools import pairwise, starmap

import numpy as np

from bayes_smooth.core.arrays import chunks
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.local.fit import LocalFit
from bayes_smooth.local.kernels import KERNELS
from bayes_smooth.local.likelihood import LocalLikelihood
from bayes_smooth.local.polynomial import LocalPolynomial
from bayes_smooth.local.sample import SortedRows
from bayes_smooth.local.solve import powers
from bayes_smooth.local.theory import optimal_bandwidth
from bayes_smooth.local.windows import Window


def plugin_bandwidth(sample: SortedRows, kernel: str, likelihood: LocalLikelihood) -> float:
    """The direct plug-in for a local linear fit (Ruppert, Sheather and Wand 1995), at most the range of x.

    Quartics fitted in blocks give the bandwidth for θ = mean f″²; θ gives the one for σ²; and both give the answer.
    The pilots have Gaussian kernels, and leave out the outer 1% of rows at each end.
    """
    kept = slice(len(sample) // 100, len(sample) - len(sample) // 100)
    x, y, weights = sample.x[kept], sample.y[kept], sample.weights[kept]
    if np.count_nonzero(np.diff(x)) < 5:
        raise SmoothError('The plug-in bandwidth needs at least 6 distinct values of x. Use method="aicc".')
    n, extent = len(x), x[-1] - x[0]
    x, y = (x - x[0]) / extent, (y - y.mean()) / (y.std() or 1)
    unit = SortedRows(x, y, weights / weights.mean(), sample.order[kept])

    def pilot(bandwidth: float, degree: int, derivative: int = 0) -> list[np.ndarray]:
        """The estimate, sd and influence at the rows. Lines between some of the nodes are close enough for a pilot."""
        polynomial = LocalPolynomial.of(unit, Window(None, min(bandwidth, 10), degree, "gaussian"), likelihood)
        grid = np.union1d(polynomial.nodes.x[:: 6 if polynomial.is_tabulated else 1], [0, 1])
        return [np.interp(x, grid, values) for values in polynomial.exact(grid, derivative)]

    noise, product = _blocked_quartics(unit)
    constant = (3 / 8 if product < 0 else 15 / 16) / math.sqrt(math.pi)
    curvature = pilot((constant * noise / (n * abs(product) + 1e-30)) ** (1 / 7), 3, 2)[0]
    roughness = float(np.square(curvature[abs(x - 0.5) <= 0.45]).sum()) / n + 1e-30
    constant = 4 * (1 / 2 + 2 * math.sqrt(2) - 4 / math.sqrt(3)) / math.sqrt(2 * math.pi)
    fitted, sd, influence = pilot((constant * (noise / (n * roughness)) ** 2) ** (1 / 9), 1)
    noise = unit.weights @ np.square(y - fitted) / max(n - unit.weights @ (2 * influence - sd**2), 1e-8) + 1e-30
    return float(extent * min(optimal_bandwidth(n, noise, roughness, kernel), 1))


def _blocked_quartics(sample: SortedRows) -> tuple[float, float]:
    """σ² and the mean of f″ f⁗, from separate quartics in up to five blocks. Mallows's Cp chooses how many."""
    n, found = len(sample), []
    for count in range(1, max(1, min(n // 20, 5)) + 1):
        rss = product = 0.0
        for rows in starmap(slice, pairwise([*range(0, n // count * count, n // count), n])):
            x, y, w = sample.x[rows], sample.y[rows], sample.weights[rows]
            half = max((x[-1] - x[0]) / 2, 1e-12)
            parts = [(some, powers(((x[some] - x[0]) / half - 1)[None, None], 4)[0]) for some in chunks(len(x), 5)]
            gram = sum(np.vecdot((design * w[some])[:, None], design) for some, design in parts)
            quartic = np.linalg.lstsq(gram, sum(design @ (w[some] * y[some]) for some, design in parts), rcond=1e-12)[0]
            for some, design in parts:
                rss += w[some] @ np.square(y[some] - quartic @ design)
                product += (quartic[2:] * [2, 6, 12]) @ design[:3].sum(axis=1) * 24 * quartic[4] / half**6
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
