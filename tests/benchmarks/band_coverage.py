"""Do the default 95% bands cover curves and noise that played no part in the standard scenarios?

Run: python tests/benchmarks/band_coverage.py [REPEATS]

Width and squared error are ratios to this package's REML fit with 20 basis functions and even Gaussian noise.
"""

import sys

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bayes_smooth as bs

CURVES = {
    "step": lambda x: 2 / (1 + np.exp(-30 * (x - 0.4))),
    "doppler": lambda x: 4 * np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.25)),
    "two humps": lambda x: (0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10) / 3,
    "three cycles": lambda x: np.sin(6 * np.pi * x),
    "kink": lambda x: 4 * abs(x - 0.6),
    "log": lambda x: np.log(x + 0.03),
    "arch": lambda x: 4 * x * (1 - x),
}
NOISES = {
    "even": (lambda rng, x: rng.normal(0, 0.5, len(x)), {}),
    "loud middle": (lambda rng, x: rng.normal(0, 0.15 + 0.8 * np.exp(-25 * (x - 0.5) ** 2)), {}),
    "AR(1), 0.6": (lambda rng, x: lfilter([0.4], [1, -0.6], rng.normal(size=len(x) + 50))[50:], {"ar": "time"}),
    "5% outliers": (
        lambda rng, x: rng.normal(0, np.where(rng.uniform(size=len(x)) < 0.05, 5, 0.5)),
        {"family": "student"},
    ),
}
SCENARIOS = [("step", 60), ("step", 300), ("doppler", 300), ("two humps", 200), ("three cycles", 60), ("kink", 150)]
SCENARIOS = [(*one, "even") for one in [*SCENARIOS, ("log", 100), ("arch", 50)]]
SCENARIOS += [(curve, 200, noise) for noise in list(NOISES)[1:] for curve in ("arch", "two humps")]


def measure(curve, n, noise, repeats):
    (draw, options), found = NOISES[noise], []
    for seed in range(repeats):
        rng = np.random.default_rng([n, seed, 2027])
        x = np.sort(rng.uniform(size=n))
        data = {"x": x, "time": np.arange(n), "y": CURVES[curve](x) + draw(rng, x)}
        grid = np.linspace(x[0], x[-1], 100)
        truth, row = CURVES[curve](grid), []
        for fit in (bs.fit("y ~ s(x)", data, **options), bs.fit("y ~ s(x, k=20)", data, method="reml")):
            each, whole = fit.predict(grid), fit.predict(grid, band="simultaneous")
            held, held_whole = ((band.lower <= truth) & (truth <= band.upper) for band in (each, whole))
            row.append(
                [held_whole.all(), np.mean(each.upper - each.lower), np.mean((each.estimate - truth) ** 2), *held]
            )
        found.append(row)
    ours, reml = np.mean(found, axis=0)
    return {
        "pointwise": ours[3:].mean(),
        "worst tenth": ours[3:].reshape(10, -1).mean(1).min(),
        "whole curve": ours[0],
        "REML's whole curve": reml[0],
        "width": ours[1] / reml[1],
        "error": ours[2] / reml[2],
    }


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    print(pd.DataFrame({one: measure(*one, repeats) for one in SCENARIOS}).T.round(3).to_string())
