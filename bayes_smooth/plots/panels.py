"""A fit's curves, surfaces and effects."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.plots.style import COLOURS, axes_for, caption, curve_with_band, label, on_axis, plain, scatter


@dataclass(frozen=True)
class Panel:
    """The numbers of one picture.

    `table` has the columns of `predict`, and `x`. A "curve" may have a `group` column, a "surface" has `y` too, and
    "effects" have one row for each name in `x`. `points` are the data or partial residuals, as `x` and `y`.
    """

    kind: str
    x_label: str
    y_label: str
    band_label: str
    table: Any
    points: Any = None
    title: str = ""


def draw_panels(panels: list[Panel], ax: Any = None) -> Any:
    figure, axes = axes_for(len(panels), ax)
    for panel, own in zip(panels, axes, strict=True):
        {"curve": _curve, "surface": _surface, "effects": _effects}[panel.kind](own, panel)
        label(own, panel.x_label, panel.y_label)
        caption(own, panel.title or panel.band_label)
    return figure


def _curve(ax: Any, panel: Panel) -> None:
    if "group" not in panel.table:
        scatter(ax, panel.points["x"], panel.points["y"])
        curve_with_band(ax, panel.table["x"], panel.table, COLOURS[0], None)
        return
    for at, (group, table) in enumerate(panel.table.groupby("group", sort=False)):
        colour, points = COLOURS[at % len(COLOURS)], panel.points[panel.points["group"] == group]
        scatter(ax, points["x"], points["y"], colour)
        curve_with_band(ax, table["x"], table, colour, str(group))
    ax.legend(frameon=False)


def _surface(ax: Any, panel: Panel) -> None:
    side = round(len(panel.table) ** 0.5)
    x, y, z = (np.asarray(on_axis(panel.table[name])).reshape(side, side) for name in ("x", "y", "estimate"))
    filled = ax.contourf(x, y, z, levels=12, cmap="viridis")
    ax.contour(x, y, z, levels=filled.levels, colors="white", linewidths=0.4, linestyles="solid")
    scatter(ax, panel.points["x"], on_axis(panel.points["y"]), "black")
    ax.figure.colorbar(filled, ax=ax)


def _effects(ax: Any, panel: Panel) -> None:
    table, places = panel.table, np.arange(len(panel.table))
    ax.axvline(0, color="0.7", linewidth=0.8)
    ax.hlines(places, table["lower"], table["upper"], color=COLOURS[0], linewidth=1.5 if len(table) < 40 else 0.6)
    ax.plot(table["estimate"], places, "o", color=COLOURS[0], markersize=4 if len(table) < 40 else 1.5)
    ax.set_yticks(*((places, list(map(plain, table["x"]))) if len(table) <= 20 else ([],)))
    ax.set_ylim(len(table) - 0.5, -0.5)
