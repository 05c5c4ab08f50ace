"""One curve of a fit: its band, draws, peak and crossings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.columns import Kind, in_words
from bayes_smooth.core.errors import SmoothError, checks_keywords, number, warn
from bayes_smooth.core.sizes import check_size
from bayes_smooth.data.schema import Points, Schema
from bayes_smooth.results import landmarks
from bayes_smooth.results.landmarks import Landmark
from bayes_smooth.results.prediction import band_at, quantity_at
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.request import BandRequest, request
from bayes_smooth.results.smoother import Smoother
from bayes_smooth.results.tables import band_table


@dataclass(frozen=True, repr=False)
class Curve:
    """A curve on the link scale. Its argument is the predictor's own column, so `s(log(x))` is a curve in x."""

    schema: Schema
    smoother: Smoother
    quantity: Quantity

    def __repr__(self) -> str:
        derivative = f", derivative {self.quantity.derivative}" if self.quantity.derivative else ""
        return f"<Curve: {self.quantity.term or self.schema.formula.text}{derivative}>"

    @checks_keywords
    def predict(self, x: Any = None, level: float = 0.95, band: str = "pointwise", bias: str = "allow") -> Any:
        """A frame of `estimate`, `se`, `lower` and `upper` at x. By default it covers the data's range, indexed by x.

        A "pointwise" band holds the curve at each point with probability `level`, and a "simultaneous" one holds the
        whole curve. `bias="ignore"` gives a local fit's classical interval.
        """
        asked = request(self.schema, self.quantity, level, band, bias)
        return band_table(*band_at(self.schema, self.smoother, self._grid() if x is None else x, asked))

    def draws(self, x: Any = None) -> Array:
        """Whole curves from the posterior, of shape (draws, points). The same curves at every call."""
        rows = self.rows(x)
        check_size("The draws", self.smoother.draw_count, given_count(rows), "Ask for fewer points.")
        return rows.spread(self.smoother.draws(rows, quantity_at(self.schema, self.quantity, x)).T).T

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

        slope = replace(self, quantity=replace(self.quantity, derivative=self.quantity.derivative + 1))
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
        period = self.smoother.period(self.quantity) if within is None else None
        signed = (sign * draws for draws in batches)
        found = landmarks.highest(grid, sign * estimate, signed, number("level", level, 0, 1), period)
        return _doubted(self._worded(found, name, level))

    def _crossings(self, value: float, level: float, within: Any) -> list[Landmark]:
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
        """The user's x as coded rows, or with None a grid across the data's range."""
        return self._grid() if x is None else self.schema.read(x, quantity_at(self.schema, self.quantity, x).columns)

    def _on_grid(self, within: Any) -> tuple[Array, Array, Iterator[Array]]:
        """A fine grid, the estimate on it, and the draws in batches."""
        (grid,) = self._grid().columns.values()
        if within is not None:
            (ends,) = self.schema.read(within, self.quantity.columns).columns.values()
            if len(ends) != 2 or ends[0] >= ends[1]:
                raise SmoothError(f"within must be (start, end), with start before end, not {within!r}.")
            grid = np.union1d(grid[(grid > ends[0]) & (grid < ends[1])], np.linspace(ends[0], ends[1], 101))
        # A large sample pins a peak down more finely than the grid that resolves the curve.
        grid = np.union1d(grid, (grid[1:] + grid[:-1]) / 2)
        rows = Points({self.quantity.columns[0]: grid}, len(grid))
        return (
            grid,
            self.smoother.band(rows, BandRequest(self.quantity)).estimate,
            self.smoother.draw_batches(rows, self.quantity),
        )


def given_count(rows: Points) -> int:
    """The number of rows in a result, which has the incomplete ones too."""
    return rows.count if rows.present is None else len(rows.present)


def _doubted(found: Landmark) -> Landmark:
    if not found.supported:
        warn(found.statement)
    return found
