"""Pointwise and simultaneous bands of a local fit to the change in bone density, after Breheny's lecture.

Run: python examples/bone_bands.py [bone.csv], for a file with the columns age and spnbmd.
"""

import numpy as np
from _lecture import finish, grid, table

import bayes_smooth as bs


def simulate(rng):
    age = 9.4 + 16 * rng.beta(1.3, 1.8, 485)
    spurt = np.exp(-(((age - 13) / 3.2) ** 2))
    return {"age": age, "spnbmd": 0.005 + 0.075 * spurt + rng.normal(0, 0.02 + 0.03 * spurt)}


fit = bs.fit("spnbmd ~ lo(age, span=0.5)", table(simulate))
figure, axes = grid(1, 2)
for ax, band in zip(axes, ("pointwise", "simultaneous"), strict=True):
    fit.plot(band=band, ax=ax)
    classical = fit.curve().predict(band=band, bias="ignore")
    ax.plot(classical[["lower", "upper"]], "--", color="black", linewidth=0.8, label=["ignoring bias", "_"])
finish(figure, "bone_bands.png")
