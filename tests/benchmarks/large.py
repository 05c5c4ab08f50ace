"""Large models beside R, warm. Run: python tests/benchmarks/large.py (a few minutes; R needs lme4)"""

from functools import partial

import numpy as np
from additive import NAMES, formula, gu_wahba
from harness import r_seconds, seconds, show

import bayes_smooth as bs


def race(job, peer, *model):
    methods = ("reml", "bayes")
    times = seconds(*(partial(bs.fit, *model, method=method) for method in methods), budget=1)
    for method, own in zip(methods, times, strict=True):
        yield {"job": f"{job}, {method}", "ours s": own, "peer s": peer, "times faster": peer / own}


def four_smooths(family):
    data, in_r = gu_wahba(1_000_000, family), formula(NAMES, ", bs='cr'")
    peer = r_seconds(f"bam({in_r}, family = {family}, data = d, discrete = TRUE, nthreads = 2)", data, 3)
    return race(f"{family}, 4 smooths, n = 1,000,000", peer, formula(NAMES), data, family)


def many_groups():
    rng, n = np.random.default_rng(0), 200_000
    x, g = rng.uniform(size=n), rng.integers(10_000, size=n)
    data = {"x": x, "g": g, "y": np.sin(6 * x) + rng.normal(0, 0.5, 10_000)[g] + rng.normal(size=n)}
    # lme4 gets the same columns, with the spline's as one more random factor.
    in_lme4 = """s <- smooth2random(smoothCon(s(x, k = 20, bs = 'cr'), d, absorb.cons = TRUE)[[1]], '', type = 2)
        d$k <- factor(rep(1:18, length = nrow(d))); d$line <- s$Xf[, 1]
        m <- lme4::lFormula(y ~ line + (1|g) + (1|k), d); own <- m$reTrms$Gp[2] + 1:18
        m$reTrms$Zt <- rbind(m$reTrms$Zt[-own, ], as(t(s$rand[[1]]), 'CsparseMatrix'))
        lme4::optimizeLmer(do.call(lme4::mkLmerDevfun, m), calc.derivs = FALSE)"""
    peer = r_seconds(in_lme4, data, 1)
    return race("a smooth and 10,000 intercepts, n = 200,000", peer, "y ~ s(x, k=20) + (1|g)", data)


if __name__ == "__main__":
    show([*four_smooths("gaussian"), *four_smooths("binomial"), *many_groups()])
