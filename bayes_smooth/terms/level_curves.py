"""Several columns for each level of a factor: `(1 + x|g)`, and the random curves of `(s(t)|g)`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.algebra.banded import Banded
from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError
from bayes_smooth.data.rows import Rows
from bayes_smooth.data.schema import Schema
from bayes_smooth.formula.calls import RandomEffect, SmoothCall
from bayes_smooth.formula.expression import Columns, Expression
from bayes_smooth.splines.placement import Placement
from bayes_smooth.splines.warp import Warp
from bayes_smooth.terms import options
from bayes_smooth.terms.levels import Levels, random_levels
from bayes_smooth.terms.overlap import with_lines_penalized
from bayes_smooth.terms.parametric import Parametric, parametric
from bayes_smooth.terms.source import Size, rotate
from bayes_smooth.terms.spline import Spline, sized_spline

MOST_CORRELATED, MOST_FUNCTIONS = 8, 60
_CURVE_KEYWORDS = ("k", "knots", "basis", "period")


@dataclass(frozen=True, kw_only=True)
class LevelCurves(Levels):
    """A level's `lines` have correlated effects. Its `curve` adds the columns raw @ `bends`, of this `roughness`.

    Over the rows, all these columns are orthogonal, and the lines have a mean square of one, so no prior depends on
    units or origins. The roughness is scaled so that σ / √λ is the root mean square of a level's departure from its
    line. If the formula had only an intercept, the term `is_gained`, and a level is still reported by its mean height.
    """

    lines: Parametric
    curve: Spline | None = None
    bends: Any = None
    roughness: Any = ()
    is_gained: bool = False

    @property
    def within(self) -> tuple[Expression, ...]:
        return tuple(dict.fromkeys((*self.lines.variables, *(self.curve.variables if self.curve else ()))))

    @property
    def each(self) -> int:
        return self.lines.width + len(self.roughness)

    @property
    def correlated(self) -> int:
        return self.lines.width

    @property
    def penalty_names(self) -> tuple[str, ...]:
        """A λ for each line and for the curve, then the tilts."""
        names = self.lines.names
        tilts = (f"{names[row]} on {names[column]}" for row, column in np.transpose(np.tril_indices(len(names), -1)))
        return (*names, *["curve"] * (self.curve is not None), *tilts)

    def reported_mixing(self, schema: Schema) -> Array:
        """From a level's coefficients to its intercept and slopes.

        The intercept is the effect where the slopes' variables are zero. It is the level's mean height instead if the
        term has gained its slopes, or if one is along a date, whose zero means nothing.
        """
        names, mixing = self.lines.names, self.lines.mixing
        is_dated = any(schema.kind_of(one).name == "date" for one in self.lines.variables)
        is_height = self.is_gained or (is_dated and names[0] == "Intercept")
        return np.vstack([np.eye(1, len(names)), mixing[1:]]) if is_height else mixing

    def values(self, columns: Columns, n: int) -> Array:
        lines = self.lines.entries(columns, n).values
        if self.curve is None:
            return lines
        return (
            np.hstack([lines, Banded((self.curve.entries(columns, n),)) @ self.bends])
            if n
            else np.zeros((0, self.each))
        )

    def penalties(self) -> Array:
        count, own = self.lines.width, np.zeros((len(self.penalty_names), self.each))
        own[:count, :count] = np.eye(count)
        own[count : count + 1, count:] = self.roughness
        return np.tile(own, self.count)


def level_effects(
    rows: Rows, effect: RandomEffect, size: int | None, warps: Mapping[Any, Warp]
) -> tuple[Levels, Size | None]:
    """The source of any random effect, with the `Size` of a curve whose number of knots is left to the data.

    A curve with no options takes the warp that the `warps` have for its variables.
    """
    levels = random_levels(rows, effect)
    if effect.is_one_column:
        return levels, None
    products, curve, found = [(effect.slope,)] * bool(effect.slope) + list(effect.beside), {}, None
    if effect.curve is not None:
        spline, found = _spline(rows, effect.curve, rows.n / len(levels.seen), size)
        warp = None if effect.curve.options else warps.get(spline.variables)
        curve = _bends(rows, spline if warp is None else spline.placed(Placement(warp)))
        if not spline.basis.splines.wraps and spline.variables not in products:
            products.insert(0, spline.variables)
    lines = parametric(rows.sample, products, intercept=effect.slope is None)  # type: ignore[arg-type]
    if lines.width > MOST_CORRELATED:
        raise SmoothError(
            f"{effect.label} has {lines.width} correlated effects, and may have {MOST_CORRELATED}. Use fewer terms "
            "before its bar, or make a factor there a group of its own, as in (1|g) + (1|g:f)."
        )
    return LevelCurves(
        factors=levels.factors,
        counts=levels.counts,
        seen=levels.seen,
        lines=lines,
        is_gained=effect.written == "1",
        **curve,
    ), found


def _spline(rows: Rows, call: SmoothCall, rows_each: float, size: int | None) -> tuple[Spline, Size | None]:
    """Time goes as the square of the basis's size, so it starts small, and the more so if a level has few rows."""
    given = options.given_options(f"{call.label} before a bar", call.options, _CURVE_KEYWORDS)
    kind = rows.schema.predictors[call.variables[0].names[0]].kind
    chosen = options.spline_options(call.label, given | {"penalty": "derivative"}, kind)

    def size_for(distinct: int) -> Size:
        most = max(min(distinct - 4, int(rows_each), 36), chosen.style.least_knots)
        now = min(size or max(min(round(rows_each / 4), 6), 1, chosen.style.least_knots), most)
        return Size(now, most, larger=min(2 * now + 2, most), crowded=0.6)

    spline, found = sized_spline(rows, call, chosen, size_for)
    if spline.width > MOST_FUNCTIONS:
        raise SmoothError(f"A random curve may have {MOST_FUNCTIONS} basis functions. Lower k in {call.label}.")
    return spline, found


def _bends(rows: Rows, spline: Spline) -> dict[str, Any]:
    frame = rows.sample
    gram = Banded((spline.entries(frame.columns, frame.n),)).gram(np.ones(frame.n)) / frame.n
    transform, seen, roughness = rotate(spline.basis.penalty(), gram)
    if spline.warp is not None:
        # A line on the warped scale is not among the level's lines.
        roughness = np.append(0, with_lines_penalized(roughness[None, 1:]))
    rough = roughness > 0
    mean_square = (seen[rough] / roughness[rough]).sum()
    return {"curve": spline, "bends": transform[:, rough], "roughness": roughness[rough] * mean_square}
