"""Simulation-based calibration (Talts and others 2018): the truth's rank among posterior draws must be uniform.

The flat priors cannot be simulated from. The truth takes wide normal ones in their place, and each draw is weighted by
them, which makes the check exact.
"""

import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpyro.distributions import LogNormal
from scipy import stats

import bayes_smooth as bs
from bayes_smooth.families import as_family
from tests.simulated import ar_noise


class Case(NamedTuple):
    formula: str
    family: str = "gaussian"
    n: int = 60
    method: str = "mcmc"
    options: tuple = ()


TWO = "y ~ s(a, k=7) + s(b, k=6)"
CASES = {
    "quadrature": Case("y ~ s(a, k=10)", n=20, method="bayes"),
    "quadrature, AR(1)": Case("y ~ s(a, k=7)", n=40, method="bayes", options=(("ar", "t"),)),
    "nodes": Case(TWO, n=30, method="bayes"),
    "nodes, blocks": Case("y ~ s(a, k=7) + (1|g)", n=90, method="bayes"),
    "nodes, AR(1)": Case(TWO, method="bayes", options=(("ar", "t"),)),
    "nodes, binomial": Case(TWO, "binomial", 400, method="bayes"),
    "nodes, negative binomial": Case(TWO, "negative_binomial", 400, method="bayes"),
    "nodes, Gamma": Case(TWO, "gamma", method="bayes"),
    "collapsed": Case(TWO, n=30),
    "collapsed, blocks": Case("y ~ s(a, k=7) + (1|g)", n=90),
    "collapsed, AR(1)": Case(TWO, options=(("ar", "t"),)),
    "HMC, binomial": Case(TWO, "binomial", 120),
    "HMC, Poisson with blocks": Case("y ~ s(a, k=7) + (1|g)", "poisson", 90),
    "HMC, negative binomial": Case(TWO, "negative_binomial", 120),
    "HMC, Gamma": Case(TWO, "gamma"),
    "HMC, Student": Case(TWO, "student"),
    "HMC, noise model": Case("y ~ s(a, k=7)", options=(("sigma", "~ b"),)),
    "Laplace mixture": Case(TWO, "poisson", 3000),
    "NUTS": Case(TWO, n=30, method="nuts"),
    "NUTS, binomial": Case(TWO, "binomial", 120, method="nuts"),
}


def ranks(case, repeats, draws):
    """Ranks from 0 to 1 for the curve at two rows, each log λ and each shape; and how many fits warned."""
    rng, n, family, options = np.random.default_rng(0), case.n, as_family(case.family), dict(case.options)
    data = {"a": rng.uniform(size=n), "b": rng.uniform(size=n), "g": np.arange(n) % 30, "t": np.arange(n)}
    model = bs.fit(case.formula, data | {"y": rng.normal(size=n)}, method="reml").smoother.training.model
    layout, X = model.layout, model.sample.design.transposed_matrix().T
    centres = np.log([model.half_points(at).sum() / n / 0.5 for at in range(len(layout.owners))])
    priors = {label: LogNormal(centre, 1.0) for label, centre in zip(layout.penalty_labels, centres, strict=True)}
    method = {"bayes": bs.Bayes, "mcmc": bs.MCMC, "nuts": partial(bs.NUTS, chains=1)}[case.method](draws, priors)
    free, spreads = layout.unpenalized, 0.7 / np.sqrt(np.mean(X**2, axis=0) + 1e-300)
    options |= {"sigma": options.get("sigma", "constant")} if family.is_least_squares else {}
    found, warned = [], 0
    for seed in range(repeats):
        log_lam, shape, rho, tilt = rng.normal(centres), _shape(family, rng), rng.uniform(-1, 1), rng.normal(0, 1.5)
        variances = family.dispersion(shape) / np.where(free, 1, layout.penalty.at(log_lam).diagonal)
        eta = X @ rng.normal(0, np.where(free, spreads, np.sqrt(variances))) + (
            case.family in ("poisson", "negative_binomial")
        )
        ratio = np.exp(tilt * data["b"] * ("~" in options.get("sigma", "")))
        y = family.simulate(family.mean(eta), np.mean(ratio**2) / ratio**2, shape, rng)
        y = eta + np.exp(shape[0]) * ar_noise(rng, data["t"], rho) if "ar" in options else y
        # With hardly any counts, the flat prior's posterior is too wide to reweight. Choosing by y keeps ranks uniform.
        if case.family == "negative_binomial" and np.count_nonzero(y) < n / 5:
            continue
        with warnings.catch_warnings(record=True, action="always") as caught:
            smoother = bs.fit(case.formula, data | {"y": y}, family, method, seed=seed, **options).smoother
        warned += bool(caught)
        drawn, noise = smoother.posterior.draws, smoother.noise
        coefficients = drawn.coefficients - np.eye(len(free))[0] * (case.family in ("poisson", "negative_binomial"))
        log_weights = -((coefficients[:, free] / spreads[free]) ** 2).sum(1) / 2
        log_weights -= ((drawn.shape[:, 0] + 1) / 0.5) ** 2 / 2 if family.has_dispersion else 0
        pairs = [*zip(X[:2] @ drawn.coefficients.T, eta[:2], strict=True), *zip(drawn.log_lam.T, log_lam, strict=True)]
        pairs += zip(drawn.shape.T, shape, strict=True)
        if "ar" in options:
            # The nodes of a quadrature stand for the cells around them.
            cell = np.diff(getattr(smoother.posterior, "serial", [0, 0]))[0]
            pairs.append((drawn.serial + cell * rng.uniform(-0.5, 0.5, draws), np.arctanh(rho)))
        if noise is not None:
            ends = replace(noise, limits=(-99, 99)).variances({"b": np.array([0.0, 1.0])}, 2)
            pairs.append((np.log(ends[:, 1] / ends[:, 0]) / 2, tilt))
            log_weights -= (pairs[-1][0] / 1.5) ** 2 / 2
        weights = np.exp(log_weights - log_weights.max())
        found.append([weights @ (values < truth) / weights.sum() for values, truth in pairs])
    return np.transpose(found), warned


def least_p_value(found):
    """Of uniformity, by Kolmogorov and Smirnov, with Bonferroni's correction."""
    return min(1, len(found) * min(stats.kstest(row, "uniform").pvalue for row in found))


def _shape(family, rng):
    draw = {
        "sigma": lambda: rng.normal(-1, 0.5),
        "theta": lambda: -2 * np.log(abs(rng.standard_cauchy())),
        "nu": lambda: np.log(rng.gamma(2, 10)),
    }
    return np.array([np.clip(draw[one.name](), one.low, one.high) for one in family.shapes])
