"""The comparison's speed beside R, and its leave-one-out score beside real refits.

Run: python tests/benchmarks/comparison.py speed [LIDAR.csv], or python tests/benchmarks/comparison.py fairness
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from harness import r_seconds, seconds, show

import bayes_smooth as bs

PEERS = "gam(y ~ s(x), data = d, method = 'REML'); gam(y ~ s(x), data = d, method = 'GCV.Cp'); "
PEERS += "for (span in seq(0.1, 1, length = 20)) loess(y ~ x, d, span = span, degree = 1)"


def wave(n, rng):
    x = rng.uniform(size=n)
    return {"x": x, "y": np.sin(6 * x) + rng.normal(0, 0.5, n)}


def speed(path=None):
    sets = {f"wave, n = {n:,}": wave(n, np.random.default_rng(n)) for n in (200, 5000)}
    if path:
        sets["file"] = dict(zip("xy", pd.read_csv(path).to_numpy().T, strict=True))
    for name, data in sets.items():
        (ours,), peer = seconds(partial(bs.compare, "y ~ s(x)", data)), r_seconds(PEERS, data)
        yield {"data": name, "ours ms": 1e3 * ours, "R ms": 1e3 * peer, "times faster": peer / ours}


def fairness(repeats=40, n=60):
    """Mean scores, as a percentage above that of n real refits in which the smoothness is chosen again."""
    rng, found = np.random.default_rng(0), []
    for _ in range(int(repeats)):
        data = pd.DataFrame(wave(n, rng))
        result = bs.compare("y ~ s(x)", data, sigma="constant")
        for name, fit in result.fits.items():
            formula, keywords = fit.schema.formula.text, {"method": fit.method, "sigma": "constant"}
            refits = [bs.fit(formula, data.drop(row), **keywords).predict(data.loc[[row]]) for row in data.index]
            real = np.mean((data["y"] - pd.concat(refits)["estimate"]) ** 2)
            found.append((name, real, result.table["loo"][name], np.mean((fit.residuals / (1 - fit.leverage)) ** 2)))
    means = pd.DataFrame(found, columns=["method", "real", "ours", "shortcut"]).groupby("method", sort=False).mean()
    for name, row in means.iterrows():
        yield {"method": name, **(100 * (row[["ours", "shortcut"]] / row["real"] - 1))}


if __name__ == "__main__":
    job, *rest = sys.argv[1:] or ["speed"]
    show(list({"speed": speed, "fairness": fairness}[job](*rest)))
