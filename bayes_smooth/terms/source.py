"""What every kind of term provides: its raw columns, and a change of basis that makes its penalties diagonal."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayes_smooth.algebra.banded import Block
from bayes_smooth.algebra.diagonal import diagonalise
from bayes_smooth.core.arrays import Array, refusing_overflow, run_stacked
from bayes_smooth.data.rows import Rows
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.formula.expression import Columns, Expression
from bayes_smooth.splines.basis import Roughness


class Source(Protocol):
    """The functions of a term, before they are centred or multiplied by a `by` variable."""

    @property
    def variables(self) -> tuple[Expression, ...]: ...

    @property
    def width(self) -> int:
        """The number of raw columns."""

    @property
    def penalty_names(self) -> tuple[str, ...]:
        """A name for each of its penalties, which is shown only if there are several."""

    def entries(self, columns: Columns, n: int) -> Block:
        """The entries of n rows that are not zero."""

    def rotation(self, gram: Array, centred: bool) -> tuple[Array, Array]:
        """From the raw columns' Gram matrix: a transform, and the diagonal of each penalty after it.

        Their shapes are (raw columns, new columns) and (penalties, new columns). A `centred` term has no constant.
        """


class Size(NamedTuple):
    """The size of a smooth that is left to the data, in the units of its kind, such as knots.

    `larger` is the size to try if this one limits the fit, as it does once the edf is the share `crowded` of the
    columns. A `myopic` size follows Ruppert's search instead.
    """

    now: int
    most: int
    larger: int
    crowded: float
    myopic: bool = False


class SmoothKind(NamedTuple):
    """A smooth that formulas call `name`, with this many `predictors` and these `keywords`.

    build(rows, call, the keywords that are set, size, share) gives its source and its `Size`, or None for the size if
    the call settles it. `size` is None at first, and `share` is the most of the rows' degrees of freedom to take.
    """

    name: str
    predictors: range
    keywords: tuple[str, ...]
    build: Callable[[Rows, SmoothCall, Mapping[str, Any], int | None, float], tuple[Source, Size | None]]


@refusing_overflow
def rotate(penalty: Roughness, gram: Array) -> tuple[Array, Array, Array]:
    """`diagonalise`, with the penalty in the user's units. The first new column is constant, and the rest centred."""
    transform, seen, roughness = run_stacked(diagonalise, 3, gram, penalty.root, penalty.free, penalty.rest)
    return transform, seen, np.asarray(penalty.unit)[..., None] * roughness


def diagonal_penalty(penalty: Roughness, gram: Array, centred: bool) -> tuple[Array, Array]:
    """The `rotation` of a source that has one penalty."""
    transform, _, roughness = rotate(penalty, gram)
    return transform[:, int(centred) :], roughness[None, int(centred) :]
