"""The tables for data beyond memory: python tests/benchmarks/beyond_memory.py [MILLIONS]

Parquet files are fitted on two worker processes of 1 GB each. They take 25 MB for each million rows (100 by default),
in a temporary folder. Subsets are then compared with fits in memory, and with a fit during which a worker is killed.
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from harness import show

import bayes_smooth as bs

TERMS = "s(x0) + s(x1) + g"
SUBSETS = [(1, "y", {}), (1, "y", {"method": "reml"}), (1, "event", {"family": "binomial"}), (1, "uneven", {})]
SUBSETS += [(1, "event", {"family": "binomial", "method": "reml"}), (3, "y", {})]


def simulated(number, n=1_000_000):
    rng = np.random.default_rng(number)
    table = pd.DataFrame({f"x{at}": rng.uniform(size=n) for at in range(2)})
    table["g"] = pd.Categorical.from_codes(rng.integers(3, size=n), list("abc"))
    mean, noise = truth(table), rng.normal(size=n)
    return table.assign(y=mean + noise, uneven=mean + noise * (0.5 + table.x0), event=rng.logistic(size=n) < mean)


def truth(table):
    return np.sin(6 * table.x0) + np.exp(table.x1) + 0.5 * (table.g == "b") - 2


def read(files, response="y"):
    return dd.read_parquet(files, columns=["x0", "x1", "g", response])


def timed(*arguments, **keywords):
    start = time.perf_counter()
    fit = bs.fit(*arguments, **keywords)
    return fit, time.perf_counter() - start


def passes(fit):
    return next(int(note.split()[2]) for note in fit.smoother.notes if note.startswith("Fitted in"))


def gaps(fit, other, new):
    """The largest differences: of estimates in standard errors, and of standard errors as a share."""
    own, theirs = fit.predict(new), other.predict(new)
    estimate, se = (abs(own[name] - theirs[name]) / theirs.se for name in ("estimate", "se"))
    return {"estimate": f"{estimate.max():.1e}", "se": f"{se.max():.1e}"}


def peak_megabytes():
    """Linux only. Unlike `getrusage`, this does not start from the parent's peak."""
    return round(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6)


def whole(client, files, new):
    fit, seconds = timed(f"y ~ {TERMS}", read(files))
    band = fit.predict(new)
    return {
        "rows": f"{fit.n:,}",
        "passes": passes(fit),
        "seconds": seconds,
        "peak MB of a worker": max(client.run(peak_megabytes).values()),
        "peak MB of the client": peak_megabytes(),
        "95% band holds the truth": f"{truth(new).between(band.lower, band.upper).mean():.1%}",
    }


def interrupted(client, files, new):
    """The process is killed without notice, with whatever results it holds. Its nanny then starts another."""
    fit, seconds = timed(f"y ~ {TERMS}", read(files))
    nanny = client.cluster.workers[0]
    victim = nanny.pid
    threading.Timer(seconds / 3, lambda: client.sync(nanny.process.process.kill)).start()
    again = bs.fit(f"y ~ {TERMS}", read(files))
    assert nanny.pid != victim
    row = {"millions": len(files), "response": "y", "method": fit.method, "passes": passes(fit)}
    return row | {"against": "a worker killed"} | gaps(again, fit, new)


def subset(files, new, millions, response, keywords):
    data, formula = read(files[:millions], response), f"{response} ~ {TERMS}"
    fit, twin = (
        bs.fit(formula, data, **keywords),
        bs.fit(formula, pd.concat(map(pd.read_parquet, files[:millions])), **keywords),
    )
    row = {"millions": millions, "response": response, "method": fit.method, "passes": passes(fit)}
    return row | {"against": "in memory"} | gaps(fit, twin, new)


def main(millions=100):
    # Dask's own setting makes the allocator fetch every work array afresh from the system.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    new = simulated(10**6, 2000)
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, f"{number:04}.parquet")) for number in range(max(millions, 10))]
        for number, file in enumerate(files):
            table = simulated(number)
            (table if number == 0 else table[["x0", "x1", "g", "y"]]).to_parquet(file, use_dictionary=["g"])
        settings = {"threads_per_worker": 1, "memory_limit": "1GB", "host": "127.0.0.1", "dashboard_address": None}
        settings |= {"local_directory": folder, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
        with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
            show([whole(client, files[:millions], new)])
            client.restart()
            show([*(subset(files, new, *case) for case in SUBSETS), interrupted(client, files[:10], new)])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
