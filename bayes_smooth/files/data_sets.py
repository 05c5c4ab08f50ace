"""Parquet data that are read a part at a time: a folder of files, or one file too large to read whole."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from bayes_smooth.core.columns import Column, Kind, read_column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.tables import stacked
from bayes_smooth.files.cells import LABELS, OPEN, ColumnCells, Spelling, read_cells
from bayes_smooth.files.parquet import PARQUET, arrow_column, opened, own_names, pandas_notes, read_text

MOST_ROWS_AT_ONCE, _PART_ROWS, _BATCH_ROWS = 20_000_000, 1 << 20, 1 << 17
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def is_streamed(path: str) -> bool:
    if not (Path(path).is_file() and Path(path).suffix.lower() in PARQUET):
        return path != "-" and Path(path).is_dir()
    with opened(path) as (reader, _):
        return bool(reader.metadata.num_rows > MOST_ROWS_AT_ONCE)


def partitions(path: str, wanted: Mapping[str, Kind | None], spelling: Spelling) -> Any:
    """A Dask frame of the `wanted` columns."""
    parts, reader = _data_set(path, wanted, [], spelling)
    try:
        import dask.dataframe
    except ImportError as error:
        raise SmoothError(f'{path} is fitted in parts, which needs Dask: pip install "bayes-smooth[dask]".') from error
    return dask.dataframe.from_map(reader.frame, parts, meta=dict.fromkeys(wanted, float), enforce_metadata=False)


def batches(
    path: str, wanted: Mapping[str, Kind | None], optional: Sequence[str], spelling: Spelling
) -> Iterator[dict[str, Column]]:
    """The `wanted` columns and any `optional` ones, for each run of rows in turn."""
    parts, reader = _data_set(path, wanted, optional, spelling)
    for part in parts:
        yield from reader.batches(part, _BATCH_ROWS)


class Part(NamedTuple):
    """Some row `groups` of a file, which hold its rows from `start` to `stop`."""

    path: str
    groups: range
    start: int
    stop: int


@dataclass(frozen=True)
class PartReader:
    """Reads each file by its own schema. `own` has the stored names, and `whole` the keys that are all integers."""

    own: dict[str, str]
    whole: set[str]
    wanted: Mapping[str, Kind | None]
    spelling: Spelling

    def batches(self, part: Part, size: int) -> Iterator[dict[str, Column]]:
        with opened(part.path) as (reader, schema):
            stored, start = sorted(set(self.own.values()) & set(schema.names)), part.start
            for batch in reader.iter_batches(size, part.groups, stored):
                try:
                    yield {name: self._column(name, batch, schema, part.path, start) for name in self.own}
                except SmoothError as error:
                    raise SmoothError(f"{part.path}: {error}") from error
                start += len(batch)

    def frame(self, part: Part) -> Any:
        import pandas as pd

        found = [pd.DataFrame({k: _series(v) for k, v in one.items()}) for one in self.batches(part, part.stop)]
        return reduce(stacked, found)

    def _column(self, name: str, batch: Any, schema: Any, path: str, start: int) -> Column:
        """From the file if it has the column, or else from its folders' names. Otherwise it is missing there."""
        key, wanted = self.own[name], self.wanted.get(name)
        if key in schema.names:
            return arrow_column(batch[key], schema, key, wanted, self.spelling, start)
        value = self._key(ColumnCells(key, [_keys(path).get(key, "")], [1]), pandas_notes(schema, key), wanted)
        return Column(np.repeat(value.values, len(batch)), value.kind)

    def _key(self, cell: ColumnCells, notes: dict[str, Any], wanted: Kind | None) -> Column:
        """A folder's key has the type that pandas recorded. Without one, it is a label."""
        name, (text,), held = cell.name, cell.texts, notes.get("numpy_type", "").lower()
        if not text:
            return Column(np.full(1, np.nan))
        if held.startswith("timedelta"):
            return read_column(np.array([int(text)], held), name)
        if notes.get("pandas_type", "").startswith(("int", "uint", "float", "decimal", "bool", "date")):
            value = read_column([int(text)], name) if text.isdecimal() else read_cells(cell, None, Spelling("."))
            return replace(value, kind=replace(value.kind, zone=(notes["metadata"] or {}).get("timezone")))
        if name in self.whole and notes.get("pandas_type") != "unicode" and held != "str" and wanted in (LABELS, OPEN):
            return read_cells(cell, LABELS, self.spelling)
        return read_text(cell, wanted, self.spelling)


def _data_set(
    path: str, wanted: Mapping[str, Kind | None], optional: Sequence[str], spelling: Spelling
) -> tuple[list[Part], PartReader]:
    """Its columns are those of any file, and the keys of any folder."""
    parts, names, keys = list[Part](), dict[str, None](), set[tuple[str, str]]()
    for file in _files(path):
        with opened(file) as (reader, schema):
            counts = [reader.metadata.row_group(at).num_rows for at in range(reader.num_row_groups)]
        own_names(schema.names, {}, [*wanted, *optional])  # Refuses two columns of one name.
        names |= dict.fromkeys([*schema.names, *_keys(file)])
        keys |= _keys(file).items()
        parts += _parts(file, counts)
    own = own_names(list(names), wanted, optional)
    if not parts:
        raise SmoothError(f"{path} has no rows. Export the table again.")
    whole = set(names) - {key for key, text in keys if not re.fullmatch(r"0|-?[1-9]\d*|", text)}
    return parts, PartReader(own, whole, wanted, spelling)


def _files(path: str) -> list[str]:
    """In natural order: part.9 comes before part.10."""
    if not Path(path).is_dir():
        return [path]
    files = [file for file in Path(path).rglob("*") if file.suffix.lower() in PARQUET and file.is_file()]
    names = [str(file) for file in files if not any(map(_is_hidden, file.relative_to(path).parts))]
    if not names:
        raise SmoothError(f"{path} is a folder with no Parquet files. Name a file, or a folder of Parquet files.")
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _is_hidden(name: str) -> bool:
    return name[0] == "." or (name[0] == "_" and "=" not in name)


def _keys(file: str) -> dict[str, str]:
    """The text of each key in a path such as year=2024/month=01/part.parquet. A null is empty."""
    pairs = (folder.split("=", 1) for folder in Path(file).parent.parts if "=" in folder)
    return {unquote(key): "" if text == _NULL_KEY else unquote(text) for key, text in pairs}


def _parts(file: str, counts: list[int]) -> Iterator[Part]:
    """Runs of row groups, of which `counts` are the sizes."""
    first = start = stop = 0
    for end, count in enumerate(counts, 1):
        stop += count
        if stop - start >= _PART_ROWS or (end == len(counts) and stop > start):
            yield Part(file, range(first, end), start, stop)
            first, start = end, stop


def _series(column: Column) -> Any:
    import pandas as pd

    if column.kind.name != "factor":
        return column.kind.restore(column.values)
    return pd.Categorical.from_codes(np.nan_to_num(column.values, nan=-1).astype(int), list(column.kind.levels))
