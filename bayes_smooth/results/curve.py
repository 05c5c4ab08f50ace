"""One curve of a fit: its band, draws, peak and crossings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Kind
from bayes_smooth.core.errors import SmoothError, checks_keywords, number, one_of, unknown, warn
from bayes_smooth.core.tables import column_names, is_table
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.results import landmarks
from bayes_smooth.results.landmarks import Landmark
from bayes_smooth.results.mixed_form import check_size
from bayes_smooth.results.smoother import Part, Request, Smoother
from bayes_smooth.results.tables import band_table, request


@dataclass(frozen=True, repr=False)
class Curve:
    """A curve on the link scale. Its argument is the predictor's own column, so `s(log(x))` is a curve in x."""

    schema: Schema
    smoother: Smoother
    part: Part

    def __repr__(self) -> str:
        derivative = f", derivative {self.part.derivative}" if self.part.derivative else ""
        return f"<Curve: {self.part.term or self.schema.formula.text}{derivative}>"

    @checks_keywords
    def predict(self, x: Any = None, level: float = 0.95, band: str = "pointwise", bias: str = "allow") -> Any:
        """As `Fit.predict`. By default the table covers the data's range, and is indexed by x."""
        rows = self.rows(x)
        return band_table(self.smoother.band(rows, request(self._part_at(x), level, band, "link", bias)), rows=rows)

    def draws(self, x: Any = None) -> Array:
        """Whole curves from the posterior, of shape (draws, points). The same curves at every call."""
        rows = self.rows(x)
        check_size("The draws", self.smoother.draw_count, given_count(rows), "Ask for fewer points.")
        return rows.spread(self.smoother.draws(rows, self._part_at(x)).T).T

    @checks_keywords
    def peak(self, level: float = 0.95, within: Any = None) -> Landmark:
        """The x at which the curve is highest, `within` (start, end) if that is given."""
        return self._summit("peak", 1, level, within)

    @checks_keywords
    def trough(self, level: float = 0.95, within: Any = None) -> Landmark:
        """The x at which the curve is lowest."""
        return self._summit("trough", -1, level, within)

    @checks_keywords
    def crossing(self, value: float = 0.0, level: float = 0.95, within: Any = None) -> Landmark:
        """The first x at which the curve passes through `value`."""
        return _doubted(self._crossings(value, level, within)[0])

    @checks_keywords
    def crossings(self, value: float = 0.0, level: float = 0.95, within: Any = None) -> list[Landmark]:
        """Every x at which the estimated curve passes through `value`, in order."""
        return [found for found in self._crossings(value, level, within) if found.estimate == found.estimate]

    @checks_keywords
    def probability_rising(self, start: Any, end: Any, throughout: bool = False) -> float:
        """The share of curve draws that are higher at `end` than at `start`, or that rise all the way between them."""
        batches = self._on_grid((start, end))[2]
        rises = [(np.diff(draws if throughout else draws[:, [0, -1]]) > 0).all(1) for draws in batches]
        return float(np.concatenate(rises).mean())

    @checks_keywords
    def slopes(self, level: float = 0.95, band: str = "simultaneous") -> Any:
        """The stretches where the band of the slope leaves out zero: their `start`, `end` and `direction`."""
        import pandas as pd

        slope = replace(self, part=replace(self.part, derivative=self.part.derivative + 1))
        table = slope.predict(level=level, band=band)
        # Where the data have no noise, a flat curve's slope is rounding error.
        (grid,), size = self._grid().columns.values(), abs(self.predict()["estimate"]).max()
        signs = {"rising": table["lower"], "falling": -table["upper"]}
        rows = [
            (*table.index[ends], name)
            for name, bound in signs.items()
            for ends in landmarks.stretches(bound > 1e-11 * size / np.ptp(grid))
        ]
        return pd.DataFrame(sorted(rows), columns=["start", "end", "direction"])

    def _summit(self, name: str, sign: int, level: float, within: Any) -> Landmark:
        grid, estimate, batches = self._on_grid(within)
        period = self.smoother.period(self.part) if within is None else None
        signed = (sign * draws for draws in batches)
        found = landmarks.highest(grid, sign * estimate, signed, number("level", level, 0, 1), period)
        return _doubted(self._worded(found, name, level))

    def _crossings(self, value: float, level: float, within: Any) -> list[Landmark]:
        (grid, estimate, batches), value = self._on_grid(within), number("value", value)
        period = self.smoother.period(self.part) if within is None else None
        count = np.count_nonzero(np.diff(estimate > value))
        check_size("The crossings' draws", self.smoother.draw_count, int(count), "Narrow the range, with within.")
        shifted = (draws - value for draws in batches)
        found = landmarks.crossings(grid, estimate - value, shifted, number("level", level, 0, 1), period)
        return [self._worded(one, f"crossing of {value:g}", level) for one in found]

    def _worded(self, found: Landmark, name: str, level: float) -> Landmark:
        """In the units of x, with its statement."""
        numbers = np.array([found.estimate, found.lower, found.upper])
        estimate, lower, upper = values = self._kind.restore(numbers).tolist()
        shown = [landmarks.shown(value) for value in values]
        statement = f"The {name} is at {shown[0]} ({level:.0%} interval: {shown[1]} to {shown[2]})."
        if not found.supported:
            statement = f"The data do not establish a {name} inside the range: "
            statement += f"{found.probability:.0%} of the curve draws have one"
            statement += ", and the estimated curve has none." if np.isnan(found.estimate) else f" near {shown[0]}."
        return replace(found, estimate=estimate, lower=lower, upper=upper, statement=statement)

    @property
    def _kind(self) -> Kind:
        if len(self.part.columns) != 1:
            raise SmoothError(
                f"This needs a curve of one predictor, not of {len(self.part.columns)}. Pass a table to predict()."
            )
        predictor = self.schema.predictors[self.part.columns[0]]
        if predictor.kind.name == "factor":
            raise SmoothError(f"This needs a curve, and {predictor.name} is a factor. Pass its levels to predict().")
        return predictor.kind

    def _grid(self) -> Points:
        kind, grid = self._kind, self.smoother.grid(self.part)
        return Points({self.part.columns[0]: grid}, len(grid), index=kind.restore(grid))

    def rows(self, x: Any = None) -> Points:
        return self._grid() if x is None else self.schema.read(x, self._part_at(x).columns)

    def _part_at(self, x: Any) -> Part:
        """A difference also follows the groups that a random effect crosses with its factor, if the table has them."""
        if self.part.contrast is None or not is_table(x):
            return self.part
        crossed, predictors = crossed_keys(self.schema, self.part), self.schema.predictors
        return with_keys(self.part, [key for key in crossed if predictors[key].name in column_names(x)])

    def _on_grid(self, within: Any) -> tuple[Array, Array, Iterator[Array]]:
        """A fine grid, the estimate on it, and the draws in batches."""
        (grid,) = self._grid().columns.values()
        if within is not None:
            (ends,) = self.schema.read(within, self.part.columns).columns.values()
            if len(ends) != 2 or ends[0] >= ends[1]:
                raise SmoothError(f"within must be (start, end), with start before end, not {within!r}.")
            grid = np.union1d(grid[(grid > ends[0]) & (grid < ends[1])], np.linspace(ends[0], ends[1], 101))
        # A large sample pins a peak down more finely than the grid that resolves the curve.
        grid = np.union1d(grid, (grid[1:] + grid[:-1]) / 2)
        rows = Points({self.part.columns[0]: grid}, len(grid))
        return grid, self.smoother.band(rows, Request(self.part)).estimate, self.smoother.draw_batches(rows, self.part)


def given_count(rows: Points) -> int:
    """The number of rows in a result, which has the incomplete ones too."""
    return rows.count if rows.present is None else len(rows.present)


def _doubted(found: Landmark) -> Landmark:
    if not found.supported:
        warn(found.statement)
    return found


def whole_part(schema: Schema, smoother: Smoother, derivative: int) -> Part:
    keys = keys_of(schema.formula.fixed_variables())
    if len(keys) != 1 or schema.predictors[keys[0]].kind.name == "factor":
        remedy = f"Name one of its terms: {list(smoother.curves)}" if smoother.curves else "Use predict()"
        raise SmoothError(f"This fit is not a curve of one predictor. {remedy}.")
    return Part(keys, None, derivative)


def difference_part(schema: Schema, factor: str, first: Any, second: Any, derivative: int) -> Part:
    """The difference depends on whatever shares a term, a random slope or an offset with the factor.

    If nothing does, it is a flat curve along the model's first numeric predictor.
    """
    formula, predictors = schema.formula, schema.predictors
    keys = {one.name: key for key, one in predictors.items() if one.kind.name == "factor"}
    if not keys:
        raise SmoothError(f"The model has no factor, and so no groups to compare. Fit s(x, by=C({factor})).")
    factor = one_of("factor called", factor, keys)
    key, levels = keys[factor], predictors[keys[factor]].kind.levels
    for level in (first, second):
        if level not in levels:
            raise unknown(f"level of {factor} called", level, levels)

    terms = [(*call.variables, *([call.by] if call.by else [])) for call in formula.smooths]
    terms += [*formula.parametric, *((offset,) for offset in formula.offsets)]
    shared = [variable for term in terms if {key, factor} & {*keys_of(term)} for variable in term]
    for effect in formula.random:
        if effect.slope and factor in effect.slope.names:
            shared += [effect.slope, *effect.factors]
        elif effect.slope and key in keys_of(effect.factors):
            shared.append(effect.slope)
    columns = [other for other in keys_of(shared) if other not in (key, factor)]
    columns = columns or [other for other in predictors if other != factor and other not in keys.values()][:1]
    if not columns:
        raise SmoothError(f"The model has no curve to compare between levels of {factor}. Use predict().")
    if derivative and (len(columns) > 1 or columns[0] in keys.values()):
        names = ", ".join(predictors[other].name for other in columns)
        raise SmoothError(f"The difference depends on {names}, so it has no single derivative. Use derivative=0.")
    return Part(tuple(columns), None, derivative, (key, levels.index(first), levels.index(second)))


def crossed_keys(schema: Schema, part: Part) -> list[str]:
    """The further factors that a random effect crosses with that of a difference, as h is in (1|g:h)."""
    assert part.contrast is not None
    key, effects = part.contrast[0], (keys_of(effect.factors) for effect in schema.formula.random)
    crossed = dict.fromkeys(other for keys in effects if key in keys for other in keys)
    return [other for other in crossed if other not in (key, *part.columns)]


def with_keys(part: Part, keys: list[str]) -> Part:
    return replace(part, columns=(*part.columns, *keys))
