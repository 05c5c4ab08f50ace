"""The components of a local logistic model, and GCV by deviance against GCV by squared error, after Breheny's lecture.

Run: python examples/heart_components.py [heart.csv], for a file with the columns chd, sbp, tobacco and famhist.
"""

import numpy as np
from _lecture import finish, grid, table

import bayes_smooth as bs


def simulate(rng):
    sbp, tobacco, history = rng.lognormal(4.92, 0.14, 462), rng.gamma(0.7, 5, 462), rng.uniform(size=462) < 0.4
    eta = -2.2 + ((sbp - 120) / 55) ** 2 + 0.6 * np.sqrt(tobacco) + history
    chd = rng.binomial(1, 1 / (1 + np.exp(-eta)))
    return {"chd": chd, "sbp": sbp, "tobacco": tobacco, "famhist": np.where(history, "Present", "Absent")}


data = table(simulate)
figure, axes = grid(2, 2)

fit = bs.fit("chd ~ s(sbp) + lo(tobacco) + famhist", data, family="binomial", method="gcv")
for ax, term in zip(axes, ("s(sbp)", "lo(tobacco)"), strict=False):
    fit.plot(term, ax=ax, data="points")
print(fit.tests())

for ax, name in zip(axes[2:], ("sbp", "tobacco"), strict=True):
    path = bs.fit(f"chd ~ lo({name})", data, family="binomial").path(span=np.linspace(0.25, 1, 31))
    for column, loss in (("gcv", "deviance"), ("gcv_squared", "squared error")):
        best = path["span"][path[column].idxmin()]
        ax.plot(path["span"], path[column] / path[column].min(), label=f"{loss}, least at {best:.2f}")
    ax.set(title=f"chd ~ lo({name})", xlabel="span", ylabel="GCV over its least value")
finish(figure, "heart_components.png")
