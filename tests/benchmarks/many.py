"""The tables for many curves: OPENBLAS_NUM_THREADS=1 python tests/benchmarks/many.py

Without that setting the peer can be ten times slower. Its loop is timed on 100 curves, and scaled up. So are our
simultaneous bands, on 500.
"""

import os
import sys
import time
import tracemalloc
from functools import partial

import numpy as np
from harness import seconds, show
from mgcv_rust import Gam

import bayes_smooth as bs

CURVES, LOOPED, AT, RNG = 10_000, 100, np.linspace(0, 1, 100), np.random.default_rng(1)
REML = {"method": "reml"}


def simulated(design, curves=CURVES, points=100):
    """Sines of many frequencies. Own x are uniform, with from 0.6 to 1.4 times as many points."""
    x = RNG.uniform(size=(curves, points * 14 // 10)) if design == "own x" else np.linspace(0, 1, points)
    y = np.sin(RNG.uniform(2, 12, (curves, 1)) * x + RNG.uniform(0, 6, (curves, 1)))
    y += RNG.normal(0, 0.3, y.shape) * (np.exp(2 * x - 1) if design == "uneven noise" else 1)
    if design == "own x":
        y[np.arange(y.shape[1]) >= RNG.integers(0.6 * points, y.shape[1] + 1, (curves, 1))] = np.nan
    elif design == "5% gaps":
        y[RNG.uniform(size=y.shape) < 0.05] = np.nan
    return x, y


def ours(x, y, band="pointwise", **keywords):
    """Curves with their own x come as a long table."""
    groups, places = np.nonzero(~np.isnan(y))
    given = (x, y) if x.ndim == 1 else (x[groups, places], y[groups, places], groups)
    return lambda: bs.smooth_many(*given, **keywords).predict(AT, band=band)


def loop(x, y, band):
    for own, row in zip(np.broadcast_to(x, y.shape)[:LOOPED], y[:LOOPED], strict=True):
        seen = ~np.isnan(row)
        band(Gam(k_default=20).fit(own[seen, None], row[seen]))


def own_band(model):
    """From 1,000 draws."""
    return model.predict_ci(AT[:, None])


def by_hand(model, band):
    """The same job as ours, from the peer's covariance matrix."""
    columns, covariance = model.evaluate_lpmatrix(AT[:, None]), model.get_vcov()
    se, reach = np.sqrt((columns @ covariance * columns).sum(1)), 1.96
    if band == "simultaneous":
        errors = columns @ np.linalg.cholesky(covariance) / se[:, None] @ RNG.standard_normal((len(covariance), 4000))
        reach = np.quantile(abs(errors).max(0), 0.95)
    return model.predict(AT[:, None]) + np.outer([-1, 1], reach * se)


def gap(found, x, y, band, keywords):
    """The largest difference from `smooth`, in standard errors, over 50 curves."""
    each = zip(np.broadcast_to(x, y.shape)[:50], y[:50], strict=True)
    alone = np.array([bs.smooth(*pair, **keywords).predict(AT, band=band) for pair in each])
    return (abs(np.stack([values[:50] for values in found.values()], -1) - alone) / alone[..., 1:2]).max()


def race(design, keywords, band="pointwise"):
    x, y = simulated(design, CURVES if band == "pointwise" else 500)
    jobs = ours(x, y, band, **keywords), partial(loop, x, y, own_band), partial(loop, x, y, partial(by_hand, band=band))
    own, sampled, formula = seconds(*jobs, budget=1.2) * CURVES / [len(y), LOOPED, LOOPED]
    row = {"curves": design, "method": keywords.get("method", "default"), "band": band, "ours s": own}
    row |= {"predict_ci s": sampled, "times faster": sampled / own, "by hand s": formula, "times": formula / own}
    return row | {
        "gap": f"{gap(ours(x[:50] if x.ndim > 1 else x, y[:50], band, **keywords)(), x, y, band, keywords):.0e}"
    }


def growth(design, keywords):
    """The factors by which time and memory grow, from 300 curves of 100 points."""

    def cost(curves, points):
        job = ours(*simulated(design, curves, points), **keywords)
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([seconds(job, budget=0.3)[0], peak])

    usual, row = cost(300, 100), {"curves": design, "method": keywords.get("method", "default")}
    for name, larger in {"curves": cost(3000, 100), "points": cost(300, 1000)}.items():
        row |= dict(zip((f"time, 10x {name}", f"memory, 10x {name}"), larger / usual, strict=True))
    return row


def backends(design, keywords):
    x, y = simulated(design, 4000)
    with_numpy, with_jax = (ours(x, y, backend=name, **keywords) for name in ("numpy", "jax"))
    start = time.perf_counter()
    with_jax()
    first, (plain, compiled) = time.perf_counter() - start, seconds(with_numpy, with_jax, budget=0.5)
    row = {"4,000 curves": design, "method": keywords.get("method", "default")}
    return row | {"NumPy s": plain, "JAX s, first call": first, "JAX s, compiled": compiled}


if __name__ == "__main__":
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        sys.exit("Set OPENBLAS_NUM_THREADS=1, so that the peer runs at its best.")
    cases = [(design, keywords) for design in ("shared x", "5% gaps", "own x") for keywords in (REML, {})]
    races = [*cases, ("uneven noise", {}), *((*case, "simultaneous") for case in cases[:2])]
    show([race(*case) for case in races])
    show([growth(*case) for case in (*cases[:2], *cases[4:])])
    show([backends(*case) for case in cases[1:3]])
