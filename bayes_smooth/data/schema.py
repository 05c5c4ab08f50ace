"""What a fit knows of its columns, so that new rows are read as the fitted ones were."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array, chunks
from bayes_smooth.core.columns import NUMBER, Column, Kind, read_column
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.core.tables import column_names, index_of, is_table, read_table
from bayes_smooth.data.responses import trials
from bayes_smooth.families import Family
from bayes_smooth.formula.calls import Formula
from bayes_smooth.formula.expression import Columns, Expression, keys_of, some_rows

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

    @property
    def given_count(self) -> int:
        """The number of rows in a result, which has the incomplete ones too."""
        return self.count if self.present is None else len(self.present)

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
    and `serial` has the keys of the time and the groups of AR(1) errors. `extras` are the columns that those two use,
    and those of any strata.
    """

    formula: Formula
    family: Family
    predictors: dict[str, Predictor]
    weights_name: str | None = None
    mean_weight: float = 1.0
    noise: Formula | None = None
    serial: tuple[str, ...] = ()
    extras: dict[str, Predictor] = field(default_factory=dict)

    def read(self, new: Any, keys: tuple[str, ...] | None = None, with_weights: bool = False) -> Points:
        """A table, or a bare array when there is one predictor. `keys` are the predictors needed; by default, all."""
        wanted = self.predictors if keys is None else keys
        needed = {key: self.predictors.get(key) or self.extras[key] for key in wanted}
        names = tuple(dict.fromkeys(predictor.name for predictor in needed.values()))
        weights = None
        if is_table(new):
            weighted = (keys is None or with_weights) and self.weights_name in column_names(new)
            given, index = read_table(new, (*names, str(self.weights_name)) if weighted else names)
            weights = read_weights(given[str(self.weights_name)]) if weighted else None
            response, counts = self.formula.response, self.formula.trial_names
            if with_weights and response and counts and {*counts} <= {*column_names(new)}:
                weights = trials(response, read_table(new, counts)[0]) * (1 if weights is None else weights)
            unused = next(iter(new.values()), ()) if isinstance(new, Mapping) else new
            count = len(next(iter(given.values())).values if given else unused)
        elif len(names) == 1:
            given, index = {names[0]: read_column(new if np.ndim(new) else [new], names[0])}, index_of(new)
            count = len(given[names[0]].values)
        elif not names:
            given, index, count = {}, index_of(new), np.size(new)
        else:
            raise SmoothError(f"This needs the columns {', '.join(names)}. Pass a table or a mapping with them.")
        columns = {key: coded(given[predictor.name], predictor) for key, predictor in needed.items()}
        return complete_rows(columns, count, index, weights)

    @property
    def known_columns(self) -> dict[str, Predictor]:
        """The `predictors` and the `extras`, by key."""
        return self.extras | self.predictors

    def kind_of(self, variable: Expression) -> Kind:
        """That of its column, or plain numbers if it is worked out from columns."""
        return self.predictors[variable.key].kind if variable.key else NUMBER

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


def read_weights(column: Column) -> Array:
    weights = column.numbers("weights")
    if (bad := (weights < 0) | (weights > LARGEST_VALUE)).any():
        raise SmoothError(f"Weights must be finite and not negative, but one is {weights[bad][0]:g}. Correct it.")
    return weights


def coded(column: Column, predictor: Predictor, refuse: bool = True) -> Array:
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


def complete_rows(columns: dict[str, Array], count: int, index: Any, weights: Array | None) -> Points:
    missing = np.zeros(count, bool)
    for values in columns.values():
        missing |= np.isnan(values)
    if not missing.any():
        return Points(columns, count, None, index, weights)
    present = ~missing
    columns = {key: values[present] for key, values in columns.items()}
    return Points(columns, int(present.sum()), present, index, None if weights is None else weights[present])
