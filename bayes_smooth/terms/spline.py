"""A curve in one predictor: `s(x)`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayes_smooth.algebra.banded import Block
from bayes_smooth.core import thresholds
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.rows import Rows
from bayes_smooth.formula.calls import SmoothCall
from bayes_smooth.formula.expression import Columns, Expression
from bayes_smooth.splines.basis import Basis, make_basis, spaced_breaks
from bayes_smooth.splines.bspline import wrapped
from bayes_smooth.splines.placement import Placement
from bayes_smooth.splines.warp import Warp
from bayes_smooth.terms import options
from bayes_smooth.terms.source import Size, SmoothKind, Source, diagonal_penalty

# A spline whose edf is this share of its columns may be limited by its basis. Beside other terms it takes the greater
# share, since short of that more knots gain only where they show a sharp feature.
CROWDED, _CROWDED_BESIDE_OTHERS = 0.5, 0.65


@dataclass(frozen=True)
class Spline:
    """The B-splines of a `basis`, in one variable, or in a `warp` of it."""

    variables: tuple[Expression]
    basis: Basis
    warp: Warp | None = None

    @property
    def width(self) -> int:
        return self.basis.splines.size

    @property
    def penalty_names(self) -> tuple[str, ...]:
        return ("",)

    @property
    def breaks(self) -> Array:
        """The ends and the knots, in the variable's own units."""
        return self.basis.splines.breaks if self.warp is None else self.warp.inverse(self.basis.splines.breaks)

    def axis(self, columns: Columns) -> Array:
        """Each row's place on the axis of the basis."""
        x = self.variables[0].evaluate(columns)
        return x if self.warp is None else self.warp(x)

    def placed(self, placement: Placement) -> "Spline":
        """From a spline in plain x with no features."""
        return Spline(self.variables, placement.applied_to(self.basis), placement.warp)

    def is_local_at(self, columns: Columns) -> bool:
        """Whether each row has only a few entries. Beyond the ends, a wave draws on all the functions."""
        if self.basis.waves is None:
            return True
        axis, breaks = self.axis(columns), self.basis.splines.breaks
        return not ((axis < breaks[0]) | (axis > breaks[-1])).any()

    def entries(self, columns: Columns, n: int, derivative: int = 0) -> Block:
        """A derivative is with respect to the variable itself."""
        splines, axis = self.basis.splines, self.axis(columns)
        if not self.is_local_at(columns):
            return Block(self.basis.eased().evaluate(axis, derivative), self.width)
        first, values = splines.local(axis, derivative)
        if derivative and self.warp is not None:
            *lower, last = self.warp.chain(self.variables[0].evaluate(columns), derivative, splines.breaks.sum())
            values *= last[:, None]
            for order, factor in enumerate(lower, 1):
                values += factor[:, None] * splines.local(axis, order)[1]
        return Block(values, self.width, first, np.arange(values.shape[1]))

    def rotation(self, gram: Array, centred: bool) -> tuple[Array, Array]:
        return diagonal_penalty(self.basis.penalty(), gram, centred)


def spline_basis(x: Array, label: str, name: str, chosen: options.SplineOptions, count: Any) -> Basis:
    """A basis for x. `count` gives the number of knots from the number of distinct x, unless they are listed."""
    style, period = chosen.style, chosen.period
    distinct = np.sort(x if period is None else wrapped(x, *period))
    if not (rises := distinct[1:] > distinct[:-1]).all():
        distinct = distinct[np.concatenate([[True], rises])]
    if len(distinct) < (needed := max(3, style.free_functions + 1)):
        raise SmoothError(
            f"{label} needs at least {needed} distinct values, and {name} has {len(distinct)}. "
            f'Use it as a plain term: "y ~ {name}".'
        )
    low, high = (distinct[0], distinct[-1]) if period is None else period
    if isinstance(chosen.knots, np.ndarray):
        if len(chosen.knots) and not (low < chosen.knots[0] and chosen.knots[-1] < high):
            raise SmoothError(
                f"The knots of {label} must lie strictly between {low:g} and {high:g}, the ends of {name}. "
                "List only interior knots."
            )
        return make_basis(np.concatenate([[low], chosen.knots, [high]]), style, name)
    return make_basis(spaced_breaks(distinct, len(distinct), count(len(distinct)), style, period), style, name)


def open_size(
    chosen: options.SplineOptions, given: Any, n: int, distinct: int, size: int | None, share: float, is_alone: bool
) -> Size:
    """The knots of a spline that was told neither their number nor their places: `size`, if the rows allow it."""
    room = min(distinct - 2, int(share * n) - 2 - chosen.style.extra_functions)
    usual = min(max(24, 16 + n // 20), 40) if is_alone else 12 if n < thresholds.ROWS_FOR_MORE_KNOTS else 16
    usual = 5 if chosen.knots == "myopic" else max(usual, 2 * math.ceil(min(_fixed_df(given), 900)))
    most = min(room, 120 if chosen.knots else max(usual, min(n // 3, 640 if is_alone else 320)))
    now = max(min(size or usual, most), chosen.style.least_knots)
    crowded = CROWDED if is_alone else _CROWDED_BESIDE_OTHERS
    return Size(now, most, larger=min(2 * now, most), crowded=crowded, myopic=chosen.knots == "myopic")


def sized_spline(
    rows: Rows, call: SmoothCall, chosen: options.SplineOptions, size_for: Callable[[int], Size]
) -> tuple[Spline, Size | None]:
    """A call's spline, and its `Size` if that is open. `size_for` gives that from the number of distinct x."""
    (variable,), found = call.variables, None

    def count(distinct: int) -> int:
        nonlocal found
        if isinstance(chosen.knots, int):
            return chosen.knots
        found = size_for(distinct)
        return found.now

    return Spline((variable,), spline_basis(rows.values(variable), call.label, variable.label, chosen, count)), found


def _build(rows: Rows, call: SmoothCall, given: Any, size: int | None, share: float) -> tuple[Source, Size | None]:
    chosen = options.spline_options(call.label, given, rows.schema.kind_of(call.variables[0]))
    is_alone = rows.schema.formula.is_lone_smooth
    return sized_spline(
        rows, call, chosen, partial(open_size, chosen, given, rows.n, size=size, share=share, is_alone=is_alone)
    )


def _fixed_df(given: Any) -> float:
    return options.fixed_smoothness("s()", {"df": given["df"]}, 1)[1] or 0.0 if "df" in given else 0.0


SPLINE = SmoothKind("s", range(1, 2), options.SPLINE_KEYWORDS, _build)
