"""A surface with its own smoothness in each direction: `te(a, b)`, and `ti(a, b)`, which is its interaction alone."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bayes_smooth.algebra.banded import Block
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, whole_number
from bayes_smooth.data.rows import Rows
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.formula.expression import Columns, Expression
from bayes_smooth.splines.basis import Basis
from bayes_smooth.terms import options
from bayes_smooth.terms.overlap import given_up
from bayes_smooth.terms.source import Size, SmoothKind, Source, rotate
from bayes_smooth.terms.spline import Spline, spline_basis


@dataclass(frozen=True)
class Tensor:
    """Products of cubic splines. The penalty for a margin a is ∫ (∂²f/∂a²)² over the box that holds the data.

    It is `without` the part that varies in just some margins, for each set of margins that is listed. What is left then
    averages to zero over the rows' values of any other margin.
    """

    variables: tuple[Expression, ...]
    bases: tuple[Basis, ...]
    without: tuple[tuple[int, ...], ...] = ()

    @property
    def width(self) -> int:
        return int(np.prod([basis.splines.size for basis in self.bases]))

    @property
    def penalty_names(self) -> tuple[str, ...]:
        return tuple(variable.label for variable in self.variables)

    def entries(self, columns: Columns, n: int) -> Block:
        margins = zip(self.variables, self.bases, strict=True)
        return reduce(Block.crossed, (Spline((variable,), basis).entries(columns, n) for variable, basis in margins))

    def rotation(self, gram: Array, centred: bool) -> tuple[Array, Array]:
        # Margins that are orthogonal under the integral, and diagonal in their penalty, make every penalty diagonal.
        roots = [basis.integral_root(0) for basis in self.bases]
        margins = [rotate(basis.penalty(), root.T @ root) for basis, root in zip(self.bases, roots, strict=True)]
        sizes = [seen * np.ptp(basis.splines.breaks) for basis, (_, seen, _) in zip(self.bases, margins, strict=True)]
        columns = [margin[0] for margin in margins]
        transform = reduce(np.kron, self._centred(columns, gram) if self.without else columns)
        penalties = np.array(
            [reduce(np.kron, [*sizes[:at], margin[2], *sizes[at + 1 :]]) for at, margin in enumerate(margins)]
        )
        varies = np.indices([one.shape[1] for one in columns]).reshape(len(columns), -1).T > 0
        kept = [tuple(np.flatnonzero(row)) not in self.without for row in varies] if self.without else slice(None)
        transform, penalties = transform[:, kept], penalties[:, kept]
        if not centred:
            return transform, penalties
        # The raw columns sum to one, so taking a number from every coefficient takes it from the function.
        return (transform - gram.sum(0) @ transform / gram.sum())[:, 1:], penalties[:, 1:]

    def _centred(self, margins: list[Array], gram: Array) -> list[Array]:
        """Each margin's functions less their means over the rows, but for the constant."""
        shares = (gram.sum(0) / gram.sum()).reshape([len(margin) for margin in margins])
        means = [np.moveaxis(shares, at, 0).reshape(len(one), -1).sum(1) @ one for at, one in enumerate(margins)]
        return [one - np.append(0, mean[1:]) for one, mean in zip(margins, means, strict=True)]


def _build(rows: Rows, call: SmoothCall, given: Any, size: int | None, share: float) -> tuple[Source, Size | None]:
    dimension = len(call.variables)
    most = int(min(rows.n / 2, 900) ** (1 / dimension)) - 4
    now = size or {2: 3, 3: 1, 4: 0}[dimension]
    # The size is each margin's number of knots.
    found = None if "k" in given else Size(now, most, larger=min(math.ceil(1.4 * now) + 2, most), crowded=0.6)
    wanted = options.one_each(f"k in {call.label}", given.get("k", found and found.now + 4), dimension)
    wanted = tuple(whole_number(f"k in {call.label}", k, 4, options.LARGEST_BASIS) for k in wanted)
    if math.prod(wanted) > options.LARGEST_BASIS:
        raise SmoothError(f"{call.label} may have {options.LARGEST_BASIS:,} basis functions in all. Lower its k.")
    periods = given.get("period", [None] * dimension)
    if (
        not isinstance(periods, list | tuple)
        or len(periods) != dimension
        or any(np.isscalar(one) for one in periods if one)
    ):
        raise SmoothError(
            f"period in {call.label} needs a (start, end) or None for each margin, as in [(0, 12), None]."
        )
    bases = [_margin(rows, call, *each) for each in zip(call.variables, wanted, periods, strict=True)]
    return Tensor(call.variables, tuple(bases), given_up(rows.schema.formula, call)), found


def _margin(rows: Rows, call: SmoothCall, variable: Expression, k: int, period: Any) -> Basis:
    """Cubic, with k functions."""
    kind = rows.schema.kind_of(variable)
    chosen = options.spline_options(call.label, {"basis": "cyclic", "period": period} if period else {}, kind)
    knots = k - chosen.style.extra_functions
    return spline_basis(rows.values(variable), call.label, variable.label, chosen, lambda _: knots)


_KEYWORDS = (*options.SURFACE_KEYWORDS, "period")
TENSOR = SmoothKind("te", range(2, 5), _KEYWORDS, _build)
INTERACTION = SmoothKind("ti", range(2, 5), _KEYWORDS, _build)
