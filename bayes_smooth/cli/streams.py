"""Standard output and standard error, either of which may be closed or full."""

import os
import sys
from typing import TextIO

from bayes_smooth.core.errors import SmoothError


def prepare() -> None:
    """Make standard output buffered UTF-8: without a buffer, a write that is cut short raises no error."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w", errors="replace")  # noqa: SIM115
    if sys.stdout is None:
        raise SmoothError(f"Standard output is closed. To discard the results, send them to {os.devnull}.")
    if sys.stdout is sys.__stdout__:
        sys.stdout = open(1, "w", encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115


def show(text: object, end: str = "\n") -> None:
    """Print a result at once. A reader that has stopped reading raises `BrokenPipeError`."""
    try:
        print(text, end=end, flush=True)
    except OSError as error:
        _abandon(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise SmoothError(f"Standard output cannot be written: {error.strerror}. Send it elsewhere.") from error


def tell(message: str) -> None:
    """Print progress, a warning or an error. The work goes on if it cannot be printed."""
    try:
        print(message, file=sys.stderr, flush=True)
    except OSError:
        _abandon(sys.stderr)


def _abandon(stream: TextIO) -> None:
    """Python flushes once more as it exits, which would fail again."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
