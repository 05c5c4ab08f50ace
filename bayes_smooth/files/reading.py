"""A file's columns, by name."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bayes_smooth.core.columns import Column, Kind
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.files.cells import Spelling, read_cells
from bayes_smooth.files.parquet import PARQUET, read_parquet
from bayes_smooth.files.rows import cells_below, sheet_header
from bayes_smooth.files.text import text_header

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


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
    suffix, names = Path(path).suffix.lower(), list(wanted)
    if suffix in PARQUET:
        return read_parquet(path, wanted, optional, spelling)
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if suffix in _WORKBOOKS:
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
    return {name: read_cells(cells, wanted.get(name), spelling) for name, cells in found.items()}
