"""Arrays with a row for each of many problems, or with one row that they all share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array


@dataclass(frozen=True)
class Picked:
    """The rows `at` these places of a `table`. They are too large, and too often the same, to be copied out early."""

    table: Array
    at: Array

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, chosen: Any) -> "Picked":
        return Picked(self.table, self.at[chosen])


def take(tree: Any, chosen: Any) -> Any:
    """Some rows of an array, or of each array in nested tuples. A single row is shared, and stays."""
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(take(part, chosen) for part in tree)
    return tree[chosen] if isinstance(tree, (np.ndarray, Picked)) and len(tree) > 1 else tree


def copied_out(record: Any) -> Any:
    """A named tuple, with an array in place of each field that is `Picked`."""
    return record._make(part.table[part.at] if isinstance(part, Picked) else part for part in record)


def one_row(values: Any, row: int) -> Any:
    """One problem's own part of an array. Anything else belongs to all."""
    if isinstance(values, Picked):
        return values.table[values.at[row % len(values)]]
    return values[row % len(values)] if isinstance(values, np.ndarray) else values
