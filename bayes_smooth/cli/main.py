"""Runs a command. Results go to standard output, and everything else to standard error."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from bayes_smooth.core.errors import SmoothError, SmoothWarning

MISTAKE, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def main() -> int:
    """The command as a process of its own, which may change what a library must not."""
    # Most of a short run is imports. Starting BLAS's threads, and searching new modules for garbage, add to them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ["MPLBACKEND"] = "agg"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "bayes-smooth")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
    warnings.filterwarnings("ignore", ".*persistent compilation cache")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    return status


def run(words: Sequence[str]) -> int:
    # These load NumPy, which must come after the settings in `main`.
    from bayes_smooth.cli import commands
    from bayes_smooth.cli.arguments import parser

    options = parser().parse_args(words or ["--help"])
    with warnings.catch_warnings():
        warnings.simplefilter("default", SmoothWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        try:
            return getattr(commands, options.command)(options)
        except BrokenPipeError:
            raise
        except OSError as error:
            print(f"error: {error.filename or 'Output'}: {error.strerror or error}. Check the path.", file=sys.stderr)
        except SmoothError as error:
            print(f"error: {error}", file=sys.stderr)
    return MISTAKE
