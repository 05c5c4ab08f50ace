"""The columns of a Parquet file, as the table that was written had them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from bayes_smooth.core.arrow import as_pandas, has_categories, period_frequency
from bayes_smooth.core.columns import Column, Kind, read_column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.files.cells import AS_WRITTEN, LABELS, OPEN, ColumnCells, Spelling, read_cells
from bayes_smooth.files.rows import positions

PARQUET = (".parquet", ".pq")
_TEXT = ("string", "large_string", "string_view", "binary", "large_binary", "binary_view")


@contextmanager
def refusing_damage(path: str = "The Parquet file") -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError) as error:
        raise SmoothError(f"{path} cannot be read ({error}). Export it again.") from error


@contextmanager
def opened(path: str) -> Iterator[tuple[Any, Any]]:
    """Arrow's reader of the file, which gives all text as distinct values and codes, and the schema as written."""
    from pyarrow.parquet import ParquetFile

    with open(path, "rb") as file, refusing_damage(path):
        schema = (plain := ParquetFile(file)).schema_arrow
        texts = [field.name for field in schema if str(field.type) in _TEXT]
        # In nanoseconds, the timestamps of Spark and Impala wrap around outside the years 1677 to 2262.
        reader = ParquetFile(file, metadata=plain.metadata, read_dictionary=texts, coerce_int96_timestamp_unit="us")
        yield reader, schema


def read_parquet(
    path: str, wanted: Mapping[str, Kind | None], optional: Sequence[str], spelling: Spelling
) -> dict[str, Column]:
    with opened(path) as (reader, schema):
        own = own_names(schema.names, wanted, optional)
        table = reader.read(sorted(set(own.values())))
        return {name: arrow_column(table[key], schema, key, wanted.get(name), spelling) for name, key in own.items()}


def own_names(stored: Sequence[str], wanted: Mapping[str, Kind | None], optional: Sequence[str]) -> dict[str, str]:
    return {name: stored[at] for name, at in positions(stored, list(wanted), optional).items()}


def pandas_notes(schema: Any, name: str) -> dict[str, Any]:
    """What pandas recorded of a column's type, if it wrote the file."""
    return next((one for one in (schema.pandas_metadata or {}).get("columns", ()) if one["name"] == name), {})


def arrow_column(array: Any, schema: Any, name: str, wanted: Kind | None, spelling: Spelling, start: int = 0) -> Column:
    """`start` rows of the file come before `array`. Most of Arrow's exports import pandas, and DLPack does not."""
    from pyarrow import ChunkedArray, types

    array = array.combine_chunks() if isinstance(array, ChunkedArray) else array
    field = schema.field(name)
    if types.is_dictionary(array.type) and str(array.type.value_type) in _TEXT:
        return _text_column(array, field, wanted, spelling, start)
    is_number = (types.is_floating(array.type) or types.is_integer(array.type)) and not period_frequency(field)
    column = read_column(np.from_dlpack(array) if is_number and not array.null_count else as_pandas(array, field), name)
    # Parquet keeps only categories that are text.
    is_factor = has_categories(field) or pandas_notes(schema, name).get("pandas_type") == "categorical"
    return column.as_factor() if is_factor and wanted == OPEN else column


def read_text(cells: ColumnCells, wanted: Kind | None, spelling: Spelling) -> Column:
    """Stored text is labels, as in a data frame. It is read as numbers or dates only where the model needs those."""
    return read_cells(cells, AS_WRITTEN if wanted in (LABELS, OPEN) else wanted, spelling)


def _text_column(array: Any, field: Any, wanted: Kind | None, spelling: Spelling, start: int) -> Column:
    """Each distinct text is read once. A null is one more of them, which is empty."""
    indices, rows = array.indices, np.zeros(len(array.dictionary) + 1, int)
    try:
        texts = [text.decode() if isinstance(text, bytes) else text for text in [*array.dictionary.to_pylist(), ""]]
    except UnicodeError as error:
        raise SmoothError(f"{field.name} holds bytes that are not UTF-8 text. Store it as text or numbers.") from error
    if indices.null_count or not len(indices):
        codes = np.array([-1 if code is None else code for code in indices.to_pylist()], int)
    else:
        codes = np.from_dlpack(indices)
    rows[codes[::-1]] = np.arange(start + len(codes), start, -1)
    distinct = read_text(ColumnCells(field.name, texts, rows.tolist()), wanted, spelling)
    if has_categories(field) and isinstance(next(iter(distinct.kind.levels), None), str):
        distinct = _in_given_order(distinct)
    return Column(distinct.values[codes], distinct.kind, getattr(field.type, "ordered", False))


def _in_given_order(factor: Column) -> Column:
    """The same factor, with its levels in the order in which they first occur."""
    order = list(dict.fromkeys(factor.values[~np.isnan(factor.values)].astype(int).tolist()))
    kind = Kind("factor", tuple(factor.kind.levels[code] for code in order))
    return Column(factor.like(kind, ""), kind)
