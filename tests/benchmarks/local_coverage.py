"""Do local fits' 95% bands cover the true curve? Run as `python tests/benchmarks/local_coverage.py [REPEATS]`.

The first table has the worst coverage over nine Gaussian scenarios for each way of choosing the window, with the
geometric mean of its squared error and pointwise width. The second has the default choice in other kinds of model.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_smooth as bs

REPEATS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
CURVES = (lambda x: x + 0.6 * x**3, lambda x: np.sin(6 * x), lambda x: 2 / (1 + (8 * x - 3) ** 2))
NOISES = {
    "even": lambda rng, eta, x: rng.normal(eta, 0.5),
    "uneven": lambda rng, eta, x: rng.normal(eta, 0.1 + x**2),
    "outliers": lambda rng, eta, x: rng.normal(eta, 0.5) + 10 * (rng.random(len(x)) < 0.05),
    "binomial": lambda rng, eta, x: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta, x: rng.poisson(np.exp(eta)),
    "gamma": lambda rng, eta, x: rng.gamma(2, np.exp(eta) / 2),
}
MODELS = [("lo(x)", noise) for noise in ("uneven", "binomial", "poisson", "gamma")]
MODELS += [("lo(x, robust=True)", "outliers"), ("lo(x, z)", "even"), ("lo(x) + lo(z)", "even")]
MODELS += [("lo(x) + s(z)", "binomial")]


def measure(terms, curve, noise, n, method):
    found = []
    for seed in range(REPEATS):
        rng = np.random.default_rng([n, seed])
        x, z = rng.uniform(size=(2, n))
        truth = curve(x) + 2 * (z - 0.5) ** 2 * ("z" in terms)
        family = noise if noise in ("binomial", "poisson", "gamma") else "gaussian"
        fit = bs.fit(f"y ~ {terms}", {"x": x, "z": z, "y": NOISES[noise](rng, truth, x)}, family, method)
        bands = [fit.predict(scale="link", **options) for options in ({}, {"band": "simultaneous"}, {"bias": "ignore"})]
        pointwise, whole, classical = ((band.lower <= truth) & (truth <= band.upper) for band in bands)
        error, width = np.mean((bands[0].estimate - truth) ** 2), np.mean(bands[0].upper - bands[0].lower)
        found.append([pointwise.mean(), whole.all(), classical.mean(), error, width])
    return pd.Series(np.mean(found, axis=0), ["pointwise", "whole", "classical", "error", "width"])


def worst(method):
    table = pd.DataFrame([measure("lo(x)", curve, "even", n, method) for curve in CURVES for n in (30, 100, 400)])
    return pd.concat([table.iloc[:, :3].min(), np.exp(np.log(table.iloc[:, 3:]).mean())])


if __name__ == "__main__":
    methods = pd.DataFrame({method: worst(method) for method in ("aicc", "gcv", "cv", "cp", "aic", "bic", "plugin")}).T
    methods[["error", "width"]] /= methods.loc["aicc", ["error", "width"]]
    print(methods.round(3).to_string(), end="\n\n", flush=True)
    models = pd.DataFrame({(terms, noise): measure(terms, CURVES[1], noise, 200, "aicc") for terms, noise in MODELS}).T
    print(models.iloc[:, :3].round(3).to_string())
