"""Timing beside the peers. Needs the `benchmark` extra, and `Rscript` on the PATH."""

import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd


def seconds(*jobs, budget=2.0):
    """The median time of each job, warm. The jobs take turns, so that a busy machine slows them all alike."""
    for job in jobs:
        job()
    times, deadline = [], time.perf_counter() + budget * len(jobs)
    while len(times) < 3 or time.perf_counter() < deadline:
        times.append([_best_of_a_burst(job) for job in jobs])
    return np.median(times, axis=0)


def _best_of_a_burst(job):
    """Short jobs run several times in a row, since the first call after another job finds cold caches."""
    times = []
    while len(times) < 20 and sum(times) < 0.1:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return np.median(times)


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def in_r(script, columns):
    """Run R code with the columns as the data frame `d`. Returns the numbers on its last line of output."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.bin")
        np.array(list(columns.values()), float).tofile(path)
        rows, names = len(next(iter(columns.values()))), ", ".join(f"'{name}'" for name in columns)
        values = f"readBin('{path}', 'double', {rows * len(columns)})"
        load = f"d <- data.frame(matrix({values}, {rows})); names(d) <- c({names})"
        Path(folder, "job.R").write_text(f"suppressMessages(library(mgcv))\n{load}\n{script}\n")
        done = subprocess.run(["Rscript", "job.R"], cwd=folder, capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.splitlines()[-1].split()]


def r_seconds(expression, columns, repeats=5):
    """The median time of an R expression, after one call to warm up."""
    timed = f"replicate({repeats}, {{start <- Sys.time(); job(); as.numeric(Sys.time() - start, units = 'secs')}})"
    return in_r(f"job <- function() {{{expression}}}; invisible(job()); cat(median({timed}), '\\n')", columns)[0]


def show(rows):
    print(pd.DataFrame(rows).to_string(index=False, float_format=lambda value: f"{value:,.2f}", na_rep=""))
