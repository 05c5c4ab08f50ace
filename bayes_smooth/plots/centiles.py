"""A centile chart."""

from collections.abc import Mapping
from typing import Any

from bayes_smooth.plots.style import COLOURS, axes_for, caption, label, on_axis, scatter


def draw_centiles(
    tables: Mapping[float, Any], points: Any, x_label: str, y_label: str, level: float | None, ax: Any
) -> Any:
    """`tables` has each share's band, indexed by x. Curves are named where they lie furthest apart."""
    figure, (ax,) = axes_for(1, ax)
    if points is not None:
        scatter(ax, points["x"], points["y"])
    lowest, highest = (tables[pick(tables)]["estimate"].to_numpy() for pick in (min, max))
    end, side = (-1, "left") if (highest - lowest)[-1] >= (highest - lowest)[0] / 2 else (0, "right")
    for share, table in tables.items():
        x = on_axis(table.index)
        if level is not None:
            ax.fill_between(x, table["lower"], table["upper"], color=COLOURS[0], alpha=0.12, linewidth=0)
        ax.plot(x, table["estimate"], color=COLOURS[0], linewidth=2 if share == 0.5 else 1, zorder=3)
        place, look = (x[end], table["estimate"].iloc[end]), {"fontsize": "small", "ha": side, "va": "center"}
        ax.annotate(f" {100 * share:g} ", place, color=COLOURS[0], **look)
    label(ax, x_label, y_label)
    caption(ax, "Centiles" + ("" if level is None else f", with {100 * level:g}% pointwise bands"))
    return figure
