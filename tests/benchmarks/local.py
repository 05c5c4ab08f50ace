"""Local regression beside locfit and fastlowess. Run as `python tests/benchmarks/local.py`.

Every side fits a local line with the tricube kernel. `gap` is our largest distance, in standard errors, from the fit
computed by its definition at 200 of the rows; for the choice among spans, it is that of the chosen fit.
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


def by_fastlowess(x, y):
    return fastlowess.Lowess(fraction=SPAN, iterations=0).fit(x, y)


def in_locfit(call, x, y):
    return r_seconds(f"suppressMessages(library(locfit)); {call}", {"x": x, "y": y}, 3 if len(x) > 5000 else 50)


def row(job, peer, n, ours, theirs, target, distance):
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


if __name__ == "__main__":
    show(list(rows()))
