"""What a forked process inherits and cannot use.

A fork copies the state of every thread, but only the calling thread goes on. JAX then waits for ever for its own
threads, and a lock that another thread held is never released.
"""

import os
import sys
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bayes_smooth.core.errors import SmoothError

# Linux's PF_FORKNOEXEC, among the flags in /proc/self/stat.
_IS_FORKED = 0x40


def _jax_has_started() -> bool:
    """JAX starts its threads with its first array. It has no public way to ask that does not start them."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bool(getattr(bridge, "_backends", None))


def _jax_lost_its_threads() -> bool:
    """Whether JAX, which has started, did so before a fork that came before this module was imported."""
    if sys.platform != "linux":
        import multiprocessing

        return multiprocessing.parent_process() is not None and multiprocessing.get_start_method(True) == "fork"
    with suppress(OSError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        names = (path.read_bytes() for path in Path("/proc/self/task").glob("*/comm"))
        return bool(flags & _IS_FORKED) and not any(b"XLA" in name for name in names)
    return False


class _JaxAccess:
    """Whether this process can use JAX, and whose turn it is."""

    def __init__(self) -> None:
        # Batches of Cholesky factors share XLA's threads, and two calls at once can wait for each other for ever.
        self.turn = threading.RLock()
        self.is_usable = not (_jax_has_started() and _jax_lost_its_threads())

    def require(self, user: str, alternative: str) -> None:
        """Refuse, if `user` would wait for JAX for ever."""
        if not self.is_usable:
            raise SmoothError(
                f"{user} needs JAX, which cannot run in a process that was forked after its parent had used JAX. "
                f'Start the workers with multiprocessing.get_context("spawn"), or {alternative}.'
            )

    def after_fork(self) -> None:
        # A thread that had the turn may have been half way through importing or starting JAX.
        if _jax_has_started() or not self.turn.acquire(blocking=False):
            self.is_usable = False
        self.turn = threading.RLock()


def _free_cached_properties() -> None:
    """Python 3.11 holds a lock, which all instances share, for as long as a cached property is being computed."""
    modules = [module for name, module in sys.modules.items() if module and name.startswith("bayes_smooth.")]
    for owner in {value for module in modules for value in vars(module).values() if isinstance(value, type)}:
        for member in vars(owner).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


jax_access = _JaxAccess()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=jax_access.after_fork)
    if sys.version_info < (3, 12):
        os.register_at_fork(after_in_child=_free_cached_properties)
