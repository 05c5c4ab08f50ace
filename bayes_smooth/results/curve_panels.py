"""The tables behind the picture of one curve or surface: its band, and what is shown of the data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError, one_of
from bayes_smooth.data.frame import Frame
from bayes_smooth.data.schema import Points
from bayes_smooth.families import Cox
from bayes_smooth.formula.expression import keys_of
from bayes_smooth.plots.panels import Panel
from bayes_smooth.posterior.marginals import Band
from bayes_smooth.results.answer import Answer
from bayes_smooth.results.fitted_model import FittedModel
from bayes_smooth.results.outcomes import MEAN
from bayes_smooth.results.parts import layout_of
from bayes_smooth.results.quantity import Quantity
from bayes_smooth.results.request import request
from bayes_smooth.results.response_scale import predictor_of
from bayes_smooth.results.smoother import fitted_shape
from bayes_smooth.results.tables import band_table
from bayes_smooth.results.wording import axis_label, quantity_label

_SURFACE_SIDE, _MOST_BINS = 50, 15


@dataclass(frozen=True)
class Sketcher:
    """Makes a fit's panels. `data` is "points", "bins", "rug" or "none", or None for whichever suits each panel."""

    fit: FittedModel
    level: float = 0.95
    band: str = "pointwise"
    data: str | None = None

    def __post_init__(self) -> None:
        one_of("way to show the data called", self.data or "none", ("points", "bins", "rug", "none"))

    def panels(self, quantity: Quantity, note: str = "") -> list[Panel]:
        """A curve, a factor's levels, or a surface and its standard error."""
        if quantity.outcome.reads_rows and len(quantity.columns) > 1:
            raise SmoothError("This centile has several predictors. Use fit.plot_centiles(), and hold some with at.")
        kinds = [self.fit.schema.predictors[key].kind for key in quantity.columns]
        if len(kinds) == 1:
            return [
                self._levels(quantity, note) if kinds[0].levels else self.curve(quantity, quantity.columns[0], note)
            ]
        if len(kinds) > 2 or any(kind.levels for kind in kinds):
            raise SmoothError("This has too many predictors to be drawn. Use effect() or predict() along one of them.")
        return self.surfaces(quantity, quantity.columns, note)

    def curve(self, quantity: Quantity, key: str, note: str = "", group: Mapping[str, float] = {}) -> Panel:
        """Along the column `key`. In a `group`, given by its factors' codes, it has that group's rows and range."""
        schema, own = self.fit.schema, self._own(quantity, group)
        grid, x = self.fit.smoother.grid(replace(quantity, columns=(key,))), self._column(key)[own]
        if group and len(x) and x.min() < x.max():
            grid = np.unique(grid.clip(x.min(), x.max()))
        band = self._band(quantity, {key: grid} | {other: np.full(len(grid), code) for other, code in group.items()})
        table, reference = band_table(band).assign(x=self._restored(key, grid)), self._reference(quantity)
        marked = None if quantity.reference is None else self._restored(key, np.array([quantity.reference]))
        return Panel(
            "curve",
            axis_label(schema, key),
            self._label(quantity),
            self._caption(note),
            table,
            **self._marks(quantity, key, own, np.interp(x, grid, band.estimate)),
            reference=reference,
            reference_x=marked,
            is_log=reference == 1,
        )

    def surfaces(self, quantity: Quantity, keys: tuple[str, ...], note: str = "") -> list[Panel]:
        """It is left blank more than a tenth of the picture away from the data."""
        from scipy.spatial import KDTree

        schema, own = self.fit.schema, self._own(quantity, {})
        observed = np.column_stack([self._column(key)[own] for key in keys])
        ends = np.array([(schema.predictors[key].low, schema.predictors[key].high) for key in keys]).T
        ends = np.array([observed.min(0), observed.max(0)]) if len(observed) else ends
        mesh = np.array(np.meshgrid(*np.linspace(ends[0], ends[1], _SURFACE_SIDE).T)).reshape(2, -1)
        is_near, span = np.ones(mesh.shape[1], bool), ends[1] - ends[0]
        if len(observed):
            is_near = KDTree(observed[:: len(observed) // 50_000 + 1] / span).query(mesh.T / span)[0] <= 0.1
        band = self._band(quantity, dict(zip(keys, mesh[:, is_near], strict=True)))
        table = band_table(band, Points({}, int(is_near.sum()), is_near)).join(self._table(keys, mesh))
        surface = Panel(
            "surface",
            axis_label(schema, keys[0]),
            axis_label(schema, keys[1]),
            band_label=note,
            table=table,
            points=None if self.data == "none" else self._table(keys, observed.T),
            title=self._label(quantity),
            reference=self._reference(quantity),
            is_log=quantity.scale == "response" and self.fit.smoother.family.link == "log",
        )
        title = "relative standard error" if surface.is_log else "standard error"
        return [surface, replace(surface, kind="se", band_label="", title=title)]

    def _levels(self, quantity: Quantity, note: str) -> Panel:
        (key,), reference = quantity.columns, self._reference(quantity)
        levels = self.fit.schema.predictors[key].kind.levels
        table = band_table(self._band(quantity, {key: np.arange(len(levels), dtype=float)}))
        labels = self._label(quantity), axis_label(self.fit.schema, key), self._caption(note, "intervals")
        return Panel(
            "effects", *labels, table.assign(x=list(map(str, levels))), reference=reference, is_log=reference == 1
        )

    def _marks(self, quantity: Quantity, key: str, own: Array, curve: Array) -> dict[str, Any]:
        """The responses if the curve is the whole fit, and otherwise partial residuals, for the `own` rows.

        By default those are left out where they would dwarf the curve, or where the picture is of an average.
        """
        if not isinstance(frame := self.fit.rows, Frame):
            return {}
        family, formula, x = self.fit.smoother.family, frame.schema.formula, frame.columns[key][own]
        is_level = not (quantity.derivative or quantity.contrast or quantity.reference is not None)
        is_alone = quantity.over is None or keys_of(formula.fixed_variables()) == (key,)
        is_whole = is_level and is_alone and not (quantity.term or quantity.held or formula.offsets)
        is_whole &= quantity.scale == "response" or family.link == "identity"
        is_whole &= (quantity.outcome == MEAN or quantity.outcome.reads_rows) and not isinstance(family, Cox)
        if is_whole:
            usual = "bins" if frame.is_binary or family.name == "ordinal" else "points"
        elif not family.is_simple:
            usual, is_level = "rug", False
        else:
            usual = "points" if is_level and family.link == "identity" and quantity.over is None else "rug"
        if (data := self.data or usual) in ("rug", "none"):
            return {"rug": self._table([key], [x])} if data == "rug" else {}
        if not is_level:
            raise SmoothError('This curve has no points of its own. Use data="rug" or data="none".')
        if is_whole:
            y, weights, restore = frame.response[own], frame.weights[own], None
        else:
            residuals, weights = (values[own] for values in self._working)
            multiplier = self._multiplier(quantity)[own]
            restore = family.inverse_link if quantity.scale == "response" and family.link != "identity" else None
            if data == "points" and restore is None:
                # An unlikely outcome has a vast working residual and little weight, so its root weight scales it.
                residuals = residuals if family.link == "identity" else residuals * np.sqrt(weights / weights.mean())
            else:
                data = "bins"
            y = (curve if restore is None else predictor_of(family, curve)) + residuals / multiplier
            weights = weights * multiplier**2
        if data == "points":
            return {"points": self._table([key], [x]).assign(y=y)}
        centres, *band = _binned(x, y, weights, is_proportion=is_whole and family.name == "binomial")
        y, lower, upper = band if restore is None else restore(np.array(band))
        return {"points": self._table([key], [centres]).assign(y=y, lower=lower, upper=upper)}

    @cached_property
    def _working(self) -> tuple[Array, Array]:
        """Each row's residual on the link scale, and its weight."""
        frame, family = self.fit.frame, self.fit.smoother.family
        mean = self.fit.smoother.mean(frame.used)
        if family.link == "identity":
            return frame.response - mean, frame.weights
        eta, shape = predictor_of(family, mean), fitted_shape(self.fit.smoother, sigma=1.0)
        return (frame.response - mean) / family.mean_slope(eta), family.working_weights(eta, frame.weights, shape)

    def _band(self, quantity: Quantity, columns: dict[str, Array]) -> Band:
        fit, rows = self.fit, Points(columns, len(next(iter(columns.values()))))
        asked = request(fit.schema, quantity, self.level, self.band)
        return Answer(fit.schema, fit.smoother, quantity, fit.sample).band(rows, asked)

    def _own(self, quantity: Quantity, group: Mapping[str, float]) -> Array:
        """Whether each row bears on the curve."""
        return np.all([self._multiplier(quantity) != 0, *(self._column(key) == code for key, code in group.items())], 0)

    def _multiplier(self, quantity: Quantity) -> Array:
        rows, layout = self.fit.rows, layout_of(self.fit.smoother)
        if not isinstance(rows, Frame):
            return np.ones(0)
        is_plain = layout is None or quantity.term is None
        return np.broadcast_to(1.0 if is_plain else layout.term(quantity.term).multiplier(rows.columns), rows.n)  # type: ignore[union-attr, arg-type]

    def _column(self, key: str) -> Array:
        return self.fit.rows.columns[key] if isinstance(self.fit.rows, Frame) else np.zeros(0)

    def _restored(self, key: str, values: Array) -> Any:
        return self.fit.schema.predictors[key].kind.restore(values)

    def _table(self, keys: Any, columns: Any) -> Any:
        """A frame of `x`, and perhaps `y`, in the user's own kind of value."""
        import pandas as pd

        return pd.DataFrame({axis: self._restored(*pair) for axis, *pair in zip("xy", keys, columns, strict=False)})

    def _label(self, quantity: Quantity) -> str:
        return quantity_label(self.fit.schema, self.fit.smoother.family, quantity)

    def _caption(self, note: str, what: str = "band") -> str:
        return "; ".join(filter(None, [f"{100 * self.level:g}% {self.band} {what}", note]))

    def _reference(self, quantity: Quantity) -> float | None:
        """The height that means no effect, if there is one."""
        is_hazard = isinstance(self.fit.smoother.family, Cox) and quantity.scale == "response"
        if (quantity.is_ratio or (is_hazard and quantity.reference is None)) and not quantity.derivative:
            return 1.0
        return (
            0.0 if quantity.term or quantity.derivative or quantity.contrast or quantity.reference is not None else None
        )


def _binned(x: Array, y: Array, weights: Array, is_proportion: bool) -> tuple[Array, ...]:
    """In bins of about as many rows each: the mean of x, and that of y with its 95% interval (Wilson's for a share)."""
    count = int(np.clip(len(x) ** 0.5 / 2, 3, _MOST_BINS))
    edges = np.quantile(x, np.arange(1, count) / count) if len(x) else x
    bins = np.unique(edges.searchsorted(x), return_inverse=True)[1]
    total: Array = np.bincount(bins, weights)
    centres, means = (np.bincount(bins, weights * values) / total for values in (x, y))
    if not is_proportion:
        reach = 1.96 * np.sqrt(np.bincount(bins, (weights * (y - means[bins])) ** 2)) / total
        return centres, means, means - reach, means + reach
    if np.isin(y, (0, 1)).all():
        # The weights may be a survey's, whose size means nothing.
        total = total**2 / np.bincount(bins, weights**2)
    pull = 1.96**2 / total
    middle, reach = means + pull / 2, np.sqrt(pull * means * (1 - means) + pull**2 / 4)
    return centres, means, (middle - reach) / (1 + pull), (middle + reach) / (1 + pull)
