"""Writing a file whole or not at all. Every file that the package writes goes through `replacing`."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from bayes_smooth.core.errors import SmoothError


@contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place, and its permissions, only once it is complete."""
    with _draft_for(path) as (draft, target):
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)


def check_writable(path: Any) -> None:
    """Refuse now a path that `replacing` would refuse after the work. It leaves nothing behind."""
    with _draft_for(path) as (draft, _):
        draft.touch(exist_ok=False)


def as_path(given: Any) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        raise SmoothError(f'A path must be text or a Path, such as "model.bsm", not {given!r:.80}.')
    return Path(os.path.expanduser(given))


def real_path(given: Any) -> Path:
    """Where a path leads, after every symbolic link."""
    return Path(os.path.realpath(as_path(given)))


@contextmanager
def _draft_for(path: Any) -> Iterator[tuple[Path, Path]]:
    """An unused name beside the file that `path` leads to, and that file. Nothing has the first name afterwards."""
    try:
        target = _replaceable(path)
        draft = target.with_name(f".{os.urandom(8).hex()}.part")
        try:
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SmoothError(f"{path} cannot be written: {error.strerror or error}. Choose another place.") from error


def _replaceable(path: Any) -> Path:
    target = real_path(path)
    if not os.path.basename(path) or target.is_dir() or not target.parent.is_dir():
        raise SmoothError(f"{str(path) or 'An empty path'} cannot be written. Name a file in a folder that exists.")
    try:
        mode = as_path(path).stat().st_mode
    except FileNotFoundError:
        # "absent/../name" leads nowhere, though its real path may be a file.
        if not target.exists():
            return target
        raise
    if not stat.S_ISREG(mode):
        raise SmoothError(f"{path} is not a plain file, so it cannot be replaced. Choose another name.")
    # A rename asks only the folder's permission, and the superuser has access to every file.
    if not (mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        raise SmoothError(f"{path} is read-only, so it is not replaced. Choose another name, or make it writable.")
    return target
