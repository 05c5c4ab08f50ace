"""Runs a command. Results go to standard output, and everything else to standard error."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from bayes_smooth.cli import streams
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
    try:
        streams.prepare()
        try:
            return run(sys.argv[1:])
        finally:
            # argparse leaves its help in the buffer.
            streams.show("", end="")
    except BrokenPipeError:
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except SmoothError as error:
        streams.tell(f"error: {error}")
        return MISTAKE


def run(words: Sequence[str]) -> int:
    # These load NumPy, which must come after the settings in `main`.
    from bayes_smooth.cli import commands
    from bayes_smooth.cli.arguments import parser

    options = parser().parse_args(words or ["--help"])
    with warnings.catch_warnings():
        warnings.simplefilter("default", SmoothWarning)
        warnings.showwarning = lambda message, *_, **__: streams.tell(f"warning: {message}")
        try:
            return getattr(commands, options.command)(options)
        except BrokenPipeError:
            raise
        except OSError as error:
            streams.tell(f"error: {error.filename or 'Input'}: {error.strerror or error}. Check the path.")
        except SmoothError as error:
            streams.tell(f"error: {error}")
    return MISTAKE
