import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import bayes_smooth as bs
from bayes_smooth.core.arrays import run
from bayes_smooth.core.threads import one_thread
from tests.data import table


def counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_the_thread_setting_is_put_back():
    bs.fit("y ~ s(a) + s(b)", table(), method="reml")
    with threadpool_limits(2, "blas"):
        before = counts()
        with one_thread:
            bs.fit("y ~ s(a) + s(b)", table(), method="reml").predict()
            assert counts() == {1}
        assert counts() == before


def test_jax_calls_from_several_threads_take_turns():
    def kernel(values):
        inside.append(threading.get_ident())
        time.sleep(0.02)
        assert inside.pop() == threading.get_ident() and not inside
        return values + 1

    inside = []
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda size: run("jax", kernel, np.zeros(size)), range(1, 5)))
    assert [values.sum() for values in found] == [1, 2, 3, 4]
