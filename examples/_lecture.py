"""What the lecture examples share."""

import sys

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from bayes_smooth.plots.style import COLOURS


def table(simulate):
    """The CSV file named on the command line, or else the columns that `simulate` makes from a generator."""
    return pd.read_csv(sys.argv[1]) if len(sys.argv) > 1 else pd.DataFrame(simulate(np.random.default_rng(1)))


def grid(down, across):
    with plt.rc_context(
        {"axes.prop_cycle": plt.cycler(color=COLOURS), "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure, axes = plt.subplots(down, across, figsize=(4.3 * across, 3.4 * down), layout="constrained")
    return figure, axes.ravel()


def finish(figure, name):
    for ax in figure.axes:
        if ax.get_legend_handles_labels()[0]:
            ax.legend(frameon=False, fontsize="small")
    figure.savefig(name, dpi=110)
    print(f"Wrote {name}")
