"""The Epanechnikov kernel's equivalent kernels, inside the range and near its end, after Lam's lecture.

Dots are the weights that a real fit gives its rows, on the same scale.
Run: python examples/equivalent_kernels.py [cubic.csv], for a file with the columns x, evenly spaced, and y.
"""

import math

import numpy as np
from _lecture import finish, grid, table

import bayes_smooth as bs
from bayes_smooth.local.theory import equivalent_kernel

data = table(lambda rng: {"x": np.linspace(0, 1, 251), "y": rng.normal(size=251)})
x, y = data["x"].to_numpy(), data["y"].to_numpy()
bandwidth, t = np.ptp(x) / 4, np.linspace(-1, 1, 401)
figure, axes = grid(2, 3)

for ax, (degree, derivative) in zip(axes, [(0, 0), (1, 0), (2, 0), (3, 0), (2, 1), (3, 2)], strict=True):
    fit = bs.loess(x, y, degree=degree, bandwidth=bandwidth, kernel="epanechnikov")
    for room, style in ((0.3, "-"), (0.7, ":"), (math.inf, "--")):
        name, inside = f"{room} bandwidths from the end" if room < 1 else "interior", t[t <= room]
        (line,) = ax.plot(inside, equivalent_kernel(inside, "epanechnikov", degree, derivative, room), style)
        line.set_label(name if derivative == 1 else "_")
        if not derivative:
            point = x.max() - min(room, 2) * bandwidth
            weights = fit.smoother_matrix([point])[0] * bandwidth * len(x) / np.ptp(x)
            shown = np.flatnonzero(abs(x - point) < bandwidth)[::6]
            ax.plot((x[shown] - point) / bandwidth, weights[shown], ".", color=line.get_color(), markersize=4)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set(title=f"Degree {degree}, derivative {derivative}", xlabel="t, in bandwidths", ylabel="K*(t)")
finish(figure, "equivalent_kernels.png")
