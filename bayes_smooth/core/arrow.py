"""Arrow and Polars columns as pandas columns, with nothing lost on the way."""

import json
from typing import Any

_PERIOD, _EXTENSION = b"pandas.period", b"ARROW:extension:"


def as_pandas(given: Any, field: Any = None) -> Any:
    """`field` is the column's entry in the schema of its Arrow table, if it has one."""
    import pandas as pd
    import pyarrow as pa

    if hasattr(type(given), "to_arrow") and hasattr(type(given), "dtype"):
        if str(given.dtype) in ("Int128", "UInt128", "Object"):
            return pd.Series(given.to_list(), dtype=object)
        table = (given.cast(str) if str(given.dtype) == "Categorical" else given).to_frame().to_arrow()
        given, field = table[0], table.field(0)
    if not isinstance(given, pa.Array | pa.ChunkedArray):
        return given.to_pandas()
    if field is not None and pa.types.is_dictionary(given.type) and not has_categories(field):
        return given.to_pandas().astype(object)
    if frequency := period_frequency(field):
        ordinals = given.fill_null(pd.NaT.value).to_numpy()
        return pd.Series(pd.PeriodIndex.from_ordinals(ordinals, freq=frequency))
    # Left to itself, Arrow turns integers with a null into floats, which merges long ones.
    is_exact = pa.types.is_integer(given.type) and given.null_count
    return given.to_pandas(types_mapper=pd.ArrowDtype if is_exact else None)


def has_categories(field: Any) -> bool:
    """Whether a column has categories in an order that somebody chose. Those of a Polars Categorical are in none."""
    is_from_polars = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
    return hasattr(field.type, "index_type") and not is_from_polars


def period_frequency(field: Any) -> str | None:
    """Of a column of periods that Arrow holds as bare counts, as it does until pandas has made the type known."""
    notes = getattr(field, "metadata", None) or {}
    is_bare = notes.get(_EXTENSION + b"name") == _PERIOD and str(field.type) == "int64"
    return json.loads(notes[_EXTENSION + b"metadata"])["freq"] if is_bare else None
