"""Checks where a command will write before it does any work, so that a slip costs neither the fit nor the data."""

import os
import stat
import sys
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TextIO

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.writing import check_writable, real_path
from bayes_smooth.files.parquet import PARQUET


def check_destinations(outputs: Mapping[str, str | None], data: str | None = None, model: str | None = None) -> None:
    """Refuse an output that cannot be written, that is an input, or that is another output, standard output included.

    The keys of `outputs` are what a message calls them. A path of None is not written.
    """
    inputs = _inputs(data, model)
    written: dict[Hashable, str] = {}
    if printed_to := _stream_identity(sys.stdout):
        if printed_to in inputs:
            raise SmoothError(f"Standard output goes to {inputs[printed_to]}. Send it to another file.")
        written[printed_to] = "standard output"
    for name, path in outputs.items():
        if path is None:
            continue
        check_writable(path)
        target = real_path(path)
        # Some file systems ignore case, and a file that does not exist yet cannot show whether this one does.
        identity = _identity(target) or (_identity(target.parent), target.name.casefold())
        if identity in inputs:
            raise SmoothError(f"{path} is {inputs[identity]}, and would be overwritten. Choose another name.")
        if any(_identity(folder) in inputs for folder in target.parents):
            raise SmoothError(f"{path} is inside the data's folder. Choose a place outside {data}.")
        if identity in written:
            raise SmoothError(f"Both {written[identity]} and {name} would write {path}. Give each its own name.")
        written[identity] = name


def _inputs(data: str | None, model: str | None) -> dict[Hashable, str]:
    """What a message calls each file and folder that is read, by its identity."""
    found = [(_identity(real_path(model)), "the model")] if model else []
    if data == "-":
        if sys.stdin is None:
            raise SmoothError("Standard input is closed. Send the data to it, or name their file.")
        found.append((_stream_identity(sys.stdin), "the data"))
    elif data:
        found.append((_identity(Path(data)), "the data"))
        parts = Path(data).rglob("*") if os.path.isdir(data) else ()
        found += [(_identity(part), "part of the data") for part in parts if part.suffix.lower() in PARQUET]
    return {identity: name for identity, name in found if identity}


def _identity(path: Path) -> tuple[int, int] | None:
    """The device and inode, which all of a file's names and links share. None if there is no such file."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _stream_identity(stream: TextIO) -> tuple[int, int] | None:
    """The device and inode of the plain file to which a stream is redirected. None for a pipe or a terminal."""
    try:
        found = os.fstat(stream.fileno())
    except OSError:
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
