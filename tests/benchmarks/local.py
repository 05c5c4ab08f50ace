"""Local regression beside its peers. Run as `python tests/benchmarks/local.py`.

Every side fits a local line with the tricube kernel, or for the plug-in the Gaussian one. `gap` is our largest
distance, in standard errors, from the fit computed by its definition at 200 of the rows; for the choice among spans,
it is that of the chosen fit. Our surface is exact. By default `loess` interpolates its own, so it is timed both ways.
"""

from functools import partial

import fastlowess
import numpy as np
from harness import r_seconds, seconds, show

import bayes_smooth as bs

SPAN, SPANS = 0.3, np.arange(1, 21) / 20


def data(n):
    rng = np.random.default_rng(n)
    x = rng.uniform(0, 1, n)
    return x, np.sin(2 * np.pi * x) + rng.normal(0, 0.3, n)


def gap(x, y, span):
    rows, exact = np.linspace(0, len(x) - 1, 200).astype(int), []
    for row in rows:
        offsets, last = x - x[row], int(len(x) * span) - 1
        weights = (1 - np.minimum(abs(offsets) / np.partition(abs(offsets), last)[last], 1) ** 3) ** 3
        exact.append(np.polyfit(offsets[weights > 0], y[weights > 0], 1, w=np.sqrt(weights[weights > 0]))[1])
    ours = bs.loess(x, y, span=span).predict().iloc[rows]
    return np.max(abs(ours.estimate - exact) / ours.se)


def with_errors(x, y, bias):
    return bs.loess(x, y, span=SPAN).predict(bias=bias)


def best_span(x, y):
    return SPANS[bs.loess(x, y, span=SPAN).path(span=SPANS).gcv.argmin()]


def alone(x, y):
    return bs.loess(x, y, span=SPAN).fitted


def plug_in(x, y):
    return bs.loess(x, y, method="plugin", kernel="gaussian").fitted


def surface(columns):
    return bs.fit(f"y ~ lo(x, z, span={SPAN})", columns).fitted


def by_fastlowess(x, y):
    return fastlowess.Lowess(fraction=SPAN, iterations=0).fit(x, y)


def in_locfit(call, x, y):
    return r_seconds(f"suppressMessages(library(locfit)); {call}", {"x": x, "y": y})


def row(job, peer, n, ours, theirs, target=2, distance=np.nan):
    figures = {"ours ms": 1e3 * ours, "peer ms": 1e3 * theirs, "ratio": theirs / ours, "target": target}
    return {"job": job, "peer": peer, "n": f"{n:,}", **figures, "gap %": 100 * distance}


def rows():
    for n, target in ((5000, 2), (1_000_000, 4)):
        x, y = data(n)
        theirs = in_locfit(f"predict(locfit.raw(d$x, d$y, alpha = {SPAN}, deg = 1), d$x, se.fit = TRUE)", x, y)
        for job, bias in (("classical band", "ignore"), ("default band", "allow")):
            yield row(job, "locfit", n, *seconds(partial(with_errors, x, y, bias)), theirs, target, gap(x, y, SPAN))
    x, y = data(100_000)
    theirs = in_locfit("gcvplot(y ~ x, data = d, alpha = (1:20) / 20, deg = 1)", x, y)
    yield row("20 spans", "gcvplot", len(x), *seconds(partial(best_span, x, y)), theirs, 10, gap(x, y, best_span(x, y)))
    for n in (100_000, 1_000_000):
        x, y = data(n)
        times = seconds(partial(alone, x, y), partial(by_fastlowess, x, y))
        yield row("fit alone", "fastlowess", n, *times, 2, gap(x, y, SPAN))
    for n in (10_000, 1_000_000):
        x, y = data(n)
        curve = "KernSmooth::locpoly(d$x, d$y, bandwidth = KernSmooth::dpill(d$x, d$y))"
        theirs = r_seconds(f"approx({curve}, xout = d$x)", {"x": x, "y": y})
        yield row("plug-in bandwidth and fit", "KernSmooth", n, *seconds(partial(plug_in, x, y)), theirs)
    x, y = data(10_000)
    columns = {"x": x, "z": np.random.default_rng(0).uniform(size=len(x)), "y": y}
    (ours,) = seconds(partial(surface, columns))
    for way in ("direct", "interpolate"):
        call = f"loess(y ~ x + z, d, span = {SPAN}, degree = 1, surface = '{way}', statistics = 'none')"
        yield row("two predictors", f"loess, {way}", len(x), ours, r_seconds(call, columns))


if __name__ == "__main__":
    show(list(rows()))
