"""Timing beside the peers. Needs the `benchmark` extra, and `Rscript` on the PATH."""

import json
import math
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

# Each loop runs a line of code, and answers with the seconds that it took and any numbers that it left in `reply`.
_LOOPS = {
    "python": """
import json, sys, time
scope = {}
for line in sys.stdin:
    code, scope["reply"] = compile(json.loads(line), "job", "exec"), ()
    try:
        start = time.perf_counter()
        exec(code, scope)
        print("\\n@done", time.perf_counter() - start, *scope["reply"], flush=True)
    except Exception as error:
        print("\\n@failed", repr(error), flush=True)
""",
    "r": """
local({input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
    code <- parse(text = eval(str2lang(line))); reply <<- NULL; start <- Sys.time()
    tryCatch({
        eval(code, globalenv()); took <- as.numeric(Sys.time()) - as.numeric(start)
        cat("\\n@done", sprintf("%.17g", c(took, reply)), "\\n")
    }, error = function(error) cat("\\n@failed", conditionMessage(error), "\\n"))
    flush(stdout())
}})
""",
}
INTERPRETERS = {"python": (sys.executable, "-c"), "r": ("Rscript", "-e")}


class Failed(Exception):
    """A job raised an error."""


class Clock(NamedTuple):
    """A job that says how long it took, because it ran elsewhere. Infinity means that it was stopped."""

    run: Callable[[], float]
    is_warm: bool = False


def seconds(*jobs, budget=2.0):
    """The median time of each job, warm. The jobs take turns, so that a busy machine slows them all alike.

    Each runs for about `budget` seconds. Its first call only warms it up, unless that was too long to repeat.
    """
    clocks = [job if isinstance(job, Clock) else Clock(partial(_timed, job)) for job in jobs]
    first, times = [clock.run() for clock in clocks], [[] for _ in jobs]
    spent = [one * (clock.is_warm or one > max(4 * budget, 2)) for clock, one in zip(clocks, first, strict=True)]
    while going := [at for at, one in enumerate(spent) if one < budget]:
        for at in going:
            # Short jobs run several times in a row, since the first call after another job finds cold caches.
            burst, start = [], time.perf_counter()
            while len(burst) < 20 and time.perf_counter() < start + budget / 10:
                burst.append(clocks[at].run())
            times[at].append(np.median(burst))
            spent[at] += max(time.perf_counter() - start, times[at][-1])
    return np.array([np.median(later or one) for later, one in zip(times, first, strict=True)])


def _timed(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def process_seconds(words, limit=None, **options):
    """The time of a new process, from start to exit."""
    start = time.perf_counter()
    try:
        done = subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=limit, **options)
    except subprocess.TimeoutExpired:
        return math.inf
    if done.returncode:
        raise Failed(done.stderr.decode()[-300:])
    return time.perf_counter() - start


class Worker:
    """A Python or R process that stays alive between jobs. One that passes its limit is ended, and starts anew."""

    def __init__(self, language, **options):
        self.language, self.options, self.process, self.reply = language, options, None, []

    def run(self, code, limit=3600):
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
            self.process = subprocess.Popen(
                [*INTERPRETERS[self.language], _LOOPS[self.language]], **pipes, **self.options
            )
        deadline = time.perf_counter() + limit
        (alarm := threading.Timer(limit, self.process.kill)).start()
        print(json.dumps(code), file=self.process.stdin, flush=True)
        answer = next((line for line in self.process.stdout if line.startswith("@")), None)
        alarm.cancel()
        was_stopped = time.perf_counter() >= deadline
        if was_stopped or answer is None:
            self.close()
        if was_stopped:
            return math.inf
        if answer is None or answer.startswith("@failed"):
            raise Failed(answer or "the process ended")
        took, *self.reply = map(float, answer.replace("NA", "nan").split()[1:])
        return took

    def close(self):
        if self.process is not None:
            self.process.kill()
            self.process.communicate()
        self.process = None


def r_frame(folder, names):
    """R code that reads `d` from one file of floats for each column."""
    read = f"function(name) readBin(path <- file.path('{folder}', name), 'double', file.size(path) / 8)"
    return f"d <- data.frame(sapply(c({json.dumps(list(names))[1:-1]}), {read}, simplify = FALSE))"


def _r_start(folder, columns):
    for name, values in columns.items():
        np.asarray(values, float).tofile(Path(folder, name))
    return f"suppressMessages(library(mgcv)); {r_frame(folder, columns)}"


def in_r(script, columns):
    """Run R code with the columns as the data frame `d`. Returns the numbers on its last line of output."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.R").write_text(f"{_r_start(folder, columns)}\n{script}\n")
        done = subprocess.run(["Rscript", "job.R"], cwd=folder, capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.splitlines()[-1].split()]


def r_seconds(expression, columns, budget=2.0):
    """As `seconds`, for an R expression."""
    with tempfile.TemporaryDirectory() as folder, closing(Worker("r")) as worker:
        worker.run(_r_start(folder, columns))
        return seconds(Clock(lambda: worker.run(expression)), budget=min(budget, 2))[0]


def markdown(header, lines):
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])


def show(rows):
    def cell(value):
        return "" if pd.isna(value) else f"{value:,.2f}" if isinstance(value, float) else str(value)

    table = pd.DataFrame(rows)
    print(markdown(list(map(str, table)), (map(cell, row) for row in table.itertuples(index=False))))
