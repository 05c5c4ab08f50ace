"""Coverage by the default `loess` under correlated and extra noise. Run: python tests/benchmarks/local_noise.py

Beside it is `method="aicc"`, which takes the errors as independent and the family as stated.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bayes_smooth as bs

CURVES = [
    lambda x: np.sin(5 * x) + x,
    lambda x: 1.5 * np.exp(-(((x - 0.4) / 0.12) ** 2)),
    lambda x: 0.8 * np.sin(14 * x) * (1 - 0.5 * x),
]


def ar1(rng, n, rho):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 200))[200:]


def series(rho):
    return lambda rng, curve: (curve + 0.4 * ar1(rng, len(curve), rho), curve, {})


def replicates(rng, curve):
    return curve + 0.3 * rng.normal(size=len(curve) // 5).repeat(5) + 0.2 * rng.normal(size=len(curve)), curve, {}


def counts(rng, curve):
    mean = np.exp(2 + 0.6 * curve)
    return rng.poisson(mean * rng.gamma(3, 1 / 3, len(mean))), mean, {"family": "poisson"}


def proportions(rng, curve):
    chance = 1 / (1 + np.exp(0.5 - curve))
    y = rng.binomial(30, rng.beta(8 * chance, 8 * (1 - chance))) / 30
    return y, chance, {"family": "binomial", "weights": np.full(len(y), 30)}


# The noise, the rows, their design, and the number of data sets for the default and for plain AICc.
SCENARIOS = {
    "rho 0.3": (series(0.3), 200, "spaced", 90, 90),
    "rho 0.6": (series(0.6), 200, "spaced", 200, 100),
    "rho 0.6, long": (series(0.6), 2000, "spaced", 60, 12),
    "rho 0.9": (series(0.9), 200, "spaced", 150, 60),
    "replicates": (replicates, 200, "tied", 100, 60),
    "counts": (counts, 200, "mixed", 60, 12),
    "proportions": (proportions, 200, "mixed", 40, 8),
    "independent": (series(0), 200, "mixed", 240, 240),
}


def measure(noise, n, design, repeats, method):
    found = []
    for seed in range(repeats):
        rng = np.random.default_rng([77, seed])
        x = np.linspace(0, 1, n) if seed % 2 or design == "spaced" else np.sort(rng.uniform(size=n))
        x = np.linspace(0, 1, n // 5).repeat(5) if design == "tied" else x
        y, truth, options = noise(rng, CURVES[seed % 3](x))
        fit = bs.loess(x, y, method=method, **options)
        bands = fit.predict(), fit.predict(band="simultaneous")
        pointwise, whole = ((band.lower <= truth) & (truth <= band.upper) for band in bands)
        error, width = np.mean((bands[0].estimate - truth) ** 2), np.mean(bands[0].upper - bands[0].lower)
        found.append([pointwise.mean(), whole.all(), fit.edf, error, width])
    return pd.Series(np.mean(found, axis=0), ["pointwise", "whole", "edf", "error", "width"])


if __name__ == "__main__":
    rows = {
        (name, method or "default"): measure(noise, n, design, repeats, method)
        for name, (noise, n, design, *each) in SCENARIOS.items()
        for method, repeats in zip((None, "aicc"), each, strict=True)
    }
    print(pd.DataFrame(rows).T.round(4).to_string())
