"""The families of docs/families.md beside their peers: coverage of the whole curve, and speed.

Run: python -m tests.benchmarks.responses coverage [REPEATS [FAMILY ...]]
     python -m tests.benchmarks.responses speed [ROWS [FAMILY ...]]

The environment's RSCRIPT is an Rscript that has mgcv. Times are CPU seconds on one thread, the best of a few. A peer
is stopped after LIMIT seconds on the clock, so the machine should be idle.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from tests.responses import CURVES, RESPONSES, fitted, simulated

GRID, LIMIT = np.linspace(0.01, 0.99, 100), int(os.environ.get("LIMIT", "60"))
# mgcv's formula, its family and any other arguments. It has no zero-inflated negative binomial, and `ziplss` is a
# hurdle model, whose count part has the same predictor.
MGCV = {
    "tweedie": "y ~ {}, family = tw()",
    "beta": "y ~ {}, family = betar()",
    "ordinal": "y ~ {}, family = ocat(R = 4)",
    "cox": "time ~ {}, family = cox.ph(), weights = y",
    "zero_poisson": "list(y ~ {}, ~ s(a)), family = ziplss()",
    "gamma_scale": "list(y ~ {}, ~ s(a)), family = gammals()",
    "sinh_arcsinh": "list(y ~ {}, ~ s(a), ~ 1, ~ 1), family = shash()",
}
# A simultaneous band for the first term, from draws under mgcv's covariance with its correction for λ.
COVERS = """
grid <- seq(0.01, 0.99, length.out = 100)
cat(mean(sapply(split(d, d$trial), function(d) tryCatch({
  m <- gam(MODEL, data = d, method = "REML"); own <- m$smooth[[1]]$first.para:m$smooth[[1]]$last.para
  X <- PredictMat(m$smooth[[1]], data.frame(a = grid)); V <- vcov(m, unconditional = TRUE)[own, own]
  se <- sqrt(rowSums(X %*% V * X)); reach <- quantile(apply(abs(X %*% t(rmvn(2000, 0 * own, V))) / se, 2, max), 0.95)
  all(abs(X %*% coef(m)[own] - 0.8 * (sin(2 * pi * grid) - mean(sin(2 * pi * d$a)))) <= reach * se)
}, error = function(e) FALSE))))
"""
TIMES = "cat(min(sapply(1:REPEATS, function(i) sum(system.time(CALL)[1:2]))))"


def in_r(code, table, limit):
    """The number that the code prints, given the table as d; or infinity if it runs past the limit."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "d.csv", index=False)
        code = f'suppressMessages(library(mgcv)); options(warn = -1); d <- read.csv("{path}"); {code}'
        (script := Path(folder) / "run.R").write_text(code)
        try:
            done = subprocess.run([os.environ.get("RSCRIPT", "Rscript"), script], capture_output=True, timeout=limit)
        except subprocess.TimeoutExpired:
            return np.inf
    return float(done.stdout) if done.returncode == 0 else np.nan


def coverage(name, n, repeats):
    """The default's whole-curve coverage of s(a), the share of its fits that were sampled, and mgcv's on up to 100."""
    tables, held, sampled = [pd.DataFrame(simulated(name, n, seed)) for seed in range(repeats)], [], []
    for table in tables:
        fit = fitted(name, table)
        band, truth = fit.curve("s(a)").predict(GRID, band="simultaneous"), CURVES[0](GRID) - CURVES[0](table.a).mean()
        held.append(((band.lower <= truth) & (truth <= band.upper)).all())
        sampled.append(fit.smoother.sampling is not None)
    # The location of mgcv's shash is not the median, so its curve has another truth.
    has_peer = name in MGCV and name != "sinh_arcsinh" and LIMIT
    together = pd.concat([table.assign(trial=at) for at, table in enumerate(tables[:100])])
    peer = in_r(COVERS.replace("MODEL", MGCV[name].format("s(a)")), together, 10 * LIMIT) if has_peer else np.nan
    return {"default": np.mean(held), "sampled": np.mean(sampled), "mgcv": peer}


def best_time(work, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def limited_time(work, repeats):
    """In a child process: infinity if it runs past the limit, and NaN if it fails."""
    context = multiprocessing.get_context("fork")
    found = context.Value("d", np.nan)
    (child := context.Process(target=lambda: setattr(found, "value", best_time(work, repeats)))).start()
    child.join(LIMIT)
    is_late = child.is_alive()
    child.kill()
    return np.inf if is_late else found.value


def speed(name, n):
    table, right, repeats = pd.DataFrame(simulated(name, n, smooths=3)), "s(a) + s(b) + s(c)", 3 if n < 10_000 else 1
    found = {
        method: best_time(lambda m=method: fitted(name, table, right, method=m), repeats + 1)
        for method in ("reml", "bayes")
    }
    if name in MGCV and LIMIT:
        model = MGCV[name].format("s(a, bs = 'cr') + s(b, bs = 'cr') + s(c, bs = 'cr')")
        calls = {"gam": f'gam({model}, data = d, method = "REML")'}
        calls |= {"bam": f"bam({model}, data = d, discrete = TRUE)"} if name in ("tweedie", "beta", "ordinal") else {}
        for peer, call in calls.items():
            found[peer] = in_r(TIMES.replace("REPEATS", str(repeats)).replace("CALL", call), table, LIMIT)
        found |= {peer: limited_time(work, repeats) for peer, work in python_peers(name, table).items()}
    # A peer that ran past the limit counts as having taken just that long.
    peers = [min(value, LIMIT) for key, value in found.items() if key not in ("reml", "bayes") and value == value]
    fastest = min(peers, default=np.nan)
    return found | {"× by REML": fastest / found["reml"], "× by default": fastest / found["bayes"]}


def python_peers(name, table):
    """Those that have the family."""
    from mgcv_rust import Gam
    from mssm import models as m

    def terms(columns, is_centred=False):
        return [m.i()] * (not is_centred) + [m.f([column]) for column in columns]

    def by_mssm():
        if name == "cox":
            ordered = table.sort_values("time", ascending=False)
            times, places = np.unique(-ordered.time, return_inverse=True)
            ordered, places = ordered.astype({"y": int}), places.astype(np.int64)
            model = m.GSMM(
                [m.Formula(m.lhs("y"), terms("abc", True), ordered)],
                m.PropHaz(np.arange(len(times))[::-1].copy(), places),
            )
        else:
            formulas = [m.Formula(m.lhs("y"), terms(columns), table) for columns in ("abc", "a")]
            model = m.GAMMLSS(formulas, m.GAMMALS([m.LOG(), m.LOGb(-0.01)]))
        model.fit(progress_bar=False, n_cores=1)

    def by_rust():
        family = {"family": "tw"} if name == "tweedie" else {"family": "ocat", "r": 4}
        Gam(predictors=list("abc"), target="y", **family).fit(table[list("abc")], table.y)

    return {"mssm": by_mssm} if name in ("cox", "gamma_scale") else {"mgcv-rust": by_rust} if name in RUST else {}


RUST = ("tweedie", "ordinal")

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    size = int(sys.argv[2]) if len(sys.argv) > 2 else None
    for family in sys.argv[3:] or RESPONSES:
        is_speed = sys.argv[1] == "speed"
        for rows in ([size] if size else [1000, 100_000]) if is_speed else (200, 2000):
            figures = speed(family, rows) if is_speed else coverage(family, rows, size or 200)
            print(
                f"{family:24}{rows:8,}  " + "  ".join(f"{key} {value:.3g}" for key, value in figures.items()),
                flush=True,
            )
