"""Several methods' curves together, and below them what each makes of the smoothness."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from bayes_smooth.core.errors import SmoothError
from bayes_smooth.plots.panels import Panel, draw_data, draw_panels
from bayes_smooth.plots.style import (
    COLOURS,
    axes_for,
    caption,
    curve_with_band,
    grid_shape,
    label,
    on_axis,
    plain,
)

_DASHES = ("solid", (0, (5, 1.5)), (0, (3, 1, 1, 1)), (0, (1.5, 1)), (0, (7, 1.5, 1.5, 1.5)))
_HIGHEST = 12


@dataclass(frozen=True)
class View:
    """The numbers for one term. The `curves` have a `group` for each method; a surface is the first method's alone.

    `edf` is each method's choice, and `draws` has a column of posterior draws of edf for each Bayesian fit. In `paths`,
    `excess` is a method's criterion above its least value, on the scale of −2 log-likelihood.
    """

    term: str
    edf_label: str
    curves: Panel | None
    edf: dict[str, float]
    draws: Any
    paths: Any
    remark: str


def draw_views(views: list[View], names: list[str], ax: Any = None) -> Any:
    if not views:
        raise SmoothError("These fits have no smooth term to draw. Read the comparison's table.")
    down, across = grid_shape(len(views))
    places = [(2 * (at // across) + below, at % across) for at in range(len(views)) for below in (0, 1)]
    size = (7.5, 7) if len(views) == 1 else (4.6 * across, 5.6 * down)
    figure, axes = axes_for(len(places), ax, (size, places, [3, 2] * down))
    looks = zip(names, cycle(COLOURS), cycle(_DASHES))
    styles = {name: {"color": colour, "linestyle": dashes} for name, colour, dashes in looks}
    for view, top, bottom in zip(views, axes[::2], axes[1::2], strict=True):
        if view.curves is None:
            top.set_axis_off()
        elif view.curves.kind == "surface":
            draw_panels([view.curves], top)
        else:
            _curves(top, view.curves, styles)
        _smoothness(bottom, view, styles)
    return figure


def _curves(ax: Any, panel: Panel, styles: dict[str, Any]) -> None:
    """The first band is filled, and the others are outlined."""
    (name, first), *others = panel.table.groupby("group", sort=False)
    curve_with_band(ax, first["x"], first, styles[name]["color"], None, linewidth=2.2)
    for name, table in others:
        ax.plot(on_axis(table["x"]), table["estimate"], linewidth=1.4, zorder=4, **styles[name])
        ax.plot(on_axis(table["x"]), table[["lower", "upper"]], linewidth=0.6, alpha=0.7, **styles[name])
    draw_data(ax, panel.points, panel.rug)
    label(ax, panel.x_label, panel.y_label)
    caption(ax, f"{panel.band_label}s: {first['group'].iloc[0]} filled, the others outlined\n{panel.title}".strip())


def _smoothness(ax: Any, view: View, styles: dict[str, Any]) -> None:
    """The posterior has no scale of its own: it is drawn to a fixed height."""
    seen = [
        *view.edf.values(),
        *view.paths["edf"][view.paths["excess"] < 4],
        *np.ravel(view.draws.quantile([0.001, 0.999])),
    ]
    low, high = min(seen) - 0.1 * np.ptp(seen) - 0.3, max(seen) + 0.15 * np.ptp(seen) + 0.3
    for name, draws in view.draws.items():
        counts, edges = np.histogram(draws, 36, (draws.min(), max(draws.max(), draws.min() + 0.02 * (high - low))))
        ax.stairs(0.7 * _HIGHEST * counts / counts.max(), edges, fill=True, color=styles[name]["color"], alpha=0.25)
    for name, path in view.paths.groupby("method", sort=False):
        ax.plot(path["edf"], path["excess"], linewidth=1.4, **styles[name])
    for at, (name, edf) in enumerate(view.edf.items()):
        # The marks are staggered, since several methods often choose alike.
        marks = {"marker": "^", "markersize": 6, "label": plain(f"{name} {edf:.1f}")}
        ax.plot(edf, -0.5 - 0.4 * at, **marks, **styles[name])
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set(
        xlim=(max(low, 0), high), ylim=(-0.8 - 0.4 * len(view.edf), 1.45 * _HIGHEST), yticks=range(0, _HIGHEST + 1, 4)
    )
    ax.legend(loc="upper center", ncols=3, fontsize="small", framealpha=0.95, edgecolor="none", handlelength=3)
    label(ax, view.edf_label, "criterion − its least")
    caption(ax, "\n".join(filter(None, ["Shaded: the posterior of edf" * len(view.draws.columns[:1]), view.remark])))
