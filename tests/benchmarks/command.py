"""The command, cold, beside an Rscript with mgcv. Run: python tests/benchmarks/command.py [lidar.csv]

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

START = "suppressMessages(library(mgcv)); d <- read.csv('{data}'); "
FIT = START + "print(summary({call}))"
SAVE = START + "saveRDS({call}, 'm.rds', compress = FALSE)"
PREDICT = START + (
    "p <- predict(readRDS('m.rds'), d, se.fit = TRUE); reach <- 1.96 * p$se.fit; "
    "write.csv(data.frame(d$range, p$fit, p$se.fit, p$fit - reach, p$fit + reach), row.names = FALSE)"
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

    def in_r(script):
        return job("Rscript", "-e", script.format(data=data, call=call))

    program, rows = Path(sys.executable).with_name("bayes-smooth"), len(pd.read_csv(data))
    fits = {method: [program, "fit", data, "logratio ~ s(range)", "--method", method] for method in ("bayes", "reml")}
    for ready in (in_r(SAVE), *(job(*words, "--save", method) for method, words in fits.items())):
        ready()
    predictions = [[program, "predict", method, data] for method in fits]
    for name, commands, script in (("fit", fits.values(), FIT), ("predict", predictions, PREDICT)):
        *ours, peer = seconds(*(job(*words) for words in commands), in_r(script), budget=4)
        for method, time in zip(fits, ours, strict=True):
            yield {"job": f"{name}, {rows:,} rows, {method}", "ours s": time, "R s": peer, "times faster": peer / time}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = Path(sys.argv[1]).resolve() if sys.argv[1:] else simulated(folder / "small.csv", 221)
        rows = list(race(folder, small, "gam(logratio ~ s(range), data = d)"))
        large = simulated(folder / "large.csv", 1_000_000)
        show([*rows, *race(folder, large, "bam(logratio ~ s(range, k = 40, bs = 'cr'), data = d, discrete = TRUE)")])
