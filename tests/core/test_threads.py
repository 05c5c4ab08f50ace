from threadpoolctl import threadpool_info, threadpool_limits

import bayes_smooth as bs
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
