"""The model file: a zip of a header, the records and their arrays."""

import hashlib
import json
import zipfile
import zlib
from typing import Any

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.writing import as_path, check_writable, replacing
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.storage.coding import Encoder, decode
from bayes_smooth.storage.records import VERSION, built
from bayes_smooth.storage.rowless import without_rows
from bayes_smooth.storage.version_1 import from_version_1

FORMAT = "bayes-smooth model"
# For each version, what makes an object of one of its records.
READERS = {1: from_version_1, VERSION: built}
# The most bytes that each member may unpack to.
LARGEST = {"header.json": 10**4, "records.json": 10**8, "arrays.bin": 4 * 10**9}
MOST_PACKING = 100
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


def write_model(fit: FittedModel, findings: tuple[str, ...], path: Any) -> None:
    """`findings` are the serious ones of the checks, which a file without rows keeps as notes."""
    check_writable(path)
    (encoder := Encoder()).add(without_rows(fit, findings))
    records = json.dumps(encoder.objects, allow_nan=False, separators=(",", ":")).encode()
    _check_size("records.json", len(records))
    _check_size("arrays.bin", encoder.size)
    header = {"format": FORMAT, "version": VERSION, "sha256": _digest(records, *encoder.arrays)}
    # A bare ZipInfo has no time of day, so the same fit gives the same bytes.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(header))
        archive.writestr(zipfile.ZipInfo("records.json"), records)
        with archive.open(zipfile.ZipInfo("arrays.bin"), "w", force_zip64=encoder.size > 2**30) as member:
            for array in encoder.arrays:
                member.write(array.data)


def read_model(path: Any) -> FittedModel:
    """The model in a file of any format version so far, or a refusal that says what is wrong with the file."""
    try:
        with zipfile.ZipFile(as_path(path)) as archive:
            header = json.loads(_member(archive, "header.json"))
            if header["format"] != FORMAT:
                raise ValueError(header["format"])
            if header["version"] > VERSION:
                raise SmoothError(
                    f"{path} is in format version {header['version']}, which is newer than this release's "
                    f"{VERSION}. Upgrade bayes-smooth."
                )
            records, arrays = _member(archive, "records.json"), _member(archive, "arrays.bin")
        if header["sha256"] != _digest(records, arrays):
            raise ValueError("the checksum differs")
        if not isinstance(fit := decode(json.loads(records), arrays, READERS[header["version"]]), FittedModel):
            raise TypeError(type(fit))
    except SmoothError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise SmoothError(f"{path} cannot be opened: {error.strerror}. Check the path.") from error
    except _UNREADABLE + _MALFORMED as error:
        raise SmoothError(
            f"{path} is damaged, or is not a saved model. Copy it again, or save the fit anew."
        ) from error
    return fit


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Never more than its stated size. `write_model` packs nothing, but a user may have zipped the members again."""
    entry = archive.getinfo(name)
    _check_size(name, entry.file_size)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("only deflation can be stopped at the stated size")
    if entry.file_size > MOST_PACKING * entry.compress_size + 10**6:
        raise SmoothError(f"A model file may unpack to {MOST_PACKING} times its size. Save the fit anew, unpacked.")
    with archive.open(entry) as member:
        return member.read(entry.file_size)


def _check_size(name: str, size: int) -> None:
    if size > LARGEST[name]:
        raise SmoothError(
            f"A model file's {name} may unpack to {LARGEST[name]:,} bytes, and this one takes {size:,}. "
            "Use a model with fewer draws, terms or rows."
        )


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()
