"""Delimited text. Python's `csv` splits it, since Arrow's reader lets a stray quote swallow rows."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import chain

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.files.rows import Header, Rows, find_header, likeliest
from bayes_smooth.files.spellings import is_number


def text_header(content: bytes, encoding: str, names: Sequence[str], delimiter: str | None) -> Header:
    """The header under the separator that suits it best. Quotes in the titles above it need not be in order."""
    # The limit is the whole process's, which is the command's own: the library reads no text files.
    csv.field_size_limit(2**31 - 1)
    # A tab comes first, so that a file of one column keeps its decimal commas.
    lines = {one: io.TextIOWrapper(io.BytesIO(content), encoding, newline="") for one in delimiter or "\t,;|"}
    header = likeliest(
        find_header(enumerate(csv.reader(own, delimiter=one, skipinitialspace=True), 1), names, one)
        for one, own in lines.items()
    )
    _check_lines(header.cells, header.number, header)
    return header._replace(rest=_rows_below(header, lines[header.source]))


def _rows_below(header: Header, lines: io.TextIOWrapper) -> Rows:
    reader = csv.reader(lines, delimiter=header.source, skipinitialspace=True, strict=True)
    number, lead = header.number, header.number
    try:
        for number, row in enumerate(reader, header.number + 1):
            if number - reader.line_num != lead:
                lead = number - reader.line_num
                _check_lines(row, number, header)
            yield number, row
    except csv.Error as error:
        raise _stray_quote(number + 1, "does not end with one") from error


def _check_lines(row: list[str], number: int, header: Header) -> None:
    """Two stray quotes can make one valid cell of the rows between them.

    Such a cell shows itself by having, for each line break, most of a row's separators and numbers.
    """
    for cell in row:
        lines = [line.split(header.source) for line in re.split(r"[\r\n]+", cell)]
        breaks = len(lines) - 1
        if not breaks or 2 * cell.count(header.source) < breaks * (len(header.cells) - 1):
            continue
        beside = sum(is_number(other) for other in row if other != cell)
        if 2 * sum(map(is_number, chain(*lines))) > breaks * max(beside, 1):
            raise _stray_quote(number, "takes in lines that look like rows of their own")


def _stray_quote(number: int, problem: str) -> SmoothError:
    return SmoothError(
        f"A cell in row {number} starts with a quote, and {problem}. Close its quote, or remove that. "
        'A quote within a quoted cell is written twice, as in "5"" pipe".'
    )
