"""Local fits of 0.4x³ − 1.5x² + 0.5: two windows, and two spans at two degrees, after Lam's lecture.

Run: python examples/cubic_loess.py [cubic.csv], for a file with the columns x and y.
"""

import numpy as np
from _lecture import finish, grid, table

import bayes_smooth as bs

truth = np.polynomial.Polynomial([0.5, 0, -1.5, 0.4])
steps = np.arange(-100, 151) / 50
data = table(lambda rng: {"x": steps, "y": truth(steps) + rng.normal(size=len(steps))}).sort_values("x")
x, y = data["x"].to_numpy(), data["y"].to_numpy()
figure, (windows, wide, narrow) = grid(1, 3)
for ax in (windows, wide, narrow):
    ax.plot(x, y, ".", color="0.7", markersize=4)
    ax.set(xlabel="x", ylabel="y")

bandwidth = np.ptp(x) / 6
fit = bs.loess(x, y, degree=3, bandwidth=bandwidth, kernel="epanechnikov")
windows.plot(x, fit.fitted, color="black", linewidth=1, label="local cubic fit")
for point in np.quantile(x, [0.25, 0.75]):
    near = abs(x - point) < bandwidth
    weights = 1 - ((x[near] - point) / bandwidth) ** 2
    local = np.polynomial.Polynomial.fit(x[near], y[near], 3, w=np.sqrt(weights))
    (line,) = windows.plot(x[near], local(x[near]), linewidth=2, label=f"cubic at {point:.2f}")
    windows.plot(x[near], y.min() + np.ptp(y) / 6 * weights, ":", color=line.get_color())
windows.set_title("Two windows, with their weights dotted")

for ax, span in ((wide, 0.75), (narrow, 0.2)):
    ax.plot(x, truth(x), color="black", linewidth=1, label="truth")
    for degree, name in ((1, "local linear"), (2, "local quadratic")):
        ax.plot(x, bs.loess(x, y, span=span, degree=degree).fitted, label=name)
    ax.set_title(f"Span {span}")
finish(figure, "cubic_loess.png")
