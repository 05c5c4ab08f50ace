"""Parquet data that are read a part at a time: a folder of files, or one file too large to read whole."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bayes_smooth.core.columns import Column, Kind
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.files.cells import MISSING, Spelling
from bayes_smooth.files.parquet import PARQUET, arrow_column, own_names, refusing_damage

MOST_ROWS_AT_ONCE, _BATCH_ROWS = 20_000_000, 1 << 17


def is_streamed(path: str) -> bool:
    if not (Path(path).is_file() and Path(path).suffix.lower() in PARQUET):
        return path != "-" and Path(path).is_dir()
    from pyarrow.parquet import read_metadata

    with open(path, "rb") as file, refusing_damage():
        return bool(read_metadata(file).num_rows > MOST_ROWS_AT_ONCE)


def partitions(path: str, names: Sequence[str], spelling: Spelling) -> Any:
    """A Dask frame. Its text is labels, apart from the spellings of a missing value."""
    files = _data_set(path).files
    try:
        import dask.dataframe
    except ImportError as error:
        raise SmoothError(f'{path} is fitted in parts, which needs Dask: pip install "bayes-smooth[dask]".') from error
    data = dask.dataframe.read_parquet(files, index=False, parquet_file_extension=None, blocksize="64MB")
    if not set(names) <= set(data.columns):
        return data
    return data[list(names)].map_partitions(partial(_with_missing, others=spelling.missing))


def batches(
    path: str, wanted: Mapping[str, Kind | None], optional: Sequence[str], spelling: Spelling
) -> Iterator[dict[str, Column]]:
    """As `read_parquet`, for each run of rows in turn."""
    data = _data_set(path)
    with refusing_damage():
        own = own_names(data.schema, wanted, optional)
        for batch in data.to_batches(sorted(set(own.values())), batch_size=_BATCH_ROWS, fragment_readahead=1):
            yield {name: arrow_column(name, batch[key], wanted.get(name), spelling) for name, key in own.items()}


def _with_missing(table: Any, others: tuple[str, ...]) -> Any:
    texts = {name: table[name].str.strip() for name in table.select_dtypes("string")}
    return table.assign(**{k: v.mask(v.str.lower().isin(MISSING) | v.isin(others)) for k, v in texts.items()})


def _data_set(path: str) -> Any:
    """With its files in natural order: part.9 comes before part.10."""
    from pyarrow.dataset import dataset

    files = [file for file in Path(path).rglob("[!._]*") if file.suffix.lower() in PARQUET and file.is_file()]
    names = [str(file) for file in files if not any(part[0] in "._" for part in file.relative_to(path).parts)]
    if not names and Path(path).is_dir():
        raise SmoothError(f"{path} is a folder with no Parquet files. Name a file, or a folder of Parquet files.")
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    with refusing_damage():
        return dataset(names or path, format="parquet", partitioning="hive")
