"""Threads: the package shares out rows itself, and keeps BLAS on one thread until it is done.

The matrices here are small. NumPy and SciPy each bring a pool of threads that spin while they wait, and when the two
pools, or another program, compete for the cores, a fit of five milliseconds takes a second.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ContextDecorator
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _libraries(with_scipy: bool) -> list[Any]:
    """The search is slow, so it is repeated only once SciPy has loaded its own library."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _OneThread(ContextDecorator):
    """Calls may nest, and overlap across threads. The last one out restores the setting."""

    def __init__(self) -> None:
        self._lock, self._depth = threading.Lock(), 0
        self._before: dict[str, tuple[Any, int]] = {}

    def __enter__(self) -> None:
        with self._lock:
            for library in _libraries("scipy.linalg" in sys.modules):
                if library.filepath not in self._before:
                    self._before[library.filepath] = library, library.num_threads
                    library.set_num_threads(1)
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            while self._before and not self._depth:
                library, count = self._before.popitem()[1]
                library.set_num_threads(count)


one_thread = _OneThread()
# Set within a task of another scheduler, which has already shared out the cores.
is_task = ContextVar("is_task", default=False)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, on the processor's cores. Results come in order, so sums of them do not depend on how many there are."""
    items = list(items)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if min(len(items), cores) < 2 or is_task.get() or threading.current_thread().name.startswith(__name__):
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    # NumPy keeps its handling of floating-point errors in the context.
    context = copy_context()
    with ThreadPoolExecutor(min(len(items), cores, 8), __name__) as pool:
        yield from pool.map(lambda item: context.copy().run(work, item), items)
