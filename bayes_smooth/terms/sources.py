"""The raw columns of each kind of term, and the change of basis that makes their penalties diagonal."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np

from bayes_smooth.algebra.banded import Block
from bayes_smooth.algebra.diagonal import diagonalise
from bayes_smooth.core.arrays import Array, run_stacked
from bayes_smooth.formula.expression import Columns, Expression
from bayes_smooth.splines.basis import Basis, Roughness
from bayes_smooth.splines.surfaces import ThinPlate


class Source(Protocol):
    @property
    def variables(self) -> tuple[Expression, ...]: ...

    @property
    def width(self) -> int:
        """The number of raw columns."""

    def entries(self, columns: Columns, n: int) -> Block:
        """The entries of n rows that are not zero."""

    def rotation(self, gram: Array, centred: bool) -> tuple[Array, Array]:
        """From the raw columns' Gram matrix: a transform, and the diagonal of each penalty after it."""


def rotate(penalty: Roughness, gram: Array) -> tuple[Array, Array, Array]:
    """`diagonalise`, with the penalty in the user's units. The first new column is constant, and the rest centred."""
    transform, seen, roughness = run_stacked(diagonalise, 3, gram, penalty.root, penalty.free, penalty.rest)
    return transform, seen, np.asarray(penalty.unit)[..., None] * roughness


def _one_penalty(penalty: Roughness, gram: Array, centred: bool) -> tuple[Array, Array]:
    transform, _, roughness = rotate(penalty, gram)
    return transform[:, int(centred) :], roughness[None, int(centred) :]


@dataclass(frozen=True)
class Spline:
    variables: tuple[Expression]
    basis: Basis

    @property
    def width(self) -> int:
        return self.basis.splines.size

    def entries(self, columns: Columns, n: int, derivative: int = 0) -> Block:
        first, values = self.basis.splines.local(self.variables[0].evaluate(columns), derivative)
        return Block(values, self.width, first, np.arange(values.shape[1]))

    def rotation(self, gram: Array, centred: bool) -> tuple[Array, Array]:
        return _one_penalty(self.basis.penalty(), gram, centred)


@dataclass(frozen=True)
class Plate:
    variables: tuple[Expression, ...]
    plate: ThinPlate

    @property
    def width(self) -> int:
        return self.plate.size

    def entries(self, columns: Columns, n: int) -> Block:
        points = np.column_stack([variable.evaluate(columns) for variable in self.variables])
        return Block(self.plate.evaluate(points), self.width)

    def rotation(self, gram: Array, centred: bool) -> tuple[Array, Array]:
        return _one_penalty(self.plate.penalty(), gram, centred)


@dataclass(frozen=True)
class Tensor:
    """Products of cubic splines. The penalty for a margin a is ∫ (∂²f/∂a²)² over the box that holds the data."""

    variables: tuple[Expression, ...]
    bases: tuple[Basis, ...]

    @property
    def width(self) -> int:
        return int(np.prod([basis.splines.size for basis in self.bases]))

    def entries(self, columns: Columns, n: int) -> Block:
        margins = zip(self.variables, self.bases, strict=True)
        return reduce(Block.crossed, (Spline((variable,), basis).entries(columns, n) for variable, basis in margins))

    def rotation(self, gram: Array, centred: bool) -> tuple[Array, Array]:
        # Margins that are orthogonal under the integral, and diagonal in their penalty, make every penalty diagonal.
        roots = [basis.integral_root(0) for basis in self.bases]
        margins = [rotate(basis.penalty(), root.T @ root) for basis, root in zip(self.bases, roots, strict=True)]
        sizes = [seen * np.ptp(basis.splines.breaks) for basis, (_, seen, _) in zip(self.bases, margins, strict=True)]
        transform = reduce(np.kron, [margin[0] for margin in margins])
        penalties = np.array(
            [reduce(np.kron, [*sizes[:at], margin[2], *sizes[at + 1 :]]) for at, margin in enumerate(margins)]
        )
        if not centred:
            return transform, penalties
        # The raw columns sum to one, so taking a number from every coefficient takes it from the function.
        return (transform - gram.sum(0) @ transform / gram.sum())[:, 1:], penalties[:, 1:]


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
