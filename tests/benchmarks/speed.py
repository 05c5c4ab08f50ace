"""Time every feature beside its fastest peer, and print the tables.

Run: python tests/benchmarks/speed.py [WORD ...] [--rows 100 10000] [--cold none] [--page docs/performance.md]

With words, only the jobs whose name or section holds one of them are run. R needs mgcv, lme4, gamm4, scam,
qgam, locfit and gam.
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
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tables
from harness import INTERPRETERS, Clock, Failed, Worker, process_seconds, r_frame, seconds
from races import SECTIONS
from samples import sample

OURS, PYTHON = "bayes_smooth", ("bayes_smooth", "mgcv_rust", "fastlowess", "mssm")
# In seconds: the longest that one of our calls may take, and the least that a peer is given.
LONGEST, LEAST_PATIENCE = 30, 4
ONLY_FOR_GROWTH = 100_000
# Tracing misses JAX's arrays. It is exact for NumPy's, whatever earlier jobs have left in the heap.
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

    @property
    def is_done(self):
        return self.seconds > 0 and not self.is_bound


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
            factors = "".join(
                f"d${name} <- factor(d${name}); " for name in {"g", "id", "subject", "patient"} & set(self.names)
            )
            data = "d <- read.csv('data.csv')" if from_csv else r_frame(self.folder, self.names)
            rows = "rows <- seq(1, nrow(d), max(nrow(d) %/% 200, 1)); new <- d[rows, ]"
            return f"setwd('{self.folder}'); m <- estimate <- NULL; {libraries}{data}; {factors}{rows}"
        text = "np.loadtxt('data.csv', delimiter=',', skiprows=1, ndmin=2).T"
        return f"""import os, numpy as np, {self.side.library}{" as bs" * (self.side.library == OURS)}
os.chdir('{self.folder}'); fit = m = None; estimate = ()
d = dict(zip({self.names}, {text if from_csv else f"map(np.fromfile, {self.names})"}))
n = len(d[{self.names[0]!r}]); rows = np.arange(0, n, max(n // 200, 1)); new = {{key: d[key][rows] for key in d}}"""

    def opens(self):
        """Whether the library loads. A peer that is not installed is reported, and left out."""
        try:
            return self.worker.run(self.opening(False)) < math.inf
        except Failed as failure:
            return self._failed(failure) < math.inf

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
        """A new process: the "command", or a whole "script", or one that starts "after" the side's `before`."""
        side, limit = self.side, LONGEST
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


def write_data(root, race, n, with_tables):
    """A folder with the columns that the race names: a file of floats for each, and tables of them all."""
    columns, truth = sample(n)
    words = re.findall(r"\w+", race.ours[0].before + " " + race.ours[0].code)
    names = [name for name in columns if name in words]
    (folder := root / str(n)).mkdir(exist_ok=True)
    for name in names:
        columns[name].tofile(folder / name)
    if with_tables:
        table = pd.DataFrame({name: columns[name].round(8) for name in names})
        table.to_csv(folder / "data.csv", index=False)
        table.to_parquet(folder / "data.parquet")
    return folder, names, next(truth[name] for name in names if name in truth)[:: max(n // 200, 1)]


def time_warm(race, n, ours, peers, truth):
    is_target, is_traced = race in SECTIONS["targets"], n >= ONLY_FOR_GROWTH
    for one in ours:
        one.worker.run(one.opening(False))
    peers = [one for one in peers if one.opens()]
    first = {}
    for one in ours:
        first[one] = one.warm(TRACED if is_traced else "{}")
        one.timing.peak = one.worker.reply[0] if is_traced and first[one] < math.inf else math.nan
    done = [took for took in first.values() if took < math.inf] or [0]
    for one in peers:
        one.limit = LONGEST if is_target else min(max(5 * min(done), 2.5 * max(done), LEAST_PATIENCE), LONGEST / 2)

    def turn(one):
        """A peer need not finish once it has taken half as long again as another."""
        took = one.warm()
        for other in peers if one in peers else ():
            other.limit = min(other.limit, max(1.5 * took, 1)) if other is not one else other.limit
        return took

    # A long call is not repeated, so its time includes the tracing.
    going = [one for one in ours if first[one] < (5 if is_traced and not is_target else LONGEST)] + peers
    times = seconds(*(Clock(partial(turn, one), one in ours) for one in going), budget=2 if is_target else 0.15)
    for one, took in (first | dict(zip(going, times, strict=True))).items():
        if took < math.inf and one.worker.process:
            one.timing.seconds, one.timing.is_bound = took * one.side.scale, False
            one.worker.run("reply <- estimate" if one.language == "r" else "reply = np.asarray(estimate).tolist()")
            if one.worker.reply:
                one.timing.error = np.sqrt(np.mean((one.worker.reply - truth) ** 2))


def time_cold(ours, peers, interface):
    """Once each. Of the peers that load the same library, only the one that was quickest warm."""
    ours = [one for one in ours if one.timing.is_done and (interface == "script" or one.side.command)]
    peers = [one for one in peers if one.timing.is_done and (interface == "script" or one.language == "r")]
    quickest = {one.side.library: one for one in sorted(peers, key=lambda one: -one.timing.seconds)}
    for one in (*ours, *quickest.values()) if ours else ():
        one.timing.cold[interface] = one.cold(interface if one in ours else "script")


def time_processes(ours, peers):
    for one in ours + peers:
        if one.side.before:
            one.worker.run(f"{one.opening(False)}\n{one.side.before}")
    clocks = [Clock(partial(one.cold, "command" if one.side.command else "after"), True) for one in ours + peers]
    for one, took in zip(ours + peers, seconds(*clocks, budget=0.4), strict=True):
        one.timing.seconds = took if took < math.inf else math.nan


def interfaces(race, n, choice):
    """The cold runs. To save time, "some" takes each job as a script at one size, and as a command at the next."""
    if choice == "none" or race in SECTIONS["targets"]:
        return []
    if choice == "all":
        return ["script", "command"]
    return ["script"] if race in SECTIONS["backends"] else {100: ["script"], 10_000: ["command"]}.get(n, [])


def run(race, options, root, workers):
    """The timings of our sides and of the peers', at each size. A side that has no hope there is left out."""
    found, sides, rivals = {}, race.ours, race.peers
    is_small = options.large is not None and race.name not in options.large and race not in SECTIONS["targets"]
    sizes = [n for n in race.sizes if n < ONLY_FOR_GROWTH or not is_small]
    for n in (n for n in sizes if not options.rows or n in options.rows):
        cold = interfaces(race, n, options.cold)
        folder, names, truth = write_data(root, race, n, with_tables=race.is_cold or cold)
        ours, peers = (
            [Entrant(side, folder, names, workers) for side in group]
            for group in (sides, rivals * (n != ONLY_FOR_GROWTH))
        )
        if race.is_cold:
            time_processes(ours, peers)
        elif ours:
            time_warm(race, n, ours, peers, truth)
            for interface in cold:
                time_cold(ours, peers, interface)
        found[n] = [{one.side.name: one.timing for one in group} for group in (ours, peers)]
        now = {one.side: one.timing.seconds for one in ours + peers if one.timing.is_done}
        if n >= 10_000:
            sides = [side for side in sides if now.get(side, math.inf) < LONGEST / 4]
        if n >= 10_000 and peers:
            # bam gains on the others as the rows grow.
            best = min(
                (side for side in rivals if side.name != "bam"), key=lambda side: now.get(side, math.inf), default=None
            )
            rivals = [side for side in rivals if side.name == "bam" or (side == best and side in now)] or [best]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rows", nargs="+", type=int, help="only these sizes")
    parser.add_argument("--large", nargs="*", help="past 10,000 rows, only the targets and the jobs with these names")
    parser.add_argument("--cold", choices=("none", "some", "all"), default="some", help="which cold runs")
    parser.add_argument("--page", type=Path, help="also put the targets' table into this page, in place of its own")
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
    print(tables.page(results))
    if options.page:
        before, _, after = options.page.read_text().split(tables.MARK)
        options.page.write_text(tables.MARK.join([before, f"\n\n{tables.target_table(results['targets'])}\n", after]))


if __name__ == "__main__":
    main()
