"""Four smooths by REML, warm, beside mgcv-rust and mgcv::bam. Run: python tests/benchmarks/additive.py"""

import numpy as np
from harness import r_seconds, seconds, show
from mgcv_rust import Gam

import bayes_smooth as bs

NAMES = ["x0", "x1", "x2", "x3"]


def gu_wahba(n, family, seed=0):
    """The four test functions of Gu and Wahba (1991), of which the last is zero."""
    rng = np.random.default_rng(seed)
    a, b, c, _ = x = rng.uniform(size=(4, n))
    f = 2 * np.sin(np.pi * a) + np.exp(2 * b) + 0.2 * c**11 * (10 * (1 - c)) ** 6 + 10 * (10 * c) ** 3 * (1 - c) ** 10
    y = f + rng.normal(0, 2, n) if family == "gaussian" else rng.binomial(1, 1 / (1 + np.exp((f.mean() - f) / 3)))
    return dict(zip(NAMES, x, strict=True)) | {"y": y.astype(float)}


def formula(names, extra=""):
    return "y ~ " + " + ".join(f"s({name}, k=20{extra})" for name in names)


def race(family, seed):
    data = gu_wahba(5000, family, seed)
    x = np.column_stack([data[name] for name in NAMES])
    in_r = formula(NAMES, ", bs='cr'")
    bam = r_seconds(f"fitted(bam({in_r}, family = {family}, data = d, discrete = TRUE))", data, 11)
    ours, rust = seconds(
        lambda: bs.fit(formula(NAMES), data, family=family, method="reml").fitted,
        lambda: Gam(k_default=20, family=family).fit(x, data["y"]).predict(x),
        budget=1,
    )
    times = {"ours ms": 1e3 * ours, "mgcv-rust ms": 1e3 * rust, "bam ms": 1e3 * bam}
    return {"job": f"{family}, data set {seed}", **times, "times faster": min(rust, bam) / ours}


if __name__ == "__main__":
    show([race(family, seed) for family in ("gaussian", "binomial") for seed in range(3)])
