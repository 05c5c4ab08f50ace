"""One curve, warm, beside mgcv-rust and mgcv::bam. Run: python tests/benchmarks/one_curve.py"""

from functools import partial

import numpy as np
from harness import peak_bytes, r_seconds, seconds, show
from mgcv_rust import Gam

import bayes_smooth as bs

GRID = np.linspace(0.01, 0.99, 200)


def race(n, k, with_band):
    rng = np.random.default_rng(n)
    x = rng.uniform(size=n)
    y = np.sin(2 * np.pi * x) + rng.normal(0, 0.5, n)

    def ours(method, k):
        fit = bs.smooth(x, y, k=k, method=method)
        return fit.predict(GRID) if with_band else fit.fitted

    def rust():
        model = Gam(k_default=k).fit(x[:, None], y)
        return model.predict_ci(GRID[:, None]) if with_band else model.predict(x[:, None])

    result = "predict(m, data.frame(x = seq(0.01, 0.99, length = 200)), se.fit = TRUE)" if with_band else "fitted(m)"
    bam = r_seconds(f"m <- bam(y ~ s(x, k = {k}, bs = 'cr'), data = d, discrete = TRUE); {result}", {"x": x, "y": y})
    calls = [("reml", k), (None, k), (None, None)]
    *own, peer = seconds(*(partial(ours, *call) for call in calls), rust)
    for (method, size), time in zip(calls, own, strict=True):
        yield {
            "job": f"n = {n:,}, k = {size or 'from the data'}, {method or 'default'}",
            "gives": "band" if with_band else "fitted values",
            "ours ms": 1e3 * time,
            "mgcv-rust ms": 1e3 * peer,
            "bam ms": 1e3 * bam,
            "times faster": min(peer, bam) / time,
            "memory / data": peak_bytes(partial(ours, method, size)) / (16 * n) if n > 1e5 else np.nan,
        }


def race_with_uneven_noise(n):
    rng = np.random.default_rng(n)
    x = rng.uniform(size=n)
    y = np.sin(2 * np.pi * x) + rng.normal(0, 0.1 + 0.9 * x**2)
    fit = "gam(list(y ~ s(x, k = 20), ~ s(x)), family = gaulss(), data = d)"
    peer = r_seconds(
        f"predict({fit}, data.frame(x = seq(0.01, 0.99, length = 200)), se.fit = TRUE)",
        {"x": x, "y": y},
        9 if n < 1e4 else 1,
    )
    for k, own in zip(
        (20, None), seconds(*(lambda k=k: bs.smooth(x, y, k=k).predict(GRID) for k in (20, None))), strict=True
    ):
        yield {
            "job": f"n = {n:,}, k = {k or 'from the data'}, uneven noise, with band",
            "ours ms": 1e3 * own,
            "gaulss ms": 1e3 * peer,
            "times faster": peer / own,
        }


if __name__ == "__main__":
    show([row for job in ((200, 20, False), (200, 20, True), (1_000_000, 40, True)) for row in race(*job)])
    show([row for n in (200, 100_000) for row in race_with_uneven_noise(n)])
