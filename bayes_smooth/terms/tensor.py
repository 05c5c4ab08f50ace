"""A surface with its own smoothness in each direction: `te(a, b)`."""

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
from bayes_smooth.splines.basis import Basis, Style
from bayes_smooth.terms import options
from bayes_smooth.terms.source import Size, SmoothKind, Source, rotate
from bayes_smooth.terms.spline import Spline, spline_basis


@dataclass(frozen=True)
class Tensor:
    """Products of cubic splines. The penalty for a margin a is ∫ (∂²f/∂a²)² over the box that holds the data."""

    variables: tuple[Expression, ...]
    bases: tuple[Basis, ...]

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
        transform = reduce(np.kron, [margin[0] for margin in margins])
        penalties = np.array(
            [reduce(np.kron, [*sizes[:at], margin[2], *sizes[at + 1 :]]) for at, margin in enumerate(margins)]
        )
        if not centred:
            return transform, penalties
        # The raw columns sum to one, so taking a number from every coefficient takes it from the function.
        return (transform - gram.sum(0) @ transform / gram.sum())[:, 1:], penalties[:, 1:]


def _build(rows: Rows, call: SmoothCall, given: Any, size: int | None, share: float) -> tuple[Source, Size | None]:
    dimension = len(call.variables)
    most = int(min(rows.n / 2, 900) ** (1 / dimension)) - 4
    now = size or {2: 3, 3: 1, 4: 0}[dimension]
    # The size is each margin's number of knots.
    found = None if "k" in given else Size(now, most, larger=min(math.ceil(1.4 * now) + 2, most), crowded=0.4)
    wanted = options.one_each(f"k in {call.label}", given.get("k", found and found.now + 4), dimension)
    wanted = tuple(whole_number(f"k in {call.label}", k, 4, options.LARGEST_BASIS) for k in wanted)
    if math.prod(wanted) > options.LARGEST_BASIS:
        raise SmoothError(f"{call.label} may have {options.LARGEST_BASIS:,} basis functions in all. Lower its k.")
    cubic = options.SplineOptions(Style())
    bases = [
        spline_basis(rows.values(variable), call.label, variable.label, cubic, lambda _, k=k: k - 4)
        for variable, k in zip(call.variables, wanted, strict=True)
    ]
    return Tensor(call.variables, tuple(bases)), found


TENSOR = SmoothKind("te", range(2, 5), options.SURFACE_KEYWORDS, _build)
