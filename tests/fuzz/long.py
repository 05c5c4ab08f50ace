"""The long run of the random cases. Run: python tests/fuzz/long.py [CASE [COUNT [FIRST SEED]]]

To see one fault in full, give a count of 1 and its seed.
"""

import signal
import sys
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path

import random_cases as cases

COUNTS = {"awkward_data": 10_000, "long_series": 2_000, "mutated_formula": 100_000, "damaged_model": 100_000}
PATIENCE = 20


def give_up(*_):
    raise AssertionError(f"no answer in {PATIENCE} s of processor time")


def run(name, count=None, first=0):
    outcomes, faults, slowest = Counter(), defaultdict(list), (0, -1)
    signal.signal(signal.SIGPROF, give_up)
    for seed in range(int(first), int(first) + int(count or COUNTS[name])):
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)
        start = time.process_time()
        try:
            outcomes[cases.outcome(getattr(cases, name), seed)] += 1
        except Exception as error:
            if count == "1":
                raise
            places = traceback.extract_tb(error.__traceback__)
            place = [one for one in places if "site-packages" not in one.filename][-1]
            faults[f"{Path(*Path(place.filename).parts[-2:])}:{place.lineno} {error!r:.100}"].append(seed)
        slowest = max(slowest, (time.process_time() - start, seed))
    signal.setitimer(signal.ITIMER_PROF, 0)
    for fault, seeds in sorted(faults.items()):
        print(f"  {len(seeds)} × {fault}, seeds {seeds[:20]}")
    total = sum(map(len, faults.values()))
    print(f"{name}: {dict(outcomes)}, {total} faults, slowest {slowest[0]:.2f} s (seed {slowest[1]})", flush=True)
    return total


if __name__ == "__main__":
    sys.exit(bool(run(*sys.argv[1:]) if sys.argv[1:] else sum(map(run, COUNTS))))
