"""Monotone curves beside scam, quantile curves beside qgam, and centiles beside mgcv's shash, on the same draws.

Run: python tests/benchmarks/shapes.py [monotone] [quantiles] [speed]. R needs scam and qgam.
"""

import sys
import warnings

import numpy as np
from harness import in_r, r_seconds, seconds, show
from scipy import stats
from scipy.special import expit

import bayes_smooth as bs

GRID = np.linspace(0, 1, 60)
RISING = {
    "line": lambda x: 2 * x,
    "sigmoid": lambda x: 2 * expit(12 * (x - 0.5)),
    "plateau": lambda x: 2 * (1 - (1 - np.minimum(2 * x, 1)) ** 2),
    "flat": lambda x: 0 * x,
    "near step": lambda x: 2 * expit(60 * (x - 0.5)),
}
NOISES = {"skewed": (stats.gamma(2, scale=0.3), 0), "skewed and uneven": (stats.lognorm(0.6, scale=0.5), 2)}


def predictor(rng, repeats, n):
    """The ends are always there, so that no band is extrapolated."""
    return np.column_stack([np.zeros(repeats), rng.uniform(size=(repeats, n - 2)), np.ones(repeats)])


def by_peer(library, fit, x, y):
    """Each row's estimate and se on the grid, and the multiple of that which 95% of whole curves keep within."""
    script = f"""suppressMessages(library({library})); set.seed(1)
        new <- data.frame(x = seq(0, 1, length = {len(GRID)}))
        found <- sapply(split(d, d$draw), function(d) {{
            invisible(capture.output(m <- {fit})); p <- predict(m, new, se.fit = TRUE)
            V <- if (is.null(m$Vp.t)) m$Vp else m$Vp.t; V <- eigen(V, symmetric = TRUE)
            root <- predict(m, new, type = 'lpmatrix') %*% t(sqrt(pmax(V$values, 0)) * t(V$vectors))
            e <- root %*% matrix(rnorm(2000 * ncol(root)), ncol(root))
            c(p$fit, p$se.fit, quantile(apply(abs(e) / apply(e, 1, sd), 2, max), 0.95)) }})
        cat(found)"""
    draws = np.arange(len(x)).repeat(x.shape[1])
    found = np.reshape(in_r(script, {"x": x.ravel(), "y": y.ravel(), "draw": draws}), (len(x), -1))
    estimate, se, reach = np.split(found, [len(GRID), 2 * len(GRID)], axis=1)
    return estimate, estimate - reach * se, estimate + reach * se


def by_us(x, y, **keywords):
    bands = [bs.smooth(*one, **keywords).predict(GRID, band="simultaneous") for one in zip(x, y, strict=True)]
    return [np.array([band[column] for band in bands]) for column in ("estimate", "lower", "upper")]


def judged(truth, sides):
    """The whole-curve coverage, mean width and root mean square error of each side, in turn."""
    figures = [
        (
            ((low <= truth) & (truth <= high)).all(1).mean(),
            (high - low).mean(),
            np.sqrt(((estimate - truth) ** 2).mean()),
        )
        for estimate, low, high in sides
    ]
    cells = (" / ".join(f"{value:.3f}" for value in column) for column in zip(*figures, strict=True))
    return dict(zip(("coverage", "width", "error"), cells, strict=True)), np.array(figures)[:, 2]


def monotone(repeats=100):
    """Ours with the shape, ours without, and scam."""
    rows, errors = [], []
    for n in (50, 400):
        for name, truth in RISING.items():
            rng = np.random.default_rng(n)
            y = truth(x := predictor(rng, repeats, n)) + rng.normal(0, 0.4, x.shape)
            peer = by_peer("scam", "scam(y ~ s(x, bs = 'mpi', k = 15), data = d)", x, y)
            cells, own = judged(truth(GRID), [by_us(x, y, shape="increasing"), by_us(x, y), peer])
            rows.append({"truth": name, "rows": n} | cells)
            errors.append(own[0] / own[1:])
    show(rows)
    print("Error against no shape, and against scam:", np.exp(np.log(errors).mean(0)).round(3))


def quantiles(repeats=60, n=400):
    """Ours, and qgam, which is told of uneven noise where there is some."""
    rows, errors = [], []
    for name, (law, growth) in NOISES.items():
        for share in (0.05, 0.5, 0.95):
            rng = np.random.default_rng(n)
            y = np.sin(6 * (x := predictor(rng, repeats, n))) + (0.5 + growth * x / 2) * law.rvs(
                x.shape, random_state=rng
            )
            formula = "list(y ~ s(x, k = 15), ~ s(x))" if growth else "y ~ s(x, k = 15)"
            peer = by_peer("qgam", f"qgam({formula}, d, qu = {share})", x, y)
            truth = np.sin(6 * GRID) + (0.5 + growth * GRID / 2) * law.ppf(share)
            cells, own = judged(truth, [by_us(x, y, family=bs.Quantile(share)), peer])
            rows.append({"noise": name, "share": str(share)} | cells)
            errors.append(own[0] / own[1])
    show(rows)
    print("Error against qgam:", np.exp(np.log(errors).mean()).round(3))


def speed():
    """A fit, and its band at 200 points. Centiles are three, and mgcv is not asked for their bands."""
    rows, new = [], np.linspace(0, 1, 200)
    band = "predict(m, data.frame(x = 0:199 / 199), se.fit = TRUE)"
    for n in (200, 20_000):
        rng = np.random.default_rng(n)
        x = rng.uniform(size=n)
        y, skewed = RISING["sigmoid"](x) + rng.normal(0, 0.4, n), np.sin(6 * x) + (0.5 + x) * rng.gamma(4, 0.2, n)

        def centiles(x=x, y=skewed):
            fit = bs.smooth(x, y, family="sinh_arcsinh", sigma="~ s(x)")
            return [fit.quantile(share).predict(new) for share in (0.05, 0.5, 0.95)]

        def ours(y, x=x, **keywords):
            return lambda: bs.smooth(x, y, **keywords).predict(new)

        scam = "scam::scam(y ~ s(x, bs = 'mpi', k = 15), data = d)"
        jobs = {
            "monotone, REML": (ours(y, shape="increasing", method="reml"), scam, y),
            "monotone, default": (ours(y, shape="increasing"), scam, y),
            "quantile": (ours(skewed, family=bs.Quantile(0.9)), "qgam::qgam(y ~ s(x, k = 15), d, qu = 0.9)", skewed),
            "centiles": (centiles, "gam(list(y ~ s(x, k = 15), ~ s(x), ~ 1, ~ 1), shash(), d)", skewed),
        }
        for name, (job, peer, response) in jobs.items():
            own, theirs = seconds(job, budget=1)[0], r_seconds(f"m <- {peer}; {band}", {"x": x, "y": response}, 1)
            rows.append(
                {"job": name, "rows": n, "ours, ms": 1e3 * own, "peer, ms": 1e3 * theirs, "ratio": theirs / own}
            )
    show(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bs.SmoothWarning)
    for part in sys.argv[1:] or ("monotone", "quantiles", "speed"):
        globals()[part]()
