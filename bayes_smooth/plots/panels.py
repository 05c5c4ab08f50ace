"""A fit's curves, surfaces and effects."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_smooth.core.runs import even_places
from bayes_smooth.plots.style import COLOURS, axes_for, caption, curve_with_band, label, on_axis, plain, scatter

_DASHES = ("solid", "dashed", "dashdot", "dotted")
_GUIDE = {"color": "0.55", "linewidth": 0.8, "zorder": 0}


@dataclass(frozen=True)
class Panel:
    """The numbers of one picture.

    `table` has the columns of `predict`, and `x`. A "curve" may have a `group` column, whose name is the `title`. A
    "surface" and its "se" have `y` too, and "effects" have one row for each name in `x`. `points` are the data or
    partial residuals, as `x` and `y`; the means of bins also have `lower` and `upper`. `rug` has the data's `x`.
    `reference` is the value that means no effect, and `reference_x` is where a comparison has it by definition.
    `subjects` has the curves of some groups of a random effect, as `x`, `y` and `group`.
    """

    kind: str
    x_label: str
    y_label: str
    band_label: str
    table: Any
    points: Any = None
    title: str = ""
    rug: Any = None
    reference: float | None = None
    reference_x: Any = None
    is_log: bool = False
    subjects: Any = None


def draw_panels(panels: list[Panel], ax: Any = None) -> Any:
    """Given just enough axes for the others, the surfaces go without their standard errors."""
    others = [panel for panel in panels if panel.kind != "se"]
    is_short = ax is not None and not hasattr(ax, "savefig") and np.size(np.array(ax, object)) == len(others)
    figure, axes = axes_for(len(panels := others if is_short else panels), ax)
    for panel, own in zip(panels, axes, strict=True):
        width, height = own.bbox.size / own.figure.dpi
        {"curve": _curve, "surface": _surface, "se": _surface, "effects": _effects}[panel.kind](own, panel)
        label(
            own,
            textwrap.fill(panel.x_label, max(int(14 * width), 24)),
            textwrap.fill(panel.y_label, max(int(13.5 * height), 20)),
        )
        caption(own, textwrap.fill(panel.band_label, max(int(15 * width), 24)))
    return figure


def draw_data(ax: Any, points: Any, rug: Any, colour: str = "0.4", tier: int = 0) -> None:
    """Each group's rug has its own `tier`."""
    if points is not None and "lower" in points:
        ax.vlines(on_axis(points["x"]), points["lower"], points["upper"], color=colour, linewidth=0.8, alpha=0.6)
        ax.plot(on_axis(points["x"]), points["y"], "o", color=colour, markersize=4, markerfacecolor="white", zorder=4)
    elif points is not None:
        scatter(ax, points["x"], points["y"], colour)
    if rug is not None and len(x := rug["x"].drop_duplicates().sort_values()):
        x = x.iloc[even_places(len(x), min(len(x), 1500))]
        look = {"color": colour, "markersize": 6, "markeredgewidth": 0.6, "alpha": 0.7 if len(x) < 300 else 0.3}
        ax.plot(on_axis(x), np.full(len(x), 0.016 + 0.028 * tier), "|", transform=ax.get_xaxis_transform(), **look)


def _curve(ax: Any, panel: Panel) -> None:
    """More groups than there are colours are drawn without bands, which would hide one another."""
    groups = list(panel.table.groupby("group", sort=False)) if "group" in panel.table else [(None, panel.table)]
    for _, own in () if panel.subjects is None else panel.subjects.groupby("group", sort=False):
        ax.plot(on_axis(own["x"]), own["y"], color="0.35", linewidth=0.6, alpha=0.6)
    for at, (group, table) in enumerate(groups):
        colour, line = COLOURS[at % len(COLOURS)], {"linestyle": _DASHES[(at + at // len(COLOURS)) % len(_DASHES)]}
        marks = (
            one if one is None or group is None else one[one["group"] == group] for one in (panel.points, panel.rug)
        )
        draw_data(ax, *marks, "0.4" if group is None else colour, at * (len(groups) < 5))  # type: ignore[call-arg]
        if len(groups) <= len(COLOURS):
            curve_with_band(ax, table["x"], table, colour, group, **line)
        else:
            ax.plot(on_axis(table["x"]), table["estimate"], color=colour, label=plain(group), **line)
    if groups[0][0] is not None and len(groups) <= len(COLOURS) * len(_DASHES):
        look = {"fontsize": "small", "title_fontsize": "small", "ncols": 1 + len(groups) // 9}
        ax.legend(frameon=False, title=plain(panel.title) or None, **look)
    if panel.reference is not None:
        ax.axhline(panel.reference, **_GUIDE)
    if panel.reference_x is not None:
        ax.plot(on_axis(panel.reference_x), [panel.reference], "D", color="black", markersize=4.5, zorder=5)
    if panel.is_log:
        _logarithmic(ax, "y")
    _keep_curve_in_view(ax, panel)


def _keep_curve_in_view(ax: Any, panel: Panel) -> None:
    """A band that flares where the data run out leaves the picture, so that it does not flatten the curve."""
    forward, back = (np.log, np.exp) if panel.is_log else (np.positive, np.positive)
    table, points = panel.table, () if panel.points is None else panel.points["y"]
    points = points if panel.subjects is None else panel.subjects["y"]
    core = [*table["estimate"], *points, table["lower"].quantile(0.2), table["upper"].quantile(0.8)]
    low, high = forward(np.array([min(core), max(core)]))
    bottom, top = forward(np.array(ax.get_ylim()))
    bottom, top = max(bottom, low - (high - low)), min(top, high + (high - low))
    if bottom < top:
        ax.set_ylim(back([bottom - 0.05 * (top - bottom) * (panel.rug is not None), top]))


def _logarithmic(ax: Any, name: str) -> None:
    """With ticks at plain numbers."""
    from matplotlib import ticker

    ax.set(**{f"{name}scale": "log"})
    axis = getattr(ax, f"{name}axis")
    low, high = axis.get_data_interval()
    subs = (1.0, 2.0, 5.0) if high < 500 * low else (1.0, 3.0) if high < 1e5 * low else (1.0,)
    axis.set_major_locator(
        ticker.MaxNLocator(7, steps=[1, 2, 5, 10]) if high < 5 * low else ticker.LogLocator(subs=subs)
    )
    axis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axis.set_minor_locator(ticker.NullLocator())


def _surface(ax: Any, panel: Panel) -> None:
    """A centred term has colours that part at zero. A few cells far from the data do not set the scale of the se."""
    from matplotlib import colors, ticker

    side, table, look = round(len(panel.table) ** 0.5), panel.table, {"levels": 12, "cmap": "viridis"}
    values = table["estimate"] if panel.kind == "surface" else table["se"] / (table["estimate"] if panel.is_log else 1)
    x, y, z = (np.asarray(on_axis(one)).reshape(side, side) for one in (table["x"], table["y"], values))
    if panel.kind == "se":
        levels: Any = ticker.MaxNLocator(10).tick_values(values.min(), values.quantile(0.97))
        look = {"levels": levels, "cmap": "magma_r", "extend": "max"}
    elif panel.is_log and (span := values.max() / values.min()) > 30:
        locator = ticker.LogLocator(subs=(1.0, 2.0, 5.0) if span < 1e5 else (1.0,), numticks=20)
        levels = np.asarray(locator.tick_values(values.min(), values.max()))
        first, last = levels.searchsorted([values.min(), values.max()])
        look |= {"levels": levels[max(first - 1, 0) : last + 1], "norm": colors.LogNorm()}
    elif panel.reference is not None:
        look |= {"cmap": "RdBu_r", "norm": colors.CenteredNorm(panel.reference)}
    filled = ax.contourf(x, y, z, **look)
    ax.contour(x, y, z, levels=filled.levels, colors="white", linewidths=0.4, linestyles="solid")
    if panel.points is not None:
        scatter(ax, panel.points["x"], on_axis(panel.points["y"]), "black")
    ax.figure.colorbar(filled, ax=ax, format="%g").set_label(plain(textwrap.fill(panel.title, 36)))


def _effects(ax: Any, panel: Panel) -> None:
    table, places = panel.table, np.arange(len(panel.table))
    if panel.reference is not None:
        ax.axvline(panel.reference, **_GUIDE)
    ax.hlines(places, table["lower"], table["upper"], color=COLOURS[0], linewidth=1.5 if len(table) < 40 else 0.6)
    ax.plot(table["estimate"], places, "o", color=COLOURS[0], markersize=4 if len(table) < 40 else 1.5)
    ax.set_yticks(*((places, list(map(plain, table["x"]))) if len(table) <= 20 else ([],)))
    ax.set_ylim(len(table) - 0.5, -0.5)
    if panel.is_log:
        _logarithmic(ax, "x")
