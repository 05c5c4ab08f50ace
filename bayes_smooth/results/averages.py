"""The linear predictor, averaged over rows in which some predictors are set to common values.

The terms that do not read those predictors are summed over the rows once. The others are summed once for each value,
but only over the classes of rows that they can tell apart, of which an additive model has one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_smooth.algebra.arrowhead import Arrow
from bayes_smooth.algebra.border import down, regressed
from bayes_smooth.algebra.design import Design
from bayes_smooth.core.arrays import Array, chunks, sum_by
from bayes_smooth.core.runs import kinds_of, run_starts
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.formula.expression import Columns, keys_of
from bayes_smooth.results.contrasts import gain_of
from bayes_smooth.results.curve_rows import grid_for
from bayes_smooth.results.parts import KeptTerms, term_variables
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.stencils import differenced
from bayes_smooth.terms.layout import Layout


@dataclass(frozen=True)
class WideRows:
    """Rows over all the coefficients, each of which may draw on many levels of a factor kept in blocks.

    It stands in for a dense `Design`, which has one level to a row.
    """

    raw: Array

    @property
    def n(self) -> int:
        return len(self.raw)

    def dense(self) -> "WideRows":
        return self

    def rows(self, chosen: Any) -> "WideRows":
        return WideRows(self.raw[chosen])

    def scaled(self, factors: Array, dtype: Any) -> "WideRows":
        return WideRows((self.raw * factors[:, None]).astype(dtype))

    def times(self, coefficients: Array) -> Array:
        return coefficients[..., : self.raw.shape[1]] @ self.raw.T

    def transposed_matrix(self) -> Array:
        return self.raw.T

    def quadratic(self, covariance: Arrow) -> Array:
        """Each row's variance at one λ, where the levels are independent given the dense coefficients."""
        gain, width = gain_of(covariance), len(covariance.corner)
        grouped = self.raw[:, width:].reshape(self.n, *covariance.blocks.shape[:2])
        carried, by_level = self.raw[:, :width] - down(gain, grouped), grouped.swapaxes(0, 1)
        own = covariance.blocks - regressed(gain, covariance.corner)[1]
        return np.vecdot(carried @ covariance.corner, carried) + np.vecdot(by_level @ own, by_level).sum(0)

    def __iter__(self) -> Iterator[Design]:
        """The designs whose own levels add skewness. There are none, since that averages out over many levels."""
        return iter(())


class Classes(NamedTuple):
    """One of the `rows` for each class, weighted by its share of its stratum; its `strata`; and each row's class."""

    rows: Points
    strata: Array
    of_rows: Array


@dataclass(frozen=True, eq=False)
class RowAverage:
    """Over `rows` whose weights sum to one, with the columns `along` set, and without the `excluded` terms.

    If it `is_relative`, a value is added to each row's own. The rows are in strata, which begin at `starts`. A mean
    is given as a matrix with a row for each stratum: the offset, and then what multiplies each coefficient.
    """

    schema: Schema
    layout: Layout
    along: tuple[str, ...]
    excluded: tuple[str, ...]
    rows: Points
    is_relative: bool = False
    starts: Array = field(default_factory=lambda: np.zeros(1, int))
    predictor: int = 0

    def design(self, quantity: Quantity, columns: Columns, n: int) -> tuple[Any, Array]:
        """The rows and offsets of a linear quantity: the mean over the rows, less any reference, or a derivative."""
        key, against = quantity.columns[0], quantity.reference

        def at(shift: Array) -> Array:
            points = Points({**columns, key: columns[key] + shift}, n)
            return np.vstack([self.moving_means(some)[0] for some in self.batches(points)]).T

        if quantity.derivative:
            grid = grid_for(self.schema, self.layout, quantity)
            means = differenced(self.schema.predictors[key], grid, columns[key], quantity.derivative, at).T
        elif against is not None:
            means = at(np.zeros(n)).T - self.moving_means(Points({key: np.array([against])}, 1))[0]
            means[columns[key] == against] = 0
        else:
            means = at(np.zeros(n)).T
            means = np.pad(means, [(0, 0), (0, max(self.fixed_means.shape[1] - means.shape[1], 0))])
            means[:, : self.fixed_means.shape[1]] += self.fixed_means
        return self._as_rows(means[:, 1:]), means[:, 0]

    def _as_rows(self, matrix: Array) -> Design | WideRows:
        if (width := self.layout.transform.shape[1]) == matrix.shape[1]:
            return Design(matrix)
        count = self.layout.grouped[0].levels.count
        grouped = matrix[:, width:].reshape(len(matrix), count, (matrix.shape[1] - width) // count)
        if ((is_read := grouped.any(2)).sum(1) > 1).any():
            return WideRows(matrix)
        return Design(matrix[:, :width], None, is_read.argmax(1), grouped.sum(1), np.arange(count))

    @property
    def is_additive(self) -> bool:
        """Whether setting the columns moves every row's linear predictor alike."""
        return self.classes.rows.count == len(self.starts)

    def batches(self, points: Points, width: int = 0) -> Iterable[Points]:
        """So few points at a time that their classes, or `width` values for each, take little room."""
        size = max(width, 16 * self.classes.rows.count)
        return map(points.at, chunks(points.count, 1 << 16, least=max((1 << 18) // size, 2)))

    def in_strata(self, strata: Array) -> "RowAverage":
        """With each row in one of these, which are numbered from zero."""
        order = strata.argsort(kind="stable")
        return replace(self, rows=self.rows.at(order), starts=run_starts(strata[order]))

    @cached_property
    def strata(self) -> Array:
        """Each row's stratum."""
        return np.arange(len(self.starts)).repeat(np.diff(self.starts, append=self.rows.count))

    @cached_property
    def shares(self) -> Array:
        """Each stratum's weight."""
        return np.add.reduceat(self.schema.weights_at(self.rows), self.starts)

    @cached_property
    def within(self) -> Array:
        """Each row's share of its stratum."""
        return self.rows.weights / self.shares[self.strata]

    @cached_property
    def classes(self) -> Classes:
        keys = [key for key in self._moving.keys if self.is_relative or key not in self.along]
        first, of_rows = distinct_rows([self.strata, *(self.rows.columns[key] for key in keys)], self.rows.count)
        columns = {key: self.rows.columns[key][first] for key in keys}
        return Classes(
            Points(columns, len(first), weights=np.bincount(of_rows, self.within)), self.strata[first], of_rows
        )

    @cached_property
    def fixed(self) -> tuple[Design, Any]:
        """The design and the offset, in every row, of the terms that stay as they are."""
        part = KeptTerms(self.schema, self.layout, (*self.excluded, *self._moving_labels), self.predictor)
        return part.design(self.rows.columns, self.rows.count)

    @cached_property
    def fixed_means(self) -> Array:
        return _means(*self.fixed, self.strata, len(self.starts), self.within)

    def moving_means(self, points: Points) -> tuple[Array, Design, Any]:
        """Of the other terms, at each point in turn: the strata's means, and the design and offset of the classes."""
        (classes, strata, _), count = self.classes, len(self.starts)
        columns = {key: np.tile(values, points.count) for key, values in classes.columns.items()}
        for key in self.along:
            values = self._values(points.columns, key).repeat(classes.count)
            columns[key] = columns[key] + values if self.is_relative else values
        design, offset = self._moving.design(columns, points.count * classes.count)
        groups = (count * np.arange(points.count)[:, None] + strata).ravel()
        weights = np.tile(self.schema.weights_at(classes), points.count)
        return _means(design, offset, groups, count * points.count, weights), design, offset

    def _values(self, columns: Columns, key: str) -> Array:
        """Where the formula also reads a factor's column as a number, that follows the level."""
        if key in columns:
            return columns[key]
        levels = self.schema.predictors[self.along[0]].kind.levels
        return self.schema.read(list(levels), (key,)).columns[key][columns[self.along[0]].astype(int)]

    @cached_property
    def _moving_labels(self) -> list[str]:
        each = term_variables(self.schema, self.layout).items()
        return [label for label, variables in each if set(self.along) & set(keys_of(variables))]

    @cached_property
    def _moving(self) -> KeptTerms:
        others = (label for label in term_variables(self.schema, self.layout) if label not in self._moving_labels)
        return KeptTerms(self.schema, self.layout, (*self.excluded, *others), self.predictor)


def distinct_rows(columns: Iterable[Array], n: int) -> tuple[Array, Array]:
    """The place of the first row of each kind, in sorted order, and each row's kind."""
    kinds = kinds_of((np.unique(one, return_inverse=True)[1] for one in columns if one.min() < one.max()), n)
    return np.unique(kinds, return_index=True)[1], kinds


def _means(design: Design, offset: Any, groups: Array, count: int, weights: Array) -> Array:
    """For each of `count` groups, the weighted sums of the offset and of every column."""
    sums = [sum_by(groups, offset * weights, count), design.raw_sums_by(groups, count, weights) @ design.transform]
    if design.level is not None:
        cells, size = groups * len(design.levels) + design.level, count * len(design.levels)
        sums.append(sum_by(cells, design.values * weights[:, None], size).reshape(count, -1))
    return np.column_stack(sums)
