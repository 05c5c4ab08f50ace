"""The columns of a pandas or Polars frame, an Arrow table or a mapping."""

from collections.abc import Mapping
from typing import Any

from bayes_smooth.core.arrow import as_pandas
from bayes_smooth.core.columns import Column, read_column
from bayes_smooth.core.errors import SmoothError, unknown


def read_table(data: Any, names: tuple[str, ...]) -> tuple[dict[str, Column], Any]:
    """The named columns of a frame, a table or a mapping, and its pandas index if it has one."""
    if is_partitioned(data):
        raise SmoothError("Only fit and predict take data in partitions. For this, pass rows that fit in memory.")
    available = column_names(data)
    if hasattr(type(data), "collect"):
        data = data.select([name for name in names if name in available]).collect()
    keys = {str(key): key for key in available}
    columns = {}
    for name in names:
        if name not in keys:
            raise unknown("column", name, keys)
        if len(keys) < len(available) and available.count(keys[name]) > 1:
            raise SmoothError(f"Several columns are named {name!r}. Rename or drop all but one.")
        columns[name] = read_column(_column(data, keys[name]), name)
    if len({len(column.values) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column.values):,}" for name, column in columns.items())
        raise SmoothError(f"The columns differ in length: {lengths}. Give one value of each for every row.")
    sources = [data[keys[name]] for name in names] if isinstance(data, Mapping) else [data]
    indexes = [index for index in map(index_of, sources) if index is not None]
    if any(not index.equals(indexes[0]) for index in indexes[1:]):
        raise SmoothError(
            "The pandas columns have different indexes, so their rows may not match. "
            "Align them first, or pass .to_numpy() to pair them by position."
        )
    return columns, indexes[0] if indexes else None


def _column(data: Any, key: Any) -> Any:
    """An Arrow table keeps part of a column's type in its schema."""
    return as_pandas(data[key], data.field(key)) if hasattr(type(data), "field") else data[key]


def column_names(data: Any) -> list[Any]:
    if isinstance(data, Mapping):
        return list(data)
    if is_table(data):
        if hasattr(type(data), "collect_schema"):
            return list(data.collect_schema())
        return list(data.column_names if hasattr(type(data), "column_names") else data.columns)
    raise SmoothError(
        f"The data must be a pandas or Polars frame, an Arrow table or a mapping of columns, not {type(data).__name__}."
    )


def is_table(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(type(data), "columns")


def is_partitioned(data: Any) -> bool:
    """Whether it is a Dask frame."""
    return hasattr(type(data), "__dask_graph__") and is_table(data)


def index_of(data: Any) -> Any:
    """Of a pandas column or frame. It does not look in the module, which another thread may be importing."""
    is_pandas = hasattr(type(data), "iloc") and any(base.__module__.startswith("pandas") for base in type(data).__mro__)
    return data.index if is_pandas else None


def stacked(first: Any, second: Any) -> Any:
    """The rows of two pandas frames, whose columns may differ in type. No label is rounded to suit another's type."""
    import pandas as pd

    types = {key: _common(first[key].dtype, second[key].dtype) for key in first}
    return pd.concat([first.astype(types), second.astype(types)], ignore_index=True)


def _common(first: Any, second: Any) -> Any:
    """Categories keep their order if one partition has them all. Otherwise they are sorted, as text is."""
    import pandas as pd

    if first.name != "category" or second.name != "category":
        return first if first == second else object
    fewer, more = sorted((second.categories, first.categories), key=len)
    return pd.CategoricalDtype(more if fewer.isin(more).all() else more.union(fewer))
