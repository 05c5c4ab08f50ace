"""One line of progress at a terminal, for any call that lasts over two seconds. Elsewhere nothing is written."""

import inspect
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeVar

Shown = TypeVar("Shown", bound=Callable[..., Any])
# In seconds: before anything is shown, and between one showing and the next.
_PATIENCE, _PAUSE = 2.0, 0.25


@dataclass(eq=False)
class Task:
    """Some work in hand. If it has a `unit`, then `done` of those are finished, out of `total` if that is not zero."""

    name: str
    unit: str = ""
    total: int = 0
    done: int = 0
    start: float = field(default_factory=time.monotonic)

    def line(self) -> str:
        from tqdm import tqdm

        elapsed = time.monotonic() - self.start
        if not self.unit:
            return f"{self.name}: {tqdm.format_interval(elapsed)}"
        return tqdm.format_meter(self.done, self.total or None, elapsed, prefix=self.name, unit=f" {self.unit}")


class _Line:
    """Shows the outermost task that counts its work, or else the outermost. Its thread ends when there is none."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._tasks: list[Task] = []
        self._is_watched, self._width = False, 0

    def add(self, task: Task) -> None:
        with self._lock:
            self._tasks.append(task)
            if not self._is_watched:
                threading.Thread(target=self._watch, name=__name__, daemon=True).start()
                self._is_watched = True

    def remove(self, task: Task) -> None:
        with self._lock:
            self._tasks = [other for other in self._tasks if other is not task]
            if self._width and not self._tasks:
                self._write("")

    def _watch(self) -> None:
        while True:
            time.sleep(_PAUSE)
            with self._lock:
                if not self._tasks:
                    self._is_watched = False
                    return
                if time.monotonic() - self._tasks[0].start > _PATIENCE:
                    self._write(next((task for task in self._tasks if task.unit), self._tasks[0]).line())

    def _write(self, text: str) -> None:
        """Over the last line. The work goes on if the terminal has gone."""
        with suppress(OSError, ValueError):
            print(f"\r{text:{self._width}}", end="\r", file=sys.stderr, flush=True)
        self._width = len(text)


_line = _Line()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_line.reset)


def _is_at_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False


@contextmanager
def working(name: str, unit: str = "", total: int = 0) -> Iterator[Task]:
    """A task for the length of a block, which may add to its `done` and `total`."""
    task = Task(name, unit, total)
    try:
        if _is_at_terminal():
            _line.add(task)
        yield task
    finally:
        _line.remove(task)


def shows_progress(public: Shown) -> Shown:
    """For a public function; or for a class, in which it marks each public method and cached property."""
    if isinstance(public, type):
        for name, member in list(vars(public).items()):
            if isinstance(member, cached_property) and not name.startswith("_"):
                vars(member)["func"] = shows_progress(member.func)
            elif inspect.isfunction(member) and (name == "__repr__" or not name.startswith("_")):
                setattr(public, name, shows_progress(member))
        return public

    @wraps(public)
    def shown(*arguments: Any, **keywords: Any) -> Any:
        if not _is_at_terminal():
            return public(*arguments, **keywords)
        with working(f"Working on {public.__name__.strip('_')}"):
            return public(*arguments, **keywords)

    return shown  # type: ignore[return-value]
