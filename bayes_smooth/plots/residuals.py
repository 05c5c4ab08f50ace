"""A fit's residuals."""

from typing import Any

import numpy as np

from bayes_smooth.plots.style import COLOURS, axes_for, label, scatter


def draw_residuals(table: Any, x: Any, x_label: str, ax: Any = None) -> Any:
    figure, axes = axes_for(3, ax)
    table = table.assign(x=x)
    for own, column, name in zip(
        axes, ("fitted", "x", "normal score"), ("fitted value", x_label, "normal score"), strict=True
    ):
        scatter(own, table[column], table["residual"])
        label(own, name, "standardised residual")
    for own in axes[:2]:
        own.axhline(0, color=COLOURS[0], linewidth=1)
    ends = np.array([table["normal score"].min(), table["normal score"].max()])
    axes[2].plot(ends, ends, color=COLOURS[0], linewidth=1)
    return figure
