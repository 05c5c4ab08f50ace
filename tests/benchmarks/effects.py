"""Coverage of effects' simultaneous bands and of one-step forecasts; and an adjusted risk's time beside R's.

python tests/benchmarks/effects.py bands|forecasts [REPEATS]
python tests/benchmarks/effects.py speed [RSCRIPT [POINTS]]
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, ndtr
from scipy.stats import poisson

import bayes_smooth as bs

FORMULA = "y ~ s(x) + s(z) + g"
IN_R = """suppressMessages({library(mgcv); library(marginaleffects)})
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
m <- gam(y ~ s(x) + s(z) + g, binomial, d, method = "REML")
x <- seq(0.01, 0.99, length.out = 100)[order(abs(1:100 - 50))[seq_len(as.integer(commandArgs(TRUE)[2]))]]
used <- system.time(a <- avg_predictions(m, variables = list(x = x)))
cat(sum(used[1:2]), a$estimate[a$x == x[1]], a$std.error[a$x == x[1]])"""


def risk(x, z, g):
    return expit(np.sin(5 * x) - 0.7 + 2 * (z - 0.5) ** 2 + z / 2 + 0.6 * (g == "b"))


def cohort(n, rng):
    """z is a confounder of x."""
    x, g = rng.uniform(size=n), rng.choice(["a", "b"], n)
    z = 0.4 * x + 0.6 * rng.uniform(size=n)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": rng.binomial(1, risk(x, z, g))})


def bands(repeats=300):
    held = []
    for seed in range(int(repeats)):
        data = cohort(1000, np.random.default_rng(seed))
        fit, x = bs.fit(FORMULA, data, "binomial"), np.linspace(data.x.min(), data.x.max(), 40)

        def truth(at, data=data):
            return risk(np.reshape(at, (-1, 1)), data.z.to_numpy(), data.g.to_numpy()).mean(1)

        cases = {
            "adjusted risk": (fit.effect("x"), truth(x)),
            "risk ratio": (fit.effect("x", reference=0.5, contrast="ratio"), truth(x) / truth(0.5)),
            "slope of the risk": (fit.effect("x", derivative=1), (truth(x + 1e-6) - truth(x - 1e-6)) / 2e-6),
        }
        tables = {name: (curve.predict(x, band="simultaneous"), true) for name, (curve, true) in cases.items()}
        held.append({name: ((one.lower <= true) & (true <= one.upper)).all() for name, (one, true) in tables.items()})
        if (seed + 1) % 25 == 0:
            print(seed + 1, pd.DataFrame(held).mean().round(3).to_dict(), flush=True)


def forecasts(repeats=200):
    """Given a series, the next value's law is known, so each repeat gives the exact chance that its band holds."""
    t, found = np.arange(201.0), []
    trend = np.sin(t / 40)
    for seed in range(int(repeats)):
        rng, row = np.random.default_rng(seed), {}
        u = lfilter([0.6], [1, -0.8], rng.normal(size=301))[100:]
        white, after = rng.normal(size=201), 0.8 * u[-2]
        cases = {
            "AR(1), stated": (trend + 0.5 * u, {"ar": "t"}, 0.3),
            "AR(1), not stated": (trend + 0.5 * u, {}, 0.3),
            "AR(1) and white noise, not stated": (trend + 0.5 * u + 0.3 * white, {}, 0.3 * 2**0.5),
        }
        for name, (y, keywords, sd) in cases.items():
            fit = bs.fit("y ~ s(t)", {"t": t[:-1], "y": y[:-1]}, **keywords)
            ends = fit.predict(t[-1:], band="prediction").iloc[0, 2:].to_numpy()
            row[name] = np.diff(ndtr((ends - trend[-1] - 0.5 * after) / sd))[0]
        if seed % 4 == 0:
            mean = 20 * np.exp(trend / 2)
            fit = bs.fit("y ~ s(t)", {"t": t[:-1], "y": poisson.ppf(ndtr(u), mean)[:-1]}, "poisson", ar="t")
            lower, upper = fit.predict(t[-1:], band="prediction").iloc[0, 2:]
            y = poisson.ppf(ndtr(after + 0.6 * rng.normal(size=1000)), mean[-1])
            row["counts, stated (a quarter of the repeats)"] = np.mean((lower <= y) & (y <= upper))
        found.append(row)
    print(pd.DataFrame(found).agg(["mean", "sem"]).T.round(3))


def speed(rscript=None, points="10"):
    """R is given only the middle `points` of the hundred, since its time grows in step with them."""
    data, x = cohort(10_000, np.random.default_rng(0)), np.linspace(0.01, 0.99, 100)
    for method in ("reml", "bayes"):
        fit, times = bs.fit(FORMULA, data, "binomial", method), []
        for _ in range(3):
            start = time.process_time()
            table = fit.effect("x").predict(x)
            times.append(time.process_time() - start)
        tracemalloc.start()
        fit.effect("x").predict(x)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{method}: {times[0]:.2f} s at first, then {min(times):.2f} s; {peak:.0f} MB;", *table.iloc[49, :2])
    if rscript:
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(path := Path(folder, "cohort.csv"), index=False)
            (script := Path(folder, "effect.R")).write_text(IN_R)
            done = subprocess.run([rscript, script, path, points], capture_output=True, text=True, check=True)
        print(f"marginaleffects at {points} points (seconds, estimate, se):", done.stdout)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bs.SmoothWarning)
    {"bands": bands, "forecasts": forecasts, "speed": speed}[sys.argv[1]](*sys.argv[2:])
