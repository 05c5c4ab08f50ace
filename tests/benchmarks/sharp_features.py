"""Coverage of the default's band for jumps and narrow peaks, and how often noise is taken for one.

Run: python tests/benchmarks/sharp_features.py [REPEATS]
"""

import sys
import warnings

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import bayes_smooth as bs

GRID = np.linspace(0.01, 0.99, 300)
RESPONSES = {
    "gaussian": lambda rng, eta, x: eta + rng.normal(0, 0.3, len(x)),
    "uneven": lambda rng, eta, x: eta + rng.normal(0, 0.1 + 0.9 * x**2),
    "correlated": lambda rng, eta, x: eta + lfilter([0.18], [1, -0.8], rng.normal(size=len(x))),
    "binomial": lambda rng, eta, x: rng.binomial(1, expit(eta)),
}


def bump(x, at):
    return np.exp(-(((x - at) / 0.015) ** 2) / 2)


SCENARIOS = [
    *(("a jump of 2", "gaussian", n, lambda x, at: np.sin(3 * x) + 2 * (x > at)) for n in (100, 400, 2000)),
    *(("a jump of 0.6", "gaussian", n, lambda x, at: np.sin(3 * x) + 0.6 * (x > at)) for n in (400, 2000)),
    ("a jump of 1.5", "binomial", 2000, lambda x, at: x - 1 + 1.5 * (x > at)),
    *(("a peak of 0.4", "gaussian", n, lambda x, at: x + 0.4 * bump(x, at)) for n in (1000, 4000)),
    *(("a peak of 3", "binomial", n, lambda x, at: x - 1 + 3 * bump(x, at)) for n in (1000, 4000)),
    *(("neither", response, 300, lambda x, at: np.sin(5 * x)) for response in RESPONSES),
]


def trial(response, n, curve, seed):
    rng = np.random.default_rng([7, seed])
    x, at = np.sort(rng.uniform(size=n)), rng.uniform(0.25, 0.75)
    y, family = RESPONSES[response](rng, curve(x, at), x), "binomial" if response == "binomial" else "gaussian"
    fit, truth = bs.smooth(x, y, family=family), curve(GRID, at)
    band = fit.predict(GRID, band="simultaneous", scale="link")
    is_held = (band.lower <= truth) & (truth <= band.upper)
    return "finer basis" in fit.summary(), is_held.all(), is_held.mean(), np.mean((band.estimate - truth) ** 2)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bs.SmoothWarning)
    repeats = int(sys.argv[1]) if sys.argv[1:] else 100
    print(f"{'feature':15}{'response':12}{'rows':>6}{'found':>7}{'whole':>7}{'share':>7}{'error':>7}")
    for name, response, n, curve in SCENARIOS:
        found, whole, share, error = np.mean([trial(response, n, curve, seed) for seed in range(repeats)], 0)
        print(f"{name:15}{response:12}{n:6}{found:7.2f}{whole:7.2f}{share:7.3f}{error**0.5:7.3f}", flush=True)
