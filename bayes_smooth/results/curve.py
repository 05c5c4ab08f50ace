"""One curve of a fit: its band, draws, peak, crossings and picture."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Kind, in_words
from bayes_smooth.core.errors import SmoothError, checks_keywords, number, warn
from bayes_smooth.core.progress import shows_progress
from bayes_smooth.core.runs import stretches
from bayes_smooth.core.sizes import check_size
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.plots.panels import Panel, draw_panels
from bayes_smooth.results import landmarks
from bayes_smooth.results.answer import Answer
from bayes_smooth.results.curve_panels import Sketcher
from bayes_smooth.results.curve_rows import grid_within
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.landmarks import Landmark
from bayes_smooth.results.prediction import band_at, read_rows
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.request import BandRequest, request
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.tables import band_table
from bayes_smooth.results.wording import quantity_label, scale_phrase


@shows_progress
@dataclass(frozen=True, repr=False)
class Curve:
    """A curve of a fit. Its argument is the predictor's own column, so `s(log(x))` is a curve in x.

    `label` says what it is and on which scale, and `note` what became of the other predictors.
    """

    fit: FittedModel
    quantity: Quantity
    note: str = ""

    @property
    def schema(self) -> Schema:
        return self.fit.schema

    @property
    def smoother(self) -> Smoother:
        return self.fit.smoother

    @property
    def label(self) -> str:
        return quantity_label(self.schema, self.smoother.family, self.quantity)

    @cached_property
    def answer(self) -> Answer:
        return Answer(self.schema, self.smoother, self.quantity, self.fit.sample)

    def __repr__(self) -> str:
        along = ", ".join(self.schema.known_columns[key].name for key in self.quantity.columns)
        return f"<Curve along {along}: {'; '.join(filter(None, [self.label, self.note]))}>"

    @checks_keywords
    def predict(self, x: Any = None, level: float = 0.95, band: str = "pointwise", bias: str = "allow") -> Any:
        """A frame of `estimate`, `se`, `lower` and `upper` at x. By default it has the range or levels, as its index.

        A "pointwise" band holds the curve at each point with probability `level`, and a "simultaneous" one holds the
        whole curve. `bias="ignore"` gives a local fit's classical interval.
        """
        asked = request(self.schema, self.quantity, level, band, bias)
        return band_table(*band_at(self.answer, self.rows() if x is None else x, asked))

    def draws(self, x: Any = None) -> Array:
        """Whole curves from the posterior, of shape (draws, points). The same curves at every call."""
        answer, rows = read_rows(self.answer, self.rows() if x is None else x)
        return answer.draws(rows)

    @checks_keywords
    def plot_data(self, level: float = 0.95, band: str = "pointwise", data: str | None = None) -> list[Panel]:
        """The numbers that `plot` draws."""
        return Sketcher(self.fit, level, band, data).panels(self.quantity, self.note)

    @checks_keywords
    def plot(self, level: float = 0.95, band: str = "pointwise", data: str | None = None, ax: Any = None) -> Any:
        """A Matplotlib figure of the curve and its band. `data` is "points", "bins", "rug" or "none".

        A ratio has a logarithmic axis, and a comparison has its reference marked.
        """
        return draw_panels(self.plot_data(level, band, data), ax)

    @checks_keywords
    def peak(self, level: float = 0.95, within: Any = None) -> Landmark:
        """The x at which the curve is highest, `within` (start, end) if that is given."""
        return self._summit("peak", 1, level, within)

    @checks_keywords
    def trough(self, level: float = 0.95, within: Any = None) -> Landmark:
        """The x at which the curve is lowest."""
        return self._summit("trough", -1, level, within)

    @checks_keywords
    def crossing(self, value: float | None = None, level: float = 0.95, within: Any = None) -> Landmark:
        """The first x at which the curve passes through `value`, which by default is 0, or 1 for a ratio."""
        return _doubted(self._crossings(value, level, within)[0])

    @checks_keywords
    def crossings(self, value: float | None = None, level: float = 0.95, within: Any = None) -> list[Landmark]:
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

        slope = replace(self, quantity=replace(self.quantity, derivative=self.quantity.derivative + 1))
        table = slope.predict(level=level, band=band)
        # Where the data have no noise, a flat curve's slope is rounding error.
        (grid,), size = self._grid().columns.values(), abs(self.predict()["estimate"]).max()
        signs = {"rising": table["lower"], "falling": -table["upper"]}
        rows = [
            (*table.index[ends], name)
            for name, bound in signs.items()
            for ends in stretches(bound > 1e-11 * size / np.ptp(grid))
        ]
        return pd.DataFrame(sorted(rows), columns=["start", "end", "direction"])

    def _summit(self, name: str, sign: int, level: float, within: Any) -> Landmark:
        grid, estimate, batches = self._on_grid(within)
        period = self.smoother.period(self.quantity) if within is None else None
        signed = (sign * draws for draws in batches)
        found = landmarks.highest(grid, sign * estimate, signed, number("level", level, 0, 1), period)
        return _doubted(self._worded(found, name, level))

    def _crossings(self, value: float | None, level: float, within: Any) -> list[Landmark]:
        value = float(self.quantity.is_ratio and not self.quantity.derivative) if value is None else value
        (grid, estimate, batches), value = self._on_grid(within), number("value", value)
        period = self.smoother.period(self.quantity) if within is None else None
        count = np.count_nonzero(np.diff(estimate > value))
        check_size("The crossings' draws", self.smoother.draw_count, int(count), "Narrow the range, with within.")
        shifted = (draws - value for draws in batches)
        found = landmarks.crossings(grid, estimate - value, shifted, number("level", level, 0, 1), period)
        return [self._worded(one, f"crossing of {value:g}", level) for one in found]

    def _worded(self, found: Landmark, name: str, level: float) -> Landmark:
        """The landmark in the units of x, with its statement."""
        numbers = np.array([found.estimate, found.lower, found.upper])
        estimate, lower, upper = values = self._kind.restore(numbers).tolist()
        shown = [in_words(value) for value in values]
        name += scale_phrase(self.smoother.family, self.quantity)
        statement = f"The {name} is at {shown[0]} ({level:.0%} interval: {shown[1]} to {shown[2]})."
        if not found.supported:
            statement = f"The data do not establish a {name} inside the range: "
            statement += f"{found.probability:.0%} of the curve draws have one"
            statement += ", and the estimated curve has none." if np.isnan(found.estimate) else f" near {shown[0]}."
        return replace(found, estimate=estimate, lower=lower, upper=upper, statement=statement)

    @property
    def _kind(self) -> Kind:
        if len(self.quantity.columns) != 1:
            raise SmoothError(
                f"This needs a curve of one predictor, not of {len(self.quantity.columns)}. Pass a table to predict()."
            )
        predictor = self.schema.predictors[self.quantity.columns[0]]
        if predictor.kind.name == "factor":
            raise SmoothError(f"This needs a curve, and {predictor.name} is a factor. Pass its levels to predict().")
        return predictor.kind

    def _grid(self) -> Points:
        kind, grid = self._kind, self.smoother.grid(self.quantity)
        return Points({self.quantity.columns[0]: grid}, len(grid), index=kind.restore(grid))

    def rows(self, x: Any = None) -> Points:
        """The user's x as coded rows, or with None a factor's levels or a grid across the data's range."""
        if x is not None:
            return read_rows(self.answer, x)[1]
        key, *others = self.quantity.columns
        if others or not (levels := self.schema.predictors[key].kind.levels):
            return self._grid()
        return Points({key: np.arange(len(levels), dtype=float)}, len(levels), index=list(levels))

    def _on_grid(self, within: Any) -> tuple[Array, Array, Iterator[Array]]:
        """A fine grid, the estimate on it, and the draws in batches."""
        (grid,) = self._grid().columns.values()
        grid = grid_within(self.schema, self.quantity.columns[0], grid, within)
        # A large sample pins a peak down more finely than the grid that resolves the curve.
        grid = np.union1d(grid, (grid[1:] + grid[:-1]) / 2)
        rows = Points({self.quantity.columns[0]: grid}, len(grid))
        return grid, self.answer.band(rows, BandRequest(self.quantity)).estimate, self.answer.draw_batches(rows)


def _doubted(found: Landmark) -> Landmark:
    if not found.supported:
        warn(found.statement)
    return found
