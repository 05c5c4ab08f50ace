"""Settings and imports are global, so these run in processes of their own."""

import json
import os
import subprocess
import sys

from numpy.testing import assert_allclose

SETTINGS = {
    "JAX_DEFAULT_PRNG_IMPL": "rbg",
    "JAX_THREEFRY_PARTITIONABLE": "0",
    "JAX_LEGACY_PRNG_KEY": "error",
    "JAX_DEBUG_KEY_REUSE": "1",
    "JAX_NUMPY_RANK_PROMOTION": "raise",
    "JAX_NUMPY_DTYPE_PROMOTION": "strict",
    "JAX_DEFAULT_MATMUL_PRECISION": "BF16_BF16_F32",
    "JAX_DEBUG_NANS": "1",
    "JAX_DEBUG_INFS": "1",
    "JAX_DISABLE_JIT": "1",
}
SCRIPT = """
import json, sys
if is_unusual := sys.argv[1] == "unusual":
    import arviz
import jax, numpy as np, bayes_smooth as bs
from numpyro.distributions import Gamma
from numpyro.handlers import trace

prior = bs.EdfPrior(Gamma(8.0, 1.0))
if is_unusual:
    jax.config.update("jax_transfer_guard", "disallow")
before = dict(jax.config.values)
rng = np.random.default_rng(0)
x = rng.uniform(size=80)
y = rng.poisson(np.exp(2 + np.sin(6 * x)))
with trace() as sites:
    fits = [
        bs.smooth(x, y, k=8, sigma="constant", method=bs.NUTS(draws=200, chains=2, priors={"s(x)": prior})),
        bs.smooth(x, y, k=8, family="poisson", method=bs.Bayes(draws=400)),
    ]
assert not sites and jax.config.values == before
print(json.dumps([fit.fitted.tolist() for fit in fits]))
"""


def fitted(kind, settings):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, kind], env=os.environ | settings, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_samplers_ignore_the_users_settings_and_handlers_and_an_earlier_import_of_arviz(tmp_path):
    # A program is compiled again only if the settings have changed it.
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert_allclose(fitted("unusual", SETTINGS | cache), fitted("usual", cache), rtol=1e-9)
