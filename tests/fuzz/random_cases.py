"""Random awkward input. A case is a function of its seed, and must end with finite numbers or a SmoothError."""

import io
import re
import tempfile
import warnings
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
from awkward import awkward_problem, awkward_series, pick
from ordinary import Case
from questions import QUESTIONS, assert_band, question

import bayes_smooth as bs

FORMULAS = [
    "y ~ s(x, k=6, basis='natural') + g",
    "log(y) ~ g * z + I(x**2 / 3) - 1 + offset(log(n))",
    "y ~ s(x, knots=[0.3, 0.6], degree=2, penalty='ridge', lam=1e-3) + (1|g) + (0 + z|g)",
    "y ~ lo(x, span=0.8, degree=1, kernel='gaussian', robust=False)",
    "y ~ lo(x, `odd name`, bandwidth=(0.9, 2), distance='product')",
    "y ~ C(n) + s(x, by=g, k=5, df=2) + (x + z)^2",
    "y ~ te(x, z, k=(4, 4), lam=(1, 2)) + g / n",
    "y ~ s(x, basis='cyclic', period=(0, 1), k=5, order=2) + s(t, k=5)",
    "y ~ x + (1 + x|g) + (z||n)",
    "y ~ s(x, k=5, select=True) + (s(x, k=4) + z|g)",
    "y ~ s(x, k=5) + ti(x, z, k=4, period=[(0, 1), None])",
    "y ~ s(x, k=6, shape=['increasing', 'concave']) + s(z, k=5, shape='convex', by=g)",
    "cbind(n, 3 - n) ~ s(x, k=5) + z",
    "Surv(y, n > 1) ~ s(x, k=5) + strata(g)",
    "Surv(x, y, n == 2) ~ z + (1|g) + strata(g, n)",
    "~ s(x, k=4) + z + (1|g)",
]
_TOKEN = re.compile(r"'[^']*'|`[^`]*`|1e-3|[\w.]+|\S")
_PIECES = [
    *(piece for formula in FORMULAS for piece in _TOKEN.findall(formula)),
    *("**", "//", "%", "@", "<", "==", "~", "|", ";", "#", "\\", '"', "'", "`", "{", "}", "[]", "()", "...", "."),
    *("None", "True", "-1", "0", "1e400", "1e-320", "1e300", "1j", "0x10", "1_0", "99999", "b'x'", "f'{x}'", "''"),
    *("'auto'", "'myopic'", "lambda", "if", "not", "in", "__import__", "exp", "sqrt", "adaptive", "_0_", "é", "名"),
    *("½", "\0", "\ud800", "[[1]]", "{1}", "{1:2}", "[1,'a']"),
    *("\n", "9" * 400, "9" * 5000, "(" * 40, "-" * 3000, "+x" * 3000),
]


def awkward_data(seed):
    _questioned(seed, *awkward_problem(seed))


def long_series(seed):
    formula, data, keywords = awkward_series(seed)
    fit, x = _questioned(seed, formula, data, keywords), data["x"]
    beyond = {name: values[:2] for name, values in data.items()} | {"x": [2 * x.min() - x.max(), 2 * x.max() - x.min()]}
    assert_band(fit.predict(beyond), "the band beyond the ends")


def _questioned(seed, formula, data, keywords):
    assert_finite(fit := bs.fit(formula, data, **keywords))
    rows = {name: values[~np.isnan(fit.fitted)][:6] for name, values in data.items()}
    question(fit, rows, np.random.default_rng([4, seed]).choice(list(QUESTIONS), 3, replace=False))
    return fit


@cache
def _alike(kind):
    return [piece for piece in _PIECES if re.fullmatch(kind, piece)]


def mutated_text(seed):
    rng = np.random.default_rng([2, seed])
    tokens = _TOKEN.findall(pick(rng, FORMULAS))
    for _ in range(pick(rng, [1, 1, 1, 2, 3])):
        at, piece = rng.integers(len(tokens)), pick(rng, _PIECES)
        change = pick(rng, [[], [piece], [piece], [piece, tokens[at]], tokens[at : at + 4] * 2])
        if rng.uniform() < 0.4:
            # A number for a number, or a name for a name, gets past the grammar and reaches the engines.
            kind = pick(rng, [r"-?\d[\d.e-]*", r"[gntxyz]|`.+`", r"'\w*'", r"[a-zA-Z]\w+", r"[-+*/:|]"])
            at = pick(rng, [place for place, token in enumerate(tokens) if re.fullmatch(kind, token)] or [at])
            change = [pick(rng, _alike(kind))]
        tokens[at : at + 1] = change
    return pick(rng, ["", " "]).join(tokens)


def mutated_formula(seed):
    rng = np.random.default_rng(0)
    x, z, odd = rng.uniform(size=(3, 40))
    data = {"x": x, "z": z, "odd name": odd, "y": 3 + np.sin(5 * x) + rng.normal(0, 0.2, 40)}
    data |= {"g": np.tile(["a", "b"], 20), "n": rng.integers(1, 4, 40), "t": np.arange(40).astype("datetime64[D]")}
    text = mutated_text(seed)
    keywords = {"method": "gcv" if "lo" in re.findall(r"\w+", text) else "reml"}
    if text.startswith("~"):
        family, name = pick(
            np.random.default_rng(seed), [("poisson", "zero"), ("gamma", "sigma"), ("gaussian", "sigma")]
        )
        text, keywords = "I(n - 1) ~ x" if name == "zero" else "y ~ x", {"family": family, name: text, **keywords}
    elif family := {"Surv": "cox", "cbin": "binomial"}.get(text[:4]):
        keywords |= {"family": family}
    assert_finite(bs.fit(text, data, **keywords))


def damaged_model(seed):
    """Damage to the file's bytes, or an edit to a member that is then zipped again."""
    rng = np.random.default_rng([3, seed])
    members, content, new = pick(rng, _model_files())
    if rng.uniform() < 0.5:
        name = pick(rng, list(members))
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for own, member in (members | {name: _damaged(rng, members[name])}).items():
                archive.writestr(own, member)
        content = stream.getvalue()
    else:
        content = _damaged(rng, content)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(content)
        fit = bs.load(file.name)
    assert fit.predict(new[0]).equals(new[1]), "a damaged model gave other numbers"


@cache
def _model_files():
    """The members, bytes and predictions of each kept file, and of a new one for each family that has none."""
    new = {"x": [0.5], "z": [0.5], "g": ["a"], "id": [1], "w": [1], "t": [1], "day": ["2024-06-01"]}
    paths, found = sorted(Path(__file__).parents[1].glob("storage/saved/*/*.bsm")), []
    with tempfile.TemporaryDirectory() as folder:
        for model in ("tweedie", "beta", "ordinal", "sinh_arcsinh", "quantile", "gamma with sigma"):
            paths.append(Path(folder, model))
            Case("te(x, z, k=4, period=[None, (0, 1)])", model, "reml").fit().save(paths[-1])
        for path in paths:
            with zipfile.ZipFile(path) as archive:
                members = {name: archive.read(name) for name in archive.namelist()}
            found.append((members, path.read_bytes(), (new, bs.load(path).predict(new))))
    return found


def _damaged(rng, content):
    """A zip's own structure lies near the ends, so most changes fall there."""
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at = pick(rng, [rng.integers(len(content) + 1), rng.integers(250), -rng.integers(1, 250)])
        flipped = bytes(byte ^ 1 << rng.integers(8) for byte in content[at:][:1])
        change = pick(rng, [flipped, flipped, rng.bytes(1), rng.bytes(4), b"\xff" * 4, b"", b"9" * 5, b"[" * 2000])
        content[at : at + pick(rng, [len(change)] * 6 + [1, 10**9])] = change
    return bytes(content)


def assert_finite(fit):
    used = ~np.isnan(fit.fitted)
    assert used.sum() == fit.n, "a fitted value is NaN"
    assert np.isfinite([fit.edf, fit.df_residual, fit.sigma, fit.deviance]).all(), "a figure is not finite"
    assert_band(fit.predict()[used], "pointwise")
    assert fit.summary()
    # A constant is among the model's curves, so a search that has converged cannot end far worse than that.
    formula, y = fit.schema.formula, fit.frame.response
    # With a model for the noise, the fit has other weights than the deviance that is reported.
    is_reweighted = any(getattr(fit.smoother, name) is not None for name in ("noise", "scatter", "serial"))
    is_by_deviance = not is_reweighted and not isinstance(fit.schema.family, bs.Quantile)
    has_constant = formula.intercept and not formula.offsets
    # Under separation a prior of half an event costs about one unit of deviance, which may dwarf the rest.
    is_telling = fit.schema.family.has_dispersion or fit.deviance > 2
    if fit.converged and is_by_deviance and has_constant and is_telling and np.ptp(y) > 1e-9 * abs(y).max():
        assert not fit.scores.explained < -2, "the fit is far worse than a constant"


def outcome(case, seed):
    """ "result" or "refusal". Any other exception is a fault, and so is any warning but the package's own."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", bs.SmoothWarning)
        try:
            case(seed)
        except bs.SmoothError:
            return "refusal"
    return "result"
