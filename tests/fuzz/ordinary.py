"""Ordinary data for every family, each with a model that must fit. A case is a function of its seed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from awkward import CRITERIA, LOCAL_FAMILIES, pick
from scipy.special import expit

import bayes_smooth as bs
from bayes_smooth.families import as_family

ROWS = 120
ONE_CURVE = [
    *["s(x)"] * 2,
    *(f"s(x, k=8, basis='{basis}')" for basis in ("truncated", "natural", "radial")),
    *("s(x, k=9, penalty='difference')", "s(x, k=7, degree=2, order=1)", "s(x, k=7, shape='concave')"),
]
SEVERAL = [
    *("s(x, k=7) + s(z, k=5)", "s(x, k=6, by=g)", "s(x, k=6) + s(x, k=5, by=g)", "s(x, k=7) + z + (1|id)"),
    *("te(x, z, k=4)", "s(x, k=6) + z + ti(x, z, k=4)", "te(x, z, k=4, period=[None, (0, 1)])"),
    *("s(x, k=6) + (1 + x|id)", "s(x, k=6) + (z||id)", "s(x, k=6) + (s(x, k=4)|id)"),
    *("s(x, k=6) + s(z, k=5, shape='increasing')", "s(x, k=6) + s(z, k=5, period=(0, 1))"),
]
LOCAL = ["lo(x)", "lo(x, degree=2, kernel='gaussian')", "lo(x, z, span=0.9)", "lo(x, span=0.7) + g"]


class Model(NamedTuple):
    """`draw` makes y from η and the weights.

    The fit may be `free` of y's "scale" or "origin", or of the unit of the "weights" or of a rate's "exposure".
    """

    draw: Callable[..., Any]
    keywords: dict[str, Any]
    free: tuple[str, ...] = ()
    left: str = "y"


def _normal(rng, eta, w):
    return eta + rng.normal(0, 0.5 / np.sqrt(w))


def _successes(rng, eta, w):
    return rng.binomial(w.astype(int), expit(eta))


def _poisson(rng, eta, w):
    return rng.poisson(w * np.exp(eta)) / w


def _bursts(rng, eta, w):
    return rng.negative_binomial(3 * w, 3 / (3 + np.exp(1 + eta))) / w


def _gamma(rng, eta, w):
    return rng.gamma(3 * w, np.exp(eta) / w)


def _event(rng, eta, _):
    return rng.uniform(size=ROWS) < expit(1 + eta)


def _with_zeros(draw):
    return lambda rng, eta, w: draw(rng, eta, w) * (rng.uniform(size=ROWS) > 0.25)


def _tweedie(rng, eta, w):
    return rng.gamma(rng.poisson(w * np.exp(eta / 2)), np.exp(eta / 2) / w)


_ALL, _POSITIVE, _RATE = ("scale", "origin", "weights"), ("scale", "weights"), ("exposure",)
MODELS = {
    "gaussian": Model(_normal, {}, _ALL),
    "noise curve": Model(_normal, {"family": "gaussian", "sigma": "~ s(z, k=4)"}, _ALL),
    "series": Model(_normal, {"family": "gaussian", "ar": "t"}, _ALL),
    "student": Model(_normal, {}, _ALL),
    "quantile": Model(_normal, {"family": bs.Quantile(0.8)}, _ALL),
    "sinh_arcsinh": Model(lambda rng, eta, _: eta + rng.gamma(9, 0.1, ROWS), {"sigma": "~ z"}, ("scale", "origin")),
    "binomial": Model(lambda rng, eta, w: _successes(rng, eta, w) / w, {}),
    "cbind": Model(_successes, {"family": "binomial", "weights": None}, left="cbind(y * (w > 0), w - y * (w > 0))"),
    "poisson": Model(_poisson, {}, _RATE),
    "negative_binomial": Model(_bursts, {}, _RATE),
    "bursts as poisson": Model(_bursts, {"family": "poisson"}, _RATE),
    "extra zeros": Model(_with_zeros(_poisson), {"family": "poisson", "zero": "~ z"}, _RATE),
    "extra zeros in bursts": Model(_with_zeros(_bursts), {"family": "negative_binomial", "zero": "~ 1"}, _RATE),
    "gamma": Model(_gamma, {}, _POSITIVE),
    "gamma with sigma": Model(_gamma, {"family": "gamma", "sigma": "~ s(z, k=4)"}, _POSITIVE),
    "tweedie": Model(_tweedie, {}, _POSITIVE),
    "beta": Model(lambda rng, eta, w: rng.beta(3 * w * expit(eta), 3 * w * expit(-eta)), {}, ("weights",)),
    "ordinal": Model(lambda rng, eta, _: np.searchsorted([-1, 0.3, 1.5], eta + rng.logistic(size=ROWS)), {}),
    "cox": Model(_event, {}, left="Surv(time, y)"),
    "late entry": Model(_event, {"family": "cox"}, left="Surv(time / 3, time, y)"),
}


@dataclass(frozen=True)
class Case:
    terms: str
    model: str
    method: Any
    seed: int = 0
    select: bool = False

    @property
    def keywords(self):
        return {"family": self.model, "weights": "w"} | MODELS[self.model].keywords

    @property
    def bands(self):
        has_law = as_family(self.keywords["family"]).name not in ("cox", "quantile")
        return ["pointwise", "simultaneous", *["prediction"] * has_law]

    def data(self):
        rng = np.random.default_rng(self.seed)
        (x, z), w, group = rng.uniform(size=(2, ROWS)), rng.integers(2, 7, ROWS) * 1.0, np.arange(ROWS) % 8
        height, slope = rng.normal(0, 0.3, (2, 8))[:, group] * ("id" in self.terms)
        eta = np.sin(5 * x) + z / 2 + height + slope * (2 * x - 1)
        # A weight that counts cases would repeat its row, and repeats that always agree call for a curve through each.
        w = w / 4 if as_family(self.keywords["family"]).name in ("ordinal", "cox", "sinh_arcsinh") else w
        data = {"x": x, "z": z, "g": rng.choice(["a", "b"], ROWS), "id": group, "t": np.arange(ROWS), "w": w}
        time = np.ceil(20 * rng.exponential(np.exp(-eta))) / 4
        return data | {"y": 1.0 * MODELS[self.model].draw(rng, eta, w), "time": time}

    def fit(self, **changes):
        formula = f"{MODELS[self.model].left} ~ {self.terms}"
        own = {"method": self.method, "select": self.select, "backend": "numpy"}
        return bs.fit(formula, self.data() | changes, **own, **self.keywords)


def case_for(seed):
    """Successive seeds go through the models in turn."""
    rng, name = np.random.default_rng([2, seed]), list(MODELS)[seed % len(MODELS)]
    if name in LOCAL_FAMILIES and rng.uniform() < 0.3:
        return Case(pick(rng, LOCAL), name, pick(rng, CRITERIA), seed)
    terms, further = pick(rng, ONE_CURVE + SEVERAL), MODELS[name].keywords
    case = Case(terms + " + strata(g)" * (name == "late entry" and "by=g" not in terms), name, "reml", seed)
    takes_criteria = terms in ONE_CURVE and not further and as_family(name).is_simple
    method = pick(rng, ["bayes"] * 4 + ["reml"] * 3 + ["ml"] + CRITERIA * takes_criteria)
    return replace(case, method=method, select=rng.uniform() < 0.15)
