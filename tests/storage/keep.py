"""Saves one small fit of each kind in the current format, with what it predicts. Run: python tests/storage/keep.py

It replaces no model, since every later release must open those that are there.
"""

import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_smooth as bs
from bayes_smooth.storage.records import RECORDS, VERSION

KEPT = Path(__file__).parent / "saved"
FEW = bs.Bayes(draws=40)
SAMPLED = {"method": bs.MCMC(draws=40), "backend": "numpy"}
REML = {"method": "reml"}
KINDS = {
    "exact": ("y ~ s(day, k=6)", {"method": FEW, "sigma": "constant", "weights": "w"}),
    "prior": ("y ~ s(x, k=6, basis='cyclic', period=(0, 1))", {"priors": True}),
    "sampled": ("y ~ g + s(x, k=5, by=g) + z", SAMPLED | {"sigma": "constant"}),
    "pooled": ("y ~ s(x, k=5) + (1|id)", {"method": FEW, "sigma": "constant"}),
    "skewed": ("count ~ s(x, k=5)", {"method": FEW, "family": "poisson"}),
    "random": ("y ~ s(log(x), k=5) + (1|id) + (0 + z|g)", REML),
    "surface": ("y ~ g + s(x, z, k=6, by=g)", {"method": "gcv"}),
    "tensor": ("size ~ te(x, z, k=4)", REML | {"family": "gamma"}),
    "binomial": ("event ~ s(x, k=5)", REML | {"family": bs.Binomial("probit")}),
    "counts": ("count ~ s(x, k=5) + offset(log(w))", REML | {"family": "negative_binomial"}),
    "student": ("y ~ s(x, k=5)", REML | {"family": "student"}),
    "noise": ("y ~ s(x, k=6)", {"method": FEW, "sigma": "~ s(x, k=4) + g", "backend": "numpy"}),
    "serial": ("y ~ s(x, k=5, adaptive=False)", {"method": FEW, "sigma": "constant", "ar": "t|g"}),
    "serial-sampled": ("y ~ s(x, k=5) + s(z, k=5)", SAMPLED | {"sigma": "constant", "ar": "x"}),
    "shared": ("drift ~ s(t, k=6)", {"method": FEW}),
    "scatter": ("share ~ s(x, k=5)", {"method": FEW, "family": "binomial", "weights": "trials", "backend": "numpy"}),
    "dispersed": ("bursts ~ s(x, k=5)", {"method": FEW, "family": "poisson", "backend": "numpy"}),
    "groups": ("y ~ s(x, k=5) + (1|id)", SAMPLED | {"sigma": "constant"}),
    "adaptive": ("y ~ s(x, k=8, adaptive=True)", {"method": FEW, "sigma": "constant"}),
    "warped": ("y ~ s(I(x**8))", {"method": FEW, "sigma": "constant"}),
    "subjects": ("y ~ s(x, k=5) + (s(x)|g) + (z|id)", REML),
    "departures": (
        "y ~ s(x, k=5) + s(x, by=g, k=5) + ti(x, z, k=4)",
        {"method": FEW, "select": True, "noise": "plain"},
    ),
    "levels": ("I(2 * count) ~ x + (1|id)", {"method": FEW, "family": "poisson", "noise": "plain"}),
    "crossed": ("y ~ x + (1|t) + (1|id)", {"crossed": True}),
    "shaped": ("I(size**3) ~ s(x, k=6, shape='decreasing')", {"method": FEW, "sigma": "constant", "noise": "auto"}),
    "survival": ("Surv(size, event) ~ s(x, k=5) + strata(g)", REML | {"family": "cox"}),
    "zeros": ("I(count * event) ~ s(x, k=5)", REML | {"family": "poisson", "zero": "~ z"}),
    "local": ("y ~ lo(x, robust=True)", {}),
    "local-shared": ("I(sin(id**2) + z / 9) ~ lo(id)", {}),
    "local-surface": ("y ~ lo(x, z, bandwidth=(0.7, 0.9))", {}),
    "backfitted": ("count ~ lo(x, span=0.9) + s(z, k=5) + g", {"family": "poisson"}),
}


def table(n=60, seed=0):
    rng = np.random.RandomState(seed)
    x, z = rng.uniform(0.02, 1, (2, n))
    curve = np.sin(6 * x)
    data = {"x": x, "z": z, "g": np.array(["a", "é"])[np.arange(n) % 2], "id": np.arange(n) // 2, "w": 1 + z}
    data |= {"day": pd.Timestamp("2024-01-01", tz="Europe/Oslo") + pd.to_timedelta(np.round(x * 9000), "h")}
    data |= {"t": np.arange(n), "y": curve + z + rng.normal(0, 0.1 + 0.4 * x), "count": rng.poisson(np.exp(1 + curve))}
    data |= {"event": curve > rng.normal(size=n), "size": rng.gamma(9, np.exp(curve))}
    data |= {"drift": rng.normal(size=n).cumsum(), "bursts": rng.negative_binomial(1, 1 / (1 + np.exp(3 + curve)))}
    return pd.DataFrame(data | {"trials": 50, "share": rng.binomial(50, rng.beta(3, 3 + 2 * curve)) / 50})


def fitted(kind):
    formula, keywords = KINDS[kind]
    if "priors" in keywords:
        from numpyro.distributions import LogNormal

        keywords = {"method": bs.Bayes(draws=40, priors={"s(x)": LogNormal(-8, 2)}), "sigma": "constant"}
    data = table()
    if "crossed" in keywords:
        data, keywords = table(6000).assign(t=np.arange(6000) % 2999, id=np.arange(6000) // 46), REML
    with warnings.catch_warnings(action="ignore", category=bs.SmoothWarning):
        return bs.fit(formula, data, **keywords)


def results(fit):
    """Every kind of number that a saved model must give, by name."""
    new, bands = table(3, seed=1).assign(id=[0, 1, 999]), ("pointwise", "simultaneous")
    found = {band: fit.predict(new, band=band) for band in bands}
    is_cox = fit.schema.family.name == "cox"
    found |= {"survival": fit.survival(new, [4, 9])} if is_cox else {"prediction": fit.predict(new, band="prediction")}
    found |= {
        f"{term} {band}": fit.curve(term).predict(new, band=band) for term in fit.smoother.curves for band in bands
    }
    found |= {"terms": fit.terms, "coefficients": fit.coefficients}
    found |= {"figures": [fit.n, fit.edf, fit.df_residual, fit.sigma, fit.deviance, *fit.shapes.values()]}
    return {name: np.asarray(values, float).ravel().tolist() for name, values in found.items()}


def record_names(file):
    return {one["record"] for one in json.loads(zipfile.Path(file, "records.json").read_text()) if "record" in one}


def record_fields():
    return {name: " ".join(record.fields) for name, record in RECORDS.items()}


if __name__ == "__main__":
    (folder := KEPT / str(VERSION)).mkdir(exist_ok=True)
    (folder / "records.json").write_text(json.dumps(record_fields(), indent=1) + "\n")
    for kind in (kind for kind in KINDS if not (folder / f"{kind}.bsm").exists()):
        (fit := fitted(kind)).save(folder / f"{kind}.bsm")
        (folder / f"{kind}.json").write_text(json.dumps(results(fit)) + "\n")
