"""A file's columns, by name."""

import io
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayes_smooth.core.columns import Column, Kind, read_column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.files.cells import Cells, Spelling, read_cells
from bayes_smooth.files.rows import cells_below, positions, sheet_header, text_header

_WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")


def read_file(
    path: str,
    wanted: Mapping[str, Kind | None],
    optional: Sequence[str],
    spelling: Spelling,
    encoding: str = "utf-8-sig",
    delimiter: str | None = None,
    sheet: str | None = None,
) -> dict[str, Column]:
    """The `wanted` columns, by their kinds for `read_cells`, and any `optional` ones. "-" is standard input."""
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    suffix, names = Path(path).suffix.lower(), list(wanted)
    found: Mapping[str, Cells | Column]
    if suffix in PARQUET:
        found = _parquet(content, names, optional)
    elif suffix in _WORKBOOKS:
        found = cells_below(sheet_header(content, names, sheet), names, optional)
    else:
        try:
            header = text_header(content, encoding, names, delimiter)
            found = cells_below(header, names, optional)
        except (UnicodeError, LookupError) as error:
            raise SmoothError(
                f"{path} cannot be read as {encoding.removesuffix('-sig')} text ({error}). "
                "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
            ) from error
        # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
        spelling = replace(spelling, usual_mark=None) if header.source == ";" else spelling
    return as_columns(found, wanted, spelling)


def as_columns(
    found: Mapping[str, Cells | Column], wanted: Mapping[str, Kind | None], spelling: Spelling
) -> dict[str, Column]:
    return {
        name: read_cells(one, wanted.get(name), spelling) if isinstance(one, Cells) else one
        for name, one in found.items()
    }


def _parquet(content: bytes, names: list[str], optional: Sequence[str]) -> dict[str, Cells | Column]:
    import pyarrow.parquet

    with refusing_damage():
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        own = own_names(file.schema_arrow.names, names, optional)
        table = file.read(sorted(set(own.values())))
    return from_arrow(table, own)


@contextmanager
def refusing_damage() -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError) as error:
        raise SmoothError(f"The Parquet file cannot be read ({error}). Export it again.") from error


def own_names(header: list[str], names: list[str], optional: Sequence[str]) -> dict[str, str]:
    return {name: header[at] for name, at in positions(header, names, optional).items()}


def from_arrow(table: Any, own: dict[str, str]) -> dict[str, Cells | Column]:
    """Columns of text are read as those of any other file."""
    import pyarrow

    return {
        name: Cells(name, table[key].fill_null("").to_pylist(), range(1, len(table) + 1))
        if table[key].type in (pyarrow.string(), pyarrow.large_string())
        else read_column(table[key], name)
        for name, key in own.items()
    }
