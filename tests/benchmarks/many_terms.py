"""Time the default beside our own REML on models with very many λ or levels, in seconds of CPU.

Run: python tests/benchmarks/many_terms.py
"""

import time
import tracemalloc

import numpy as np
from harness import show

import bayes_smooth as bs


def models(rng):
    x = rng.uniform(size=(50, 10_000))
    noise, group, pupil = rng.normal(0, 0.5, 10_000), rng.integers(100, size=10_000), rng.integers(3000, size=10_000)
    data = {"x": x[0], "g": group, "y": np.sin(6 * x[0] + group / 30) + noise}
    yield "by, with 100 levels", "y ~ s(x, by=C(g))", data
    data = {f"x{at}": one for at, one in enumerate(x)}
    terms = " + ".join(f"s({name})" for name in data)
    yield "50 smooths", f"y ~ {terms}", data | {"y": np.sin(np.arange(50)[:, None] % 7 * x).sum(0) + noise}
    y = np.sin(6 * x[0]) + rng.normal(size=300)[pupil // 10] + rng.normal(0, 0.5, 3000)[pupil] + noise
    yield "3,000 levels nested in 300", "y ~ s(x) + (1|a/b)", {"x": x[0], "a": pupil // 10, "b": pupil, "y": y}
    x, a, b = rng.uniform(size=10**6), rng.integers(1000, size=10**6), rng.integers(200_000, size=10**6)
    y = np.sin(6 * x) + rng.normal(0, 0.5, 1000)[a] + rng.normal(0, 0.4, 200_000)[b] + rng.normal(0, 0.5, 10**6)
    yield "1,000 levels crossed with 200,000", "y ~ s(x) + (1|a) + (1|b)", {"x": x, "a": a, "b": b, "y": y}


def main():
    for name, formula, data in models(np.random.default_rng(0)):
        row = {"model": name, "rows": len(data["y"])}
        tracemalloc.start()
        for method in ("reml", None):
            start, fit = time.process_time(), bs.fit(formula, data, method=method)
            fit.predict({key: values[:200] for key, values in data.items()})
            row[method or "default"] = time.process_time() - start
        show([row | {"converged": str(fit.converged), "MB": round(tracemalloc.get_traced_memory()[1] / 1e6)}])
        tracemalloc.stop()


if __name__ == "__main__":
    main()
