import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import bayes_smooth as bs
from bayes_smooth.core.arrays import run, using_backend
from bayes_smooth.core.threads import one_thread
from tests.simulated import table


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
        found = list(pool.map(using_backend("jax")(lambda size: run(kernel, np.zeros(size))), range(1, 5)))
    assert [values.sum() for values in found] == [1, 2, 3, 4]


@pytest.fixture
def three_threads():
    """BLAS on three threads, with no limit in force."""
    bs.fit("y ~ s(a) + s(b)", table(), method="reml")

    def leave_at(count):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threadpool_limits, count, "blas").result()

    before = max(counts())
    leave_at(3)
    yield
    leave_at(before)


def limited(count):
    with threadpool_limits(count, "blas"):
        return counts()


@pytest.mark.usefixtures("three_threads")
def test_overlapping_calls_restore_the_setting_when_the_first_in_is_not_the_last_out():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(one_thread.__enter__).result()
        second.submit(one_thread.__enter__).result()
        first.submit(one_thread.__exit__).result()
        during = second.submit(counts).result()
        second.submit(one_thread.__exit__).result()
        assert during == {1} and counts() == {3}


@pytest.mark.usefixtures("three_threads")
def test_the_users_limits_work_in_other_threads_during_and_after_a_fit():
    with ThreadPoolExecutor(1) as pool:
        with one_thread:
            assert pool.submit(limited, 2).result() == {2}
        bs.fit("y ~ s(a) + s(b)", table(), method="reml")
        assert pool.submit(limited, 2).result() == {2} and counts() == {3}


@pytest.mark.usefixtures("three_threads")
def test_a_limit_that_ends_during_a_fit_in_another_thread_does_not_come_back():
    with ThreadPoolExecutor(1) as pool:
        with threadpool_limits(2, "blas"):
            pool.submit(one_thread.__enter__).result()
        pool.submit(one_thread.__exit__).result()
        assert counts() == {3}


@pytest.mark.usefixtures("three_threads")
def test_the_users_limit_comes_back_when_the_last_call_ends_in_another_thread():
    with ThreadPoolExecutor(1) as pool, threadpool_limits(2, "blas"):
        with one_thread:
            pool.submit(one_thread.__enter__).result()
        pool.submit(one_thread.__exit__).result()
        assert counts() == {2}
    assert counts() == {3}
