"""The columns of a Parquet file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from bayes_smooth.core.columns import Column, Kind, read_column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.files.cells import Cells, Spelling, read_cells
from bayes_smooth.files.rows import positions

PARQUET = (".parquet", ".pq")


@contextmanager
def refusing_damage() -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError) as error:
        raise SmoothError(f"The Parquet file cannot be read ({error}). Export it again.") from error


def read_parquet(
    path: str, wanted: Mapping[str, Kind | None], optional: Sequence[str], spelling: Spelling
) -> dict[str, Column]:
    from pyarrow.parquet import ParquetFile

    with open(path, "rb") as file, refusing_damage():
        own = own_names((source := ParquetFile(file)).schema_arrow, wanted, optional)
        table = source.read(sorted(set(own.values())))
    return {
        name: arrow_column(name, table[key].combine_chunks(), wanted.get(name), spelling) for name, key in own.items()
    }


def own_names(schema: Any, wanted: Mapping[str, Kind | None], optional: Sequence[str]) -> dict[str, str]:
    return {name: schema.names[at] for name, at in positions(schema.names, list(wanted), optional).items()}


def arrow_column(name: str, array: Any, wanted: Kind | None, spelling: Spelling) -> Column:
    """Text is read as in any other file. Plain numbers go by DLPack, since Arrow's other exports import pandas."""
    from pyarrow import types

    if types.is_string(array.type) or types.is_large_string(array.type):
        texts = [text or "" for text in array.to_pylist()]
        return read_cells(Cells(name, texts, range(1, len(texts) + 1)), wanted, spelling)
    is_plain = (types.is_floating(array.type) or types.is_integer(array.type)) and not array.null_count
    return read_column(np.from_dlpack(array) if is_plain else array, name)
