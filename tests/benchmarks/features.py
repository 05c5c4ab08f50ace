"""Time and peak memory of each feature as the rows grow. Run: python tests/benchmarks/features.py [WORD ...]

With words, only the features whose names hold one of them are run. A size is skipped once the last took `PATIENCE`
seconds, and "refused" marks a stated limit. Growth is from the second largest size to the largest, which has ten times
the rows. The other scripts in this folder time the peers, and `command.py` times cold starts.
"""

import io
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from harness import peak_bytes
from matplotlib import pyplot as plt

import bayes_smooth as bs

SIZES, PATIENCE = (100, 10_000, 100_000, 1_000_000), 4


def table(n):
    rng = np.random.default_rng(n)
    x, z = rng.uniform(size=(2, n))
    mean, noise, groups = np.sin(6 * x) + z**2, rng.normal(0, 0.5, n), rng.integers(0, min(n // 5, 10_000), n)
    return {f"x{index}": rng.uniform(size=n) for index in range(18)} | {
        "x": x,
        "z": z,
        "y": mean + noise,
        "sorted": np.sort(x),
        "y_sorted": (mean + noise)[x.argsort()],
        "tied": x.round(1),
        "skewed": np.exp(8 * x),
        "g": rng.choice(["a", "b", "c"], n),
        "id": groups,
        "day": np.arange(n),
        "uneven": mean + noise * (0.2 + 2 * x),
        "event": rng.logistic(size=n) < mean,
        "count": rng.poisson(np.exp(mean) * rng.gamma(4, 0.25, n)),
        "size": np.exp(mean) * rng.gamma(4, 0.25, n),
    }


def fitting(formula, **options):
    return lambda data: lambda: bs.fit(formula, data, **options)


def using(action, formula="y ~ s(x)", **options):
    def prepare(data):
        fit = bs.fit(formula, data, **options)
        return lambda: action(fit, data)

    return prepare


def draw(fit, _):
    plt.close(figure := fit.plot())
    figure.savefig(io.BytesIO())


def save_and_load(fit, _):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "model.bsm"))
        bs.load(Path(folder, "model.bsm"))


TWO, TWENTY = "s(x) + s(z)", " + ".join(f"s({name})" for name in ("x", "z", *(f"x{index}" for index in range(18))))
RESPONSES = {"binomial": "event", "poisson": "count", "negative_binomial": "count", "gamma": "size", "student": "y"}
FEATURES = {
    "arrays": lambda data: lambda: bs.smooth(data["x"], data["y"]),
    "formula": fitting("y ~ s(x)"),
    "sorted x": fitting("y_sorted ~ s(sorted)"),
    "tied x": fitting("y ~ s(tied)"),
    "skewed x": fitting("y ~ s(skewed)"),
    **{f"basis {name}": fitting(f"y ~ s(x, basis='{name}')") for name in ("truncated", "natural", "radial")},
    "basis cyclic": fitting("y ~ s(x, basis='cyclic', period=(0, 1.05))"),
    "basis of 200": fitting("y ~ s(x, k=200)"),
    "adaptive": fitting("y ~ s(x, adaptive=True)"),
    **{f"method {name}": fitting("y ~ s(x)", method=name) for name in ("reml", "ml", "gcv", "cv", "aicc")},
    **{
        f"{name}, {method}": fitting(formula, method=method, **options)
        for name, formula, options in [
            ("two smooths", f"y ~ {TWO}", {}),
            ("twenty smooths", f"y ~ {TWENTY}", {}),
            ("by a factor", "y ~ g + s(x, by=g)", {}),
            ("tensor", "y ~ te(x, z)", {}),
            ("thin plate", "y ~ s(x, z)", {}),
            ("random intercepts", "y ~ s(x) + (1|id)", {}),
            ("noise formula", "uneven ~ s(x)", {"sigma": "~ s(x)"}),
            ("AR(1)", "y ~ s(x)", {"ar": "day"}),
            *((family, f"{y} ~ {TWO}", {"family": family}) for family, y in RESPONSES.items()),
        ]
        for method in ("reml", "bayes")
    },
    "loess": fitting("y ~ lo(x)"),
    "loess, binomial": fitting("event ~ lo(x)", family="binomial"),
    "loess, backfitting": fitting("y ~ lo(x) + s(z)"),
    **{
        f"{band} band at every row, {name}": using(lambda fit, data, band=band: fit.predict(data, band=band), formula)
        for band in ("pointwise", "simultaneous", "prediction")
        for name, formula in (("quadrature", "y ~ s(x)"), ("sampled", f"y ~ {TWO}"))
    },
    "path": using(lambda fit, _: fit.path()),
    "tests": using(lambda fit, _: fit.tests(), f"y ~ {TWO}"),
    "check": lambda data: lambda: bs.fit(f"y ~ {TWO}", data, method="reml").check(),
    "compare": lambda data: lambda: bs.compare("y ~ s(x)", data),
    "plot": using(draw),
    "save and load": using(save_and_load),
}


def measure(job):
    """Seconds and peak megabytes, warm. Tracing memory is slow, so that run doubles as the warm-up."""
    peak, times = peak_bytes(job) / 1e6, []
    while len(times) < 5 and sum(times) < 0.2:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times), peak


def row(prepare, tables):
    found = []
    for data in tables:
        if found and found[-1][0] > PATIENCE:
            break
        try:
            found.append(measure(prepare(data)))
        except bs.SmoothError:
            return [*(f"{1e3 * seconds:,.1f}" for seconds, _ in found), "refused"]
    cells = [f"{1e3 * seconds:,.1f}" for seconds, _ in found] + [""] * (len(SIZES) - len(found))
    growth = [f"{ratio:.1f}" for ratio in np.divide(found[-1], found[-2])] if len(found) > 2 else []
    return [*cells, f"{found[-1][1]:,.0f}", *growth]


if __name__ == "__main__":
    warnings.simplefilter("ignore", bs.SmoothWarning)
    tables = [table(n) for n in SIZES]
    print("feature", *(f"{n:,} rows, ms" for n in SIZES), "peak MB", "growth in time", "in memory", sep=" | ")
    for name, prepare in FEATURES.items():
        if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:]):
            print(name, *row(prepare, tables), sep=" | ", flush=True)
