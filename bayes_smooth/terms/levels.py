"""A column for each level of a factor: `(1|g)`, `(0 + x|g)`, or a fixed factor with very many levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.algebra.banded import Block
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.rows import Rows
from bayes_smooth.formula.calls import RandomEffect
from bayes_smooth.formula.expression import Columns, Expression


@dataclass(frozen=True)
class Levels:
    """A column for each level of a factor, times `slope`.

    `seen` lists the combinations of level codes that occur, when factors are crossed. A `random` factor has one more
    level, which no training row has: its posterior is the population's, so it stands for every unseen level. A
    fixed one has no column for its first level. It `is_sparse` if each level of a larger factor meets few of its own.
    """

    factors: tuple[Expression, ...]
    counts: tuple[int, ...]
    seen: Array
    slope: Expression | None = None
    random: bool = True
    is_sparse: bool = False

    @property
    def variables(self) -> tuple[Expression, ...]:
        return (*self.factors, *self.within)

    @property
    def within(self) -> tuple[Expression, ...]:
        """The variables along which a level's effect changes."""
        return () if self.slope is None else (self.slope,)

    @property
    def count(self) -> int:
        """The number of levels that have columns."""
        return len(self.seen) + (1 if self.random else -1)

    @property
    def each(self) -> int:
        """The number of columns that a level has. They stand side by side."""
        return 1

    @property
    def correlated(self) -> int:
        """The number of a level's first columns whose effects are correlated, or zero."""
        return 0

    @property
    def width(self) -> int:
        return self.count * self.each

    @property
    def penalty_names(self) -> tuple[str, ...]:
        return ("",) * self.random

    def entries(self, columns: Columns, n: int) -> Block:
        level, values = self.level_and_values(columns, n)
        return Block(values, self.width, level * self.each if self.each > 1 else level, np.arange(self.each))

    def level_and_values(self, columns: Columns, n: int) -> tuple[Array, Array]:
        """Each row's level, and its entries in that level's columns."""
        level, values = self.level_of(columns), self.values(columns, n)
        return (level, values) if self.random else (np.maximum(level - 1, 0), values * (level > 0)[:, None])

    def level_of(self, columns: Columns) -> Array:
        """Each row's place among the levels that were `seen`, or else the place after them."""
        level = combined_codes(self.factors, self.counts, columns)
        if len(self.factors) == 1:
            return level
        position = np.minimum(self.seen.searchsorted(level), len(self.seen) - 1)
        return np.where(self.seen[position] == level, position, len(self.seen))

    def values(self, columns: Columns, n: int) -> Array:
        return np.ones((n, 1)) if self.slope is None else self.slope.evaluate(columns)[:, None]

    def rotation(self, gram: Any, centred: bool) -> tuple[Array, Array]:
        return np.eye(self.width), self.penalties()

    def penalties(self) -> Array:
        return np.ones((int(self.random), self.width))


def combined_codes(factors: tuple[Expression, ...], counts: tuple[int, ...], columns: Columns) -> Array:
    codes = [factor.evaluate(columns).astype(np.intp) for factor in factors]
    return np.asarray(np.ravel_multi_index(codes, [count + 1 for count in counts]))


def levels_of(rows: Rows, factors: tuple[Expression, ...], **details: Any) -> Levels:
    """The levels that these rows have, with the other fields of `Levels` as `details`."""
    counts = tuple(len(rows.schema.kind_of(factor).levels) for factor in factors)
    seen = np.unique(combined_codes(factors, counts, rows.sample.columns)) if len(factors) > 1 else np.arange(counts[0])
    return Levels(factors, counts, seen, **details)


def random_levels(rows: Rows, effect: RandomEffect) -> Levels:
    """The source of a random effect's first column, or a refusal if the rows cannot tell its variance."""
    source = levels_of(rows, effect.factors, slope=effect.slope)
    if len(source.seen) < 2:
        raise SmoothError(f"{effect.label} needs at least 2 groups, and has one. Remove it.")
    if len(source.seen) == rows.n and effect.slope is None and rows.schema.family.has_dispersion:
        raise SmoothError(f"Each group of {effect.label} has one row, so it cannot be told from the noise. Remove it.")
    for variable in effect.within:
        if not 1e-50 < abs(variable.evaluate(rows.sample.columns)).max() < 1e50:
            raise SmoothError(
                f"The slope in {effect.label} is zero in every row, or extreme. Rescale it, or remove the term."
            )
    return source
