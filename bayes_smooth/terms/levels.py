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
    fixed one has no column for its first level.
    """

    factors: tuple[Expression, ...]
    counts: tuple[int, ...]
    seen: Array
    slope: Expression | None = None
    random: bool = True

    @property
    def variables(self) -> tuple[Expression, ...]:
        return self.factors if self.slope is None else (*self.factors, self.slope)

    @property
    def width(self) -> int:
        return len(self.seen) + (1 if self.random else -1)

    @property
    def penalty_names(self) -> tuple[str, ...]:
        return ("",) * self.random

    def entries(self, columns: Columns, n: int) -> Block:
        level = combined_codes(self.factors, self.counts, columns)
        if len(self.factors) > 1:
            position = np.minimum(self.seen.searchsorted(level), len(self.seen) - 1)
            level = np.where(self.seen[position] == level, position, len(self.seen))
        values = np.ones(n) if self.slope is None else self.slope.evaluate(columns)
        if not self.random:
            level, values = np.maximum(level - 1, 0), values * (level > 0)
        return Block(values[:, None], self.width, level, np.arange(1))

    def rotation(self, gram: Any, centred: bool) -> tuple[Array, Array]:
        return np.eye(self.width), self.penalties()

    def penalties(self) -> Array:
        return np.ones((int(self.random), self.width))


def combined_codes(factors: tuple[Expression, ...], counts: tuple[int, ...], columns: Columns) -> Array:
    codes = [factor.evaluate(columns).astype(np.intp) for factor in factors]
    return np.asarray(np.ravel_multi_index(codes, [count + 1 for count in counts]))


def levels_of(rows: Rows, factors: tuple[Expression, ...], **details: Any) -> Levels:
    """The levels that these rows have, with the other fields of `Levels` as `details`."""
    counts = tuple(len(rows.schema.predictors[str(factor.key)].kind.levels) for factor in factors)
    seen = np.unique(combined_codes(factors, counts, rows.sample.columns)) if len(factors) > 1 else np.arange(counts[0])
    return Levels(factors, counts, seen, **details)


def random_levels(rows: Rows, effect: RandomEffect) -> Levels:
    """The source of a random effect, or a refusal if the rows cannot tell its variance."""
    source = levels_of(rows, effect.factors, slope=effect.slope)
    if len(source.seen) < 2:
        raise SmoothError(f"{effect.label} needs at least 2 groups, and has one. Remove it.")
    if len(source.seen) == rows.n and effect.slope is None and rows.schema.family.has_dispersion:
        raise SmoothError(f"Each group of {effect.label} has one row, so it cannot be told from the noise. Remove it.")
    if effect.slope is not None and not 1e-50 < abs(effect.slope.evaluate(rows.sample.columns)).max() < 1e50:
        raise SmoothError(
            f"The slope in {effect.label} is zero in every row, or extreme. Rescale it, or remove the term."
        )
    return source
