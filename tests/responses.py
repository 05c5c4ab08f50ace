"""Data with a known curve, for each family that is neither a plain count nor a plain measurement."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

import bayes_smooth as bs

CURVES = (lambda x: 0.8 * np.sin(2 * np.pi * x), lambda x: 3 * (x - 0.5) ** 2, lambda x: 0.6 * x)


class Response(NamedTuple):
    """`left` is the formula's left side, and `keywords` are those of `fit`."""

    left: str
    keywords: dict[str, Any]


RESPONSES = {
    "tweedie": Response("y", {"family": "tweedie"}),
    "beta": Response("y", {"family": "beta"}),
    "ordinal": Response("y", {"family": "ordinal"}),
    "cox": Response("Surv(time, y)", {"family": "cox"}),
    "zero_poisson": Response("y", {"family": "poisson", "zero": "~ a"}),
    "zero_negative_binomial": Response("y", {"family": "negative_binomial", "zero": "~ a"}),
    "gamma_scale": Response("y", {"family": "gamma", "sigma": "~ s(a)"}),
    "sinh_arcsinh": Response("y", {"family": "sinh_arcsinh", "sigma": "~ s(a)"}),
}


def simulated(name, n, seed=0, smooths=1, spread=0.0):
    """Columns a, b and c, of which the first `smooths` have curves; a factor f; and groups g with this `spread`."""
    rng = np.random.default_rng(seed)
    data = dict(zip("abc", rng.uniform(size=(3, n)), strict=True))
    data |= {"f": rng.choice(["p", "q"], n), "g": np.arange(n) // 10}
    eta = sum(curve(data[x]) for curve, x in zip(CURVES[:smooths], "abc", strict=False))
    eta = eta + spread * rng.normal(size=n)[data["g"]]
    is_counted, sigma = rng.uniform(size=n) > expit(-1.5 + data["a"]), 0.3 * np.exp(data["a"])
    if name == "tweedie":
        y = rng.gamma(rng.poisson(2 * np.exp(eta / 2)), np.exp(eta / 2) / 2)
    elif name == "beta":
        y = rng.beta(8 * expit(eta - 1), 8 * expit(1 - eta))
    elif name == "ordinal":
        y = 1.0 + np.searchsorted([-1, 0.2, 1.4], eta + rng.logistic(size=n))
    elif name == "cox":
        event, end = (rng.exponential(size=n) / np.exp(eta)) ** 0.7, rng.uniform(0, 3, n)
        y, data["time"] = 1.0 * (event < end), np.minimum(event, end)
    elif name.startswith("zero"):
        y = 1.0 * is_counted * rng.poisson(4 * np.exp(eta) * (1 if name == "zero_poisson" else rng.gamma(4, 0.25, n)))
    elif name == "gamma_scale":
        y = np.exp(eta) * rng.gamma(sigma**-2, sigma**2)
    else:
        turned = 1.2 * np.arcsinh(rng.normal(size=n))
        y = eta + sigma * (np.sinh(turned) + 0.4 * (np.cosh(turned) - 1)) / 1.2
    return data | {"y": y}


def fitted(name, data, right="s(a)", **keywords):
    left, own = RESPONSES[name]
    return bs.fit(f"{left} ~ {right}", data, **(own | keywords))
