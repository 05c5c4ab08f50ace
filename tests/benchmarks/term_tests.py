"""How often a 5% test rejects. Run: python tests/benchmarks/term_tests.py JOB [repeats]"""

import sys
import warnings
from functools import partial
from itertools import product

import numpy as np
from harness import in_r, show

import bayes_smooth as bs

FAMILIES, SIZES = ("gaussian", "binomial", "poisson"), (50, 400)


def response(family, eta, rng):
    """About 40% of the outcomes are events, and the mean count is about 2."""
    if family == "binomial":
        return rng.binomial(1, 1 / (1 + np.exp(0.4 - 2 * eta)))
    return rng.poisson(2 * np.exp(0.7 * eta)) if family == "poisson" else eta + rng.normal(size=len(eta))


def p_values(formula, data, family):
    return bs.fit(formula, data, family=family, method=None if "lo(" in formula else "reml").tests().iloc[0]


def percent(p):
    return 100 * np.mean(np.array(p) < 0.05)


def size(repeats=2000):
    """A local term's test does not depend on its span, which is fixed here to save the search."""
    for seed, (family, n, term) in enumerate(product(FAMILIES, SIZES, ("s(x)", "lo(x, span=0.6)"))):
        rng, row = np.random.default_rng(seed), {"family": family, "n": n, "term": term}
        for name, slope in (("p_effect", 0), ("p_nonlinear", 1)):
            sets = ({"x": x, "y": response(family, slope * (x - 0.5), rng)} for x in rng.uniform(size=(repeats, n)))
            row[name] = percent([p_values(f"y ~ {term}", data, family)[name] for data in sets])
        yield row


def additive(repeats=1000):
    """x has no effect, but its correlation with z is 0.7, and z has a curved one. g has groups of five."""
    for seed, (family, n) in enumerate(product(FAMILIES, SIZES)):
        rng, found = np.random.default_rng(seed), []
        for z, other in rng.uniform(size=(repeats, 2, n)):
            data = {"x": z + other, "z": z, "g": np.arange(n) // 5, "y": response(family, np.sin(6 * z) / 2, rng)}
            fits = [bs.fit(f"y ~ s(z){more}", data, family=family, method="reml") for more in ("", " + (1|g)")]
            found.append([*p_values("y ~ s(x) + s(z)", data, family), bs.anova(*fits).p_value])
        rates = dict(zip(("p_effect", "p_nonlinear", "anova of (1|g)"), map(percent, np.transpose(found)), strict=True))
        yield {"family": family, "n": n, **rates}


def noise(repeats=1000):
    """No effect, under noise that the fit has to model."""
    from scipy.signal import lfilter

    def serial(rho, x, rng):
        return lfilter([1], [1, -rho], rng.normal(size=len(x) + 50))[50:]

    cases = {
        "uneven, default": ("s(x)", {}, lambda x, rng: rng.normal(size=len(x)) * 6**x),
        "uneven, local": ("lo(x)", {}, lambda x, rng: rng.normal(size=len(x)) * 6**x),
        "V-shaped, default": ("s(x)", {}, lambda x, rng: rng.normal(size=len(x)) * 5 ** abs(2 * x - 1)),
        "t(2), student": ("s(x)", {"family": "student", "method": "reml"}, lambda x, rng: rng.standard_t(2, len(x))),
        "t(2), robust": ("lo(x, span=0.6, robust=True)", {}, lambda x, rng: rng.standard_t(2, len(x))),
        **{f"AR(1) of {rho}": ("s(x)", {"ar": "x", "method": "reml"}, partial(serial, rho)) for rho in (0.6, 0.9)},
    }
    for seed, ((name, (term, keywords, draw)), n) in enumerate(product(cases.items(), (50, 200))):
        rng, x = np.random.default_rng(seed), np.linspace(0, 1, n)
        found = [bs.fit(f"y ~ {term}", {"x": x, "y": draw(x, rng)}, **keywords).tests().iloc[0] for _ in range(repeats)]
        yield {"noise": name, "n": n} | {column: percent([one[column] for one in found]) for column in found[0].index}


def large(repeats=500):
    """x has no effect beside a curve in z, on enough rows for the tests to hold the fit's own weights."""
    cases = {
        "binomial": ({"family": "binomial"}, lambda eta, x, rng: response("binomial", eta, rng)),
        "binomial, 2% events": ({"family": "binomial"}, lambda eta, x, rng: response("binomial", eta - 2, rng)),
        "poisson": ({"family": "poisson"}, lambda eta, x, rng: response("poisson", eta, rng)),
        "uneven": ({"sigma": "~ s(x)"}, lambda eta, x, rng: eta + rng.normal(size=len(x)) * 5 ** abs(x - 1)),
    }
    for seed, (name, (keywords, draw)) in enumerate(cases.items()):
        rng, found = np.random.default_rng(seed), []
        for z, other in rng.uniform(size=(repeats, 2, 1200)):
            data = {"x": z + other, "z": z, "y": draw(np.sin(6 * z) / 2, z + other, rng)}
            found.append(bs.fit("y ~ s(x) + s(z)", data, method="reml", **keywords).tests().iloc[0])
        yield {"model": name} | {column: percent([one[column] for one in found]) for column in found[0].index}


def power(repeats=500):
    """Of "any effect?", on the same data sets as mgcv's summary.gam. Each curve's sd is 2.7 / √n."""
    shapes = {"none": np.zeros_like, "line": lambda x: 12**0.5 * (x - 0.5), "wave": lambda x: 2**0.5 * np.sin(10 * x)}
    for seed, (family, n) in enumerate(product(FAMILIES, SIZES)):
        rng, row = np.random.default_rng(seed), {"family": family, "n": n}
        for name, shape in shapes.items():
            x = rng.uniform(size=(repeats, n))
            y = np.array([response(family, 2.7 / n**0.5 * shape(one), rng) for one in x])
            ours = [p_values("y ~ s(x)", {"x": a, "y": b}, family)["p_effect"] for a, b in zip(x, y, strict=True)]
            fit = f"summary(gam(y ~ s(x), family = {family}, data = part, method = 'REML'))$s.pv"
            script = f"cat(sapply(split(d, rep(1:{repeats}, each = {n})), function(part) {fit}), '\\n')"
            row |= {name: percent(ours), f"mgcv {name}": percent(in_r(script, {"x": x.ravel(), "y": y.ravel()}))}
        yield row


if __name__ == "__main__":
    warnings.simplefilter("ignore", bs.SmoothWarning)
    job, *rest = sys.argv[1:] or ["size"]
    show(
        list({"size": size, "additive": additive, "noise": noise, "large": large, "power": power}[job](*map(int, rest)))
    )
