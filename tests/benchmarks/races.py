"""What `speed.py` times: for each job, our calls and the peers', as code that can run warm or in a new process.

The code finds the data in `d`, 200 of its rows in `new`, and their numbers in `rows`. It leaves its estimates at those
rows in `estimate`. Unless a job says otherwise, every side fits, and then gives estimates and standard errors there.
"""

import re
from typing import NamedTuple

from samples import FOUR, TWENTY

SIZES = (100, 10_000, 100_000, 1_000_000)


class Side(NamedTuple):
    """`before` runs untimed before each warm call. `command` is the same job at the command line."""

    name: str
    library: str
    code: str
    before: str = ""
    command: tuple[str, ...] = ()
    scale: float = 1


class Race(NamedTuple):
    """`targets` are the ratios that our sides aim for. With `is_cold`, every run is a new process."""

    name: str
    ours: list[Side]
    peers: list[Side]
    sizes: tuple[int, ...] = SIZES
    targets: tuple[float, ...] = ()
    is_cold: bool = False


BAND = "estimate = fit.predict(new).estimate"
R_BAND = "estimate <- predict(m, new, se.fit = TRUE, type = 'response')$fit"
# The bands of mgcv-rust are simulated, which is slow. Its covariance gives standard errors sooner.
RUST_BAND = """rest = X[rows]; estimate = m.predict(rest); L = m.evaluate_lpmatrix(rest)
se = np.sqrt((L @ m.get_vcov() * L).sum(1))"""
R_FAMILIES = {"negative_binomial": "nb()", "gamma": "Gamma('log')", "student": "scat()"}
R_FAMILIES |= {"tweedie": "tw()", "beta": "betar()"}
RUST_FAMILIES = {"negative_binomial": "'nb'", "gamma": "'gamma', link='log'", "student": "'scat'"}


def call(formula, **options):
    return f"fit = bs.fit({formula!r}, d, **{options})"


def ours(name, formula, then=BAND, **options):
    flags = (word for key, value in options.items() for word in (f"--{key}", value) if word is not True)
    return Side(name, "bayes_smooth", f"{call(formula, **options)}; {then}", "", ("fit", "data.csv", formula, *flags))


def both(formula, then=BAND, **options):
    """By REML with the peers' k; and the default call, which sizes its own basis and integrates λ out."""
    without_k = re.sub(r", k=\d+", "", formula)
    return [ours("REML", formula, then, method="reml", **options), ours("default", without_k, then, **options)]


def bam_call(formula, family="gaussian", extra=""):
    options = f"discrete = TRUE, nthreads = 1 + (nrow(d) > 50000){extra}"
    return f"m <- bam({formula}, {R_FAMILIES.get(family, family)}, d, {options})"


def gam_call(formula, family="gaussian", extra="", method="REML"):
    return f"m <- gam({formula}, {R_FAMILIES.get(family, family)}, d, method = '{method}'{extra})"


def rust_call(formula, family="gaussian", method="REML"):
    response, names = formula.split()[0], re.findall(r"s\((\w+)", formula)
    options = f"k_default={re.search(r'k=([0-9]+)', formula)[1]}, family={RUST_FAMILIES.get(family, repr(family))}"
    fit = f"m = mgcv_rust.Gam({options}, method={method!r}).fit(X, d[{response!r}])"
    return f"X = np.column_stack([d[name] for name in {names}]); {fit}"


def cubic(formula):
    """With mgcv's quickest basis."""
    return re.sub(r"(\bs\([^)]*k=\d+)\)", r"\1, bs='cr')", formula)


def mgcv(formula, family="gaussian", extra="", then=R_BAND):
    calls = {"bam": bam_call, "gam": gam_call}
    return [Side(name, "mgcv", f"{one(formula, family, extra)}; {then}") for name, one in calls.items()]


def additive(formula, family="gaussian", then=(R_BAND, RUST_BAND)):
    ways = {"mgcv-rust": "REML", "mgcv-rust fREML": "fREML"}
    rust = [Side(name, "mgcv_rust", f"{rust_call(formula, family, how)}; {then[1]}") for name, how in ways.items()]
    return [*mgcv(cubic(formula), family, then=then[0]), *rust]


def smooths(name, formula, family="gaussian", sizes=SIZES):
    return Race(name, both(formula, family=family), additive(formula, family), sizes)


def term(name, formula, in_r=None, extra="", **options):
    return Race(name, both(formula, **options), mgcv(in_r or cubic(formula), extra=extra))


def mixed(response, effect):
    """lme4 gets the same columns, with the spline's as one more random factor. Neither peer gives standard errors."""
    lme4 = f"""s <- smooth2random(smoothCon(s(x, k = 20, bs = 'cr'), d, absorb.cons = TRUE)[[1]], '', type = 2)
        e <- cbind(d, k = factor(rep(1:18, length = nrow(d))), line = s$Xf[, 1])
        m <- lFormula({response} ~ line + {effect} + (1|k), e); own <- m$reTrms$Gp[2] + 1:18
        m$reTrms$Zt <- rbind(m$reTrms$Zt[-own, ], as(t(s$rand[[1]]), 'CsparseMatrix'))
        score <- do.call(mkLmerDevfun, m); optimizeLmer(score, calc.derivs = FALSE)
        estimate <- environment(score)$resp$mu[rows]"""
    gamm4 = f"""m <- gamm4({response} ~ s(x, k = 20, bs = 'cr'), random = ~ {effect}, data = d)
        estimate <- fitted(m$mer)[rows]"""
    return [Side("lme4", "mgcv lme4", lme4), Side("gamm4", "gamm4", gamm4)]


ONE, TWO = "y ~ s(x, k=20)", "s(x, k=20) + s(z, k=20)"
FITTED = "estimate = fit.fitted[rows]"
PEERS_FITTED = ("estimate <- fitted(m)[rows]", "estimate = m.predict(X)[rows]")


def arrays(name, then, peers):
    calls = {"REML": ", k=20, method='reml'", "default": ""}
    sides = [Side(key, "bayes_smooth", f"fit = bs.smooth(d['x'], d['y']{rest}); {then}") for key, rest in calls.items()]
    return Race(name, sides, peers)


def models():
    yield arrays("arrays", BAND, additive(ONE))
    yield arrays("arrays, fitted values", FITTED, additive(ONE, then=PEERS_FITTED))
    yield smooths("formula", ONE)
    yield smooths("sorted x", "y_sorted ~ s(x_sorted, k=20)")
    yield smooths("tied x", "y_tied ~ s(x_tied, k=20)")
    yield smooths("skewed x", "y ~ s(x_skewed, k=20)")
    for basis in ("truncated", "natural", "radial"):
        yield Race(f"{basis} basis", both(f"y ~ s(x, k=20, basis='{basis}')"), additive(ONE))
    cyclic = "y ~ s(x, k=20, basis='cyclic', period=(0, 1))"
    yield term("cyclic basis", cyclic, "y ~ s(x, k=20, bs='cc')", ", knots = list(x = 0:1)")
    yield term("P-spline basis", "y ~ s(x, k=20, penalty='difference')", "y ~ s(x, k=20, bs='ps')")
    wide = "y ~ s(x, k=200)"
    yield Race("basis of 200", [ours("REML", wide, method="reml"), ours("default", wide)], additive(wide), SIZES[1:])
    yield term("adaptive penalty", "y_peak ~ s(x, k=40, adaptive=True)", "y_peak ~ s(x, k=40, bs='ad')")
    yield smooths("two smooths", f"y_two ~ {TWO}")
    yield smooths("twenty smooths", "y_twenty ~ " + " + ".join(f"s({name}, k=10)" for name in TWENTY))
    yield term("parametric terms", "y_linear ~ s(x, k=20) + z + C(g)", "y_linear ~ s(x, k=20, bs='cr') + z + g")
    yield term("by a factor", "y_by ~ C(g) + s(x, by=C(g), k=20)", "y_by ~ g + s(x, by=g, k=20, bs='cr')")
    yield term("by a number", "y_varying ~ s(x, by=z, k=20)")
    yield term("tensor", "y_surface ~ te(x, z, k=8)")
    yield term("thin plate", "y_surface ~ s(x, z, k=60)", "y_surface ~ s(x, z, k=60)")
    for name, response, effect in (("intercepts", "y_groups", "(1|id)"), ("slopes", "y_slopes", "(0 + z|id)")):
        yield Race(f"random {name}", both(f"{response} ~ s(x, k=20) + {effect}"), mixed(response, effect))
    gaulss = gam_call("list(y_uneven ~ s(x, k=20, bs='cr'), ~ s(x, bs='cr'))", "gaulss()")
    gaulss = [Side("gam", "mgcv", f"{gaulss}; {R_BAND}[, 1]")]
    yield Race("uneven noise, found", [ours("default", "y_uneven ~ s(x)")], gaulss)
    yield Race("uneven noise, by formula", both("y_uneven ~ s(x, k=20)", sigma="~ s(x)"), gaulss)
    # bam must be told ρ, so it fits twice.
    serial = cubic("y_serial ~ s(x, k=20)")
    twice = f"{bam_call(serial)}; r <- resid(m); {bam_call(serial, extra=', rho = cor(r[-1], r[-nrow(d)])')}; {R_BAND}"
    yield Race("AR(1) errors", both("y_serial ~ s(x, k=20)", ar="day"), [Side("bam", "mgcv", twice)])
    told = Side("bam told ρ", "mgcv", f"{bam_call(cubic('y_series ~ s(day, k=20)'), extra=', rho = 0.6')}; {R_BAND}")
    yield Race("a series, with ρ unstated", [ours("default", "y_series ~ s(day)")], [told])
    responses = {"binomial": "event", "poisson": "count", "negative_binomial": "clumped", "gamma": "amount"}
    for family, response in (responses | {"student": "y_heavy"}).items():
        yield smooths(f"{family} family", f"{response} ~ {TWO}", family)
    yield smooths("student family, normal noise", f"y_two ~ {TWO}", "student")


def more_models():
    """Surfaces, groups, shapes, and families whose estimates the peer gives on another scale."""
    yield term("interaction", "y_surface ~ s(x, k=10) + s(z, k=10) + ti(x, z, k=6)")
    cyclic = "y_two ~ te(x, z, k=8, period=[(0, 1), None])"
    yield term("cyclic margin", cyclic, "y_two ~ te(x, z, k=8, bs=c('cc', 'cr'))", ", knots = list(x = 0:1)")
    yield term("selection", f"y ~ {TWO}", extra=", select = TRUE", select=True)
    yield term("a regular wave", "y_season ~ s(day, k=160)")._replace(sizes=SIZES[1:])
    slopes = Side("lme4", "lme4", "estimate <- fitted(lmer(y_lines ~ x + (x|patient), d))[rows]")
    yield Race("correlated slopes", both("y_lines ~ x + (x|patient)"), [slopes])
    curves = mgcv("y_curves ~ s(x, k=20, bs='cr') + s(x, subject, bs='fs', k=9, xt='cr')")[:1]
    yield Race("random curves", both("y_curves ~ s(x, k=20) + (s(x)|subject)"), curves)
    scam = [Side("scam", "scam", f"m <- scam(y_rising ~ s(x, bs = 'mpi', k = 20), data = d); {R_BAND}")]
    yield Race("monotone", both("y_rising ~ s(x, k=20, shape='increasing')"), scam)
    by_arrays = f"fit = bs.smooth(d['x'], d['y_rising'], shape='increasing'); {BAND}"
    yield Race("monotone, arrays", [Side("default", "bayes_smooth", by_arrays)], scam)
    qgam = f"invisible(capture.output(m <- qgam(y_skewed ~ s(x, k = 20, bs = 'cr'), d, qu = 0.9))); {R_BAND}"
    code = f"fit = bs.smooth(d['x'], d['y_skewed'], family=bs.Quantile(0.9)); {BAND}"
    command = ("fit", "data.csv", "y_skewed ~ s(x)", "--quantile", "0.9")
    yield Race("quantile, arrays", [Side("default", "bayes_smooth", code, "", command)], [Side("qgam", "qgam", qgam)])
    for family, response in (("tweedie", "claimed"), ("beta", "share")):
        formula = f"{response} ~ {TWO}"
        yield Race(f"{family} family", both(formula, family=family), mgcv(cubic(formula), family))
    right, link = cubic(TWO), "predict(m, new, se.fit = TRUE)"
    others = {
        "ordinal": ("rating", f"rating ~ {right}, ocat(R = 4)", {}),
        "cox": ("Surv(lifetime, died)", f"lifetime ~ {right}, cox.ph(), weights = died", {}),
        "poisson": ("visits", f"list(visits ~ {right}, ~ 1), ziplss()", {"zero": "~ 1"}),
        "gamma": ("amount", f"list(amount ~ {right}, ~ s(x)), gammals()", {"sigma": "~ s(x)"}),
        "sinh_arcsinh": ("y_two", f"list(y_two ~ {right}, ~ s(x) + s(z), ~ 1, ~ 1), shash()", {}),
    }
    for family, (response, in_r, options) in others.items():
        sides = both(f"{response} ~ {TWO}", "fit.predict(new, scale='link')", family=family, **options)
        peer = Side("gam", "mgcv", f"m <- gam({in_r}, data = d, method = 'REML'); {link}")
        yield Race(" with ".join([f"{family} family", *options]), sides, [peer])


def methods():
    def by(method, extra=""):
        fit = gam_call(cubic(ONE), extra=extra, method=method)
        return [Side(name, "mgcv", f"{fit.replace('gam(', name + '(')}; {R_BAND}") for name in ("bam", "gam")]

    def spline(cv):
        return Side("smooth.spline", "stats", f"estimate <- predict(smooth.spline(d$x, d$y, nknots = 18{cv}), new$x)$y")

    rust = Side("mgcv-rust", "mgcv_rust", f"{rust_call(ONE, method='GCV')}; {RUST_BAND}")
    peers = {"ml": by("ML"), "gcv": [*by("GCV.Cp"), rust, spline("")], "cv": [spline(", cv = TRUE")]}
    for method in ("ml", "gcv", "cv", "cp", "aic", "aicc", "bic"):
        others = peers.get(method, by("GCV.Cp", ", scale = 0.25") * (method == "cp"))
        yield Race(f"method {method}", [ours("", ONE, method=method)], others)
    for sampler in ("mcmc", "nuts"):
        yield Race(f"method {sampler}", [ours("", ONE, method=sampler)], [], SIZES[:2])


def local_fits():
    def locfit(x="d$x", y="d$y", at="new$x", options="alpha = 0.3, deg = 1", before=""):
        fit = f"{before}m <- locfit.raw({x}, {y}, {options})"
        return Side("locfit", "locfit", f"{fit}; estimate <- predict(m, {at}, se.fit = TRUE)$fit")

    for name, options, passes in (("local, fitted values", "", 0), ("local, robust", ", robust=True", 3)):
        settings = f"fraction=0.3, iterations={passes}, boundary_policy='noboundary'"
        fit = f"m = fastlowess.Lowess({settings}).fit(d['x'], d['y'])"
        family = "symmetric" if passes else "gaussian"
        loess = f"loess(y ~ x, d, span = 0.3, degree = 1, family = '{family}', statistics = 'none')"
        peers = [
            Side("fastlowess", "fastlowess", f"{fit}; estimate = np.asarray(m.y)[rows]"),
            Side("loess", "stats", f"estimate <- fitted({loess})[rows]"),
        ]
        yield Race(name, [ours("", f"y ~ lo(x, span=0.3{options})", FITTED)], peers)
    yield Race("local line", [ours("", "y ~ lo(x, span=0.3)")], [locfit()])
    quadratic = locfit(options="alpha = 0.3, deg = 2")
    yield Race("local quadratic", [ours("", "y ~ lo(x, span=0.3, degree=2)")], [quadratic])
    search = "s <- gcvplot(y ~ x, data = d, alpha = (2:20) / 20, deg = 1); "
    chosen = locfit(options="alpha = s$alpha[which.min(s$values)], deg = 1", before=search)
    yield Race("local, span chosen", [ours("", "y ~ lo(x)")], [chosen])
    surface = locfit("cbind(d$x, d$z)", "d$y_surface", "cbind(new$x, new$z)")
    yield Race("local surface", [ours("", "y_surface ~ lo(x, z, span=0.3)")], [surface])
    logistic = locfit(y="d$event_one", options="alpha = 0.3, deg = 1, family = 'binomial'")
    yield Race("local likelihood", [ours("", "event_one ~ lo(x, span=0.3)", family="binomial")], [logistic])
    pair = "y_two ~ lo(x, span=0.3) + lo(z, span=0.3)"
    backfit = Side("gam::gam", "gam", f"estimate <- fitted(gam({pair}, data = d))[rows]")
    yield Race("local, backfitting", [ours("", pair, FITTED)], [backfit])
    yield Race("local beside a spline", [ours("", "y_two ~ lo(x) + s(z)")], [])


def use(name, code, in_r, formula=ONE, flags=(), family="gaussian"):
    """Something done with a fit. The fit is new each time, so that nothing is cached, and only cold runs time it."""
    sides = [
        side._replace(code=code, before=side.code, command=(*side.command, *flags) if flags else ())
        for side in both(formula, "pass", family=family)
    ]
    fits = mgcv(cubic(formula), family, then="NULL") if in_r else []
    return Race(name, sides, [side._replace(code=in_r, before=side.code) for side in fits])


def uses():
    band, two = "p <- predict(m, d, se.fit = TRUE); estimate <- p$fit[rows]", f"y_two ~ {TWO}"
    simulated = """L <- predict(m, new, 'lpmatrix'); e <- L %*% t(rmvn(4000, 0 * coef(m), m$Vp))
        reach <- quantile(apply(abs(e) / sqrt(rowSums(L %*% m$Vp * L)), 2, max), 0.95) * p$se.fit"""
    extras = {"pointwise": "", "simultaneous": simulated, "prediction": "reach <- 1.96 * sqrt(p$se.fit^2 + m$sig2)"}
    for kind, extra in extras.items():
        code = f"estimate = fit.predict(d, band={kind!r}).estimate.to_numpy()[rows]"
        yield use(f"{kind} band at every row", code, f"{band}; {extra}")
    yield use("band at every row, two smooths", "estimate = fit.predict(d).estimate.to_numpy()[rows]", band, two)
    yield Race(
        "binomial fit and fitted values",
        both(f"event ~ {TWO}", FITTED, family="binomial"),
        additive(f"event ~ {TWO}", "binomial", PEERS_FITTED),
    )
    yield use("derivative and peak", "fit.curve(derivative=1).predict(new['x']); fit.curve().peak()", "")
    # By hand: the design at 20 values of x for every row, and the delta method.
    averaged = """for (v in 1:20 / 21) {d2 <- d; d2$x <- v; L <- predict(m, d2, 'lpmatrix'); p <- plogis(L %*% coef(m))
        g <- colMeans(L * c(p * (1 - p))); sqrt(g %*% m$Vp %*% g)}"""
    effect = "fit.effect('x').predict(np.arange(1, 21) / 21)"
    yield use("adjusted risk", effect, averaged, f"event ~ {TWO}", family="binomial")
    yield use("average slopes", "fit.average_slopes()", "", f"event ~ {TWO}", family="binomial")
    yield use("draws", "fit.draws(new)", "predict(m, new, 'lpmatrix') %*% t(rmvn(4000, coef(m), m$Vp))", two)
    yield use("forecast", "fit.predict(n + np.arange(20), band='prediction')", "", "y_series ~ s(day, k=20)")
    yield use("path", "fit.path()", "")
    yield use("tests", "fit.tests()", "summary(m)", two, ["--tests"])
    yield use("check", "fit.check()", "k.check(m); concurvity(m)", two, ["--check"])
    picture = "png('r.png', 700, 450); plot(m, residuals = TRUE, shade = TRUE, rug = FALSE); dev.off()"
    drawn = "from matplotlib import pyplot; fit.plot().savefig('plot.png'); pyplot.close()"
    yield use("plot", drawn, picture, flags=["--plot", "plot.png"])
    report = use("report", "fit.report('page.html')", "", flags=["--report", "page.html"])
    yield report._replace(ours=report.ours[1:])
    stored = "saveRDS(m, 'm.rds', compress = FALSE); readRDS('m.rds')"
    yield use("save and load", "fit.save('m.bsm'); bs.load('m.bsm')", stored, flags=["--save", "m.bsm"])
    yield use("save and load, two smooths", "fit.save('m.bsm'); bs.load('m.bsm')", stored, two)
    spans = "for (span in 2:20 / 20) loess(y ~ x, d, span = span, degree = 1, trace.hat = 'approximate')"
    peer = Side("gam", "mgcv", f"{gam_call(cubic(ONE))}; {gam_call(cubic(ONE), method='GCV.Cp')}; {spans}")
    command = ("compare", "data.csv", "y ~ s(x)")
    yield Race("compare", [Side("", "bayes_smooth", "bs.compare('y ~ s(x)', d)", "", command)], [peer])


def commands():
    """Whole processes, from a file to their output. R has no reader for Parquet of its own, so it keeps the CSV."""
    fits, sizes = both(ONE, "fit.save('model.bsm')"), (100, 10_000, 1_000_000)
    bam, _, _, rust = additive(ONE)
    yield arrays("script: arrays", BAND, [bam, rust])._replace(sizes=sizes, is_cold=True)
    summary = mgcv(cubic(ONE), then="print(summary(m))")[:1]
    yield Race("command: fit a CSV", fits, summary, sizes, is_cold=True)
    parquet = [side._replace(command=("fit", "data.parquet", *side.command[2:])) for side in fits]
    yield Race("command: fit Parquet", parquet, summary, sizes, is_cold=True)
    uneven = mgcv(cubic("y_uneven ~ s(x, k=20)"), then="print(summary(m))")[:1]
    yield Race("command: fit uneven noise", both("y_uneven ~ s(x, k=20)")[1:], uneven, sizes, is_cold=True)
    sides = [
        side._replace(before=side.code.replace("model", side.name), command=("predict", f"{side.name}.bsm", "data.csv"))
        for side in fits
    ]
    written = """p <- predict(readRDS('m.rds'), d, se.fit = TRUE); reach <- 1.96 * p$se.fit
        write.csv(data.frame(d$x, p$fit, p$se.fit, p$fit - reach, p$fit + reach), row.names = FALSE)"""
    peer = Side("bam", "mgcv", written, f"{bam_call(cubic(ONE))}; saveRDS(m, 'm.rds', compress = FALSE)")
    yield Race("command: predict", sides, [peer], sizes, is_cold=True)


def subjects():
    """Neither lme4, gamm4 nor mssm is asked for standard errors. Only lme4 correlates intercepts and slopes."""
    smooth, curves = "s(x, k=20, bs='cr')", "s(x, subject, bs='fs', k=9, xt='cr')"
    gamm4 = f"m <- gamm4(y_curves ~ {smooth} + {curves}, data = d); estimate <- fitted(m$mer)[rows]"
    mssm = """import pandas as pd; from mssm.models import GAMM, Formula, Gaussian, f, fs, i, lhs
table = pd.DataFrame(d).astype({'subject': str}).astype({'subject': object})
m = GAMM(Formula(lhs('y_curves'), [i(), f(['x'], nk=19), fs(['x'], rf='subject', nk=8)], table), Gaussian())
m.fit(progress_bar=False, n_cores=1); estimate = m.preds[0].ravel()[rows]"""
    peers = [*mgcv(f"y_curves ~ {smooth} + {curves}")[:1], Side("gamm4", "gamm4", gamm4), Side("mssm", "mssm", mssm)]
    yield Race("random curves of 100 subjects", both("y_curves ~ s(x, k=20) + (s(x)|subject)"), peers, (2000,), (10, 5))
    quickest = "control = lmerControl(calc.derivs = FALSE)"
    lme4 = Side("lme4", "lme4", f"estimate <- fitted(lmer(y_lines ~ x + (x|patient), d, {quickest}))[rows]")
    yield Race("correlated slopes of 10,000 subjects", both("y_lines ~ x + (x|patient)"), [lme4], (80_000,), (5, 5))


def targets():
    def with_k(formula, **options):
        return [ours("REML", formula, method="reml", **options), ours("default", formula, **options)]

    four = " + ".join(f"s({name}, k=20)" for name in FOUR)
    for family, response, large in (("gaussian", "y_four", (8, 4)), ("binomial", "event_four", (4, 2))):
        formula, name = f"{response} ~ {four}", f"four smooths, {family}"
        sides, peers = both(formula, FITTED, family=family)[:1], additive(formula, family, PEERS_FITTED)
        yield Race(f"{name}, fitted values", sides, peers, (5000,), (2,))
        yield Race(name, with_k(formula, family=family), additive(formula, family)[:1], (1_000_000,), large)
    groups = with_k("y_groups ~ s(x, k=20) + (1|id)")
    yield Race("a smooth and 10,000 intercepts", groups, mixed("y_groups", "(1|id)"), (200_000,), (5, 5))
    three = f"{TWO} + s(x0, k=20)"
    for name, formula in (("one smooth", ONE), ("three smooths", f"y_three ~ {three}")):
        for rows, target in ((1000, 1), (10_000, 2)):
            yield Race(name, both(formula)[1:], additive(formula), (rows,), (target,))
    yield Race("one smooth, fitted values", both(ONE, FITTED)[:1], additive(ONE, then=PEERS_FITTED), (200,), (2,))
    for name, formula, rows in (("two", f"event ~ {TWO}", 1000), ("three", f"event_three ~ {three}", 10_000)):
        sides = both(formula, family="binomial")[1:]
        yield Race(f"logistic, {name} smooths", sides, additive(formula, "binomial"), (rows,), (1 + (rows > 1000),))
    yield from subjects()
    # Each curve is the same wave under new noise. The peer's loop is timed on 200 of them.
    curves = "Y = np.sin(2 * np.pi * d['x']) + np.random.default_rng(0).normal(0, 0.5, (10_000, 100)); Y[0] = d['y']"
    many = "estimate = bs.smooth_many(d['x'], Y, method={!r}).predict(d['x'], band={!r})['estimate'][0]"
    by_hand = f"m = mgcv_rust.Gam(k_default=20, method='fREML').fit(X, row); {RUST_BAND}".replace("\n", "; ")
    simulated = "; e = L @ np.linalg.cholesky(m.get_vcov()) @ Z; np.quantile(abs(e.T / se).max(1), 0.95)"
    before = f"{curves}; X = d['x'][:, None]; Z = np.random.default_rng(1).normal(size=(20, 1000))"
    for band, step, target in (("pointwise", by_hand, 20), ("simultaneous", by_hand + simulated, 10)):
        ways = (("REML", "reml"), ("default", None))
        sides = [Side(name, "bayes_smooth", many.format(how, band), curves) for name, how in ways]
        peer = Side("mgcv-rust", "mgcv_rust", f"for row in Y[199::-1]: {step}", before, scale=50)
        yield Race(f"10,000 curves, {band}", sides, [peer], (100,), (target, target))


def backends():
    """Where `backend="auto"` may pick JAX, against the same call on NumPy."""
    cases = {
        "binomial, by mcmc": (f"event ~ {TWO}", {"family": "binomial", "method": "mcmc"}),
        "student": (f"y_heavy ~ {TWO}", {"family": "student"}),
        "noise by formula": ("y_uneven ~ s(x, k=20)", {"sigma": "~ s(x)"}),
    }
    for name, (formula, options) in cases.items():
        auto, numpy = (ours(one, formula, backend=one, **options)._replace(command=()) for one in ("auto", "numpy"))
        yield Race(f"backend, {name}", [auto], [numpy], (100, 1000) if "binomial" in name else (500,), (1,))


SECTIONS = {
    "targets": [*targets()],
    "features": [*models(), *more_models(), *methods(), *local_fits(), *uses(), *commands()],
    "backends": [*backends()],
}
