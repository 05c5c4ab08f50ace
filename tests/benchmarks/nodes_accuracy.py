"""How far the default's weighted nodes are from a long run of the sampler, in the sampler's standard errors.

Run: python -m tests.benchmarks.nodes_accuracy [COUNT [FIRST SEED [DRAWS]]]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import bayes_smooth as bs
from tests.simulated import in_ses

RESPONSES = {
    "gaussian": lambda rng, eta: eta + rng.normal(0, rng.choice([0.2, 0.5, 1.5]), len(eta)),
    "binomial": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta + rng.choice([0, 2]))),
    "negative_binomial": lambda rng, eta: rng.negative_binomial(3, 3 / (3 + np.exp(eta + 1))),
    "gamma": lambda rng, eta: rng.gamma(4, np.exp(eta) / 4),
}
FORMULAS = ["s(a)", "s(a) + s(b)", "s(a) + s(b) + s(c)", "s(a) + b + (1|g)", "s(a, by=arm)"]
AIMS = {"estimate": 0.1, "se": 0.1, "bounds": 0.2}


def gaps(formula, data, family, draws):
    """The largest gap in each part of the band, over 100 of the rows; or None if the default itself samples."""
    nodes = bs.fit(formula, data, family)
    if nodes.smoother.sampling is not None:
        return None
    rows = data.iloc[:: -(-len(data) // 100)]
    found, wanted = (fit.predict(rows) for fit in (nodes, bs.fit(formula, data, family, bs.MCMC(draws))))
    parts = {"estimate": ["estimate"], "se": ["se"], "bounds": ["lower", "upper"]}
    return {name: in_ses(found, wanted, columns) for name, columns in parts.items()}


def simulated(seed):
    rng = np.random.default_rng([11, seed])
    family, formula, n = rng.choice(list(RESPONSES)), rng.choice(FORMULAS), rng.choice([60, 200, 600, 2000])
    (a, b, c), g = rng.uniform(size=(3, n)), rng.integers(12, size=n)
    eta = rng.choice([0.3, 1]) * np.sin(rng.uniform(2, 9) * a + rng.uniform(0, 6))
    if "b " in formula or "s(b)" in formula:
        eta += rng.choice([0, 1]) * b**2
    if "|g" in formula:
        eta += rng.normal(0, 0.4, 12)[g]
    columns = {"y": RESPONSES[family](rng, eta), "a": a, "b": b, "c": c, "g": g, "arm": np.where(g % 2, "x", "z")}
    return f"y ~ {formula}", pd.DataFrame(columns), str(family)


def run(count=200, first=0, draws=16_000):
    found = []
    for seed in range(first, first + count):
        formula, data, family = simulated(seed)
        if own := gaps(formula, data, family, draws):
            found.append(own)
            figures = "".join(f"{gap:7.3f}" for gap in own.values())
            print(f"{seed:4} {family:18}{formula:25}{len(data):5}{figures}", flush=True)
    print(f"{len(found)} of {count} used nodes.")
    for name, column in pd.DataFrame(found).items():
        print(f"{name}: worst {column.max():.3f}, and {(column > AIMS[name]).sum()} over {AIMS[name]}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bs.SmoothWarning)
    run(*map(int, sys.argv[1:]))
