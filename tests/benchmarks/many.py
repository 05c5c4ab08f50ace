"""10,000 curves of 100 points with bands, beside a loop over mgcv-rust.

Run: OPENBLAS_NUM_THREADS=1 python tests/benchmarks/many.py. Without that setting the peer can be ten times slower.

Jobs that go curve by curve are timed on some of the curves, and scaled up. The time is on the clock, and the ratio of
processor times stands beside it. `--jax` compares the backends, warm.
"""

import os
import sys
import time

import numpy as np
from harness import show
from mgcv_rust import Gam

import bayes_smooth as bs

CURVES, POINTS = 10_000, 100
RNG, X = np.random.default_rng(1), np.linspace(0, 1, POINTS)
Y = np.sin(RNG.uniform(2, 12, (CURVES, 1)) * X + RNG.uniform(0, 6, (CURVES, 1))) + RNG.normal(0, 0.3, (CURVES, POINTS))
GAPPY = np.where(RNG.uniform(size=Y.shape) < 0.05, np.nan, Y)


def ours(y, band="pointwise", **keywords):
    return len(y), lambda: bs.smooth_many(X, y, **keywords).predict(X, band=band)


def rust(y):
    def job():
        for row in y:
            seen = ~np.isnan(row)
            Gam(k_default=20).fit(X[seen, None], row[seen]).predict_ci(X[:, None])

    return len(y), job


def timed(count, job):
    start = time.perf_counter(), time.process_time()
    job()
    return (np.array([time.perf_counter(), time.process_time()]) - start) * CURVES / count


def race(peer, jobs, rounds=5):
    """The jobs take turns, and the first round only warms them up."""
    times = np.median([[timed(*job) for job in (peer, *jobs.values())] for _ in range(rounds + 1)][1:], axis=0)
    for name, own in zip(jobs, times[1:], strict=True):
        clock, processor = times[0] / own
        yield {"job": name, "ours s": own[0], "mgcv-rust s": times[0, 0], "times faster": clock, "by CPU": processor}


if __name__ == "__main__":
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        sys.exit("Set OPENBLAS_NUM_THREADS=1, so that the peer runs at its best.")
    whole = {
        "REML": ours(Y, method="reml"),
        "default": ours(Y),
        'sigma="constant"': ours(Y, sigma="constant"),
        'k=20, sigma="constant"': ours(Y, k=20, sigma="constant"),
        "default, simultaneous": ours(Y[:40], "simultaneous"),
    }
    if "--jax" in sys.argv:
        whole = {name: whole[name] for name in ("REML", "default")}
        whole |= {"REML, JAX": ours(Y, method="reml", backend="jax"), "default, JAX": ours(Y, backend="jax")}
    gappy = {"own gaps, REML": ours(GAPPY[:100], method="reml"), "own gaps, default": ours(GAPPY[:100])}
    show([*race(rust(Y[:200]), whole), *race(rust(GAPPY[:100]), gappy)])
