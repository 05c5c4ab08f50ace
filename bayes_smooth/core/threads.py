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
from typing import Any, NamedTuple, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _controller(with_scipy: bool) -> Any:
    """The search for libraries is slow, so it is repeated only once SciPy has loaded its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _libraries(with_scipy: bool) -> list[tuple[Any, bool]]:
    """Each BLAS, and whether every thread has its own setting of it."""
    found = _controller(with_scipy).select(user_api="blas").lib_controllers
    return [
        (one, one.internal_api == "mkl" or (one.internal_api == "openblas" and one.threading_layer == "openmp"))
        for one in found
    ]


@cache
def _empty_block() -> Any:
    return _controller("scipy.linalg" in sys.modules).select(user_api=[]).limit()


def _set_threads(library: Any, count: int) -> None:
    """Give a library its number of threads, unless the user has a limit in force in another thread.

    threadpoolctl reserves OpenBLAS for the thread that sets it, and ignores all others until that thread leaves its
    outermost block of limits. An empty block therefore ends our claim, and leaves one of the user's as it is.
    """
    with _empty_block():
        library.set_num_threads(count)


def _claimant(library: Any) -> threading.Thread | None:
    """The thread that threadpoolctl has reserved this library for. It has no public way to ask."""
    return getattr(getattr(library, "_SHARED_STATE", None), "controlling_thread", None)


class _Setting(NamedTuple):
    """A library's number of threads before we changed it, and the thread whose limit that was, if it was one."""

    library: Any
    threads: int
    claimant: threading.Thread | None

    def restore(self) -> None:
        """A number that is no longer one, or that another thread has claimed since, is the user's choice and stays."""
        if self.library.num_threads != 1:
            return
        if self.claimant not in (None, threading.current_thread()) and self.claimant is _claimant(self.library):
            self.library.clear_controlling_thread(force=True)
        _set_threads(self.library, self.threads)


class _OneThread(ContextDecorator):
    """Calls may nest, and overlap across threads. The last one out restores the setting."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._depths: dict[int, int] = {}
        # The settings to put back, under the thread that they belong to, or None if to the whole process.
        self._before: dict[int | None, dict[str, _Setting]] = {}
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=self._after_fork
            )

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._lock:
            for library, is_per_thread in _libraries("scipy.linalg" in sys.modules):
                before = self._before.setdefault(thread if is_per_thread else None, {})
                if library.filepath not in before and (count := library.num_threads) != 1:
                    _set_threads(library, 1)
                    if library.num_threads == 1:
                        before[library.filepath] = _Setting(library, count, _claimant(library))
            self._depths[thread] = self._depths.get(thread, 0) + 1

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        with self._lock:
            self._depths[thread] -= 1
            if not self._depths[thread]:
                del self._depths[thread]
                self._restore(thread)
            if not self._depths:
                self._restore(None)

    def _restore(self, owner: int | None) -> None:
        for setting in self._before.pop(owner, {}).values():
            setting.restore()

    def _after_fork(self) -> None:
        """Calls in other threads do not go on in the child, so they will never end."""
        thread = threading.get_ident()
        self._depths = {key: depth for key, depth in self._depths.items() if key == thread}
        self._before = {key: held for key, held in self._before.items() if key in (thread, None)}
        self._lock.release()
        if not self._depths:
            self._restore(None)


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
