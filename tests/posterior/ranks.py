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
from scipy.special import expit, logit

import bayes_smooth as bs
from bayes_smooth.families import as_family
from tests.simulated import ar_noise


class Case(NamedTuple):
    formula: str
    family: str = "gaussian"
    n: int = 60
    method: str = "mcmc"
    options: tuple = ()


ONE, TWO = "y ~ s(a, k=7)", "y ~ s(a, k=7) + s(b, k=6)"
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
    "HMC, Tweedie": Case(TWO, bs.Tweedie(unit=1.0)),
    "HMC, beta": Case(TWO, "beta"),
    "HMC, ordinal": Case(ONE, "ordinal", 96),
    "HMC, Cox": Case("Surv(time, y) ~ s(a, k=7) + b", "cox", 64),
    "HMC, zero-inflated Poisson": Case(ONE, "poisson", 96, options=(("zero", "~ b"),)),
    "HMC, zero-inflated NB": Case(ONE, "negative_binomial", 128, options=(("zero", "~ 1"),)),
    "HMC, Gamma with sigma": Case(ONE, "gamma", 64, options=(("sigma", "~ s(b, k=5)"),)),
    "HMC, sinh-arcsinh": Case(ONE, "sinh_arcsinh", 128, options=(("sigma", "~ b"),)),
    "Laplace mixture": Case(TWO, "poisson", 3000),
    "NUTS": Case(TWO, n=30, method="nuts"),
    "NUTS, binomial": Case(TWO, "binomial", 120, method="nuts"),
}


def ranks(case, repeats, draws):
    """Ranks from 0 to 1 for the curve at two rows, each log λ and each shape; and how many fits warned."""
    rng, n, family, options = np.random.default_rng(0), case.n, as_family(case.family), dict(case.options)
    data = {"a": rng.uniform(size=n), "b": rng.uniform(size=n), "g": np.arange(n) % 30, "t": np.arange(n)}
    if not family.is_simple or "zero" in options or (case.family == "gamma" and "sigma" in options):
        return _ranks_of_coefficients(case, data, rng, repeats, draws)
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
        log_weights -= ((drawn.shape[:, 0] - 2.5) / 0.5) ** 2 / 2 if case.family == "beta" else 0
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


def _ranks_of_coefficients(case, data, rng, repeats, draws):
    """For a family that is not simple: of each predictor at two rows, and of each log λ.

    The draws are also relieved of the weak priors of the pseudo-rows. Cox's rows are censored at a set number of
    events, so that the partial likelihood is that of their order.
    """
    n, options, found, warned = case.n, dict(case.options), [], 0
    example = {"time": data["b"] + rng.exponential(size=n), "y": np.arange(n) % (2 if case.family == "cox" else 4)}
    example["y"] = example["y"] + (case.family == "gamma")
    model = bs.fit(case.formula, data | example, case.family, "reml", **options).smoother.training.model
    layout, family, free = model.layout, model.family, model.layout.unpenalized
    sizes, X = model.sums.gram.diagonal() / n, model.sample.predictors if family.is_joint else model.sample.design
    centres = np.log([(sizes[row > 0] / row[row > 0]).sum() / 0.2 for row in layout.penalty.diagonals])
    priors = {label: LogNormal(centre, 1.0) for label, centre in zip(layout.penalty_labels, centres, strict=True)}
    means, spreads = np.zeros(len(free)), 0.35 / np.sqrt(sizes)
    usual = {"count": 1.5, "zero": -1, "theta": 1.5, "sigma": -1, "latent": 1.5, "cut 1|2": 1.5, "cut 2|3": 3}
    for name, term in zip(family.predictors, layout.parametric, strict=True):
        means[layout.places[term.label].start] = usual.get(name, 0)
    for seed in range(repeats):
        log_lam = rng.normal(centres)
        truth = rng.normal(means, np.where(free, spreads, (layout.penalty.at(log_lam).diagonal + free) ** -0.5))
        eta = X.times(truth)
        if family.is_joint:
            drawn = {"y": family.simulate(eta, 1.0, np.zeros(0), rng)}
        else:
            end = np.quantile(times := rng.exponential(size=n) / np.exp(eta), 0.75)
            drawn = {"time": np.minimum(times, end), "y": times < end}
        if case.family == "ordinal" and len(set(drawn["y"])) < 4:
            continue
        with warnings.catch_warnings(record=True, action="always") as caught:
            method = bs.MCMC(draws, priors)
            smoother = bs.fit(
                case.formula, data | drawn, case.family, method, seed=seed, noise="plain", **options
            ).smoother
        warned += bool(caught)
        table, pseudo = smoother.posterior.draws, smoother.training.choice.mode.likelihood.pseudo
        has_column = free & X.times(np.eye(len(free))).reshape(len(free), -1).any(1)
        log_weights = -(((table.coefficients - means) / spreads)[:, has_column] ** 2).sum(1) / 2
        if pseudo is not None and family.is_joint:
            log_weights += pseudo.loss(pseudo.predictor(table.coefficients), np.zeros(0))[0].sum(1)
        values = np.hstack([X.times(table.coefficients)[..., :2].reshape(draws, -1), table.log_lam])
        weights = np.exp(log_weights - log_weights.max())
        found.append(weights @ (values < np.append(eta[..., :2], log_lam)) / weights.sum())
    return np.transpose(found), warned


def least_p_value(found):
    """Of uniformity, by Kolmogorov and Smirnov, with Bonferroni's correction."""
    return min(1, len(found) * min(stats.kstest(row, "uniform").pvalue for row in found))


def _shape(family, rng):
    draw = {
        "sigma": lambda: rng.normal(-1, 0.5),
        "theta": lambda: -2 * np.log(abs(rng.standard_cauchy())),
        "phi": lambda: rng.normal(2.5, 0.5),
        "power": lambda: logit(rng.uniform(*expit([family.shapes[1].low, family.shapes[1].high]))),
        "nu": lambda: np.log(rng.gamma(2, 10)),
    }
    return np.array([np.clip(draw[one.name](), one.low, one.high) for one in family.shapes])
