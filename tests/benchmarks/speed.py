"""Time every feature beside its fastest peer, and print the tables of docs/performance.md.

Run: python tests/benchmarks/speed.py [WORD ...] [--rows 100 10000] [--warm] [--page docs/performance.md]

With words, only the jobs whose name or section holds one of them are run. R needs mgcv, lme4, gamm4, locfit and gam.
"""

import argparse
import math
import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import tables
from harness import INTERPRETERS, Clock, Failed, Worker, process_seconds, r_frame, seconds
from races import SECTIONS
from samples import sample

OURS, PYTHON = "bayes_smooth", ("bayes_smooth", "mgcv_rust", "fastlowess")
# In seconds: the longest that one of our calls may take, and the least that a peer is given.
LONGEST, LEAST_PATIENCE = 40, 2
ONLY_FOR_GROWTH, MOST_COLD_ROWS = 100_000, 10_000
# Enough to hide JAX's own arrays, but exact for NumPy's, and free of what earlier jobs left in the heap.
TRACED = "import tracemalloc; tracemalloc.start()\n{}\nreply = tracemalloc.get_traced_memory()[1:]; tracemalloc.stop()"


@dataclass
class Timing:
    """One side at one size. With `is_bound` it was stopped after `seconds`. `cold` is by interface."""

    name: str
    seconds: float = math.nan
    is_bound: bool = False
    error: float = math.nan
    peak: float = math.nan
    cold: dict = field(default_factory=dict)
    uses_jax: bool = False


class Entrant:
    """One side of a race, with the data of one size."""

    def __init__(self, side, folder, names, workers):
        self.side, self.folder, self.names, self.limit = side, folder, names, LONGEST
        self.language, self.timing = "python" if side.library in PYTHON else "r", Timing(side.name)
        # The peers are quickest with one BLAS thread, and the command's compiled code must not outlive a cold run.
        self.environment = os.environ | {"MPLBACKEND": "agg", "JAX_ENABLE_COMPILATION_CACHE": "false"}
        self.environment |= {} if side.library == OURS else {"OPENBLAS_NUM_THREADS": "1"}
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self.worker = workers.setdefault((side.library, side.name), Worker(self.language, env=self.environment))

    def opening(self, from_csv):
        """Code that loads the library and the data."""
        if self.language == "r":
            libraries = "".join(f"suppressMessages(library({name})); " for name in self.side.library.split())
            factors = "".join(f"d${name} <- factor(d${name}); " for name in {"g", "id"} & set(self.names))
            data = "d <- read.csv('data.csv')" if from_csv else r_frame(self.folder, self.names)
            rows = "rows <- seq(1, nrow(d), max(nrow(d) %/% 200, 1)); new <- d[rows, ]"
            return f"setwd('{self.folder}'); m <- estimate <- NULL; {libraries}{data}; {factors}{rows}"
        text = "np.loadtxt('data.csv', delimiter=',', skiprows=1, ndmin=2).T"
        return f"""import os, numpy as np, {self.side.library}{" as bs" * (self.side.library == OURS)}
os.chdir('{self.folder}'); fit = m = None; estimate = ()
d = dict(zip({self.names}, {text if from_csv else f"map(np.fromfile, {self.names})"}))
n = len(d[{self.names[0]!r}]); rows = np.arange(0, n, max(n // 200, 1)); new = {{key: d[key][rows] for key in d}}"""

    def warm(self, form="{}"):
        """Infinity if it was stopped or failed, which leaves its timing as it is to be reported."""
        try:
            if self.side.before and self.worker.run(self.side.before, max(self.limit, 5)) == math.inf:
                return math.inf
            took = self.worker.run(form.format(self.side.code), self.limit)
        except Failed as failure:
            return self._failed(failure)
        if took == math.inf:
            self.timing.seconds, self.timing.is_bound = self.limit, True
        return took

    def cold(self, interface):
        side, limit = self.side, self.limit + LEAST_PATIENCE
        if interface == "command":
            words = [Path(sys.executable).with_name("bayes-smooth"), *side.command]
        else:
            ending = "import sys; 'jax' in sys.modules and open('jax', 'w')" * (side.library == OURS)
            script = [self.opening(True), side.before * (interface == "script"), side.code, ending]
            words = [*INTERPRETERS[self.language], "\n".join(filter(None, script))]
        try:
            took = process_seconds(words, limit, cwd=self.folder, env=self.environment)
        except Failed as failure:
            return self._failed(failure)
        with suppress(FileNotFoundError):
            (self.folder / "jax").unlink()
            self.timing.uses_jax = True
        return took

    def _failed(self, failure):
        print(f"  {self.side.name or 'ours'} failed: {failure}".rstrip(), file=sys.stderr)
        return math.inf


def write_data(root, race, n):
    """A folder with the columns that the race names: a file of floats for each, and tables of them all."""
    columns, truth = sample(n)
    words = re.findall(r"\w+", race.ours[0].before + " " + race.ours[0].code)
    names = [name for name in columns if name in words]
    (folder := root / str(n)).mkdir(exist_ok=True)
    for name in names:
        columns[name].tofile(folder / name)
    if n <= MOST_COLD_ROWS or race.is_cold:
        table = pd.DataFrame({name: columns[name].round(8) for name in names})
        table.to_csv(folder / "data.csv", index=False)
        table.to_parquet(folder / "data.parquet")
    return folder, names, next(truth[name] for name in names if name in truth)[:: max(n // 200, 1)]


def time_warm(race, n, ours, peers, truth):
    budget = 2.0 if race.targets and race.ours[0].name != "auto" else 0.2
    for one in ours + peers:
        one.worker.run(one.opening(False))
    first = {}
    for one in ours:
        first[one] = one.warm(TRACED if (is_traced := n >= ONLY_FOR_GROWTH) else "{}")
        one.timing.peak = one.worker.reply[0] if is_traced and first[one] < math.inf else math.nan
    done = [took for took in first.values() if took < math.inf] or [0]
    for one in peers:
        wanted = 1.5 * max(race.targets) * max(done) if race.targets else max(5 * min(done), 2.5 * max(done))
        one.limit = min(max(wanted / one.side.scale, LEAST_PATIENCE * 5 * budget), LONGEST)
    # A long call is not repeated: tracing it made little difference.
    going = [one for one in ours if first[one] < (5 if is_traced else LONGEST)] + peers
    found = first | dict(zip(going, seconds(*(Clock(one.warm) for one in going), budget=budget), strict=True))
    for one, took in found.items():
        if took < math.inf:
            one.timing.seconds = took * one.side.scale
            one.worker.run("reply <- estimate" if one.language == "r" else "reply = np.asarray(estimate).tolist()")
            if one.worker.reply:
                one.timing.error = np.sqrt(np.mean((one.worker.reply - truth) ** 2))


def time_cold(ours, peers):
    """Once each. Of the peers that load the same library, only the one that was quickest warm."""
    finished = sorted((one for one in peers if not one.timing.is_bound), key=lambda one: -one.timing.seconds)
    for one in (*ours, *{one.side.library: one for one in finished if one.timing.seconds > 0}.values()):
        if one.timing.seconds > 0 and not one.timing.is_bound:
            one.timing.cold["script"] = one.cold("script")
            if one.side.command or one.language == "r":
                one.timing.cold["command"] = one.cold("command") if one.side.command else one.timing.cold["script"]


def time_commands(ours, peers):
    for one in ours + peers:
        if one.side.before:
            one.worker.run(f"{one.opening(False)}\n{one.side.before}")
    clocks = [Clock(lambda one=one: one.cold("command" if one in ours else "peer")) for one in ours + peers]
    for one, took in zip(ours + peers, seconds(*clocks, budget=0.5), strict=True):
        one.timing.seconds = took if took < math.inf else math.nan


def run(race, options, root, workers):
    """The timings of our sides and of the peers', at each size. A side that has no hope there is left out."""
    found, sides, rivals = {}, race.ours, race.peers
    for n in (n for n in race.sizes if not options.rows or n in options.rows):
        folder, names, truth = write_data(root, race, n)
        ours, peers = (
            [Entrant(side, folder, names, workers) for side in group]
            for group in (sides, rivals * (n != ONLY_FOR_GROWTH))
        )
        if race.is_cold:
            time_commands(ours, peers)
        elif ours:
            time_warm(race, n, ours, peers, truth)
            if n <= MOST_COLD_ROWS and not options.warm and race not in SECTIONS["targets"]:
                time_cold(ours, peers)
        found[n] = [{one.side.name: one.timing for one in group} for group in (ours, peers)]
        if n >= MOST_COLD_ROWS:
            sides = [one.side for one in ours if one.timing.seconds < LONGEST / 10]
            times = {
                one.side: one.timing.seconds for one in peers if one.timing.seconds > 0 and not one.timing.is_bound
            }
            rivals = [side for side in times if times[side] < 2 * min(times.values())] if peers else rivals
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rows", nargs="+", type=int, help="only these sizes")
    parser.add_argument("--warm", action="store_true", help="leave out the cold runs")
    parser.add_argument("--page", type=Path, help="also put the tables into this page, in place of its own")
    options, workers, results = parser.parse_args(), {}, {section: [] for section in SECTIONS}
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as root:
        for section, races in SECTIONS.items():
            for race in races:
                if any(word in f"{section} {race.name}" for word in options.words or [""]):
                    results[section] += (rows := tables.rows(race, run(race, options, Path(root), workers)))
                    for row in rows:
                        print(f"{time.perf_counter() - start:4.0f} s", tables.progress(row), file=sys.stderr)
        for worker in workers.values():
            worker.close()
    print(text := tables.page(results))
    if options.page:
        before, _, after = options.page.read_text().split(tables.MARK)
        options.page.write_text(tables.MARK.join([before, f"\n\n{text}\n", after]))


if __name__ == "__main__":
    main()
