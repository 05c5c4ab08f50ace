"""What every picture shares."""

import math
from typing import Any

import numpy as np

from bayes_smooth.core.errors import SmoothError

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MOST_POINTS = 5000


def plain(text: object) -> str:
    """A user's label, kept from being read as mathematics or as a hidden legend entry."""
    return str(text).replace("$", r"\$") if not str(text).startswith("_") else plain(f" {text}")


def axes_for(count: int, given: Any = None, layout: Any = None) -> tuple[Any, list[Any]]:
    """The figure, and one axes for each of `count` panels. `given` is axes, or an empty figure to fill.

    `layout` is the figure's size in inches, each panel's row and column, and the rows' relative heights.
    """
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    if not isinstance(given, Figure | None):
        axes = list(np.ravel(np.array(given, object)))
        if len(axes) < count or not all(isinstance(one, Axes) for one in axes):
            raise SmoothError(f"This plot needs {count} Matplotlib axes in ax. Pass those, or an empty figure.")
        return axes[0].figure, axes[:count]
    if given is None:
        from matplotlib import pyplot

        from bayes_smooth.plots.figure import AtomicFigure

        given = pyplot.figure(FigureClass=AtomicFigure)
    if layout is None:
        down, across = grid_shape(count)
        size = (7, 4.5) if count == 1 else (4.2 * across, 3.4 * down)
        layout = size, [divmod(at, across) for at in range(count)], [1] * down
    size, places, heights = layout
    given.set(size_inches=size, layout_engine="constrained")
    grid = given.add_gridspec(len(heights), max(column for _, column in places) + 1, height_ratios=heights)
    return given, [given.add_subplot(grid[place]) for place in places]


def grid_shape(count: int) -> tuple[int, int]:
    across = count if count < 4 else 2 if count == 4 else 3
    return math.ceil(count / across), across


def caption(ax: Any, text: str) -> None:
    ax.set_title(plain(text), loc="left", fontsize="small", color="0.3")


def label(ax: Any, x: object, y: object) -> None:
    from matplotlib import dates

    ax.set(xlabel=plain(x), ylabel=plain(y))
    ax.spines[["top", "right"]].set_visible(False)
    if isinstance(locator := ax.xaxis.get_major_locator(), dates.DateLocator):
        # Matplotlib's usual number of ticks runs together in a narrow panel.
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(locator.tz, minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=locator.tz))


def scatter(ax: Any, x: Any, y: Any, colour: str = "0.45") -> None:
    """Of many points that would fall on one spot of the picture, only one is drawn."""
    look = {
        "markersize": 3.0 if len(x) < 500 else 2.2 if len(x) < 3000 else 1.5,
        "alpha": 0.55 if len(x) < 50_000 else 0.2,
        "markeredgewidth": 0,
    }
    if len(x) > _MOST_POINTS:
        across, up = (np.asarray((values - values.min()) / (values.max() - values.min()), float) for values in (x, y))
        shown = np.full(301 * 301, -1)
        shown[np.nan_to_num(across * 300).astype(int) * 301 + np.nan_to_num(up * 300).astype(int)] = np.arange(len(x))
        x, y = x.iloc[shown[shown >= 0]], y.iloc[shown[shown >= 0]]
    ax.plot(on_axis(x), y, "o", color=colour, rasterized=len(x) > 2000, zorder=1, **look)


def curve_with_band(ax: Any, x: Any, table: Any, colour: str, name: str | None, **line: Any) -> None:
    ax.fill_between(on_axis(x), table["lower"], table["upper"], color=colour, alpha=0.2, linewidth=0, zorder=2)
    ax.plot(on_axis(x), table["estimate"], color=colour, label=name and plain(name), zorder=3, **line)


def on_axis(values: Any) -> Any:
    """Matplotlib has an axis for dates but none for durations, which are drawn in days."""
    return values / np.timedelta64(1, "D") if values.dtype.kind == "m" else values
