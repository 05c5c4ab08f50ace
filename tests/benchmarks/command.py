"""The command, cold, beside an Rscript that does the same with mgcv. Run: python tests/benchmarks/command.py [lidar.csv]

Without a file, 221 simulated rows stand in for the lidar data. Each run is a new process, with Python's bytecode
compiled beforehand, as it is by `pip install` and as R's is.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import seconds, show

FIT = "suppressMessages(library(mgcv)); d <- read.csv('{data}'); m <- {call}; print(summary(m)); saveRDS(m, 'm.rds', compress = FALSE)"
PREDICT = (
    "suppressMessages(library(mgcv)); d <- read.csv('{data}'); p <- predict(readRDS('m.rds'), d, se.fit = TRUE); "
    "write.csv(data.frame(d$range, p$fit, p$se.fit, p$fit - 1.96 * p$se.fit, p$fit + 1.96 * p$se.fit), row.names = FALSE)"
)


def simulated(path, n):
    rng = np.random.default_rng(n)
    x = rng.uniform(390, 720, n)
    y = -0.7 / (1 + np.exp((590 - x) / 20)) + rng.normal(0, 0.02 + 0.13 * ((x - 390) / 330) ** 2)
    pd.DataFrame({"range": x.round(3), "logratio": y.round(8)}).to_csv(path, index=False)
    return path


def race(folder, data, call):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}

    def job(*words):
        return lambda: subprocess.run(words, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)

    program, rows = Path(sys.executable).with_name("bayes-smooth"), len(pd.read_csv(data))
    for name, words, script in (
        ("fit", [data, "logratio ~ s(range)", "--save", "m.bsm"], FIT),
        ("predict", ["m.bsm", data], PREDICT),
    ):
        ours, peer = seconds(job(program, name, *words), job("Rscript", "-e", script.format(data=data, call=call)), budget=5)
        yield {"job": f"{name}, {rows:,} rows", "ours s": ours, "Rscript s": peer, "times faster": peer / ours}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = Path(sys.argv[1]).resolve() if sys.argv[1:] else simulated(folder / "small.csv", 221)
        rows = list(race(folder, small, "gam(logratio ~ s(range), data = d)"))
        large = simulated(folder / "large.csv", 1_000_000)
        show([*rows, *race(folder, large, "bam(logratio ~ s(range, k = 40, bs = 'cr'), data = d, discrete = TRUE)")])
