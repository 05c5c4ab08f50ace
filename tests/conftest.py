import os

# The matrices are small, and the tests run in several processes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Compiling takes longer than running at these sizes.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ["MPLBACKEND"] = "agg"

import gc
import sys

import pytest
from hypothesis import HealthCheck, settings

# JAX and pytest keep millions of objects, which the usual threshold would walk again and again.
gc.set_threshold(100_000, 20, 100)
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
