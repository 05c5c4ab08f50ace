"""Simulated data, and slow obvious twins of the fast paths."""

import numpy as np
import pandas as pd


def wave(n=120, seed=0, sd=0.3):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return x, np.sin(2 * np.pi * x) + rng.normal(0, sd, n)


def table(n=240, seed=0, family="gaussian", groups=30):
    """Two smooth effects, a factor and groups."""
    rng = np.random.default_rng(seed)
    a, b, z = rng.uniform(size=(3, n))
    g, f = rng.integers(groups, size=n), rng.choice(["p", "q", "r"], n)
    eta = np.sin(2 * np.pi * a) + 2 * (b - 0.5) ** 2 + 0.5 * (f == "q") + rng.normal(0, 0.4, groups)[g]
    y = {
        "gaussian": lambda: eta + rng.normal(0, 0.4, n),
        "student": lambda: eta + 0.4 * rng.standard_t(3, n),
        "binomial": lambda: rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "poisson": lambda: rng.poisson(np.exp(1 + eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(1 + eta) * rng.gamma(3, 1 / 3, n)),
        "gamma": lambda: np.exp(eta) * rng.gamma(5, 1 / 5, n),
    }[family]()
    return {"y": y, "a": a, "b": b, "z": z, "g": g, "f": f}


def subjects(count, rows, seed=0, family="gaussian", slope=1, bend=1):
    """A wave, from which each subject departs by a height, and by so much of a slope and of a bend."""
    rng = np.random.default_rng(seed)
    who, t, own = np.repeat(np.arange(count), rows), rng.uniform(size=count * rows), rng.normal(0, 0.4, (3, count))
    truth = np.sin(5 * t) + own[0, who] + slope * (own[0] + own[1])[who] * t + bend * own[2, who] * np.sin(6 * t)
    y = rng.normal(truth, 0.2) if family == "gaussian" else rng.poisson(np.exp(1 + truth))
    return pd.DataFrame({"who": who, "t": t, "y": y, "truth": truth})


def ar_noise(rng, times, rho):
    return np.linalg.cholesky(rho ** abs(times[:, None] - times)) @ rng.normal(size=len(times))


def restricted_deviance(y, X, covariance):
    """−2 log restricted likelihood with σ profiled out, from the n × n covariance over σ²; and σ²."""
    inverse = np.linalg.inv(covariance)
    information = X.T @ inverse @ X
    residuals = y - X @ np.linalg.solve(information, X.T @ inverse @ y)
    dof = len(y) - X.shape[1]
    variance = residuals @ inverse @ residuals / dof
    return dof * np.log(variance) + np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1], variance


def in_ses(got, expected, columns=("estimate", "se", "lower", "upper")):
    """The largest gap between two tables of predictions, in standard errors."""
    return max(
        np.max(abs(np.asarray(got[name]) - np.asarray(expected[name])) / np.asarray(expected["se"])) for name in columns
    )
