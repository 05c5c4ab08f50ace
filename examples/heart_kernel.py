"""Does one eight-dimensional kernel beat an additive model, by AIC?

    python examples/heart_kernel.py [heart.csv]

The file is the South African heart disease data (Rousseauw et al. 1983), with the outcome in `chd`. Without one, the
example simulates a smaller table whose truth is additive.
"""

import sys

import numpy as np
import pandas as pd

import bayes_smooth as bs

RISKS = ["sbp", "tobacco", "ldl", "adiposity", "typea", "obesity", "alcohol", "age"]


def simulated(n=200):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, len(RISKS))), columns=RISKS)
    eta = np.tanh(2 * data.age) + 0.5 * data.ldl + 0.4 * data.tobacco**2 - 1
    return data.assign(chd=rng.binomial(1, 1 / (1 + np.exp(-eta))))


def scores(fit):
    """On the scale of the deviance. The leave-one-out deviance takes one Newton step from the fit for each row."""
    row = {"edf": fit.edf, "deviance": fit.deviance, "AIC": fit.deviance + 2 * fit.edf}
    eta = fit.predict(scale="link", bias="ignore").estimate
    left_out = eta - fit.residuals / (fit.fitted * (1 - fit.fitted)) * fit.leverage / (1 - fit.leverage)
    outcome = fit.fitted + fit.residuals
    return row | {"leave-one-out": 2 * np.sum(np.logaddexp(0, left_out) - outcome * left_out)}


data = pd.read_csv(sys.argv[1]) if len(sys.argv) > 1 else simulated()
models = {
    "linear": " + ".join(RISKS),
    "additive, span 0.5": " + ".join(f"lo({name}, span=0.5)" for name in RISKS),
    "additive, spans by AIC": " + ".join(f"lo({name})" for name in RISKS),
    "kernel, span 0.5": f"lo({', '.join(RISKS)}, span=0.5)",
    "kernel, span by AIC": f"lo({', '.join(RISKS)})",
}
fits = {name: bs.fit(f"chd ~ {terms}", data, family="binomial", method="aic") for name, terms in models.items()}
table = pd.DataFrame({name: scores(fit) for name, fit in fits.items()}).T
print(table.round(1).to_string())
print(f"\nAIC gives the kernel a span of {fits['kernel, span by AIC'].terms.span.iloc[0]:.2f}.")
print(f"Lowest AIC: {table.AIC.idxmin()}. Lowest leave-one-out deviance: {table['leave-one-out'].idxmin()}.")
