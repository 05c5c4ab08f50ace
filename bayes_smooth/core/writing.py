"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from bayes_smooth.core.errors import SmoothError


@contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place, and its permissions, only once it is complete."""
    target = Path(os.path.realpath(as_path(path)))
    if target.exists() and not target.is_file():
        raise SmoothError(f"{path} is not a plain file, so it cannot be replaced. Choose another name.")
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with open(draft, "xb") as file:
            try:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
                file.close()
                os.replace(draft, target)
            finally:
                file.close()
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise SmoothError(f"{path} cannot be written: {error.strerror}. Choose another place.") from error


def as_path(given: Any) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        raise SmoothError(f'A path must be text or a Path, such as "model.bsm", not {given!r:.80}.')
    return Path(os.path.expanduser(given))
