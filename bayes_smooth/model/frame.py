"""The rows that a model is fitted to, and how new rows are read in the same way."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.columns import NUMBER, Column, Kind, column_names, index_of, is_table, read_column, read_table
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.families import Family
from bayes_smooth.model.expression import Columns, Expression, factor_key, keys_of, some_rows
from bayes_smooth.model.formula import Formula

# Squares of the data, and sums of them, must stay within a float.
LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class Predictor:
    """A column as the fit saw it. A `fixed` factor refuses levels that it has not seen."""

    name: str
    kind: Kind
    low: float
    high: float
    fixed: bool


@dataclass(frozen=True)
class Points:
    """Rows to predict at. `columns` and `weights` hold only the complete rows, which `present` marks (None: all)."""

    columns: Columns
    count: int
    present: Array | None = None
    index: Any = None
    weights: Array | None = None

    def batches(self, width: int) -> Iterator["Points"]:
        return map(self.at, chunks(self.count, width))

    def at(self, rows: Any) -> "Points":
        """Some of the complete rows."""
        weights = None if self.weights is None else self.weights[rows]
        return Points(*some_rows(self.columns, self.count, rows), weights=weights)

    def spread(self, values: Array) -> Array:
        """One row of `values` for each row given, with NaN for the incomplete ones."""
        if self.present is None:
            return values
        full = np.full((len(self.present), *values.shape[1:]), np.nan)
        full[self.present] = values
        return full


@dataclass(frozen=True)
class Schema:
    """All that is needed to read new rows. It holds no training data.

    In its `formula`, every variable that turned out to be a factor is marked as one. `noise` is the formula for log σ,
    and `serial` has the keys of the time and the groups of AR(1) errors. `extras` are the columns that those two use.
    """

    formula: Formula
    family: Family
    predictors: dict[str, Predictor]
    weights_name: str | None = None
    mean_weight: float = 1.0
    noise: Formula | None = None
    serial: tuple[str, ...] = ()
    extras: dict[str, Predictor] = field(default_factory=dict)

    def read(self, new: Any, keys: tuple[str, ...] | None = None, with_noise: bool = False) -> Points:
        """A table, or a bare array when there is one predictor. `keys` are the predictors needed; by default, all."""
        wanted = (*(self.predictors if keys is None else keys), *(self.noise_keys if with_noise else ()))
        needed = {key: self.predictors.get(key) or self.extras[key] for key in wanted}
        names = tuple(dict.fromkeys(predictor.name for predictor in needed.values()))
        weights = None
        if is_table(new):
            weighted = keys is None and self.weights_name in column_names(new)
            given, index = read_table(new, (*names, str(self.weights_name)) if weighted else names)
            weights = _weights(given[str(self.weights_name)]) if weighted else None
            unused = next(iter(new.values()), ()) if isinstance(new, Mapping) else new
            count = len(next(iter(given.values())).values if given else unused)
        elif len(names) == 1:
            given, index = {names[0]: read_column(new if np.ndim(new) else [new], names[0])}, index_of(new)
            count = len(given[names[0]].values)
        else:
            raise SmoothError(f"This needs the columns {', '.join(names)}. Pass a table or a mapping with them.")
        columns = {key: _coded(given[predictor.name], predictor) for key, predictor in needed.items()}
        return _complete(columns, count, index, weights)

    @property
    def noise_keys(self) -> tuple[str, ...]:
        return () if self.noise is None else keys_of(self.noise.variables())

    def weights_at(self, rows: Any) -> Array:
        """Of new observations: their own, or else the mean of those fitted."""
        if rows.weights is None:
            return np.full(rows.count, self.mean_weight)
        return np.where(rows.weights > 0, rows.weights, self.mean_weight)

    def offset(self, columns: Columns) -> Any:
        return sum((offset.evaluate(columns) for offset in self.formula.offsets), 0.0)


@dataclass(frozen=True)
class Frame:
    """The training data: the `used` rows with their `response`, and every row of the `input` that can be predicted.

    With a `whitener` L, the response is L (y − offset).
    """

    schema: Schema
    used: Points
    response: Array
    input: Points
    whitener: Any = None

    @property
    def columns(self) -> Columns:
        return self.used.columns

    @property
    def n(self) -> int:
        return self.used.count

    @property
    def dropped(self) -> int:
        return 0 if self.used.present is None else len(self.used.present) - self.n

    @property
    def weights(self) -> Array:
        return np.ones(self.used.count) if self.used.weights is None else self.used.weights

    @property
    def location(self) -> float:
        """The fit of a constant."""
        return self.schema.family.location(self.response, self.weights)

    def values(self, *variables: Expression) -> Array:
        """Those among which knots are placed, as points if there are several variables. Repeats do not matter."""
        found = [variable.evaluate(self.columns) for variable in variables]
        return found[0] if len(found) == 1 else np.column_stack(found)


def read_frame(
    formula: Formula,
    data: Any,
    family: Family,
    weights: Any = None,
    noise: Formula | None = None,
    serial: tuple[Expression, ...] = (),
) -> Frame:
    """Read the columns that the formula names, and drop rows with a missing value or a zero weight."""
    response = formula.response
    if response is None:
        raise SmoothError(f'{formula.text!r} has no response. Name it before the "~", as in "y ~ s(x)".')
    weights_name = weights if isinstance(weights, str) else None
    others = [*(noise.variables() if noise else ()), *serial]
    names = [name for variable in (response, *formula.variables(), *others) for name in variable.names]
    given, index = read_table(data, tuple(dict.fromkeys([*names, weights_name] if weights_name else names)))
    count = len(given[names[0]].values)
    w = None if weights is None else _weights(given[weights_name] if weights_name else read_column(weights, "weights"))
    if w is not None and len(w) != count:
        raise SmoothError(f"There are {len(w):,} weights for {count:,} rows. Give one for each row.")
    if index is not None and index_of(weights) is not None and not index.equals(weights.index):
        raise SmoothError("The weights' index differs from the data's. Align them, or pass weights.to_numpy().")
    kept = _usable_rows(given, w, count)
    used = (
        given if kept is None else {name: replace(column, values=column.values[kept]) for name, column in given.items()}
    )
    used_weights = w if w is None or kept is None else w[kept]

    formula = _with_factors(formula, given)
    predictors, columns = _predictors(formula.variables(), formula.fixed_variables(), used)
    extras: dict[str, Predictor] = {}
    if others:
        noise = noise and _with_factors(noise, given)
        variables, fixed = (noise.variables(), noise.fixed_variables()) if noise else ([], [])
        extras, more = _predictors([*variables, *serial], fixed, used)
        columns |= more
    y = family.read(evaluated(response, used), response.label, used_weights)
    _extent(y, response.label)
    mean_weight = 1.0 if used_weights is None else used_weights.mean()
    schema = Schema(formula, family, predictors, weights_name, mean_weight, noise, keys_of(serial), extras)
    rows = Points(columns, len(y), kept, index, used_weights)
    if kept is None:
        return Frame(schema, rows, y, rows)
    needed = {key: extras[key] for key in schema.noise_keys} | predictors
    every = {key: _coded(given[predictor.name], predictor, refuse=False) for key, predictor in needed.items()}
    return Frame(schema, rows, y, _complete(every, count, index, w))


def evaluated(variable: Expression, given: Mapping[str, Column]) -> Column:
    if variable.key:
        return given[variable.names[0]]
    return Column(variable.evaluate({name: given[name].numbers(name) for name in variable.names}))


def _usable_rows(given: dict[str, Column], weights: Array | None, count: int) -> Array | None:
    if count == 0:
        raise SmoothError("The data have no rows. Pass at least a few observations.")
    kept = None if weights is None else weights > 0
    for name, column in given.items():
        if math.isnan(column.values.min()):
            present = ~np.isnan(column.values)
            if not present.any():
                raise SmoothError(f"Every value of {name} is missing. Check the column.")
            kept = present if kept is None else kept & present
    if kept is not None and not kept.any():
        raise SmoothError("Every row has a missing value or a zero weight. Check the columns and the weights.")
    return None if kept is None or kept.all() else kept


def _with_factors(formula: Formula, given: dict[str, Column]) -> Formula:
    def marked(variable: Any) -> Any:
        is_factor = variable and variable.operation == "column" and given[variable.label].is_labels(variable.label)
        return Expression(variable.label, "factor", variable.operands) if is_factor else variable

    if not formula.parametric and not any(call.by for call in formula.smooths):
        return formula
    smooths = tuple(replace(call, by=marked(call.by)) for call in formula.smooths)
    return replace(formula, smooths=smooths, parametric=tuple(tuple(map(marked, term)) for term in formula.parametric))


def _predictors(
    variables: list[Expression], fixed: list[Expression], used: dict[str, Column]
) -> tuple[dict[str, Predictor], dict[str, Array]]:
    predictors, columns = {}, {}
    for variable in variables:
        for name in variable.names:
            key = factor_key(name) if variable.operation == "factor" else name
            if key not in columns:
                column = used[name]
                if variable.operation == "factor":
                    column = column.as_factor()
                elif column.kind.name == "factor":
                    column = Column(column.numbers(name), NUMBER)
                columns[key] = column.values
                predictors[key] = Predictor(name, column.kind, *_extent(column.values, name), variable in fixed)
    return predictors, columns


def _extent(values: Array, name: str) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if math.isinf(low) or math.isinf(high):
        raise SmoothError(f"{name} holds an infinite value. Drop that row, or set the value to NaN.")
    if max(-low, high) > LARGEST_VALUE or 0 < high - low < 1 / LARGEST_VALUE:
        raise SmoothError(f"{name} runs from {low:g} to {high:g}, which is too extreme to compute with. Rescale it.")
    return low, high


def _weights(column: Column) -> Array:
    weights = column.numbers("weights")
    if (bad := (weights < 0) | (weights > LARGEST_VALUE)).any():
        raise SmoothError(f"Weights must be finite and not negative, but one is {weights[bad][0]:g}. Correct it.")
    return weights


def _coded(column: Column, predictor: Predictor, refuse: bool = True) -> Array:
    """New values in the fitted coding. Those that cannot be predicted are refused, or else made missing."""
    kind, name = predictor.kind, predictor.name
    values = column.like(kind, name)
    bad = (values == len(kind.levels)) & predictor.fixed if kind.name == "factor" else abs(values) > LARGEST_VALUE
    if not bad.any():
        return values
    if not refuse:
        return np.where(bad, np.nan, values)
    if kind.name != "factor":
        raise SmoothError(f"{name} holds an infinite or extreme value. Drop that row, or set the value to NaN.")
    level = Column(column.values[bad][:1], column.kind).as_factor().kind.levels[0]
    raise SmoothError(f"{name} has the level {level!r}, which the fit did not see. Use one of {kind.levels[:20]}.")


def _complete(columns: dict[str, Array], count: int, index: Any, weights: Array | None) -> Points:
    missing = np.zeros(count, bool)
    for values in columns.values():
        missing |= np.isnan(values)
    if not missing.any():
        return Points(columns, count, None, index, weights)
    present = ~missing
    columns = {key: values[present] for key, values in columns.items()}
    return Points(columns, int(present.sum()), present, index, None if weights is None else weights[present])
