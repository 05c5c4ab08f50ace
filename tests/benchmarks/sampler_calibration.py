"""The long simulation-based calibration. Run: python -m tests.benchmarks.sampler_calibration [REPEATS [CASE ...]]"""

import sys

import numpy as np

from tests.posterior.ranks import CASES, least_p_value, ranks

if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    print(f"{'sampler':26}  least p  in the central 90%  fits that warned")
    for name in sys.argv[2:] or CASES:
        found, warned = ranks(CASES[name], repeats, 1000)
        print(
            f"{name:26}  {least_p_value(found):7.3f}  {np.mean(abs(found - 0.5) < 0.45):18.3f}  {warned:16}", flush=True
        )
