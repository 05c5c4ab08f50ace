"""Each test forks a process of its own, whose history it controls."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork.")

PREAMBLE = """
import multiprocessing, threading, numpy as np
rng = np.random.default_rng(0)
x = rng.uniform(size=100)
y = rng.poisson(np.exp(1 + np.sin(6 * x)))

def forked(work):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(work).get(120)

def counts():
    import bayes_smooth as bs
    return bs.smooth(x, y, k=8, family="poisson", method=bs.MCMC(draws=400)).fitted
"""


def passes(script):
    done = subprocess.run([sys.executable, "-c", PREAMBLE + script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def test_numpy_stands_in_for_jax_and_what_needs_jax_is_refused():
    passes("""
import pytest, bayes_smooth as bs
from numpyro.distributions import LogNormal
prior = LogNormal(-6, 2)

def fits(backend):
    curves = np.stack([y, y[::-1]]).astype(float)
    lone = [bs.smooth(x, y, method=method, backend=backend).fitted for method in ("bayes", "reml", "gcv")]
    return [*lone, bs.smooth_many(x, curves, backend=backend).predict(x)["estimate"]]

def work():
    for method in ("nuts", bs.Bayes(priors={"s(x)": prior})):
        with pytest.raises(bs.SmoothError, match="spawn"):
            bs.smooth(x, y, method=method)
    with pytest.raises(bs.SmoothError, match="spawn"):
        bs.Component(x).sample("f", x)
    return [counts(), *fits("jax")]

expected = [counts(), *fits("numpy")]
for got, wanted in zip(forked(work), expected, strict=True):
    np.testing.assert_allclose(got, wanted, rtol=1e-6)
""")


def test_the_user_ran_jax_and_only_the_worker_imports_the_package():
    passes("""
import jax
jax.jit(lambda values: values @ values)(np.eye(300)).block_until_ready()
assert abs(forked(counts).mean() / y.mean() - 1) < 0.05
""")


def test_a_worker_may_start_jax_itself():
    passes("""
import jax

def work():
    from numpyro.distributions import LogNormal
    prior = LogNormal(-6, 2)
    jax.devices()
    import bayes_smooth as bs
    return bs.smooth(x, y, sigma="constant", method=bs.Bayes(priors={"s(x)": prior})).edf

assert forked(work) > 2
""")


def test_a_fork_while_another_thread_is_in_the_middle_of_a_fit():
    passes("""
import functools, scipy.linalg, sys, threadpoolctl, bayes_smooth as bs
from bayes_smooth.core.arrays import using_jax

with threadpoolctl.ThreadpoolController().select(user_api=[]).limit():
    threadpoolctl.threadpool_limits(3, "blas")
inside, leave = threading.Event(), threading.Event()

def pause_in_a_cached_property(frame, *_):
    if frame.f_back.f_code is functools.cached_property.__get__.__code__ and "bayes_smooth" in frame.f_code.co_filename:
        inside.set()
        leave.wait()

def paused():
    with using_jax():
        sys.settrace(pause_in_a_cached_property)
        bs.smooth(x, y, family="poisson", method="reml")

def work():
    return counts(), {one["num_threads"] for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas"}

threading.Thread(target=paused, daemon=True).start()
assert inside.wait(120)
fitted, threads = forked(work)
assert threads == {3} and abs(fitted.mean() / y.mean() - 1) < 0.05
""")
