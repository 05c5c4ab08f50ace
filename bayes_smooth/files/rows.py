"""Finds the table in a text file or a workbook: its header is the first row that has the names asked for."""

import io
import itertools
import re
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from bayes_smooth.core.errors import SmoothError, one_of, unknown, warn
from bayes_smooth.files.cells import MISSING, ColumnCells

HEADER_SEARCH, _SAMPLE, _FOOTER = 200, 200, 10
_NUMERIC = re.compile(r"\W*\d")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)

Rows = Iterator[tuple[int, list[str]]]


class Header(NamedTuple):
    """The likeliest header of one way to split the file, which is named `source`. `rest` are the rows below it."""

    matches: int
    cells: list[str]
    number: int
    rest: Rows
    source: str


def sheet_header(content: bytes, names: Sequence[str], sheet: str | None) -> Header:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = book.sheet_names if sheet is None else [one_of("sheet", sheet, book.sheet_names)]
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            for title in titles
        }
    except CalamineError as error:
        raise SmoothError(f"The workbook cannot be read ({error}). Save it again, without a password.") from error
    found = [
        find_header(enumerate((list(map(_spelt, row)) for row in rows), 1), names, title)
        for title, rows in sheets.items()
    ]
    if len(whole := [header.source for header in found if header.matches == len(names)]) > 1:
        raise SmoothError(f"The sheets {whole} all have these columns. Choose one with --sheet.")
    return likeliest(found)


def positions(header: Sequence[str], names: Sequence[str], optional: Sequence[str]) -> dict[str, int]:
    present = [name for name in optional if _folded(name) in map(_folded, header)]
    return {name: _position(name, header) for name in (*names, *present)}


def _position(name: str, header: Sequence[str]) -> int:
    """Of the column with this very name, or else with the same name but for case, spaces and underscores."""
    for spell in (str.strip, _folded):
        places = [at for at, cell in enumerate(header) if spell(cell) == spell(name)]
        if len(places) > 1:
            raise SmoothError(f"Columns {places[0] + 1} and {places[1] + 1} are both called {name!r}. Rename one.")
        if places:
            return places[0]
    raise unknown("column", name, (cell.strip()[:60] for cell in header))


def cells_below(header: Header, names: Sequence[str], optional: Sequence[str]) -> dict[str, ColumnCells]:
    """The named columns, without blank rows, a row of units at the top, or totals and notes at the bottom."""
    if not header.cells:
        raise SmoothError("The file is empty, or has no column names. Save the table again, with its names.")
    found, width = positions(header.cells, names, optional), len(header.cells)
    names, places = list(found), list(found.values())
    rows = (item for item in header.rest if "".join(item[1]).strip())
    first = list(itertools.islice(rows, _SAMPLE))
    if len(first) > 1 and _is_units(first[0][1], first[1][1]):
        warn(f"Row {first.pop(0)[0]} is left out: it holds units or notes, and no numbers.")
    numbers, picked, last = [], [], deque[list[str]](maxlen=_FOOTER)
    for number, row in itertools.chain(first, rows):
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise SmoothError(
                    f"Row {number} has {len(row)} cells, and the header has {width}. Put quotes around a value that "
                    f"holds {header.source!r}, or give the separator with --delimiter."
                )
            row += [""] * (width - len(row))
        numbers.append(number)
        last.append(row)
        for place in places:
            picked.append(row[place])
    while width > 1 and len(last) > 1 and _is_footer(last.pop(), [*last, *(row for _, row in first[:-_FOOTER])]):
        warn(f"Row {numbers.pop()} is left out: it is a total or a note below the table.")
    sample = [cell.strip() for _, row in first for cell in row]
    return {
        name: ColumnCells(name, picked[at :: len(names)][: len(numbers)], numbers, sample)
        for at, name in enumerate(names)
    }


def find_header(rows: Rows, names: Sequence[str], source: str) -> Header:
    """The first row that has all the names; failing that, the likeliest, so that the refusal can list its cells."""
    best, wanted = Header(0, [], 0, rows, source), list(map(_folded, names))
    for number, row in itertools.islice(rows, HEADER_SEARCH):
        present = set(map(_folded, row))
        matches = sum(name in present for name in wanted)
        if (matches, _words(row)) > (best.matches, _words(best.cells)):
            best = Header(matches, row, number, rows, source)
        if matches == len(wanted):
            break
    return best


def likeliest(headers: Iterable[Header]) -> Header:
    return max(headers, key=lambda header: (header.matches, len(header.cells)))


def _words(row: Iterable[str]) -> int:
    return sum(bool(cell.strip()) and not _NUMERIC.match(cell) for cell in row)


def _folded(name: str) -> str:
    return re.sub(r"[\s_.\ufeff]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _is_units(row: list[str], below: list[str]) -> bool:
    above_numbers = {at for at, cell in enumerate(below[: len(row)]) if _NUMERIC.match(cell)}
    return not any(map(_NUMERIC.match, row)) and sum(row[at].strip().lower() not in MISSING for at in above_numbers) > 1


def _is_footer(row: list[str], above: list[list[str]]) -> bool:
    """A lone note or a row of totals, unless its label is one that other rows have too."""
    label, *others = filled = [cell.strip() for cell in row if cell.strip()]
    if any(label in map(str.strip, other) for other in above) or label.lower() in MISSING:
        return False
    return bool(_TOTAL.fullmatch(label)) if others else filled == [row[0].strip()] and not _NUMERIC.match(label)


def _spelt(value: Any) -> str:
    """A workbook's cell as text. A fourth decimal keeps 1.234 from looking like a whole number with grouped digits."""
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value))
    if hasattr(value, "total_seconds"):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(value)
