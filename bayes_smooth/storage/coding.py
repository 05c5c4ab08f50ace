"""A fit as a list of plain JSON objects and one run of bytes, and back. Only the types in RECORDS are ever built."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import read_column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.storage.records import MIGRATIONS, RECORDS, VERSION

_NAMES = {kind: name for name, (kind, _) in RECORDS.items()}
_DTYPES = "biufmM"


class Encoder:
    """Each array and record is listed once, after all that it refers to."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[Array] = []
        self.size = 0
        # Holding each value keeps its id from being reused.
        self._places: dict[int, tuple[int, Any]] = {}

    def add(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            return list(map(self.add, value))
        if isinstance(value, Mapping):
            return {"map": [[self.add(key), self.add(item)] for key, item in value.items()]}
        if id(value) not in self._places:
            listed = self._array(value) if isinstance(value, np.ndarray) else self._record(value)
            self._places[id(value)] = len(self.objects), value
            self.objects.append(listed)
        return {"ref": self._places[id(value)][0]}

    def _array(self, array: Array) -> dict[str, Any]:
        array, start = np.asarray(array, array.dtype.newbyteorder("<"), order="C"), self.size
        self.arrays.append(array.reshape(-1).view(np.uint8))
        self.size += array.nbytes
        return {"array": array.dtype.str, "shape": array.shape, "start": start}

    def _record(self, value: Any) -> dict[str, Any]:
        if type(value) not in _NAMES:
            raise SmoothError(f"A model file cannot hold a {type(value).__name__}. Use pickle for this fit.")
        name = _NAMES[type(value)]
        fields = {field: getattr(value, field) for field in RECORDS[name][1].split()}
        if name == "smooth_call":
            fields["options"] = {key: _plain_option(option) for key, option in value.options.items()}
        if name == "rows":
            fields["index"] = _plain_index(value.index)
        return {"record": name, "fields": {field: self.add(item) for field, item in fields.items()}}


def decode(objects: list[dict[str, Any]], arrays: bytes, version: int) -> Any:
    """The last of the objects."""
    built: list[Any] = []

    def value(given: Any) -> Any:
        match given:
            case {"ref": place}:
                return built[place]
            case {"float": text}:
                return float(text)
            case {"map": pairs}:
                return dict(map(value, pairs))
        return tuple(map(value, given)) if isinstance(given, list) else given

    for listed in objects:
        if "array" in listed:
            dtype, shape = np.dtype(listed["array"]), listed["shape"]
            if dtype.kind not in _DTYPES:
                raise TypeError(dtype)
            flat = np.frombuffer(arrays, dtype, math.prod(map(int, shape)), listed["start"])
            built.append(flat.reshape(shape).copy())
            continue
        name, fields = listed["record"], {field: value(item) for field, item in listed["fields"].items()}
        for step in range(version, VERSION):
            name, fields = MIGRATIONS[step](name, fields)
        if name == "rows" and fields["index"] is not None:
            import pandas as pd

            names, labels = fields["index"]
            fields["index"] = pd.Index(labels, tupleize_cols=len(names) > 1).set_names(names)
        built.append(RECORDS[name][0](**fields))
    return built[-1]


def _plain_option(option: Any) -> Any:
    """`smooth()` takes its knots in any container. Dates are kept as days, which it takes too."""
    if option is None or isinstance(option, str | int | float | np.number | np.bool_):
        return option
    column = read_column(option if np.ndim(option) else [np.asarray(option).item()], "an option")
    return list(column.kind.restore(column.values) if column.kind.name == "factor" else column.values)


def _plain_index(index: Any) -> Any:
    """None for the default index, or else its names and labels. A label of an unusual type becomes text."""

    def plain(label: Any) -> Any:
        if isinstance(label, tuple):
            return tuple(map(plain, label))
        return label if label is None or isinstance(label, str | int | float) else str(label)

    if index is None or (index.name is None and getattr(index, "step", 0) == 1 and index.start == 0):
        return None
    is_array = isinstance(index.dtype, np.dtype) and index.dtype.kind in _DTYPES
    return plain(tuple(index.names)), index.to_numpy() if is_array else plain(tuple(index))
