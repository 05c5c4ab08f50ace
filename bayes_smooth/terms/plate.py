"""A surface that is as smooth in every direction: `s(a, b)`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.algebra.banded import Block
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, whole_number
from bayes_smooth.core.runs import sorted_points
from bayes_smooth.data.rows import Rows
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.formula.expression import Columns, Expression
from bayes_smooth.splines.surfaces import ThinPlate, thin_plate
from bayes_smooth.terms import options
from bayes_smooth.terms.source import Size, SmoothKind, Source, diagonal_penalty

# A plate's columns are dense, so rows times centres is held to 2 GB.
MOST_PLATE_ENTRIES = 250_000_000


@dataclass(frozen=True)
class Plate:
    """A thin-plate spline in two or three variables."""

    variables: tuple[Expression, ...]
    plate: ThinPlate

    @property
    def width(self) -> int:
        return self.plate.size

    @property
    def penalty_names(self) -> tuple[str, ...]:
        return ("",)

    def entries(self, columns: Columns, n: int) -> Block:
        points = np.column_stack([variable.evaluate(columns) for variable in self.variables])
        return Block(self.plate.evaluate(points), self.width)

    def rotation(self, gram: Array, centred: bool) -> tuple[Array, Array]:
        return diagonal_penalty(self.plate.penalty(), gram, centred)


def _build(rows: Rows, call: SmoothCall, given: Any, size: int | None, share: float) -> tuple[Source, Size | None]:
    dimension = len(call.variables)
    points = rows.values(*call.variables)
    points = points[sorted_points(points)]
    distinct = points[np.concatenate([[True], (points[1:] != points[:-1]).any(1)])]
    spread = np.ptp(distinct, axis=0)
    if len(distinct) < dimension + 2 or np.linalg.matrix_rank((distinct - distinct[0]) / (spread + 1e-300)) < dimension:
        raise SmoothError(f"The points of {call.label} are too few, or lie on a line. Use fewer predictors.")
    k = whole_number(f"k in {call.label}", given.get("k", 50), dimension + 2, options.LARGEST_BASIS)
    if min(k, len(distinct)) > (room := MOST_PLATE_ENTRIES // len(points)):
        raise SmoothError(
            f"{call.label} may have {room:,} centres with {len(points):,} rows, and needs {k:,}. Lower k, or use te()."
        )
    if "k" in given:
        return Plate(call.variables, thin_plate(distinct, min(k, len(distinct)))), None
    most = max(min(len(distinct), int(share * rows.n) - 2, max(50, rows.n // 3), 800, room), dimension + 2)
    now = min(size or k, most)
    found = Size(now, most, larger=min(2 * now, most), crowded=0.6)
    return Plate(call.variables, thin_plate(distinct, found.now)), found


PLATE = SmoothKind("s", range(2, 4), options.SURFACE_KEYWORDS, _build)
