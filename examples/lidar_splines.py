"""Bases, overfitted knots, penalized fits, df_fit against n − df_res, and CV against RSS, after Lam's lecture.

Run: python examples/lidar_splines.py [lidar.csv], for a file with the columns range and logratio.
"""

import numpy as np
from _lecture import finish, grid, table

import bayes_smooth as bs


def simulate(rng):
    x = np.linspace(390, 720, 221)
    return {"range": x, "logratio": -0.05 - 0.62 / (1 + np.exp((590 - x) / 16)) + rng.normal(0, (x - 340) / 2700)}


data = table(simulate)
x, y = data["range"], data["logratio"]
along = np.linspace(x.min(), x.max(), 400)
linear = {"basis": "truncated", "degree": 1, "knots": 24}
figure, (cubic, lines, overfitted, penalized, freedom, scores) = grid(2, 3)

cubic.plot(along, bs.basis(x, knots=2).evaluate(along))
cubic.set(title="Cubic B-splines, two interior knots", xlabel="range", ylabel="B(range)")
lines.plot(along, bs.basis(x, **linear | {"knots": 5}).evaluate(along)[:, 2:])
lines.set(title="Truncated lines, five knots", xlabel="range", ylabel="(range − knot)₊")

for ax, title, amounts in (
    (overfitted, "25 knots, no penalty", [0]),
    (penalized, "24 knots, penalized", [30, 3e3, 1e6]),
):
    ax.plot(x, y, ".", color="0.7", markersize=4)
    for lam in amounts:
        fit = bs.smooth(x, y, **linear | {"knots": 24 if lam else 25}, lam=lam, method="gcv")
        ax.plot(along, fit.predict(along)["estimate"], label=f"λ = {lam:,.0f}, edf {fit.edf:.1f}")
    ax.set(title=title, xlabel="range", ylabel="logratio")

path = bs.smooth(x, y, **linear, method="gcv").path(lam=np.logspace(0, 5.5, 200))
freedom.semilogx(path["lam"], path["edf"], label="df_fit")
freedom.semilogx(path["lam"], len(x) - path["df_residual"], "--", label="n − df_res")
freedom.set(title="Two counts of parameters", xlabel="λ", ylabel="degrees of freedom")

scores.semilogx(path["lam"], path["rss"] / len(x), label="RSS / n")
for name, style in (("cv", "-"), ("gcv", "--")):
    best = path["lam"][path[name].idxmin()]
    scores.semilogx(path["lam"], path[name], style, label=f"{name.upper()}, least at λ = {best:,.0f}")
scores.set(title="RSS always prefers λ = 0", xlabel="λ", ylabel="mean square", ylim=(None, 1.3 * path["cv"].min()))
scores.set_ylim(bottom=0.97 * path["rss"].min() / len(x))
finish(figure, "lidar_splines.png")
