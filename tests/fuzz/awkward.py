"""Small and awkward data sets, each with a model to fit. A problem is a function of its seed."""

import re

import numpy as np

import bayes_smooth as bs
from bayes_smooth.families import FAMILIES

CRITERIA = ["gcv", "cv", "cp", "aic", "aicc", "bic"]
SHAPES = ["'increasing'", "'decreasing'", "'convex'", "['increasing', 'concave']"]
SPLINES = [
    *["s(x)"] * 10,
    *(f"s(x, basis='{basis}')" for basis in ("truncated", "natural", "radial")),
    *(f"s(x, {one})" for one in ("k=5", "k=40", "df=3", "lam=1", "lam=0", "degree=1", "degree=5, order=3")),
    *(f"s(x, {one})" for one in ("penalty='difference'", "knots='myopic'", "period=(0, 1)", "by=z", "adaptive=True")),
    *(f"s(x, shape={shape})" for shape in SHAPES),
    *("s(x) + z", "s(x) + s(z)", "s(x, by=g)", "s(x) + s(x, by=g)", "s(x, by=g, shape='increasing')", "x", "x * g"),
    *("te(x, z)", "s(x, z)", "ti(x, z)", "s(x) + s(z) + ti(x, z, k=4)", "s(x) + te(x, z, k=4)"),
    *("te(x, z, k=4, period=[(0, 1), None])", "ti(x, z, k=4, period=[None, (0, 1)]) + x", "s(x) + offset(log(1 + t))"),
    *("s(x) + (1|g)", "(0 + x|g)", "x + (1 + x|g)", "s(x) + (x||g)", "s(x) + (s(x)|g)", "(s(x) + z|g)", "x + (1|g/h)"),
]
LOCALS = [
    *["lo(x)"] * 5,
    *(f"lo(x, {one})" for one in ("span=0.3", "span=2", "degree=0", "degree=2", "robust=True", "bandwidth=0.1")),
    *(f"lo(x, {one})" for one in ("bandwidth='auto'", "bandwidth='local'", "kernel='gaussian'", "kernel='uniform'")),
    *("lo(x, z)", "lo(x) + g", "lo(x) + lo(z)", "lo(x) + s(z)"),
]
LOCAL_FAMILIES = ["gaussian"] * 5 + ["binomial", "poisson", "negative_binomial", "gamma"]
LEFT_SIDES = {
    "cox": ["Surv(t // 2, y)", "Surv(abs(z), y)", "Surv(t // 3, t + 1, y)"],
    "binomial": ["y", "y", "cbind(y * t, h)"],
}
_NOISE = [{}] * 12 + [{"sigma": "~ s(x)"}, {"sigma": "~ g + z"}, {"ar": "z"}, {"ar": "t"}, {"ar": "t|g"}]
_ZEROS = [{}] * 3 + [{"ar": "t"}, *({"zero": one} for one in ("~ 1", "~ z", "~ s(x)", "~ (1|g)"))]
FURTHER = {
    "gaussian": _NOISE,
    "student": _NOISE,
    "poisson": _ZEROS,
    "negative_binomial": _ZEROS,
    "gamma": [{}, {}, {"sigma": "~ z"}, {"sigma": "~ s(x)"}, {"sigma": "auto"}],
    "sinh_arcsinh": [{}, {"sigma": "constant"}, {"sigma": "~ z", "skew": "~ x"}, {"tails": "~ g"}],
}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def awkward_values(rng, n):
    values = pick(
        rng,
        [
            rng.uniform(size=n),
            np.arange(n) / n,
            rng.integers(rng.integers(2, 7), size=n) / 5,
            np.where(rng.uniform(size=n) < 0.6, 0, rng.uniform(size=n)),
            rng.integers(3, size=n) + 10.0 ** rng.integers(-15, -3) * rng.normal(size=n),
            rng.lognormal(0, 4, n),
        ],
    )
    if rng.uniform() < 0.25:
        values[0] = pick(rng, [-1, 1]) * 10.0 ** rng.integers(1, 13)
    return values


def rescaled(rng, values):
    scale = 10.0 ** pick(rng, [0, 0, 0, rng.integers(-12, 13), rng.integers(-12, 13), rng.integers(-110, 110)])
    return scale * (values + pick(rng, [0, 0, 0, 10.0 ** rng.integers(3, 14)]))


def awkward_response(rng, family, x):
    n = len(x)
    signal = pick(rng, [np.sin(6 * x), np.tanh(x), np.zeros(n), 20.0 * (x > np.median(x)) - 10])
    if family in ("poisson", "negative_binomial"):
        return rng.poisson(np.exp(signal + pick(rng, [-3, 1, 1, 10]))) * (rng.uniform(size=n) > pick(rng, [0, 0.3]))
    if family == "beta":
        return 1 / (1 + np.exp(-signal - pick(rng, [0, 0.3, 3]) * rng.normal(size=n)))
    if family in ("binomial", "ordinal", "cox"):
        return np.searchsorted([-1, 0, 1] if family == "ordinal" else [0], signal + rng.logistic(size=n))
    if family == "tweedie":
        return rescaled(rng, rng.gamma(rng.poisson(np.exp(signal / 2)), 1))
    y = signal + pick(rng, [0, 1e-9, 0.3, 0.3]) * rng.normal(size=n)
    y = pick(rng, [y, y, np.round(y), awkward_values(rng, n)])
    return rescaled(rng, np.exp(np.tanh(y)) if family == "gamma" else y)


def awkward_problem(seed):
    """The formula, data and keywords of a fit to from 2 to 60 rows."""
    rng = np.random.default_rng([1, seed])
    n, is_local = rng.integers(2, pick(rng, [31, 31, 61])), rng.uniform() < 0.15
    family = pick(rng, LOCAL_FAMILIES if is_local else ["gaussian"] * 5 + [*FAMILIES, "quantile"])
    x = awkward_values(rng, n)
    data = {"x": rescaled(rng, x), "z": rescaled(rng, awkward_values(rng, n)), "y": awkward_response(rng, family, x)}
    data |= {"g": rng.choice(list("abc"), n), "h": rng.integers(3, size=n), "t": rng.permutation(n)}
    left, terms = pick(rng, LEFT_SIDES.get(family, ["y"])), pick(rng, LOCALS if is_local else SPLINES)
    terms += " + strata(h)" * (family == "cox" and rng.uniform() < 0.3)
    keywords = {"family": bs.Quantile(pick(rng, [0.1, 0.5, 0.8])) if family == "quantile" else family}
    if not is_local:
        keywords |= pick(rng, FURTHER.get(family, [{}])) | {"select": rng.uniform() < 0.1}
    takes_criteria = family in FAMILIES and FAMILIES[family].is_simple and "zero" not in keywords
    method = pick(rng, [None] * 8 + CRITERIA * takes_criteria + (["plugin"] if is_local else ["reml"] * 4 + ["ml"]))
    # A sampler costs a hundred times as much as any other fit, so a model that may need one is seldom Bayesian.
    is_exact = family in ("gaussian", "quantile") and re.fullmatch(r"s\(x(, \w+=[^z]+)?\)", terms)
    if method is None and not is_local and ("sigma" in keywords or not is_exact):
        method = bs.Bayes(draws=40) if rng.uniform() < (0.5 if family == "gaussian" else 0.1) else "reml"
    data["w"] = pick(rng, [rng.integers(4, size=n), rng.lognormal(0, 5, n)])
    keywords |= {"method": method, "weights": pick(rng, [None] * 3 + ["w"]), "backend": "numpy"}
    return f"{left} ~ {terms}", data, keywords | {"noise": pick(rng, [None] * 8 + ["auto", "plain"])}


def awkward_series(seed):
    """The formula, data and keywords of a default fit to a series that is long enough for the default to amend it."""
    rng = np.random.default_rng([5, seed])
    n, family = rng.integers(40, 700), pick(rng, ["gaussian"] * 8 + ["student", "poisson"])
    n = n + 400 * (family == "student")
    even = np.arange(n) / n
    x = pick(rng, [even, even, rng.uniform(size=n), np.floor(40 * even) / 40, even + (even > 0.6), even**4])
    phase = 2 * np.pi * np.exp(rng.uniform(0, np.log(n / 2))) * x
    wave = pick(
        rng, [np.sin(phase), np.sin(phase), np.sign(np.sin(phase)), x * np.cos(phase), np.sin(phase * x), 0 * x]
    )
    errors = pick(
        rng, [rng.normal(size=n), rng.standard_t(3, n), rng.normal(size=n).cumsum() / 5, rng.normal(0, x + 0.1)]
    )
    y = wave + pick(rng, [0, 1, 1]) * np.tanh(3 * x) + pick(rng, [0, 1e-6, 0.1, 0.3, 0.3, 2]) * errors
    y = rng.poisson(np.exp(2 + np.tanh(y))) if family == "poisson" else rescaled(rng, y)
    data = {"x": rescaled(rng, x), "z": rng.uniform(size=n), "g": rng.choice(list("ab"), n), "t": np.arange(n), "y": y}
    terms = pick(rng, ["s(x)"] * 6 + ["s(x) + z", "s(x, by=g)", "s(x) + (1|g)", "s(x, shape='increasing')"])
    return f"y ~ {terms}", data, {"family": family, "method": bs.Bayes(draws=200), "backend": "numpy"}
