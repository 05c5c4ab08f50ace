"""A fit as a list of plain JSON objects and one run of bytes, and back. Only the types in RECORDS are ever built."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.storage.record import ARRAY_KINDS
from bayes_smooth.storage.records import RECORDS

_BY_KIND = {kind: record for record in RECORDS.values() for kind in record.kinds}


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
        if type(value) not in _BY_KIND:
            raise SmoothError(f"A model file cannot hold a {type(value).__name__}. Use pickle for this fit.")
        record = _BY_KIND[type(value)]
        return {"record": record.name, "fields": {name: self.add(take(value)) for name, take in record.fields.items()}}


def decode(objects: list[dict[str, Any]], arrays: bytes, build: Callable[[str, dict[str, Any]], Any]) -> Any:
    """The last of the objects. `build` makes one from a record's name and fields."""
    found: list[Any] = []

    def value(given: Any) -> Any:
        match given:
            case {"ref": place}:
                return found[place]
            case {"float": text}:
                return float(text)
            case {"map": pairs}:
                return dict(map(value, pairs))
        return tuple(map(value, given)) if isinstance(given, list) else given

    for listed in objects:
        if "array" in listed:
            dtype, shape = np.dtype(listed["array"]), listed["shape"]
            if dtype.kind not in ARRAY_KINDS:
                raise TypeError(dtype)
            flat = np.frombuffer(arrays, dtype, math.prod(map(int, shape)), listed["start"])
            found.append(flat.reshape(shape).copy())
            continue
        found.append(build(listed["record"], {field: value(item) for field, item in listed["fields"].items()}))
    return found[-1]
