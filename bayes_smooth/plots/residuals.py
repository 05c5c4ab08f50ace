"""A fit's residuals."""

from typing import Any

from bayes_smooth.plots.style import COLOURS, axes_for, caption, label, scatter


def draw_residuals(table: Any, x: Any, x_label: str, y_label: str, ax: Any = None) -> Any:
    figure, axes = axes_for(3, ax)
    table = table.assign(x=x)
    for own, column, name in zip(
        axes, ("fitted", "x", "normal score"), ("fitted value", x_label, "normal score"), strict=True
    ):
        scatter(own, table[column], table["residual"])
        label(own, name, y_label)
    for own in axes[:2]:
        own.axhline(0, color=COLOURS[0], linewidth=1)
    ordered = table.sort_values("normal score")
    ordered = ordered[~ordered["normal score"].round(2).duplicated()]
    scores = ordered["normal score"]
    axes[2].fill_between(scores, ordered["lower"], ordered["upper"], color=COLOURS[0], alpha=0.2, linewidth=0)
    axes[2].plot(scores, scores, color=COLOURS[0], linewidth=1)
    outside = ordered[~ordered["residual"].between(ordered["lower"], ordered["upper"])]
    axes[2].plot(outside["normal score"], outside["residual"], "o", color=COLOURS[1], markersize=3, markeredgewidth=0)
    caption(axes[2], "95% simultaneous envelope")
    return figure
