"""The user's curves, from a matrix or a long table, laid end to end."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Column, Kind, read_column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.tables import index_of, read_table
from bayes_smooth.data.schema import LARGEST_VALUE
from bayes_smooth.many.rows import CurveRows, filled_runs, positions_by


@dataclass(frozen=True)
class Curves:
    """Curve i has the values from starts[i] up to starts[i + 1].

    They came from the `places` of a long table with `shape[0]` rows, or else from a matrix of that `shape`.
    """

    names: Any
    starts: Array
    x: Array
    kind: Kind
    y: Array
    weights: Array | None
    shape: tuple[int, ...]
    places: Array | None = None
    shared_x: Any = None

    def __len__(self) -> int:
        return len(self.starts) - 1

    def arguments(self, curve: int) -> dict[str, Any]:
        """The x, y and weights that `smooth` takes for one curve."""
        own = slice(self.starts[curve], self.starts[curve + 1])
        weights = None if self.weights is None else self.weights[own]
        return {"x": Column(self.x[own], self.kind), "y": self.y[own], "weights": weights}

    @cached_property
    def _used(self) -> tuple[Array, Array]:
        """The positions of the values that are not dropped, by curve and then by x, and where each curve's begin."""
        is_used = ~np.isnan(self.x + self.y) & (self.weights is None or self.weights > 0)
        order = np.arange(len(self.y))
        if self.places is None:
            x = self.x.reshape(self.shape) if self.shared_x is None else self.shared_x.values
            order = (x.argsort(kind="stable") + self.starts[:-1, None]).ravel()
        if is_used.all():
            return order, self.starts
        kept = is_used[order].nonzero()[0]
        return order[kept], kept.searchsorted(self.starts)

    @cached_property
    def counts(self) -> Array:
        """The number of each curve's usable values."""
        return np.diff(self._used[1])

    def by_design(self, curves: Array) -> list[Array]:
        """Sets of these curves with the same x, weights and gaps."""
        used, starts = self._used
        if self.shared_x is not None and self.weights is None and len(used) == len(self.y):
            return [curves]
        design = self.x[used] if self.weights is None else np.column_stack([self.x, self.weights])[used]
        ends = zip(starts[curves].tolist(), starts[curves + 1].tolist(), strict=True)
        return [curves[own] for own in positions_by(design[start:end].tobytes() for start, end in ends).values()]

    def positions(self, curves: Array) -> Array:
        """Where these curves' usable values stand, sorted by x. Each row is filled up with its last position."""
        used, starts = self._used
        return used[filled_runs(starts[curves], self.counts[curves])[0]]

    def rows(self, curves: Array, is_shared: bool) -> CurveRows:
        positions, designs = self.positions(curves), slice(1 if is_shared else None)
        n = self.counts[curves[designs], None]
        weights = (np.arange(n.max()) < n) * (1.0 if self.weights is None else self.weights[positions[designs]])
        return CurveRows(curves, self.y[positions], self.x[positions[designs]], weights, n)

    def mean_weights(self, curves: Array) -> Array:
        """The mean weight of each of these curves, as a column."""
        rows = self.rows(curves, self.weights is None)
        return rows.weights.sum(1, keepdims=True) / rows.n

    def as_given(self, values: Array) -> Array:
        """One number for each value of y, in the shape and order of the input."""
        if self.places is None:
            return values.reshape(self.shape)
        spread = np.full(self.shape, np.nan)
        spread[self.places] = values
        return spread


def read_curves(x: Any, y: Any, groups: Any, weights: Any, data: Any) -> Curves:
    given = {"x": x, "y": y, "groups": groups, "weights": weights}
    if data is not None:
        names = {role: name for role, name in given.items() if isinstance(name, str)}
        columns, _ = read_table(data, tuple(names.values()))
        given |= {role: columns[name] for role, name in names.items()}
    elif any(isinstance(value, str) for value in given.values()):
        raise SmoothError("Columns can be named only with a table. Pass it as data=, or pass the columns themselves.")
    curves = _from_matrix(given) if groups is None else _from_table(given)
    if not len(curves.y):
        raise SmoothError("There are no curves, or they have no points. Pass at least one curve.")
    for name, values in (("x", curves.x), ("y", curves.y), ("weights", curves.weights)):
        if values is not None and (bad := (abs(values) > LARGEST_VALUE) | (name == "weights" and values < 0)).any():
            owner = curves.names[curves.starts.searchsorted(at := bad.argmax(), "right") - 1]
            raise SmoothError(f"Curve {owner} has {values[at]:g} in {name}. Correct that value, or set it to NaN.")
    return curves


def _from_matrix(given: dict[str, Any]) -> Curves:
    shape = _shape(given["y"], "y")
    if len(shape) != 2:
        raise SmoothError(
            f"y must have a row for each curve, but has shape {shape}. Use groups= for a long table, and smooth() for "
            "one curve."
        )

    def flat(name: str) -> Column:
        own = _shape(values := given[name], name)
        if own not in (shape, shape[1:]):
            raise SmoothError(f"y has shape {shape}, so {name} needs {shape[1:]} or the same. It has {own}.")
        column = _numeric(read_column(values if len(own) == 1 else np.asanyarray(values).reshape(-1), name), name)
        return Column(np.tile(column.values, shape[0]), column.kind) if len(own) == 1 else column

    x, y, weights = flat("x"), flat("y").values, None if given["weights"] is None else flat("weights").values
    names = range(shape[0]) if index_of(given["y"]) is None else index_of(given["y"])
    shared = Column(x.values[: shape[1]], x.kind) if len(_shape(given["x"], "x")) == 1 else None
    return Curves(names, np.arange(shape[0] + 1) * shape[1], x.values, x.kind, y, weights, shape, None, shared)


def _numeric(column: Column, name: str) -> Column:
    """A factor whose levels are numbers becomes those numbers."""
    return Column(column.numbers(name), column.kind if column.kind.name != "factor" else Kind())


def _shape(values: Any, name: str) -> tuple[int, ...]:
    try:
        return np.shape(values.values if isinstance(values, Column) else values)
    except ValueError as error:
        raise SmoothError(f"The rows of {name} differ in length. Pad them with NaN, or use groups=.") from error


def _from_table(given: dict[str, Any]) -> Curves:
    """A row without a group belongs to no curve. Each curve is sorted by x."""
    given = {name: values for name, values in given.items() if values is not None}
    columns, _ = read_table(given, tuple(given))
    groups = columns.pop("groups").as_factor()
    columns = {name: _numeric(column, name) for name, column in columns.items()}
    x = columns["x"]
    places = np.lexsort((x.values, groups.values))[: np.count_nonzero(~np.isnan(groups.values))]
    starts = groups.values[places].searchsorted(np.arange(len(groups.kind.levels) + 1))
    own = {name: column.values[places] for name, column in columns.items()}
    return Curves(groups.kind.levels, starts, own["x"], x.kind, own["y"], own.get("weights"), x.values.shape, places)
