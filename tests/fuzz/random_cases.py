"""Random awkward input. A case is a function of its seed, and must end with finite numbers or a SmoothError."""

import io
import re
import tempfile
import warnings
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

import bayes_smooth as bs
from bayes_smooth.families import FAMILIES

CRITERIA = ["gcv", "cv", "cp", "aic", "aicc", "bic"]
SPLINES = [
    *["s(x)"] * 8,
    *(f"s(x, basis='{basis}')" for basis in ("truncated", "natural", "radial")),
    *(f"s(x, {one})" for one in ("k=5", "k=40", "df=3", "lam=1", "lam=0", "degree=1", "degree=5, order=3")),
    *(f"s(x, {one})" for one in ("penalty='difference'", "knots='myopic'", "basis='cyclic', period=(0, 1)", "by=z")),
    "s(x, adaptive=True)",
    *("s(x) + z", "s(x) + s(z)", "g + s(x, by=g)", "s(x) + (1|g)", "te(x, z)", "s(x, z)", "x * g", "(0 + x|g)"),
]
LOCALS = [
    *["lo(x)"] * 5,
    *(f"lo(x, {one})" for one in ("span=0.3", "span=2", "degree=0", "degree=2", "robust=True", "bandwidth=0.1")),
    *(f"lo(x, {one})" for one in ("bandwidth='auto'", "bandwidth='local'", "kernel='gaussian'", "kernel='uniform'")),
    *("lo(x, z)", "lo(x) + g", "lo(x) + lo(z)", "lo(x) + s(z)"),
]
FORMULAS = [
    "y ~ s(x, k=6, basis='natural') + g",
    "log(y) ~ g * z + I(x**2 / 3) - 1 + offset(log(n))",
    "y ~ s(x, knots=[0.3, 0.6], degree=2, penalty='ridge', lam=1e-3) + (1|g) + (0 + z|g)",
    "y ~ lo(x, span=0.8, degree=1, kernel='gaussian', robust=False)",
    "y ~ lo(x, `odd name`, bandwidth=(0.9, 2), distance='product')",
    "y ~ C(n) + s(x, by=g, k=5, df=2) + (x + z)^2",
    "y ~ te(x, z, k=(4, 4), lam=(1, 2)) + g / n",
    "y ~ s(x, basis='cyclic', period=(0, 1), k=5, order=2) + s(t, k=5)",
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


USUAL = {"gaussian", "student", "binomial", "poisson", "negative_binomial", "gamma"}


def awkward_problem(seed):
    """The formula, data and keywords of a fit to from 2 to 30 rows."""
    rng = np.random.default_rng([1, seed])
    n, family = rng.integers(2, 31), pick(rng, ["gaussian"] * 8 + sorted(USUAL))
    family = pick(rng, sorted(FAMILIES.keys() - USUAL)) if seed % 4 == 0 else family
    x = awkward_values(rng, n)
    signal = pick(rng, [np.sin(6 * x), np.tanh(x), np.zeros(n), 20.0 * (x > np.median(x)) - 10])
    if family == "binomial":
        y = rng.uniform(size=n) < 1 / (1 + np.exp(-signal))
    elif family in ("poisson", "negative_binomial"):
        y = rng.poisson(np.exp(signal + pick(rng, [-3, 1, 1, 10])))
    elif family == "beta":
        y = 1 / (1 + np.exp(-signal - pick(rng, [0, 0.3, 3]) * rng.normal(size=n)))
    elif family in ("ordinal", "cox"):
        y = np.searchsorted([0] if family == "cox" else [-1, 0, 1], signal + rng.logistic(size=n))
    elif family == "tweedie":
        y = rescaled(rng, rng.gamma(rng.poisson(np.exp(signal / 2)), 1))
    else:
        y = signal + pick(rng, [0, 1e-9, 0.3, 0.3]) * rng.normal(size=n)
        y = pick(rng, [y, y, np.round(y), awkward_values(rng, n)])
        y = rescaled(rng, np.exp(np.tanh(y)) if family == "gamma" else y)
    data = {"x": rescaled(rng, x), "z": rescaled(rng, awkward_values(rng, n)), "g": rng.choice(list("abc"), n), "y": y}
    is_local = rng.uniform() < 0.3
    terms = pick(rng, LOCALS if is_local else SPLINES)
    method = pick(rng, [None] * 6 + CRITERIA + (["plugin"] if is_local else ["reml"] * 4 + ["ml"]))
    noise = {}
    if not is_local and family in ("gaussian", "student"):
        noise = pick(rng, [{}] * 12 + [{"sigma": "~ s(x)"}, {"sigma": "~ g + z"}, {"ar": "z"}, {"ar": "t|g"}])
    elif not is_local and seed % 4 == 2 and family in ("poisson", "negative_binomial", "gamma"):
        noise = pick(rng, [{"sigma" if family == "gamma" else "zero": one} for one in ("~ 1", "~ z")])
    # A sampler costs a hundred times as much as any other fit, so it gets few of the cases.
    is_exact = family == "gaussian" and re.fullmatch(r"s\(x(, \w+=[^z]+)?\)", terms) and "sigma" not in noise
    if method is None and not is_local and not is_exact:
        method = bs.Bayes(draws=40) if rng.uniform() < 0.1 else "reml"
    weights = pick(rng, [None] * 6 + [rng.integers(4, size=n), rng.lognormal(0, 5, n)])
    keywords = {"family": family, "method": method, "weights": weights, "backend": "numpy"}
    left = "Surv(t // 2, y)" if family == "cox" else "y"
    return f"{left} ~ {terms}", data | {"t": rng.permutation(n)}, keywords | noise


def awkward_data(seed):
    formula, data, keywords = awkward_problem(seed)
    fit = bs.fit(formula, data, **keywords)
    assert_finite(fit, ["pointwise", "simultaneous", "prediction"][seed % 3])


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
    assert_finite(bs.fit(mutated_text(seed), data, method="gcv"), "pointwise")


def damaged_model(seed):
    """Damage to the file's bytes, or an edit to a member that is then zipped again."""
    rng = np.random.default_rng([3, seed])
    members, content, new = pick(rng, _kept_files())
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
def _kept_files():
    new = {"x": [0.5], "z": [0.5], "g": ["a"], "id": [1], "w": [1], "t": [1], "day": ["2024-06-01"]}
    found = []
    for path in sorted(Path(__file__).parents[1].glob("storage/saved/*/*.bsm")):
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


def assert_finite(fit, band):
    used = ~np.isnan(fit.fitted)
    assert used.sum() == fit.n, "a fitted value is NaN"
    assert np.isfinite([fit.edf, fit.df_residual, fit.sigma, fit.deviance]).all(), "a figure is not finite"
    table = fit.predict(band="pointwise" if (fit.schema.family.name, band) == ("cox", "prediction") else band)[used]
    assert np.isfinite(table.to_numpy()).all(), f"the {band} band is not finite"
    assert (table.lower <= table.upper).all(), f"the {band} band is upside down"
    assert fit.summary()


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
